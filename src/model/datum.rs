//! Values without their type: every value is an integer or a text, and keeps its order as one.
//!
//! A decimal is its unscaled digits, a date its days, a timestamp its ticks and a float its
//! bits. Dictionaries, encodings and measures see only this, so each is written twice, not once
//! per type.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Float32Array, Float64Array, PrimitiveArray,
    RecordBatch, RecordBatchOptions, StringBuilder, make_array,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Float64Type, Int32Type, Int64Type, SchemaRef, TimeUnit,
};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::ColumnType;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Datum<'a> {
    Number(i128),
    Text(&'a str),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum OwnedDatum {
    Number(i128),
    Text(Arc<str>),
}

impl OwnedDatum {
    pub fn of(datum: Datum<'_>) -> Self {
        match datum {
            Datum::Number(number) => Self::Number(number),
            Datum::Text(text) => Self::Text(text.into()),
        }
    }

    pub fn get(&self) -> Datum<'_> {
        match self {
            Self::Number(number) => Datum::Number(*number),
            Self::Text(text) => Datum::Text(text),
        }
    }
}

impl<'a> Datum<'a> {
    /// A hash that is the same in every process, and so can be stored.
    #[inline]
    pub fn stable_hash(self) -> u64 {
        match self {
            Self::Number(number) => xxh3_64(&number.to_be_bytes()),
            Self::Text(text) => xxh3_64(text.as_bytes()),
        }
    }

    /// One number for it: itself if it is one that fits, which packs well, or else its hash.
    #[inline]
    pub fn as_word(self) -> u64 {
        self.number().and_then(|number| u64::try_from(number).ok()).unwrap_or_else(|| self.stable_hash())
    }

    #[inline]
    pub fn number(self) -> Option<i128> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    #[inline]
    pub fn text(self) -> Option<&'a str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Two ids as one value, so that a key of several columns can be numbered a column at a time.
    #[inline]
    pub fn pair(so_far: u32, next: u32) -> Self {
        Self::Number(i128::from(so_far) << 32 | i128::from(next))
    }
}

/// An integer that orders floats as SQL does: the two zeros are equal, and NaN is last.
#[inline]
pub fn order_of(float: f64) -> i128 {
    let bits = if float.is_nan() { f64::NAN.abs() } else { float + 0.0 }.to_bits() as i64;
    (if bits < 0 { -(bits & i64::MAX) } else { bits }).into()
}

#[inline]
pub fn float_of(order: i128) -> f64 {
    f64::from_bits(order.unsigned_abs() as u64).copysign(if order < 0 { -1.0 } else { 1.0 })
}

/// A list of non-NULL values of one column.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Values {
    /// The numbers, or where each text ends.
    numbers: Vec<i128>,
    text: Option<String>,
}

impl Values {
    pub fn len(&self) -> usize {
        self.numbers.len()
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> Datum<'_> {
        let Some(text) = &self.text else { return Datum::Number(self.numbers[at]) };
        let start = at.checked_sub(1).map_or(0, |before| self.numbers[before]);
        Datum::Text(&text[start as usize..self.numbers[at] as usize])
    }

    /// Quicker than comparing the result of `get`.
    #[inline(always)]
    pub fn is(&self, at: usize, datum: Datum<'_>) -> bool {
        match (datum, &self.text) {
            (Datum::Number(number), _) => self.numbers[at] == number,
            (Datum::Text(wanted), Some(text)) => {
                let start = at.checked_sub(1).map_or(0, |before| self.numbers[before]);
                match (&text.as_bytes()[start as usize..self.numbers[at] as usize], wanted.as_bytes()) {
                    ([own], [wanted]) => own == wanted,
                    (own, wanted) => own == wanted,
                }
            }
            (Datum::Text(_), None) => false,
        }
    }

    pub fn push(&mut self, datum: Datum<'_>) {
        self.numbers.push(match datum {
            Datum::Number(number) => number,
            Datum::Text(value) => {
                let text = self.text.get_or_insert_default();
                text.push_str(value);
                text.len() as i128
            }
        });
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Datum<'_>> + Clone {
        (0..self.len()).map(|at| self.get(at))
    }

    /// How many values, from the first, meet a test that holds for a leading run.
    pub fn partition_point(&self, leads: impl Fn(Datum<'_>) -> bool) -> usize {
        crate::speed::partition_point(0..self.len(), |at| leads(self.get(at)))
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&self.numbers[..]) + self.text.as_ref().map_or(0, String::len)
    }
}

impl<'a> FromIterator<Datum<'a>> for Values {
    fn from_iter<I: IntoIterator<Item = Datum<'a>>>(data: I) -> Self {
        let mut values = Self::default();
        data.into_iter().for_each(|datum| values.push(datum));
        values
    }
}

