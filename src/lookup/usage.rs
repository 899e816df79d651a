//! Counts a reader's queries by shape, and hands the counts to the store's query log.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Reader;
use super::scan::Read;
use crate::error::Result;
use crate::model::{CuboidId, name};
use crate::store::{LoggedFilter, LoggedQuery, Logging, QueryLog};

/// Between two flushes, so many lookups are each counted, and then one in `SAMPLED`.
const COUNTED: u32 = 1024;
const SAMPLED: u32 = 256;
/// Shapes past this many are not counted until the next flush.
const MOST_PENDING: usize = 4096;

/// A dimension with its `ranges` and `one_in`.
type Narrowed = (usize, u64, Option<u64>);

#[derive(PartialEq, Eq, Hash)]
struct Shape {
    cuboid: CuboidId,
    by: SmallVec<[usize; 4]>,
    filters: SmallVec<[Narrowed; 4]>,
}

#[derive(Default)]
pub struct Usage {
    pub(super) log: Option<Arc<QueryLog>>,
    lookups: AtomicU32,
    /// Each shape's count and cells.
    hits: Mutex<HashMap<Shape, (u64, u64)>>,
    misses: Mutex<Vec<LoggedQuery>>,
}

impl Usage {
    pub(super) fn new(log: Option<Arc<QueryLog>>) -> Self {
        Self { log, ..Self::default() }
    }

    /// How many lookups this one stands for, unless it is not to be counted.
    #[inline]
    pub(super) fn sample(&self) -> Option<u64> {
        if self.lookups.load(Relaxed) < COUNTED {
            self.lookups.fetch_add(1, Relaxed);
            return Some(1);
        }
        fastrand::u32(..).is_multiple_of(SAMPLED).then_some(SAMPLED.into())
    }

    fn add(&self, shape: Shape, count: u64, cells: u64) {
        let mut hits = self.hits.lock();
        if self.log.is_some() && (hits.len() < MOST_PENDING || hits.contains_key(&shape)) {
            let tally = hits.entry(shape).or_default();
            *tally = (tally.0 + count, tally.1 + count * cells);
        }
    }

    #[cold]
    pub(super) fn point(&self, cuboid: CuboidId, dimensions: &[usize], count: u64) {
        let mut filters = SmallVec::from_iter(dimensions.iter().map(|&at| (at, 1, None)));
        filters.sort_unstable();
        self.add(Shape { cuboid, by: SmallVec::new(), filters }, count, 1);
    }

    /// The first and the last segment show every filter, since those between may lie wholly in a range.
    pub(super) fn range(&self, reads: &[Read<'_, '_>], by: &[usize], count: u64, cells: u64) {
        let (Some(first), Some(last)) = (reads.first(), reads.last()) else { return };
        let mut filters = SmallVec::<[Narrowed; 4]>::new();
        for Read { part, sets, .. } in [first, last].into_iter().take(reads.len()) {
            for (at, codes) in &sets.sets {
                let (size, ranges) = (codes.size(), codes.ranges().len() as f64);
                let all = part.dimension(*at).map_or(size, |dimension| dimension.codes().size());
                let one_in = (size >= 2.0 * ranges && size > 0.0).then(|| LoggedFilter::rounded(all / size));
                filters.push((*at, LoggedFilter::rounded(ranges), one_in));
            }
            filters.extend(sets.residual_dimensions().map(|at| (at, 1, Some(1))));
        }
        filters.sort_by_key(|&(at, ..)| at);
        filters.dedup_by_key(|&mut (at, ..)| at);
        let (cuboid, mut by) = (first.part.schema().cuboids[first.cuboid].id, SmallVec::from_slice(by));
        by.sort_unstable();
        self.add(Shape { cuboid, by, filters }, count, cells);
    }
}

impl Reader {
    pub fn logging(&self) -> Logging {
        self.usage.log.as_ref().map_or(Logging::Nothing, |log| *log.logging.lock())
    }

    /// Counts a query on this cube's fact table that it could not answer.
    pub fn log_miss(&self, query: LoggedQuery) {
        let mut misses = self.usage.misses.lock();
        if misses.len() < MOST_PENDING {
            misses.push(LoggedQuery { cube: name::fold(&self.catalog().name), count: 1, ..query });
        }
    }

    pub fn queries(&self) -> Result<Vec<LoggedQuery>> {
        self.flush_log();
        self.usage.log.as_ref().map_or(Ok(Vec::new()), |log| log.read(&self.catalog().name))
    }

    pub fn flush_log(&self) {
        let Some(log) = &self.usage.log else { return };
        self.usage.lookups.store(0, Relaxed);
        // Held while writing, so that whoever flushes next finds these counts in the file.
        let mut misses = self.usage.misses.lock();
        let hits = std::mem::take(&mut *self.usage.hits.lock());
        let name = |at: usize| self.schema().dimensions[at].name.clone();
        let filter = |(at, ranges, one_in)| LoggedFilter { dimension: name(at), ranges, one_in };
        misses.extend(hits.into_iter().map(|(shape, (count, cells_read))| LoggedQuery {
            cube: name::fold(&self.catalog().name),
            by: shape.by.into_iter().map(name).collect(),
            filters: shape.filters.into_iter().map(filter).collect(),
            cuboid: Some(shape.cuboid),
            count,
            cells_read,
            ..LoggedQuery::default()
        }));
        LoggedQuery::add_up(&mut misses);
        log.append(std::mem::take(&mut *misses));
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.flush_log();
    }
}
