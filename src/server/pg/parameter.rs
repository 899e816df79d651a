//! A parameter's type, and its value from text or binary.

use datafusion::arrow::datatypes::DataType;
use pgwire::api::Type;

use super::value::{DAYS_TO_2000, NANOS_TO_2000, NEGATIVE};
use super::wire::{Body, utf8};
use crate::error::{Error, Result};
use crate::model::{ColumnType, Precision, Value};
use crate::server::number;

/// The type that a client declared, or else the one that the query implies, or else text.
pub fn type_of(declared: u32, implied: Option<&DataType>) -> Result<Type> {
    if is_open(declared) {
        let own = implied.and_then(|kind| ColumnType::of(kind).ok()).map(|kind| kind.arrow());
        return Ok(own.map_or(Ok(Type::TEXT), |kind| arrow_pg::datatypes::into_pg_type(&kind))?);
    }
    let kind = Type::from_oid(declared);
    kind.clone().filter(|kind| sample(kind).is_some()).ok_or_else(|| {
        let name = kind.map_or_else(|| declared.to_string(), |kind| kind.name().to_owned());
        Error::invalid(format!(
            "a parameter cannot be of type {name}; pass numbers, text, dates and times singly"
        ))
    })
}

pub fn is_open(declared: u32) -> bool {
    declared == 0 || declared == Type::UNKNOWN.oid()
}

/// Some value of a type that parameters can have, with which a statement can be planned.
pub fn sample(kind: &Type) -> Option<Value<'static>> {
    Some(match *kind {
        Type::BOOL => Value::Boolean(true),
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => Value::Integer(1),
        Type::NUMERIC => Value::Decimal(10, 1),
        Type::FLOAT4 | Type::FLOAT8 => Value::Double(1.0),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => "".into(),
        Type::DATE => Value::Date(0),
        Type::TIME => Value::Time(0),
        Type::TIMESTAMP => Value::Timestamp(0),
        Type::TIMESTAMPTZ => instant(Value::Timestamp(0)),
        _ => return None,
    })
}

/// As text with an offset it means the same beside a column of any zone.
fn instant(utc: Value<'_>) -> Value<'static> {
    format!("{utc}+00:00").into()
}

pub fn decode(kind: &Type, binary: bool, bytes: &[u8]) -> Result<Value<'static>> {
    if !binary || matches!(*kind, Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME) {
        return from_text(kind, utf8(bytes)?);
    }
    let body = &mut Body(bytes);
    let nanos =
        |body: &mut Body<'_>| body.array().map(|micros| i128::from(i64::from_be_bytes(micros)) * 1000);
    let value = match *kind {
        Type::BOOL => Value::Boolean(body.array()? != [0]),
        Type::INT2 => i32::from(body.short()?.cast_signed()).into(),
        Type::INT4 => body.integer()?.into(),
        Type::OID => body.integer()?.cast_unsigned().into(),
        Type::INT8 => i64::from_be_bytes(body.array()?).into(),
        Type::FLOAT4 => f32::from_be_bytes(body.array()?).into(),
        Type::FLOAT8 => f64::from_be_bytes(body.array()?).into(),
        Type::DATE => Value::Date(body.integer()?.saturating_add(DAYS_TO_2000)),
        Type::TIME => Value::Time(i64::from_be_bytes(body.array()?).saturating_mul(1000)),
        Type::TIMESTAMP => Value::Timestamp(nanos(body)? + NANOS_TO_2000),
        Type::TIMESTAMPTZ => instant(Value::Timestamp(nanos(body)? + NANOS_TO_2000)),
        _ => numeric(body)?,
    };
    body.0
        .is_empty()
        .then_some(value)
        .ok_or_else(|| Error::data(format!("it is too long for a binary {kind}")))
}

fn numeric(body: &mut Body<'_>) -> Result<Value<'static>> {
    let (count, weight, sign, scale) =
        (body.short()?, body.short()?.cast_signed(), body.short()?, body.short()?);
    let groups: Vec<u16> = (0..count).map(|_| body.short()).collect::<Result<_>>()?;
    if sign & !NEGATIVE != 0 || groups.iter().any(|&group| group > 9999) {
        return Err(Error::data("a numeric parameter must be a finite number"));
    }
    // The digits are brought to the number's own scale, past which they are zeros.
    let mut digits = String::from_iter(groups.iter().map(|group| format!("{group:04}")));
    let length = (4 * (i32::from(weight) + 1) + i32::from(scale)).max(0) as usize;
    digits.truncate(length);
    let sign = if sign == NEGATIVE { "-" } else { "" };
    number::parse(&format!("{sign}0{digits}{}e-{scale}", "0".repeat(length - digits.len())))
}

fn from_text(kind: &Type, text: &str) -> Result<Value<'static>> {
    let typed = |kind: ColumnType, text: &str| -> Result<_> {
        Ok(kind.floor(&text.into())?.map_or(Value::Null, |(datum, _)| kind.value(datum).into_owned()))
    };
    let timestamp = || ColumnType::Timestamp { unit: Precision::Nanosecond, zone: None };
    match *kind {
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID | Type::NUMERIC => number::parse(text.trim()),
        Type::FLOAT4 => typed(ColumnType::Float, text),
        Type::FLOAT8 => typed(ColumnType::Double, text),
        Type::BOOL => match text.trim().to_lowercase().as_str() {
            "t" | "on" | "1" => Ok(true.into()),
            "f" | "off" | "0" => Ok(false.into()),
            other => typed(ColumnType::Boolean, other),
        },
        Type::DATE => typed(ColumnType::Date, without_offset(text, 10)),
        Type::TIME => typed(ColumnType::Time, without_offset(text, 0)),
        Type::TIMESTAMP => typed(timestamp(), without_offset(text, 10)),
        Type::TIMESTAMPTZ => typed(timestamp(), text).map(instant),
        _ => Ok(text.to_owned().into()),
    }
}

/// JDBC adds its own offset to every date and time, and PostgreSQL ignores it where a type has no zone.
fn without_offset(text: &str, date_bytes: usize) -> &str {
    let offset = text.match_indices(['+', '-']).map(|(at, _)| at).find(|&at| at >= date_bytes);
    &text[..offset.unwrap_or(text.len())]
}
