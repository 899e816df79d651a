//! One version of a cube.

use std::sync::Arc;

use super::{Lookup, Scan};
use crate::error::{Error, Result};
use crate::lookup::Reader;
use crate::measure::Measure;
use crate::model::{ColumnType, Definition, name};

/// One version of a cube. It is cheap to clone, and can be shared among threads.
#[derive(Clone)]
pub struct Cube(pub(super) Arc<Reader>);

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
    /// Its name, as declared.
    pub fn name(&self) -> &str {
        &self.0.catalog().name
    }

    /// Its dimensions, in declared order.
    pub fn dimensions(&self) -> Vec<Column> {
        self.0
            .schema()
            .dimensions
            .iter()
            .map(|d| Column { name: d.name.clone(), kind: d.kind.clone() })
            .collect()
    }

    /// Its measures, in declared order.
    pub fn measures(&self) -> Vec<Column> {
        self.0
            .schema()
            .measures
            .iter()
            .map(|m| Column { name: m.name.clone(), kind: m.result.clone() })
            .collect()
    }

    /// The definition that it was built from.
    pub fn definition(&self) -> Result<Definition> {
        let catalog = self.0.catalog();
        Ok(Definition {
            folder: catalog.folders[0].clone().into(),
            ..Definition::parse(&catalog.definition)?
        })
    }

    /// Prepares to look up cells by these dimensions, which need not be a stored cuboid's.
    pub fn lookup(&self, dimensions: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Lookup> {
        Ok(Lookup::new(
            self.clone(),
            self.find_dimensions(&names(dimensions))?,
            self.0.schema().measures.clone(),
        ))
    }

    /// Starts a range scan.
    pub fn scan(&self) -> Scan<'_> {
        Scan::new(self)
    }

    pub(super) fn find_dimensions(&self, names: &[String]) -> Result<Vec<usize>> {
        distinct(names)?.map(|name| self.0.schema().dimension(name)).collect()
    }

    pub(super) fn find_measures(&self, names: &[String]) -> Result<Vec<Measure>> {
        let schema = self.0.schema();
        distinct(names)?.map(|name| Ok(schema.measures[schema.measure(name)?].clone())).collect()
    }
}

pub(super) fn names(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    names.into_iter().map(|name| name.as_ref().to_owned()).collect()
}

fn distinct(names: &[String]) -> Result<impl Iterator<Item = &str>> {
    let names = names.iter().map(String::as_str);
    name::repeated(names.clone())
        .map_or(Ok(names), |twice| Err(Error::invalid(format!("`{twice}` is named twice"))))
}
