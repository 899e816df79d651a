//! The public `Store` and `Cube`: names and values in, values and Arrow batches out.

mod backup;
mod cube;
mod definition;
mod export;
mod live;
mod lookup;
mod replica;
mod scan;
mod segments;
mod stats;
mod store;
mod verify;

pub use cube::{Column, Cube};
pub use definition::PlannedCuboid;
pub use lookup::{Cell, Lookup};
pub use replica::Replica;
pub use scan::Scan;
pub use segments::{SegmentState, SegmentStats};
pub use stats::{CubeStats, CuboidStats, DimensionStats};
pub use store::Store;
pub use verify::Verified;
