//! A query's work, away from the network's threads, until it is done, cancelled or out of time.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, ErrorKind, Result};

/// Each thread keeps megabytes, so a crowd of short jobs takes turns on a few. A job that outlasts its
/// turn runs on, and makes way for another.
static TURNS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(2 * std::thread::available_parallelism().map_or(1, usize::from)));
const TURN: Duration = Duration::from_millis(20);

pub struct Job {
    pub stop: CancellationToken,
    pub deadline: Instant,
    limit: Duration,
}

impl Job {
    pub fn new(limit: Duration, stop: CancellationToken) -> Self {
        Self { stop, deadline: Instant::now() + limit, limit }
    }

    /// Runs a step. If it is given up, even by dropping this future, the token tells it to stop.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (given_up, stop) = (self.stop.drop_guard_ref(), self.stop.clone());
        let running = async {
            let turn = TURNS.acquire().await;
            let mut running =
                spawn_blocking(move || if stop.is_cancelled() { Err(Error::cancelled()) } else { work() });
            if let Ok(done) = timeout(TURN, &mut running).await {
                return done;
            }
            drop(turn);
            running.await
        };
        tokio::select! {
            biased;
            () = self.stop.cancelled() => Err(Error::cancelled()),
            () = sleep_until(self.deadline) => {
                Err(Error::new(ErrorKind::Stopped, format!("the query ran past its time limit of {:?}", self.limit)))
            }
            done = running => {
                given_up.disarm();
                done.map_err(std::io::Error::from)?
            }
        }
    }
}
