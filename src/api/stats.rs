//! A cube's sizes, from its catalog.

use serde::Serialize;

use super::Cube;
use crate::model::CuboidId;
use crate::store::Catalog;

/// A cube's sizes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CubeStats {
    /// The fact rows that it holds.
    pub rows: u64,
    /// Its segments.
    pub segments: usize,
    /// The cells in all its cuboids, in all its segments.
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

/// For each cuboid, the position of the smallest other one that it can be rolled up from.
pub(super) fn parents(catalog: &Catalog) -> Vec<Option<usize>> {
    let cuboids = &catalog.schema.cuboids;
    let size = |at: usize| {
        (
            catalog.segments.iter().map(|segment| segment.cuboids[at].cells).sum::<u64>(),
            cuboids[at].columns.len(),
        )
    };
    let sizes = Vec::from_iter((0..cuboids.len()).map(size));
    let parent = |at: usize| {
        (at + 1..cuboids.len())
            .rev()
            .filter(|&other| cuboids[other].id.covers(cuboids[at].id))
            .min_by_key(|&other| sizes[other])
    };
    (0..cuboids.len()).map(parent).collect()
}

impl Cube {
    /// Its sizes. Reads no cells.
    pub fn stats(&self) -> CubeStats {
        let reader = self.live.last();
        let (catalog, schema) = (reader.catalog(), reader.schema());
        let name = |dimension: usize| schema.dimensions[dimension].name.clone();
        let describe = |(at, parent): (usize, Option<usize>)| {
            let (id, sizes) =
                (schema.cuboids[at].id, catalog.segments.iter().map(|segment| segment.cuboids[at]));
            CuboidStats {
                id,
                dimensions: id.dimensions().map(name).collect(),
                cells: sizes.clone().map(|size| size.cells).sum(),
                bytes: sizes.clone().map(|size| size.bytes).sum(),
                shards: sizes.map(|size| size.shards).max().unwrap_or(1),
                parent: parent.map(|parent| schema.cuboids[parent].id),
            }
        };
        let cuboids = Vec::from_iter(parents(catalog).into_iter().enumerate().map(describe));
        let bytes = catalog.segments.iter().map(|segment| segment.bytes.0).sum();
        let source_bytes: u64 =
            catalog.sources.iter().flat_map(|source| &source.files).map(|file| file.fingerprint.bytes).sum();
        CubeStats {
            rows: catalog.segments.iter().map(|segment| segment.rows).sum(),
            segments: catalog.segments.len(),
            cells: cuboids.iter().map(|cuboid| cuboid.cells).sum(),
            bytes,
            source_bytes,
            expansion_percent: 100.0 * bytes as f64 / source_bytes.max(1) as f64,
            rowkey: schema.rowkey.iter().copied().map(name).collect(),
            cuboids,
        }
    }
}
