//! Prints a cube's segments.

use std::sync::Arc;

use chrono::NaiveDateTime;
use cubekv::arrow::array::{ArrayRef, TimestampSecondArray};
use cubekv::{Cube, Result, SegmentState};

use super::output::{Format, counts, print_rows, rows_of, texts};

/// The periods' starts and ends.
pub fn ends(periods: impl Iterator<Item = Option<(NaiveDateTime, NaiveDateTime)>> + Clone) -> [ArrayRef; 2] {
    [0, 1].map(|end| {
        let seconds = periods.clone().map(|period| Some(<[_; 2]>::from(period?)[end].and_utc().timestamp()));
        Arc::new(TimestampSecondArray::from_iter(seconds)) as ArrayRef
    })
}

pub fn print(cube: &Cube, format: Format) -> Result<()> {
    let segments = cube.segments()?;
    let (all, [from, until]) = (segments.iter(), ends(segments.iter().map(|segment| segment.period)));
    let states = all.clone().map(|segment| match &segment.state {
        SegmentState::Stale(why) if segment.rows == 0 => ("not built", why.as_str()),
        SegmentState::Stale(why) => ("stale", why.as_str()),
        SegmentState::Unknown(why) => ("unknown", why.as_str()),
        _ => ("fresh", ""),
    });
    let columns = [
        ("from", from),
        ("until", until),
        ("rows", counts(all.clone().map(|segment| segment.rows))),
        ("cells", counts(all.clone().map(|segment| segment.cells))),
        ("bytes", counts(all.clone().map(|segment| segment.bytes))),
        ("files", counts(all.clone().map(|segment| segment.files as u64))),
        ("expired", counts(all.map(|segment| segment.expired as u64))),
        ("state", texts(states.clone().map(|(state, _)| state))),
        ("reason", texts(states.map(|(_, why)| why))),
    ];
    print_rows(&rows_of(columns)?, format)
}
