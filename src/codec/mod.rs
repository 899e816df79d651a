//! The stored bytes: dictionaries, column encodings, rowkeys, shards and pages.
//!
//! docs/format.md specifies them. In memory a code is a run of 32-bit *limbs*, most significant
//! first, so a rowkey of any width is a row of `u32` columns. Where the bytes are kept is left to
//! `store`.

mod code;
mod coder;
mod column;
pub mod dictionary;
mod key_words;
mod packing;
mod page;
mod ranks;
pub mod record;
pub mod rowkey;
mod runs;
pub mod sketch;
mod value_set;

pub use code::{Code, CodeSet};
pub use coder::Coder;
pub use column::Rows;
pub use key_words::KeyWords;
pub use page::{Page, PageWriter, StateColumn};
pub use ranks::Ranks;
pub use rowkey::{KeyLayout, Shard};
pub use value_set::ValueSet;

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests;
