//! What a member counts. Each thread keeps its own, without atomics, and a report merges them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

/// The least time between two warnings of one kind, since clients can cause them at will.
const WARNING_INTERVAL: Duration = Duration::from_secs(1);

/// Clients choose these names, so what we remember of them is bounded.
const NAMESPACES_MAX: usize = 256;
const NAMESPACE_BYTES_MAX: usize = 255;

#[derive(Clone, Debug, Default)]
pub struct Counters {
    pub traffic: Traffic,
    /// Requests that went through the log, or waited behind one that did.
    pub writes: Histogram,
    pub fsyncs: Histogram,
    /// Those that this member expired while it led.
    pub sessions_expired: u64,
    /// Times that this member has had to find a leader again.
    pub elections: u64,
    pub snapshots: u64,
    failed_logins: Tally,
    refusals: [Tally; Limit::ALL.len()],
    /// By the first name in the path, as Apache counts them.
    quota_refusals: BTreeMap<String, u64>,
    now: Duration,
}

/// Something that a client can run into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    ConnectionsPerAddress,
    Connections,
    RequestSize,
    Memory,
    Quota,
    Handshake,
    UnreadOutput,
    Watches,
}

impl Limit {
    pub const ALL: [Self; 8] = [
        Self::ConnectionsPerAddress,
        Self::Connections,
        Self::RequestSize,
        Self::Memory,
        Self::Quota,
        Self::Handshake,
        Self::UnreadOutput,
        Self::Watches,
    ];

    /// The setting to raise, where there is one.
    pub fn name(self) -> &'static str {
        match self {
            Self::ConnectionsPerAddress => "maxClientCnxns",
            Self::Connections => "maxCnxns",
            Self::RequestSize => "jute.maxbuffer",
            Self::Memory => "memoryLimitBytes",
            Self::Quota => "quota",
            Self::Handshake => "handshake",
            Self::UnreadOutput => "unread",
            Self::Watches => "watches",
        }
    }

    fn explanation(self) -> &'static str {
        match self {
            Self::ConnectionsPerAddress => {
                "its address has too many connections; raise maxClientCnxns"
            }
            Self::Connections => "there are too many connections; raise maxCnxns",
            Self::RequestSize => {
                "a request's length is negative or too large; raise jute.maxbuffer"
            }
            Self::Memory => "the tree is full; delete nodes, or raise memoryLimitBytes",
            Self::Quota => "the write would exceed a hard quota",
            Self::Handshake => "it sent no valid connect request in time",
            Self::UnreadOutput => "it leaves too many replies and events unread",
            Self::Watches => "its watches take too much memory; raise memoryLimitBytes",
        }
    }
}

impl Counters {
    /// Only the pace of warnings depends on this.
    #[inline]
    pub fn handle_time(&mut self, now: Duration) {
        self.now = now;
    }

    pub fn refuse(&mut self, limit: Limit, client: impl Display) {
        if self.refusals[limit as usize].count(self.now) {
            tracing::warn!(%client, "refused a client: {}", limit.explanation());
        }
    }

    pub(crate) fn refuse_over_quota(&mut self, path: &str, client: impl Display) {
        if self.refusals[Limit::Quota as usize].count(self.now) {
            tracing::warn!(%client, path, "refused a client: {}", Limit::Quota.explanation());
        }
        self.count_quota_refusals(path.split('/').nth(1).unwrap_or_default(), 1);
    }

    pub fn fail_login(&mut self, client: impl Display, error: impl Display) {
        if self.failed_logins.count(self.now) {
            tracing::warn!(%client, "a login failed: {error}");
        }
    }

    pub fn refusals(&self, limit: Limit) -> u64 {
        self.refusals[limit as usize].total
    }

    pub fn quota_refusals(&self) -> &BTreeMap<String, u64> {
        &self.quota_refusals
    }

    pub fn failed_logins(&self) -> u64 {
        self.failed_logins.total
    }

    pub fn merge(&mut self, other: &Self) {
        self.traffic.merge(&other.traffic);
        self.writes.merge(&other.writes);
        self.fsyncs.merge(&other.fsyncs);
        self.sessions_expired += other.sessions_expired;
        self.elections += other.elections;
        self.snapshots += other.snapshots;
        self.failed_logins.total += other.failed_logins.total;
        for (ours, theirs) in self.refusals.iter_mut().zip(other.refusals) {
            ours.total += theirs.total;
        }
        for (namespace, count) in &other.quota_refusals {
            self.count_quota_refusals(namespace, *count);
        }
    }

