//! Subqueries that name a column of the query round them.
//!
//! DataFusion lifts their conditions out into a join, over whatever steps follow. That loses the row of an
//! aggregate of no rows, runs a window over all rows, and confuses columns of one name.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result as Planned};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Distinct, Expr, LogicalPlan, LogicalPlanBuilder, SkipType, Subquery, lit, scalar_subquery,
};

use crate::error::Error;

pub fn refusal<T>(what: &str) -> Planned<T> {
    Err(Error::invalid(format!(
        "a subquery that names an outer column cannot have {what}; write it as a join"
    ))
    .into())
}

/// The steps that a condition on an outer column is lifted over, and the condition's own.
fn lifted_over(root: &LogicalPlan) -> Vec<&LogicalPlan> {
    let mut steps = Vec::new();
    _ = root.apply(|step| {
        let outer = !step.all_out_ref_exprs().is_empty();
        steps.extend(outer.then_some(step));
        Ok(if outer { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Jump })
    });
    steps
}

/// Fails if the lifting would change the rows. An alias, which a `lateral` subquery has, drops its columns' tables.
pub fn check(root: &LogicalPlan, lateral: bool) -> Planned<()> {
    let steps = lifted_over(root);
    let mut named: HashSet<Column> = HashSet::new();
    for &step in &steps {
        match step {
            LogicalPlan::Window(_) => return refusal("a window"),
            LogicalPlan::Distinct(Distinct::On(_)) => return refusal("DISTINCT ON"),
            LogicalPlan::Limit(limit)
                if !std::ptr::eq(step, root) || !matches!(limit.get_skip_type()?, SkipType::Literal(0)) =>
            {
                return refusal("OFFSET or an inner LIMIT");
            }
            LogicalPlan::Distinct(_) if lateral => return refusal("DISTINCT, if it is LATERAL"),
            LogicalPlan::Aggregate(aggregate) => match &aggregate.group_expr[..] {
                _ if lateral && aggregate.aggr_expr.is_empty() => {
                    return refusal("GROUP BY alone, if it is LATERAL");
                }
                [Expr::GroupingSet(_)] => return refusal("grouping sets"),
                [] if Total::of(root)?.is_none() || !is_first_aggregate(step, &steps) => {
                    return refusal("a total that is joined, limited or aggregated again");
                }
                _ => {}
            },
            LogicalPlan::Filter(filter) => {
                let lifted =
                    split_conjunction(&filter.predicate).into_iter().filter(|part| part.contains_outer());
                named.extend(lifted.flat_map(Expr::column_refs).cloned());
            }
            _ => {}
        }
    }
    let inner = steps
        .iter()
        .filter_map(|step| if let LogicalPlan::SubqueryAlias(own) = step { Some(&*own.input) } else { None });
    let outputs =
        Vec::from_iter(inner.chain(lateral.then_some(root)).flat_map(|step| step.schema().columns()));
    let twice = named
        .iter()
        .find(|own| named.iter().chain(&outputs).any(|other| other.name == own.name && other != *own));
    twice.map_or(Ok(()), |column| refusal(&format!("two columns called `{}`", column.name)))
}

fn is_first_aggregate(step: &LogicalPlan, steps: &[&LogicalPlan]) -> bool {
    steps
        .iter()
        .find(|own| matches!(own, LogicalPlan::Aggregate(_)))
        .is_some_and(|first| std::ptr::eq(*first, step))
}

/// The same rows, under names that no lifted column has: a statement's own are in lower case.
pub fn renamed(subquery: Subquery) -> Planned<Subquery> {
    let columns = subquery.subquery.schema().columns().into_iter().enumerate();
    let columns = columns.map(|(at, column)| Expr::Column(column).alias(format!("Value{at}")));
    let rows = LogicalPlanBuilder::from(subquery.subquery.clone()).project(columns)?.build()?;
    Ok(subquery.with_plan(Arc::new(rows)))
}

/// A subquery that aggregates, without GROUP BY, the rows that an outer column chooses. It is given as
/// expressions of the outer query, with a subquery for each aggregate alone, which DataFusion gets right.
pub struct Total {
    /// What its HAVING comes to, if it has one.
    pub having: Option<Expr>,
    pub values: Vec<Expr>,
}

impl Total {
    pub fn of(step: &LogicalPlan) -> Planned<Option<Self>> {
        let [input] = step.inputs()[..] else { return Ok(None) };
        if let LogicalPlan::Aggregate(aggregate) = step {
            let alone = |call: &Expr| {
                let total =
                    LogicalPlanBuilder::from(input.clone()).aggregate(Vec::<Expr>::new(), [call.clone()])?;
                let column = total.schema().columns().into_iter().map(Expr::Column);
                Ok(scalar_subquery(Arc::new(total.project(column)?.build()?)))
            };
            let is_total = aggregate.group_expr.is_empty() && !input.all_out_ref_exprs().is_empty();
            let values = is_total.then(|| aggregate.aggr_expr.iter().map(alone).collect::<Planned<_>>());
            return Ok(values.transpose()?.map(|values| Self { having: None, values }));
        }
        let Some(below) = Self::of(input)? else { return Ok(None) };
        let outside = |expr: &Expr| {
            let replaced = expr.clone().transform_up(|part| {
                Ok(Transformed::yes(match part {
                    Expr::Column(column) => below.values[input.schema().index_of_column(&column)?].clone(),
                    Expr::OuterReferenceColumn(_, column) => Expr::Column(column),
                    other => other.unalias(),
                }))
            });
            replaced.map(|expr| expr.data)
        };
        Ok(match step {
            LogicalPlan::Projection(own) => Some(Self {
                values: own.expr.iter().map(outside).collect::<Planned<_>>()?,
                having: below.having,
            }),
            LogicalPlan::Filter(own) => {
                let met = outside(&own.predicate)?.is_true();
                Some(Self { having: Some(below.having.unwrap_or(lit(true)).and(met)), values: below.values })
            }
            LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::Distinct(Distinct::All(_)) => Some(below),
            _ => None,
        })
    }
}
