//! One typed value, as callers pass it to a lookup and get it back.

use std::borrow::Cow;
use std::fmt;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike, Utc};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::kernels::cast_utils::{string_to_datetime, string_to_time_nanoseconds};
use datafusion::arrow::datatypes::{Date32Type, Decimal128Type, DecimalType};

use super::{ColumnType, Datum, Precision, Zone, float_of, for_each_datum, order_of, to_array};
use crate::error::{Error, Result};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// A dimension's or a measure's value.
///
/// In a lookup, any number matches a numeric dimension of equal value, and text is parsed as the
/// dimension's type.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// SQL's NULL.
    Null,
    /// True or false.
    Boolean(bool),
    /// A whole number.
    Integer(i128),
    /// Digits, and how many of them follow the point.
    Decimal(i128, i8),
    /// A float.
    Double(f64),
    /// Text.
    Text(Cow<'a, str>),
    /// Days since 1970-01-01.
    Date(i32),
    /// Nanoseconds since 1970-01-01T00:00:00, in UTC if the column has a zone.
    Timestamp(i128),
    /// Nanoseconds since midnight.
    Time(i64),
}

impl Value<'_> {
    /// The same value, owning its text.
    #[inline]
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(value) => Value::Boolean(value),
            Self::Integer(value) => Value::Integer(value),
            Self::Decimal(digits, scale) => Value::Decimal(digits, scale),
            Self::Double(value) => Value::Double(value),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Date(days) => Value::Date(days),
            Self::Timestamp(nanos) => Value::Timestamp(nanos),
            Self::Time(nanos) => Value::Time(nanos),
        }
    }

    /// The nearest float, if this is a number.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Integer(value) => Some(value as f64),
            // Dividing by a power of ten would round twice.
            Self::Decimal(..) => self.to_string().parse().ok(),
            Self::Double(value) => Some(value),
            _ => None,
        }
    }

    /// The values of an Arrow array, such as a column of a scan.
    pub fn from_array(array: &dyn Array) -> Result<Vec<Value<'static>>> {
        let kind = ColumnType::of(array.data_type())?;
        let mut values = vec![Value::Null; array.len()];
        for_each_datum(array, |row, datum| values[row] = kind.value(datum).into_owned())?;
        Ok(values)
    }
}

impl ColumnType {
    #[inline(always)]
    pub(crate) fn value<'a>(&self, datum: Datum<'a>) -> Value<'a> {
        let number = match datum {
            Datum::Number(number) => number,
            Datum::Text(text) => return Value::Text(text.into()),
        };
        match *self {
            Self::Boolean => Value::Boolean(number != 0),
            Self::Decimal { scale, .. } => Value::Decimal(number, scale),
            Self::Float | Self::Double => Value::Double(float_of(number)),
            Self::Date => Value::Date(number as i32),
            Self::Timestamp { unit, .. } => Value::Timestamp(number * unit.nanos()),
            Self::Time => Value::Time(number as i64),
            Self::Integer | Self::Text => Value::Integer(number),
        }
    }

    /// The greatest datum of this type that is not above `value`, and whether the two are equal.
    /// `None` stands for NULL.
    #[inline(always)]
    pub(crate) fn floor<'a>(&self, value: &'a Value<'_>) -> Result<Option<(Datum<'a>, bool)>> {
        let (number, exact) = match (self, value) {
            (_, Value::Null) => return Ok(None),
            (Self::Text, Value::Text(text)) => return Ok(Some((Datum::Text(text), true))),
            (Self::Integer, &Value::Integer(number)) => (number, true),
            (Self::Date, &Value::Date(days)) => (days.into(), true),
            _ => self.converted(value).ok_or_else(|| Error::invalid(format!("`{value}` is not a {self}")))?,
        };
        Ok(Some((Datum::Number(number), exact)))
    }

    fn converted(&self, value: &Value<'_>) -> Option<(i128, bool)> {
        let ticks = |nanos: i128, step: i128| (nanos.div_euclid(step), nanos % step == 0);
        Some(match (self, value) {
            (Self::Text, _) => return None,
            (_, Value::Text(text)) => self.converted(&self.parse(text.trim())?)?,
            (Self::Boolean, &Value::Boolean(truth)) => (truth.into(), true),
            (Self::Float | Self::Double, _) => (order_of(value.as_f64()?), true),
            (_, &Value::Integer(digits)) => rescaled(digits, 0, self.exact_scale()?),
            (_, &Value::Decimal(digits, scale)) => rescaled(digits, scale, self.exact_scale()?),
            (_, Value::Double(float)) => self.converted(&decimal(&float.to_string())?)?,
            (_, &Value::Date(days)) => {
                self.converted(&Value::Timestamp(i128::from(days) * Precision::NANOS_PER_DAY))?
            }
            (Self::Date, &Value::Timestamp(nanos)) => ticks(nanos, Precision::NANOS_PER_DAY),
            (Self::Timestamp { unit, .. }, &Value::Timestamp(nanos)) => ticks(nanos, unit.nanos()),
            (Self::Time, &Value::Time(nanos)) => (nanos.into(), true),
            _ => return None,
        })
    }

    fn parse(&self, text: &str) -> Option<Value<'static>> {
        match self {
            Self::Boolean => text.to_ascii_lowercase().parse().ok().map(Value::Boolean),
            Self::Float => text.parse::<f32>().ok().map(Value::from),
            Self::Double => text.parse().ok().map(Value::Double),
            Self::Date => string_to_datetime(&Utc, text).ok().map(Value::from),
            Self::Timestamp { zone, .. } => {
                let name = zone.as_deref().unwrap_or("+00:00");
                let time = string_to_datetime(&name.parse::<Tz>().ok()?, text).ok();
                // Arrow has no instant for a wall time that the clocks skip or repeat.
                let first = || {
                    let wall = string_to_datetime(&Utc, text).ok()?;
                    DateTime::from_timestamp(
                        name.parse::<Zone>().ok()?.instant(wall.timestamp()),
                        wall.nanosecond(),
                    )
                };
                time.map(|time| time.to_utc()).or_else(first).map(Value::from)
            }
            Self::Time => string_to_time_nanoseconds(text).ok().map(Value::Time),
            Self::Integer | Self::Decimal { .. } | Self::Text => decimal(text),
        }
    }

    /// An Arrow array of values of this type.
    pub(crate) fn array<'a>(&self, values: impl Iterator<Item = &'a Value<'a>>) -> Result<ArrayRef> {
        let data: Vec<_> = values.map(|value| self.floor(value)).collect::<Result<_>>()?;
        to_array(self, data.into_iter().map(|floor| floor.map(|(datum, _)| datum)))
    }
}

