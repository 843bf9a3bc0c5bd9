//! The four-letter words, in the line formats that tools parse.

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use zabra_replica::{ConnectionView, Traffic};

use super::facts::{self, Facts, NOT_SERVING, VERSION, java_endpoint};
use super::{Inspector, Report, Source};

const WORDS: [&str; 18] = [
    "conf", "cons", "crst", "dirs", "dump", "envi", "gtmk", "hash", "isro", "mntr", "ruok", "srst",
    "srvr", "stat", "stmk", "wchc", "wchp", "wchs",
];

/// For the whole exchange, so that a caller who never reads holds nothing for long.
const DEADLINE: Duration = Duration::from_secs(10);
const LINGER: Duration = Duration::from_secs(1);

/// Whether a connection that began with these bytes asks a four-letter word.
pub fn is_word(received: &[u8]) -> bool {
    word(received).is_some()
}

fn word(received: &[u8]) -> Option<&'static str> {
    WORDS.into_iter().find(|word| received.starts_with(word.as_bytes()))
}

impl<S: Source> Inspector<S> {
    /// Answers a connection for which [`is_word`] held, and closes it. `received` is all that has
    /// been read from it.
    pub async fn answer(
        &self,
        received: &[u8],
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        caller: SocketAddr,
    ) {
        let Some(word) = word(received) else { return };
        let exchange = async {
            let turn = match word {
                "cons" | "dump" | "hash" | "wchc" | "wchp" => self.listings.acquire().await.ok(),
                _ => None,
            };
            let whitelist = &self.settings.word_whitelist;
            let text = if !whitelist.contains(word) && !whitelist.contains("*") {
                format!("{word} is not executed because it is not in the whitelist.\n")
            } else if word == "stmk" {
                let mask = AsyncReadExt::chain(&received[4..], &mut stream).read_i64().await?;
                self.trace_mask.store(mask, Ordering::Relaxed);
                mask.to_string()
            } else {
                self.text(word, caller).await
            };
            // One write, because some clients read only once.
            stream.write_all(text.as_bytes()).await?;
            drop((text, turn));
            stream.shutdown().await?;
            // Closing with input unread would reset the connection, and could lose the answer.
            let (mut rest, mut sink) = ((&mut stream).take(4096), tokio::io::sink());
            tokio::time::timeout(LINGER, tokio::io::copy(&mut rest, &mut sink)).await??;
            io::Result::Ok(())
        };
        if let Ok(Err(error)) = tokio::time::timeout(DEADLINE, exchange).await {
            tracing::debug!("answering {word} to {caller}: {error}");
        }
    }

    async fn text(&self, word: &str, caller: SocketAddr) -> String {
        match word {
            "ruok" => return "imok".into(),
            "envi" => return format!("Environment:\n{}", pairs("", "=", facts::environment())),
            "gtmk" => return self.trace_mask.load(Ordering::Relaxed).to_string(),
            _ => {}
        }
        let Some((report, mode)) = self.serving().await else {
            return if word == "isro" { "null".into() } else { format!("{NOT_SERVING}\n") };
        };
        let gauges = &report.gauges;
        match word {
            "isro" => if report.read_only { "ro" } else { "rw" }.into(),
            "srvr" => summary(&report, mode, ""),
            "stat" => {
                let clients = self.clients(caller, |_| String::new());
                summary(&report, mode, &format!("Clients:\n{clients}"))
            }
            "cons" => self.clients(caller, |view| self.session_details(view, &report)),
            "mntr" => {
                let quotas = report.counters.quota_refusals().iter().map(|(namespace, count)| {
                    format!("zk_{namespace}_quota_exceeded_error_per_namespace\t{count}")
                });
                pairs("zk_", "\t", self.monitor(&report, mode).await) + &lines(quotas)
            }
            "conf" => {
                let text = self.configuration_text(&report).await;
                match report.status.membership.as_ref().filter(|_| !self.is_standalone(&report)) {
                    Some(membership) => format!("{text}membership: \n{}", membership.config_text()),
                    None => text,
                }
            }
            "dirs" => pairs("", ": ", self.directories().await),
            "dump" => self.dump(),
            "hash" => {
                let (zxid, digest) = self.source.digest().await;
                format!("{:x}: {digest}\n", zxid.0)
            }
            "wchs" => format!(
                "{} connections watching {} paths\nTotal watches:{}\n",
                gauges.watching_connections, gauges.watched_paths, gauges.watches
            ),
            "wchc" => {
                let groups = self.watches_by_session().into_iter();
                groups.map(|(id, paths)| outline(hex(id), paths)).collect::<String>() + "\n"
            }
            "wchp" => {
                let groups = self.watches_by_path().into_iter();
                let groups = groups.map(|(path, ids)| outline(path, ids.into_iter().map(hex)));
                groups.collect::<String>() + "\n"
            }
            "crst" => {
                self.source.reset_connection_traffic();
                "Connection stats reset.\n".into()
            }
            "srst" => {
                self.source.reset_server_traffic();
                "Server stats reset.\n".into()
            }
            _ => unreachable!("{word} is in WORDS"),
        }
    }

