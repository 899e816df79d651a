//! The segments and blobs of a version that is not yet published.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::Serialize;
use tempfile::TempDir;

use super::folder::{blob_name, entries, segment_name};
use super::{BlobId, Catalog, SegmentId, SegmentWriter, Version, sealed};
use crate::error::{Place, Result};
use crate::model::Compression;

pub struct Draft {
    pub(super) folder: PathBuf,
    next: AtomicU64,
    scratch: Option<Arc<TempDir>>,
}

impl Draft {
    /// Its numbers are above `used`. They follow the clock, so that a cube dropped and built again
    /// does not repeat itself.
    pub(super) fn new(folder: PathBuf, used: impl Iterator<Item = u64>) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64);
        Self { folder, next: used.fold(now, |next, used| next.max(used + 1)).into(), scratch: None }
    }

    /// One that adds to `version` for a reader's own use, in a temporary folder.
    pub fn beside(version: &Version) -> Result<Self> {
        Self::temporary(version.catalog.version)
    }

    /// One that is never published, whose numbers are above `used`.
    pub fn temporary(used: u64) -> Result<Self> {
        let scratch = Arc::new(tempfile::Builder::new().prefix("cubekv-").tempdir()?);
        let draft = Self::new(scratch.path().to_owned(), [used].into_iter());
        Ok(Self { scratch: Some(scratch), ..draft })
    }

    pub(super) fn number(&self) -> u64 {
        self.next.fetch_add(1, Ordering::Relaxed)
    }

    pub fn segment(&self, compression: Compression) -> Result<(SegmentId, SegmentWriter)> {
        let id = SegmentId(self.number());
        Ok((id, SegmentWriter::create(&self.folder.join(segment_name(id)), compression)?))
    }

    /// Removes one of its own segments.
    pub fn discard(&self, id: SegmentId) -> Result<()> {
        fs::remove_dir_all(self.folder.join(segment_name(id))).at(&self.folder)
    }

    pub fn blob(&self, content: &impl Serialize) -> Result<BlobId> {
        let id = BlobId(self.number());
        sealed::write(&self.folder.join(blob_name(id)), content).map(|()| id)
    }

    /// A file without a name, which vanishes with the process.
    pub fn spill_file(&self) -> Result<File> {
        tempfile::tempfile_in(&self.folder).at(&self.folder)
    }

    /// Lets a catalog of its own parts, and of those of `earlier`, be read unpublished.
    pub fn view(&self, catalog: Catalog, earlier: Option<&Version>) -> Version {
        let (folder, pin) =
            earlier.map_or((&self.folder, None), |version| (&version.folder, version.pin.clone()));
        Version { catalog, folder: folder.clone(), pin, scratch: self.scratch.clone() }
    }

    /// Copies a version's parts, under new numbers, and gives the catalog of the copies.
    pub fn copy(&self, version: &Version) -> Result<Catalog> {
        let copy = |from: &Path, to: &Path| fs::copy(from, to).at(from).and_then(|_| sealed::sync(to));
        let mut catalog = version.catalog.clone();
        for segment in &mut catalog.segments {
            let from = version.segment_path(std::mem::replace(&mut segment.id, SegmentId(self.number())));
            let to = self.folder.join(segment_name(segment.id));
            fs::create_dir(&to).at(&to)?;
            entries(&from)?.iter().try_for_each(|name| copy(&from.join(name), &to.join(name)))?;
            sealed::sync(&to)?;
        }
        for blob in catalog.blobs() {
            let from = version.path(&blob_name(std::mem::replace(blob, BlobId(self.number()))));
            copy(&from, &self.folder.join(blob_name(*blob)))?;
        }
        Ok(catalog)
    }
}
