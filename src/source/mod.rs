//! Lists a table's files, settles their column types, and reads them as Arrow batches.
//!
//! No value is changed on the way: what a type cannot hold exactly is an error with its place.
//! Joins and aggregates are left to `build`.

mod conform;
mod copies;
mod file;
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
pub use file::{SourceFile, Whence, named_format, uncompressed_name};
pub use findings::Survey;
pub use freshness::Fate;
pub use listing::split;
pub use reading::{Batch, Reading};
pub use table::{Doubt, SourceTable, Weight};
pub use text::read_to_string;
pub use tracked::{Source, built_schema, named, needs_spark};
