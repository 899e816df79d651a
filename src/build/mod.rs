//! Source rows to the base cuboid, to its children, to a published segment.
//!
//! Until pages are written, a dimension's code is its value's rank, whatever its encoding.

mod base;
mod cuboids;
mod encode;
mod join;
mod lookups;
mod options;
mod run;
mod star;

pub use options::{BuildOptions, BuildReport, JoinReport, Progress, Stage};
pub use run::build;
pub use star::expected_names;
