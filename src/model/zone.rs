//! A time zone: instants against the clock on the wall, and the periods that instants fall in.
//!
//! Both are seconds since 1970. A column without a zone holds wall times, for which UTC's rules do.

use std::fmt;
use std::str::FromStr;

use chrono::{Offset, TimeZone};
use chrono_tz::{GapInfo, TZ_VARIANTS, Tz};
use serde::{Deserialize, Serialize};

use super::period::calendar;
use super::{ColumnType, Grain, TimeRange, name};
use crate::error::{Error, Result};

/// A time zone of the IANA database, such as `Europe/Zurich`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Zone(Tz);

impl Zone {
    /// The default.
    pub const UTC: Self = Self(Tz::UTC);

    /// The zone whose rules apply to a column's seconds.
    pub(crate) fn of(self, kind: &ColumnType) -> Self {
        if kind.is_instant() { self } else { Self::UTC }
    }

    pub(crate) fn wall(self, instant: i64) -> i64 {
        let time = (self != Self::UTC).then(|| calendar(instant)).flatten();
        instant + time.map_or(0, |time| self.0.offset_from_utc_datetime(&time).fix().local_minus_utc().into())
    }

    /// The first instant at which the wall shows this time or, if the clocks skip it, a later one.
    pub(crate) fn instant(self, wall: i64) -> i64 {
        let first =
            |time| self.0.from_local_datetime(&time).earliest().or_else(|| GapInfo::new(&time, &self.0)?.end);
        (self != Self::UTC).then(|| first(calendar(wall)?)).flatten().map_or(wall, |time| time.timestamp())
    }

    /// The period that holds an instant. A day may have 23 or 25 hours, and an hour that comes twice is two.
    pub(crate) fn period(self, grain: Grain, instant: i64) -> Option<TimeRange> {
        let wall = self.wall(instant);
        match grain.seconds() {
            Some(length) if self == Self::UTC || grain < Grain::Day => {
                let start = instant.checked_sub(wall.rem_euclid(length))?;
                let own = TimeRange { start, end: start.checked_add(length)? };
                let changes = |second: i64| self.wall(second) - second != wall - instant;
                // A change of the clocks within it ends one period and starts the next.
                let edge = |from: i64, to: i64, before: bool| {
                    from + crate::speed::partition_point(0..(to - from) as usize, |at| {
                        changes(from + at as i64) == before
                    }) as i64
                };
                Some(TimeRange {
                    start: if changes(own.start) { edge(own.start, instant, true) } else { own.start },
                    end: if changes(own.end - 1) { edge(instant, own.end, false) } else { own.end },
                })
            }
            _ => {
                let placed =
                    |own: TimeRange| TimeRange { start: self.instant(own.start), end: self.instant(own.end) };
                let own = grain.period(wall)?;
                // Clocks that go back over midnight do not bring back the day.
                if placed(own).end > instant { Some(placed(own)) } else { grain.period(own.end).map(placed) }
            }
        }
    }

    /// The whole periods within a range, unless it has none. An end that is `i64::MIN` or `MAX` stays open.
    pub(crate) fn whole(self, grain: Grain, range: TimeRange) -> Option<TimeRange> {
        let start = match range.start {
            i64::MIN => i64::MIN,
            start => self.period(grain, start - 1)?.end,
        };
        let end = if range.end == i64::MAX { i64::MAX } else { self.period(grain, range.end)?.start };
        (start < end).then_some(TimeRange { start, end })
    }
}

impl FromStr for Zone {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = || name::position("time zone", text, TZ_VARIANTS.iter().map(|zone| zone.name()));
        let zone = text.parse().or_else(|_| named().map(|at| TZ_VARIANTS[at]))?;
        Ok(if zone == Tz::Etc__UTC { Self::UTC } else { Self(zone) })
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}

super::toml_form::as_text!(Zone);
