//! Reading a definition's file, and listing its cuboids.

use std::path::Path;

use serde::Serialize;

use crate::error::{Place, Result};
use crate::model::{CuboidId, Definition, Design};
use crate::source::read_to_string;

const MOST_IN_A_GROUP: usize = 15;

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

    /// What is allowed, but unwise: a group of more than 15 dimensions. Reads no data.
    pub fn suggestions(&self) -> Vec<String> {
        let stored = self.dimensions.iter().filter(|dimension| !dimension.derived).count();
        let sizes = self.groups.iter().map(|group| group.includes.as_ref().map_or(stored, Vec::len));
        let sizes = sizes.chain((self.groups.is_empty() && self.cuboids.is_none()).then_some(stored));
        let suggest = |(number, size): (usize, usize)| {
            format!(
                "group {number} has {size} dimensions; split it into [[groups]] of at most {MOST_IN_A_GROUP} that are queried together"
            )
        };
        (1..).zip(sizes).filter(|&(_, size)| size > MOST_IN_A_GROUP).map(suggest).collect()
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
