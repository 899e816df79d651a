//! One state for each of many cells.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Decimal64Type, Int32Type, Int64Type};

use super::leaders::Leader;
use super::{Moments, Sketch, StateKind, StateValue, Sums, Targets, histogram};
use crate::error::{Error, Result};
use crate::model::{ColumnType, Datum, OwnedDatum, float_of, for_each_datum};

/// The extreme of no values. No datum is this small.
pub const EMPTY: i128 = i128::MIN;

#[derive(Clone, Debug)]
pub enum Lane {
    Sums(Sums),
    FloatSums(Vec<f64>),
    /// Maximums, or minimums negated.
    Greatest(Vec<i128>),
    Texts {
        least: bool,
        values: Vec<Option<Arc<str>>>,
    },
    Moments(Vec<Moments>),
    Sketches(StateKind, Vec<Sketch>),
}

/// Runs `$body` on the lane's vector, whatever its element type.
macro_rules! with_values {
    ($lane:expr, $values:ident => $body:expr) => {
        match $lane {
            Lane::Sums(Sums::Zeros($values)) => $body,
            Lane::Sums(Sums::Narrow { values: $values, .. }) => $body,
            Lane::Sums(Sums::Wide($values)) | Lane::Greatest($values) => $body,
            Lane::FloatSums($values) => $body,
            Lane::Texts { values: $values, .. } => $body,
            Lane::Moments($values) => $body,
            Lane::Sketches(_, $values) => $body,
        }
    };
}

impl Lane {
    /// The states of `len` cells that have no rows.
    pub fn empty(kind: StateKind, len: usize) -> Self {
        match kind {
            StateKind::Rows | StateKind::Nulls | StateKind::Sum => Self::Sums(Sums::zeros(len)),
            StateKind::FloatSum => Self::FloatSums(vec![0.0; len]),
            StateKind::Min | StateKind::Max => Self::Greatest(vec![EMPTY; len]),
            StateKind::MinText | StateKind::MaxText => {
                Self::Texts { least: kind == StateKind::MinText, values: vec![None; len] }
            }
            StateKind::Moments => Self::Moments(vec![Moments::default(); len]),
            StateKind::Ids | StateKind::Registers(_) | StateKind::Histogram | StateKind::Leaders(_) => {
                Self::Sketches(kind, vec![Sketch::Empty; len])
            }
        }
    }

    /// As many empty states of this lane's kind.
    pub fn empty_like(&self, len: usize) -> Self {
        let kind = match self {
            Self::Sums(_) => StateKind::Sum,
            Self::FloatSums(_) => StateKind::FloatSum,
            Self::Greatest(_) => StateKind::Max,
            Self::Texts { least: true, .. } => StateKind::MinText,
            Self::Texts { least: false, .. } => StateKind::MaxText,
            Self::Moments(_) => StateKind::Moments,
            Self::Sketches(kind, _) => *kind,
        };
        Self::empty(kind, len)
    }

    /// The row count of `len` single rows.
    pub fn ones(len: usize) -> Self {
        Self::Sums(Sums::Narrow { values: vec![1; len], bound: len as u64 })
    }

    /// Each row of `arguments` as a state of its own. For a set of ids, the argument is the ids.
    pub fn of_rows(kind: StateKind, arguments: &[ArrayRef]) -> Result<Self> {
        let argument = &*arguments[arguments.len() - 1];
        let len = argument.len();
        match kind {
            StateKind::Rows => return Ok(Self::ones(len)),
            StateKind::Nulls => {
                let Some(nulls) = argument.logical_nulls().filter(|nulls| nulls.null_count() > 0) else {
                    return Ok(Self::empty(kind, len));
                };
                let mut values = vec![0; len];
                (!nulls.inner()).set_indices().for_each(|row| values[row] = 1);
                return Ok(Self::Sums(Sums::Narrow { values, bound: nulls.null_count() as u64 }));
            }
            _ if argument.data_type().is_null() => return Ok(Self::empty(kind, len)),
            StateKind::Sum => return Ok(Self::Sums(sums_of_rows(argument)?)),
            StateKind::Leaders(_) => {
                return Ok(Self::Sketches(kind, leaders_of_rows(&arguments[0], argument)?));
            }
            _ => {}
        }
        let scale = ColumnType::of(argument.data_type())?.exact_scale();
        let divisor = scale.map(|scale| 10_f64.powi(scale.into()));
        let float =
            |number: i128| divisor.map_or_else(|| float_of(number), |divisor| number as f64 / divisor);
        let mut lane = Self::empty(kind, len);
        for_each_datum(argument, |row, datum| match (&mut lane, datum) {
            (Self::FloatSums(values), Datum::Number(number)) => values[row] = float(number),
            (Self::Moments(values), Datum::Number(number)) => values[row] = Moments::of(float(number)),
            (Self::Greatest(values), Datum::Number(number)) => {
                values[row] = if kind == StateKind::Min { -number } else { number };
            }
            (Self::Texts { values, .. }, Datum::Text(text)) => values[row] = Some(text.into()),
            (Self::Sketches(_, values), _) => {
                values[row] = Sketch::One(match (kind, datum) {
                    (StateKind::Ids, Datum::Number(id)) => id as u64,
                    (StateKind::Histogram, Datum::Number(number)) => histogram::bucket(float(number)) as u64,
                    _ => datum.as_word(),
                });
            }
            _ => unreachable!("a state's kind is chosen by its argument's type"),
        })?;
        Ok(lane)
    }

