//! Prometheus metrics. Label values come from fixed sets, so the number of series is bounded.

use std::time::Duration;

use nfd_operands::Kind;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use crate::plan::Reply;

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    passes: Histogram,
    writes: Family<Labels<3>, Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("nfd_operator");
        let (passes, writes) = (Histogram::new(exponential_buckets(0.001, 4.0, 8)), Family::default());
        registry.register(
            "build",
            "The operator's version",
            Info::new([("version", env!("CARGO_PKG_VERSION"))]),
        );
        registry.register("reconcile_duration_seconds", "How long passes take", passes.clone());
        registry.register("api_writes", "Writes to the API server", writes.clone());
        Self { registry, passes, writes }
    }

    pub fn passed(&self, duration: Duration) {
        self.passes.observe(duration.as_secs_f64());
    }

    pub fn wrote(&self, kind: Kind, verb: &'static str, reply: &Reply) {
        let result = match reply {
            Reply::Done => "success",
            Reply::Stale => "conflict",
            Reply::Failed { .. } => "error",
        };
        self.writes.get_or_create(&[("kind", kind.name()), ("verb", verb), ("result", result)]).inc();
    }

    /// All metrics, as OpenMetrics text.
    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
