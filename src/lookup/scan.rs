//! A range read: the cells that a filter allows, rolled up to the dimensions asked for.

use std::ops::{Add, Range};

use datafusion::arrow::array::ArrayRef;
use rayon::prelude::*;
use smallvec::SmallVec;

use super::cuboid::{Cuboid, PageIndex};
use super::page_filter::{PageFilter, Scratch};
use super::route::Narrowing;
use super::walk::Walk;
use super::{Filter, Reader};
use crate::cells::{Aggregator, Cells, Span};
use crate::codec::{CodeSet, Page, Shard, rowkey::Key};
use crate::error::{Error, Result};
use crate::measure::{Lane, Measure};
use crate::model::{CuboidId, for_each_datum};

/// The least work that is worth handing to another thread.
const CELLS_PER_TASK: usize = 1 << 16;
/// More ShardBy values than this are taken to reach every shard.
const MOST_HASHED: usize = 256;

/// What to read.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub by: &'a [usize],
    pub states: &'a [usize],
    pub filter: &'a Filter,
}

/// What a read cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReadStats {
    /// The stored cuboid that was read.
    pub cuboid: CuboidId,
    /// How many of its shards were searched.
    pub shards: u16,
    /// The pages that were fetched.
    pub pages: u64,
    /// The bytes of their packed columns.
    pub bytes: u64,
    /// The cells in them whose measures were read.
    pub cells: u64,
}

impl Add for ReadStats {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            pages: self.pages + other.pages,
            bytes: self.bytes + other.bytes,
            cells: self.cells + other.cells,
            ..self
        }
    }
}

/// Cells sorted by the request's dimensions, still as codes and states.
pub struct Answer<'a> {
    reader: &'a Reader,
    by: &'a [usize],
    states: &'a [usize],
    pub cells: Cells,
    pub stats: ReadStats,
}

impl Reader {
    /// Reads the cheapest cuboid, unless one is `chosen`.
    pub fn scan<'a>(&'a self, request: Request<'a>, chosen: Option<CuboidId>) -> Result<Answer<'a>> {
        let narrowing = |dimension| {
            let (codes, all) = (request.filter.set(dimension)?, self.dimension(dimension));
            let share = (codes.size() / all.codes().size()).max(1.0 / (all.values() + 1) as f64);
            Some(Narrowing { share, ranges: codes.ranges().len() as f64 })
        };
        let needed = CuboidId::of(request.by.iter().copied()) | request.filter.dimensions();
        let Some(chosen) = chosen else { return self.scan_cuboid(self.route(needed, narrowing), request) };
        match needed.dimensions().find(|&dimension| !chosen.has(dimension)) {
            Some(lacked) => Err(Error::invalid(format!(
                "cuboid {chosen} lacks `{}`",
                self.schema().dimensions[lacked].name
            ))),
            None => self.scan_cuboid(self.stored(chosen)?, request),
        }
    }

    fn stored(&self, id: CuboidId) -> Result<usize> {
        self.schema()
            .cuboid(id)
            .ok_or_else(|| Error::invalid(format!("cuboid {id} is not stored; `stats` lists those that are")))
    }

    pub(super) fn scan_cuboid<'a>(&'a self, cuboid: usize, request: Request<'a>) -> Result<Answer<'a>> {
        let Request { by, states, filter } = request;
        if filter.residuals.is_empty() {
            let (cells, stats) = Scan::new(self, cuboid, request).run()?;
            return Ok(Answer { reader: self, by, states, cells, stats });
        }
        // The residual conditions run once per group of the dimensions that they read.
        let more = filter.residual_dimensions().dimensions().filter(|dimension| !by.contains(dimension));
        let wider: Vec<usize> = by.iter().copied().chain(more).collect();
        let (cells, stats) = Scan::new(self, cuboid, Request { by: &wider, ..request }).run()?;
        let mut groups = Answer { reader: self, by: &wider, states, cells, stats };
        for residual in &filter.residuals {
            let met = residual.rows_where(true, groups.cells.len, |column| groups.values(column.column))?;
            groups.cells = groups.cells.take(&met.set_indices_u32().collect::<Vec<_>>());
        }
        let cells =
            groups.cells.roll_up(0..by.iter().map(|&dimension| self.dimension(dimension).limbs()).sum())?;
        Ok(Answer { reader: self, by, states, cells, stats })
    }
}

