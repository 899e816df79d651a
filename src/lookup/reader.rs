//! One version of a cube, open for reading. Its parts load on first use.

use std::sync::{Arc, OnceLock};

use super::Cache;
use super::cuboid::{Cuboid, CuboidState};
use super::dimension::{Dimension, DimensionState};
use crate::codec::StateColumn;
use crate::error::{Error, Result};
use crate::store::{Catalog, Schema, Segment, SegmentInfo, Version};

pub struct Reader {
    segment: OnceLock<Segment>,
    dimensions: Vec<DimensionState>,
    cuboids: Vec<OnceLock<Box<CuboidState>>>,
    pub(super) states: Vec<StateColumn>,
    pub(super) cache: Arc<Cache>,
    version: Version,
}

/// The cell's content, loaded now if it has none. Racing threads may each load it.
#[inline]
pub fn loaded<T>(cell: &OnceLock<T>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(content) => Ok(content),
        None => load().map(|content| cell.get_or_init(|| content)),
    }
}

impl Reader {
    pub fn new(version: Version, cache: Arc<Cache>) -> Result<Self> {
        let Catalog { schema, segments, .. } = &version.catalog;
        let [segment] = &segments[..] else {
            return Err(Error::invalid("the cube has several segments; use a newer cubekv"));
        };
        let dimensions = schema.dimensions.iter().zip(&segment.dimensions);
        Ok(Self {
            segment: OnceLock::new(),
            dimensions: dimensions
                .map(|(stored, codes)| DimensionState::new(stored, codes, &cache))
                .collect(),
            cuboids: schema.cuboids.iter().map(|_| OnceLock::new()).collect(),
            states: StateColumn::layout(&schema.states),
            cache,
            version,
        })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.version.catalog
    }

    pub fn schema(&self) -> &Schema {
        &self.catalog().schema
    }

    pub(super) fn info(&self) -> &SegmentInfo {
        &self.catalog().segments[0]
    }

    pub(super) fn segment(&self) -> Result<&Segment> {
        loaded(&self.segment, || {
            Segment::open(&self.version.segment_path(self.info().id), &self.cache.blocks)
        })
    }

    #[inline]
    pub(super) fn dimension(&self, at: usize) -> Dimension<'_> {
        Dimension { reader: self, at, state: &self.dimensions[at] }
    }

    /// The stored cuboid at this position in the schema.
    #[inline]
    pub(super) fn cuboid(&self, at: usize) -> Cuboid<'_> {
        Cuboid { reader: self, state: self.cuboids[at].get_or_init(|| Box::new(CuboidState::new(self, at))) }
    }
}
