//! Periods of the calendar, as a clock on the wall shows them, and the rules that cut a cube's time into segments.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike};
use serde::{Deserialize, Serialize};

use super::name;
use crate::error::{Error, Result};

/// A unit of the calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Grain {
    /// A minute.
    Minute,
    /// An hour.
    Hour,
    /// A day.
    Day,
    /// A week, from Monday.
    Week,
    /// A month.
    Month,
    /// Three months, from January, April, July or October.
    Quarter,
    /// A year.
    Year,
}

/// A length of time, such as `90 days`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Age {
    /// How many.
    pub count: u16,
    /// Of what.
    pub unit: Grain,
}

/// Seconds since 1970, up to but not including `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TimeRange {
    pub start: i64,
    pub end: i64,
}

const GRAIN_NAMES: [&str; 7] = ["minute", "hour", "day", "week", "month", "quarter", "year"];

pub(super) fn calendar(second: i64) -> Option<NaiveDateTime> {
    DateTime::from_timestamp(second, 0).map(|time| time.naive_utc())
}

impl Grain {
    /// The period that holds this second, unless that is past the calendar's ends.
    pub(crate) fn period(self, second: i64) -> Option<TimeRange> {
        let time = calendar(second)?;
        let first_day =
            |month| Some(NaiveDate::from_ymd_opt(time.year(), month, 1)?.and_time(NaiveTime::MIN));
        let start = match self {
            Self::Minute => time.with_second(0)?,
            Self::Hour => time.date().and_hms_opt(time.hour(), 0, 0)?,
            Self::Day => time.date().and_time(NaiveTime::MIN),
            Self::Week => {
                time.date().week(chrono::Weekday::Mon).checked_first_day()?.and_time(NaiveTime::MIN)
            }
            Self::Month => first_day(time.month())?,
            Self::Quarter => first_day(time.month0() / 3 * 3 + 1)?,
            Self::Year => first_day(1)?,
        };
        let start = start.and_utc().timestamp();
        Some(TimeRange { start, end: self.shift(start, 1)? })
    }

    /// Whether each of its periods lies within one of the other's.
    pub(crate) fn nests_in(self, other: Self) -> bool {
        self == other || self < other && self != Self::Week
    }

    /// Its periods' length in seconds, if all are alike on the wall and shorter than a week.
    pub(crate) fn seconds(self) -> Option<i64> {
        [60, 3600, 86_400].get(self as usize).copied()
    }

    pub(crate) fn shift(self, second: i64, count: i32) -> Option<i64> {
        let time = calendar(second)?;
        let months = |each: u32| match Months::new(count.unsigned_abs().saturating_mul(each)) {
            months if count < 0 => time.checked_sub_months(months),
            months => time.checked_add_months(months),
        };
        let shifted = match self {
            Self::Minute => time.checked_add_signed(TimeDelta::minutes(count.into())),
            Self::Week => time.checked_add_signed(TimeDelta::weeks(count.into())),
            Self::Quarter => months(3),
            Self::Hour => time.checked_add_signed(TimeDelta::hours(count.into())),
            Self::Day => time.checked_add_signed(TimeDelta::days(count.into())),
            Self::Month => months(1),
            Self::Year => months(12),
        };
        shifted.map(|time| time.and_utc().timestamp())
    }
}

impl Age {
    /// The time that long before `second`.
    pub(crate) fn before(self, second: i64) -> i64 {
        self.unit.shift(second, -i32::from(self.count)).unwrap_or(TimeRange::UNDATED.end)
    }
}

impl TimeRange {
    /// Stands for the rows whose time is NULL, and for all rows of a cube that has no time.
    pub const UNDATED: Self = Self { start: i64::MIN, end: i64::MIN + 1 };

    /// All dated rows before `end`.
    pub fn before(end: i64) -> Self {
        Self { start: Self::UNDATED.end, end }
    }

    pub fn contains(self, second: i64) -> bool {
        (self.start..self.end).contains(&second)
    }

    /// Its ends, unless it is `UNDATED`.
    pub fn ends(self) -> Option<(NaiveDateTime, NaiveDateTime)> {
        calendar(self.start).zip(calendar(self.end))
    }

    /// The position of the one of `sorted`, whose ranges do not overlap, that holds this second.
    #[inline]
    pub fn find<T>(sorted: &[T], second: i64, range: impl Fn(&T) -> Self) -> Option<usize> {
        let at = sorted.partition_point(|item| range(item).end <= second);
        sorted.get(at).filter(|item| range(item).start <= second).map(|_| at)
    }
}

impl fmt::Display for TimeRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |time: NaiveDateTime| match time.time() {
            NaiveTime::MIN => time.date().to_string(),
            _ => format!("{time:?}"),
        };
        match (calendar(self.start), calendar(self.end)) {
            (Some(start), Some(end)) => write!(f, "the rows from {} until {}", shown(start), shown(end)),
            (None, Some(end)) => write!(f, "the rows before {}", shown(end)),
            _ => f.write_str("the rows without a time"),
        }
    }
}

impl FromStr for Grain {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let folded = name::fold(text);
        let at = name::position("unit", folded.strip_suffix('s').unwrap_or(&folded), GRAIN_NAMES)?;
        Ok([Self::Minute, Self::Hour, Self::Day, Self::Week, Self::Month, Self::Quarter, Self::Year][at])
    }
}

impl FromStr for Age {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unit = text.trim().trim_start_matches(|digit: char| digit.is_ascii_digit());
        let count = text.trim().strip_suffix(unit).and_then(|digits| digits.parse().ok());
        let count = count.filter(|_| !unit.is_empty()).ok_or_else(|| {
            Error::invalid(format!("`{text}` must be a number up to 65535 and a unit, as in \"90 days\""))
        })?;
        Ok(Self { count, unit: unit.parse()? })
    }
}

impl fmt::Display for Grain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(GRAIN_NAMES[*self as usize])
    }
}

impl fmt::Display for Age {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.count, self.unit, if self.count == 1 { "" } else { "s" })
    }
}

super::toml_form::as_text!(Grain, Age);
