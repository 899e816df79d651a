//! Reads the pages of one cuboid that a filter allows, and aggregates their cells.

use rayon::prelude::*;
use smallvec::SmallVec;

use super::cuboid::{Cuboid, PageIndex};
use super::page_filter::{PageFilter, Scratch};
use super::walk::Walk;
use super::{Part, ReadStats, Sets};
use crate::cells::{Aggregator, Cells, Span};
use crate::codec::{CodeSet, Page, Shard};
use crate::error::Result;
use crate::model::for_each_datum;

/// The least work that is worth handing to another thread.
const CELLS_PER_TASK: usize = 1 << 16;
/// More ShardBy values than this are taken to reach every shard.
const MOST_HASHED: usize = 256;

/// One read of one cuboid. It heeds the filter's sets, and leaves the residual conditions.
pub struct Gather<'a> {
    cuboid: Cuboid<'a>,
    at: usize,
    by: &'a [usize],
    sets: &'a Sets,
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

impl<'a> Gather<'a> {
    pub fn new(part: Part<'a>, at: usize, by: &'a [usize], sets: &'a Sets) -> Self {
        let cuboid = part.cuboid(at);
        let limbs = |wanted: &usize| cuboid.state.columns.iter().find(|(dimension, _)| dimension == wanted);
        let kept = by.iter().filter_map(limbs).flat_map(|(_, limbs)| limbs.clone()).collect();
        Self { cuboid, at, by, sets, page_filter: PageFilter::new(cuboid, sets), kept }
    }

    fn codes(&self, dimension: usize) -> &CodeSet {
        self.sets.set(dimension).unwrap_or_else(|| self.cuboid.part.stored(dimension).codes())
    }

    /// Whether several of the cells read may go into one of the result.
    pub fn rolls_up(cuboid: Cuboid<'_>, by: &[usize], sets: &Sets) -> bool {
        let codes = |dimension| sets.set(dimension).unwrap_or_else(|| cuboid.part.stored(dimension).codes());
        let fixed = |dimension| matches!(codes(dimension).ranges(), [(low, high)] if low == high);
        by.is_empty()
            || !cuboid.state.columns.iter().all(|&(dimension, _)| by.contains(&dimension) || fixed(dimension))
    }

    /// The cells, sorted, with these states.
    pub fn run(&self, states: &[usize]) -> Result<(Cells, ReadStats)> {
        let schema = self.cuboid.part.schema();
        let mut stats = ReadStats { cuboid: schema.cuboids[self.at].id, segments: 1, ..ReadStats::default() };
        let Some(walk) = Walk::new(self.cuboid, self.sets) else {
            return Ok((self.gatherer(states, 0).aggregator.finish(), stats));
        };
        let shards = self.shards()?;
        stats.shards = shards.len() as u16;
        let parts = if self.cuboid.index(shards[0])?.is_some() {
            let pages = self.pages(&walk, &shards)?;
            let cells = |pages: usize| pages * schema.cells_per_page as usize;
            let read = |pages: &[(&PageIndex, usize)]| {
                let mut gathered = self.gatherer(states, cells(pages.len()));
                for &(index, page) in pages {
                    self.gather(states, index.shard, &*self.cuboid.page(index, page)?, &mut gathered)?;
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
                let mut gathered = self.gatherer(states, 0);
                self.cuboid.seek_pages(shard, &mut walk.first(), |page, key| {
                    self.gather(states, shard, &page, &mut gathered).map(|()| walk.advance(key))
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
        let (part, count) = (self.cuboid.part, self.cuboid.state.shards);
        let values = match part.schema().shard_by.filter(|_| count > 1) {
            Some(at) => {
                self.sets.set(at).map(|codes| part.stored(at).listed(codes, MOST_HASHED)).transpose()?
            }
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
    fn gatherer(&self, states: &[usize], cells: usize) -> Gathered {
        let part = self.cuboid.part;
        let kinds = states.iter().map(|&state| part.reader.states[state].kind);
        let spans = self
            .by
            .iter()
            .flat_map(|&dimension| spans(self.codes(dimension), part.stored(dimension).limbs()));
        let aggregator = match Self::rolls_up(self.cuboid, self.by, self.sets) {
            true => Aggregator::bounded(&spans.collect::<Vec<_>>(), cells, kinds),
            false => Aggregator::distinct(self.kept.len(), kinds),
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

    fn gather(&self, states: &[usize], shard: Shard, page: &Page, into: &mut Gathered) -> Result<()> {
        let rows = self.page_filter.rows(page, &mut into.scratch);
        into.stats = into.stats
            + ReadStats {
                pages: 1,
                bytes: page.bytes() as u64,
                scanned: page.cells() as u64,
                cells: rows.len() as u64,
                ..ReadStats::default()
            };
        if rows.len() == 0 {
            return Ok(());
        }
        let keys = self
            .kept
            .iter()
            .zip(&mut into.keys)
            .map(|(&limb, buffer)| page.column(limb).limbs(&rows, buffer));
        let (targets, lanes) = into.aggregator.place(&keys.collect::<SmallVec<[_; 8]>>(), rows.len())?;
        for (lane, &state) in lanes.iter_mut().zip(states) {
            let column = self.cuboid.part.reader.states[state];
            if column.kind.is_sketch() {
                let (sketches, bytes) = self.cuboid.sketches(shard, page, state, &rows)?;
                into.stats.bytes += bytes;
                lane.absorb(&sketches, targets)?;
            } else {
                page.merge_into(lane, column, &rows, targets, &mut into.buffer)?;
            }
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
