//! Types. While a query is bound, a UNION or a CASE has that of its first branch, and so has all that reads it.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ExprSchema, Result as Planned};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::correlated::refusal;
use crate::expr::exact;

/// A step with the types that it will have, given those of its `inputs` and subqueries.
pub fn settled(step: LogicalPlan, inputs: &DFSchema) -> Planned<LogicalPlan> {
    let names = NamePreserver::new(&step);
    let rewrite = |expr: Expr| {
        let name = names.save(&expr);
        // Outer references and grouping sets have no type of their own here, and need none.
        let exact = exact(expr.clone(), inputs).unwrap_or_else(|_| expr.clone());
        Ok(if exact == expr { Transformed::no(expr) } else { Transformed::yes(name.restore(exact)) })
    };
    let types = |schema: &DFSchema| Vec::from_iter(schema.iter().map(|(_, own)| own.data_type().clone()));
    match step.map_expressions(rewrite)?.data.recompute_schema()? {
        LogicalPlan::Union(own)
            if own.inputs.iter().any(|input| types(input.schema()) != types(&own.schema)) =>
        {
            TypeCoercionRewriter::coerce_union(own)
        }
        LogicalPlan::Join(own) if retyped((*own.right).clone(), own.left.schema())?.transformed => {
            refusal("LATERAL, if that column's branches differ in type")
        }
        other => Ok(other),
    }
}

/// A subquery that knows the types of the `outer` columns.
pub fn retyped(subquery: LogicalPlan, outer: &DFSchema) -> Planned<Transformed<LogicalPlan>> {
    let retype = |part: Expr| {
        let Expr::OuterReferenceColumn(field, column) = &part else { return Ok(Transformed::no(part)) };
        Ok(match outer.field_from_column(column) {
            Ok(now) if now.data_type() != field.data_type() => {
                Transformed::yes(Expr::OuterReferenceColumn(Arc::clone(now), column.clone()))
            }
            _ => Transformed::no(part),
        })
    };
    subquery.transform_up_with_subqueries(|step| step.map_expressions(|expr| expr.transform_up(retype)))
}
