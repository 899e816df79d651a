//! Turns a SQL condition on dimensions into sets of codes.
//!
//! Comparisons with constants become ranges directly. Any other condition on one dimension is
//! evaluated once for each value that the dimension can have.

use std::ops::Bound::{Excluded, Included, Unbounded};

use datafusion::logical_expr::{Between, BinaryExpr, Cast, Expr, Operator};

use super::dimension::Dimension;
use super::{Part, Select, select};
use crate::codec::{Code, CodeSet};
use crate::error::Result;
use crate::expr::{Scope, constant, keeps_values};
use crate::model::{ColumnType, Value};

/// The most codes to try, for a dimension whose values are not listed in a dictionary.
const MOST_TRIED: f64 = 65_536.0;
const TRIED_AT_ONCE: usize = 65_536;

/// Every cell that meets the condition has its codes in these sets.
#[derive(Default)]
pub struct Analysis {
    pub sets: Vec<(usize, CodeSet)>,
    /// Whether every such cell also meets the condition.
    pub exact: bool,
}

pub fn analyse(part: Part<'_>, scope: &Scope, condition: &Expr) -> Result<Analysis> {
    Analyser { part, scope }.cells_where(condition, true)
}

impl Analysis {
    fn of(dimension: Dimension<'_>, codes: CodeSet) -> Self {
        Self { sets: vec![(dimension.at, codes)], exact: true }
    }

    fn and(mut self, other: Self) -> Self {
        for (dimension, codes) in other.sets {
            match self.sets.iter_mut().find(|(known, _)| *known == dimension) {
                Some((_, earlier)) => *earlier = earlier.intersection(&codes),
                None => self.sets.push((dimension, codes)),
            }
        }
        Self { exact: self.exact && other.exact, ..self }
    }

    fn or(self, other: Self) -> Self {
        let alone = self.exact && other.exact && self.sets.len() == 1 && other.sets.len() == 1;
        let either = |(dimension, codes)| {
            let (_, more) = other.sets.iter().find(|(known, _)| *known == dimension)?;
            Some((dimension, CodeSet::union([codes, more.clone()])))
        };
        let sets: Vec<_> = self.sets.into_iter().filter_map(either).collect();
        Self { exact: alone && sets.len() == 1, sets }
    }
}

struct Analyser<'a> {
    part: Part<'a>,
    scope: &'a Scope,
}

impl Analyser<'_> {
    /// The cells in which `condition` is `wanted`. NULL is neither true nor false, so NOT swaps
    /// what is wanted rather than taking the complement.
    fn cells_where(&self, condition: &Expr, wanted: bool) -> Result<Analysis> {
        let combined = |all: bool, a: Analysis, b| if all { a.and(b) } else { a.or(b) };
        let direct = match condition {
            Expr::Not(inner) => return self.cells_where(inner, !wanted),
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                let (left, right) = (self.cells_where(left, wanted)?, self.cells_where(right, wanted)?);
                return Ok(combined((*op == Operator::And) == wanted, left, right));
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                match (self.comparison(left, *op, right, wanted)?, op.swap()) {
                    (None, Some(swapped)) => self.comparison(right, swapped, left, wanted)?,
                    (found, _) => found,
                }
            }
            Expr::Between(Between { expr, negated, low, high }) => {
                let inside = wanted != *negated;
                let low = self.comparison(expr, Operator::GtEq, low, inside)?;
                low.zip(self.comparison(expr, Operator::LtEq, high, inside)?)
                    .map(|(low, high)| combined(inside, low, high))
            }
            Expr::InList(list) => self.membership(&list.expr, &list.list, wanted != list.negated)?,
            Expr::IsNull(operand) | Expr::IsNotNull(operand) => self.dimension(operand)?.map(|dimension| {
                let values = dimension.codes().without(&CodeSet::only(dimension.null()));
                let nulls = wanted == matches!(condition, Expr::IsNull(_));
                Analysis::of(dimension, if nulls { dimension.codes().without(&values) } else { values })
            }),
            _ => None,
        };
        direct.map_or_else(|| self.by_trying(condition, wanted), Ok)
    }

    /// The dimension that `operand` is, under casts that change no value.
    fn dimension(&self, operand: &Expr) -> Result<Option<Dimension<'_>>> {
        Ok(match operand {
            Expr::Column(column) => Some(self.part.dimension(self.scope.locate(column)?.column)?),
            Expr::Cast(Cast { expr, field }) => {
                let from = ColumnType::of(&self.scope.type_of(expr)?);
                self.dimension(expr)?
                    .filter(|_| from.is_ok_and(|from| keeps_values(&from, field.data_type())))
            }
            _ => None,
        })
    }

    fn comparison(
        &self,
        operand: &Expr,
        operator: Operator,
        other: &Expr,
        wanted: bool,
    ) -> Result<Option<Analysis>> {
        let (Some(dimension), Some(value)) = (self.dimension(operand)?, constant(other)) else {
            return Ok(None);
        };
        let (low, high) = match if wanted { Some(operator) } else { operator.negate() } {
            Some(Operator::Eq) => return self.membership(operand, std::slice::from_ref(other), true),
            Some(Operator::NotEq) => return self.membership(operand, std::slice::from_ref(other), false),
            Some(Operator::Lt) => (Unbounded, Excluded(&value)),
            Some(Operator::LtEq) => (Unbounded, Included(&value)),
            Some(Operator::Gt) => (Excluded(&value), Unbounded),
            Some(Operator::GtEq) => (Included(&value), Unbounded),
            _ => return Ok(None),
        };
        Ok(Some(Analysis::of(dimension, select::range(dimension, low, high)?)))
    }

    fn membership(&self, operand: &Expr, list: &[Expr], inside: bool) -> Result<Option<Analysis>> {
        let values: Option<Vec<_>> = list.iter().map(constant).collect();
        let (Some(dimension), Some(mut values)) = (self.dimension(operand)?, values) else { return Ok(None) };
        let codes = if inside {
            values.retain(|value| *value != Value::Null);
            Select::AnyOf(values).codes(dimension)?
        } else if values.contains(&Value::Null) {
            CodeSet::default()
        } else {
            values.push(Value::Null);
            dimension.codes().without(&Select::AnyOf(values).codes(dimension)?)
        };
        Ok(Some(Analysis::of(dimension, codes)))
    }

    fn by_trying(&self, condition: &Expr, wanted: bool) -> Result<Analysis> {
        let bound = self.scope.compile(condition.clone())?;
        let [column] = bound.columns[..] else { return Ok(Analysis::default()) };
        let dimension = self.part.dimension(column.column)?;
        let few = dimension.limbs() == 1
            && *dimension.kind() != ColumnType::Text
            && dimension.codes().size() <= MOST_TRIED;
        if !(dimension.has_dictionary() || few) || condition.is_volatile() {
            return Ok(Analysis::default());
        }
        let codes: Vec<u32> =
            dimension.codes().ranges().iter().flat_map(|(low, high)| low.0[0]..=high.0[0]).collect();
        let mut found = Vec::new();
        for codes in codes.chunks(TRIED_AT_ONCE) {
            let values = dimension.decode(&[codes], codes.len())?;
            // A value that fails may be in no cell that the other conditions leave.
            let Ok(met) = bound.rows_where(wanted, codes.len(), |_| Ok(values.clone())) else {
                return Ok(Analysis::default());
            };
            found.extend(
                met.set_slices().map(|(start, end)| (Code::of(codes[start]), Code::of(codes[end - 1]))),
            );
        }
        Ok(Analysis::of(dimension, CodeSet::from(found).intersection(dimension.codes())))
    }
}
