//! The only read path: routing, predicates to code sets and key ranges, point and range reads.
//!
//! It works on each segment's codes, merges the segments, and decodes last. Names and printing are
//! left to `api`.

mod answer;
mod bulk;
mod cache;
mod cover;
mod cuboid;
mod derived;
mod dimension;
mod filter;
mod gather;
mod page_filter;
mod part;
mod point;
mod predicate;
mod reader;
mod route;
mod scan;
mod select;
mod sets;
mod usage;
mod walk;

pub use answer::Answer;
pub use bulk::Pages;
pub use cache::Cache;
pub use derived::DerivedTable;
pub use filter::Filter;
pub use part::Part;
pub use point::Point;
pub use reader::{Reader, loaded};
pub use route::{Narrowing, read_cost};
pub use scan::{ReadStats, Request};
pub use select::Select;
pub use sets::Sets;