impl Answer<'_> {
    fn limbs(&self, dimension: usize) -> Range<usize> {
        let limbs = |&dimension: &usize| self.reader.dimension(dimension).limbs();
        let start = self.by.iter().take_while(|&&earlier| earlier != dimension).map(limbs).sum();
        start..start + limbs(&dimension)
    }

    /// The values of one of the request's dimensions.
    pub fn values(&self, dimension: usize) -> Result<ArrayRef> {
        let limbs: SmallVec<[&[u32]; 2]> =
            self.cells.keys[self.limbs(dimension)].iter().map(|limb| &limb[..]).collect();
        self.reader.dimension(dimension).decode(&limbs, self.cells.len)
    }

    /// The lane of one of the request's states.
    #[inline]
    pub fn lane(&self, state: usize) -> &Lane {
        &self.cells.lanes
            [self.states.iter().position(|&read| read == state).expect("the state was asked for")]
    }

    pub fn measure(&self, measure: &Measure) -> Result<ArrayRef> {
        measure.finish_all(self.cells.len, |state| self.lane(state))
    }

    /// Without dimensions, SQL answers with one row even when no cell matched.
    pub fn at_least_a_total(&mut self) {
        if self.by.is_empty() && self.cells.len == 0 {
            self.cells =
                Cells::new(1, Vec::new(), self.cells.lanes.iter().map(|lane| lane.empty_like(1)).collect());
        }
    }

    /// Each cell's rowkey in the stored cuboid of the request's dimensions.
    pub fn rowkeys(&self) -> Result<Vec<Key>> {
        let (schema, id) = (self.reader.schema(), CuboidId::of(self.by.iter().copied()));
        let cuboid = self.reader.cuboid(self.reader.stored(id)?);
        let mut shards = vec![Shard(0); self.cells.len];
        if let Some(dimension) = schema.shard_by.filter(|&dimension| id.has(dimension)) {
            for_each_datum(&self.values(dimension)?, |row, datum| {
                shards[row] = cuboid.shard_of(Some(datum))
            })?;
        }
        let limbs: Vec<usize> =
            cuboid.state.columns.iter().flat_map(|&(dimension, _)| self.limbs(dimension)).collect();
        let key = |(row, shard)| {
            cuboid.state.layout.key(shard, limbs.iter().map(|&limb| self.cells.keys[limb][row]))
        };
        Ok(shards.into_iter().enumerate().map(key).collect())
    }
}

/// A request, set against one cuboid.
struct Scan<'a> {
    cuboid: Cuboid<'a>,
    at: usize,
    request: Request<'a>,
    page_filter: PageFilter<'a>,
    /// The positions in a rowkey of the limbs that are kept.
    kept: SmallVec<[usize; 8]>,
}

/// What one thread has gathered.
struct Gathered {
    aggregator: Aggregator,
    scratch: Scratch,
    keys: Vec<Vec<u32>>,
    buffer: Vec<u32>,
    stats: ReadStats,
}

impl<'a> Scan<'a> {
    fn new(reader: &'a Reader, at: usize, request: Request<'a>) -> Self {
        let cuboid = reader.cuboid(at);
        let limbs = |wanted: &usize| cuboid.state.columns.iter().find(|(dimension, _)| dimension == wanted);
        let kept = request.by.iter().filter_map(limbs).flat_map(|(_, limbs)| limbs.clone()).collect();
        Self { cuboid, at, request, page_filter: PageFilter::new(cuboid, request.filter), kept }
    }

    fn run(&self) -> Result<(Cells, ReadStats)> {
        let schema = self.cuboid.reader.schema();
        let mut stats = ReadStats { cuboid: schema.cuboids[self.at].id, ..ReadStats::default() };
        let Some(walk) = Walk::new(self.cuboid, self.request.filter) else {
            return Ok((self.gatherer(0).aggregator.finish(), stats));
        };
        let shards = self.shards()?;
        stats.shards = shards.len() as u16;
        let parts = if self.cuboid.index(shards[0])?.is_some() {
            let pages = self.pages(&walk, &shards)?;
            let cells = |pages: usize| pages * schema.cells_per_page as usize;
            let read = |pages: &[(&PageIndex, usize)]| {
                let mut gathered = self.gatherer(cells(pages.len()));
                for &(index, page) in pages {
                    self.gather(&*self.cuboid.page(index, page)?, &mut gathered)?;
                }
                Ok((gathered.aggregator.finish(), gathered.stats))
            };
            match cells(pages.len()) / CELLS_PER_TASK {
                0 | 1 => vec![read(&pages)?],
                tasks => {
                    let each = pages.len().div_ceil(tasks.min(rayon::current_num_threads()));
                    pages.par_chunks(each).map(read).collect::<Result<_>>()?
                }
            }
        } else {
            let read = |&shard: &Shard| {
                let mut gathered = self.gatherer(0);
                self.cuboid.seek_pages(shard, &mut walk.first(), |page, key| {
                    self.gather(&page, &mut gathered).map(|()| walk.advance(key))
                })?;
                Ok((gathered.aggregator.finish(), gathered.stats))
            };
            shards.par_iter().map(read).collect::<Result<_>>()?
        };
        let stats = parts.iter().fold(stats, |total, (_, part)| total + *part);
        let cells = Cells::concat(parts.into_iter().map(|(cells, _)| cells).collect())?;
        Ok((if cells.len > 1 { cells.sorted()? } else { cells }, stats))
    }

