//! Where DataFusion departs from SQL without saying so. Each such query is made right here, or refused.
//!
//! `clauses` works on the syntax tree, `optimiser` in the optimiser, and the others on the bound plan.

mod bags;
pub mod clauses;
mod correlated;
pub mod optimiser;
mod subqueries;
mod using;

use datafusion::logical_expr::LogicalPlan;

pub use self::using::Mentions;
use crate::error::Result;

/// One step of a bound plan, whose inputs and subqueries have been mended.
pub fn mended(step: LogicalPlan, mentions: &Mentions) -> Result<LogicalPlan> {
    match subqueries::mended(step)? {
        LogicalPlan::Join(join) if bags::needs_counts(&join) => bags::counted(join),
        LogicalPlan::Join(join) => mentions.merged(join),
        other => Ok(other),
    }
}
