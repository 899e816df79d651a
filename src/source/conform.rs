//! Brings the types that files give a column to one, without changing a value.

use datafusion::arrow::array::{Array, ArrayRef, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::display::array_value_to_string;

use super::text::Parser;
use crate::error::{Error, Result};
use crate::model::ColumnType;

/// The type in which a table presents a column of this type.
pub fn canonical(kind: &DataType) -> DataType {
    match kind {
        DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::UInt8 | DataType::UInt16 => {
            DataType::Int32
        }
        DataType::Dictionary(_, values) => canonical(values),
        DataType::Null => DataType::Null,
        other => ColumnType::of(other).map_or_else(|_| other.clone(), |kind| presented(&kind)),
    }
}

pub fn presented(kind: &ColumnType) -> DataType {
    if *kind == ColumnType::Text { DataType::Utf8View } else { kind.arrow() }
}

/// A type for the values of two canonical ones. `convert` still checks each value.
pub fn widened(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType as A;
    let digits = |kind: &DataType| match *kind {
        A::Int32 => Some((10, 0)),
        A::Int64 => Some((19, 0)),
        A::Decimal128(precision, scale) => Some((i16::from(precision) - i16::from(scale), scale)),
        _ => None,
    };
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (A::Null, other) | (other, A::Null) => other.clone(),
        _ if a.is_integer() && b.is_integer() => A::Int64,
        _ if a.is_numeric() && b.is_numeric() && (a.is_floating() || b.is_floating()) => A::Float64,
        (A::Date32, time @ A::Timestamp(_, None)) | (time @ A::Timestamp(_, None), A::Date32) => time.clone(),
        (A::Timestamp(unit, zone), A::Timestamp(other_unit, other_zone))
            if zone.is_some() == other_zone.is_some() =>
        {
            A::Timestamp(*unit.max(other_unit), zone.clone())
        }
        _ => {
            let ((whole, scale), (other_whole, other_scale)) = (digits(a)?, digits(b)?);
            let scale = scale.max(other_scale);
            A::Decimal128((whole.max(other_whole) + i16::from(scale)).min(38) as u8, scale)
        }
    })
}

/// `array` as type `to`. An error comes with the row of the value that does not fit.
pub fn convert(array: &ArrayRef, to: &DataType, parser: &Parser) -> Result<ArrayRef, (usize, Error)> {
    let from = array.data_type();
    if from == to {
        return Ok(array.clone());
    }
    if to.is_null() && array.logical_null_count() == array.len() {
        return Ok(new_null_array(to, array.len()));
    }
    if canonical(from) == DataType::Utf8View && *to != DataType::Utf8View {
        return parser.parse_array(array);
    }
    let unplaced = |error| (0, Error::from(error));
    let converted = cast(array, to).map_err(unplaced)?;
    let lossless = canonical(from) == *to && *from != DataType::Date64 || *to == DataType::Utf8View;
    if from.is_null() || lossless && converted.null_count() == array.logical_null_count() {
        return Ok(converted);
    }
    let changed = cast(&converted, from).and_then(|back| distinct(array, &back)).map_err(unplaced)?;
    let Some(row) = changed.values().set_indices().next() else { return Ok(converted) };
    let (value, kind) = (
        array_value_to_string(array, row).map_err(unplaced)?,
        ColumnType::of(to).map_err(|error| (row, error))?,
    );
    Err((
        row,
        Error::data(format!(
            "`{value}` does not fit {kind} exactly; give the column a wider type under `types`"
        )),
    ))
}
