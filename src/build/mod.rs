//! Source rows to the base cuboid, to its children, to published segments; refresh and merge.
//!
//! `refresh` decides which files to read and `base` aggregates them into a `pile` of cells by period.
//! `assembly` makes a segment of such cells and of stored ones. Until pages are written, a
//! dimension's code is its value's rank, whatever its encoding.

mod assembly;
mod base;
mod binder;
mod budget;
mod calendar;
mod carry;
mod crews;
mod cuboids;
mod derived;
mod encode;
mod files;
mod ids;
mod joined;
mod lookups;
mod merge;
mod options;
mod overlay;
mod pieces;
mod pile;
mod probed;
mod refresh;
mod report;
mod run;
mod schema;
mod sources;
mod spill;
mod star;

pub use merge::merge;
pub use options::{BuildOptions, Overwritten, Progress, Stage};
pub use overlay::{Overlay, Wanted, overlay, recomputed, states};
pub use report::{Action, BuildReport, JoinReport, SegmentChange};
pub use run::build;
pub use sources::sources_as_built;
