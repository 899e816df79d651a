//! A cube's sizes: the real ones from its catalog, or estimates from its files.

use serde::Serialize;

use super::{Cube, Store};
use crate::build::{self, BuildOptions, Estimate};
use crate::error::Result;
use crate::model::{CuboidId, Definition, Encoding};
use crate::sql::Cubes;
use crate::store::{CuboidTotal, SavedEstimate, Schema, Sizes};

/// A cuboid with more than this share of its parent's cells saves a query next to nothing.
const HARDLY_SHRINKS: f64 = 90.0;

/// A cube's sizes. The three parts of its bytes are counted before block compression.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CubeStats {
    /// The fact rows that it holds.
    pub rows: u64,
    /// Its segments.
    pub segments: usize,
    /// How many cuboids it has. An estimate lists only a sample of more than can be built.
    pub cuboid_count: u64,
    /// The cells in all its cuboids, in all its segments.
    pub cells: u64,
    /// Its size on disk.
    pub bytes: u64,
    /// The bytes of its rowkeys, key columns and page indexes.
    pub key_bytes: u64,
    /// The bytes of its measures.
    pub measure_bytes: u64,
    /// The bytes of its dictionaries, id maps and derived dimensions.
    pub dictionary_bytes: u64,
    /// The size of all its source files.
    pub source_bytes: u64,
    /// `bytes` as a percentage of `source_bytes`.
    pub expansion_percent: f64,
    /// In an estimate, the precision of the HyperLogLog that counted the cells.
    pub hll_precision: Option<u8>,
    /// In an estimate from a sample of the cuboids, the standard error of `cells` that comes of that.
    pub sampling_error_percent: Option<f64>,
    /// What the store's last estimate gave for `cells`, if it had all these cuboids.
    pub estimated_cells: Option<u64>,
    /// What that gave for `bytes`.
    pub estimated_bytes: Option<u64>,
    /// Its dimensions, in rowkey order.
    pub rowkey: Vec<String>,
    /// Its stored dimensions, in declared order.
    pub dimensions: Vec<DimensionStats>,
    /// In order of id.
    pub cuboids: Vec<CuboidStats>,
}

/// One stored dimension's sizes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DimensionStats {
    /// Its name.
    pub name: String,
    /// Its encoding.
    pub encoding: Encoding,
    /// How many values it has. Over several segments that is approximate.
    pub values: u64,
    /// The bytes of its dictionaries.
    pub dictionary_bytes: u64,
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
    /// Those of the bytes that are not measures.
    pub key_bytes: u64,
    /// Its cells over the combinations of its dimensions' values, from 0 to 1.
    pub density: f64,
    /// Its shards.
    pub shards: u16,
    /// Its fullest shard over an even share, if it has been built in several.
    pub shard_skew: Option<f64>,
    /// The smallest other cuboid that it can be rolled up from. The base cuboid has none.
    pub parent: Option<CuboidId>,
    /// Its cells as a percentage of that one's.
    pub percent_of_parent: Option<f64>,
    /// Whether that is over 90.
    pub hardly_shrinks: bool,
    /// What the store's last estimate gave for `cells`.
    pub estimated_cells: Option<u64>,
}

/// For each cuboid, the position of the smallest other one that it can be rolled up from.
pub(super) fn parents(schema: &Schema, sizes: &Sizes) -> Vec<Option<usize>> {
    let cuboids = &schema.cuboids;
    let size = |&at: &usize| (sizes.cuboids[at].size.cells, cuboids[at].columns.len());
    let parent = |at: usize| {
        (at + 1..cuboids.len())
            .rev()
            .filter(|&other| cuboids[other].id.covers(cuboids[at].id))
            .min_by_key(size)
    };
    (0..cuboids.len()).map(parent).collect()
}

