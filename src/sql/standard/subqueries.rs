//! IN, EXISTS, ANY and ALL. DataFusion makes each a join, whose IN is false where it should be NULL.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result as Planned, ScalarValue};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Expr, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, binary_expr, exists, lit, when,
};

use super::correlated::{self, Total};

pub fn mended(step: LogicalPlan) -> Planned<LogicalPlan> {
    if let LogicalPlan::Subquery(own) = &step {
        correlated::check(&own.subquery, false)?;
    }
    // Only a LATERAL subquery is another step's input.
    for input in step.inputs() {
        let LogicalPlan::Subquery(Subquery { subquery, .. }) = input else { continue };
        correlated::check(subquery, true)?;
        if Total::of(subquery)?.is_some_and(|total| total.having.is_some()) {
            return correlated::refusal("HAVING, if it is LATERAL");
        }
    }
    let (names, chooses) =
        (NamePreserver::new(&step), matches!(step, LogicalPlan::Filter(_) | LogicalPlan::Join(_)));
    let mended = step.map_expressions(|expr| {
        if !expr.exists(|part| Ok(subquery_of(part).is_some()))? {
            return Ok(Transformed::no(expr));
        }
        let (name, expr) = (names.save(&expr), expr.transform_up(uncorrelated)?.data);
        let expr = match chooses {
            true => {
                let parts: Vec<_> =
                    split_conjunction_owned(expr).into_iter().map(conjunct).collect::<Planned<_>>()?;
                conjunction(parts).unwrap_or(lit(true))
            }
            false => expr.transform_up(three_valued)?.data,
        };
        Ok(Transformed::yes(name.restore(expr)))
    });
    Ok(mended?.data)
}

fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

/// A use of a subquery, in a form that lifting its conditions does not change.
fn uncorrelated(mut expr: Expr) -> Planned<Transformed<Expr>> {
    let Some(subquery) = subquery_of(&expr) else { return Ok(Transformed::no(expr)) };
    let Some(Total { having, values }) = Total::of(&subquery.subquery)? else {
        if let Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) = &mut expr
        {
            *subquery = correlated::renamed(subquery.clone())?;
        }
        return Ok(Transformed::yes(expr));
    };
    let has_row = having.clone().unwrap_or(lit(true));
    let compared = |left: &Expr, op, without_row: bool| {
        when(has_row.clone(), binary_expr(left.clone(), op, values[0].clone())).otherwise(lit(without_row))
    };
    Ok(Transformed::yes(match &expr {
        Expr::Exists(Exists { negated, .. }) => negated_if(*negated, has_row),
        _ if values.len() != 1 => expr,
        Expr::InSubquery(own) => negated_if(own.negated, compared(&own.expr, Operator::Eq, false)?),
        Expr::SetComparison(own) => compared(&own.expr, own.op, own.quantifier == SetQuantifier::All)?,
        _ if having.is_some() => when(has_row, values[0].clone()).end()?,
        _ => values[0].clone(),
    }))
}

fn negated_if(negated: bool, test: Expr) -> Expr {
    if negated { !test } else { test }
}

/// One of the conditions that a row must meet. Under AND and OR alone, NULL and false are alike.
fn conjunct(condition: Expr) -> Planned<Expr> {
    if let Expr::InSubquery(InSubquery { expr, subquery, negated: true }) = &condition
        && subquery.outer_ref_columns.is_empty()
        && matches!(**expr, Expr::Column(_))
    {
        // DataFusion has a join for just this.
        return Ok(condition);
    }
    let mended = condition.transform_down(|part| match &part {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }) => Ok(Transformed::no(part)),
        Expr::InSubquery(InSubquery { negated: false, .. }) => {
            Ok(Transformed::new(part, false, TreeNodeRecursion::Jump))
        }
        _ => Ok(Transformed::new(part.transform_up(three_valued)?.data, true, TreeNodeRecursion::Jump)),
    });
    Ok(mended?.data)
}

/// An IN that finds nothing is NULL if the subquery has a NULL, or has a row and the value is NULL.
fn three_valued(test: Expr) -> Planned<Transformed<Expr>> {
    let Expr::InSubquery(InSubquery { expr, subquery, negated }) = &test else {
        return Ok(Transformed::no(test));
    };
    let [column] = &subquery.subquery.schema().columns()[..] else { return Ok(Transformed::no(test)) };
    let rows = || LogicalPlanBuilder::from(subquery.subquery.clone());
    let any =
        |rows: LogicalPlanBuilder| -> Planned<_> { Ok(exists(Arc::new(rows.limit(0, Some(1))?.build()?))) };
    // Without IS TRUE, the simplifier would make a NOT IN of it again.
    let found = Expr::InSubquery(InSubquery::new(expr.clone(), subquery.clone(), false)).is_true();
    let has_null = any(rows().filter(Expr::Column(column.clone()).is_null())?)?;
    let unknown = has_null.or(expr.clone().is_null().and(any(rows())?));
    let truth =
        when(found, lit(true)).when(unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(false))?;
    Ok(Transformed::yes(negated_if(*negated, truth)))
}
