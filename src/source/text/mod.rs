//! CSV, Hive text and JSON Lines.
//!
//! A file is cut into blocks of whole records, and a block into fields. Every field is weighed
//! before any column's type is chosen, so a late value cannot be cut to fit an early guess.

mod delimited;
mod evidence;
mod fields;
mod file;
mod header;
mod json;
mod number;
mod options;
mod parser;
mod stream;
mod time;

pub use evidence::Evidence;
pub use file::{Block, TextFile};
pub use options::TextOptions;
pub use parser::Parser;
pub use stream::{decompressed, read_to_string};
