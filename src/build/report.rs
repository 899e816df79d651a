//! What a build or a merge tells its caller.

use std::fmt;
use std::time::{Duration, Instant};

use chrono::NaiveDateTime;

use crate::model::{Definition, JoinType, TimeRange};
use crate::store::Catalog;

/// What a build did. After a dry run, the sizes are those of the cube as it still is.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BuildReport {
    /// The fact rows that it read.
    pub rows_read: u64,
    /// The fact rows that the cube holds.
    pub rows: u64,
    /// The cuboids stored.
    pub cuboids: usize,
    /// The cells in all of them.
    pub cells: u64,
    /// The size on disk.
    pub bytes: u64,
    /// What became of each segment that did not stay as it was, in order of time.
    pub changes: Vec<SegmentChange>,
    /// One for each join, in order, over all the cube's files.
    pub joins: Vec<JoinReport>,
    /// Each table that had rows with nothing in them, and how many were left out.
    pub blank_rows: Vec<(String, u64)>,
    /// From start to publication.
    pub elapsed: Duration,
}

/// What became of one segment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SegmentChange {
    /// Where its time starts and ends. `None` is the segment of the rows without a time.
    pub period: Option<(NaiveDateTime, NaiveDateTime)>,
    /// What was done.
    pub action: Action,
    /// Why.
    pub reason: String,
}

/// What a build can do to a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// It is new.
    Add,
    /// The rows of new files are merged into it.
    Extend,
    /// It is made again from its files.
    Rebuild,
    /// It is made again from its own base cuboid.
    Derive,
    /// It is made of several.
    Merge,
    /// It goes.
    Remove,
}

/// How one join went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JoinReport {
    /// The lookup table's name, or its `as`.
    pub role: String,
    /// The fact rows that found no match in it.
    pub unmatched: u64,
    /// Whether those rows were left out.
    pub dropped: bool,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for SegmentChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let second = |time: NaiveDateTime| time.and_utc().timestamp();
        match self.period.map(|(start, end)| TimeRange { start: second(start), end: second(end) }) {
            Some(range) => write!(f, "{} {range}: {}", self.action, self.reason),
            None => write!(f, "{} the undated segment: {}", self.action, self.reason),
        }
    }
}

impl SegmentChange {
    pub(super) fn new(range: TimeRange, action: Action, reason: impl fmt::Display) -> Self {
        Self { period: range.ends(), action, reason: reason.to_string() }
    }
}

impl BuildReport {
    /// Adds the build of a further fact table's cube.
    pub(crate) fn absorb(&mut self, table: &str, more: Self) {
        (self.rows_read, self.rows) = (self.rows_read + more.rows_read, self.rows + more.rows);
        (self.cuboids, self.cells) = (self.cuboids + more.cuboids, self.cells + more.cells);
        (self.bytes, self.elapsed) = (self.bytes + more.bytes, self.elapsed + more.elapsed);
        self.changes.extend(
            more.changes
                .into_iter()
                .map(|own| SegmentChange { reason: format!("in {table}, {}", own.reason), ..own }),
        );
        self.joins.extend(
            more.joins
                .into_iter()
                .map(|own| JoinReport { role: format!("{} from {table}", own.role), ..own }),
        );
        self.blank_rows.extend(more.blank_rows);
    }
    pub(super) fn of(catalog: &Catalog, started: Instant) -> crate::error::Result<Self> {
        let (segments, definition) = (catalog.segments.iter(), Definition::parse(&catalog.definition)?);
        let join = |(at, join): (usize, &crate::model::Join)| JoinReport {
            role: join.role().to_owned(),
            unmatched: catalog.unmatched(at),
            dropped: join.kind == JoinType::Inner,
        };
        Ok(Self {
            rows: segments.clone().map(|segment| segment.rows).sum(),
            cuboids: catalog.schema.cuboids.len(),
            cells: segments.clone().flat_map(|segment| &segment.cuboids).map(|cuboid| cuboid.cells).sum(),
            bytes: segments.map(|segment| segment.bytes.0).sum(),
            joins: definition.joins.iter().enumerate().map(join).collect(),
            elapsed: started.elapsed(),
            ..Self::default()
        })
    }
}
