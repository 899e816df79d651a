//! Reading a definition's file, and listing its cuboids.

use std::path::Path;

use serde::Serialize;

use crate::error::{Place, Result};
use crate::model::{CuboidId, Definition, Design};
use crate::source::read_to_string;

/// A cuboid that a definition asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PlannedCuboid {
    /// Its id.
    pub id: CuboidId,
    /// Its dimensions, in declared order.
    pub dimensions: Vec<String>,
}

impl Definition {
    /// Reads a definition whose paths are relative to its file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let definition = Self::parse(&read_to_string(path)?).at(path)?;
        Ok(Self { folder: path.parent().unwrap_or(path).to_owned(), ..definition })
    }

    /// The cuboids that a build would store, in order of id. Reads no data.
    pub fn plan(&self) -> Result<Vec<PlannedCuboid>> {
        let design = Design::of(self)?;
        let named = |&id: &CuboidId| PlannedCuboid {
            id,
            dimensions: id.dimensions().map(|at| design.dimensions[at].0.clone()).collect(),
        };
        Ok(design.cuboids.iter().map(named).collect())
    }
}
