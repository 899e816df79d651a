//! Writes a segment once: sorted SST files, ingested into a new RocksDB database.

use std::fs;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rocksdb::{
    BlockBasedOptions, DB, DBCompressionType, IngestExternalFileOptions, LogLevel, Options, SstFileWriter,
};

use super::folder::entries;
use super::sealed::{hash_of, sync};
use crate::error::{Place, Result};
use crate::model::Compression;

/// Keys in ascending order, with their values, in one buffer.
#[derive(Default)]
pub struct Entries {
    bytes: Vec<u8>,
    /// Where each key ends, and where its value does.
    ends: Vec<(usize, usize)>,
}

impl Entries {
    pub fn push(&mut self, key: &[u8], value: impl FnOnce(&mut Vec<u8>)) {
        self.bytes.extend(key);
        let key_end = self.bytes.len();
        value(&mut self.bytes);
        self.ends.push((key_end, self.bytes.len()));
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve(bytes);
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let starts = [0].into_iter().chain(self.ends.iter().map(|ends| ends.1));
        starts
            .zip(&self.ends)
            .map(|(start, &(key_end, end))| (&self.bytes[start..key_end], &self.bytes[key_end..end]))
    }
}

pub struct SegmentWriter {
    path: PathBuf,
    options: Options,
    files: Mutex<Vec<PathBuf>>,
}

fn part_path(folder: &Path, number: usize) -> PathBuf {
    folder.join(format!("{number}.part"))
}

impl SegmentWriter {
    pub fn create(path: &Path, compression: Compression) -> Result<Self> {
        fs::create_dir_all(path).at(path)?;
        let (mut options, mut table) = (Options::default(), BlockBasedOptions::default());
        table.disable_cache();
        table.set_index_block_restart_interval(16);
        options.set_block_based_table_factory(&table);
        options.create_if_missing(true);
        options.set_disable_auto_compactions(true);
        options.set_max_open_files(64);
        options.set_max_file_opening_threads(1);
        options.set_stats_dump_period_sec(0);
        options.set_stats_persist_period_sec(0);
        options.set_skip_stats_update_on_db_open(true);
        options.set_log_level(LogLevel::Header);
        options.set_compression_type(match compression {
            Compression::None => DBCompressionType::None,
            Compression::Lz4 => DBCompressionType::Lz4,
            Compression::Zstd => DBCompressionType::Zstd,
        });
        Ok(Self { path: path.to_owned(), options, files: Mutex::default() })
    }

    /// Writes and syncs one SST file. No two files' key ranges may overlap.
    pub fn write(&self, run: &[Entries]) -> Result<()> {
        if run.iter().all(|entries| entries.ends.is_empty()) {
            return Ok(());
        }
        let mut files = self.files.lock();
        let path = part_path(&self.path, files.len());
        files.push(path.clone());
        drop(files);
        let mut file = SstFileWriter::create(&self.options);
        file.open(&path)?;
        run.iter().flat_map(Entries::iter).try_for_each(|(key, value)| file.put(key, value))?;
        Ok(file.finish()?)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Moves its files to a folder, for another writer to adopt. Gives their hashes.
    pub fn hand_over(self, folder: &Path) -> Result<Vec<u64>> {
        let one = |(at, path): (usize, &PathBuf)| {
            let hash = hash_of(path)?;
            fs::rename(path, part_path(folder, at)).at(path).map(|()| hash)
        };
        self.files.lock().iter().enumerate().map(one).collect()
    }

    /// Takes as its first files those that another writer handed over, and that are now in its folder.
    pub fn adopt(&self, hashes: &[u64]) -> Result<()> {
        for (path, &hash) in (0..).map(|at| part_path(&self.path, at)).zip(hashes) {
            if hash_of(&path)? != hash {
                return Err(std::io::Error::other("it did not arrive whole")).at(&path);
            }
            sync(&path)?;
            self.files.lock().push(path);
        }
        Ok(())
    }

    /// Makes the files a database, durably, and returns its size and that of its SST files.
    pub fn finish(self) -> Result<(u64, u64)> {
        let (db, files) = (DB::open(&self.options, &self.path)?, self.files.into_inner());
        if !files.is_empty() {
            let mut ingestion = IngestExternalFileOptions::default();
            ingestion.set_move_files(true);
            db.ingest_external_file_opts(&ingestion, files)?;
        }
        drop(db);
        let mut bytes = (0, 0);
        for name in entries(&self.path)? {
            let path = self.path.join(&name);
            // A read-only open needs no more than these.
            if name == "CURRENT" || name.starts_with("MANIFEST") || name.ends_with(".sst") {
                let len = fs::metadata(&path).at(&path)?.len();
                bytes = (bytes.0 + len, bytes.1 + if name.ends_with(".sst") { len } else { 0 });
            } else {
                fs::remove_file(&path).at(&path)?;
            }
        }
        sync(&self.path)?;
        Ok(bytes)
    }
}
