//! A store's cubes and tables, read-only, for PostgreSQL clients, for HTTP clients and in a web page.
//!
//! This module owns the listeners and their shutdown. A few threads do all the network's work, and
//! answer there the queries that are one lookup; `job` takes any other to a thread of its own.

mod http;
mod job;
mod metrics;
mod number;
mod options;
mod pg;
pub mod text;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use pgwire::tokio::TlsAcceptor;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::metrics::{Meters, Metrics};
pub use self::options::{Options, Tls};
use crate::api::Store;
use crate::error::{Error, ErrorKind, Place, Result};
use crate::sql::Session;

/// How often the store is looked at for new builds.
const FOLLOW_EVERY: Duration = Duration::from_millis(200);
/// How long a client may take to log in, or to send a request that it has begun.
const PATIENCE: Duration = Duration::from_secs(10);
/// The size of an HTTP body or a PostgreSQL message.
const MOST_REQUEST_BYTES: usize = 4 << 20;
/// The connections past the limit that are kept until they have been told so, or have cancelled a query.
const MOST_REFUSED: usize = 64;

/// A server that has its addresses, and answers once it is run.
pub struct Server {
    pg: TcpListener,
    http: TcpListener,
    service: Arc<Service>,
    runtime: Runtime,
}

/// What all clients share.
struct Service {
    store: Store,
    options: Options,
    tls: Option<TlsAcceptor>,
    /// Each client's session is a fork of this, with the same tables and plans.
    session: Session,
    metrics: Metrics,
    closing: CancellationToken,
    connections: TaskTracker,
}

/// A client's place among the connections, or why it has none.
type Admission = Result<OwnedSemaphorePermit>;

impl Server {
    /// Checks the options and takes both addresses.
    pub fn bind(store: &Store, options: Options) -> Result<Self> {
        options.check()?;
        let tls = options.tls.as_ref().map(Tls::acceptor).transpose()?;
        let runtime = Builder::new_multi_thread()
            .worker_threads(std::thread::available_parallelism()?.get().div_ceil(2))
            .max_blocking_threads(2 * options.connections + 1)
            .thread_stack_size(16 << 20)
            .enable_all()
            .build()?;
        let listen = |address: SocketAddr| {
            runtime.block_on(TcpListener::bind(address)).within(|| format!("cannot listen on {address}"))
        };
        let (pg, http) = (listen(options.pg)?, listen(options.http)?);
        let session = store.session().as_built(options.as_built).cube_only(options.cube_only);
        let session = options.fallback.clone().into_iter().fold(session, Session::fallback);
        let service = Service {
            store: store.clone(),
            session: session.memory_limit(options.memory).guarded(),
            options,
            tls,
            metrics: Metrics::new(),
            closing: CancellationToken::new(),
            connections: TaskTracker::new(),
        };
        Ok(Self { pg, http, service: Arc::new(service), runtime })
    }

    /// Where PostgreSQL clients connect.
    pub fn pg_address(&self) -> Result<SocketAddr> {
        Ok(self.pg.local_addr()?)
    }

    /// Where the API and the page are.
    pub fn http_address(&self) -> Result<SocketAddr> {
        Ok(self.http.local_addr()?)
    }

    /// Answers until `stop`, which runs in a Tokio runtime, is ready. Then it takes no more queries,
    /// and returns when those that are running have finished.
    pub fn run<T>(self, stop: impl Future<Output = T>) -> T {
        let Self { pg, http, service, runtime } = self;
        let (postgres, router) = (Arc::new(pg::Front::new(&service)), http::router(&service));
        let shared = service.clone();
        let serve_pg = move |socket, place| postgres.clone().serve(socket, place);
        let serve_http = move |socket, place| http::serve(shared.clone(), router.clone(), socket, place);
        runtime.spawn(service.clone().accept(pg, service.metrics.pg.clone(), serve_pg));
        runtime.spawn(service.clone().accept(http, service.metrics.http.clone(), serve_http));
        runtime.spawn(follow(service.session.fork()));
        let stopped = runtime.block_on(async {
            let stopped = stop.await;
            service.closing.cancel();
            service.connections.close();
            _ = timeout(service.options.timeout + PATIENCE, service.connections.wait()).await;
            stopped
        });
        runtime.shutdown_background();
        service.store.flush_log();
        stopped
    }
}

impl Service {
    async fn accept<F: Future<Output = ()> + Send + 'static>(
        self: Arc<Self>,
        listener: TcpListener,
        meters: Meters,
        serve: impl Fn(TcpStream, Admission) -> F,
    ) {
        let most = self.options.connections;
        let [places, sockets] = [most, most + MOST_REFUSED].map(|count| Arc::new(Semaphore::new(count)));
        while let Some(accepted) = self.closing.run_until_cancelled(listener.accept()).await {
            let Ok((socket, _)) = accepted else {
                // As when there are no file descriptors left, which time may mend.
                sleep(FOLLOW_EVERY).await;
                continue;
            };
            let place = places.clone().try_acquire_owned().map_err(|_| {
                meters.refused.inc();
                let why = format!("the server has its {most} connections; close one, or raise --connections");
                Error::new(ErrorKind::Unavailable, why)
            });
            let Ok(held) = sockets.clone().try_acquire_owned() else { continue };
            let (served, open) = (serve(socket, place), meters.open());
            self.connections.spawn(async move {
                served.await;
                drop((held, open));
            });
        }
    }
}

/// Moves all sessions to each new build, and so lets go of the old one even while no query comes.
async fn follow(session: Session) {
    loop {
        sleep(FOLLOW_EVERY).await;
        let session = session.fork();
        _ = tokio::task::spawn_blocking(move || session.follow()).await;
    }
}