    fn count_quota_refusals(&mut self, namespace: &str, count: u64) {
        if let Some(total) = self.quota_refusals.get_mut(namespace) {
            *total += count;
        } else if self.quota_refusals.len() < NAMESPACES_MAX
            && namespace.len() <= NAMESPACE_BYTES_MAX
        {
            self.quota_refusals.insert(namespace.to_owned(), count);
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    total: u64,
    quiet_until: Duration,
}

impl Tally {
    /// Returns whether to log this one.
    fn count(&mut self, now: Duration) -> bool {
        self.total += 1;
        let is_due = now >= self.quiet_until;
        if is_due {
            self.quiet_until = now + WARNING_INTERVAL;
        }
        is_due
    }
}

/// Frames, and the time from receiving a request to having its reply.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub received: u64,
    pub sent: u64,
    pub answered: u64,
    latency_total: Duration,
    latency_min: Option<Duration>,
    latency_max: Duration,
}

impl Traffic {
    /// The least, the mean and the greatest latency, in milliseconds as Apache rounds them.
    pub fn latency_ms(&self) -> (u64, f64, u64) {
        let mean = self.latency_total.as_secs_f64() / self.answered.max(1) as f64;
        let min = self.latency_min.unwrap_or_default().as_millis() as u64;
        (min, (mean * 1e7).round() / 1e4, (self.latency_max.as_micros() as u64).div_ceil(1000))
    }

    pub(crate) fn count_answers(&mut self, requests: u32, latency: Duration) {
        self.answered += u64::from(requests);
        self.sent += u64::from(requests);
        self.latency_total += latency * requests;
        self.latency_min = Some(self.latency_min.map_or(latency, |min| min.min(latency)));
        self.latency_max = self.latency_max.max(latency);
    }

    fn merge(&mut self, other: &Self) {
        self.received += other.received;
        self.sent += other.sent;
        self.answered += other.answered;
        self.latency_total += other.latency_total;
        self.latency_min = self.latency_min.into_iter().chain(other.latency_min).min();
        self.latency_max = self.latency_max.max(other.latency_max);
    }
}

/// The upper bound of each bucket but the last.
const BOUNDS_MICROS: [u64; 14] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 1_000_000,
    2_500_000, 10_000_000,
];

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    pub total: Duration,
    counts: [u64; BOUNDS_MICROS.len() + 1],
}

impl Histogram {
    /// Records `events` that each took `duration`.
    pub fn record(&mut self, events: u32, duration: Duration) {
        let micros = duration.as_micros() as u64;
        self.counts[BOUNDS_MICROS.partition_point(|&bound| bound < micros)] += u64::from(events);
        self.total += duration * events;
    }

    /// Each bucket's upper bound in seconds, and the events in that bucket alone.
    pub fn buckets(&self) -> Vec<(f64, u64)> {
        let bounds = BOUNDS_MICROS.iter().map(|&micros| micros as f64 / 1e6);
        bounds.chain([f64::INFINITY]).zip(self.counts).collect()
    }

    fn merge(&mut self, other: &Self) {
        self.total += other.total;
        self.counts.iter_mut().zip(other.counts).for_each(|(ours, theirs)| *ours += theirs);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_counted_in_full_and_logged_once_a_second() {
        let mut tally = Tally::default();
        let logged = (0..3000).filter(|ms| tally.count(Duration::from_millis(*ms))).count();
        assert_eq!((logged, tally.total), (3, 3000));
    }

    #[test]
    fn the_counts_of_threads_add_up() {
        let mut all = Counters::default();
        for ms in [1, 4] {
            let mut one = Counters::default();
            one.traffic.count_answers(2, Duration::from_millis(ms));
            one.writes.record(2, Duration::from_millis(ms));
            (0..1000).for_each(|n| one.refuse_over_quota(&format!("/{n}/a"), "a client"));
            all.merge(&one);
        }
        assert_eq!(all.traffic.latency_ms(), (1, 2.5, 4));
        let filled: Vec<_> = all.writes.buckets().into_iter().filter(|(_, n)| *n > 0).collect();
        assert_eq!(filled, [(0.001, 2), (0.005, 2)]);
        assert_eq!((all.refusals(Limit::Quota), all.quota_refusals()["0"]), (2000, 2));
        assert_eq!(all.quota_refusals().len(), NAMESPACES_MAX);
    }
}
