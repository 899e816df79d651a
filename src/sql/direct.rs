//! A query that is one lookup, proved once and then run on new values with no parsing or binding.
//!
//! Its WHERE clause compares plain dimensions with values. Nothing in the proof rests on those: the
//! cube is fresh and whole for any, and its filter follows from the other conditions, whose literals
//! must stay as they were. A value that the dimension's type does not hold exactly is left to `query`.

use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::sql::sqlparser::ast::{self, BinaryOperator as Op, CastKind};
use smallvec::SmallVec;

use super::current::Need;
use super::fit::Fit;
use super::query::{Query, Shape};
use crate::expr::varies;
use crate::lookup::{Filter, Point, Reader, Select};
use crate::measure::{Lane, Measure};
use crate::model::{ColumnType, Value};

pub struct Direct {
    reader: Arc<Reader>,
    point: Point,
    /// One for each of the point's dimensions.
    tests: Vec<(usize, Test)>,
    /// Every value of the statement, or `None` where a test takes it.
    fixed: Vec<Option<Value<'static>>>,
    /// The tests whose values are the keys of the GROUP BY.
    keys: Vec<usize>,
    /// Each column's position among the keys and then the measures.
    columns: Vec<usize>,
    pub schema: SchemaRef,
    /// How long its last slow run took, in microseconds, or zero if it has been quick since.
    pub micros: AtomicU32,
}

/// A choice of one dimension's values, by their positions among the statement's.
enum Test {
    Is(usize),
    AnyOf(Vec<usize>),
    Range(Bound<usize>, Bound<usize>),
}

/// The position among a statement's values of a literal or a parameter.
pub type Position<'a> = &'a dyn Fn(&ast::ValueWithSpan) -> Option<usize>;

impl Test {
    /// The side of a condition that is tested, and the test. `DATE '…'` and its like suit only dates.
    fn of<'a>(
        condition: &'a ast::Expr,
        position: Position<'_>,
        dates: bool,
    ) -> Option<(&'a ast::Expr, Self)> {
        let slot = |mut sql: &ast::Expr| loop {
            sql = match sql {
                ast::Expr::Value(value) => break position(value),
                ast::Expr::TypedString(ast::TypedString {
                    data_type: ast::DataType::Date, value, ..
                }) if dates => {
                    break position(value);
                }
                ast::Expr::Cast {
                    kind: CastKind::Cast | CastKind::DoubleColon,
                    expr,
                    data_type: ast::DataType::Date,
                    format: None,
                    ..
                } if dates => expr,
                ast::Expr::Nested(inner) => inner,
                _ => break None,
            };
        };
        Some(match condition {
            ast::Expr::BinaryOp { left, op, right } => match (op, slot(right)?) {
                (Op::Eq, at) => (left, Self::Is(at)),
                (Op::Lt, at) => (left, Self::Range(Unbounded, Excluded(at))),
                (Op::LtEq, at) => (left, Self::Range(Unbounded, Included(at))),
                (Op::Gt, at) => (left, Self::Range(Excluded(at), Unbounded)),
                (Op::GtEq, at) => (left, Self::Range(Included(at), Unbounded)),
                _ => return None,
            },
            ast::Expr::Between { expr, negated: false, low, high } => {
                (expr, Self::Range(Included(slot(low)?), Included(slot(high)?)))
            }
            ast::Expr::InList { expr, list, negated: false } => {
                (expr, Self::AnyOf(list.iter().map(slot).collect::<Option<_>>()?))
            }
            _ => return None,
        })
    }

    /// Two tests of one dimension, if they are the two ends of a range.
    fn and(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (&Self::Range(low, Unbounded), &Self::Range(Unbounded, high))
            | (&Self::Range(Unbounded, high), &Self::Range(low, Unbounded)) => Some(Self::Range(low, high)),
            _ => None,
        }
    }

    fn select<'a>(&self, mut value: impl FnMut(usize) -> Option<Value<'a>>) -> Option<Select<'a>> {
        let mut bound = |bound| match bound {
            Included(at) => value(at).map(Included),
            Excluded(at) => value(at).map(Excluded),
            Unbounded => Some(Unbounded),
        };
        Some(match *self {
            Self::Range(low, high) => Select::Range(bound(low)?, bound(high)?),
            Self::Is(at) => Select::Is(value(at)?),
            Self::AnyOf(ref all) => Select::AnyOf(all.iter().copied().map(value).collect::<Option<_>>()?),
        })
    }
}

/// A value as one of a dimension's type, where SQL is sure to compare it so.
fn exactly<'a>(kind: &ColumnType, value: &'a Value<'_>) -> Option<Value<'a>> {
    use ColumnType as T;
    let suits = match (kind, value) {
        (T::Integer, &Value::Integer(number)) => i64::try_from(number).is_ok(),
        (T::Date, Value::Text(day)) => matches!(day.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _]),
        (T::Text | T::Timestamp { .. }, Value::Text(_))
        | (T::Decimal { .. }, Value::Integer(_) | Value::Decimal(..))
        | (T::Boolean, Value::Boolean(_))
        | (T::Date, Value::Date(_))
        | (T::Timestamp { zone: None, .. }, Value::Timestamp(_)) => true,
        _ => false,
    };
    let (datum, exact) = kind.floor(value).ok().filter(|_| suits)??;
    exact.then(|| kind.value(datum))
}

