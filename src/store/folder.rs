//! Where a store keeps its files, and how a reader pins the version that it uses.

use std::fs::{self, File};
use std::io::ErrorKind::NotFound;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::{BlobId, BlockCache, Catalog, Segment, SegmentId, sealed};
use crate::error::{Error, ErrorKind, Place, Result};
use crate::model::{PART_MARK, name};

const CUBE_SUFFIX: &str = ".cube";
pub(super) const CATALOG: &str = "CATALOG";
pub(super) const PIN_PREFIX: &str = "version-";
pub(super) const SEGMENT_PREFIX: &str = "segment-";
pub(super) const BLOB_PREFIX: &str = "blob-";

#[derive(Clone, Debug)]
pub struct StoreFolder(PathBuf);

/// A catalog whose segments stay on disk for as long as this lives.
#[derive(Debug)]
pub struct Version {
    pub catalog: Catalog,
    pub(super) folder: PathBuf,
    pub(super) pin: Option<Arc<Locked>>,
    /// Holds the parts that a reader has added for its own use.
    pub(super) scratch: Option<Arc<TempDir>>,
}

/// A locked file. Closing it would not free the lock while a child process that is starting has a copy.
#[derive(Debug)]
pub(super) struct Locked(pub File);

impl Drop for Locked {
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}

/// Differs whenever a cube's catalog has been replaced or removed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp(Option<[u8; 8]>);

impl Version {
    pub(super) fn path(&self, name: &str) -> PathBuf {
        let own = self.scratch.as_ref().map(|scratch| scratch.path().join(name));
        own.filter(|path| path.exists()).unwrap_or_else(|| self.folder.join(name))
    }

    pub fn segment_path(&self, id: SegmentId) -> PathBuf {
        self.path(&segment_name(id))
    }

    pub fn blob<T: DeserializeOwned>(&self, id: BlobId) -> Result<T> {
        let path = self.path(&blob_name(id));
        sealed::read(&path)?
            .ok_or_else(|| Error::damaged(format!("{} is missing, so the cube", path.display())))
    }

    /// Checks against their checksums the segments and blobs whose file names are `chosen`.
    pub fn check_parts(&self, chosen: &(dyn Fn(&str) -> bool + Sync)) -> Result<()> {
        let (mut catalog, cache) = (self.catalog.clone(), BlockCache::new(0));
        catalog
            .blobs()
            .filter(|blob| chosen(&blob_name(**blob)))
            .try_for_each(|blob| self.blob::<()>(*blob))?;
        let segments = catalog.segments.par_iter().filter(|segment| chosen(&segment_name(segment.id)));
        segments.try_for_each(|segment| {
            Segment::open(&self.segment_path(segment.id), segment.bytes.1, &cache)?.check()
        })
    }

    /// The folder that the definition's paths start from. A store that was moved together with its
    /// sources finds them by the relative path.
    pub fn source_folder(&self) -> PathBuf {
        let [absolute, relative] = self.catalog.folders.each_ref().map(PathBuf::from);
        if absolute.exists() { absolute } else { self.folder.with_file_name("").join(relative) }
    }
}

pub(super) fn segment_name(id: SegmentId) -> String {
    format!("{SEGMENT_PREFIX}{}", id.0)
}

pub(super) fn blob_name(id: BlobId) -> String {
    format!("{BLOB_PREFIX}{}", id.0)
}

pub(super) fn pin_path(cube: &Path, version: u64) -> PathBuf {
    cube.join(format!("{PIN_PREFIX}{version}"))
}

/// The names in a folder, which has none if it is missing.
pub(super) fn entries(folder: &Path) -> Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == NotFound => Ok(Vec::new()),
        listing => listing
            .at(folder)?
            .map(|entry| Ok(entry.at(folder)?.file_name().to_string_lossy().into_owned()))
            .collect(),
    }
}

pub(super) fn read_catalog(cube: &Path) -> Result<Option<Catalog>> {
    let path = cube.join(CATALOG);
    match sealed::read::<Catalog>(&path)? {
        Some(catalog) if !catalog.is_sound() => Err(Error::damaged(path.display())),
        catalog => Ok(catalog),
    }
}

