//! Segments in RocksDB, the catalog, and atomic publishing. The only module that names RocksDB.
//!
//! It moves keys and values without looking inside them.

mod catalog;
mod folder;
mod registry;
mod segment;
mod segment_writer;
mod writer;

pub use catalog::{
    Catalog, CuboidLayout, CuboidSize, DimensionCodes, Fingerprint, JoinStats, Schema, SegmentId,
    SegmentInfo, SourceInfo, StoredDimension,
};
pub use folder::{StoreFolder, Version};
pub use segment::{BlockCache, Segment};
pub use segment_writer::{Entries, SegmentWriter};
pub use writer::Writer;
