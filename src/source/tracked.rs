//! A named table, with what a build last saw of it. Its files are listed and opened on first use.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};

use super::Copies;
use super::freshness::{Changes, Fate};
use super::listing::{self, SourceFile};
use super::table::SourceTable;
use crate::error::{Error, Place, Result};
use crate::lookup::loaded;
use crate::model::{Table, name};
use crate::store::{FileRecord, Fingerprint, SourceInfo};

/// How many files a message names.
const MOST_NAMED: usize = 5;

pub struct Source {
    pub name: String,
    /// Its path is empty if it is, or was, given in memory.
    pub table: Table,
    pub folder: PathBuf,
    pub built: Option<SourceInfo>,
    /// Names that its header is likely to hold.
    expected: Vec<String>,
    /// Whether `built` was read under this same definition.
    read_alike: bool,
    changes: OnceLock<Changes>,
    surveyed: OnceLock<Arc<SourceTable>>,
    whole: OnceLock<Arc<SourceTable>>,
    columns: OnceLock<SchemaRef>,
    copies: OnceLock<Arc<Copies>>,
}

/// The names of some files, for a message.
pub fn named<'a>(files: impl IntoIterator<Item = &'a FileRecord>) -> String {
    let names = Vec::from_iter(files.into_iter().map(|file| file.fingerprint.path.as_str()));
    match names.split_at_checked(MOST_NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// A table's columns at its build, in lower case.
pub fn built_schema(built: &SourceInfo) -> Result<SchemaRef> {
    let field = |(column, kind): &(String, String)| Ok(Field::new(name::fold(column), kind.parse()?, true));
    Ok(Arc::new(Schema::new(built.columns.iter().map(field).collect::<Result<Vec<_>>>()?)))
}

impl Source {
    pub fn new(name: &str, table: Table, folder: &Path, expected: Vec<String>) -> Self {
        let (built, changes, surveyed, whole, columns, copies) = Default::default();
        let (name, folder) = (name.to_owned(), folder.to_owned());
        Self {
            name,
            table,
            folder,
            built,
            expected,
            read_alike: false,
            changes,
            surveyed,
            whole,
            columns,
            copies,
        }
    }

    pub fn in_memory(name: &str, batches: Vec<RecordBatch>) -> Result<Self> {
        let table = Arc::new(SourceTable::in_memory(name, batches).within(|| format!("table `{name}`"))?);
        let files = table.files().map(|file| (file.clone(), Fate::New)).collect();
        Ok(Self {
            changes: Changes { files, gone: Vec::new() }.into(),
            surveyed: table.clone().into(),
            whole: table.into(),
            ..Self::new(name, Table::default(), Path::new(""), Vec::new())
        })
    }

    pub fn since(self, built: Option<SourceInfo>, read_alike: bool) -> Self {
        Self { built, read_alike, ..self }
    }

    pub fn is_in_memory(&self) -> bool {
        self.table.path.is_empty()
    }

    pub fn records(&self) -> &[FileRecord] {
        self.built.as_ref().map_or(&[], |built| &built.files)
    }

    fn placed<T>(&self, result: Result<T>) -> Result<T> {
        result.within(|| format!("table `{}`", self.name))
    }

    pub fn changes(&self) -> Result<&Changes> {
        self.placed(loaded(&self.changes, || match self.is_in_memory() {
            true => Ok(Changes::default()),
            false => Changes::between(self.records(), listing::list(&self.folder, &self.table.path)?),
        }))
    }

    /// Whether all that has been learnt of its files still holds.
    pub fn is_current(&self) -> bool {
        let look = |file: &SourceFile| (file.path.clone(), file.fingerprint.bytes, file.fingerprint.modified);
        self.changes.get().filter(|_| !self.is_in_memory()).is_none_or(|changes| {
            listing::list(&self.folder, &self.table.path)
                .is_ok_and(|now| now.iter().map(look).eq(changes.files.iter().map(|(file, _)| look(file))))
        })
    }

    /// Whether none of its files can be found, unless they have only expired from their folder.
    pub fn is_missing(&self) -> Result<bool> {
        let emptied = || self.table.expires && listing::root(&self.folder, &self.table.path).is_dir();
        Ok(self.changes()?.files.is_empty() && (self.built.is_none() || !emptied()))
    }

    /// The files that are gone and whose rows the cube keeps.
    pub fn expired(&self) -> Result<impl Iterator<Item = &FileRecord>> {
        let gone = if self.table.expires { &self.changes()?.gone[..] } else { &[] };
        Ok(gone.iter().map(|&at| &self.records()[at]).filter(|file| file.tally.read > 0))
    }

    /// The first change that alters its rows, in words.
    pub fn difference(&self) -> Result<Option<String>> {
        let changes = self.changes()?;
        let listed = changes.files.iter().find_map(|(file, fate)| match fate {
            Fate::Same(_) | Fate::Returned(_) => None,
            Fate::New => Some(format!("{} is new", file.fingerprint.path)),
            Fate::Changed(_) => Some(format!("{} has changed", file.fingerprint.path)),
        });
        let gone = changes.gone.first().filter(|_| !self.table.expires);
        Ok(listed.or_else(|| gone.map(|&at| format!("{} is gone", self.records()[at].fingerprint.path))))
    }

    /// The table with its types settled. It holds only the files that had to be weighed for that.
    pub fn surveyed(&self) -> Result<&Arc<SourceTable>> {
        let changes = self.changes()?;
        self.placed(loaded(&self.surveyed, || {
            if self.is_in_memory() {
                return Err(Error::invalid("it was given in memory, so only its cube can answer for it"));
            }
            if self.is_missing()? {
                return Err(Error::data(format!("no file matches {}", self.location().display())));
            }
            let changed = changes.files.iter().any(|(_, fate)| matches!(fate, Fate::Changed(_)));
            let expired = self.table.expires && (changed || !changes.gone.is_empty());
            let only_grown = self.read_alike && !changed && (expired || changes.gone.is_empty());
            let earlier =
                self.built.as_ref().filter(|_| only_grown || expired).map(|built| &built.survey[..]);
            let unweighed = changes.files.iter().filter(|(_, fate)| !only_grown || *fate == Fate::New);
            let files = unweighed.map(|(file, _)| file.clone()).collect();
            SourceTable::survey(files, &self.table, &self.location(), &self.expected, earlier).map(Arc::new)
        }))
    }

    /// Its columns, in lower case: as built, unless the files have changed and that matters.
    pub fn columns(&self, as_built: bool) -> Result<SchemaRef> {
        let columns = || match &self.built {
            Some(built) if as_built || self.is_missing()? || self.difference()?.is_none() => {
                built_schema(built)
            }
            _ => {
                let fields = self.surveyed()?.schema().fields().iter();
                let folded = fields.map(|field| Field::clone(field).with_name(name::fold(field.name())));
                Ok(Arc::new(Schema::new(Vec::from_iter(folded))))
            }
        };
        loaded(&self.columns, columns).cloned()
    }

    /// Whether the two read their files in the same way. That they are the same files, a build has checked;
    /// of two tables given in memory nothing is known.
    pub fn agrees_with(&self, other: &Self, as_built: bool) -> bool {
        let alike = self.table.reads_like(&other.table)
            && self.columns(as_built).ok() == other.columns(as_built).ok();
        alike && !self.is_in_memory() && !other.is_in_memory()
    }

    fn location(&self) -> PathBuf {
        self.folder.join(&self.table.path)
    }

    /// The table of these of its listed files.
    pub fn select(&self, files: &[usize]) -> Result<Arc<SourceTable>> {
        let (surveyed, listed) = (self.surveyed()?, &self.changes()?.files);
        let files = files.iter().map(|&at| &listed[at].0);
        if files.clone().map(|file| &file.path).eq(surveyed.files().map(|file| &file.path)) {
            return Ok(surveyed.clone());
        }
        self.placed(surveyed.with_files(files.cloned().collect(), &self.table).map(Arc::new))
    }

    /// The table of all its files.
    pub fn whole(&self) -> Result<&Arc<SourceTable>> {
        loaded(&self.whole, || self.select(&Vec::from_iter(0..self.changes()?.files.len())))
    }

    /// The dates in its `snapshot` column.
    pub fn copies(&self, column: &str) -> Result<&Arc<Copies>> {
        let table = self.whole()?;
        self.placed(loaded(&self.copies, || Copies::read(table, column).map(Arc::new)))
    }

    /// A listed file's fingerprint, with its hash. Fails if the file has changed since it was listed.
    pub fn sealed(&self, at: usize) -> Result<Fingerprint> {
        let file = &self.changes()?.files[at].0;
        let mut fingerprint = file.fingerprint.clone();
        if fingerprint.hash.is_none() && !self.is_in_memory() {
            fingerprint.hash = Some(file.content_hash()?);
            file.check_unchanged()?;
        }
        Ok(fingerprint)
    }
}
