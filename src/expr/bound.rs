//! An expression that knows its columns and its type, and can be evaluated.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, Volatility};
use datafusion::physical_expr::PhysicalExpr;

use super::ColumnRef;
use super::normalise::physical;
use crate::error::{Error, Result};
use crate::model::{ColumnType, Value, batch};

#[derive(Clone, Debug)]
pub struct Bound {
    pub expr: Expr,
    pub data_type: DataType,
    /// The columns that it reads, in scope order.
    pub columns: Vec<ColumnRef>,
    inputs: SchemaRef,
    physical: Arc<dyn PhysicalExpr>,
}

impl Bound {
    pub(super) fn new(expr: Expr, schema: &DFSchema, columns: Vec<ColumnRef>) -> Result<Self> {
        let (physical, inputs) = (physical(&expr, schema)?, schema.inner().clone());
        Ok(Self { data_type: physical.data_type(&inputs)?, expr, columns, inputs, physical })
    }

    /// Itself, if it is a condition.
    pub fn condition(self) -> Result<Self> {
        match self.data_type {
            DataType::Boolean | DataType::Null => Ok(self),
            ref other => {
                Err(Error::invalid(format!("a condition must be true or false, and this is of type {other}")))
            }
        }
    }

    /// The one table whose columns it reads, if there is just one.
    pub fn only_table(&self) -> Option<usize> {
        let table = self.columns.first()?.table;
        self.columns.iter().all(|column| column.table == table).then_some(table)
    }

    /// Its value in each of `rows` rows, whose columns come from `column`.
    pub fn evaluate(
        &self,
        rows: usize,
        mut column: impl FnMut(ColumnRef) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        if let Expr::Column(_) = self.expr {
            return column(self.columns[0]);
        }
        let columns = self.columns.iter().copied().map(column).collect::<Result<_>>()?;
        let batch = batch(&self.inputs, columns, rows)?;
        Ok(self.physical.evaluate(&batch)?.into_array(rows)?)
    }

    /// The rows in which this condition is `wanted`, which NULL never is.
    pub fn rows_where(
        &self,
        wanted: bool,
        rows: usize,
        column: impl FnMut(ColumnRef) -> Result<ArrayRef>,
    ) -> Result<BooleanBuffer> {
        let result = self.evaluate(rows, column)?;
        let Some(truths) = result.as_boolean_opt() else { return Ok(BooleanBuffer::new_unset(rows)) };
        let values = if wanted { truths.values().clone() } else { !truths.values() };
        Ok(match result.nulls() {
            Some(nulls) => &values & nulls.inner(),
            None => values,
        })
    }
}

/// The value of a literal.
pub fn constant(expr: &Expr) -> Option<Value<'static>> {
    let Expr::Literal(literal, _) = expr else { return None };
    Value::from_array(&literal.to_array().ok()?).ok()?.pop()
}

/// Whether a cast leaves every value as it is, unless it fails.
pub fn keeps_values(from: &ColumnType, to: &DataType) -> bool {
    use ColumnType as T;
    let Ok(kind) = ColumnType::of(to) else { return false };
    match (from, &kind) {
        (T::Text, T::Text)
        | (T::Integer, T::Integer)
        | (T::Float, T::Double)
        | (T::Date, T::Timestamp { zone: None, .. }) => true,
        (T::Integer | T::Decimal { .. }, T::Decimal { scale, .. }) => from.exact_scale() <= Some(*scale),
        (T::Timestamp { unit, zone }, T::Timestamp { unit: finer, zone: same }) => {
            unit <= finer && zone.is_some() == same.is_some()
        }
        _ => false,
    }
}

/// Whether an expression can change from run to run, as `now()` and `random()` do.
pub fn varies(expr: &Expr) -> bool {
    let changes = |part: &Expr| {
        Ok(
            matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable),
        )
    };
    expr.exists(changes).unwrap_or(true)
}