    pub fn heap_bytes(&self) -> usize {
        let apart: usize = match self {
            Self::Texts { values, .. } => values.iter().flatten().map(|text| text.len() + 16).sum(),
            Self::Sketches(_, values) => values.iter().map(Sketch::heap_bytes).sum(),
            _ => 0,
        };
        apart + with_values!(self, values => size_of_val(&values[..]))
    }

    /// Gives its sketches their smallest form.
    pub fn settle(&mut self) {
        if let Self::Sketches(kind, values) = self {
            values.iter_mut().for_each(|sketch| sketch.settle(*kind));
        }
    }

    /// Brings exact sums and extremes to a type whose datums are `factor` times as large.
    pub fn widen(&mut self, len: usize, factor: i128) -> Result<()> {
        let widened = |value: i128| if value == EMPTY { Some(EMPTY) } else { value.checked_mul(factor) };
        let all = |values: &mut dyn Iterator<Item = i128>| {
            values.map(widened).collect::<Option<_>>().ok_or_else(super::sums::overflow)
        };
        match self {
            Self::Sums(sums) => *sums = Sums::of_wide(all(&mut (0..len).map(|at| sums.get(at)))?),
            Self::Greatest(values) => *values = all(&mut values.iter().copied())?,
            _ => {}
        }
        Ok(())
    }

