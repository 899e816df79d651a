//! A cube, at its newest version or at a fixed one.

use std::sync::Arc;

use super::live::{Live, OpenCubes};
use super::{Lookup, Scan};
use crate::error::{Error, Result};
use crate::lookup::Reader;
use crate::measure::Measure;
use crate::model::{ColumnType, Definition, name};
use crate::store::LoggedQuery;

/// A cube. It is cheap to clone, and can be shared among threads.
///
/// Each read sees one whole version. Once the cube has been dropped, reads fail.
#[derive(Clone)]
pub struct Cube {
    pub(super) live: Arc<Live>,
    name: Arc<str>,
    /// What moves it to new versions.
    _watched: Option<Arc<OpenCubes>>,
}

/// A dimension or a measure.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Column {
    /// Its name, as declared.
    pub name: String,
    /// The type of its values.
    pub kind: ColumnType,
}

impl Cube {
    pub(super) fn new(live: Arc<Live>, watched: Option<Arc<OpenCubes>>) -> Self {
        Self { name: live.last().catalog().name.as_str().into(), live, _watched: watched }
    }

    pub(super) fn reader(&self) -> Result<Arc<Reader>> {
        Ok(self.live.current()?.reader.clone())
    }

    /// The cube as it is now. Later builds and drops do not change what is returned.
    pub fn snapshot(&self) -> Result<Self> {
        Ok(Self::new(Live::of(self.reader()?), None))
    }

    /// Its name, as declared.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A number that grows with every change to it.
    pub fn version(&self) -> u64 {
        self.live.last().catalog().version
    }

    /// Its dimensions, in declared order.
    pub fn dimensions(&self) -> Vec<Column> {
        let reader = self.live.last();
        let all = reader.schema().declared().into_iter().map(|at| &reader.schema().dimensions[at]);
        all.map(|d| Column { name: d.name.clone(), kind: d.kind.clone() }).collect()
    }

    /// Its measures, in declared order.
    pub fn measures(&self) -> Vec<Column> {
        let column = |m: &Measure| Column { name: m.name.clone(), kind: m.result.clone() };
        self.live.last().schema().measures.iter().map(column).collect()
    }

    /// The definition that it was built from.
    pub fn definition(&self) -> Result<Definition> {
        let reader = self.reader()?;
        Ok(Definition {
            folder: reader.version.source_folder(),
            ..Definition::parse(&reader.catalog().definition)?
        })
    }

    /// The shapes of the queries that any process has put to it, the commonest first.
    pub fn queries(&self) -> Result<Vec<LoggedQuery>> {
        self.live.last().queries()
    }

    /// Prepares to look up cells by these dimensions, which need not be a stored cuboid's.
    pub fn lookup(&self, dimensions: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Lookup> {
        let measures = self.measures().into_iter().map(|measure| measure.name);
        Lookup::new(self.clone(), names(dimensions), measures.collect())
    }

    /// Starts a range scan.
    pub fn scan(&self) -> Scan<'_> {
        Scan::new(self)
    }
}

pub(super) fn find_dimensions(reader: &Reader, names: &[String]) -> Result<Vec<usize>> {
    distinct(names)?.map(|name| reader.schema().dimension(name)).collect()
}

pub(super) fn find_measures(reader: &Reader, names: &[String]) -> Result<Vec<Measure>> {
    let schema = reader.schema();
    distinct(names)?.map(|name| Ok(schema.measures[schema.measure(name)?].clone())).collect()
}

pub(super) fn names(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    names.into_iter().map(|name| name.as_ref().to_owned()).collect()
}

fn distinct(names: &[String]) -> Result<impl Iterator<Item = &str>> {
    let names = names.iter().map(String::as_str);
    name::repeated(names.clone())
        .map_or(Ok(names), |twice| Err(Error::invalid(format!("`{twice}` is named twice"))))
}
