//! A cube's sizes, added up over its segments, and the estimate of them that was last made.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::folder::blob_name;
use super::{CuboidSize, StoreFolder, Version};
use crate::error::Result;
use crate::model::{CuboidId, name};

/// The lists are in the order of a schema's.
#[derive(Clone, Debug, Default)]
pub struct Sizes {
    pub rows: u64,
    pub segments: usize,
    /// On disk.
    pub bytes: u64,
    /// Of those, the id maps and the copies of derived dimensions.
    pub blob_bytes: u64,
    pub source_bytes: u64,
    /// Each stored dimension's values, and its dictionaries' bytes.
    pub dimensions: Vec<(u64, u64)>,
    pub cuboids: Vec<CuboidTotal>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CuboidTotal {
    /// With the most shards that it has in any segment.
    pub size: CuboidSize,
    /// The combinations of its dimensions' values, in each segment.
    pub possible: f64,
    /// What its fullest shards would hold if all were even.
    pub even_shard: f64,
}

/// It is only shown beside the real counts, so one that cannot be read is passed over.
#[derive(Serialize, Deserialize)]
pub struct SavedEstimate {
    pub dimensions: Vec<String>,
    pub bytes: u64,
    /// Each cuboid's cells, in order of id.
    pub cells: Vec<(CuboidId, u64)>,
}

impl Version {
    pub fn sizes(&self) -> Sizes {
        let (catalog, schema) = (&self.catalog, &self.catalog.schema);
        let mut cuboids = vec![CuboidTotal::default(); schema.cuboids.len()];
        let mut dimensions = vec![(0, 0); schema.stored().len()];
        for segment in &catalog.segments {
            let values = |&at: &usize| {
                (segment.dimensions[at].values + u64::from(segment.dimensions[at].has_null())) as f64
            };
            for ((total, size), cuboid) in cuboids.iter_mut().zip(&segment.cuboids).zip(&schema.cuboids) {
                total.size.add_pages(*size);
                total.size.shards = total.size.shards.max(size.shards);
                total.size.fullest_shard += size.fullest_shard;
                total.even_shard += size.cells as f64 / f64::from(size.shards.max(1));
                total.possible += cuboid.columns.iter().map(values).product::<f64>();
            }
            for (((values, bytes), own), &first) in
                dimensions.iter_mut().zip(&segment.dimensions).zip(&schema.cardinalities)
            {
                *values = own.values.max(*values).max(if catalog.segments.len() > 1 { first } else { 0 });
                *bytes += own.dictionary_bytes;
            }
        }
        let blobs = catalog.id_maps.iter().flatten().chain(catalog.derived.iter().map(|info| &info.blob));
        let blob_bytes =
            blobs.filter_map(|&blob| Some(self.path(&blob_name(blob)).metadata().ok()?.len())).sum();
        let files = catalog.sources.iter().flat_map(|source| &source.files);
        Sizes {
            rows: catalog.segments.iter().map(|segment| segment.rows).sum(),
            segments: catalog.segments.len(),
            bytes: blob_bytes + catalog.segments.iter().map(|segment| segment.bytes.0).sum::<u64>(),
            blob_bytes,
            source_bytes: files.map(|file| file.fingerprint.bytes).sum(),
            dimensions,
            cuboids,
        }
    }

    /// The last estimate of a cube of this name and these dimensions.
    pub fn estimate(&self) -> Option<SavedEstimate> {
        let bytes = fs::read(self.folder.with_extension(ESTIMATE)).ok()?;
        let names = self.catalog.schema.stored().iter().map(|dimension| &dimension.name);
        serde_json::from_slice(&bytes).ok().filter(|saved: &SavedEstimate| saved.dimensions.iter().eq(names))
    }
}

const ESTIMATE: &str = "estimate";

impl StoreFolder {
    pub(super) fn estimate_path(&self, cube: &str) -> PathBuf {
        self.path().join(format!("{}.{ESTIMATE}", name::fold(cube)))
    }

    pub fn save_estimate(&self, cube: &str, estimate: &SavedEstimate) -> Result<()> {
        fs::create_dir_all(self.path())?;
        let bytes = serde_json::to_vec(estimate).map_err(std::io::Error::from)?;
        Ok(fs::write(self.estimate_path(cube), bytes)?)
    }

    /// The bytes that can still be written to its disk.
    pub fn free_bytes(&self) -> Option<u64> {
        rustix::fs::statvfs(self.path()).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }
}
