//! A query's work, away from the network's threads, until it is done, cancelled or out of time.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, ErrorKind, Result};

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
        let running =
            tokio::task::spawn_blocking(
                move || if stop.is_cancelled() { Err(Error::cancelled()) } else { work() },
            );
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
