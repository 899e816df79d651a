//! A named table, with what a build last saw of it. Its files are listed and opened on first use.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};

use super::file::{SourceFile, Whence};
use super::freshness::{Changes, Fate};
use super::listing;
use super::table::SourceTable;
use super::{Copies, Survey};
use crate::codec::record;
use crate::error::{Error, Place, Result};
use crate::lookup::loaded;
use crate::model::{Reach, Table, name};
use crate::remote::Cluster;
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
    cluster: Option<Arc<Cluster>>,
    changes: OnceLock<Changes>,
    surveyed: OnceLock<Arc<SourceTable>>,
    whole: OnceLock<Arc<SourceTable>>,
    columns: OnceLock<SchemaRef>,
    copies: OnceLock<Arc<Copies>>,
}

type Surveyor<'a> = &'a dyn Fn(Vec<SourceFile>) -> Result<(Vec<SourceFile>, Vec<Survey>)>;

pub fn needs_spark(path: &str) -> Error {
    Error::invalid(format!(
        "only Spark can read {path}; build the cube with `spark-submit tools/spark/build.py`"
    ))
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
            cluster: None,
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

    /// Lets it list and fetch what only Spark can.
    pub fn through(self, cluster: Option<Arc<Cluster>>) -> Self {
        Self { cluster, ..self }
    }

    /// The same table, with files that another process has listed, and perhaps surveyed.
    pub fn given(&self, files: Vec<SourceFile>, given: Option<Survey>) -> Result<Self> {
        let files = files.into_iter().map(|file| (file, Fate::New)).collect();
        let survey =
            |all| SourceTable::survey(Vec::new(), &self.table, &self.location(), &self.expected, all);
        let surveyed =
            given.map(survey).transpose()?.map_or_else(OnceLock::new, |table| Arc::new(table).into());
        Ok(Self {
            changes: Changes { files, gone: Vec::new() }.into(),
            surveyed,
            ..Self::new(&self.name, self.table.clone(), &self.folder, self.expected.clone())
        })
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

    fn list(&self) -> Result<Vec<SourceFile>> {
        listing::list(&self.folder, &self.table, self.cluster.as_ref(), self.records())
    }

    pub fn changes(&self) -> Result<&Changes> {
        self.placed(loaded(&self.changes, || match self.is_in_memory() {
            true => Ok(Changes::default()),
            false => Changes::between(self.records(), self.list()?),
        }))
    }

    /// Whether all that has been learnt of its files still holds.
    pub fn is_current(&self) -> bool {
        fn look(file: &SourceFile) -> (&std::ffi::OsStr, u64, i128) {
            (file.path.as_os_str(), file.fingerprint.bytes, file.fingerprint.stamp)
        }
        self.changes.get().filter(|_| !self.is_in_memory()).is_none_or(|changes| {
            self.list()
                .is_ok_and(|now| now.iter().map(look).eq(changes.files.iter().map(|(file, _)| look(file))))
        })
    }

    /// Whether none of its files can be found, unless they have only expired from their folder.
    pub fn is_missing(&self) -> Result<bool> {
        let emptied =
            || self.table.expires && self.table.paths().any(|path| listing::has_root(&self.folder, path));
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
        self.surveyed_by(&|files| Ok((files, Vec::new())))
    }

    /// The same, where `elsewhere` may weigh the files. It gives back those that it leaves.
    pub fn surveyed_by(&self, elsewhere: Surveyor<'_>) -> Result<&Arc<SourceTable>> {
        let changes = self.changes()?;
        self.placed(loaded(&self.surveyed, || {
            if self.is_in_memory() {
                return Err(Error::invalid("it was given in memory, so only its cube can answer for it"));
            }
            if let (Some(path), None) = (self.table.spark_path(), &self.cluster)
                && self.built.is_none()
            {
                return Err(needs_spark(path));
            }
            if self.is_missing()? {
                return Err(Error::data(format!("no file matches {}", self.location().display())));
            }
            let changed = changes.files.iter().any(|(_, fate)| matches!(fate, Fate::Changed(_)));
            let expired = self.table.expires && (changed || !changes.gone.is_empty());
            let only_grown = self.read_alike && !changed && (expired || changes.gone.is_empty());
            let mut earlier = Survey::default();
            if let Some(built) = self.built.as_ref().filter(|_| only_grown || expired) {
                earlier.findings =
                    record::read_trusted(&built.survey).ok_or_else(|| Error::damaged("a survey"))?;
            }
            let unweighed = changes.files.iter().filter(|(_, fate)| !only_grown || *fate == Fate::New);
            let (files, weighed) = elsewhere(unweighed.map(|(file, _)| file.clone()).collect())?;
            weighed.into_iter().for_each(|more| earlier.absorb(more));
            SourceTable::survey(files, &self.table, &self.location(), &self.expected, earlier).map(Arc::new)
        }))
    }

    /// What its listed files alone say of its types.
    pub fn weigh(&self) -> Result<Survey> {
        let files = self.changes()?.files.iter().map(|(file, _)| file.clone()).collect();
        SourceTable::weigh(files, &self.table, &self.expected)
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
        match Reach::of(&self.table.path) {
            Reach::Disk => self.folder.join(&self.table.path),
            _ => self.table.path.clone().into(),
        }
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
        // A hash costs a second download, and is needed only to know a file that has moved.
        let may_move = self.table.expires || !self.table.also.is_empty();
        let wanted = may_move || !matches!(file.whence, Whence::Object { .. });
        if fingerprint.hash.is_none() && !self.is_in_memory() && wanted {
            fingerprint.hash = Some(file.content_hash()?);
            file.check_unchanged()?;
            file.release();
        }
        Ok(fingerprint)
    }
}