fn decimal(text: &str) -> Option<Value<'static>> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = format!("{whole}{fraction}").parse().ok()?;
    let plain = fraction.bytes().all(|byte| byte.is_ascii_digit());
    plain.then_some(Value::Decimal(digits, fraction.len().try_into().ok()?))
}

/// Digits at another scale, rounded down, and whether nothing was lost.
fn rescaled(digits: i128, from: i8, to: i8) -> (i128, bool) {
    let power = 10_i128.checked_pow(from.abs_diff(to).into());
    match power {
        _ if digits == 0 => (0, true),
        Some(power) if from > to => (digits.div_euclid(power), digits % power == 0),
        None if from > to => (-i128::from(digits < 0), false),
        _ => match power.and_then(|power| digits.checked_mul(power)) {
            Some(scaled) => (scaled, true),
            None => (i128::MAX * digits.signum(), false),
        },
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |nanos: i128| {
            let seconds = nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?;
            DateTime::from_timestamp(seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32)
        };
        let shown = match *self {
            Self::Null => return f.pad("NULL"),
            Self::Boolean(value) => return value.fmt(f),
            Self::Integer(value) => return value.fmt(f),
            Self::Double(value) => return value.fmt(f),
            Self::Text(ref text) => return f.pad(text),
            Self::Decimal(digits, scale) => Some(Decimal128Type::format_decimal(digits, u8::MAX, scale)),
            Self::Date(days) => {
                time(i128::from(days) * Precision::NANOS_PER_DAY).map(|t| t.date_naive().to_string())
            }
            Self::Timestamp(nanos) => time(nanos).map(|t| format!("{:?}", t.naive_utc())),
            Self::Time(nanos) => time(nanos.into()).map(|t| t.time().to_string()),
        };
        f.pad(&shown.unwrap_or_else(|| format!("{self:?}")))
    }
}

macro_rules! value_from {
    ($($source:ty => $make:expr,)*) => {$(
        impl<'a> From<$source> for Value<'a> {
            fn from(value: $source) -> Self {
                $make(value)
            }
        }
    )*};
}

value_from! {
    bool => Value::Boolean,
    i32 => |n: i32| Value::Integer(n.into()),
    i64 => |n: i64| Value::Integer(n.into()),
    u32 => |n: u32| Value::Integer(n.into()),
    u64 => |n: u64| Value::Integer(n.into()),
    i128 => Value::Integer,
    f32 => |n: f32| Value::Double(n.into()),
    f64 => Value::Double,
    &'a str => |text: &'a str| Value::Text(text.into()),
    String => |text: String| Value::Text(text.into()),
    NaiveDate => |day| Value::Date(Date32Type::from_naive_date(day)),
    NaiveDateTime => |time: NaiveDateTime| time.and_utc().into(),
    DateTime<Utc> => |time: DateTime<Utc>| {
        Value::Timestamp(i128::from(time.timestamp()) * NANOS_PER_SECOND + i128::from(time.nanosecond()))
    },
    NaiveTime => |time: NaiveTime| {
        Value::Time(i64::from(time.num_seconds_from_midnight()) * 1_000_000_000 + i64::from(time.nanosecond()))
    },
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wall_time_that_is_skipped_or_repeated_has_its_first_instant() {
        for (zone, text, utc) in [
            ("Europe/Zurich", "2024-03-31 02:30:00", Some("2024-03-31T01:00:00")),
            ("Europe/Zurich", "2024-10-27 02:30:00.25", Some("2024-10-27T00:30:00.250")),
            ("Europe/Zurich", "2024-10-27T02:30:00+01:00", Some("2024-10-27T01:30:00")),
            ("+05:30", "2024-10-27 02:30:00", Some("2024-10-26T21:00:00")),
            ("+05:30", "2024-02-30 02:30:00", None),
        ] {
            let kind = ColumnType::Timestamp { unit: Precision::Nanosecond, zone: Some(zone.into()) };
            assert_eq!(kind.parse(text).map(|value| value.to_string()).as_deref(), utc, "{text} in {zone}");
        }
    }
}
