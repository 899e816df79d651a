//! A folder of cubes.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Cube;
use super::live::OpenCubes;
use crate::build::{self, BuildOptions, BuildReport};
use crate::error::{Error, ErrorKind, Place, Result};
use crate::lookup::{Cache, Reader};
use crate::model::{ColumnType, Definition, Precision, TimeRange, Value, name};
use crate::sql::{self, Cubes, Session};
use crate::store::{LoggedQuery, Logging, StoreFolder, Writer};

/// A writer reads each page once, and each dictionary block a few times.
const WRITER_CACHE_BYTES: usize = 16 << 20;

/// A folder of cubes. Clones share one cache.
///
/// Any number of processes may read a store while one writes to it.
#[derive(Clone)]
pub struct Store {
    open: Arc<OpenCubes>,
    generation: Arc<AtomicU64>,
}

impl Store {
    /// The size of the cache of pages and dictionary blocks, unless another is asked for.
    pub const DEFAULT_CACHE_BYTES: usize = 256 << 20;

    /// Opens a store. This takes no lock, so the folder may be read-only, or missing until the first
    /// build. Reading writes nothing but the [query log](Cube::queries).
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::open_with_cache(folder, Self::DEFAULT_CACHE_BYTES)
    }

    /// Opens a store with a cache of this size.
    pub fn open_with_cache(folder: impl AsRef<Path>, cache_bytes: usize) -> Result<Self> {
        Self::open_as(folder.as_ref(), cache_bytes, true)
    }

    pub(crate) fn open_as(folder: &Path, cache_bytes: usize, skipping: bool) -> Result<Self> {
        Ok(Self {
            open: OpenCubes::new(StoreFolder::new(folder)?, cache_bytes, skipping),
            generation: Arc::default(),
        })
    }

    /// Turns the query log off or on again, for this store and its clones.
    pub fn log_queries(&self, on: bool) {
        self.set_logging(if on { Logging::Shapes } else { Logging::Nothing });
    }

    pub(crate) fn set_logging(&self, logging: Logging) {
        self.flush_log();
        *self.open.log.logging.lock() = logging;
    }

    /// Writes the query log now. That also happens every second, and when the store is dropped.
    pub fn flush_log(&self) {
        self.open.flush_log();
    }

    /// The logged shapes of a cube's queries, the commonest first. They outlive the cube.
    pub fn queries(&self, cube: &str) -> Result<Vec<LoggedQuery>> {
        self.flush_log();
        self.open.log.read(cube)
    }

    /// The names of its cubes, in lower case and in order.
    pub fn cubes(&self) -> Result<Vec<String>> {
        self.folder().cubes()
    }

    /// A cube. It follows this store's builds at once, and those of other processes within a second.
    pub fn cube(&self, name: &str) -> Result<Cube> {
        Ok(Cube::new(self.open.open(name)?, Some(self.open.clone())))
    }

    /// Starts a series of SQL statements.
    pub fn session(&self) -> Session {
        Session::new(Arc::new(self.clone()))
    }

    /// Builds a cube, or brings the one of its name up to date. If this fails, the store is as it was.
    pub fn build(&self, definition: &Definition) -> Result<BuildReport> {
        self.build_with(definition, &BuildOptions::default())
    }

    /// As [`build`](Self::build), with options.
    pub fn build_with(&self, definition: &Definition, options: &BuildOptions) -> Result<BuildReport> {
        let definition = &build::with_metastore(definition, options)?;
        let parts = definition.checked_parts()?;
        let one = |writer: Option<&Writer>, definition: &Definition| {
            sql::check_table_names(self.folder(), definition)?;
            let expires = definition.table(&definition.fact).is_some_and(|table| table.expires);
            let earlier = match self.read_anew(&definition.name) {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                Err(error) if error.kind() == ErrorKind::Damaged && options.is_rebuild() => match expires {
                    true => {
                        return Err(Error::new(
                            error.kind(),
                            format!("{error}; as its table expires, drop it first"),
                        ));
                    }
                    false => None,
                },
                earlier => Some(earlier?),
            };
            build::build(writer, earlier.as_ref(), definition, options)
        };
        let all = |writer: Option<&Writer>| {
            let mut whole = one(writer, definition)?;
            for part in &parts[1..] {
                whole.absorb(&part.fact, one(writer, part).within(|| format!("facts: `{}`", part.fact))?);
            }
            Ok(whole)
        };
        if options.is_dry_run() {
            return all(None);
        }
        self.write(|writer| {
            let (report, mut unused) =
                (writer.together(|| all(Some(writer)))?, self.folder().parts_of(&definition.name)?);
            unused.retain(|own| parts.iter().all(|part| !name::same(&part.name, own)));
            // A part with expired files is the only record of their rows.
            unused.retain(|own| {
                self.cube(own)
                    .and_then(|cube| cube.definition())
                    .is_ok_and(|own| own.table(&own.fact).is_none_or(|table| !table.expires))
            });
            unused.iter().try_for_each(|own| writer.drop_cube(own)).map(|()| report)
        })
    }

    /// Merges a cube's dated segments into one. That of the rows without a time stays apart.
    pub fn merge(&self, cube: &str) -> Result<BuildReport> {
        self.merge_with(cube, &Value::Null, &Value::Null, &BuildOptions::default())
    }

    /// Merges the segments that reach into the time `from` one date or timestamp `until` another.
    /// NULL leaves an end open.
    pub fn merge_with(
        &self,
        cube: &str,
        from: &Value<'_>,
        until: &Value<'_>,
        options: &BuildOptions,
    ) -> Result<BuildReport> {
        let (kind, all) =
            (ColumnType::Timestamp { unit: Precision::Second, zone: None }, TimeRange::before(i64::MAX));
        let second = |time| {
            Result::<_>::Ok(
                kind.floor(time)?.and_then(|(datum, _)| datum.number()).map(|ticks| kind.second(ticks)),
            )
        };
        let within =
            TimeRange { start: second(from)?.unwrap_or(all.start), end: second(until)?.unwrap_or(all.end) };
        self.folder().check_has(cube)?;
        let merge = |writer: Option<&Writer>| build::merge(writer, &self.read_anew(cube)?, within, options);
        if options.is_dry_run() { merge(None) } else { self.write(|writer| merge(Some(writer))) }
    }

    /// Removes a cube. Its files stay until no reader has them, and the next writer removes them then.
    pub fn drop_cube(&self, name: &str) -> Result<()> {
        self.folder().check_has(name)?;
        self.write(|writer| {
            [name.to_owned()]
                .into_iter()
                .chain(self.folder().parts_of(name)?)
                .try_for_each(|own| writer.drop_cube(&own))
        })
    }

    /// A cube's current version, with nothing of it cached.
    pub(super) fn read_anew(&self, cube: &str) -> Result<Reader> {
        Ok(Reader::new(self.folder().pin(cube)?, Arc::new(Cache::new(WRITER_CACHE_BYTES))))
    }

    /// This store's readers move on before the writer goes, so that it can remove what they had.
    pub(super) fn write<T>(&self, work: impl FnOnce(&Writer) -> Result<T>) -> Result<T> {
        self.write_as(Writer::lock(self.folder())?, work)
    }

    pub(super) fn write_as<T>(&self, writer: Writer, work: impl FnOnce(&Writer) -> Result<T>) -> Result<T> {
        let outcome = work(&writer);
        self.open.follow_all();
        self.generation.fetch_add(1, Ordering::Relaxed);
        outcome
    }
}

impl Cubes for Store {
    fn folder(&self) -> &StoreFolder {
        &self.open.folder
    }

    fn reader(&self, cube: &str) -> Result<Arc<Reader>> {
        Ok(self.open.open(cube)?.last())
    }

    fn build(&self, definition: &Definition) -> Result<()> {
        Self::build(self, definition).map(drop)
    }

    fn generation(&self) -> u64 {
        self.generation.load(Ordering::Relaxed)
    }
}
