//! Scalar functions written on single values: the dialect's own, and users'.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use chrono::{DateTime, Datelike, Months, NaiveDateTime, NaiveTime, TimeDelta};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Result as Planned, plan_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::error::{Error, Place, Result};
use crate::model::{ColumnType, Datum, Precision, Value, name};

type Body = dyn Fn(&[Value<'_>]) -> Result<Value<'static>> + Send + Sync;
type Typing = dyn Fn(&[DataType]) -> Option<DataType> + Send + Sync;

struct Scalar {
    name: String,
    signature: Signature,
    result: Box<Typing>,
    body: Arc<Body>,
}

/// A function whose result depends on its arguments alone. `result` gives `None` for wrong ones.
pub fn function(
    name: &str,
    result: impl Fn(&[DataType]) -> Option<DataType> + Send + Sync + 'static,
    body: impl Fn(&[Value<'_>]) -> Result<Value<'static>> + Send + Sync + 'static,
) -> Arc<ScalarUDF> {
    let signature = Signature::variadic_any(Volatility::Immutable);
    Arc::new(
        Scalar { name: name::fold(name), signature, result: Box::new(result), body: Arc::new(body) }.into(),
    )
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.body, &other.body)
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Scalar {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Planned<DataType> {
        (self.result)(types)
            .map_or_else(|| plan_err!("{} cannot take arguments of types {types:?}", self.name), Ok)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Planned<ColumnarValue> {
        let columns: Vec<_> = ColumnarValue::values_to_arrays(&call.args)?
            .iter()
            .map(|array| Value::from_array(array))
            .collect::<Result<_>>()?;
        let apply =
            |row: usize| (self.body)(&columns.iter().map(|column| column[row].clone()).collect::<Vec<_>>());
        let results: Vec<_> = (0..columns.first().map_or(0, Vec::len))
            .map(apply)
            .collect::<Result<_>>()
            .within(|| &self.name)?;
        Ok(ColumnarValue::Array(
            ColumnType::of(call.return_type())?.array(results.iter()).within(|| &self.name)?,
        ))
    }
}

/// What `sum` and `avg` add up. DataFusion's sums wrap, so each value is made a decimal of at most
/// 28 digits, ten fewer than its sum has room for.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Summand(Signature);

impl ScalarUDFImpl for Summand {
    fn name(&self) -> &str {
        "summand"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Planned<DataType> {
        match ColumnType::of(&types[0])? {
            _ if types[0].is_null() => Ok(DataType::Decimal128(20, 0)),
            ColumnType::Integer => Ok(DataType::Decimal128(20, 0)),
            ColumnType::Decimal { precision, scale } => {
                Ok(DataType::Decimal128(precision.min(28).max(scale.max(1) as u8), scale))
            }
            ColumnType::Float | ColumnType::Double => Ok(DataType::Float64),
            other => plan_err!("sum and avg need a number, and were given a {other}"),
        }
    }

    fn simplify(&self, mut arguments: Vec<Expr>, context: &SimplifyContext) -> Planned<ExprSimplifyResult> {
        let kind = self.return_type(&[context.get_data_type(&arguments[0])?])?;
        Ok(ExprSimplifyResult::Simplified(arguments.remove(0).cast_to(&kind, context.schema())?))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Planned<ColumnarValue> {
        let (values, strict) =
            (call.args[0].to_array(call.number_rows)?, CastOptions { safe: false, ..CastOptions::default() });
        Ok(ColumnarValue::Array(cast_with_options(&values, call.return_type(), &strict)?))
    }
}

pub fn dialect_functions() -> Vec<Arc<ScalarUDF>> {
    let strict = |body: fn(&[Value<'_>]) -> Result<Value<'static>>| {
        move |values: &[Value<'_>]| if values.contains(&Value::Null) { Ok(Value::Null) } else { body(values) }
    };
    let timed = |count: usize| {
        move |types: &[DataType]| match types.get(count - 1).filter(|_| types.len() == count)? {
            DataType::Timestamp(unit, zone) => {
                Some(DataType::Timestamp(TimeUnit::Microsecond.max(*unit), zone.clone()))
            }
            _ => Some(DataType::Timestamp(TimeUnit::Microsecond, None)),
        }
    };
    vec![
        Arc::new(Summand(Signature::any(1, Volatility::Immutable)).into()),
        function(
            "timestampadd",
            timed(3),
            strict(|v| Ok(Unit::of(&v[0])?.add(integer(&v[1])?, time(&v[2])?)?.into())),
        ),
        function("time_floor", timed(2), strict(|v| Ok(Unit::of(&v[0])?.floor(time(&v[1])?)?.into()))),
        function("time_ceil", timed(2), strict(time_ceil)),
        function(
            "timestampdiff",
            |types| (types.len() == 3).then_some(DataType::Int64),
            strict(timestampdiff),
        ),
        function("conv", |types| (types.len() == 3).then_some(DataType::Utf8), strict(conv)),
        function("locate", |types| (types.len() == 3).then_some(DataType::Int64), strict(locate)),
    ]
}

fn integer(value: &Value<'_>) -> Result<i64> {
    value.to_string().parse().map_err(|_| Error::data(format!("`{value}` is not a whole number")))
}

fn time(value: &Value<'_>) -> Result<NaiveDateTime> {
    let finest = ColumnType::Timestamp { unit: Precision::Nanosecond, zone: None };
    let Some((Datum::Number(nanos), _)) = finest.floor(value)? else {
        return Err(out_of_range());
    };
    let seconds = nanos.div_euclid(1_000_000_000).try_into().map_err(|_| out_of_range())?;
    Ok(DateTime::from_timestamp(seconds, nanos.rem_euclid(1_000_000_000) as u32)
        .ok_or_else(out_of_range)?
        .naive_utc())
}

fn out_of_range() -> Error {
    Error::data("overflow: the time is out of range")
}

#[derive(Clone, Copy)]
enum Unit {
    Micros(i64),
    Months(i64),
}

impl Unit {
    const DAY: i64 = 86_400_000_000;
    const ALL: [(&str, Self); 10] = [
        ("microsecond", Self::Micros(1)),
        ("millisecond", Self::Micros(1_000)),
        ("second", Self::Micros(1_000_000)),
        ("minute", Self::Micros(60_000_000)),
        ("hour", Self::Micros(3_600_000_000)),
        ("day", Self::Micros(Self::DAY)),
        ("week", Self::Micros(7 * Self::DAY)),
        ("month", Self::Months(1)),
        ("quarter", Self::Months(3)),
        ("year", Self::Months(12)),
    ];

    fn of(word: &Value<'_>) -> Result<Self> {
        Ok(Self::ALL[name::position("unit of time", &word.to_string(), Self::ALL.map(|(name, _)| name))?].1)
    }

    fn add(self, count: i64, to: NaiveDateTime) -> Result<NaiveDateTime> {
        let added = match self {
            Self::Micros(micros) => count
                .checked_mul(micros)
                .and_then(|micros| to.checked_add_signed(TimeDelta::microseconds(micros))),
            Self::Months(months) => {
                count.saturating_mul(months).unsigned_abs().try_into().ok().map(Months::new).and_then(
                    |months| {
                        if count < 0 { to.checked_sub_months(months) } else { to.checked_add_months(months) }
                    },
                )
            }
        };
        added.ok_or_else(out_of_range)
    }

    /// Weeks start on Monday, which 1970-01-05 was.
    fn floor(self, time: NaiveDateTime) -> Result<NaiveDateTime> {
        let floor = match self {
            Self::Micros(micros) => {
                let since_1970 = time.and_utc().timestamp_micros();
                DateTime::from_timestamp_micros(since_1970 - (since_1970 - 4 * Self::DAY).rem_euclid(micros))
                    .map(|time| time.naive_utc())
            }
            Self::Months(months) => {
                let first = time
                    .date()
                    .with_day(1)
                    .and_then(|day| day.with_month0(time.month0() - time.month0() % months as u32));
                first.map(|day| day.and_time(NaiveTime::MIN))
            }
        };
        floor.ok_or_else(out_of_range)
    }
}

fn time_ceil(values: &[Value<'_>]) -> Result<Value<'static>> {
    let (unit, time) = (Unit::of(&values[0])?, time(&values[1])?);
    let floor = unit.floor(time)?;
    Ok(unit.add((floor < time).into(), floor)?.into())
}

/// The whole units from the first time to the second.
fn timestampdiff(values: &[Value<'_>]) -> Result<Value<'static>> {
    let (from, to) = (time(&values[1])?, time(&values[2])?);
    Ok(Value::from(match Unit::of(&values[0])? {
        Unit::Micros(micros) => (to - from).num_microseconds().ok_or_else(out_of_range)? / micros,
        Unit::Months(months) => {
            let (early, late) = (from.min(to), from.max(to));
            let between = i64::from(late.year() - early.year()) * 12 + i64::from(late.month())
                - i64::from(early.month());
            let whole = between - i64::from(Unit::Months(1).add(between, early)? > late);
            (if to < from { -whole } else { whole }) / months
        }
    }))
}

/// Hive's: a number in one base, as text in another.
fn conv(values: &[Value<'_>]) -> Result<Value<'static>> {
    let base = |value| {
        u32::try_from(integer(value)?)
            .ok()
            .filter(|base| (2..=36).contains(base))
            .ok_or_else(|| Error::data("a base is from 2 to 36"))
    };
    let (text, from, to) = (values[0].to_string(), base(&values[1])?, u64::from(base(&values[2])?));
    let number = u64::from_str_radix(text.trim(), from)
        .map_err(|_| Error::data(format!("`{text}` is no 64-bit number in base {from}")))?;
    let rests = std::iter::successors(Some(number), |rest| Some(rest / to).filter(|&rest| rest > 0));
    let digits: Vec<char> =
        rests.filter_map(|rest| char::from_digit((rest % to) as u32, to as u32)).collect();
    Ok(digits.iter().rev().collect::<String>().to_uppercase().into())
}

/// JDBC's: the position of a text in another, from a position on, or 0.
fn locate(values: &[Value<'_>]) -> Result<Value<'static>> {
    let skipped = usize::try_from(integer(&values[2])?.saturating_sub(1)).unwrap_or(0);
    let rest: String = values[1].to_string().chars().skip(skipped).collect();
    Ok((rest.find(&values[0].to_string()).map_or(0, |at| skipped + rest[..at].chars().count() + 1) as u64)
        .into())
}
