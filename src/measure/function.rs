//! The aggregate functions, and the state that each keeps.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::model::{ColumnType, name};

const DEFAULT_PRECISION: u8 = 14;
const PRECISIONS: RangeInclusive<u16> = 10..=16;
const LEADER_COUNTS: RangeInclusive<u16> = 1..=1000;

// The catalog stores both enums by position: add new variants at the end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Function {
    CountRows,
    Count,
    Sum,
    Avg,
    Min,
    Max,
    Variance,
    Stddev,
    CountDistinct,
    /// With its precision, if the call gave one.
    ApproxDistinct(Option<u8>),
    ApproxPercentile(f64),
    TopN(u16),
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
    /// The ids of the distinct values.
    Ids,
    /// HyperLogLog of this precision.
    Registers(u8),
    Histogram,
    /// Enough items to name this many.
    Leaders(u16),
}

impl StateKind {
    /// Whether it grows with its rows, and so is stored apart from its page.
    pub fn is_sketch(self) -> bool {
        matches!(self, Self::Ids | Self::Registers(_) | Self::Histogram | Self::Leaders(_))
    }
}

impl Function {
    const NAMES: [(&str, Self); 13] = [
        ("sum", Self::Sum),
        ("count", Self::Count),
        ("min", Self::Min),
        ("max", Self::Max),
        ("avg", Self::Avg),
        ("stddev", Self::Stddev),
        ("variance", Self::Variance),
        ("approx_count_distinct", Self::ApproxDistinct(None)),
        ("approx_percentile", Self::ApproxPercentile(0.5)),
        ("top_n", Self::TopN(1)),
        ("stddev_samp", Self::Stddev),
        ("var_samp", Self::Variance),
        ("var", Self::Variance),
    ];

    /// The function of a call, given those of its arguments that are numbers.
    pub fn called(function: &str, numbers: &[Option<f64>]) -> Result<Self> {
        let (name, named) =
            Self::NAMES[name::position("aggregate", function, Self::NAMES.map(|(name, _)| name))?];
        let whole = |number: f64, range: RangeInclusive<u16>| {
            Some(number as u16).filter(|whole| f64::from(*whole) == number && range.contains(whole))
        };
        let called = match (named, numbers) {
            (Self::ApproxDistinct(_), &[_, Some(bits)]) => {
                whole(bits, PRECISIONS).map(|bits| Self::ApproxDistinct(Some(bits as u8)))
            }
            (Self::ApproxPercentile(_), &[_, Some(fraction @ 0.0..=1.0)]) => {
                Some(Self::ApproxPercentile(fraction))
            }
            (Self::TopN(_), &[_, _, Some(count)]) => whole(count, LEADER_COUNTS).map(Self::TopN),
            (Self::ApproxPercentile(_) | Self::TopN(_), _) => None,
            _ => (numbers.len() == 1).then_some(named),
        };
        called.ok_or_else(|| {
            let usage = match named {
                Self::ApproxDistinct(_) => "a value and perhaps a precision from 10 to 16",
                Self::ApproxPercentile(_) => "a value and a fraction from 0 to 1",
                Self::TopN(_) => "an item, a weight and a count from 1 to 1000",
                _ => "one argument",
            };
            Error::invalid(format!("{name} takes {usage}"))
        })
    }

    /// How many of its arguments vary from row to row.
    pub fn arity(self) -> usize {
        1 + usize::from(matches!(self, Self::TopN(_)))
    }

    /// The state that this function keeps for arguments of these types, and its result's type.
    pub fn plan(self, types: &[ColumnType]) -> Result<(StateKind, ColumnType)> {
        let kind = &types[types.len() - 1];
        let text = *kind == ColumnType::Text;
        Ok(match (self, kind.exact_scale()) {
            (Self::CountRows, _) => (StateKind::Rows, ColumnType::Integer),
            (Self::Count, _) => (StateKind::Nulls, ColumnType::Integer),
            (Self::CountDistinct, _) => (StateKind::Ids, ColumnType::Integer),
            (Self::ApproxDistinct(precision), _) => {
                (StateKind::Registers(precision.unwrap_or(DEFAULT_PRECISION)), ColumnType::Integer)
            }
            (Self::Min, _) => (if text { StateKind::MinText } else { StateKind::Min }, kind.clone()),
            (Self::Max, _) => (if text { StateKind::MaxText } else { StateKind::Max }, kind.clone()),
            (_, None) if !kind.is_float() => {
                return Err(Error::invalid(format!("it needs a number, and its argument is a {kind}")));
            }
            (Self::ApproxPercentile(_), _) => (StateKind::Histogram, ColumnType::Double),
            (Self::TopN(count), _) => (StateKind::Leaders(count), ColumnType::Text),
            (Self::Variance | Self::Stddev, _) => (StateKind::Moments, ColumnType::Double),
            (Self::Sum | Self::Avg, None) => (StateKind::FloatSum, ColumnType::Double),
            (Self::Avg, Some(_)) => (StateKind::Sum, ColumnType::Double),
            (Self::Sum, Some(_)) if *kind == ColumnType::Integer => (StateKind::Sum, ColumnType::Integer),
            (Self::Sum, Some(scale)) => {
                (StateKind::Sum, ColumnType::Decimal { precision: ColumnType::MAX_DIGITS, scale })
            }
        })
    }

    /// Whether a stored state answers this function, which by itself would keep `own`.
    pub fn is_served_by(self, own: StateKind, stored: StateKind) -> bool {
        match (self, stored) {
            (Self::ApproxDistinct(_), StateKind::Ids) => true,
            (Self::ApproxDistinct(asked), StateKind::Registers(precision)) => asked <= Some(precision),
            (Self::TopN(asked), StateKind::Leaders(count)) => asked <= count,
            _ => own == stored,
        }
    }

    pub fn needs_nulls(self) -> bool {
        matches!(self, Self::Count | Self::Sum | Self::Avg)
    }
}
