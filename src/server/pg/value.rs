//! A value as PostgreSQL sends it, in text or binary.
//!
//! arrow-pg stops at 28 digits, where a sum has 38, and a lookup's values are in no Arrow array.

use std::fmt::Write;

use bytes::{BufMut, BytesMut};
use chrono::{DateTime, Datelike};
use pgwire::api::Type;

use crate::error::{Error, Result};
use crate::model::{Precision, Value};

pub const DAYS_TO_2000: i32 = 10_957;
pub const NANOS_TO_2000: i128 = DAYS_TO_2000 as i128 * Precision::NANOS_PER_DAY;
/// The sign of a binary numeric.
pub const NEGATIVE: u16 = 0x4000;

/// Puts what `write` does behind its length, which counts `own` bytes more.
pub fn with_length(
    out: &mut BytesMut,
    own: usize,
    write: impl FnOnce(&mut BytesMut) -> Result<()>,
) -> Result<()> {
    out.put_i32(0);
    let start = out.len();
    write(out)?;
    let length = i32::try_from(out.len() - start + own).map_err(|_| Error::limit("a row is past 2 GB"))?;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

pub fn put(value: &Value<'_>, kind: &Type, binary: bool, out: &mut BytesMut) -> Result<()> {
    if matches!(value, Value::Null) {
        out.put_i32(-1);
        return Ok(());
    }
    with_length(out, 0, |out| {
        let written = if binary { put_binary(value, kind, out) } else { put_text(value, kind, out) };
        written.ok_or_else(|| Error::data(format!("{value} is out of the range of PostgreSQL's {kind}")))
    })
}

fn put_text(value: &Value<'_>, kind: &Type, out: &mut BytesMut) -> Option<()> {
    let mut time = |nanos: i128, format: &str| {
        let time = DateTime::from_timestamp_micros(nanos.div_euclid(1000).try_into().ok()?)?;
        let (common_era, year) = time.year_ce();
        if format.starts_with('-') {
            write!(out, "{year:04}").ok()?;
        }
        write!(out, "{}{}", time.format(format), if common_era { "" } else { " BC" }).ok()
    };
    match *value {
        Value::Date(days) => time(i128::from(days) * Precision::NANOS_PER_DAY, "-%m-%d"),
        Value::Timestamp(nanos) if *kind == Type::TIMESTAMPTZ => time(nanos, "-%m-%d %T%.f+00"),
        Value::Timestamp(nanos) => time(nanos, "-%m-%d %T%.f"),
        Value::Time(nanos) => time(nanos.into(), "%T%.f"),
        Value::Boolean(truth) => out.write_str(if truth { "t" } else { "f" }).ok(),
        Value::Text(ref text) => out.write_str(text).ok(),
        Value::Decimal(digits, scale @ 0..=18) if i64::try_from(digits).is_ok() => {
            put_digits(digits as i64, scale as usize, out);
            Some(())
        }
        Value::Double(float) => match (float.abs(), *kind == Type::FLOAT4) {
            (f64::INFINITY, _) => out.write_str(if float < 0.0 { "-Infinity" } else { "Infinity" }),
            (0.0 | 1e-4..1e15, true) => write!(out, "{}", float as f32),
            (0.0 | 1e-4..1e15, false) => write!(out, "{float}"),
            (_, true) => write!(out, "{:e}", float as f32),
            (_, false) => write!(out, "{float:e}"),
        }
        .ok(),
        _ => write!(out, "{value}").ok(),
    }
}

/// The commonest values, without the cost of `fmt`.
fn put_digits(number: i64, scale: usize, out: &mut BytesMut) {
    let (mut text, mut rest) = ([b'0'; 24], number.unsigned_abs());
    let (mut start, point) = (text.len(), text.len() - scale);
    while rest > 0 {
        start -= 1;
        (text[start], rest) = (b'0' + (rest % 10) as u8, rest / 10);
    }
    out.extend_from_slice(&b"-"[..usize::from(number < 0)]);
    out.extend_from_slice(&text[start.min(point - 1)..point]);
    out.extend_from_slice(&b"."[..scale.min(1)]);
    out.extend_from_slice(&text[point..]);
}

fn put_binary(value: &Value<'_>, kind: &Type, out: &mut BytesMut) -> Option<()> {
    match (value, kind) {
        (&Value::Boolean(truth), _) => out.put_u8(truth.into()),
        (&Value::Integer(number), &Type::INT2) => out.put_i16(number.try_into().ok()?),
        (&Value::Integer(number), &Type::INT8) => out.put_i64(number.try_into().ok()?),
        (Value::Decimal(..), _) | (Value::Integer(_), &Type::NUMERIC) => put_numeric(&value.to_string(), out),
        (&Value::Integer(number), _) => out.put_i32(number.try_into().ok()?),
        (&Value::Double(float), &Type::FLOAT4) => out.put_f32(float as f32),
        (&Value::Double(float), _) => out.put_f64(float),
        (&Value::Date(days), _) => out.put_i32(days.checked_sub(DAYS_TO_2000)?),
        (&Value::Timestamp(nanos), _) => {
            out.put_i64((nanos - NANOS_TO_2000).div_euclid(1000).try_into().ok()?)
        }
        (&Value::Time(nanos), _) => out.put_i64(nanos / 1000),
        _ => return put_text(value, kind, out),
    }
    Some(())
}

/// Groups of four digits, counted from the point, without the zero groups at either end.
fn put_numeric(text: &str, out: &mut BytesMut) {
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let [before, after] = [whole, fraction].map(|digits| digits.len().next_multiple_of(4));
    let digits = format!("{whole:0>before$}{fraction:0<after$}");
    let group = |digits: &[u8]| digits.iter().fold(0, |group, digit| group * 10 + u16::from(digit - b'0'));
    let groups = Vec::from_iter(digits.as_bytes().chunks(4).map(group));
    let end = groups.iter().rposition(|&group| group != 0).map_or(0, |last| last + 1);
    let start = groups[..end].iter().take_while(|&&group| group == 0).count();
    out.put_u16((end - start) as u16);
    out.put_i16(if end == 0 { 0 } else { (before / 4) as i16 - 1 - start as i16 });
    out.put_u16(if unsigned == text { 0 } else { NEGATIVE });
    out.put_u16(fraction.len() as u16);
    groups[start..end].iter().for_each(|&group| out.put_u16(group));
}
