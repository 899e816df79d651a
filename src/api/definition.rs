//! Reading a definition's file, and listing its cuboids.

use std::path::Path;

use serde::Serialize;

use crate::error::{Error, Place, Result};
use crate::expr::parse;
use crate::measure::Function;
use crate::model::{CuboidId, Definition, Design, Fact, PART_MARK};
use crate::source::{named_format, read_to_string};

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
        let definition =
            read_to_string(path).and_then(|toml| Self::parse(&toml).at(path)).map_err(|error| {
                let remedy = format!(
                    "{0} is data, and no definition; `cubekv init {0} > cube.toml` writes one",
                    path.display()
                );
                if path.is_dir() || path.is_file() && named_format(path).is_some() {
                    Error::invalid(remedy)
                } else {
                    error
                }
            })?;
        Ok(Self { folder: path.parent().unwrap_or(path).to_owned(), ..definition })
    }

    /// Its own definition and those of its further fact tables, if all can be built.
    pub(super) fn checked_parts(&self) -> Result<Vec<Self>> {
        if self.name.contains(PART_MARK) {
            return Err(Error::invalid(format!(
                "name: `{PART_MARK}` marks the cubes of further fact tables, so `{}` cannot have it",
                self.name
            )));
        }
        Design::of(self)?;
        let checked = |(fact, part): (Fact, Self)| {
            let averages = |(_, sql): &&(String, String)| {
                matches!(
                    parse::aggregate(sql),
                    Ok((
                        Function::Avg | Function::Stddev | Function::Variance | Function::ApproxPercentile(_),
                        _
                    ))
                )
            };
            match part.measures.iter().find(averages).filter(|_| fact.grain.is_some()) {
                Some((own, sql)) => Err(Error::invalid(format!(
                    "facts: `{}` is aggregated already, so `{own}` would be {sql} of its rows and not of the facts; \
                     give it sums and counts, and divide them under [expressions]",
                    fact.table
                ))),
                None => Design::of(&part).map(|_| part),
            }
        };
        self.parts()?.into_iter().map(checked).collect()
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
        let design = self.checked_parts().and_then(|_| Design::of(self))?;
        let named = |&id: &CuboidId| PlannedCuboid {
            id,
            dimensions: id.dimensions().map(|at| design.dimensions[at].0.clone()).collect(),
        };
        Ok(design.cuboids.iter().map(named).collect())
    }
}
