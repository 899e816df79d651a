//! A segment's RocksDB database, opened read-only.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::path::Path;

use rocksdb::{BlockBasedOptions, Cache, DB, DBRawIterator, Options, ReadOptions};

use super::exit::unless_exiting;
use crate::error::{Error, ErrorKind, Place, Result};

/// A limit also makes RocksDB open files on first use rather than all at once.
const MAX_OPEN_FILES: i32 = 64;

/// RocksDB's cache of blocks, shared by a store's segments.
#[derive(Clone)]
pub struct BlockCache(Cache);

impl BlockCache {
    pub fn new(bytes: usize) -> Self {
        Self(Cache::new_lru_cache(bytes))
    }
}

impl From<rocksdb::Error> for Error {
    fn from(error: rocksdb::Error) -> Self {
        match error.kind() {
            rocksdb::ErrorKind::Corruption | rocksdb::ErrorKind::NotFound => {
                Self::damaged(format!("{error}; so the segment"))
            }
            _ if error.as_ref().contains("No such file") => Self::damaged(format!("{error}; so the segment")),
            _ => Self::new(ErrorKind::Io, error),
        }
    }
}

pub struct Segment {
    db: ManuallyDrop<DB>,
    uncached: ReadOptions,
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: nothing uses the field after this.
        unless_exiting(|| unsafe { ManuallyDrop::drop(&mut self.db) });
    }
}

impl Segment {
    /// Fails unless its SST files come to `bytes`, since RocksDB takes a manifest that was cut short
    /// for one that has fewer files.
    pub fn open(path: &Path, bytes: u64, cache: &BlockCache) -> Result<Self> {
        let (mut options, mut table) = (Options::default(), BlockBasedOptions::default());
        table.set_block_cache(&cache.0);
        options.set_block_based_table_factory(&table);
        options.set_max_open_files(MAX_OPEN_FILES);
        options.set_table_cache_num_shard_bits(2);
        options.set_max_file_opening_threads(1);
        options.set_skip_stats_update_on_db_open(true);
        options.set_stats_dump_period_sec(0);
        options.set_stats_persist_period_sec(0);
        let mut uncached = ReadOptions::default();
        uncached.fill_cache(false);
        let db = unless_exiting(|| DB::open_for_read_only(&options, path, false));
        let segment = Self { db: ManuallyDrop::new(db.ok_or_else(Error::cancelled)?.at(path)?), uncached };
        if segment.db.live_files()?.iter().map(|file| file.size as u64).sum::<u64>() != bytes {
            return Err(Error::damaged(format!("{} lacks a file, so it", path.display())));
        }
        Ok(segment)
    }

    /// Reads every block, which checks it against its checksum.
    pub fn check(&self) -> Result<()> {
        let mut uncached = ReadOptions::default();
        uncached.fill_cache(false);
        let mut keys = self.db.raw_iterator_opt(uncached);
        keys.seek_to_first();
        while keys.valid() {
            keys.next();
        }
        keys.status().at(self.db.path())
    }

    /// The value of a key that the catalog or an index says is there. The caller caches it.
    pub fn get(&self, key: &[u8]) -> Result<impl Deref<Target = [u8]> + use<'_>> {
        let value = self.db.get_pinned_opt(key, &self.uncached)?;
        value.ok_or_else(|| Error::damaged(format!("{} lacks a key, so it", self.db.path().display())))
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor(self.db.raw_iterator())
    }
}

/// Moves forward through a segment's keys.
pub struct Cursor<'a>(DBRawIterator<'a>);

impl Cursor<'_> {
    /// The first key that is not below `target`, with its value.
    pub fn seek(&mut self, target: &[u8]) -> Result<Option<(&[u8], &[u8])>> {
        // A step costs far less than a seek, and in a range it is enough.
        if self.0.key().is_some_and(|key| key < target) {
            self.0.next();
        }
        if self.0.key().is_none_or(|key| key < target) {
            self.0.status()?;
            self.0.seek(target);
            self.0.status()?;
        }
        Ok(self.0.item())
    }
}
