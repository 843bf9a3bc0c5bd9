//! Asks one member about itself with `srvr`, the one word that no server can be told to refuse.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use zabra_client::{Host, Tls, four_letter_word};
use zabra_zab::{ClusterVersion, Zxid};

use crate::target::{CERTIFICATE_ADVICE, wants_certificate};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Leader,
    Follower,
    Observer,
    Standalone,
    ReadOnly,
}

const MODES: [(Mode, &str); 5] = [
    (Mode::Leader, "leader"),
    (Mode::Follower, "follower"),
    (Mode::Observer, "observer"),
    (Mode::Standalone, "standalone"),
    (Mode::ReadOnly, "read-only"),
];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub role: Mode,
    pub version: String,
    /// This and the next are absent for Apache ZooKeeper.
    pub cluster_version: Option<u64>,
    pub supported_cluster_version: Option<u64>,
    pub zxid: u64,
    /// Without the one that asked.
    pub connections: u64,
    pub outstanding: u64,
    pub nodes: u64,
    /// This and the latencies count from the member's start.
    pub requests: u64,
    pub mean_latency_ms: f64,
    pub max_latency_ms: f64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProbeError {
    #[error("it runs, but is not part of a quorum")]
    NotServing,
    #[error("it did not answer as a server does; is this a client port, and does it want TLS?")]
    Unintelligible,
    #[error("it did not answer in time")]
    TimedOut,
    #[error("{0}")]
    Unreachable(String),
}

pub async fn probe(host: Host, tls: Option<Tls>, patience: Duration) -> Result<Report, ProbeError> {
    let answer =
        tokio::time::timeout(patience, four_letter_word(&host, tls.as_ref(), "srvr")).await;
    let answer = answer.map_err(|_| ProbeError::TimedOut)?;
    let answer = answer.map_err(|error| match wants_certificate(&error) {
        true => ProbeError::Unreachable(CERTIFICATE_ADVICE.to_owned()),
        false => ProbeError::Unreachable(error.to_string()),
    })?;
    if answer.contains("not currently serving") {
        return Err(ProbeError::NotServing);
    }
    parse(&answer).ok_or(ProbeError::Unintelligible)
}

pub fn parse(answer: &str) -> Option<Report> {
    let field = |name| answer.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let number = |name| field(name)?.parse::<u64>().ok();
    let latency = |n| field("Latency min/avg/max")?.split('/').nth(n)?.parse().ok();
    let release = field("Zookeeper version")?.split(',').next()?;
    // Ours is "3.9.3-zabra-0.1.0", and Apache's ends in a commit.
    let version = release.find("zabra-").map_or(release.split('-').next()?, |at| &release[at..]);
    // Release 0.1.0 prints neither version.
    let default_version = version.starts_with("zabra-").then_some(ClusterVersion::FIRST.0.into());
    Some(Report {
        role: MODES.iter().find(|(_, name)| Some(*name) == field("Mode"))?.0,
        version: version.to_owned(),
        cluster_version: number("Cluster version").or(default_version),
        supported_cluster_version: number("Supported cluster version").or(default_version),
        zxid: Zxid::from_hex(field("Zxid")?)?.0,
        connections: number("Connections")?.saturating_sub(1),
        outstanding: number("Outstanding")?,
        nodes: number("Node count")?,
        requests: number("Received")?,
        mean_latency_ms: latency(1)?,
        max_latency_ms: latency(2)?,
    })
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        MODES.iter().filter(|(mode, _)| mode == self).try_for_each(|(_, name)| f.write_str(name))
    }
}
