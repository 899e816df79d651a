//! The types that a dimension or a measure can have, and their Arrow forms.

use std::fmt;
use std::str::FromStr;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};

use super::name;
use crate::error::{Error, Result};

/// The type of a dimension or a measure.
// The catalog stores these by position: add new ones at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ColumnType {
    /// True or false.
    Boolean,
    /// A signed 64-bit integer.
    Integer,
    /// An exact decimal.
    Decimal {
        /// The most digits in all.
        precision: u8,
        /// The digits after the point.
        scale: i8,
    },
    /// A 32-bit float.
    Float,
    /// A 64-bit float.
    Double,
    /// UTF-8 text, ordered by its bytes.
    Text,
    /// A calendar day.
    Date,
    /// A date and a time of day.
    Timestamp {
        /// Its smallest step.
        unit: Precision,
        /// The zone that it is shown in, if it is an instant.
        zone: Option<String>,
    },
    /// A time of day.
    Time,
}

/// The smallest step of a timestamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Precision {
    /// Whole seconds.
    Second,
    /// Thousandths.
    Millisecond,
    /// Millionths.
    Microsecond,
    /// Billionths.
    Nanosecond,
}

impl Precision {
    pub(crate) const NANOS_PER_DAY: i128 = 86_400_000_000_000;

    pub(crate) fn nanos(self) -> i128 {
        [1_000_000_000, 1_000_000, 1_000, 1][self as usize]
    }

    pub(crate) fn of(unit: TimeUnit) -> Self {
        match unit {
            TimeUnit::Second => Self::Second,
            TimeUnit::Millisecond => Self::Millisecond,
            TimeUnit::Microsecond => Self::Microsecond,
            TimeUnit::Nanosecond => Self::Nanosecond,
        }
    }

    fn arrow(self) -> TimeUnit {
        use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
        [Second, Millisecond, Microsecond, Nanosecond][self as usize]
    }
}

impl ColumnType {
    pub(crate) const MAX_DIGITS: u8 = 38;

    /// The type that holds every value of an Arrow type, if there is one.
    pub(crate) fn of(arrow: &DataType) -> Result<Self> {
        use DataType as A;
        Ok(match arrow {
            A::Boolean => Self::Boolean,
            A::UInt64 => Self::Decimal { precision: 20, scale: 0 },
            integer if integer.is_integer() => Self::Integer,
            &(A::Decimal32(precision, scale)
            | A::Decimal64(precision, scale)
            | A::Decimal128(precision, scale)) => Self::Decimal { precision, scale },
            A::Float16 | A::Float32 => Self::Float,
            A::Float64 => Self::Double,
            A::Null | A::Utf8 | A::LargeUtf8 | A::Utf8View => Self::Text,
            A::Date32 | A::Date64 => Self::Date,
            A::Timestamp(unit, zone) => {
                Self::Timestamp { unit: Precision::of(*unit), zone: zone.as_deref().map(str::to_owned) }
            }
            A::Time32(_) | A::Time64(_) => Self::Time,
            A::Dictionary(_, values) => Self::of(values)?,
            other => {
                return Err(Error::invalid(format!(
                    "a cube cannot hold values of type {other}; cast them to text or a number"
                )));
            }
        })
    }

    /// As `of`, for an aggregate's argument. One that is always NULL counts as a number.
    pub(crate) fn of_argument(arrow: &DataType) -> Result<Self> {
        if arrow.is_null() { Ok(Self::Integer) } else { Self::of(arrow) }
    }

