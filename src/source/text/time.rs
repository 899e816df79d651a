//! Dates and timestamps in their usual spellings.

use chrono::format::{Parsed, StrftimeItems};
use chrono::{FixedOffset, Month, NaiveDate, NaiveTime};

/// Which comes first in `03/04/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    DayFirst,
    MonthFirst,
}

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// Its date under each `Order`. At least one is there.
    pub dates: [Option<NaiveDate>; 2],
    pub time: Option<NaiveTime>,
    /// Seconds ahead of UTC.
    pub offset: Option<i32>,
    /// Whether its century is only a guess.
    pub short_year: bool,
}

pub fn read(text: &str, format: Option<&str>) -> Option<Moment> {
    if let Some(moment) = format.and_then(|format| formatted(text, format)) {
        return Some(moment);
    }
    let Some(colon) = text.bytes().position(|byte| byte == b':') else { return date(text) };
    let day = text[..colon].trim_end_matches(|character: char| character.is_ascii_digit());
    let (time, offset) = time_of_day(&text[day.len()..])?;
    Some(Moment {
        time: Some(time),
        offset,
        ..date(day.strip_suffix(['T', ' '])?.trim_end_matches([',', ' ']))?
    })
}

fn formatted(text: &str, format: &str) -> Option<Moment> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, StrftimeItems::new(format)).ok()?;
    let time = match parsed.hour_mod_12() {
        Some(_) => Some(parsed.to_naive_time().ok()?),
        None => None,
    };
    Some(Moment {
        dates: [Some(parsed.to_naive_date().ok()?); 2],
        time,
        offset: parsed.offset(),
        short_year: false,
    })
}

fn digits(text: &str, most: usize) -> Option<u32> {
    let fits = (1..=most).contains(&text.len());
    text.bytes()
        .try_fold(0, |high, byte| (fits && byte.is_ascii_digit()).then(|| high * 10 + u32::from(byte - b'0')))
        .filter(|_| fits)
}

fn date(text: &str) -> Option<Moment> {
    if let [_, _, _, _, b'-', _, _, b'-', _, _] = text.as_bytes() {
        let date = NaiveDate::from_ymd_opt(
            digits(&text[..4], 4)? as i32,
            digits(&text[5..7], 2)?,
            digits(&text[8..], 2)?,
        )?;
        return Some(Moment { dates: [Some(date); 2], time: None, offset: None, short_year: false });
    }
    if !text.ends_with(|character: char| character.is_ascii_digit()) {
        return None;
    }
    let mut parts = text.split(['-', '/', '.', ' ', ',']).filter(|part| !part.is_empty());
    let (first, second, third, None) = (parts.next()?, parts.next()?, parts.next()?, parts.next()) else {
        return None;
    };
    let named = |part: &str| part.parse::<Month>().ok().map(|month| month.number_from_month());
    let has_name = digits(first, 4).is_none() || digits(second, 2).is_none();
    let (separator, other) = (text.as_bytes()[first.len()], text.as_bytes()[text.len() - third.len() - 1]);
    if !has_name
        && (separator != other
            || b" ,".contains(&separator)
            || text.len() != first.len() + second.len() + third.len() + 2)
    {
        return None;
    }
    let day = |year: &str, month: Option<u32>, day: &str| {
        let year = digits(year, 4).filter(|_| year.len().is_multiple_of(2))?
            + if year.len() == 2 { 2000 } else { 0 };
        NaiveDate::from_ymd_opt(year as i32, month?, digits(day, 2)?)
    };
    let year_first = first.len() == 4 && named(first).is_none();
    let dates = match () {
        () if year_first => [day(first, digits(second, 2).or_else(|| named(second)), third); 2],
        () if has_name => [day(third, named(second), first).or_else(|| day(third, named(first), second)); 2],
        // `1.2.10` is a version.
        () if separator == b'.' && text.len() < 8 => [None; 2],
        () if separator == b'.' => [day(third, digits(second, 2), first); 2],
        () => [day(third, digits(second, 2), first), day(third, digits(first, 2), second)],
    };
    dates.iter().any(Option::is_some).then_some(Moment {
        dates,
        time: None,
        offset: None,
        short_year: !year_first && third.len() == 2,
    })
}

/// Reads `8:05`, `08:05:30.25` or `8:05 PM`, and any offset after it.
pub fn time_of_day(text: &str) -> Option<(NaiveTime, Option<i32>)> {
    let (clock, rest) = text.split_at(
        text.find(|character| !matches!(character, '0'..='9' | ':' | '.' | ',')).unwrap_or(text.len()),
    );
    let (clock, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, "0"));
    let mut parts = clock.split(':').map(|part| digits(part, 2));
    let (mut hour, minute, second, None) =
        (parts.next()??, parts.next()??, parts.next().unwrap_or(Some(0))?, parts.next())
    else {
        return None;
    };
    let mut rest = rest.trim_start();
    if let Some(half) = ["am", "pm"]
        .iter()
        .position(|half| rest.get(..2).is_some_and(|start| start.eq_ignore_ascii_case(half)))
    {
        hour = (hour <= 12).then_some(hour % 12 + 12 * half as u32)?;
        rest = rest[2..].trim_start();
    }
    let offset = match rest {
        "" => None,
        "Z" | "z" | "UTC" | "GMT" => Some(0),
        _ if rest.len() == 3 => Some(format!("{rest}:00").parse::<FixedOffset>().ok()?.local_minus_utc()),
        _ => Some(rest.parse::<FixedOffset>().ok().filter(|_| rest.len() <= 6)?.local_minus_utc()),
    };
    let nanos = digits(fraction, 9)? * 10_u32.pow(9 - fraction.len() as u32);
    Some((NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)?, offset))
}
