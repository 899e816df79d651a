//! A bounded cache of pages and dictionary blocks, in front of RocksDB.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use quick_cache::Weighter;

use crate::codec::{Page, ValueSet};
use crate::error::Result;
use crate::speed::prefetch;
use crate::store::{BlockCache, Segment};

const TYPICAL_ENTRY_BYTES: usize = 16 << 10;
/// RocksDB's own cache serves only the cuboids that have no page index.
const BLOCK_CACHE_SHARE: usize = 4;
/// Each holds a few files open, and a process is often allowed only 1,024.
const OPEN_SEGMENTS: usize = 128;

pub struct Cache {
    entries: quick_cache::sync::Cache<u64, Entry, ByBytes, foldhash::fast::RandomState>,
    segments: quick_cache::sync::Cache<u64, Arc<Segment>>,
    next_key: AtomicU64,
    pub(super) blocks: BlockCache,
}

enum Entry {
    Page(Arc<Page>),
    Values(Arc<ValueSet>),
}

impl Clone for Entry {
    /// Counting a reference waits for memory, so the rest of a page's header is asked for first.
    #[inline(always)]
    fn clone(&self) -> Self {
        match self {
            Self::Page(page) => {
                (0..size_of::<Page>())
                    .step_by(64)
                    .for_each(|at| prefetch(Arc::as_ptr(page).cast::<u8>().wrapping_add(at)));
                Self::Page(page.clone())
            }
            Self::Values(values) => Self::Values(values.clone()),
        }
    }
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<u64, Entry> for ByBytes {
    fn weight(&self, _: &u64, entry: &Entry) -> u64 {
        match entry {
            Entry::Page(page) => page.heap_bytes() as u64,
            Entry::Values(values) => values.heap_bytes() as u64,
        }
    }
}

impl Cache {
    pub fn new(bytes: usize) -> Self {
        let items = (bytes / TYPICAL_ENTRY_BYTES).max(1);
        Self {
            entries: quick_cache::sync::Cache::with(
                items,
                bytes as u64,
                ByBytes,
                Default::default(),
                Default::default(),
            ),
            segments: quick_cache::sync::Cache::new(OPEN_SEGMENTS),
            next_key: AtomicU64::new(0),
            blocks: BlockCache::new(bytes / BLOCK_CACHE_SHARE),
        }
    }

    /// The first of `count` keys that nothing else uses.
    pub(super) fn reserve(&self, count: usize) -> u64 {
        self.next_key.fetch_add(count as u64, Ordering::Relaxed)
    }

    #[inline]
    pub(super) fn page(&self, key: u64, load: impl FnOnce() -> Result<Page>) -> Result<Arc<Page>> {
        if let Some(Entry::Page(page)) = self.entries.get(&key) {
            return Ok(page);
        }
        let page = Arc::new(load()?);
        self.entries.insert(key, Entry::Page(page.clone()));
        Ok(page)
    }

    pub(super) fn segment(&self, key: u64, open: impl FnOnce() -> Result<Segment>) -> Result<Arc<Segment>> {
        self.segments.get_or_insert_with(&key, || open().map(Arc::new))
    }

    pub(super) fn close(&self, segment: u64) {
        self.segments.remove(&segment);
    }

    pub(super) fn values(&self, key: u64, load: impl FnOnce() -> Result<ValueSet>) -> Result<Arc<ValueSet>> {
        if let Some(Entry::Values(values)) = self.entries.get(&key) {
            return Ok(values);
        }
        let values = Arc::new(load()?);
        self.entries.insert(key, Entry::Values(values.clone()));
        Ok(values)
    }
}
