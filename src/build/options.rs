//! What a caller can ask of a build, and what it is told.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;

/// How to run a build.
#[derive(Clone, Default)]
pub struct BuildOptions {
    pub(super) threads: usize,
    pub(super) tables: Vec<(String, Vec<RecordBatch>)>,
    on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

impl BuildOptions {
    /// Computes on this many threads. Zero, the default, takes one per core.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Reads the table `name` from these batches. It then needs no entry under `[tables]`.
    #[must_use]
    pub fn table(mut self, name: &str, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        self.tables.push((name.to_owned(), batches.into_iter().collect()));
        self
    }

    /// Calls `report`, from any thread, as the build goes on.
    #[must_use]
    pub fn on_progress(self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(report)), ..self }
    }

    pub(super) fn report(&self, stage: Stage, done: u64, total: u64) {
        self.on_progress.iter().for_each(|report| report(Progress { stage, done, total }));
    }
}

/// How far a build has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub stage: Stage,
    /// The stage's units that are done.
    pub done: u64,
    /// The stage's units in all.
    pub total: u64,
}

/// A build's stages, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Listing the tables' files and settling their types.
    Tables,
    /// Joining and aggregating the fact rows.
    Rows,
    /// Deriving and writing the cuboids.
    Cuboids,
}

/// What a build did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BuildReport {
    /// The rows of the fact table.
    pub rows_read: u64,
    /// Those that the filter and the inner joins left.
    pub rows: u64,
    /// The cuboids stored.
    pub cuboids: usize,
    /// The cells in all of them.
    pub cells: u64,
    /// The size on disk.
    pub bytes: u64,
    /// One for each join, in order.
    pub joins: Vec<JoinReport>,
    /// Each table that had rows with nothing in them, and how many were left out.
    pub blank_rows: Vec<(String, u64)>,
    /// From start to publication.
    pub elapsed: Duration,
}

/// How one join went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JoinReport {
    /// The lookup table's name, or its `as`.
    pub role: String,
    /// The fact rows that found no match in it.
    pub unmatched: u64,
    /// Whether those rows were left out.
    pub dropped: bool,
}
