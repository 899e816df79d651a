//! A cube's sizes, from its catalog.

use serde::Serialize;

use super::Cube;
use crate::model::CuboidId;

/// A cube's sizes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CubeStats {
    /// The fact rows that it holds.
    pub rows: u64,
    /// The cells in all its cuboids.
    pub cells: u64,
    /// Its size on disk.
    pub bytes: u64,
    /// The size of all its source files.
    pub source_bytes: u64,
    /// `bytes` as a percentage of `source_bytes`.
    pub expansion_percent: f64,
    /// Its dimensions, in rowkey order.
    pub rowkey: Vec<String>,
    /// In order of id.
    pub cuboids: Vec<CuboidStats>,
}

/// One stored cuboid's sizes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CuboidStats {
    /// Its id.
    pub id: CuboidId,
    /// Its dimensions, in declared order.
    pub dimensions: Vec<String>,
    /// Its cells.
    pub cells: u64,
    /// Its keys, pages and page index, before block compression.
    pub bytes: u64,
    /// Its shards.
    pub shards: u16,
    /// The smallest other cuboid that it can be rolled up from. The base cuboid has none.
    pub parent: Option<CuboidId>,
}

impl Cube {
    /// Its sizes. Reads no cells.
    pub fn stats(&self) -> CubeStats {
        let (catalog, schema) = (self.0.catalog(), self.0.schema());
        let name = |dimension: usize| schema.dimensions[dimension].name.clone();
        let mut cuboids: Vec<CuboidStats> = Vec::new();
        for (at, cuboid) in schema.cuboids.iter().enumerate().rev() {
            let (id, sizes) = (cuboid.id, catalog.segments.iter().map(|segment| segment.cuboids[at]));
            let parents = cuboids.iter().filter(|parent| parent.id.covers(id));
            cuboids.push(CuboidStats {
                id,
                dimensions: id.dimensions().map(name).collect(),
                cells: sizes.clone().map(|size| size.cells).sum(),
                bytes: sizes.clone().map(|size| size.bytes).sum(),
                shards: sizes.map(|size| size.shards).max().unwrap_or(1),
                parent: parents
                    .min_by_key(|parent| (parent.cells, parent.dimensions.len()))
                    .map(|parent| parent.id),
            });
        }
        cuboids.reverse();
        let bytes = catalog.segments.iter().map(|segment| segment.bytes).sum();
        let source_bytes: u64 =
            catalog.sources.iter().flat_map(|source| &source.files).map(|file| file.bytes).sum();
        CubeStats {
            rows: catalog.segments.iter().map(|segment| segment.rows).sum(),
            cells: cuboids.iter().map(|cuboid| cuboid.cells).sum(),
            bytes,
            source_bytes,
            expansion_percent: 100.0 * bytes as f64 / source_bytes.max(1) as f64,
            rowkey: schema.rowkey.iter().copied().map(name).collect(),
            cuboids,
        }
    }
}
