//! Shares jobs among groups of threads, each of which takes one job at a time.
//!
//! In one rayon pool, a thread that waits within a job may start another, and memory would have no bound.

use parking_lot::Mutex;

use crate::error::{Error, ErrorKind, Result};

/// Zero threads are one per core.
pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(8 << 20).build();
    pool.map_err(|error| Error::new(ErrorKind::Io, error))?.install(work)
}

/// Divides as many threads as the current pool has among `crews`, giving each at least one. The
/// results come in no promised order.
pub fn share<J, T: Send>(
    crews: usize,
    jobs: impl Iterator<Item = Result<J>> + Send,
    work: impl Fn(J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if crews <= 1 {
        return jobs.map(|job| work(job?)).collect();
    }
    let (threads, jobs) = (rayon::current_num_threads().div_ceil(crews), Mutex::new(Some(jobs)));
    let crew = || {
        let results = std::iter::from_fn(|| jobs.lock().as_mut()?.next()).map(|job| work(job?));
        results.collect::<Result<Vec<_>>>().inspect_err(|_| *jobs.lock() = None)
    };
    std::thread::scope(|scope| {
        let running = Vec::from_iter((0..crews).map(|_| scope.spawn(|| on_threads(threads, crew))));
        let done = running
            .into_iter()
            .map(|crew| crew.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        Ok(done.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    })
}
