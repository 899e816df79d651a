//! The tables and cubes that SQL can name at one moment, and whether their files have changed.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};

use super::cube_model::CubeModel;
use crate::error::{Error, Place, Result};
use crate::lookup::{Reader, loaded};
use crate::model::{Definition, Table, name};
use crate::source::{Change, SourceTable, changes};
use crate::store::{Catalog, SourceInfo, StoreFolder};

/// What SQL needs of a store.
pub trait Cubes: Send + Sync {
    fn folder(&self) -> &StoreFolder;
    fn reader(&self, cube: &str) -> Result<Arc<Reader>>;
    fn build(&self, definition: &Definition) -> Result<()>;
    /// Grows whenever this process changes the store.
    fn generation(&self) -> u64;
}

pub struct Tables {
    pub cubes: Vec<Cube>,
    pub sources: Vec<Arc<Source>>,
}

pub struct Cube {
    pub model: Arc<CubeModel>,
    /// Its tables, each with what the build saw of it.
    pub sources: Vec<Arc<Source>>,
}

pub struct Source {
    pub name: String,
    pub table: Table,
    pub folder: PathBuf,
    expected: Vec<String>,
    built: Option<SourceInfo>,
    change: OnceLock<Change>,
    opened: OnceLock<Arc<SourceTable>>,
    schema: OnceLock<SchemaRef>,
}

impl Source {
    fn new(
        name: &str,
        table: Table,
        folder: &Path,
        expected: Vec<String>,
        built: Option<SourceInfo>,
    ) -> Arc<Self> {
        let (change, opened, schema) = Default::default();
        Arc::new(Self {
            name: name::fold(name),
            table,
            folder: folder.to_owned(),
            expected,
            built,
            change,
            opened,
            schema,
        })
    }

    /// How its files differ from those that its cube was built from.
    pub fn change(&self) -> Result<&Change> {
        loaded(&self.change, || {
            changes(&self.folder, &self.table.path, self.built.as_ref().map_or(&[], |built| &built.files))
        })
    }

    pub fn open(&self) -> Result<&Arc<SourceTable>> {
        let open = || match self.table.path.as_str() {
            "" => Err(Error::invalid("it was given in memory, so only its cube can answer for it")),
            _ => SourceTable::open(&self.table, &self.folder, &self.expected).map(Arc::new),
        };
        loaded(&self.opened, open).within(|| format!("table `{}`", self.name))
    }

    /// Its columns, in lower case: as built, unless the files have changed and that matters.
    pub fn schema(&self, as_built: bool) -> Result<SchemaRef> {
        let schema = || match &self.built {
            Some(built) if as_built || !matches!(self.change()?, Change::Differs(_)) => built_schema(built),
            _ => {
                let fields = self.open()?.schema().fields().iter();
                Ok(Arc::new(Schema::new(Vec::from_iter(
                    fields.map(|field| Field::clone(field).with_name(name::fold(field.name()))),
                ))))
            }
        };
        loaded(&self.schema, schema).cloned()
    }

    /// Whether the two read their files in the same way. That they are the same files, a build has checked;
    /// of two tables given in memory nothing is known.
    pub fn agrees_with(&self, other: &Self, as_built: bool) -> bool {
        let options = |source: &Self| {
            (Table { path: String::new(), ..source.table.clone() }, source.schema(as_built).ok())
        };
        options(self) == options(other) && !self.table.path.is_empty() && !other.table.path.is_empty()
    }
}

fn location(folder: &Path, table: &Table) -> PathBuf {
    let path = Path::new(".").join(folder).join(&table.path);
    let resolved = path
        .ancestors()
        .find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
    resolved.unwrap_or(path).components().collect()
}

pub fn built_schema(built: &SourceInfo) -> Result<SchemaRef> {
    let field = |(column, kind): &(String, String)| Ok(Field::new(name::fold(column), kind.parse()?, true));
    Ok(Arc::new(Schema::new(built.columns.iter().map(field).collect::<Result<Vec<_>>>()?)))
}

fn sources_of(catalog: &Catalog, definition: &Definition, store: &StoreFolder) -> Vec<Arc<Source>> {
    // A store that was moved together with its sources finds them by the relative path.
    let [absolute, relative] = &catalog.folders;
    let folder = if Path::new(absolute).exists() { absolute.into() } else { store.path().join(relative) };
    let expected = crate::build::expected_names(definition);
    let source = |built: &SourceInfo| {
        let in_memory = built.files.iter().all(|file| file.path.is_empty());
        let listed = definition.tables.iter().find(|(name, _)| !in_memory && name::same(name, &built.table));
        Source::new(
            &built.table,
            listed.map(|(_, table)| table.clone()).unwrap_or_default(),
            &folder,
            expected.clone(),
            Some(built.clone()),
        )
    };
    catalog.sources.iter().map(source).collect()
}

/// The tables that CREATE TABLE made.
fn registered(store: &StoreFolder) -> Result<Vec<Arc<Source>>> {
    let source = |(name, table): (String, Table)| Source::new(&name, table, store.path(), Vec::new(), None);
    Ok(store.tables()?.into_iter().map(source).collect())
}

impl Tables {
    /// `earlier` lends the cubes that have not been built again since.
    pub fn load(store: &dyn Cubes, earlier: Option<&Self>) -> Result<Self> {
        let mut cubes = Vec::new();
        for name in store.folder().cubes()? {
            let reader = store.reader(&name)?;
            let version = reader.catalog().version;
            let known = earlier
                .into_iter()
                .flat_map(|earlier| &earlier.cubes)
                .find(|cube| cube.model.reader.catalog().version == version);
            let model =
                known.map_or_else(|| CubeModel::new(reader).map(Arc::new), |cube| Ok(cube.model.clone()))?;
            cubes.push(Cube {
                sources: sources_of(model.reader.catalog(), &model.definition, store.folder()),
                model,
            });
        }
        // The newest build knows best what a table's files look like.
        cubes.sort_by_key(|cube| std::cmp::Reverse(cube.model.reader.catalog().version));
        let registered = registered(store.folder())?;
        Ok(Self {
            sources: cubes.iter().flat_map(|cube| cube.sources.clone()).chain(registered).collect(),
            cubes,
        })
    }

    pub fn has_same_cubes(&self, other: &Self) -> bool {
        self.cubes
            .iter()
            .map(|cube| Arc::as_ptr(&cube.model))
            .eq(other.cubes.iter().map(|cube| Arc::as_ptr(&cube.model)))
    }

    pub fn source(&self, table: &str) -> Option<&Arc<Source>> {
        self.sources
            .iter()
            .find(|source| source.name.strip_prefix("default.").unwrap_or(&source.name) == table)
    }

    pub fn cube(&self, cube: &str) -> Option<&Cube> {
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
        known.extend(sources_of(&version.catalog, &Definition::parse(&version.catalog.definition)?, store));
    }
    for (name, table) in &definition.tables {
        let ours = location(&definition.folder, table);
        let theirs =
            known.iter().filter(|other| name::same(&other.name, name) && !other.table.path.is_empty());
        if let Some(theirs) =
            theirs.map(|other| location(&other.folder, &other.table)).find(|theirs| *theirs != ours)
        {
            return Err(Error::invalid(format!(
                "table `{name}` already means {} in this store; give this one another name, or drop what uses that one",
                theirs.display()
            )));
        }
    }
    Ok(())
}
