//! The store's one writer: it publishes catalogs, and removes what no version needs.
//!
//! A cube changes only by the rename of its catalog, after everything that the catalog names is
//! on disk. Whatever else a failed writer left is removed by the next.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use super::folder::{CATALOG, PIN_PREFIX, SEGMENT_PREFIX, entries, pin_path, read_catalog, segment_path};
use super::{Catalog, SegmentId, StoreFolder};
use crate::error::{Error, ErrorKind, Place, Result};

const LOCK: &str = "LOCK";
const NEXT_CATALOG: &str = "CATALOG.next";

pub struct Writer {
    pub(super) store: StoreFolder,
    _lock: File,
}

impl Writer {
    pub fn lock(store: &StoreFolder) -> Result<Self> {
        fs::create_dir_all(store.path()).at(store.path())?;
        let path = store.path().join(LOCK);
        let lock = File::options().create(true).append(true).open(&path).at(&path)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(error).at(&path),
            Err(TryLockError::WouldBlock) => {
                let message = format!(
                    "another build or drop is writing to {}; try again when it ends",
                    store.path().display()
                );
                return Err(Error::new(ErrorKind::Busy, message));
            }
        }
        let writer = Self { store: store.clone(), _lock: lock };
        writer.reclaim();
        Ok(writer)
    }

    /// A number that this cube has never used, for a version or a segment. It follows the clock, so
    /// that a cube dropped and built again does not repeat itself.
    pub fn next_number(&self, cube: &str) -> Result<u64> {
        let folder = self.store.cube(cube);
        if let Err(error) = read_catalog(&folder)
            && error.kind() != ErrorKind::Damaged
        {
            return Err(error);
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64);
        let used = [numbered(&folder, PIN_PREFIX)?, numbered(&folder, SEGMENT_PREFIX)?].concat();
        Ok(used.into_iter().fold(now, |next, used| next.max(used + 1)))
    }

    pub fn segment_path(&self, cube: &str, id: SegmentId) -> PathBuf {
        segment_path(&self.store.cube(cube), id)
    }

    pub fn publish(&self, catalog: &Catalog) -> Result<()> {
        let folder = self.store.cube(&catalog.name);
        let segments: String = catalog.segments.iter().map(|segment| format!("{}\n", segment.id.0)).collect();
        write_synced(&pin_path(&folder, catalog.version), segments.as_bytes())?;
        write_synced(&folder.join(NEXT_CATALOG), &catalog.encode())?;
        sync_folder(&folder)?;
        sync_folder(self.store.path())?;
        fs::rename(folder.join(NEXT_CATALOG), folder.join(CATALOG)).at(&folder)?;
        sync_folder(&folder)
    }

    pub fn drop_cube(store: &StoreFolder, cube: &str) -> Result<()> {
        if !store.has(cube) {
            return Err(store.missing(cube));
        }
        let (_writer, folder) = (Self::lock(store)?, store.cube(cube));
        fs::remove_file(folder.join(CATALOG)).at(&folder)?;
        sync_folder(&folder)
    }

    /// What cannot be removed now does no harm, and the next writer tries again.
    fn reclaim(&self) {
        for cube in self.store.cube_folders().unwrap_or_default() {
            reclaim(&self.store.cube(&cube)).ok();
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.reclaim();
    }
}

/// Removes the versions that are neither current nor pinned, and the segments of no other.
fn reclaim(cube: &Path) -> Result<()> {
    let current = read_catalog(cube)?;
    let mut needed: Vec<u64> =
        current.iter().flat_map(|catalog| &catalog.segments).map(|segment| segment.id.0).collect();
    for version in numbered(cube, PIN_PREFIX)? {
        if current.as_ref().is_some_and(|catalog| catalog.version == version) {
            continue;
        }
        let path = pin_path(cube, version);
        let pin = File::options().append(true).open(&path)?;
        match pin.try_lock() {
            Ok(()) => fs::remove_file(&path)?,
            Err(_) => {
                needed.extend(fs::read_to_string(&path)?.lines().filter_map(|line| line.parse::<u64>().ok()))
            }
        }
    }
    for segment in numbered(cube, SEGMENT_PREFIX)?.into_iter().filter(|segment| !needed.contains(segment)) {
        fs::remove_dir_all(segment_path(cube, SegmentId(segment)))?;
    }
    fs::remove_file(cube.join(NEXT_CATALOG)).ok();
    if entries(cube)?.is_empty() {
        fs::remove_dir(cube)?;
    }
    Ok(())
}

fn numbered(folder: &Path, prefix: &str) -> Result<Vec<u64>> {
    Ok(entries(folder)?.iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect())
}

pub(super) fn write_synced(path: &Path, bytes: &[u8]) -> Result<()> {
    File::create(path).and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all())).at(path)
}

pub(super) fn sync_folder(path: &Path) -> Result<()> {
    File::open(path).and_then(|folder| folder.sync_all()).at(path)
}
