//! One client's SET and SHOW. A setting that would change an answer is either heeded or refused.

use std::time::Duration;

use pgwire::messages::startup::ParameterStatus;

use super::wire::without_nul;
use crate::error::{Error, ErrorKind, Result};
use crate::model::name;

/// The release whose catalog clients should expect.
pub const VERSION: &str = concat!("15.0 (cubekv ", env!("CARGO_PKG_VERSION"), ")");

/// What a setting can be set to.
#[derive(Clone, Copy)]
enum Takes {
    /// Any value, since no answer depends on it.
    Any,
    /// Its own value, in which it stays, under any spelling that starts with one of these.
    Same(&'static [&'static str]),
}
use Takes::{Any, Same};

/// Those up to `REPORTED` are sent at login.
const SETTINGS: &[(&str, &str, Takes)] = &[
    ("server_version", VERSION, Same(&[])),
    ("server_encoding", "UTF8", Same(&[])),
    ("client_encoding", "UTF8", Same(&["utf8", "utf-8", "unicode", "sql_ascii"])),
    ("DateStyle", "ISO, YMD", Same(&["iso"])),
    ("IntervalStyle", "postgres", Same(&["postgres"])),
    ("TimeZone", "UTC", Same(&[])),
    ("integer_datetimes", "on", Same(&[])),
    ("standard_conforming_strings", "on", Same(&["on", "true"])),
    ("is_superuser", "off", Same(&[])),
    ("application_name", "", Any),
    ("session_authorization", "", Same(&[])),
    ("server_version_num", "150000", Same(&[])),
    ("max_identifier_length", "63", Same(&[])),
    ("search_path", "default", Same(&["default", "public", "pg_catalog", "$user"])),
    ("transaction_isolation", "read committed", Same(&["read"])),
    ("default_transaction_isolation", "read committed", Same(&["read"])),
    ("transaction_read_only", "on", Same(&[""])),
    ("default_transaction_read_only", "on", Same(&[""])),
    ("default_table_access_method", "heap", Same(&[])),
    ("extra_float_digits", "1", Any),
    ("client_min_messages", "notice", Any),
    ("lock_timeout", "0", Any),
    ("idle_in_transaction_session_timeout", "0", Any),
    ("statement_timeout", "0", Any),
    ("grouping_id", "hive", Any),
];
const REPORTED: usize = 11;

#[derive(Clone)]
pub struct Settings {
    values: Vec<String>,
    /// What RESET goes back to.
    first: Vec<String>,
}

fn position(setting: &str) -> Result<usize> {
    name::position("setting", setting, SETTINGS.iter().map(|(name, ..)| *name))
}

/// Milliseconds, or a number and a unit. Zero is no limit.
fn duration(text: &str) -> Result<Option<Duration>> {
    let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let units = [("", 1), ("ms", 1), ("s", 1000), ("min", 60_000), ("h", 3_600_000)];
    let unit = units.into_iter().find(|(name, _)| *name == unit.trim());
    let millis = unit.and_then(|(_, millis)| count.parse::<u64>().ok()?.checked_mul(millis));
    let millis =
        millis.ok_or_else(|| Error::invalid(format!("`{text}` is not a time, such as 500ms or 2s")))?;
    Ok((millis > 0).then(|| Duration::from_millis(millis)))
}

impl Settings {
    /// Drivers send their own machine's zone and the like unasked, so at login they are told what holds instead.
    pub fn new(login: &[(String, String)]) -> Result<Self> {
        let values = Vec::from_iter(SETTINGS.iter().map(|(_, value, _)| (*value).to_owned()));
        let mut settings = Self { first: values.clone(), values };
        for (setting, value) in login {
            match setting.as_str() {
                "user" => settings.values[position("session_authorization")?].clone_from(value),
                "application_name" => settings.set(setting, Some(value))?,
                "options" => {
                    let options = value.split_whitespace().map(|option| option.trim_start_matches("-c"));
                    for (setting, value) in options.filter_map(|option| option.split_once('=')) {
                        settings.set(setting.trim_start_matches('-'), Some(value))?;
                    }
                }
                _ => {}
            }
        }
        Ok(Self { first: settings.values.clone(), ..settings })
    }

    pub fn reported(&self) -> impl Iterator<Item = ParameterStatus> {
        let reported = SETTINGS.iter().zip(&self.values).take(REPORTED);
        reported.map(|((name, ..), value)| ParameterStatus::new((*name).to_owned(), without_nul(value)))
    }

    pub fn get(&self, setting: &str) -> Result<&str> {
        Ok(&self.values[position(setting)?])
    }

    /// `None` resets it.
    pub fn set(&mut self, setting: &str, value: Option<&str>) -> Result<()> {
        let at = position(setting)?;
        let ((setting, own, takes), value) = (SETTINGS[at], value.unwrap_or(&self.first[at]));
        match (setting, takes) {
            ("statement_timeout", _) => drop(duration(value)?),
            ("grouping_id", _) => drop(crate::sql::Numbering::named(value)?),
            (_, Any) => {}
            (_, Same(spellings)) => {
                let same = name::same(value, &self.values[at])
                    || spellings.iter().any(|spelling| name::fold(value).starts_with(spelling));
                let fixed = || Error::new(ErrorKind::Forbidden, format!("{setting} is always `{own}` here"));
                return same.then_some(()).ok_or_else(fixed);
            }
        }
        self.values[at] = value.to_owned();
        Ok(())
    }

    pub fn reset(&mut self) {
        self.values.clone_from(&self.first);
    }

    /// A client can shorten the server's limit, and not lengthen it.
    pub fn timeout(&self, most: Duration) -> Result<Duration> {
        Ok(duration(self.get("statement_timeout")?)?.map_or(most, |own| own.min(most)))
    }

    pub fn wants_notices(&self) -> bool {
        !self
            .get("client_min_messages")
            .is_ok_and(|least| name::same(least, "warning") || name::same(least, "error"))
    }
}
