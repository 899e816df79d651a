//! What all of a cube's segments have in common. It is part of the catalog's format.

use serde::{Deserialize, Serialize};

use super::DimensionCodes;
use crate::codec::{Code, Coder, KeyLayout, dictionary};
use crate::error::{Error, Result};
use crate::measure::{Measure, State};
use crate::model::{ColumnType, Compression, CuboidId, Datum, Encoding, Grain, Segmenting, Zone, name};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// The stored ones, and then the derived ones.
    pub dimensions: Vec<StoredDimension>,
    pub states: Vec<State>,
    pub measures: Vec<Measure>,
    /// Each stored dimension's number of values when it was first built, which fixes the rowkey order.
    pub cardinalities: Vec<u64>,
    pub rowkey: Vec<usize>,
    /// In order of id.
    pub cuboids: Vec<CuboidLayout>,
    pub shard_by: Option<usize>,
    pub shards: u16,
    pub cells_per_page: u32,
    pub compression: Compression,
    pub segmenting: Option<Segmenting>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredDimension {
    pub name: String,
    /// Its expression.
    pub sql: String,
    /// Its position in the definition.
    pub declared: usize,
    pub kind: ColumnType,
    pub encoding: Encoding,
    /// For a derived one, the stored dimensions that hold its join's key.
    pub hosts: Vec<usize>,
    /// A dimension's other grains have the same `declared`.
    pub grain: Option<(Grain, Zone)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CuboidLayout {
    pub id: CuboidId,
    /// Its dimensions, in rowkey order.
    pub columns: Vec<usize>,
}

impl Schema {
    /// The dimensions that are not derived.
    #[inline]
    pub fn stored(&self) -> &[StoredDimension] {
        &self.dimensions[..self.rowkey.len()]
    }

    /// The positions of all dimensions, in the definition's order.
    pub fn declared(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.dimensions.len());
        order.sort_by_key(|&at| self.dimensions[at].declared);
        order
    }

    /// The columns of the dimension at this position, if it has grains, from the finest to the coarsest.
    pub fn ladder(&self, at: usize) -> impl DoubleEndedIterator<Item = (usize, Grain)> + Clone {
        let rung = move |(other, own): (usize, &StoredDimension)| {
            Some((other, own.grain.filter(|_| own.declared == self.dimensions[at].declared)?.0))
        };
        self.stored().iter().enumerate().filter_map(rung)
    }

    /// The least cuboid from which these dimensions can be read.
    #[inline]
    pub fn holding(&self, dimensions: impl IntoIterator<Item = usize>) -> CuboidId {
        dimensions.into_iter().fold(CuboidId(0), |id, at| match &self.dimensions[at].hosts[..] {
            [] => id | CuboidId::of([at]),
            hosts => id | CuboidId::of(hosts.iter().copied()),
        })
    }

    pub fn dimension(&self, name: &str) -> Result<usize> {
        name::position("dimension", name, self.dimensions.iter().map(|dimension| dimension.name.as_str()))
    }

    pub fn measure(&self, name: &str) -> Result<usize> {
        name::position("measure", name, self.measures.iter().map(|measure| measure.name.as_str()))
    }

    /// The position of a stored cuboid.
    pub fn cuboid(&self, id: CuboidId) -> Option<usize> {
        self.cuboids.binary_search_by_key(&id, |cuboid| cuboid.id).ok()
    }

    /// The position of the base cuboid.
    pub fn base(&self) -> usize {
        self.cuboids.len() - 1
    }

    /// About what a cell of the base cuboid takes in memory.
    pub fn cell_bytes(&self) -> usize {
        4 * self.stored().len() + 8 * self.states.len()
    }

    /// A cuboid too small to fill a page in every shard takes one.
    pub fn shards_of(&self, cuboid: CuboidId, cells: u64) -> u16 {
        let large = cells >= u64::from(self.shards) * u64::from(self.cells_per_page);
        if large && self.shard_by.is_some_and(|dimension| cuboid.has(dimension)) { self.shards } else { 1 }
    }

    pub fn key_layout(&self, cuboid: &CuboidLayout, codes: &[DimensionCodes]) -> KeyLayout {
        let width = |&dimension: &usize| {
            let coder = self.dimensions[dimension].coder();
            coder.map_or_else(|| dictionary::width(codes[dimension].values), Coder::width)
        };
        KeyLayout::new(cuboid.id, cuboid.columns.iter().map(width))
    }
}

impl StoredDimension {
    /// `None` if it has a dictionary.
    pub fn coder(&self) -> Option<Coder> {
        Coder::new(self.encoding, &self.kind)
    }

    /// The code of a value under `coder`, which must hold it unchanged.
    pub fn code(&self, coder: Coder, datum: Datum<'_>) -> Result<Code> {
        let (code, exact) = coder.floor(datum);
        exact.then_some(code).ok_or_else(|| {
            let (name, value, encoding) = (&self.name, self.kind.value(datum), self.encoding);
            Error::data(format!(
                "dimension `{name}`: `{value}` does not fit {encoding}; choose a wider encoding, or dict"
            ))
        })
    }
}
