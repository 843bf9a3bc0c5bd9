//! Which JVM system properties Apache's server reads, and their keys in zoo.cfg.
//!
//! A pattern that ends in a dot matches every name below it.

const PREFIX: &str = "zookeeper.";

/// Read without the `zookeeper.` prefix.
const UNPREFIXED: &[&str] = &[
    "com.sun.net.ssl.checkRevocation",
    "java.security.auth.login.config",
    "jute.maxbuffer",
    "readonlymode.enabled",
    "znode.container.",
];

/// For the logging configuration, JMX and the Java client, which shares `JVMFLAGS`.
const UNRELATED: &[&str] = &[
    "auditlog.",
    "client.secure",
    "clientCnxnSocket",
    "console.",
    "disableAutoWatchReset",
    "jmx.",
    "log.",
    "request.timeout",
    "root.",
    "sasl.client",
    "sasl.client.",
    "sasl.clientconfig",
    "server.principal",
    "server.realm",
    "tracelog.",
];

/// Keys that `QuorumPeerConfig` takes from zoo.cfg only, and Zabra's own keys.
const FILE_ONLY: &[&str] = &[
    "autopurge.",
    "clientPort",
    "clientPortAddress",
    "clusterVersion",
    "dataDir",
    "dataLogDir",
    "dynamicConfigFile",
    "failureTimeoutMs",
    "founding",
    "heartbeatMs",
    "initLimit",
    "localSessionsEnabled",
    "localSessionsUpgradingEnabled",
    "logFormat",
    "maxClientCnxns",
    "maxSessionTimeout",
    "memoryLimitBytes",
    "metricsProvider.",
    "minSessionTimeout",
    "myid",
    "peerType",
    "portUnification",
    "quorum.auth.",
    "quorumListenOnAllIPs",
    "reconfigEnabled",
    "secureClientPort",
    "secureClientPortAddress",
    "server.",
    "snapshotLogBytes",
    "sslQuorum",
    "standaloneEnabled",
    "syncLimit",
    "tickTime",
    "version",
    "workerThreads",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage<'a> {
    /// It has the effect of this key in zoo.cfg.
    Setting(&'a str),
    /// Apache ignores it, although this key in zoo.cfg has an effect.
    FileOnly(&'a str),
    Unrelated,
}

pub fn classify_property(name: &str) -> Usage<'_> {
    match name.strip_prefix(PREFIX) {
        None if is_listed(UNPREFIXED, name) => Usage::Setting(name),
        None => Usage::Unrelated,
        Some(key) if key.is_empty() || is_listed(UNRELATED, key) => Usage::Unrelated,
        Some(key) if is_listed(FILE_ONLY, key) || is_listed(UNPREFIXED, key) => {
            Usage::FileOnly(key)
        }
        Some(key) => Usage::Setting(key),
    }
}

/// Whether a property whose name begins with `start` may be one that the server reads.
pub fn may_start_server_property(start: &str) -> bool {
    let mut patterns = UNPREFIXED.iter().chain([&PREFIX]);
    patterns.any(|pattern| pattern.starts_with(start))
        || classify_property(start) != Usage::Unrelated
}

fn is_listed(patterns: &[&str], name: &str) -> bool {
    let is_match = |pattern: &&str| match pattern.ends_with('.') {
        true => name.starts_with(pattern),
        false => name == *pattern,
    };
    patterns.iter().any(is_match)
}
