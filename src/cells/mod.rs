//! A batch of cells, as columns of codes and lanes of states, with roll-up, recode and merge.
//!
//! Builds and reads share this one copy of grouping. What the codes mean is left to them.

mod aggregator;
mod batch;
mod grouping;
mod key_index;
mod partial;

pub use aggregator::{Aggregator, Span};
pub use batch::Cells;
pub use grouping::distinct;
pub use key_index::{KeyIndex, REPEATED};
pub use partial::Partial;
