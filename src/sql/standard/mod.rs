//! Where DataFusion departs from SQL without saying so. Each such query is made right here, or refused.
//!
//! `clauses` works on the syntax tree, `optimiser` in the optimiser, and the others on the bound plan.

mod bags;
pub mod clauses;
mod correlated;
pub mod optimiser;
mod subqueries;
mod types;
mod using;

use datafusion::common::Result as Planned;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::utils::merge_schema;

pub use self::using::Mentions;

/// Mends each step of a bound plan after its inputs and its subqueries, in that order.
pub fn mended(plan: LogicalPlan, mentions: &Mentions) -> Planned<Transformed<LogicalPlan>> {
    plan.transform_up(|step| {
        let inputs = merge_schema(&step.inputs());
        let step = step.map_subqueries(|own| mended(types::retyped(own, &inputs)?.data, mentions))?.data;
        Ok(Transformed::yes(match subqueries::mended(types::settled(step, &inputs)?)? {
            LogicalPlan::Join(join) if bags::needs_counts(&join) => bags::counted(join)?,
            LogicalPlan::Join(join) => mentions.merged(join)?,
            other => other,
        }))
    })
}
