//! Lists a table's files, settles their column types, and reads them as Arrow batches.
//!
//! No value is changed on the way: what a type cannot hold exactly is an error with its place.
//! Joins and aggregates are left to `build`.

mod conform;
mod copies;
mod findings;
mod freshness;
mod listing;
mod orc;
mod parallel;
mod parquet;
mod reading;
mod table;
mod text;
mod tracked;

pub use copies::Copies;
pub use freshness::Fate;
pub use listing::{SourceFile, uncompressed_name};
pub use reading::{Batch, Reading};
pub use table::{Doubt, SourceTable, Weight};
pub use text::read_to_string;
pub use tracked::{Source, built_schema, named};
