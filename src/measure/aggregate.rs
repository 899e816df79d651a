//! Which states each aggregate function keeps, and the value that it makes of them.

use datafusion::arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};

use smallvec::SmallVec;

use super::{EMPTY, Lane, Moments, Sums};
use crate::error::{Error, Place, Result};
use crate::model::{ColumnType, Datum, name, order_of, to_array};

// The catalog stores both enums by position: add new variants at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Function {
    CountRows,
    Count,
    Sum,
    Avg,
    Min,
    Max,
    Variance,
    Stddev,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StateKind {
    Rows,
    /// The rows whose argument is NULL. It is mostly zero, and so packs better than their complement.
    Nulls,
    Sum,
    FloatSum,
    Min,
    Max,
    MinText,
    MaxText,
    Moments,
}

/// Something kept for every cell. Measures with the same argument share their states.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub kind: StateKind,
    /// The SQL expression that it aggregates; empty for the row count.
    pub argument: String,
}

impl State {
    /// Every cube's first state is its row count.
    pub const ROWS: usize = 0;

    pub fn rows() -> Self {
        Self { kind: StateKind::Rows, argument: String::new() }
    }
}

/// One cell's state.
#[derive(Clone, Copy, Debug)]
pub enum StateValue<'a> {
    Number(i128),
    Float(f64),
    Text(Option<&'a str>),
    Moments(Moments),
}

impl StateValue<'_> {
    #[inline]
    fn number(self) -> i128 {
        match self {
            Self::Number(number) => number,
            _ => unreachable!("counts are numbers"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measure {
    pub name: String,
    pub function: Function,
    pub argument_type: ColumnType,
    pub result: ColumnType,
    /// The position of its own state.
    pub state: usize,
    /// The position of its argument's count of NULLs, for the functions that need one.
    pub nulls: Option<usize>,
}

impl Function {
    const NAMES: [(&str, Self); 10] = [
        ("sum", Self::Sum),
        ("count", Self::Count),
        ("min", Self::Min),
        ("max", Self::Max),
        ("avg", Self::Avg),
        ("stddev", Self::Stddev),
        ("variance", Self::Variance),
        ("stddev_samp", Self::Stddev),
        ("var_samp", Self::Variance),
        ("var", Self::Variance),
    ];

    pub fn named(function: &str) -> Result<Self> {
        Ok(Self::NAMES[name::position("aggregate", function, Self::NAMES.map(|(name, _)| name))?].1)
    }

    /// The state that this function keeps for an argument of type `kind`, and its result's type.
    pub fn plan(self, kind: &ColumnType) -> Result<(StateKind, ColumnType)> {
        let text = *kind == ColumnType::Text;
        Ok(match (self, kind.exact_scale()) {
            (Self::CountRows, _) => (StateKind::Rows, ColumnType::Integer),
            (Self::Count, _) => (StateKind::Nulls, ColumnType::Integer),
            (Self::Min, _) => (if text { StateKind::MinText } else { StateKind::Min }, kind.clone()),
            (Self::Max, _) => (if text { StateKind::MaxText } else { StateKind::Max }, kind.clone()),
            (_, None) if !kind.is_float() => {
                return Err(Error::invalid(format!("it needs a number, and its argument is a {kind}")));
            }
            (Self::Variance | Self::Stddev, _) => (StateKind::Moments, ColumnType::Double),
            (Self::Sum | Self::Avg, None) => (StateKind::FloatSum, ColumnType::Double),
            (Self::Avg, Some(_)) => (StateKind::Sum, ColumnType::Double),
            (Self::Sum, Some(_)) if *kind == ColumnType::Integer => (StateKind::Sum, ColumnType::Integer),
            (Self::Sum, Some(scale)) => {
                (StateKind::Sum, ColumnType::Decimal { precision: ColumnType::MAX_DIGITS, scale })
            }
        })
    }

    pub fn needs_nulls(self) -> bool {
        matches!(self, Self::Count | Self::Sum | Self::Avg)
    }
}

impl Measure {
    /// The row count.
    pub fn rows(name: String) -> Self {
        let (argument_type, result) = (ColumnType::Integer, ColumnType::Integer);
        Self { name, function: Function::CountRows, argument_type, result, state: State::ROWS, nulls: None }
    }
    /// The states that finishing these measures may ask for, each once. Unless `zero_sums`, those
    /// that only tell a sum of zero from a sum of nothing are left out.
    pub fn states_of(measures: &[Self], zero_sums: bool) -> SmallVec<[usize; 8]> {
        let counted = measures.iter().filter(|measure| zero_sums || measure.function != Function::Sum);
        let counts = counted.filter_map(|measure| measure.nulls).flat_map(|nulls| [State::ROWS, nulls]);
        let mut states: SmallVec<_> = measures.iter().map(|measure| measure.state).chain(counts).collect();
        states.sort_unstable();
        states.dedup();
        states
    }

    /// Whether this is a sum, and is zero in any cell of its lane.
    pub fn has_zero_sum(&self, lane: &Lane) -> bool {
        self.function == Function::Sum
            && match lane {
                Lane::Sums(Sums::Narrow { values, .. }) => values.contains(&0),
                Lane::Sums(Sums::Wide(values)) => values.contains(&0),
                Lane::FloatSums(values) => values.contains(&0.0),
                _ => false,
            }
    }

    /// The measure's value, given a way to read each of a cell's states. `None` is NULL.
    #[inline(always)]
    pub fn finish<'a>(&self, state: impl Fn(usize) -> StateValue<'a>) -> Option<Datum<'a>> {
        let count = || state(State::ROWS).number() - self.nulls.map_or(0, |nulls| state(nulls).number());
        let mean =
            |sum: f64| Some(count()).filter(|&count| count > 0).map(|count| order_of(sum / count as f64));
        let number = match (self.function, state(self.state)) {
            (Function::CountRows | Function::Count, _) => Some(count()),
            (Function::Avg, StateValue::Float(sum)) => mean(sum),
            (Function::Avg, StateValue::Number(sum)) => {
                mean(sum as f64 / 10_f64.powi(self.argument_type.exact_scale().unwrap_or(0).into()))
            }
            // A sum other than zero has values behind it, which saves reading their count.
            (Function::Sum, StateValue::Number(sum)) => (sum != 0 || count() > 0).then_some(sum),
            (_, StateValue::Float(sum)) => (sum != 0.0 || count() > 0).then(|| order_of(sum)),
            (_, StateValue::Number(EMPTY)) => None,
            (Function::Min, StateValue::Number(negated)) => Some(-negated),
            (_, StateValue::Number(greatest)) => Some(greatest),
            (_, StateValue::Text(text)) => return text.map(Datum::Text),
            (Function::Stddev, StateValue::Moments(moments)) => {
                moments.variance().map(|v| order_of(v.sqrt()))
            }
            (_, StateValue::Moments(moments)) => moments.variance().map(order_of),
        };
        number.map(Datum::Number)
    }

    /// The measure's value for each of `len` cells, given the lane of each state.
    pub fn finish_all<'a>(&self, len: usize, lane: impl Fn(usize) -> &'a Lane) -> Result<ArrayRef> {
        let own = lane(self.state);
        let values = (0..len).map(|cell| {
            self.finish(
                #[inline(always)]
                |state| if state == self.state { own } else { lane(state) }.get(cell),
            )
        });
        to_array(&self.result, values).within(|| &self.name)
    }
}
