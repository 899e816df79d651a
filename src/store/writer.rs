//! The store's one writer: it publishes catalogs, and removes what no version needs.
//!
//! A cube changes only by the rename of its catalog, after everything that the catalog names is
//! on disk. Whatever else a failed writer left is removed by the next.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::folder::{
    BLOB_PREFIX, CATALOG, Locked, PIN_PREFIX, SEGMENT_PREFIX, blob_name, entries, pin_path, read_catalog,
    segment_name,
};
use super::sealed::{self, sync, write_synced};
use super::{BlobId, Catalog, Draft, SegmentId, StoreFolder};
use crate::error::{Error, ErrorKind, Place, Result};

const LOCK: &str = "LOCK";
const REPLICA: &str = "REPLICA";
const NEXT_CATALOG: &str = "CATALOG.next";

pub struct Writer {
    pub store: StoreFolder,
    /// The folders whose catalogs wait to be renamed, while that is put off.
    staged: Mutex<Option<Vec<PathBuf>>>,
    _lock: Locked,
}

impl Writer {
    pub fn lock(store: &StoreFolder) -> Result<Self> {
        let (writer, mark) = (Self::acquire(store)?, store.path().join(REPLICA));
        match mark.exists() {
            false => Ok(writer),
            true => Err(Error::invalid(format!(
                "the store is a replica, and its next fetch would undo this; to make it a store of its own, delete {}",
                mark.display()
            ))),
        }
    }

    /// The writer of a store that is, or now becomes, a replica.
    pub fn of_replica(store: &StoreFolder) -> Result<Self> {
        let (writer, mark) = (Self::acquire(store)?, store.path().join(REPLICA));
        if !mark.exists() {
            if let Some(cube) = store.cubes()?.first() {
                return Err(Error::invalid(format!(
                    "the store {} has the cube `{cube}` of its own, which a replica would lose; name another with --store",
                    store.path().display()
                )));
            }
            write_synced(&mark, b"")?;
        }
        Ok(writer)
    }

    fn acquire(store: &StoreFolder) -> Result<Self> {
        fs::create_dir_all(store.path()).at(store.path())?;
        let path = store.path().join(LOCK);
        let lock = File::options().create(true).append(true).open(&path).at(&path)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(error).at(&path),
            Err(TryLockError::WouldBlock) => {
                let message = format!(
                    "another build, merge, restore or drop is writing to {}; try again when it ends",
                    store.path().display()
                );
                return Err(Error::new(ErrorKind::Busy, message));
            }
        }
        let writer = Self { store: store.clone(), staged: Mutex::default(), _lock: Locked(lock) };
        writer.reclaim();
        Ok(writer)
    }

    /// Starts a new version of a cube.
    pub fn draft(&self, cube: &str) -> Result<Draft> {
        let folder = self.store.cube(cube);
        fs::create_dir_all(&folder).at(&folder)?;
        let used = [PIN_PREFIX, SEGMENT_PREFIX, BLOB_PREFIX].map(|prefix| numbered(&folder, prefix));
        Ok(Draft::new(folder, used.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten()))
    }

    pub fn publish(&self, draft: &Draft, mut catalog: Catalog) -> Result<()> {
        let folder = &draft.folder;
        catalog.version = draft.number();
        sealed::write(&folder.join(NEXT_CATALOG), &catalog)?;
        let pin = pin_path(folder, catalog.version);
        write_synced(
            &pin,
            String::from_iter(catalog.parts().iter().map(|part| format!("{part}\n"))).as_bytes(),
        )?;
        sync(folder)?;
        sync(self.store.path())?;
        match &mut *self.staged.lock() {
            Some(staged) => staged.push(folder.clone()),
            None => commit(folder)?,
        }
        Ok(())
    }

    /// Nothing that `work` publishes is visible unless all of it succeeds.
    pub fn together<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        *self.staged.lock() = Some(Vec::new());
        let (outcome, staged) = (work(), self.staged.lock().take());
        outcome.and_then(|done| staged.iter().flatten().try_for_each(|folder| commit(folder)).map(|()| done))
    }

    pub fn drop_cube(&self, cube: &str) -> Result<()> {
        let folder = self.store.cube(cube);
        fs::remove_file(folder.join(CATALOG)).at(&folder)?;
        fs::remove_file(self.store.estimate_path(cube)).ok();
        sync(&folder)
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

fn commit(folder: &Path) -> Result<()> {
    fs::rename(folder.join(NEXT_CATALOG), folder.join(CATALOG)).at(folder)?;
    sync(folder)
}

/// Removes the versions that are neither current nor pinned, and the parts of no other.
fn reclaim(cube: &Path) -> Result<()> {
    let current = read_catalog(cube)?;
    let mut others = numbered(cube, PIN_PREFIX)?;
    others.retain(|&version| current.as_ref().is_none_or(|catalog| catalog.version != version));
    if !others.is_empty() {
        // Until the rename that replaced a version is durable, a power cut could bring it back.
        sync(cube)?;
    }
    let mut needed: HashSet<u64> = current.into_iter().flat_map(Catalog::parts).collect();
    for path in others.into_iter().map(|version| pin_path(cube, version)) {
        let pin = File::options().append(true).open(&path)?;
        match pin.try_lock() {
            Ok(()) => fs::remove_file(&path)?,
            Err(_) => {
                needed.extend(fs::read_to_string(&path)?.lines().filter_map(|line| line.parse::<u64>().ok()))
            }
        }
    }
    for segment in numbered(cube, SEGMENT_PREFIX)?.into_iter().filter(|segment| !needed.contains(segment)) {
        fs::remove_dir_all(cube.join(segment_name(SegmentId(segment))))?;
    }
    for blob in numbered(cube, BLOB_PREFIX)?.into_iter().filter(|blob| !needed.contains(blob)) {
        fs::remove_file(cube.join(blob_name(BlobId(blob))))?;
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
