//! A cube's segments, and how each stands to the source files.

use std::collections::BTreeMap;

use chrono::NaiveDateTime;

use super::Cube;
use crate::build;
use crate::error::Result;
use crate::model::TimeRange;
use crate::source::needs_spark;
use crate::store::SegmentInfo;

/// One segment, or a period that has rows and no segment yet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SegmentStats {
    /// Where its time starts and ends. `None` is the segment of the rows without a time.
    pub period: Option<(NaiveDateTime, NaiveDateTime)>,
    /// The fact rows in it.
    pub rows: u64,
    /// The cells in all its cuboids.
    pub cells: u64,
    /// Its size on disk.
    pub bytes: u64,
    /// The fact files that have rows in it.
    pub files: usize,
    /// Those of them that have expired.
    pub expired: usize,
    /// How it stands to the files.
    pub state: SegmentState,
}

/// How a segment stands to the source files.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SegmentState {
    /// It has just the rows that they do.
    Fresh,
    /// A build would change it, for this reason.
    Stale(String),
    /// It cannot be told, for this reason.
    Unknown(String),
}

impl Cube {
    /// Its segments, in order of time. This reads the source files that are new or have changed.
    pub fn segments(&self) -> Result<Vec<SegmentStats>> {
        let (reader, definition) = (self.reader()?, self.definition()?);
        let (catalog, sources) = (reader.catalog(), build::sources_as_built(&reader.version, &definition));
        let unchanged = sources
            .iter()
            .all(|source| matches!((source.is_missing(), source.difference()), (Ok(false), Ok(None))));
        let stale = match sources.iter().find_map(|source| source.table.spark_path()) {
            Some(path) => Err(needs_spark(path)),
            None if unchanged => Ok(BTreeMap::new()),
            None => build::states((&reader, &definition, &sources)),
        };
        let expired = Vec::from_iter(sources[0].expired()?);
        let stored = catalog.segments.iter().map(|segment| (segment.range, Some(segment)));
        let all = BTreeMap::from_iter(stale.iter().flatten().map(|(&range, _)| (range, None)).chain(stored));
        let describe = |(range, stored): (TimeRange, Option<&SegmentInfo>)| SegmentStats {
            period: range.ends(),
            rows: stored.map_or(0, |segment| segment.rows),
            cells: stored.iter().flat_map(|segment| &segment.cuboids).map(|size| size.cells).sum(),
            bytes: stored.map_or(0, |segment| segment.bytes.0),
            files: catalog.facts().iter().filter(|file| file.tally.rows_in(range) > 0).count(),
            expired: expired.iter().filter(|file| file.tally.rows_in(range) > 0).count(),
            state: match &stale {
                Ok(stale) => stale.get(&range).cloned().map_or(SegmentState::Fresh, SegmentState::Stale),
                Err(error) => SegmentState::Unknown(error.to_string()),
            },
        };
        Ok(all.into_iter().map(describe).collect())
    }
}