impl StoreFolder {
    /// The folder need not exist until something is written.
    pub fn new(path: &Path) -> Result<Self> {
        if path.is_file() {
            return Err(Error::invalid(format!("{} is a file, and a store is a folder", path.display())));
        }
        Ok(Self(std::path::absolute(path).at(path)?))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn cube(&self, name: &str) -> PathBuf {
        self.0.join(format!("{}{CUBE_SUFFIX}", name::fold(name)))
    }

    /// The names of all cube folders, published or not.
    pub(super) fn cube_folders(&self) -> Result<Vec<String>> {
        let entries = entries(&self.0)?;
        Ok(entries.iter().filter_map(|entry| entry.strip_suffix(CUBE_SUFFIX)).map(str::to_owned).collect())
    }

    pub fn has(&self, cube: &str) -> bool {
        name::fits_cube(cube) && self.cube(cube).join(CATALOG).exists()
    }

    pub fn cubes(&self) -> Result<Vec<String>> {
        let mut names = self.cube_folders()?;
        names.retain(|name| self.has(name));
        names.sort();
        Ok(names)
    }

    /// The cubes of a cube's further fact tables.
    pub fn parts_of(&self, cube: &str) -> Result<Vec<String>> {
        let start = format!("{}{PART_MARK}", name::fold(cube));
        Ok(self.cubes()?.into_iter().filter(|own| own.starts_with(&start)).collect())
    }

    fn missing(&self, cube: &str) -> Error {
        let names = self.cubes().unwrap_or_default();
        let hint = match names[..] {
            [] => "it has no cubes; build one, or name another store".to_owned(),
            _ => name::suggestion(cube, names.iter().map(String::as_str)),
        };
        Error::new(ErrorKind::NotFound, format!("no cube `{cube}` in the store {}; {hint}", self.0.display()))
    }

    pub fn check_has(&self, cube: &str) -> Result<()> {
        self.has(cube).then_some(()).ok_or_else(|| self.missing(cube))
    }

    /// Reads just the catalog's checksum.
    pub fn stamp(&self, cube: &str) -> Stamp {
        let read = |file: File| {
            let mut sum = [0; 8];
            file.read_exact_at(&mut sum, file.metadata()?.len().saturating_sub(8)).map(|()| sum)
        };
        Stamp(
            name::fits_cube(cube)
                .then(|| File::open(self.cube(cube).join(CATALOG)).and_then(read).ok())
                .flatten(),
        )
    }

    /// A definition's folder as a catalog keeps it.
    pub fn folders(&self, definition: &Path) -> Result<[String; 2]> {
        let folder = Path::new(".").join(definition);
        let absolute = folder.canonicalize().or_else(|_| std::path::absolute(folder))?;
        let relative =
            pathdiff::diff_paths(&absolute, self.0.canonicalize()?).unwrap_or_else(|| absolute.clone());
        Ok([absolute, relative].map(|path| path.to_string_lossy().into_owned()))
    }

    /// The cube's current version.
    pub fn pin(&self, cube: &str) -> Result<Version> {
        let (folder, mut unpinnable) = (self.cube(cube), None);
        loop {
            let catalog = if name::fits_cube(cube) { read_catalog(&folder)? } else { None };
            let catalog = catalog.ok_or_else(|| self.missing(cube))?;
            let path = pin_path(&folder, catalog.version);
            match File::open(&path).and_then(|pin| pin.lock_shared().map(|()| pin)) {
                // A writer removes a pin only while it holds it alone.
                Ok(pin) if path.exists() => {
                    return Ok(Version { catalog, folder, pin: Some(Arc::new(Locked(pin))), scratch: None });
                }
                Err(error) if error.kind() != NotFound => return Err(error).at(&path),
                _ if unpinnable.replace(catalog.version) == Some(catalog.version) => {
                    return Err(Error::damaged(format!("{} is missing, so the cube", path.display())));
                }
                _ => {}
            }
        }
    }
}
