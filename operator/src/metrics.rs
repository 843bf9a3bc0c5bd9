//! The operator's own metrics and probes.

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct EnsembleLabels {
    pub ensemble_namespace: String,
    pub ensemble: String,
}

pub struct Metrics {
    pub leading: Gauge,
    pub reconcile_duration: Histogram,
    pub reconcile_failures: Counter,
    pub ready: Family<EnsembleLabels, Gauge>,
    pub available: Family<EnsembleLabels, Gauge>,
    pub backup_overdue: Family<EnsembleLabels, Gauge>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            leading: Gauge::default(),
            reconcile_duration: Histogram::new(exponential_buckets(0.005, 3.0, 9)),
            reconcile_failures: Counter::default(),
            ready: Family::default(),
            available: Family::default(),
            backup_overdue: Family::default(),
        }
    }
}

impl Metrics {
    pub fn forget(&self, ensemble: &EnsembleLabels) {
        self.ready.remove(ensemble);
        self.available.remove(ensemble);
        self.backup_overdue.remove(ensemble);
    }

    fn encode(&self) -> String {
        let mut registry = Registry::with_prefix("zabra_operator");
        registry.register("leading", "Whether this replica holds the Lease", self.leading.clone());
        registry.register_with_unit(
            "reconcile_duration",
            "Time taken by a reconcile",
            Unit::Seconds,
            self.reconcile_duration.clone(),
        );
        registry.register(
            "reconcile_failures",
            "Reconciles in which a read or a write failed",
            self.reconcile_failures.clone(),
        );
        registry.register("ensemble_ready", "The Ready condition", self.ready.clone());
        registry.register("ensemble_available", "The Available condition", self.available.clone());
        registry.register(
            "ensemble_backup_overdue",
            "Whether two intervals of spec.backup have passed without a good backup",
            self.backup_overdue.clone(),
        );
        let mut page = String::new();
        text::encode(&mut page, &registry).expect("a String takes any write");
        page
    }
}

pub fn routes(metrics: Arc<Metrics>) -> Router {
    Router::new()
        .route("/livez", get(async || "ok\n"))
        .route("/readyz", get(async || "ok\n"))
        .route("/metrics", get(async move || ([(CONTENT_TYPE, OPEN_METRICS)], metrics.encode())))
}