    /// The shards that the allowed ShardBy values hash to.
    fn shards(&self) -> Result<SmallVec<[Shard; 8]>> {
        let (reader, count) = (self.cuboid.reader, self.cuboid.state.shards);
        let values = match reader.schema().shard_by.filter(|_| count > 1) {
            Some(at) => self
                .request
                .filter
                .set(at)
                .map(|codes| reader.dimension(at).listed(codes, MOST_HASHED))
                .transpose()?,
            None => None,
        };
        let Some(values) = values.flatten() else { return Ok((0..count).map(Shard).collect()) };
        let mut shards: SmallVec<_> =
            (values.null_count() > 0).then(|| self.cuboid.shard_of(None)).into_iter().collect();
        for_each_datum(&values, |_, datum| shards.push(self.cuboid.shard_of(Some(datum))))?;
        shards.sort_unstable();
        shards.dedup();
        Ok(shards)
    }

    /// The pages that can hold an allowed key, found from the indexes alone.
    fn pages(&self, walk: &Walk<'_>, shards: &[Shard]) -> Result<SmallVec<[(&'a PageIndex, usize); 8]>> {
        let mut pages = SmallVec::new();
        for &shard in shards {
            let Some(index) = self.cuboid.index(shard)? else { continue };
            let (mut key, mut from) = (walk.first(), 0);
            while let Some(page) = index.seek(from, &key) {
                pages.push((index, page));
                key.copy_from_slice(index.key(page));
                if !walk.advance(&mut key) {
                    break;
                }
                from = page + 1;
            }
        }
        Ok(pages)
    }

    /// An empty gathering for about `cells` cells.
    fn gatherer(&self, cells: usize) -> Gathered {
        let (reader, Request { by, states, filter }) = (self.cuboid.reader, self.request);
        let kinds = states.iter().map(|&state| reader.states[state].kind);
        let codes =
            |dimension: usize| filter.set(dimension).unwrap_or_else(|| reader.dimension(dimension).codes());
        let fixed = |dimension| matches!(codes(dimension).ranges(), [(low, high)] if low == high);
        let whole_keys = || {
            self.cuboid
                .state
                .columns
                .iter()
                .all(|&(dimension, _)| by.contains(&dimension) || fixed(dimension))
        };
        let aggregator = if !by.is_empty() && whole_keys() {
            Aggregator::distinct(self.kept.len(), kinds)
        } else {
            Aggregator::bounded(
                &by.iter().flat_map(|&d| spans(codes(d), reader.dimension(d).limbs())).collect::<Vec<_>>(),
                cells,
                kinds,
            )
        };
        let keys = vec![Vec::new(); self.kept.len()];
        Gathered {
            aggregator,
            scratch: Scratch::default(),
            keys,
            buffer: Vec::new(),
            stats: ReadStats::default(),
        }
    }

    fn gather(&self, page: &Page, into: &mut Gathered) -> Result<()> {
        let rows = self.page_filter.rows(page, &mut into.scratch);
        into.stats = into.stats
            + ReadStats { pages: 1, bytes: page.bytes() as u64, cells: rows.len() as u64, ..into.stats };
        if rows.len() == 0 {
            return Ok(());
        }
        let keys = self
            .kept
            .iter()
            .zip(&mut into.keys)
            .map(|(&limb, buffer)| page.column(limb).limbs(&rows, buffer));
        let (targets, lanes) = into.aggregator.place(&keys.collect::<SmallVec<[_; 8]>>(), rows.len())?;
        for (lane, &state) in lanes.iter_mut().zip(self.request.states) {
            page.merge_into(lane, self.cuboid.reader.states[state], &rows, targets, &mut into.buffer)?;
        }
        Ok(())
    }
}

/// What each limb of these codes can be.
fn spans(codes: &CodeSet, limbs: usize) -> impl Iterator<Item = Span> {
    let ranges = codes.ranges();
    let zero = ranges.len() > 1 && ranges[0].1.0.iter().all(|&limb| limb == 0);
    let hull = ranges.get(usize::from(zero)).zip(ranges.last());
    (0..limbs).map(move |at| match hull {
        Some(((low, _), (_, high))) if low.0[..at] == high.0[..at] => {
            Span { least: low.0[at], greatest: high.0[at], zero }
        }
        _ => Span { least: 0, greatest: u32::MAX, zero: false },
    })
}
