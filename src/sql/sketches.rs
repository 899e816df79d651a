//! The aggregates that DataFusion lacks, for queries that read source files. They keep the states that
//! cubes do.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::{Result as Planned, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};

use crate::codec::{record, sketch};
use crate::error::{Error, Result};
use crate::measure::{Function, Lane, Measure, StateKind, StateValue, Targets};
use crate::model::{ColumnType, OwnedDatum, Value, batch, for_each_datum};

/// The dialect has made `intersect_count(x, key, array[a, b])` into `intersect_count(x, key = a, key = b)`.
pub const INTERSECT_COUNT: &str = "intersect_count";

pub fn functions() -> impl Iterator<Item = Arc<AggregateUDF>> {
    let all = [
        ("approx_count_distinct", DataType::Int64),
        ("approx_percentile", DataType::Float64),
        ("top_n", DataType::Utf8),
        (INTERSECT_COUNT, DataType::Int64),
    ];
    let signature = || Signature::variadic_any(Volatility::Immutable);
    all.into_iter()
        .map(move |(name, result)| Arc::new(Sketched { name, result, signature: signature() }.into()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sketched {
    name: &'static str,
    result: DataType,
    signature: Signature,
}

impl AggregateUDFImpl for Sketched {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Planned<DataType> {
        Ok(self.result.clone())
    }

    fn default_value(&self, kind: &DataType) -> Planned<ScalarValue> {
        if *kind == DataType::Int64 { Ok(0_i64.into()) } else { kind.try_into() }
    }

    fn state_fields(&self, call: StateFieldsArgs<'_>) -> Planned<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format!("{}[state]", call.name), DataType::LargeBinary, true))])
    }

    fn accumulator(&self, call: AccumulatorArgs<'_>) -> Planned<Box<dyn Accumulator>> {
        if self.name == INTERSECT_COUNT {
            return Ok(Box::new(Intersection {
                met: HashMap::new(),
                all: u64::MAX >> (65 - call.exprs.len()),
            }));
        }
        let no_columns = batch(&Arc::new(Schema::empty()), Vec::new(), 1)?;
        let numbers = call.exprs.iter().map(|argument| {
            Value::from_array(&argument.evaluate(&no_columns).ok()?.into_array(1).ok()?).ok()?[0].as_f64()
        });
        let function = Function::called(self.name, &Vec::from_iter(numbers))?;
        if call.is_distinct && self.result != DataType::Int64 {
            return Err(Error::invalid(format!("{} does not take DISTINCT", self.name)).into());
        }
        let types = call.expr_fields[..function.arity()]
            .iter()
            .map(|field| ColumnType::of_argument(field.data_type()));
        let (measure, kind) = Measure::alone(self.name, function, types.collect::<Result<_>>()?)?;
        Ok(Box::new(One { lane: Lane::empty(kind, 1), kind, measure }))
    }
}

/// One group's sketch.
#[derive(Debug)]
struct One {
    measure: Measure,
    kind: StateKind,
    lane: Lane,
}

impl One {
    fn absorb(&mut self, states: &Lane, count: usize) -> Planned<()> {
        Ok(self.lane.absorb(states, Targets::Runs(&[(0, count as u32)]))?)
    }
}

impl Accumulator for One {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Planned<()> {
        self.absorb(
            &Lane::of_rows(self.kind, &arguments[..self.measure.function.arity()])?,
            arguments[0].len(),
        )
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Planned<()> {
        let mut sketches = Vec::new();
        let mut each = states[0].as_binary::<i64>().iter().flatten();
        each.try_for_each(|chunk| sketch::read(chunk, self.kind, 0..1, &mut sketches))?;
        let count = sketches.len();
        self.absorb(&Lane::Sketches(self.kind, sketches), count)
    }

    fn state(&mut self) -> Planned<Vec<ScalarValue>> {
        let StateValue::Sketch(kind, own) = self.lane.get(0) else { unreachable!("its state is a sketch") };
        Ok(vec![ScalarValue::LargeBinary(Some(sketch::write(own, kind)))])
    }

    fn evaluate(&mut self) -> Planned<ScalarValue> {
        ScalarValue::try_from_array(&self.measure.finish_all(1, |_| &self.lane)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.lane.heap_bytes()
    }
}

/// For each of one group's values, a bit for each condition that one of its rows has met.
#[derive(Debug)]
struct Intersection {
    met: HashMap<OwnedDatum, u64>,
    all: u64,
}

impl Accumulator for Intersection {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Planned<()> {
        let mut bits = vec![0; arguments[0].len()];
        for (bit, condition) in arguments[1..].iter().enumerate() {
            let truths = bits.iter_mut().zip(condition.as_boolean_opt().into_iter().flatten());
            truths.for_each(|(bits, truth)| *bits |= u64::from(truth == Some(true)) << bit);
        }
        Ok(for_each_datum(&arguments[0], |row, datum| {
            if bits[row] != 0 {
                *self.met.entry(OwnedDatum::of(datum)).or_default() |= bits[row];
            }
        })?)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Planned<()> {
        for bytes in states[0].as_binary::<i64>().iter().flatten() {
            let met: Vec<(OwnedDatum, u64)> =
                record::read_trusted(bytes).ok_or_else(|| Error::damaged("a spill file"))?;
            met.into_iter().for_each(|(value, bits)| *self.met.entry(value).or_default() |= bits);
        }
        Ok(())
    }

    fn state(&mut self) -> Planned<Vec<ScalarValue>> {
        let mut bytes = Vec::new();
        record::write(&self.met, &mut bytes);
        Ok(vec![ScalarValue::LargeBinary(Some(bytes))])
    }

    fn evaluate(&mut self) -> Planned<ScalarValue> {
        Ok((self.met.values().filter(|&&bits| bits == self.all).count() as i64).into())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.met.capacity() * size_of::<(OwnedDatum, u64)>()
    }
}