/// Calls `each` with every row's position and value, skipping NULLs.
#[inline]
pub fn for_each_datum(array: &dyn Array, mut each: impl FnMut(usize, Datum<'_>)) -> Result<()> {
    #[inline(always)]
    fn rows(len: usize, nulls: Option<&NullBuffer>, mut each: impl FnMut(usize)) {
        match nulls.filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => nulls.valid_slices().for_each(|(start, end)| (start..end).for_each(&mut each)),
            None => (0..len).for_each(each),
        }
    }
    let converted = plain_form(array)?;
    let array = converted.as_deref().unwrap_or(array);
    let (len, nulls, data) = (array.len(), array.nulls(), array.to_data());
    macro_rules! numbers {
        ($values:expr, $number:expr) => {{
            let values = $values;
            rows(len, nulls, |row| each(row, Datum::Number($number(values[row]))))
        }};
    }
    match array.data_type() {
        DataType::Int32 | DataType::Date32 => numbers!(data.buffer::<i32>(0), i128::from),
        DataType::Decimal128(..) => numbers!(data.buffer::<i128>(0), i128::from),
        DataType::Float64 => numbers!(array.as_primitive::<Float64Type>().values(), order_of),
        DataType::Utf8View => {
            let texts = array.as_string_view();
            rows(len, nulls, |row| each(row, Datum::Text(texts.value(row))));
        }
        _ => numbers!(data.buffer::<i64>(0), i128::from),
    }
    Ok(())
}

/// The values of an array, without its NULLs.
pub fn values_of(array: &dyn Array) -> Result<Values> {
    let mut values = Values::default();
    for_each_datum(array, |_, datum| values.push(datum))?;
    Ok(values)
}

/// The array in one of the few layouts that `for_each_datum` reads, unless it has one already.
fn plain_form(array: &dyn Array) -> Result<Option<ArrayRef>> {
    use DataType as A;
    let target = match array.data_type() {
        A::Int32 | A::Date32 | A::Int64 | A::Decimal64(..) | A::Decimal128(..) | A::Float64 | A::Utf8View => {
            return Ok(None);
        }
        A::Timestamp(..) | A::Time64(TimeUnit::Nanosecond) => return Ok(None),
        other => match ColumnType::of(other)? {
            ColumnType::Boolean => A::Int32,
            ColumnType::Float => A::Float64,
            ColumnType::Text => A::Utf8View,
            kind => kind.arrow(),
        },
    };
    Ok(Some(cast_with_options(array, &target, &CastOptions { safe: false, ..CastOptions::default() })?))
}

/// An Arrow array of `kind`; `None` is NULL.
#[inline]
pub fn to_array<'a>(kind: &ColumnType, data: impl Iterator<Item = Option<Datum<'a>>>) -> Result<ArrayRef> {
    if *kind != ColumnType::Text {
        return numbers_as(kind, data.map(|datum| datum?.number()).collect());
    }
    let mut texts = StringBuilder::with_capacity(data.size_hint().0, 0);
    for datum in data {
        match datum {
            Some(Datum::Text(text)) if texts.values_slice().len() + text.len() > i32::MAX as usize => {
                return Err(Error::invalid(
                    "a column of the result holds more than 2 GiB of text; ask for fewer rows",
                ));
            }
            Some(Datum::Text(text)) => texts.append_value(text),
            _ => texts.append_null(),
        }
    }
    Ok(Arc::new(texts.finish()))
}

fn numbers_as(kind: &ColumnType, numbers: Decimal128Array) -> Result<ArrayRef> {
    fn narrowed<T>(kind: &ColumnType, numbers: &Decimal128Array) -> Result<ArrayRef>
    where
        T: ArrowPrimitiveType<Native: TryFrom<i128>>,
    {
        let narrow = |number: i128| T::Native::try_from(number).map_err(|_| overflow(kind));
        let array: PrimitiveArray<T> = numbers.try_unary(narrow)?;
        Ok(make_array(array.into_data().into_builder().data_type(kind.arrow()).build()?))
    }

    fn overflow(kind: &ColumnType) -> Error {
        Error::data(format!("overflow: the result does not fit {kind}"))
    }
    match kind {
        ColumnType::Boolean => Ok(Arc::new(BooleanArray::from_unary(&numbers, |number| number != 0))),
        ColumnType::Float => Ok(Arc::new(Float32Array::from_unary(&numbers, |order| float_of(order) as f32))),
        ColumnType::Double => Ok(Arc::new(Float64Array::from_unary(&numbers, float_of))),
        &ColumnType::Decimal { precision, scale } => {
            let decimals = numbers.with_precision_and_scale(precision, scale)?;
            decimals.validate_decimal_precision(precision).map_err(|_| overflow(kind))?;
            Ok(Arc::new(decimals))
        }
        ColumnType::Date => narrowed::<Int32Type>(kind, &numbers),
        _ => narrowed::<Int64Type>(kind, &numbers),
    }
}

/// A batch that knows its rows even if it has no columns.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}
