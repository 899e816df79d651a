//! The only read path: routing, predicates to code sets and key ranges, point and range reads.
//!
//! It works on codes, and decodes last. Names and printing are left to `api`.

mod cache;
mod cuboid;
mod dimension;
mod filter;
mod gather;
mod page_filter;
mod point;
mod predicate;
mod reader;
mod route;
mod scan;
mod select;
mod walk;

pub use cache::Cache;
pub use filter::Filter;
pub use point::Point;
pub use reader::{Reader, loaded};
pub use scan::{Answer, ReadStats, Request};
pub use select::Select;
