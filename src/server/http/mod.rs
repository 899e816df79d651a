//! HTTP: the routes, and how a request becomes a job and its outcome a response.

mod api;
mod guard;
mod kylin;
mod reply;

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Bytes, to_bytes};
use axum::extract::{FromRequestParts, Query, RawPathParams, Request, State};
use axum::http::header::{ACCEPT, CONNECTION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, get, on};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::job::Job;
use super::{Admission, MOST_REQUEST_BYTES, PATIENCE, Service};
use crate::error::{Error, ErrorKind, Result};
use crate::sql::Session;

/// A connection is closed between requests after this long, so that one that stops reading is not kept for ever.
const LIFETIME: Duration = Duration::from_secs(600);
const MOST_HEADER_BYTES: usize = 64 << 10;

/// The page's files: path, type and content.
const PAGE: [(&str, &str, &str); 5] = [
    ("/", "text/html; charset=utf-8", include_str!("../page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("../page/style.css")),
    ("/app.js", "text/javascript; charset=utf-8", include_str!("../page/app.js")),
    ("/pivot.js", "text/javascript; charset=utf-8", include_str!("../page/pivot.js")),
    ("/shared.js", "text/javascript; charset=utf-8", include_str!("../page/shared.js")),
];

/// A request that has been let in and read whole.
pub struct Call {
    service: Arc<Service>,
    session: Session,
    /// The one in its path.
    cube: String,
    arguments: Vec<(String, String)>,
    accept: String,
    body: Bytes,
}

impl Call {
    fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body)
            .map_err(|error| Error::invalid(format!("the request's JSON: {error}")))
    }
}

pub fn router(service: &Arc<Service>) -> Router {
    let metrics = async |State(service): State<Arc<Service>>| {
        let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
        service.metrics.text().map(|text| ([(CONTENT_TYPE, kind)], text))
    };
    let unknown = async |request: Request| {
        Error::new(ErrorKind::NotFound, format!("there is nothing at {}", request.uri().path()))
    };
    let (read, post) = (MethodFilter::GET, MethodFilter::POST);
    let page = PAGE.into_iter().fold(Router::new(), |page, (path, kind, content)| {
        page.route(path, get(([(CONTENT_TYPE, kind)], content)))
    });
    page.route("/metrics", get(metrics))
        .route("/api/cubes", job(read, api::cubes))
        .route("/api/cubes/{cube}/stats", job(read, api::stats))
        .route("/api/cubes/{cube}/lattice.svg", job(read, api::lattice))
        .route("/api/cubes/{cube}/get", job(read, api::get).merge(job(post, api::get_many)))
        .route("/api/cubes/{cube}/scan", job(post, api::scan))
        .route("/api/query", job(post, api::query))
        .route("/api/explain", job(post, api::explain))
        .route("/kylin/api/query", job(post, kylin::query))
        .route("/kylin/api/tables_and_columns", job(read, kylin::tables_and_columns))
        .route("/kylin/api/user/authentication", on(read.or(post), kylin::authentication))
        .fallback(unknown)
        .layer(axum::middleware::from_fn_with_state(service.clone(), guard::check))
        .route("/health", get("ok\n"))
        .with_state(service.clone())
}

fn job(method: MethodFilter, work: fn(Call) -> Result<Response>) -> MethodRouter<Arc<Service>> {
    on(method, async move |State(service): State<Arc<Service>>, request: Request| {
        let (began, stop) = (Instant::now(), CancellationToken::new());
        let done = match read(&service, request, stop.clone()).await {
            Ok(call) => Job::new(service.options.timeout, stop).run(move || work(call)).await,
            Err(error) => Err(error),
        };
        service.metrics.http.record(began.elapsed(), done.is_err());
        done
    })
}

async fn read(service: &Arc<Service>, request: Request, stop: CancellationToken) -> Result<Call> {
    let (mut head, body) = request.into_parts();
    let path = RawPathParams::from_request_parts(&mut head, &()).await.map_err(Error::invalid)?;
    let body = timeout(PATIENCE, to_bytes(body, MOST_REQUEST_BYTES)).await;
    let body =
        body.map_err(|_| Error::invalid(format!("the request's body did not come within {PATIENCE:?}")))?;
    Ok(Call {
        service: service.clone(),
        session: service.session.fork().until(stop),
        cube: path.iter().map(|(_, cube)| cube).collect(),
        arguments: Query::try_from_uri(&head.uri).map_err(Error::invalid)?.0,
        accept: head.headers.get(ACCEPT).and_then(|kinds| kinds.to_str().ok()).unwrap_or_default().to_owned(),
        body: body
            .map_err(|_| Error::limit(format!("a request's body may have {MOST_REQUEST_BYTES} bytes")))?,
    })
}

pub async fn serve(service: Arc<Service>, router: Router, socket: TcpStream, place: Admission) {
    let router = place.as_ref().map_err(Error::clone).map_or_else(
        |full| Router::new().fallback(async move || ([(CONNECTION, "close")], full).into_response()),
        |_| router,
    );
    _ = socket.set_nodelay(true);
    match &service.tls {
        None => converse(&service, router, socket).await,
        Some(tls) => {
            if let Ok(Ok(socket)) = timeout(PATIENCE, tls.accept(socket)).await {
                converse(&service, router, socket).await;
            }
        }
    }
}

async fn converse(service: &Service, router: Router, socket: impl AsyncRead + AsyncWrite + Unpin) {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MOST_HEADER_BYTES);
    let mut connection = pin!(http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router)));
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = timeout(LIFETIME, service.closing.cancelled()) => connection.as_mut().graceful_shutdown(),
    }
    _ = timeout(service.options.timeout + 2 * PATIENCE, connection).await;
}
