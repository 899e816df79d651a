//! One stored cuboid of a segment: finding the page that holds a key, and fetching it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::reader::loaded;
use super::{Cache, Part};
use crate::codec::{KeyLayout, KeyWords, Page, Rows, Shard, rowkey};
use crate::error::Result;
use crate::measure::Lane;
use crate::model::Datum;
use crate::speed::partition_point;

pub(super) struct CuboidState {
    pub layout: KeyLayout,
    /// Each dimension, in rowkey order, with its limbs' positions in a key.
    pub columns: Vec<(usize, Range<usize>)>,
    pub shards: u16,
    /// One per shard, or none if the cuboid has no index.
    indexes: Vec<OnceLock<PageIndex>>,
}

impl CuboidState {
    pub fn new(part: Part<'_>, at: usize) -> Self {
        let (schema, shards) = (part.schema(), part.info.cuboids[at].shards);
        let mut end = 0;
        let place = |&dimension: &usize| {
            let start = end;
            end += part.stored(dimension).limbs();
            (dimension, start..end)
        };
        let columns: Vec<_> = schema.cuboids[at].columns.iter().map(place).collect();
        let indexed = rowkey::is_indexed(schema.cells_per_page) && !columns.is_empty();
        Self {
            layout: schema.key_layout(&schema.cuboids[at], &part.info.dimensions),
            indexes: (0..if indexed { shards } else { 0 }).map(|_| OnceLock::new()).collect(),
            columns,
            shards,
        }
    }
}

/// The last key of each page of one shard.
pub(super) struct PageIndex {
    pub shard: Shard,
    limbs: usize,
    pub pages: usize,
    keys: Vec<u32>,
    words: KeyWords,
    first_cache_key: u64,
}

impl PageIndex {
    fn new(shard: Shard, limbs: usize, keys: Vec<u32>, cache: &Cache) -> Self {
        let (pages, words) = (keys.len() / limbs, KeyWords::new(&keys, limbs));
        Self { shard, limbs, pages, keys, words, first_cache_key: cache.reserve(pages) }
    }

    pub fn key(&self, page: usize) -> &[u32] {
        &self.keys[page * self.limbs..][..self.limbs]
    }

    /// The first page, from `from` on, that can hold `target` or a greater key.
    #[inline(always)]
    pub fn seek(&self, from: usize, target: &[u32]) -> Option<usize> {
        let (mut page, unsure) = self.words.skip(from, target);
        if unsure && self.key(page) < target {
            page = partition_point(page + 1..self.pages, |page| self.key(page) < target);
        }
        (page < self.pages).then_some(page)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cuboid<'a> {
    pub part: Part<'a>,
    pub state: &'a CuboidState,
}

impl<'a> Cuboid<'a> {
    /// The shard of a value of the ShardBy dimension.
    #[inline]
    pub fn shard_of(self, value: Option<Datum<'_>>) -> Shard {
        if self.state.shards == 1 { Shard(0) } else { Shard::of(value, self.state.shards) }
    }

    #[inline]
    pub fn index(self, shard: Shard) -> Result<Option<&'a PageIndex>> {
        let load = || {
            let (layout, mut keys) = (&self.state.layout, Vec::new());
            layout.read_limbs(&self.part.segment()?.get(&layout.index_key(shard))?, &mut keys)?;
            Ok(PageIndex::new(shard, layout.limbs(), keys, &self.part.reader.cache))
        };
        self.state.indexes.get(usize::from(shard.0)).map(|index| loaded(index, load)).transpose()
    }

    #[inline]
    pub fn page(self, index: &PageIndex, page: usize) -> Result<Arc<Page>> {
        self.part.reader.cache.page(index.first_cache_key + page as u64, || {
            let key = self.state.layout.key(index.shard, index.key(page).iter().copied());
            self.decode(&self.part.segment()?.get(&key)?, index.key(page))
        })
    }

    fn decode(self, bytes: &[u8], key: &[u32]) -> Result<Page> {
        Page::decode(bytes, key, self.part.reader.states.last().map_or(0, |state| state.end()))
    }

    /// One state's sketch for each of a page's `rows`, and the bytes that were fetched.
    pub fn sketches(self, shard: Shard, page: &Page, state: usize, rows: &Rows<'_>) -> Result<(Lane, u64)> {
        let (key, segment, mut bytes) =
            (self.state.layout.key(shard, page.last_key()), self.part.segment()?, 0);
        let chunk =
            |row| segment.get(&rowkey::sketch_key(&key, state, row)).inspect(|chunk| bytes += chunk.len());
        Ok((page.sketches(self.part.reader.states[state], rows, chunk)?, bytes as u64))
    }

    /// Without an index: visits the page that can hold `key`, and goes on while `visit` moves `key`
    /// from that page's last key to a later one and returns true.
    pub fn seek_pages(
        self,
        shard: Shard,
        key: &mut Vec<u32>,
        mut visit: impl FnMut(Page, &mut [u32]) -> Result<bool>,
    ) -> Result<()> {
        let (layout, segment) = (&self.state.layout, self.part.segment()?);
        let (prefix, mut cursor) = (layout.prefix(shard), segment.cursor());
        while let Some((last, bytes)) = cursor.seek(&layout.key(shard, key.iter().copied()))? {
            let Some(columns) = last.strip_prefix(&prefix[..]) else { break };
            key.clear();
            layout.read_limbs(columns, key)?;
            if !visit(self.decode(bytes, key)?, key)? {
                break;
            }
        }
        Ok(())
    }

    /// The page that holds `key`, if any cell has it.
    #[inline]
    pub fn page_of(self, shard: Shard, key: &[u32]) -> Result<Option<Arc<Page>>> {
        if let Some(index) = self.index(shard)? {
            return index.seek(0, key).map(|page| self.page(index, page)).transpose();
        }
        let mut found = None;
        self.seek_pages(shard, &mut key.to_vec(), |page, _| {
            found = Some(Arc::new(page));
            Ok(false)
        })?;
        Ok(found)
    }
}
