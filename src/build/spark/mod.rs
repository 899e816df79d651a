//! A build whose heavy steps run as tasks on a cluster.
//!
//! The `driver` is an ordinary build that hands out three of its steps: weighing the fact files' types,
//! aggregating them, and making segments. Each `task` runs the code that the build would have, and cells
//! travel between tasks as `parcel`s. Moving files and retrying tasks are left to Spark.

mod driver;
mod job;
mod parcel;
mod task;

pub use driver::{Driver, with_metastore};
pub use job::Parcel;
pub use task::run_task;
