//! Apache's AdminServer commands: the four-letter words again, as JSON.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use zabra_admin::{MemberSpec, Role};
use zabra_replica::ConnectionView;

use super::facts::{self, Facts, NOT_SERVING, VERSION, java_endpoint};
use super::host::Host;
use super::{Inspector, Report, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Open,
    /// It reveals settings or addresses. Callers on other hosts need the super-user, unless HTTP
    /// is enabled explicitly.
    Local,
    /// It reveals paths or sessions, changes something, or reads the whole tree.
    SuperUser,
    /// Something else does its job, as this tells the caller.
    Replaced(&'static str),
}

/// A command's name, its short name, and who may run it.
pub const COMMANDS: [(&str, &str, Access); 28] = [
    ("configuration", "conf", Access::Local),
    ("connection_stat_reset", "crst", Access::SuperUser),
    ("connections", "cons", Access::SuperUser),
    ("dirs", "dirs", Access::Open),
    ("dump", "dump", Access::SuperUser),
    ("environment", "envi", Access::Local),
    ("get_trace_mask", "gtmk", Access::Open),
    ("hash", "hash", Access::SuperUser),
    ("initial_configuration", "icfg", Access::Local),
    ("is_read_only", "isro", Access::Open),
    ("last_snapshot", "lsnp", Access::Open),
    ("leader", "lead", Access::Open),
    ("monitor", "mntr", Access::Open),
    ("observer_connection_stat_reset", "orst", Access::SuperUser),
    ("observers", "obsr", Access::Open),
    ("restore", "rest", Access::Replaced("Stop the ensemble, and use `zabra restore`")),
    ("ruok", "ruok", Access::Open),
    ("server_stats", "srvr", Access::Open),
    ("set_trace_mask", "stmk", Access::SuperUser),
    (
        "snapshot",
        "snap",
        Access::Replaced("Use `zabra backup`, and `zabra export` for Apache's format"),
    ),
    ("stat_reset", "srst", Access::SuperUser),
    ("stats", "stat", Access::Local),
    ("system_properties", "sysp", Access::Local),
    ("voting_view", "voting_view", Access::Local),
    ("watch_summary", "wchs", Access::Open),
    ("watches", "wchc", Access::SuperUser),
    ("watches_by_path", "wchp", Access::SuperUser),
    ("zabstate", "zabstate", Access::Open),
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arguments {
    trace_mask: Option<i64>,
}

impl<S: Source> Inspector<S> {
    /// The fields of the reply to a command in [`COMMANDS`], or its error.
    pub(super) async fn command(
        &self,
        name: &str,
        arguments: Arguments,
    ) -> Result<Value, &'static str> {
        match name {
            "environment" | "system_properties" => return Ok(object(facts::environment())),
            "get_trace_mask" => {
                return Ok(json!({ "tracemask": self.trace_mask.load(Ordering::Relaxed) }));
            }
            "set_trace_mask" => {
                let mask =
                    arguments.trace_mask.ok_or("setTraceMask requires long traceMask argument")?;
                self.trace_mask.store(mask, Ordering::Relaxed);
                return Ok(json!({ "tracemask": mask }));
            }
            "zabstate" => return Ok(zab_state(&self.source.report().await)),
            _ => {}
        }
        let (report, mode) = self.serving().await.ok_or(NOT_SERVING)?;
        let Report { status, gauges, .. } = &report;
        Ok(match name {
            // Unlike the word, and as in Apache, this is an error without a quorum.
            "ruok" => json!({}),
            "is_read_only" => json!({ "read_only": report.read_only }),
            "server_stats" => self.server_stats(&report, mode),
            "stats" => merged(self.server_stats(&report, mode), self.connections(false)),
            "connections" => self.connections(true),
            "monitor" => object(self.monitor(&report, mode).await),
            "configuration" => {
                let facts = self.configuration(&report).await.into_iter();
                facts.map(|(name, value)| (snake_case(name), value)).collect()
            }
            // Apache returns zoo.cfg as it stands, passwords and all.
            "initial_configuration" => {
                json!({ "initial_configuration": self.configuration_text(&report).await })
            }
            "hash" => {
                let (zxid, digest) = self.source.digest().await;
                json!({ "digests": [{ "zxid": zxid.to_wire(), "digest": digest }] })
            }
            "last_snapshot" => match Host::measure(&self.settings.storage).await.last_snapshot {
                Some((zxid, at)) => json!({ "zxid": format!("{:x}", zxid.0), "timestamp": at }),
                None => json!({ "zxid": format!("{:x}", -1i64), "timestamp": -1 }),
            },
            // No figures are kept for each observer.
            "observer_connection_stat_reset" => json!({}),
            "dirs" => object(self.directories().await),
            "leader" => {
                let leader = members(&report).find(|member| Some(member.id) == status.leader);
                json!({
                    "is_leader": status.leader == Some(status.id),
                    "leader_id": status.leader,
                    "leader_ip": leader.map(|leader| leader.address.host),
                })
            }
            "voting_view" => {
                let voters = members(&report).filter(|member| member.role == Role::Voter);
                let view = voters.filter(|_| !self.is_standalone(&report)).map(voter);
                json!({ "current_config": view.collect::<Map<_, _>>() })
            }
            "observers" => {
                let observers = members(&report).filter(|member| member.role == Role::Observer);
                let connected = observers.filter(|o| status.followers.iter().any(|f| f.id == o.id));
                let list: Vec<_> = connected.map(|o| json!({ "sid": o.id })).collect();
                json!({ "synced_observers": report.synced(Role::Observer), "observers": list })
            }
            "dump" => {
                let sessions = self.source.sessions().into_iter();
                let owners = sessions.filter(|session| !session.ephemerals.is_empty());
                let paths: BTreeMap<_, _> = owners.map(|s| (s.id, s.ephemerals)).collect();
                json!({ "session_id_to_ephemeral_paths": paths })
            }
            "watch_summary" => json!({
                "num_connections": gauges.watching_connections,
                "num_paths": gauges.watched_paths,
                "num_total_watches": gauges.watches,
            }),
            "watches" => json!({ "session_id_to_watched_paths": self.watches_by_session() }),
            "watches_by_path" => json!({ "path_to_session_ids": self.watches_by_path() }),
            "connection_stat_reset" => {
                self.source.reset_connection_traffic();
                json!({})
            }
            "stat_reset" => {
                self.source.reset_server_traffic();
                json!({})
            }
            _ => unreachable!("{name} is in COMMANDS"),
        })
    }

    fn server_stats(&self, report: &Report, mode: &str) -> Value {
        let Report { status, counters, gauges, read_only } = report;
        let (min, mean, max) = counters.traffic.latency_ms();
        json!({
            "version": VERSION,
            "read_only": read_only,
            "node_count": report.node_count(),
            "server_stats": {
                "server_state": mode,
                "last_processed_zxid": status.applied.to_wire(),
                "packets_sent": counters.traffic.sent,
                "packets_received": counters.traffic.received,
                "outstanding_requests": gauges.outstanding_requests,
                "num_alive_client_connections": gauges.connections,
                "min_latency": min,
                "avg_latency": mean,
                "max_latency": max,
                "auth_failed_count": counters.failed_logins(),
                "uptime": self.started.elapsed().as_millis() as u64,
            },
        })
    }

    fn connections(&self, in_full: bool) -> Value {
        let describe = |ConnectionView { address, session, timeout_ms, outstanding, stats }| {
            let brief = json!({
                "remote_socket_address": java_endpoint(address),
                "outstanding_requests": outstanding,
                "packets_received": stats.traffic.received,
                "packets_sent": stats.traffic.sent,
            });
            if !in_full {
                return brief;
            }
            let (min, mean, max) = stats.traffic.latency_ms();
            let details = json!({
                "session_id": session,
                "session_timeout": timeout_ms,
                "established": self.unix_ms(stats.connected_at),
                "last_operation": facts::operation_name(stats.last_request),
                "last_cxid": stats.last_request.map(|(_, xid)| xid),
                "last_response_time": self.unix_ms(stats.last_answered_at),
                "last_latency": stats.last_latency.as_millis() as u64,
                "min_latency": min,
                "avg_latency": mean as u64,
                "max_latency": max,
            });
            merged(brief, details)
        };
        // Apache has a list for each of its two listeners. Ours serve from one.
        let all: Value = self.source.connections().into_iter().map(describe).collect();
        json!({ "connections": all, "secure_connections": [] })
    }
}

fn zab_state(report: &Report) -> Value {
    let status = &report.status;
    json!({
        "myid": status.id,
        "is_leader": status.leader == Some(status.id),
        "voting": status.membership.as_ref().is_some_and(|m| m.votes(status.id, status.disk)),
        "last_zxid": status.logged.to_wire(),
        "zab_epoch": status.logged.epoch(),
        "zab_counter": status.logged.counter(),
        "zabstate": report.zab_phase(),
    })
}

fn members(report: &Report) -> impl Iterator<Item = MemberSpec> {
    report.status.membership.iter().flat_map(|membership| membership.specs())
}

fn voter(MemberSpec { id, role, address }: MemberSpec) -> (String, Value) {
    let view = json!({
        "server_addresses": [format!("{}:{}", address.host, address.peer_port)],
        "election_addresses": [format!("{}:{}", address.host, address.election_port)],
        "client_address": address.client.map(|client| client.to_string()),
        "learner_type": role.to_string(),
    });
    (id.to_string(), view)
}

fn object(facts: Facts) -> Value {
    facts.into_iter().collect()
}

pub fn merged(first: Value, second: Value) -> Value {
    let fields = |value| if let Value::Object(fields) = value { fields } else { Map::new() };
    [first, second].into_iter().flat_map(fields).collect()
}

fn snake_case(name: &str) -> String {
    let part = |c: char| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase());
    name.chars().flat_map(part).collect()
}
