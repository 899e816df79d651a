//! The public `Store` and `Cube`: names and values in, values and Arrow batches out.

mod cube;
mod definition;
mod lookup;
mod scan;
mod stats;
mod store;

pub use cube::{Column, Cube};
pub use definition::PlannedCuboid;
pub use lookup::{Cell, Lookup};
pub use scan::Scan;
pub use stats::{CubeStats, CuboidStats};
pub use store::Store;