impl Direct {
    /// From the cheapest cube that holds a shape under these conditions, whatever the values that they test.
    pub fn of(
        query: &Query<'_>,
        shape: &Shape,
        conditions: &[ast::Expr],
        (values, position): (&[Value<'_>], Position<'_>),
    ) -> Option<Self> {
        let each =
            shape.fits.iter().filter_map(|fit| Self::new(query, shape, fit, conditions, (values, position)));
        each.min_by_key(|direct| {
            let by = Vec::from_iter(direct.tests.iter().map(|&(dimension, _)| dimension));
            direct.reader.cost(&by, &Filter::default()).map_or(u64::MAX, |cost| cost as u64)
        })
    }

    fn new(
        query: &Query<'_>,
        shape: &Shape,
        fit: &Fit,
        conditions: &[ast::Expr],
        (values, position): (&[Value<'_>], Position<'_>),
    ) -> Option<Self> {
        let (planner, at) = (&query.planner, query.cube_of(fit, &shape.tables).ok()?);
        let (cube, reader) = (&planner.tables.cubes[at], fit.cube().reader.clone());
        let whole = planner.settings.as_built
            || planner.tables.check_complete(at, &[]).is_ok() && !cube.is_without_sources().ok()?;
        cube.staleness(Need::Rows(&[]), planner.settings).ok()?.is_none().then_some(()).filter(|()| whole)?;
        let bind = |sql: &ast::Expr| {
            let bound = planner.condition(sql.clone(), &shape.columns.schema).ok()?;
            shape.columns.substitute(&bound).ok().filter(|bound| !varies(bound))
        };
        let test = |condition| {
            let dimension = fit.free_dimension(bind(Test::of(condition, position, true)?.0)?)?;
            let dates = reader.schema().dimensions[dimension].kind == ColumnType::Date;
            Some((dimension, Test::of(condition, position, dates)?.1))
        };
        let (mut tests, mut others) = (Vec::<(usize, Test)>::new(), Vec::new());
        for condition in conditions {
            let Some((dimension, test)) = test(condition) else {
                others.push(bind(condition)?);
                continue;
            };
            match tests.iter_mut().find(|(known, _)| *known == dimension) {
                Some((_, earlier)) => *earlier = earlier.and(&test)?,
                None => tests.push((dimension, test)),
            }
        }
        fit.conditions(&others).ok().filter(Vec::is_empty)?;
        for witness in fit.witnesses(&reader).ok()? {
            // No test takes NULL.
            if tests.iter().all(|&(dimension, _)| dimension != witness) {
                tests.push((witness, Test::Range(Unbounded, Unbounded)));
            }
        }
        let mut fixed = Vec::from_iter(values.iter().map(|value| Some(value.clone().into_owned())));
        for (_, test) in &tests {
            test.select(|at| fixed.get_mut(at).map(|value| value.take().unwrap_or(Value::Null)))?;
        }
        let ((keys, measures), (columns, schema)) = (fit.aggregation.as_stored()?, shape.steps.as_columns()?);
        let pinned = |key| tests.iter().position(|(own, test)| *own == key && matches!(test, Test::Is(_)));
        let keys = keys.into_iter().map(pinned).collect::<Option<_>>()?;
        let point = Point::new(&reader, tests.iter().map(|&(dimension, _)| dimension).collect(), measures);
        Some(Self { reader, point, tests, fixed, keys, columns, schema, micros: AtomicU32::new(0) })
    }

    /// The row, if there is one. `None` leaves these values, or a failure, to the general path.
    pub fn run(&self, values: &[Value<'_>]) -> Option<Option<Vec<Value<'static>>>> {
        let same =
            |(fixed, value): (&Option<Value<'_>>, _)| fixed.as_ref().is_none_or(|fixed| fixed == value);
        if values.len() != self.fixed.len() || !self.fixed.iter().zip(values).all(same) {
            return None;
        }
        let (reader, dimensions) = (&*self.reader, &self.reader.schema().dimensions);
        let value = |dimension: usize, at: usize| exactly(&dimensions[dimension].kind, &values[at]);
        let only = |&(dimension, ref test): &(usize, Test)| {
            if let Test::Is(at) = *test { value(dimension, at) } else { None }
        };
        let cell = match self.tests.iter().map(only).collect::<Option<SmallVec<[_; 4]>>>() {
            Some(key) => self.point.get(reader, &key),
            None => {
                let selects =
                    self.tests.iter().map(|(dimension, test)| test.select(|at| value(*dimension, at)));
                self.point.total(reader, &selects.collect::<Option<SmallVec<[_; 4]>>>()?)
            }
        };
        let cell = match cell.ok()? {
            Some(cell) => cell,
            None if self.keys.is_empty() => {
                self.point.measures().iter().map(|own| self.of_no_rows(own)).collect()
            }
            None => return Some(None),
        };
        let column = |&at: &usize| match self.keys.get(at) {
            Some(&test) => only(&self.tests[test]).map(Value::into_owned),
            None => Some(cell[at - self.keys.len()].clone()),
        };
        self.columns.iter().map(column).collect::<Option<_>>().map(Some)
    }

    fn of_no_rows(&self, measure: &Measure) -> Value<'static> {
        let states = Measure::states_of(std::slice::from_ref(measure), true);
        let lanes =
            Vec::from_iter(states.iter().map(|&at| Lane::empty(self.reader.schema().states[at].kind, 1)));
        measure.value(|state| lanes[states.partition_point(|&earlier| earlier < state)].get(0))
    }
}