impl CubeStats {
    fn new(schema: &Schema, sizes: &Sizes, weights: &[f64], saved: Option<&SavedEstimate>) -> Self {
        let name = |dimension: usize| schema.dimensions[dimension].name.clone();
        let describe = |(at, parent): (usize, Option<usize>)| {
            let (id, CuboidTotal { size, possible, even_shard }) = (schema.cuboids[at].id, sizes.cuboids[at]);
            let share = |parent: usize| size.cells as f64 / sizes.cuboids[parent].size.cells.max(1) as f64;
            let percent_of_parent = parent.map(|parent| 100.0 * share(parent).min(1.0));
            let estimated = |saved: &SavedEstimate| {
                saved.cells.binary_search_by_key(&id, |&(id, _)| id).ok().map(|at| saved.cells[at].1)
            };
            CuboidStats {
                id,
                dimensions: id.dimensions().map(name).collect(),
                cells: size.cells,
                bytes: size.bytes,
                key_bytes: size.key_bytes,
                density: (size.cells as f64 / possible.max(1.0)).min(1.0),
                shards: size.shards.max(1),
                shard_skew: (size.shards > 1 && even_shard > 0.0)
                    .then(|| size.fullest_shard as f64 / even_shard),
                parent: parent.map(|parent| schema.cuboids[parent].id),
                percent_of_parent,
                hardly_shrinks: percent_of_parent > Some(HARDLY_SHRINKS),
                estimated_cells: saved.and_then(estimated),
            }
        };
        let cuboids = Vec::from_iter(parents(schema, sizes).into_iter().enumerate().map(describe));
        let total = |part: fn(&CuboidStats) -> u64| {
            let each =
                cuboids.iter().zip(weights.iter().cycle()).map(|(own, weight)| part(own) as f64 * weight);
            each.sum::<f64>().round() as u64
        };
        let dimension = |(at, &(values, dictionary_bytes)): (usize, &(u64, u64))| DimensionStats {
            name: name(at),
            encoding: schema.dimensions[at].encoding,
            values,
            dictionary_bytes,
        };
        let saved =
            saved.filter(|saved| saved.cells.iter().map(|&(id, _)| id).eq(cuboids.iter().map(|own| own.id)));
        Self {
            rows: sizes.rows,
            segments: sizes.segments,
            cuboid_count: total(|_| 1),
            cells: total(|cuboid| cuboid.cells),
            bytes: sizes.bytes,
            key_bytes: total(|cuboid| cuboid.key_bytes),
            measure_bytes: total(|cuboid| cuboid.bytes - cuboid.key_bytes),
            dictionary_bytes: sizes.blob_bytes
                + sizes.dimensions.iter().map(|&(_, bytes)| bytes).sum::<u64>(),
            source_bytes: sizes.source_bytes,
            expansion_percent: 100.0 * sizes.bytes as f64 / sizes.source_bytes.max(1) as f64,
            hll_precision: None,
            sampling_error_percent: None,
            estimated_cells: saved.map(|saved| saved.cells.iter().map(|&(_, cells)| cells).sum()),
            estimated_bytes: saved.map(|saved| saved.bytes),
            rowkey: schema.rowkey.iter().copied().map(name).collect(),
            dimensions: sizes.dimensions.iter().enumerate().map(dimension).collect(),
            cuboids,
        }
    }

    pub(crate) fn estimated(Estimate { schema, sizes, precision, weights, .. }: &Estimate) -> Self {
        let stats = Self::new(schema, sizes, weights.as_deref().unwrap_or(&[1.0]), None);
        let error = |weights: &Vec<f64>| {
            let mean = stats.cells as f64 / stats.cuboid_count as f64;
            let each =
                stats.cuboids.iter().zip(weights).map(|(own, weight)| (own.cells as f64 - mean) * weight);
            100.0 * each.map(|off| off * off).sum::<f64>().sqrt() / stats.cells.max(1) as f64
        };
        Self { hll_precision: Some(*precision), sampling_error_percent: weights.as_ref().map(error), ..stats }
    }
}

impl Cube {
    /// Its sizes. Reads no cells.
    pub fn stats(&self) -> CubeStats {
        let reader = self.live.last();
        CubeStats::new(reader.schema(), &reader.version.sizes(), &[1.0], reader.version.estimate().as_ref())
    }
}

impl Store {
    /// The sizes that a cube would have, from one pass over its dimensions and a sample of its measures.
    /// The store keeps the counts, if it can be written to, to show them beside the real ones.
    pub fn estimate(&self, definition: &Definition, options: &BuildOptions) -> Result<CubeStats> {
        let stats = CubeStats::estimated(&build::estimate(definition, options)?);
        let saved = SavedEstimate {
            dimensions: stats.dimensions.iter().map(|dimension| dimension.name.clone()).collect(),
            bytes: stats.bytes,
            cells: stats.cuboids.iter().map(|cuboid| (cuboid.id, cuboid.cells)).collect(),
        };
        self.folder().save_estimate(&definition.name, &saved).ok();
        Ok(stats)
    }
}
