//! SQL over a store's source tables and cubes.
//!
//! One rule governs it: a query returns what it would from the files with no cube at all, and a
//! cuboid is read only where that is provable. DataFusion parses and binds. `fit` then proves that
//! a cube holds an aggregate, `aggregation` reads it, and what stands above it runs in `steps` or,
//! with everything else, in DataFusion.

mod aggregation;
mod changes;
mod concept;
mod cube_model;
mod cube_table;
mod current;
mod ddl;
mod direct;
mod edges;
mod engine;
mod fallback;
mod fit;
mod flatten;
mod grains;
mod guard;
mod held;
mod implication;
mod known;
mod literals;
mod miss;
mod planner;
mod portable;
mod provider;
mod query;
mod report;
mod serving;
mod session;
mod sketches;
mod standard;
mod steps;
mod syntax;
mod tables;
mod terms;
mod tokens;

pub use fallback::Fallback;
pub(crate) use guard::check_sizes;
pub(crate) use literals::{Skeleton, skeleton};
pub use portable::Dialect;
pub use report::{CubeRead, Report, Rows};
pub(crate) use serving::{Found, Listed};
pub use session::{Prepared, Session};
pub(crate) use syntax::Numbering;
pub(crate) use tables::{Cubes, check_table_names};
