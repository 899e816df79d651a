//! Segments in RocksDB, the catalog, and atomic publishing. The only module that names RocksDB.
//!
//! It moves keys and values without looking inside them.

mod catalog;
mod draft;
mod exit;
mod folder;
mod publication;
mod query_log;
mod registry;
mod replica;
mod schema;
pub mod sealed;
mod segment;
mod segment_writer;
mod sizes;
mod writer;

pub use catalog::{
    BlobId, Catalog, CuboidSize, DerivedInfo, DimensionCodes, FileRecord, Fingerprint, JoinStats, Presence,
    SegmentId, SegmentInfo, SourceInfo, Tally,
};
pub use draft::Draft;
pub use folder::{Stamp, StoreFolder, Version};
pub use publication::{Manifest, Publication, Published};
pub use query_log::{LoggedFilter, LoggedQuery, Logging, QueryLog};
pub use schema::{CuboidLayout, Schema, StoredDimension};
pub use segment::{BlockCache, Segment};
pub use segment_writer::{Entries, SegmentWriter};
pub use sizes::{CuboidTotal, SavedEstimate, Sizes};
pub use writer::Writer;
