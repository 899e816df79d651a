//! A measure: the states that it reads, and the value that it makes of them.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringArray};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{EMPTY, Function, Lane, Moments, Sketch, StateKind, Sums, leaders};
use crate::error::{Place, Result};
use crate::model::{ColumnType, Datum, Value, order_of, to_array};

/// Something kept for every cell. Measures with the same argument share their states.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub kind: StateKind,
    /// The SQL expressions that it aggregates, each with its type unless it is always NULL.
    pub arguments: Vec<(String, Option<ColumnType>)>,
}

impl State {
    /// Every cube's first state is its row count.
    pub const ROWS: usize = 0;

    pub fn rows() -> Self {
        Self { kind: StateKind::Rows, arguments: Vec::new() }
    }
}

/// One cell's state.
#[derive(Clone, Copy, Debug)]
pub enum StateValue<'a> {
    Number(i128),
    Float(f64),
    Text(Option<&'a str>),
    Moments(Moments),
    Sketch(StateKind, &'a Sketch),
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measure {
    pub name: String,
    pub function: Function,
    pub argument_types: Vec<ColumnType>,
    pub result: ColumnType,
    /// The position of its own state.
    pub state: usize,
    /// The position of its argument's count of NULLs, for the functions that need one.
    pub nulls: Option<usize>,
}

impl Measure {
    /// The row count.
    pub fn rows(name: String) -> Self {
        let (argument_types, result) = (Vec::new(), ColumnType::Integer);
        Self { name, function: Function::CountRows, argument_types, result, state: State::ROWS, nulls: None }
    }

    /// An aggregate as SQL gives it, whose count of values is the first state and its own the next.
    pub fn alone(
        name: &str,
        function: Function,
        argument_types: Vec<ColumnType>,
    ) -> Result<(Self, StateKind)> {
        let (kind, mut result) = function.plan(&argument_types).within(|| name)?;
        if let (Function::Sum, Some(scale)) = (function, argument_types[0].exact_scale()) {
            result = ColumnType::Decimal { precision: ColumnType::MAX_DIGITS, scale };
        }
        Ok((Self { name: name.to_owned(), function, argument_types, result, state: 1, nulls: None }, kind))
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
                Lane::Sums(Sums::Zeros(zeros)) => !zeros.is_empty(),
                Lane::Sums(Sums::Narrow { values, .. }) => values.contains(&0),
                Lane::Sums(Sums::Wide(values)) => values.contains(&0),
                Lane::FloatSums(values) => values.contains(&0.0),
                _ => false,
            }
    }

    /// The measure's value, given a way to read each of a cell's states. `None` is NULL.
    #[inline(always)]
    fn finish<'a>(&self, state: impl Fn(usize) -> StateValue<'a>) -> Option<Datum<'a>> {
        let count = || state(State::ROWS).number() - self.nulls.map_or(0, |nulls| state(nulls).number());
        let mean =
            |sum: f64| Some(count()).filter(|&count| count > 0).map(|count| order_of(sum / count as f64));
        let number = match (self.function, state(self.state)) {
            (Function::CountRows | Function::Count, _) => Some(count()),
            (Function::Avg, StateValue::Float(sum)) => mean(sum),
            (Function::Avg, StateValue::Number(sum)) => {
                mean(sum as f64 / 10_f64.powi(self.argument_types[0].exact_scale().unwrap_or(0).into()))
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
            (Function::ApproxPercentile(fraction), StateValue::Sketch(_, sketch)) => {
                sketch.percentile(fraction)
            }
            (_, StateValue::Sketch(kind, sketch)) => Some(sketch.count(kind).into()),
        };
        number.map(Datum::Number)
    }

    /// The text of a `top_n`, which unlike other results is in none of the states.
    fn leaders(&self, count: u16, state: StateValue<'_>) -> Option<String> {
        let StateValue::Sketch(kind, sketch) = state else { return None };
        let (Sketch::Leaders(all), [items, weights]) = (&*sketch.settled(kind), &self.argument_types[..])
        else {
            return None;
        };
        Some(leaders::describe(all, count, items, weights.exact_scale()))
    }

    /// The measure's value in one cell, given a way to read each of its states.
    #[inline(always)]
    pub fn value<'a>(&self, state: impl Fn(usize) -> StateValue<'a>) -> Value<'static> {
        match self.function {
            Function::TopN(count) => self.leaders(count, state(self.state)).into(),
            _ => self.finish(state).map_or(Value::Null, |datum| self.result.value(datum).into_owned()),
        }
    }

    /// The measure's value for each of `len` cells, given the lane of each state.
    pub fn finish_all<'a>(&self, len: usize, lane: impl Fn(usize) -> &'a Lane) -> Result<ArrayRef> {
        let own = lane(self.state);
        if let Function::TopN(count) = self.function {
            return Ok(Arc::new(StringArray::from_iter(
                (0..len).map(|cell| self.leaders(count, own.get(cell))),
            )));
        }
        to_array(&self.result, self.finish_each(len, lane)).within(|| &self.name)
    }

    /// The same as data, for any but `top_n`.
    #[inline]
    pub fn finish_each<'a>(
        &self,
        len: usize,
        lane: impl Fn(usize) -> &'a Lane,
    ) -> impl Iterator<Item = Option<Datum<'a>>> {
        let own = lane(self.state);
        (0..len).map(move |cell| {
            self.finish(
                #[inline(always)]
                |state| if state == self.state { own } else { lane(state) }.get(cell),
            )
        })
    }
}
