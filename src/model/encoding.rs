//! The rowkey encodings that a definition can name. `codec` gives them their bytes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{ColumnType, name};
use crate::error::{Error, Result};

/// How a dimension's values are written in rowkeys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Encoding {
    /// The value's rank in a sorted dictionary. Fits every type.
    Dict,
    /// One byte.
    Boolean,
    /// Three bytes of days since 1970.
    Date,
    /// Eight bytes, in the column's own unit of time.
    Time,
    /// A signed number in this many bytes.
    Integer(u8),
    /// Text of at most this many bytes.
    FixedLength(u8),
}

impl Encoding {
    pub(crate) fn default_for(kind: &ColumnType) -> Self {
        match kind {
            ColumnType::Boolean => Self::Boolean,
            ColumnType::Date => Self::Date,
            ColumnType::Timestamp { .. } | ColumnType::Time => Self::Time,
            _ => Self::Dict,
        }
    }

    pub(crate) fn usual_type(self) -> ColumnType {
        match self {
            Self::Dict | Self::FixedLength(_) => ColumnType::Text,
            Self::Boolean => ColumnType::Boolean,
            Self::Date | Self::Time => ColumnType::Date,
            Self::Integer(_) => ColumnType::Integer,
        }
    }

    pub(crate) fn suits(self, kind: &ColumnType) -> bool {
        use ColumnType as T;
        matches!(
            (self, kind),
            (Self::Dict, _)
                | (Self::Boolean, T::Boolean)
                | (Self::Date, T::Date | T::Timestamp { .. })
                | (Self::Time, T::Date | T::Timestamp { .. } | T::Time)
                | (Self::Integer(_), T::Integer | T::Decimal { .. })
                | (Self::FixedLength(_), T::Text)
        )
    }
}

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let folded = name::fold(text);
        let (word, size) = folded.split_once('(').unwrap_or((&folded, ""));
        let bytes = |most: u8| {
            let bytes = size.strip_suffix(')').and_then(|digits| digits.trim().parse().ok());
            bytes.filter(|bytes| (1..=most).contains(bytes)).ok_or_else(|| {
                Error::invalid(format!("`{text}` needs a size of 1 to {most} bytes, as in {word}(4)"))
            })
        };
        match (word.trim(), size) {
            ("dict", "") => Ok(Self::Dict),
            ("boolean", "") => Ok(Self::Boolean),
            ("date", "") => Ok(Self::Date),
            ("time", "") => Ok(Self::Time),
            ("integer", _) => bytes(8).map(Self::Integer),
            ("fixed_length", _) => bytes(254).map(Self::FixedLength),
            _ => {
                let all = ["dict", "boolean", "date", "time", "integer(4)", "fixed_length(8)"];
                Err(name::unknown("encoding", text, all))
            }
        }
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dict => f.write_str("dict"),
            Self::Boolean => f.write_str("boolean"),
            Self::Date => f.write_str("date"),
            Self::Time => f.write_str("time"),
            Self::Integer(bytes) => write!(f, "integer({bytes})"),
            Self::FixedLength(bytes) => write!(f, "fixed_length({bytes})"),
        }
    }
}

super::toml_form::as_text!(Encoding);