    #[inline]
    pub fn get(&self, at: usize) -> StateValue<'_> {
        match self {
            Self::Sums(sums) => StateValue::Number(sums.get(at)),
            Self::FloatSums(values) => StateValue::Float(values[at]),
            Self::Greatest(values) => StateValue::Number(values[at]),
            Self::Texts { values, .. } => StateValue::Text(values[at].as_deref()),
            Self::Moments(values) => StateValue::Moments(values[at]),
            Self::Sketches(kind, values) => StateValue::Sketch(*kind, &values[at]),
        }
    }

    /// Adds empty states until there are `len`.
    pub fn grow(&mut self, len: usize) {
        match self {
            Self::Greatest(values) => values.resize(len, EMPTY),
            other => with_values!(other, values => values.resize_with(len, Default::default)),
        }
    }

    /// The states at `rows`, none of which comes twice.
    pub fn take(&self, rows: &[u32]) -> Self {
        self.pick(rows.iter().map(|&row| row as usize))
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        self.pick(rows)
    }

    #[inline]
    fn pick(&self, rows: impl ExactSizeIterator<Item = usize>) -> Self {
        fn take<T: Clone>(values: &[T], rows: impl Iterator<Item = usize>) -> Vec<T> {
            rows.map(|row| values[row].clone()).collect()
        }
        match self {
            Self::Sums(Sums::Zeros(_) | Sums::Narrow { bound: 0, .. }) => Self::Sums(Sums::zeros(rows.len())),
            &Self::Sums(Sums::Narrow { ref values, bound }) => {
                Self::Sums(Sums::Narrow { values: take(values, rows), bound })
            }
            Self::Sums(Sums::Wide(values)) => Self::Sums(Sums::Wide(take(values, rows))),
            Self::FloatSums(values) => Self::FloatSums(take(values, rows)),
            Self::Greatest(values) => Self::Greatest(take(values, rows)),
            &Self::Texts { least, ref values } => Self::Texts { least, values: take(values, rows) },
            Self::Moments(values) => Self::Moments(take(values, rows)),
            Self::Sketches(kind, values) => Self::Sketches(*kind, take(values, rows)),
        }
    }

    /// The state of each row taken so many times.
    pub fn repeated(mut self, times: &[i64]) -> Result<Self> {
        match &mut self {
            Self::Sums(sums) => {
                let products =
                    times.iter().enumerate().map(|(at, &times)| sums.get(at).checked_mul(times.into()));
                *sums = Sums::of_wide(products.collect::<Option<_>>().ok_or_else(super::sums::overflow)?);
            }
            Self::FloatSums(sums) => {
                sums.iter_mut().zip(times).for_each(|(sum, &times)| *sum *= times as f64)
            }
            Self::Moments(all) => {
                all.iter_mut().zip(times).for_each(|(moments, &times)| moments.count *= times as u64)
            }
            Self::Sketches(kind, all) => {
                all.iter_mut().zip(times).for_each(|(sketch, &times)| sketch.repeat(*kind, times as u64))
            }
            Self::Greatest(_) | Self::Texts { .. } => {}
        }
        Ok(self)
    }

    pub fn reserve(&mut self, more: usize) {
        with_values!(self, values => values.reserve_exact(more));
    }

    pub fn extend(&mut self, other: &Self, rows: Range<usize>) {
        match (self, other) {
            (Self::Sums(sums), Self::Sums(more)) => sums.extend(more, rows),
            (own, _) => own.append(other.slice(rows)),
        }
    }

    pub fn append(&mut self, other: Self) {
        match (self, other) {
            (Self::Sums(sums), Self::Sums(more)) => sums.extend(&more, 0..more.len()),
            (Self::FloatSums(values), Self::FloatSums(more)) => values.extend(more),
            (Self::Greatest(values), Self::Greatest(more)) => values.extend(more),
            (Self::Texts { values, .. }, Self::Texts { values: more, .. }) => values.extend(more),
            (Self::Sketches(_, values), Self::Sketches(_, more)) => values.extend(more),
            (Self::Moments(values), Self::Moments(more)) => values.extend(more),
            _ => unreachable!("lanes of one state have one kind"),
        }
    }

    /// Merges each of `other`'s states into its target.
    pub fn absorb(&mut self, other: &Self, targets: Targets<'_>) -> Result<()> {
        match (self, other) {
            (Self::Sums(totals), Self::Sums(values)) => totals.absorb(values, targets)?,
            (Self::FloatSums(totals), Self::FloatSums(values)) => {
                targets.merge(totals, values, |total, value| *total += value);
            }
            (Self::Greatest(totals), Self::Greatest(values)) => {
                targets.merge(totals, values, |total, &value| *total = value.max(*total));
            }
            (Self::Texts { least, values: totals }, Self::Texts { values, .. }) => {
                targets.merge(totals, values, |total, value| {
                    if value.is_some() && (total.is_none() || (*value < *total) == *least) {
                        total.clone_from(value);
                    }
                });
            }
            (Self::Moments(totals), Self::Moments(values)) => targets.merge(totals, values, Moments::merge),
            (Self::Sketches(kind, totals), Self::Sketches(_, values)) => {
                targets.merge(totals, values, |total, value| total.merge(*kind, value));
            }
            _ => unreachable!("lanes of one state have one kind"),
        }
        Ok(())
    }
}

/// A row without a weight counts for nothing.
fn leaders_of_rows(items: &dyn Array, weights: &dyn Array) -> Result<Vec<Sketch>> {
    let (kind, mut refused) = (ColumnType::of(weights.data_type())?, None);
    let (mut named, mut sketches) = (vec![None; items.len()], vec![Sketch::Empty; items.len()]);
    for_each_datum(items, |row, item| named[row] = Some(OwnedDatum::of(item)))?;
    for_each_datum(weights, |row, datum| {
        let number = datum.number().unwrap_or(0);
        let weight = if kind.is_float() { float_of(number) } else { number as f64 };
        if !(0.0..f64::INFINITY).contains(&weight) {
            refused = Some(kind.value(datum).to_string());
        }
        sketches[row] = Sketch::Leaders(vec![Leader { item: named[row].take(), weight, credit: weight }]);
    })?;
    refused.map_or(Ok(sketches), |weight| {
        Err(Error::data(format!("top_n needs finite weights of zero or more, and one is {weight}")))
    })
}

fn sums_of_rows(argument: &dyn Array) -> Result<Sums> {
    let mut narrow = match argument.data_type() {
        DataType::Int32 => {
            argument.as_primitive::<Int32Type>().values().iter().map(|&value| value.into()).collect()
        }
        DataType::Int64 => argument.as_primitive::<Int64Type>().values().to_vec(),
        DataType::Decimal64(..) => argument.as_primitive::<Decimal64Type>().values().to_vec(),
        _ => {
            let mut wide = vec![0; argument.len()];
            for_each_datum(argument, |row, datum| {
                if let Datum::Number(number) = datum {
                    wide[row] = number;
                }
            })?;
            return Ok(Sums::of_wide(wide));
        }
    };
    if let Some(nulls) = argument.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| narrow[row] = 0);
    }
    Ok(Sums::of(narrow))
}
