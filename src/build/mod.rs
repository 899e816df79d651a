//! Source rows to the base cuboid, to its children, to published segments; refresh and merge.
//!
//! `refresh` decides which files to read and `base` aggregates them into a `pile` of cells by period.
//! `assembly` makes a segment of such cells and of stored ones. Until pages are written, a
//! dimension's code is its value's rank, whatever its encoding. `spark` hands those steps to a cluster, and
//! `estimate` sizes a cube without building it.

mod assembly;
mod base;
mod binder;
mod budget;
mod calendar;
mod carry;
mod census;
mod crews;
mod cuboids;
mod derived;
mod disk;
mod encode;
mod estimate;
mod files;
mod ids;
mod joined;
mod lookups;
mod merge;
mod options;
mod overlay;
mod page_model;
mod pieces;
mod pile;
mod probed;
mod refresh;
mod report;
mod run;
mod schema;
mod sources;
mod spark;
mod spill;
mod star;
mod targets;

pub use budget::Budget;
pub use estimate::{Estimate, estimate};
pub use merge::merge;
pub use options::{BuildOptions, Overwritten, Progress, Stage};
pub use overlay::{Overlay, Wanted, overlay, recomputed, states, with_rows};
pub use probed::hash_each;
pub use report::{Action, BuildReport, JoinReport, SegmentChange};
pub use run::build;
pub use sources::{check_binds, sources, sources_as_built};
pub use spark::{run_task, with_metastore};
