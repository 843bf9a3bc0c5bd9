//! Prometheus metrics. No label takes a value that a client chooses.

use std::fmt;
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use zabra_admin::{Role, State};
use zabra_replica::{Histogram, Limit};

use super::host::Host;
use super::{Inspector, Report, Source};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const STATES: [(State, &str); 6] = [
    (State::Unfounded, "unfounded"),
    (State::Looking, "looking"),
    (State::Synchronising, "synchronising"),
    (State::Following, "following"),
    (State::Observing, "observing"),
    (State::Leading, "leading"),
];

impl<S: Source> Inspector<S> {
    pub(super) async fn metrics(&self) -> String {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(Scrape {
            report: self.collect_report().await,
            host: Host::measure(&self.settings.storage).await,
            started_seconds: self.unix_ms(Duration::ZERO) / 1000,
            memory_limit_bytes: self.settings.limits.memory_bytes,
            certificate_expiries: self.credentials.expiries().collect(),
            credentials_stale: self.credentials.is_stale(),
        }));
        let mut body = String::new();
        text::encode(&mut body, &registry).expect("a string takes any text");
        body
    }
}

#[derive(Debug)]
struct Scrape {
    report: Report,
    host: Host,
    started_seconds: u64,
    memory_limit_bytes: Option<u64>,
    certificate_expiries: Vec<(&'static str, i64)>,
    credentials_stale: bool,
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let out = &mut Output(encoder);
        self.ensemble(out)?;
        self.clients(out)?;
        self.storage(out)?;
        self.process(out)
    }
}

impl Scrape {
    fn ensemble(&self, out: &mut Output) -> fmt::Result {
        let Report { status, counters, .. } = &self.report;
        let states = STATES.map(|(state, name)| (name, u64::from(state == status.state)));
        out.gauges("zabra_state", "1 for the member's state.", "state", states)?;
        out.gauge("zabra_ready", "1 while serving in the quorum.", status.state.is_ready().into())?;
        out.gauge("zabra_epoch", "The latest leader's epoch.", status.epoch.into())?;
        out.gauge("zabra_voters", "Voters in the membership.", self.report.voters() as u64)?;
        let (current, supported) = (status.cluster_version.0, status.supported_version.0);
        out.gauge("zabra_cluster_version", "The replicated cluster version.", current.into())?;
        let help = "The latest cluster version that this release supports.";
        out.gauge("zabra_supported_cluster_version", help, supported.into())?;
        if status.state == State::Leading {
            let (voters, up) = (self.report.voters(), 1 + self.report.synced(Role::Voter));
            let spare = up.saturating_sub(voters / 2 + 1) as u64;
            out.gauge("zabra_spare_voters", "Voters that can fail without loss of quorum.", spare)?;
        }
        out.counter("zabra_elections", "Times that a leader was found again.", counters.elections)
    }

    fn clients(&self, out: &mut Output) -> fmt::Result {
        let Report { counters, gauges, .. } = &self.report;
        out.gauge("zabra_connections", "Client connections.", gauges.connections)?;
        out.gauge("zabra_sessions", "Sessions in the ensemble.", gauges.sessions)?;
        out.gauge("zabra_watches", "Watches on this member.", gauges.watches)?;
        out.gauge(
            "zabra_outstanding_requests",
            "Unanswered requests.",
            gauges.outstanding_requests,
        )?;
        out.counter("zabra_requests", "Requests answered.", counters.traffic.answered)?;
        out.histogram("zabra_write_duration_seconds", "Time to answer a write.", &counters.writes)?;
        out.counter("zabra_session_expiries", "Sessions that expired.", counters.sessions_expired)?;
        out.counter("zabra_auth_failures", "Logins that failed.", counters.failed_logins())?;
        let refusals = Limit::ALL.map(|limit| (limit.name(), counters.refusals(limit)));
        out.counters("zabra_refusals", "Requests and connections refused.", "limit", refusals)?;

        let expiries = self.certificate_expiries.iter().map(|&(port, at)| (port, at.max(0) as u64));
        let name = "zabra_certificate_expiry_timestamp_seconds";
        out.gauges(name, "When the certificate in use ends.", "port", expiries)?;
        let stale = self.credentials_stale.into();
        out.gauge(
            "zabra_credentials_stale",
            "1 while a changed store or JAAS file is broken.",
            stale,
        )
    }

    fn storage(&self, out: &mut Output) -> fmt::Result {
        let Report { counters, gauges, .. } = &self.report;
        out.gauge("zabra_znodes", "Nodes in the tree.", gauges.nodes)?;
        out.gauge("zabra_ephemeral_znodes", "Ephemeral nodes in the tree.", gauges.ephemerals)?;
        out.gauge("zabra_data_bytes", "Size of the tree's names and data.", gauges.data_bytes)?;
        out.gauge("zabra_tree_bytes", "Memory that the tree takes.", gauges.tree_bytes)?;
        if let Some(limit) = gauges.tree_limit_bytes {
            out.gauge("zabra_tree_limit_bytes", "Size at which the tree refuses to grow.", limit)?;
        }
        out.histogram(
            "zabra_fsync_duration_seconds",
            "Time to sync the journal.",
            &counters.fsyncs,
        )?;
        out.counter("zabra_snapshots", "Snapshots written.", counters.snapshots)?;
        let directories = [("data", self.host.data), ("log", self.host.log)];
        let available = directories.map(|(name, directory)| (name, directory.available_bytes));
        out.gauges("zabra_disk_available_bytes", "Free space.", "directory", available)?;
        let capacity = directories.map(|(name, directory)| (name, directory.capacity_bytes));
        out.gauges("zabra_disk_capacity_bytes", "The file system's size.", "directory", capacity)
    }

    fn process(&self, out: &mut Output) -> fmt::Result {
        let host = &self.host;
        let version = [(self.report.status.release.as_str(), 1)];
        out.gauges("zabra_build_info", "The server's release.", "version", version)?;
        if let Some(limit) = self.memory_limit_bytes {
            out.gauge("zabra_memory_limit_bytes", "Memory that the process may use.", limit)?;
        }
        out.gauge("process_resident_memory_bytes", "Resident memory.", host.resident_bytes)?;
        out.gauge("process_open_fds", "Open file descriptors.", host.open_descriptors)?;
        out.gauge("process_max_fds", "Limit on file descriptors.", host.max_descriptors)?;
        out.gauge("process_start_time_seconds", "Start time.", self.started_seconds)?;
        out.0
            .encode_descriptor("process_cpu_seconds", "CPU time.", None, MetricType::Counter)?
            .encode_counter::<NoLabelSet, _, u64>(&host.cpu_seconds, None)
    }
}

struct Output<'a>(DescriptorEncoder<'a>);

impl Output<'_> {
    fn gauge(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)
    }

    fn counter(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        metric.encode_counter::<NoLabelSet, _, u64>(&value, None)
    }

    fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) -> fmt::Result {
        let (sum, buckets) = (histogram.total.as_secs_f64(), histogram.buckets());
        let count = buckets.iter().map(|(_, count)| count).sum();
        let mut metric = self.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
        metric.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
    }

    fn gauges<'v>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (&'v str, u64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        let mut values = values.into_iter();
        values
            .try_for_each(|(of, value)| family.encode_family(&[(label, of)])?.encode_gauge(&value))
    }

    fn counters<'v>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (&'v str, u64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        values.into_iter().try_for_each(|(of, value)| {
            family.encode_family(&[(label, of)])?.encode_counter::<NoLabelSet, _, u64>(&value, None)
        })
    }
}
