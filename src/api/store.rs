//! A folder of cubes.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::Cube;
use crate::build::{self, BuildOptions, BuildReport};
use crate::error::Result;
use crate::lookup::{Cache, Reader};
use crate::model::{Definition, name};
use crate::sql::{self, Cubes, Session};
use crate::store::{StoreFolder, Writer};

/// A folder of cubes. Clones share one cache.
///
/// Any number of processes may read a store while one writes to it.
#[derive(Clone)]
pub struct Store {
    folder: StoreFolder,
    cache: Arc<Cache>,
    readers: Arc<Mutex<HashMap<String, Arc<Reader>>>>,
    generation: Arc<AtomicU64>,
}

impl Store {
    /// The size of the cache of pages and dictionary blocks, unless another is asked for.
    pub const DEFAULT_CACHE_BYTES: usize = 256 << 20;

    /// Opens a store. This takes no lock and writes nothing, so the folder may be read-only, or
    /// missing until the first build.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::open_with_cache(folder, Self::DEFAULT_CACHE_BYTES)
    }

    /// Opens a store with a cache of this size.
    pub fn open_with_cache(folder: impl AsRef<Path>, cache_bytes: usize) -> Result<Self> {
        Ok(Self {
            folder: StoreFolder::new(folder.as_ref())?,
            cache: Arc::new(Cache::new(cache_bytes)),
            readers: Arc::default(),
            generation: Arc::default(),
        })
    }

    /// The names of its cubes, in lower case and in order.
    pub fn cubes(&self) -> Result<Vec<String>> {
        self.folder.cubes()
    }

    /// A cube as it is now. Later builds and drops do not change what is returned.
    pub fn cube(&self, name: &str) -> Result<Cube> {
        let version = self.folder.pin(name).inspect_err(|_| self.release(name))?;
        let mut readers = self.readers.lock();
        if let Some(reader) = readers
            .get(&name::fold(name))
            .filter(|reader| reader.catalog().version == version.catalog.version)
        {
            return Ok(Cube(reader.clone()));
        }
        let reader = Arc::new(Reader::new(version, self.cache.clone())?);
        readers.insert(name::fold(name), reader.clone());
        Ok(Cube(reader))
    }

    /// Starts a series of SQL statements.
    pub fn session(&self) -> Session {
        Session::new(Arc::new(self.clone()))
    }

    /// Builds a cube, in place of any of its name. If this fails, the store is as it was.
    pub fn build(&self, definition: &Definition) -> Result<BuildReport> {
        self.build_with(definition, &BuildOptions::default())
    }

    /// As [`build`](Self::build), with threads, progress reports or tables in memory.
    pub fn build_with(&self, definition: &Definition, options: &BuildOptions) -> Result<BuildReport> {
        self.release(&definition.name);
        sql::check_table_names(&self.folder, definition)?;
        build::build(&self.folder, definition, options).inspect(|_| self.release(&definition.name))
    }

    /// Removes a cube. Its files stay until no reader has them, and the next writer removes them then.
    pub fn drop_cube(&self, name: &str) -> Result<()> {
        self.release(name);
        Writer::drop_cube(&self.folder, name).inspect(|()| self.release(name))
    }

    /// Lets go of a cube's version, so that its files can be removed.
    fn release(&self, name: &str) {
        self.readers.lock().remove(&name::fold(name));
        self.generation.fetch_add(1, Ordering::Relaxed);
    }
}

impl Cubes for Store {
    fn folder(&self) -> &StoreFolder {
        &self.folder
    }

    fn reader(&self, cube: &str) -> Result<Arc<Reader>> {
        self.cube(cube).map(|cube| cube.0)
    }

    fn build(&self, definition: &Definition) -> Result<()> {
        Self::build(self, definition).map(drop)
    }

    fn generation(&self) -> u64 {
        self.generation.load(Ordering::Relaxed)
    }
}
