//! A column's texts to an array of its type, exactly or not at all.

use std::sync::Arc;

use chrono::{NaiveDate, NaiveTime, TimeDelta};
use datafusion::arrow::array::{ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;

use super::number::{self, plain_integer};
use super::time::{self, Order};
use crate::error::{Error, Result};
use crate::model::{ColumnType, Datum, Value, order_of, to_array};

/// A failure, with the row of the value at fault.
type Parsed = Result<ArrayRef, (usize, Error)>;

#[derive(Clone, Debug)]
pub struct Parser {
    pub kind: ColumnType,
    pub(super) mark: u8,
    /// `None` refuses the dates that read differently under the two orders.
    pub(super) order: Option<Order>,
    pub(super) date_format: Option<String>,
}

impl Parser {
    pub fn has_decimal_comma(&self) -> bool {
        self.mark == b','
    }

    /// Outside text columns, a field of no more than spaces is NULL.
    pub fn parse<'a>(&self, texts: impl Iterator<Item = Option<&'a str>>) -> Parsed {
        if self.kind == ColumnType::Text {
            return Ok(Arc::new(texts.collect::<StringViewArray>()));
        }
        let mut failure = None;
        let data = texts.enumerate().map(|(row, text)| {
            let text = text.map(str::trim).filter(|text| !text.is_empty())?;
            let number = self.number(text);
            if number.is_none() {
                failure.get_or_insert((row, text));
            }
            number.map(Datum::Number)
        });
        let array = to_array(&self.kind, data).map_err(|error| (0, error));
        failure.map_or(array, |(row, text)| Err((row, self.refusal(text))))
    }

    pub fn parse_array(&self, texts: &ArrayRef) -> Parsed {
        self.parse(
            cast(texts, &DataType::Utf8View).map_err(|error| (0, error.into()))?.as_string_view().iter(),
        )
    }

    fn refusal(&self, text: &str) -> Error {
        let advice = match self.kind {
            ColumnType::Date | ColumnType::Timestamp { .. } => {
                "give the table a `date_format`, such as \"%d/%m/%Y\""
            }
            _ => "give the column another type under `types`",
        };
        Error::data(format!(
            "`{text}` cannot be read exactly as a {}; {advice}, or list it in `nulls` if it means no value",
            self.kind
        ))
    }

    #[inline]
    fn number(&self, text: &str) -> Option<i128> {
        let exact = |scale| number::read(text, self.mark)?.at_scale(scale);
        match self.kind {
            ColumnType::Integer => plain_integer(text).or_else(|| exact(0)?.try_into().ok()).map(i128::from),
            ColumnType::Decimal { precision, scale } => {
                exact(scale).filter(|digits| digits.unsigned_abs() < 10_u128.pow(precision.into()))
            }
            ColumnType::Float | ColumnType::Double => number::float(text, self.mark).map(order_of),
            ColumnType::Boolean => {
                let words = ["false", "true", "f", "t", "0", "1", "no", "yes", "n", "y"];
                words.iter().position(|word| word.eq_ignore_ascii_case(text)).map(|at| at as i128 % 2)
            }
            _ => match self.kind.floor(&self.moment(text)?) {
                Ok(Some((Datum::Number(ticks), true))) if i64::try_from(ticks).is_ok() => Some(ticks),
                _ => None,
            },
        }
    }

    fn moment(&self, text: &str) -> Option<Value<'static>> {
        if self.kind == ColumnType::Time {
            return time::time_of_day(text)
                .filter(|(_, offset)| offset.is_none())
                .map(|(time, _)| time.into());
        }
        let Some(moment) = time::read(text, self.date_format.as_deref()) else {
            return NaiveDate::parse_from_str(text, "%Y%m%d")
                .ok()
                .filter(|_| text.len() == 8)
                .map(Value::from);
        };
        let date = match self.order {
            _ if moment.short_year => None,
            Some(order) => moment.dates[order as usize],
            None => moment.dates[0].filter(|_| moment.dates[0] == moment.dates[1]),
        }?;
        let offset = TimeDelta::seconds(moment.offset.unwrap_or(0).into());
        Some(match (moment.time, &self.kind) {
            (None, ColumnType::Date) => date.into(),
            (time, _) => date.and_time(time.unwrap_or(NaiveTime::MIN)).checked_sub_signed(offset)?.into(),
        })
    }
}
