//! INTERSECT ALL and EXCEPT ALL. DataFusion keeps or drops all copies of a row, where SQL pairs them off.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, Join, LogicalPlan, LogicalPlanBuilder, ident};

use crate::error::Result;

/// Only a set operation is bound as a join in which NULLs meet.
pub fn needs_counts(join: &Join) -> bool {
    join.null_equality == NullEquality::NullEqualsNull && !matches!(*join.left, LogicalPlan::Distinct(_))
}

/// The same join, on each row's number among its copies as well.
pub fn counted(join: Join) -> Result<LogicalPlan> {
    let columns = |side: &LogicalPlan| Vec::from_iter(side.schema().columns().into_iter().map(Expr::Column));
    let numbered = |side: &Arc<LogicalPlan>, name: &str| -> Result<_> {
        let number = row_number().partition_by(columns(side)).build()?.alias(name);
        Ok(Arc::new(LogicalPlanBuilder::from(side.clone()).window([number])?.build()?))
    };
    // A statement's own names are in lower case.
    let (left, right) = (numbered(&join.left, "Left")?, numbered(&join.right, "Right")?);
    let on = [join.on, vec![(ident("Left"), ident("Right"))]].concat();
    let paired = Join::try_new(
        left,
        right,
        on,
        None,
        join.join_type,
        join.join_constraint,
        join.null_equality,
        false,
    )?;
    Ok(LogicalPlanBuilder::from(LogicalPlan::Join(paired)).project(columns(&join.left))?.build()?)
}
