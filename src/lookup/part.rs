//! One segment of a cube, as a reader sees it.

use std::sync::{Arc, OnceLock};

use super::cuboid::{Cuboid, CuboidState};
use super::dimension::{Dimension, DimensionState};
use super::{Cache, Reader};
use crate::codec::{record, rowkey};
use crate::error::{Error, Result};
use crate::store::{Schema, Segment, SegmentInfo};

/// What has been loaded of a segment. Versions that have the segment share this.
pub(super) struct PartState {
    dimensions: Vec<DimensionState>,
    cuboids: Vec<OnceLock<Box<CuboidState>>>,
    cache: Arc<Cache>,
    cache_key: u64,
}

impl PartState {
    pub fn new(reader: &Reader, info: &SegmentInfo) -> Self {
        let (schema, cache) = (reader.schema(), reader.cache.clone());
        let dimensions = schema.stored().iter().zip(&info.dimensions);
        Self {
            dimensions: dimensions
                .map(|(stored, codes)| DimensionState::new(stored, codes, &cache))
                .collect(),
            cuboids: schema.cuboids.iter().map(|_| OnceLock::new()).collect(),
            cache_key: cache.reserve(1),
            cache,
        }
    }
}

impl Drop for PartState {
    /// An open file keeps its space on the disk, even once it is deleted.
    fn drop(&mut self) {
        self.cache.close(self.cache_key);
    }
}

#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub(super) reader: &'a Reader,
    pub info: &'a SegmentInfo,
    pub(super) state: &'a PartState,
    /// Makes it stand for every segment, in conditions on a segment column that has no dictionary.
    pub(super) all_times: bool,
}

impl<'a> Part<'a> {
    #[inline]
    pub fn schema(self) -> &'a Schema {
        self.reader.schema()
    }

    pub fn segment(self) -> Result<Arc<Segment>> {
        let cache = &self.reader.cache;
        cache.segment(self.state.cache_key, || {
            Segment::open(&self.reader.version.segment_path(self.info.id), self.info.bytes.1, &cache.blocks)
        })
    }

    /// For each join, the lists of the keys that its rows sought, as gaps.
    pub fn probed(self) -> Result<Vec<Vec<Vec<u64>>>> {
        if self.info.joins.is_empty() {
            return Ok(Vec::new());
        }
        record::read_trusted(&self.segment()?.get(rowkey::PROBED_KEY)?)
            .ok_or_else(|| Error::damaged("a segment"))
    }

    /// A dimension that is not derived.
    #[inline]
    pub fn stored(self, at: usize) -> Dimension<'a> {
        Dimension { part: self, at, state: &self.state.dimensions[at], info: &self.info.dimensions[at] }
    }

    #[inline]
    pub(super) fn dimension(self, at: usize) -> Result<Dimension<'a>> {
        match at.checked_sub(self.state.dimensions.len()) {
            None if self.all_times => Ok(Dimension { info: self.reader.times(at), ..self.stored(at) }),
            None => Ok(self.stored(at)),
            Some(derived) => Ok(self.reader.derived()?.dimension(self, at, derived)),
        }
    }

    /// The stored cuboid at this position in the schema.
    #[inline]
    pub(super) fn cuboid(self, at: usize) -> Cuboid<'a> {
        Cuboid {
            part: self,
            state: self.state.cuboids[at].get_or_init(|| Box::new(CuboidState::new(self, at))),
        }
    }
}
