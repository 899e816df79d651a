//! Where a store keeps its files, and how a reader pins the version that it uses.

use std::fs::{self, File};
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use super::{Catalog, SegmentId};
use crate::error::{Error, ErrorKind, Place, Result};
use crate::model::name;

const CUBE_SUFFIX: &str = ".cube";
pub(super) const CATALOG: &str = "CATALOG";
pub(super) const PIN_PREFIX: &str = "version-";
pub(super) const SEGMENT_PREFIX: &str = "segment-";

#[derive(Clone, Debug)]
pub struct StoreFolder(PathBuf);

/// A catalog whose segments stay on disk for as long as this lives.
#[derive(Debug)]
pub struct Version {
    pub catalog: Catalog,
    folder: PathBuf,
    _pin: File,
}

impl Version {
    pub fn segment_path(&self, id: SegmentId) -> PathBuf {
        segment_path(&self.folder, id)
    }
}

pub(super) fn segment_path(cube: &Path, id: SegmentId) -> PathBuf {
    cube.join(format!("{SEGMENT_PREFIX}{}", id.0))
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
    match fs::read(&path) {
        Err(error) if error.kind() == NotFound => Ok(None),
        bytes => Catalog::decode(&bytes.at(&path)?).map(Some).at(&path),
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

    pub(super) fn missing(&self, cube: &str) -> Error {
        let names = self.cubes().unwrap_or_default();
        let hint = match names[..] {
            [] => "it has no cubes; build one, or name another store".to_owned(),
            _ => name::suggestion(cube, names.iter().map(String::as_str)),
        };
        Error::new(ErrorKind::NotFound, format!("no cube `{cube}` in the store {}; {hint}", self.0.display()))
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
                Ok(pin) if path.exists() => return Ok(Version { catalog, folder, _pin: pin }),
                Err(error) if error.kind() != NotFound => return Err(error).at(&path),
                _ if unpinnable.replace(catalog.version) == Some(catalog.version) => {
                    return Err(Error::damaged(format!("{} is missing, so the cube", path.display())));
                }
                _ => {}
            }
        }
    }
}
