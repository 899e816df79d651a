//! The dates of the copies that a lookup table holds of itself, and which of them a time sees.

use std::collections::BTreeSet;

use datafusion::arrow::array::ArrayRef;

use super::{Reading, SourceTable};
use crate::error::{Error, Result};
use crate::model::{ColumnType, Datum, Moment, Precision, Zone, for_each_datum, name, to_array};

pub struct Copies {
    kind: ColumnType,
    /// In order.
    pub dates: Vec<i128>,
}

impl Copies {
    pub fn read(table: &SourceTable, column: &str) -> Result<Self> {
        let at = name::position(
            "column",
            column,
            table.schema().fields().iter().map(|field| field.name().as_str()),
        )?;
        let kind = ColumnType::of(table.schema().field(at).data_type())?;
        if !kind.is_time() {
            let remedy = table.doubt(at).map_or("give it a type under `types`", |doubt| &doubt.message);
            return Err(Error::data(format!(
                "`snapshot` needs dates or timestamps, and `{column}` is a {kind}; {remedy}"
            )));
        }
        let threads =
            table.read(Reading { columns: &[at], filter: None }, BTreeSet::new, |dates, batch| {
                let (array, mut last) = (batch.column(at), None);
                if let Some(row) =
                    array.logical_nulls().and_then(|nulls| (!nulls.inner()).set_indices().next())
                {
                    return Err(Error::data(format!(
                        "{} is in no copy, since its `{column}` is NULL",
                        batch.place(row)
                    )));
                }
                for_each_datum(array, |_, datum| {
                    dates.extend(datum.number().filter(|&date| last.replace(date) != Some(date)))
                })
            })?;
        Ok(Self { kind, dates: BTreeSet::from_iter(threads.into_iter().flatten()).into_iter().collect() })
    }

    /// The date of the newest copy that is not after each time, or without times that of the latest.
    /// A time before all copies has a date that none has.
    pub fn seen(&self, times: Option<(&ArrayRef, Zone)>, rows: usize) -> Result<ArrayRef> {
        let none = self.dates.first().map_or(0, |first| first - 1);
        let mut seen = vec![times.is_none().then(|| *self.dates.last().unwrap_or(&none)); rows];
        if let Some((times, zone)) = times.filter(|(times, _)| !times.data_type().is_null()) {
            let (kind, second) = (ColumnType::of(times.data_type())?, Precision::Second.nanos());
            let nanos = |kind: &ColumnType, ticks: i128| match kind {
                ColumnType::Timestamp { unit, .. } => ticks * unit.nanos(),
                _ => ticks * Precision::NANOS_PER_DAY,
            };
            let start = |&date: &i128| {
                let own = self.kind.second(date);
                let moment = if self.kind.is_instant() { Moment::Instant(own) } else { Moment::Wall(own) };
                nanos(&self.kind, date) + i128::from(moment.second(zone, kind.is_instant()) - own) * second
            };
            let starts = Vec::from_iter(self.dates.iter().map(start));
            for_each_datum(times, |row, datum| {
                let count =
                    starts.partition_point(|&start| start <= nanos(&kind, datum.number().unwrap_or(0)));
                seen[row] = Some(count.checked_sub(1).map_or(none, |at| self.dates[at]));
            })?;
        }
        to_array(&self.kind, seen.into_iter().map(|date| date.map(Datum::Number)))
    }
}
