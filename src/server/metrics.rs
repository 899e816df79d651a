//! Counts and times, for Prometheus.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::error::{Error, Result};

pub struct Metrics {
    registry: Registry,
    pub pg: Meters,
    pub http: Meters,
    pub lookups: Counter,
}

/// One protocol's metrics.
#[derive(Clone)]
pub struct Meters {
    seconds: Histogram,
    errors: Counter,
    connections: Gauge,
    pub refused: Counter,
}

/// Counts as a connection while it lives.
pub struct Open(Gauge);

type ByProtocol<M> = Family<[(&'static str, &'static str); 1], M>;

fn registered<M: Clone>(registry: &mut Registry, name: &str, help: &str, new: fn() -> M) -> [M; 2]
where
    ByProtocol<M>: Metric,
{
    let family = ByProtocol::new_with_constructor(new);
    registry.register(name, help, family.clone());
    ["pg", "http"].map(|protocol| family.get_or_create(&[("protocol", protocol)]).clone())
}

impl Metrics {
    pub fn new() -> Self {
        let (mut registry, lookups) = (Registry::with_prefix("cubekv"), Counter::default());
        let times = || Histogram::new(exponential_buckets(1e-5, 10.0, 8));
        let seconds = registered(&mut registry, "query_seconds", "The time that queries took", times);
        let errors = registered(&mut registry, "errors", "Queries that failed", Counter::default);
        let connections = registered(&mut registry, "connections", "Open connections", Gauge::default);
        let refused = registered(&mut registry, "refused", "Connections past the limit", Counter::default);
        registry.register("direct_lookups", "Queries answered by a kept lookup", lookups.clone());
        let [pg, http] = [0, 1].map(|at| Meters {
            seconds: seconds[at].clone(),
            errors: errors[at].clone(),
            connections: connections[at].clone(),
            refused: refused[at].clone(),
        });
        Self { registry, pg, http, lookups }
    }

    /// In the OpenMetrics text format.
    pub fn text(&self) -> Result<String> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).map_err(Error::data)?;
        Ok(text)
    }
}

impl Meters {
    pub fn record(&self, took: Duration, failed: bool) {
        self.seconds.observe(took.as_secs_f64());
        if failed {
            self.errors.inc();
        }
    }

    pub fn open(&self) -> Open {
        self.connections.inc();
        Open(self.connections.clone())
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.dec();
    }
}
