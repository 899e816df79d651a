//! The tables and cubes that SQL can name at one moment, and whether their files have changed.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use datafusion::logical_expr::Expr;

use super::cube_model::CubeModel;
use super::current::Cube;
use crate::build::sources_as_built;
use crate::error::{Error, ErrorKind, Result};
use crate::lookup::{Reader, loaded};
use crate::model::{Definition, Table, name};
use crate::source::Source;
use crate::store::{FileRecord, StoreFolder};

/// What SQL needs of a store.
pub trait Cubes: Send + Sync {
    fn folder(&self) -> &StoreFolder;
    fn reader(&self, cube: &str) -> Result<Arc<Reader>>;
    fn build(&self, definition: &Definition) -> Result<()>;
    /// Grows whenever this process changes the store.
    fn generation(&self) -> u64;
}

pub struct Tables {
    pub cubes: Vec<Arc<Cube>>,
    pub sources: Vec<Arc<Source>>,
    /// For each cube, the expired files of each cube that it never read.
    lacking: OnceLock<Vec<Vec<Vec<FileRecord>>>>,
}

/// A table's paths, spelled alike if they lead to the same places.
fn locations(folder: &Path, table: &Table) -> Result<BTreeSet<String>> {
    let resolved = |path: &Path| {
        let path = Path::new(".").join(folder).join(path);
        let real = path
            .ancestors()
            .find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
        Ok(real.unwrap_or(path).components().collect())
    };
    Ok(table.clone().moved(resolved)?.paths().map(|path| path.trim_end_matches('/').to_owned()).collect())
}

/// The tables that CREATE TABLE made.
fn registered(store: &StoreFolder) -> Result<Vec<Arc<Source>>> {
    let source = |(name, table): (String, Table)| {
        Arc::new(Source::new(&name::fold(&name), table, store.path(), Vec::new()))
    };
    Ok(store.tables()?.into_iter().map(source).collect())
}

impl Tables {
    /// `earlier` lends the cubes that have not been built again since, and what still holds of their files.
    pub fn load(store: &dyn Cubes, earlier: Option<&Self>) -> Result<Self> {
        let mut cubes = Vec::new();
        for name in store.folder().cubes()? {
            let reader = match store.reader(&name) {
                Err(dropped) if dropped.kind() == ErrorKind::NotFound => continue,
                reader => reader?,
            };
            let version = reader.catalog().version;
            let known = earlier
                .into_iter()
                .flat_map(|earlier| &earlier.cubes)
                .find(|cube| cube.model.reader.catalog().version == version);
            let model =
                known.map_or_else(|| CubeModel::new(reader).map(Arc::new), |cube| Ok(cube.model.clone()))?;
            let anew = || {
                Arc::new(Cube::new(model.clone(), sources_as_built(&model.reader.version, &model.definition)))
            };
            cubes.push(
                known
                    .filter(|cube| cube.sources.iter().all(|source| source.is_current()))
                    .cloned()
                    .unwrap_or_else(anew),
            );
        }
        // The newest build knows best what a table's files look like.
        cubes.sort_by_key(|cube| std::cmp::Reverse(cube.model.reader.catalog().version));
        let registered = registered(store.folder())?;
        Ok(Self {
            sources: cubes.iter().flat_map(|cube| cube.sources.clone()).chain(registered).collect(),
            cubes,
            lacking: OnceLock::new(),
        })
    }

    /// Fails if the conditions admit rows that only other cubes have, from files that have expired.
    pub fn check_complete(&self, cube: usize, conditions: &[Expr]) -> Result<()> {
        let each = |own: &Arc<Cube>| self.cubes.iter().map(|other| own.lacks(other)).collect();
        let lacking = &loaded(&self.lacking, || self.cubes.iter().map(each).collect())?[cube];
        let mut lacked = self.cubes.iter().zip(lacking).filter(|(_, files)| !files.is_empty());
        let names = lacked.find_map(|(owner, files)| {
            self.cubes[cube].files_within(conditions, &owner.model, files.iter().collect())
        });
        names.map_or(Ok(()), |names| Err(Error::data(format!("it lacks the rows of the expired {names}"))))
    }

    pub fn has_same_cubes(&self, other: &Self) -> bool {
        self.cubes
            .iter()
            .map(|cube| Arc::as_ptr(&cube.model))
            .eq(other.cubes.iter().map(|cube| Arc::as_ptr(&cube.model)))
    }

    /// Whether, with the same cubes, nothing has happened to their files between the two.
    pub fn has_same_files(&self, other: &Self) -> bool {
        self.cubes.iter().map(Arc::as_ptr).eq(other.cubes.iter().map(Arc::as_ptr))
    }

    /// Whether the store's cubes are other than these. It looks at no source file.
    pub fn is_behind(&self, store: &dyn Cubes) -> Result<bool> {
        let names = store.folder().cubes()?;
        let is_ours = |name: &String| {
            let ours = self.cube(name).map(|cube| cube.model.reader.catalog().version);
            store.reader(name).ok().map(|reader| reader.catalog().version) == ours
        };
        Ok(names.len() < self.cubes.len() || !names.iter().all(is_ours))
    }

    pub fn source(&self, table: &str) -> Option<&Arc<Source>> {
        self.sources
            .iter()
            .find(|source| source.name.strip_prefix("default.").unwrap_or(&source.name) == table)
    }

    pub fn cube(&self, cube: &str) -> Option<&Arc<Cube>> {
        self.cubes.iter().find(|known| name::same(&known.model.definition.name, cube))
    }

    pub fn unknown(&self, table: &str) -> Error {
        let mut names: Vec<&str> = self.sources.iter().map(|source| source.name.as_str()).collect();
        names.extend(self.cubes.iter().map(|cube| cube.model.definition.name.as_str()));
        names.sort_unstable();
        names.dedup();
        name::unknown("table", table, names)
    }
}

/// A store's cubes share their tables' names, so one name cannot mean two sets of files.
pub fn check_table_names(store: &StoreFolder, definition: &Definition) -> Result<()> {
    let mut known = registered(store)?;
    for other in store.cubes()?.iter().filter(|other| !name::same(other, &definition.name)) {
        // A damaged cube has no say.
        let Ok(version) = store.pin(other) else { continue };
        known.extend(sources_as_built(&version, &Definition::parse(&version.catalog.definition)?));
    }
    for (name, table) in &definition.tables {
        let ours = locations(&definition.folder, table)?;
        for other in known.iter().filter(|other| name::same(&other.name, name) && !other.is_in_memory()) {
            let theirs = locations(&other.folder, &other.table)?;
            if theirs != ours {
                return Err(Error::invalid(format!(
                    "table `{name}` already means {} in this store; give this one another name, or drop what uses that one",
                    Vec::from_iter(theirs).join(" and ")
                )));
            }
        }
    }
    Ok(())
}
