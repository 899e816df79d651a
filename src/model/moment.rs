//! Times as ranges name them: `2024-03-01-23`, ISO 8601, or `now.day-2days`.

use chrono::{DateTime, NaiveDate, NaiveDateTime};

use super::period::calendar;
use super::{Grain, Zone, name};
use crate::error::{Error, Result};

/// A second, in the terms that it was given in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Wall(i64),
    Instant(i64),
}

impl Moment {
    /// `now` is the present instant, without which a relative time is an error.
    pub fn parse(text: &str, zone: Zone, now: Option<i64>) -> Result<Self> {
        let folded = name::fold(text);
        let moment = match folded.strip_prefix("now").zip(now) {
            Some((rest, now)) => relative(&rest.replace(' ', ""), zone, now),
            None => absolute(&folded.to_uppercase()),
        };
        moment.filter(|moment| calendar(moment.wall(Zone::UTC)).is_some()).ok_or_else(|| {
            let relative = if now.is_some() { "; or now, as in now.day-2days" } else { "" };
            Error::invalid(format!("`{text}` is no time; write yyyy[-MM[-dd[-HH[:mm[:ss]]]]], or ISO 8601 in whole seconds{relative}"))
        })
    }

    pub fn wall(self, zone: Zone) -> i64 {
        match self {
            Self::Wall(wall) => wall,
            Self::Instant(instant) => zone.wall(instant),
        }
    }

    pub fn instant(self, zone: Zone) -> i64 {
        match self {
            Self::Wall(wall) => zone.instant(wall),
            Self::Instant(instant) => instant,
        }
    }

    /// As a column of instants, or else of wall times, has it.
    pub fn second(self, zone: Zone, instants: bool) -> i64 {
        if instants { self.instant(zone) } else { self.wall(zone) }
    }

    /// A second as text that SQL compares rightly with such a column, and whether that is a date.
    pub fn literal(second: i64, instants: bool) -> (String, bool) {
        let time = calendar(second).unwrap_or_default();
        match (instants, second.rem_euclid(86_400) == 0) {
            (true, _) => (format!("{time}+00:00"), false),
            (_, true) => (time.date().to_string(), true),
            _ => (time.to_string(), false),
        }
    }
}

fn absolute(text: &str) -> Option<Moment> {
    let spaced = text.replacen('T', " ", 1).replace('Z', "+00");
    let zoned =
        ["%F %T%.f%#z", "%F %R%#z"].iter().find_map(|form| DateTime::parse_from_str(&spaced, form).ok());
    if let Some(time) = zoned {
        return (time.timestamp_subsec_nanos() == 0).then(|| Moment::Instant(time.timestamp()));
    }
    let whole = spaced.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
    let (text, mut parts) = (whole.map_or(&*spaced, |(whole, _)| whole), [0, 1, 1, 0, 0, 0]);
    let marks = text.matches(|next: char| !next.is_ascii_digit()).zip(["-", "-", "- ", ":", ":"]);
    for (at, part) in text.split(['-', ' ', ':']).enumerate() {
        let fits = part.bytes().all(|digit| digit.is_ascii_digit())
            && if at == 0 { part.len() == 4 } else { part.len() <= 2 };
        *parts.get_mut(at)? = part.parse().ok().filter(|_| fits)?;
    }
    let [year, month, day, hour, minute, second] = parts;
    let time: NaiveDateTime =
        NaiveDate::from_ymd_opt(year as i32, month, day)?.and_hms_opt(hour, minute, second)?;
    marks
        .into_iter()
        .all(|(mark, allowed)| allowed.contains(mark))
        .then(|| Moment::Wall(time.and_utc().timestamp()))
}

/// Days and longer units move the wall's time, and shorter ones the instant.
fn relative(rest: &str, zone: Zone, mut now: i64) -> Option<Moment> {
    let (floor, offset) = rest.split_at(rest.find(['+', '-']).unwrap_or(rest.len()));
    let unit = |word: &str| match word {
        "second" | "seconds" => Some(None),
        word => word.parse::<Grain>().ok().map(Some),
    };
    let mut wall = zone.wall(now);
    if let Some(grain) = if floor.is_empty() { None } else { unit(floor.strip_prefix('.')?)? } {
        (now, wall) = (zone.period(grain, now)?.start, grain.period(wall)?.start);
    }
    if offset.is_empty() {
        return Some(Moment::Instant(now));
    }
    let (count, word) = offset.split_at(offset.find(char::is_alphabetic)?);
    Some(match (count.parse::<i32>().ok()?, unit(word)?) {
        (count, None) => Moment::Instant(now + i64::from(count)),
        (count, Some(grain)) if grain < Grain::Day => Moment::Instant(grain.shift(now, count)?),
        (count, Some(grain)) => Moment::Wall(grain.shift(wall, count)?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_has_its_instant() {
        let (zone, shown) = ("europe/zurich".parse().unwrap(), |second| Moment::literal(second, true).0);
        // Half past ten in the morning, on the day after the clocks went forward.
        let now = Moment::parse("2024-04-01T10:30:15+02:00", zone, None).unwrap().instant(zone);
        for (text, utc) in [
            ("2024", "2023-12-31 23:00:00"),
            ("2024-07", "2024-06-30 22:00:00"),
            ("2024-03-31-02:30", "2024-03-31 01:00:00"),
            ("2024-10-27 02:30:00.000", "2024-10-27 00:30:00"),
            ("2024-10-27t02:30+01:00", "2024-10-27 01:30:00"),
            ("2024-03-01T05:00:00Z", "2024-03-01 05:00:00"),
            ("NOW", "2024-04-01 08:30:15"),
            ("now.day - 2days", "2024-03-29 23:00:00"),
            ("now.day-48hours", "2024-03-29 22:00:00"),
            ("now.month-1month", "2024-02-29 23:00:00"),
            ("now.quarter+1week", "2024-04-07 22:00:00"),
            ("now-15seconds", "2024-04-01 08:30:00"),
        ] {
            assert_eq!(
                shown(Moment::parse(text, zone, Some(now)).unwrap().instant(zone)),
                format!("{utc}+00:00"),
                "{text}"
            );
        }
        for text in [
            "",
            "24-03-01",
            "2024-02-30",
            "2024-03-01-24",
            "2024:03",
            "2024-03-01 00:00:00.5",
            "now.fortnight",
            "now-day",
            "now+2000000000years",
        ] {
            assert!(Moment::parse(text, zone, Some(now)).is_err(), "{text}");
        }
    }

    #[test]
    fn periods_tile_time_across_every_kind_of_change() {
        for (zone, day) in [
            ("Europe/Zurich", "2024-10-26"),
            ("America/Sao_Paulo", "2018-11-03"),
            ("America/St_Johns", "2010-11-06"),
            ("Australia/Lord_Howe", "2024-10-05"),
            ("Australia/Lord_Howe", "2024-04-06"),
            ("Asia/Kathmandu", "1985-12-31"),
            ("Pacific/Apia", "2011-12-29"),
        ] {
            let zone: Zone = zone.parse().unwrap();
            let first = Moment::parse(day, zone, None).unwrap().instant(zone);
            for second in (first..first + 3 * 86_400).step_by(300) {
                let [hour, day] = [Grain::Hour, Grain::Day].map(|grain| {
                    let own = zone.period(grain, second).unwrap();
                    assert!(
                        own.contains(second)
                            && [own.start, own.end - 1].map(|end| zone.period(grain, end)) == [Some(own); 2]
                    );
                    own
                });
                assert!(day.start <= hour.start && hour.end <= day.end, "{zone} {second}");
            }
        }
    }
}
