//! What lies past this machine: object storage, and the Spark driver that shares out a build.
//!
//! Calls block. They move bytes and names, and leave their meaning to `store`, `source` and `build`.

mod bucket;
mod cluster;
mod download;
mod failure;

pub use bucket::{Bucket, Object, in_parallel};
pub use cluster::{Cluster, PartName, Work};
pub use download::Download;
