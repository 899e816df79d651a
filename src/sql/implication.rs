//! Proves that some conditions imply another, on ranges of values and never on a cube's data.
//!
//! Comparisons of one column with constants can change their truth only at those constants. So
//! trying each constant, its two neighbours and NULL tries every case.

use datafusion::arrow::compute::cast;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator};

use crate::error::Result;
use crate::expr::{Scope, constant, keeps_values};
use crate::model::{ColumnType, Datum, Value, to_array};

pub fn implies(premises: &[Expr], conclusion: &Expr, scope: &Scope) -> bool {
    premises.contains(conclusion) || by_trying(premises, conclusion, scope).unwrap_or(false)
}

fn by_trying(premises: &[Expr], conclusion: &Expr, scope: &Scope) -> Result<bool> {
    let [column] = Vec::from_iter(conclusion.column_refs())[..] else { return Ok(false) };
    let data_type = scope.type_of(&Expr::Column(column.clone()))?;
    let (kind, mut constants) = (ColumnType::of(&data_type)?, Vec::new());
    let about_it = premises.iter().filter(|premise| Vec::from_iter(premise.column_refs()) == [column]);
    let usable = about_it.filter(|premise| is_stepwise(premise, &kind, &mut constants)).cloned();
    let Some(premise) = conjunction(usable) else { return Ok(false) };
    if kind == ColumnType::Float || !is_stepwise(conclusion, &kind, &mut constants) {
        return Ok(false);
    }
    let (mut numbers, mut texts) = (vec![0, 1], vec![String::new()]);
    for value in &constants {
        match kind.floor(value)? {
            Some((Datum::Number(number), _)) => {
                numbers.extend([number.saturating_sub(1), number, number.saturating_add(1)])
            }
            Some((Datum::Text(text), _)) => texts.extend([text.to_owned(), format!("{text}\0")]),
            None => {}
        }
    }
    let data: Vec<Datum<'_>> = match kind {
        ColumnType::Text => texts.iter().map(|text| Datum::Text(text)).collect(),
        _ => numbers.into_iter().map(Datum::Number).collect(),
    };
    let cases = cast(&to_array(&kind, data.into_iter().map(Some).chain([None]))?, &data_type)?;
    let met =
        |condition: Expr| scope.compile(condition)?.rows_where(true, cases.len(), |_| Ok(cases.clone()));
    Ok((&met(premise)? & &!&met(conclusion.clone())?).count_set_bits() == 0)
}

/// Whether a condition is made only of comparisons of its column with constants, which it gathers.
fn is_stepwise(condition: &Expr, kind: &ColumnType, constants: &mut Vec<Value<'static>>) -> bool {
    let is_column = |operand: &Expr| match operand {
        Expr::Cast(Cast { expr, field }) => {
            matches!(**expr, Expr::Column(_)) && keeps_values(kind, field.data_type())
        }
        other => matches!(other, Expr::Column(_)),
    };
    let mut compared = |operand: &Expr, others: &mut dyn Iterator<Item = &Expr>| {
        is_column(operand)
            && others.map(constant).all(|value| value.map(|value| constants.push(value)).is_some())
    };
    match condition {
        Expr::Not(inner) => is_stepwise(inner, kind, constants),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) => {
            is_stepwise(left, kind, constants) && is_stepwise(right, kind, constants)
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if op.supports_propagation() && op.swap().is_some() && op.negate().is_some() =>
        {
            compared(left, &mut [&**right].into_iter()) || compared(right, &mut [&**left].into_iter())
        }
        Expr::Between(between) => compared(&between.expr, &mut [&*between.low, &*between.high].into_iter()),
        Expr::InList(list) => compared(&list.expr, &mut list.list.iter()),
        Expr::IsNull(operand) | Expr::IsNotNull(operand) => is_column(operand),
        other => matches!(other, Expr::Column(_)),
    }
}
