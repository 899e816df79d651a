//! A client's number, from its digits and with all of them.

use crate::error::{Error, Result};
use crate::model::{ColumnType, Value};

/// Takes a sign, a point and an exponent.
pub fn parse(text: &str) -> Result<Value<'static>> {
    let exact = || {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits: i128 =
            format!("{whole}{fraction}").parse().ok().filter(|_| !fraction.starts_with(['+', '-']))?;
        let scale = i32::try_from(fraction.len()).ok()?.checked_sub(exponent.parse().ok()?)?;
        Some(match scale {
            ..=0 => Value::Integer(digits.checked_mul(10_i128.checked_pow(scale.unsigned_abs())?)?),
            _ => Value::Decimal(digits, (scale <= ColumnType::MAX_DIGITS.into()).then_some(scale as i8)?),
        })
    };
    let whole = text.parse().ok().map(|number: i64| Value::from(number));
    whole.or_else(exact).ok_or_else(|| Error::data(format!("`{text}` is not a number of at most 38 digits")))
}
