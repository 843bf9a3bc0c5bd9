//! The keys that are left when every setting has been read. Most get a warning. One that asks
//! for protection that we cannot give stops the start.

use super::Result;
use super::properties::{Entry, Properties};

/// A key, the value with which it asks for nothing, and what to do instead. A key that ends in a
/// dot stands for all below it, and `ssl.` also stands for `ssl.quorum.`.
const REFUSED: &[(&str, Option<&str>, &str)] = &[
    ("quorum.auth.enableSasl", Some("false"), "authenticate peers with sslQuorum=true"),
    ("quorum.auth.learnerRequireSasl", Some("false"), "authenticate peers with sslQuorum=true"),
    ("quorum.auth.serverRequireSasl", Some("false"), "authenticate peers with sslQuorum=true"),
    ("portUnification", Some("false"), "give every member the same sslQuorum"),
    ("ssl.crl", Some("false"), "use short-lived certificates"),
    ("ssl.ocsp", Some("false"), "use short-lived certificates"),
    ("com.sun.net.ssl.checkRevocation", Some("false"), "use short-lived certificates"),
    ("ssl.authProvider", Some("x509"), "Zabra cannot load Java classes"),
    ("ssl.context.supplier.class", None, "Zabra cannot load Java classes"),
    ("admin.forceHttps", Some("false"), "set admin.serverAddress=127.0.0.1 behind a proxy"),
    ("admin.needClientAuth", Some("false"), "set admin.serverAddress=127.0.0.1 behind a proxy"),
    ("admin.portUnification", Some("false"), "set admin.serverAddress=127.0.0.1 behind a proxy"),
    ("metricsProvider.ssl.", None, "set metricsProvider.httpHost=127.0.0.1 behind a proxy"),
    ("audit.enable", Some("false"), "Zabra keeps no audit log"),
    ("DigestAuthenticationProvider.digestAlg", Some("SHA1"), "digests are SHA-1"),
    ("SASLAuthenticationProvider.superPassword", None, "name a JAAS user in superUser"),
    ("letAnySaslUserDoX", None, "add the reader to the ACLs"),
    ("ensembleAuthName", None, "the ensemble scheme needs a Java class"),
    ("group.", None, "a quorum is a majority of the voters"),
    ("weight.", Some("1"), "a quorum is a majority of the voters"),
    ("oraclePath", None, "a quorum is a majority of the voters"),
];

/// Apache's keys for machinery that Zabra lacks, or for what it always does.
const HARMLESS: &[&str] = &[
    "admin.commandURL",
    "admin.idleTimeout",
    "audit.impl.class",
    "autopurge.purgeInterval",
    "client.certReload",
    "clientPortListenBacklog",
    "cnxTimeout",
    "commitLogCount",
    "commitProcessor.",
    "connectToLearnerMasterLimit",
    "digest.enabled",
    "electionAlg",
    "electionPortBindRetry",
    "fips-mode",
    "fsync.warningthresholdms",
    "globalOutstandingLimit",
    "jaasLoginRenew",
    "kerberos.",
    "leaderServes",
    "metricsProvider.",
    "multiAddress.",
    "netty.",
    "nio.",
    "observerMasterPort",
    "preAllocSize",
    "quorum.auth.",
    "quorum.cnxn.threads.size",
    "serverCnxnFactory",
    "snapCount",
    "snapSizeLimitInKb",
    "snapshot.",
    "ssl.allowReverseDnsLookup",
    "ssl.clientAuth",
    "ssl.handshakeDetectionTimeoutMillis",
    "ssl.hostnameVerification",
    "ssl.protocol",
    "ssl.sslProvider",
    "sslQuorumReloadCertFiles",
    "syncEnabled",
    "tcpKeepAlive",
];

/// The beginnings, in lower case, of keys that it is unsafe to pass over when we do not know them.
const SECURITY_STEMS: &[&str] =
    &["ssl", "secureclient", "enforce.auth", "sessionrequire", "authprovider", "quorum.auth"];

pub fn review(config: &mut Properties) -> Result<()> {
    for entry in config.take_rest() {
        let key = entry.key.as_str();
        if check(&entry)? || HARMLESS.iter().any(|pattern| matches(pattern, key)) {
            config.warn(&entry, "has no effect in Zabra");
        } else if key == "requireClientAuthScheme" {
            config.warn(&entry, "has no effect, nor in Apache: see sessionRequireClientSASLAuth");
        } else {
            // Apache puts this prefix before every key itself, and ignores one that has it already.
            let bare = key.strip_prefix("zookeeper.").unwrap_or(key);
            let nearest = config.nearest_known(bare);
            let verdict = format!("is not a known setting; the nearest is {nearest}");
            if has_security_stem(bare) {
                return Err(entry.place.error(format!("{} {verdict}", key.escape_debug())));
            }
            config.warn(&entry, verdict);
        }
    }
    Ok(())
}

/// Fails if the entry asks for something refused. True if it names such a thing but leaves it off.
pub fn check(Entry { key, value, place }: &Entry) -> Result<bool> {
    let Some((_, off, advice)) = REFUSED.iter().find(|(pattern, ..)| matches(pattern, key)) else {
        return Ok(false);
    };
    if value.is_empty() || off.is_some_and(|off| off.eq_ignore_ascii_case(value)) {
        return Ok(true);
    }
    Err(place.error(format!("{} is not supported: {advice}", key.escape_debug())))
}

/// Whether `key` has no effect whatever its value.
pub fn has_no_effect(key: &str) -> bool {
    !has_security_stem(key) && HARMLESS.iter().any(|pattern| matches(pattern, key))
}

fn has_security_stem(key: &str) -> bool {
    SECURITY_STEMS.iter().any(|stem| key.to_ascii_lowercase().starts_with(stem))
}

fn matches(pattern: &str, key: &str) -> bool {
    let key = key.replacen("ssl.quorum.", "ssl.", 1);
    if pattern.ends_with('.') { key.starts_with(pattern) } else { key == pattern }
}

#[cfg(test)]
pub fn refused_keys() -> impl Iterator<Item = &'static str> {
    REFUSED.iter().map(|(key, ..)| *key)
}
