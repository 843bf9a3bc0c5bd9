//! Whether a session may be sent anything.
//!
//! A client gives up after two thirds of its timeout in silence. It is sent nothing later than a
//! third after a renewal that the leader confirmed, so it gives up before the session can expire.

use std::time::Duration;

/// Renewals lag a client's last sign of life by at most this, and so does its expiry.
const RENEWAL_INTERVAL_MAX: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Lease {
    term: Duration,
    /// When the last confirmed renewal was sent.
    renewed_at: Duration,
    /// The client has shown life since the last renewal was sent. Nothing else justifies one:
    /// events for a dead client must not keep its locks.
    active: bool,
    renewing: bool,
}

impl Lease {
    /// Opening a session counts as its first renewal.
    pub fn new(timeout_ms: i32, sent_at: Duration) -> Self {
        let term = Duration::from_millis(timeout_ms.max(0) as u64) / 3;
        Self { term, renewed_at: sent_at, active: false, renewing: false }
    }

    #[inline]
    pub fn holds(&self, now: Duration) -> bool {
        now < self.renewed_at + self.term
    }

    #[inline]
    pub fn note_activity(&mut self) {
        self.active = true;
    }

    /// Whether the client has shown life that no renewal has yet reported.
    pub fn owes_renewal(&self) -> bool {
        self.active
    }

    /// Whether a renewal cannot wait to share a round with others.
    #[inline]
    pub fn is_urgent(&self, now: Duration) -> bool {
        now >= self.renewed_at + self.term * 3 / 4
    }

    /// Returns whether to send a renewal now.
    pub fn begin_renewal(&mut self, now: Duration) -> bool {
        let due = now >= self.renewed_at + (self.term / 2).min(RENEWAL_INTERVAL_MAX);
        let begin = due && self.active && !self.renewing;
        if begin {
            (self.active, self.renewing) = (false, true);
        }
        begin
    }

    /// Whether the lease has lapsed with no renewal in sight.
    pub fn is_stranded(&self, now: Duration) -> bool {
        !self.holds(now) && !self.active && !self.renewing
    }

    pub fn end_renewal(&mut self, sent_at: Duration, is_granted: bool) {
        self.renewing = false;
        if is_granted {
            self.renewed_at = self.renewed_at.max(sent_at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_renewal_extends_nothing_and_may_be_tried_again() {
        let (mut lease, now) = (Lease::new(3_000, Duration::ZERO), Duration::from_secs(1));
        for is_granted in [false, true] {
            lease.note_activity();
            assert!(lease.begin_renewal(now));
            lease.end_renewal(now, is_granted);
            assert_eq!(lease.holds(now), is_granted);
        }
    }
}
