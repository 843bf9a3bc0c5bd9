//! The facts that both the four-letter words and `/commands` give, under Apache's names.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;
use zabra_admin::{Role, State};
use zabra_wire::OpCode;

use super::host::Host;
use super::{Inspector, Report, Source};

/// Clients choose features by the leading number, so it is the release that we stand in for. Some
/// insist on the date, in this form.
pub const VERSION: &str =
    concat!("3.9.3-zabra-", env!("CARGO_PKG_VERSION"), ", built on 01/01/1970 00:00 UTC");

pub const NOT_SERVING: &str = "This ZooKeeper instance is not currently serving requests";

/// Names and values, in the order that Apache prints them.
pub type Facts = Vec<(&'static str, Value)>;

macro_rules! facts {
    ($($name:literal: $value:expr),* $(,)?) => { vec![$(($name, serde_json::json!($value))),*] };
}

impl<S: Source> Inspector<S> {
    /// A report and Apache's name for the member's role, unless it serves no clients.
    pub(super) async fn serving(&self) -> Option<(Report, &'static str)> {
        let report = self.collect_report().await;
        let mode = match report.status.state {
            State::Leading if self.is_standalone(&report) => "standalone",
            State::Leading => "leader",
            State::Following => "follower",
            State::Observing => "observer",
            _ if report.read_only => "read-only",
            _ => return None,
        };
        Some((report, mode))
    }

    pub(super) fn is_standalone(&self, report: &Report) -> bool {
        let has_grown = report.status.membership.as_ref().is_some_and(|m| m.members.len() > 1);
        self.settings.ensemble.is_standalone() && !has_grown
    }

    pub(super) async fn monitor(&self, report: &Report, mode: &str) -> Facts {
        let Report { counters, gauges, .. } = report;
        let host = Host::measure(&self.settings.storage).await;
        let (min, mean, max) = counters.traffic.latency_ms();
        let mut facts = facts! {
            "version": VERSION,
            "server_state": mode,
            "avg_latency": mean,
            "max_latency": max,
            "min_latency": min,
            "packets_received": counters.traffic.received,
            "packets_sent": counters.traffic.sent,
            "num_alive_connections": gauges.connections,
            "outstanding_requests": gauges.outstanding_requests,
            "znode_count": report.node_count(),
            "watch_count": gauges.watches,
            "ephemerals_count": gauges.ephemerals,
            "approximate_data_size": gauges.data_bytes,
            "global_sessions": gauges.sessions,
            "auth_failed_count": counters.failed_logins(),
            "stale_sessions_expired": counters.sessions_expired,
            "open_file_descriptor_count": host.open_descriptors,
            "max_file_descriptor_count": host.max_descriptors,
            "uptime": self.started.elapsed().as_millis() as u64,
            "cluster_version": report.status.cluster_version,
            "supported_cluster_version": report.status.supported_version,
        };
        if !self.is_standalone(report) {
            facts.extend(facts! {
                "peer_state": report.peer_state(),
                "quorum_size": report.voters(),
                "looking_count": counters.elections,
            });
        }
        if mode == "leader" {
            let learners = report.status.followers.len();
            facts.extend(facts! {
                "learners": learners,
                "followers": learners,
                "synced_followers": report.synced(Role::Voter),
                "synced_observers": report.synced(Role::Observer),
            });
        }
        facts
    }

    pub(super) async fn configuration(&self, report: &Report) -> Facts {
        let settings = &self.settings;
        let host = Host::measure(&settings.storage).await;
        let [port, secure_port] = [&settings.ports.client, &settings.ports.secure_client]
            .map(|address| address.as_ref().map_or(-1, |address| i32::from(address.port)));
        let mut facts = facts! {
            "clientPort": port,
            "secureClientPort": secure_port,
            "dataDir": settings.storage.data_dir.to_string_lossy(),
            "dataDirSize": host.data.used_bytes,
            "dataLogDir": settings.storage.log_dir.to_string_lossy(),
            "dataLogSize": host.log.used_bytes,
            "tickTime": settings.sessions.tick.as_millis() as u64,
            "maxClientCnxns": settings.limits.max_connections_per_address.unwrap_or(0),
            "minSessionTimeout": settings.sessions.min_timeout.as_millis() as u64,
            "maxSessionTimeout": settings.sessions.max_timeout.as_millis() as u64,
            "clientPortListenBacklog": crate::listen::BACKLOG,
            "serverId": settings.ensemble.id,
        };
        if let Some(own) = settings.ensemble.own_line().filter(|_| !self.is_standalone(report)) {
            facts.extend(facts! {
                "initLimit": settings.ensemble.init_limit,
                "syncLimit": settings.ensemble.sync_limit,
                "electionAlg": 3,
                "electionPort": own.address.election_port,
                "quorumPort": own.address.peer_port,
                "peerType": u8::from(report.status.state == State::Observing),
            });
        }
        facts
    }

    /// The time since 1970, in milliseconds, of a moment on the member's own clock.
    pub(super) fn unix_ms(&self, since_start: Duration) -> u64 {
        let start = UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(self.started.elapsed());
        (start + since_start).as_millis() as u64
    }

    pub(super) async fn directories(&self) -> Facts {
        let host = Host::measure(&self.settings.storage).await;
        facts! { "datadir_size": host.data.used_bytes, "logdir_size": host.log.used_bytes }
    }

    pub(super) fn watches_by_session(&self) -> BTreeMap<i64, Vec<String>> {
        grouped(self.source.watches())
    }

    pub(super) fn watches_by_path(&self) -> BTreeMap<String, Vec<i64>> {
        grouped(self.source.watches().into_iter().map(|(id, path)| (path, id)))
    }
}

impl Report {
    /// Apache counts the root twice. So do we, or a count would seem to fall in a migration.
    pub(super) fn node_count(&self) -> u64 {
        self.gauges.nodes + 1
    }

    pub(super) fn voters(&self) -> usize {
        self.status.membership.as_ref().map_or(0, |membership| membership.voters().count())
    }

    /// How many others in this role keep up with this member, if it leads.
    pub(super) fn synced(&self, role: Role) -> usize {
        let Some(membership) = &self.status.membership else { return 0 };
        let admitted = self.status.followers.iter().filter(|f| membership.admits(f.id, f.disk));
        admitted.filter(|f| f.caught_up && membership.members[&f.id].role == role).count()
    }

    pub(super) fn zab_phase(&self) -> &'static str {
        match self.status.state {
            State::Unfounded | State::Looking => "election",
            State::Synchronising => "synchronization",
            State::Following | State::Observing | State::Leading => "broadcast",
        }
    }

    fn peer_state(&self) -> String {
        let role = match self.status.state {
            State::Unfounded | State::Looking => "looking",
            State::Synchronising | State::Following => "following",
            State::Observing => "observing",
            State::Leading => "leading",
        };
        format!("{role} - {}", self.zab_phase())
    }
}

pub fn environment() -> Facts {
    let system = rustix::system::uname();
    facts! {
        "zookeeper.version": VERSION,
        "zabra.version": env!("CARGO_PKG_VERSION"),
        "host.name": system.nodename().to_string_lossy(),
        // Apache's mark for a property that is not set.
        "java.version": "<NA>",
        "os.name": system.sysname().to_string_lossy(),
        "os.arch": system.machine().to_string_lossy(),
        "os.version": system.release().to_string_lossy(),
    }
}

pub fn java_endpoint(address: SocketAddr) -> String {
    let host = zabra_auth::java_address(address.ip());
    match address.ip().to_canonical() {
        IpAddr::V4(_) => format!("{host}:{}", address.port()),
        IpAddr::V6(_) => format!("[{host}]:{}", address.port()),
    }
}

/// Apache's four letters for an operation, which are mostly the first four of its name.
pub fn operation_name(operation: Option<(OpCode, i32)>) -> String {
    match operation {
        None => "SESS".into(),
        Some((operation, _)) => format!("{operation:?}").to_uppercase().chars().take(4).collect(),
    }
}

fn grouped<K: Ord, V>(pairs: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut groups = BTreeMap::<K, Vec<V>>::new();
    pairs.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}