    /// The Arrow type of this column in results.
    pub fn arrow(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer => DataType::Int64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale),
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Text => DataType::Utf8,
            Self::Date => DataType::Date32,
            Self::Timestamp { unit, zone } => {
                DataType::Timestamp(unit.arrow(), zone.as_deref().map(Into::into))
            }
            Self::Time => DataType::Time64(TimeUnit::Nanosecond),
        }
    }

    /// The digits after the point, for the types whose arithmetic is exact.
    pub(crate) fn exact_scale(&self) -> Option<i8> {
        match self {
            Self::Integer => Some(0),
            Self::Decimal { scale, .. } => Some(*scale),
            _ => None,
        }
    }

    /// What its datums are multiplied by to become those of the same values in a wider type.
    pub(crate) fn widening(&self, wider: &Self) -> Option<i128> {
        match (self, wider) {
            _ if self == wider => Some(1),
            (Self::Float, Self::Double) => Some(1),
            (Self::Date, Self::Timestamp { unit, zone: None }) => {
                Some(Precision::NANOS_PER_DAY / unit.nanos())
            }
            (Self::Timestamp { unit, zone }, Self::Timestamp { unit: finer, zone: same }) => {
                (unit <= finer && zone == same).then(|| unit.nanos() / finer.nanos())
            }
            _ => 10_i128.checked_pow((wider.exact_scale()? - self.exact_scale()?).try_into().ok()?),
        }
    }

    /// The second since 1970 in which a date's or a timestamp's datum lies.
    #[inline]
    pub(crate) fn second(&self, ticks: i128) -> i64 {
        let seconds = match self {
            Self::Timestamp { unit, .. } => ticks.div_euclid(Precision::Second.nanos() / unit.nanos()),
            _ => ticks.saturating_mul(86_400),
        };
        seconds.clamp((i64::MIN + 1).into(), i64::MAX.into()) as i64
    }

    /// The first datum that is not before this second.
    pub(crate) fn ticks(&self, second: i64) -> i128 {
        match self {
            Self::Timestamp { unit, .. } => i128::from(second) * (Precision::Second.nanos() / unit.nanos()),
            _ => -(-i128::from(second)).div_euclid(86_400),
        }
    }

    pub(crate) fn is_time(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp { .. })
    }

    pub(crate) fn is_instant(&self) -> bool {
        matches!(self, Self::Timestamp { zone: Some(_), .. })
    }

    pub(crate) fn is_float(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }
}

impl FromStr for ColumnType {
    type Err = Error;

    /// Reads a SQL or Hive type name.
    fn from_str(text: &str) -> Result<Self> {
        let folded = name::fold(text);
        let (word, sizes) = folded.split_once('(').unwrap_or((&folded, ""));
        let timestamp = |zone: Option<&str>| Self::Timestamp {
            unit: if sizes.starts_with(['7', '8', '9']) {
                Precision::Nanosecond
            } else {
                Precision::Microsecond
            },
            zone: zone.map(str::to_owned),
        };
        Ok(match word.trim() {
            "boolean" | "bool" => Self::Boolean,
            "tinyint" | "smallint" | "int" | "integer" | "bigint" | "long" => Self::Integer,
            "float" | "real" | "double" | "double precision" => Self::Double,
            "string" | "text" | "varchar" | "char" => Self::Text,
            "date" => Self::Date,
            "timestamp" | "datetime" => timestamp(None),
            "timestamptz" | "timestamp with time zone" => timestamp(Some("+00:00")),
            "time" => Self::Time,
            "decimal" | "numeric" => {
                let sizes = sizes.strip_suffix(')').unwrap_or_default();
                let (precision, scale) = sizes.split_once(',').unwrap_or((sizes, "0"));
                match (precision.trim().parse::<u8>(), scale.trim().parse::<u8>()) {
                    (Ok(precision @ 1..=Self::MAX_DIGITS), Ok(scale)) if scale <= precision => {
                        Self::Decimal { precision, scale: scale as i8 }
                    }
                    _ => {
                        return Err(Error::invalid(format!(
                            "`{text}` needs a precision of 1 to 38 and a scale within it, as in decimal(9,2)"
                        )));
                    }
                }
            }
            _ => {
                let all = "boolean int bigint decimal(9,2) double string date timestamp timestamptz time";
                return Err(name::unknown("type", text, all.split(' ')));
            }
        })
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "boolean",
            Self::Integer => "bigint",
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::Float => "float",
            Self::Double => "double",
            Self::Text => "string",
            Self::Date => "date",
            Self::Timestamp { zone: None, .. } => "timestamp",
            Self::Timestamp { .. } => "timestamptz",
            Self::Time => "time",
        })
    }
}
