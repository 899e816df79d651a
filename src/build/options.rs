//! What a caller can ask of a build.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;

use crate::error::Result;
use crate::remote::Cluster;

/// How to run a build or a merge.
#[derive(Clone, Default)]
pub struct BuildOptions {
    threads: usize,
    pub(super) memory: Option<usize>,
    pub(super) tables: Vec<(String, Vec<RecordBatch>)>,
    pub(super) dry_run: bool,
    pub(super) prune: bool,
    pub(super) rebuild: bool,
    pub(super) keep_history: bool,
    pub(super) overwritten: Option<Overwritten>,
    pub(super) disk: Option<u64>,
    pub(super) cluster: Option<Arc<Cluster>>,
    on_progress: Option<Listener<Progress>>,
    pub(super) on_warning: Option<Listener<String>>,
}

type Listener<T> = Arc<dyn Fn(T) + Send + Sync>;

/// What it means that an expiring file has taken the name, or has the content, of an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overwritten {
    /// Its rows stand in place of the earlier file's.
    Replace,
    /// Its rows count as well as the earlier file's.
    Add,
}

impl BuildOptions {
    /// Computes on this many threads. Zero, the default, takes one per core.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Spills cells to the store's disk to stay within about this many bytes. The default is two
    /// thirds of the machine's memory.
    #[must_use]
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Reads the table `name` from these batches. It then needs no entry under `[tables]`, and the
    /// whole cube is built anew.
    #[must_use]
    pub fn table(mut self, name: &str, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        self.tables.push((name.to_owned(), batches.into_iter().collect()));
        self
    }

    /// Reports what would be done, and writes nothing.
    #[must_use]
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Removes the rows of files that are gone, unless their table expires.
    #[must_use]
    pub fn prune(self, prune: bool) -> Self {
        Self { prune, ..self }
    }

    /// Builds every segment from the files, even if nothing has changed.
    #[must_use]
    pub fn rebuild(self, rebuild: bool) -> Self {
        Self { rebuild, ..self }
    }

    /// Where a lookup table or a table's options have changed, lets the segments that hold expired
    /// files stay as they were read and joined.
    #[must_use]
    pub fn keep_history(self, keep_history: bool) -> Self {
        Self { keep_history, ..self }
    }

    /// Says what an overwritten file means in a table that expires. Without this, one stops the build.
    #[must_use]
    pub fn overwritten(self, meaning: Overwritten) -> Self {
        Self { overwritten: Some(meaning), ..self }
    }

    /// Calls `report`, from any thread, as the build goes on.
    #[must_use]
    pub fn on_progress(self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(report)), ..self }
    }

    /// Calls `warn` if a new cube will not fit the disk, once the rows are read and before any cuboid is made.
    #[must_use]
    pub fn on_warning(self, warn: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self { on_warning: Some(Arc::new(warn)), ..self }
    }

    /// Warns if a new cube will take more than this, as under a quota, though the disk has more free.
    #[must_use]
    pub fn disk(self, bytes: u64) -> Self {
        Self { disk: Some(bytes), ..self }
    }

    /// Hands the work out through `tools/spark/build.py`, which listens on this socket.
    #[doc(hidden)]
    pub fn cluster(self, socket: &std::path::Path) -> Result<Self> {
        Ok(Self { cluster: Some(Arc::new(Cluster::connect(socket)?)), ..self })
    }

    pub(crate) fn is_rebuild(&self) -> bool {
        self.rebuild
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    pub(super) fn report(&self, stage: Stage, done: u64, total: u64) {
        self.on_progress.iter().for_each(|report| report(Progress { stage, done, total: total.max(done) }));
    }

    /// Runs `work` on threads of its own, so that it holds up no reader's.
    pub(super) fn on_threads<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        super::crews::on_threads(self.threads, work)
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
    /// The stage's units in all, as far as they are known.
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
    /// Deriving and writing the cuboids, one segment after another.
    Cuboids,
}