    pub(super) async fn configuration_text(&self, report: &Report) -> String {
        pairs("", "=", self.configuration(report).await)
    }

    /// Apache lists the connection that asks, too.
    fn clients(&self, caller: SocketAddr, details: impl Fn(&ConnectionView) -> String) -> String {
        let others = self.source.connections().into_iter().map(|view| {
            let (address, queued) = (java_endpoint(view.address), view.outstanding);
            let Traffic { received, sent, .. } = view.stats.traffic;
            format!(
                " /{address}[1](queued={queued},recved={received},sent={sent}{})",
                details(&view)
            )
        });
        let own = format!(" /{}[0](queued=0,recved=1,sent=0)", java_endpoint(caller));
        lines(others.chain([own, String::new()]))
    }

    fn session_details(&self, view: &ConnectionView, report: &Report) -> String {
        let ConnectionView { session, timeout_ms, stats, .. } = view;
        if *session == 0 {
            return String::new();
        }
        let (min, mean, max) = stats.traffic.latency_ms();
        format!(
            ",sid={session:#x},lop={},est={},to={timeout_ms},lcxid={:#x},lzxid={},lresp={},\
             llat={},minlat={min},avglat={mean:.0},maxlat={max}",
            facts::operation_name(stats.last_request),
            self.unix_ms(stats.connected_at),
            stats.last_request.map_or(0, |(_, xid)| xid.max(0)),
            report.status.applied,
            self.unix_ms(stats.last_answered_at),
            stats.last_latency.as_millis(),
        )
    }

    fn dump(&self) -> String {
        let sessions = self.source.sessions();
        let timeouts = sessions.iter().map(|s| format!("{}\t{}ms", hex(s.id), s.timeout_ms));
        let owners: Vec<_> = sessions.iter().filter(|s| !s.ephemerals.is_empty()).collect();
        let owned = owners.iter().map(|s| outline(format!("{}:", hex(s.id)), &s.ephemerals));
        format!(
            "SessionTracker dump:\nGlobal Sessions({}):\n{}\
             ephemeral nodes dump:\nSessions with Ephemerals ({}):\n{}",
            sessions.len(),
            lines(timeouts),
            owners.len(),
            owned.collect::<String>(),
        )
    }
}

fn summary(report: &Report, mode: &str, clients: &str) -> String {
    let Report { status, counters, gauges, .. } = report;
    let (min, mean, max) = counters.traffic.latency_ms();
    format!(
        "Zookeeper version: {VERSION}\n{clients}Latency min/avg/max: {min}/{mean:?}/{max}\n\
         Received: {}\nSent: {}\nConnections: {}\nOutstanding: {}\nZxid: {}\nMode: {mode}\n\
         Node count: {}\nCluster version: {}\nSupported cluster version: {}\n",
        counters.traffic.received,
        counters.traffic.sent,
        // The one that asks is among them.
        gauges.connections + 1,
        gauges.outstanding_requests,
        status.applied,
        report.node_count(),
        status.cluster_version.0,
        status.supported_version.0,
    )
}

fn hex(session: i64) -> String {
    format!("{session:#x}")
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.map(|line| line + "\n").collect()
}

fn pairs(prefix: &str, separator: &str, facts: Facts) -> String {
    lines(facts.into_iter().map(|(name, value)| match value {
        Value::String(text) => format!("{prefix}{name}{separator}{}", text.replace('\n', " ")),
        number => format!("{prefix}{name}{separator}{number}"),
    }))
}

fn outline(heading: String, items: impl IntoIterator<Item: Display>) -> String {
    lines([heading].into_iter().chain(items.into_iter().map(|item| format!("\t{item}"))))
}
