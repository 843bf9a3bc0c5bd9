//! When each session expires, as the leader counts it.

use std::collections::BTreeMap;
use std::time::Duration;

/// Covers the time between the start of a turn and a renewal that arrives during it.
const MARGIN: Duration = Duration::from_millis(100);
/// A longer gap between turns is the leader's own pause, which clients are not charged for.
const TURN_MAX: Duration = Duration::from_millis(500);
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Expiry {
    /// Never runs faster than real time, so no session expires early.
    clock: Duration,
    observed_at: Duration,
    next_sweep_at: Duration,
    deadlines: BTreeMap<i64, Duration>,
}

impl Expiry {
    pub fn new(now: Duration) -> Self {
        Self {
            clock: Duration::ZERO,
            observed_at: now,
            next_sweep_at: Duration::ZERO,
            deadlines: BTreeMap::new(),
        }
    }

    pub fn handle_time(&mut self, now: Duration) {
        self.clock += now.saturating_sub(self.observed_at).min(TURN_MAX);
        self.observed_at = now;
    }

    pub fn renew(&mut self, session: i64, timeout_ms: u32) {
        let deadline = self.clock + Duration::from_millis(timeout_ms.into()) + MARGIN;
        // A resume with a shorter timeout must not cut the earlier connection's lease short.
        let latest = self.deadlines.entry(session).or_default();
        *latest = deadline.max(*latest);
    }

    pub fn forget(&mut self, session: i64) {
        self.deadlines.remove(&session);
    }

    pub fn take_expired(&mut self) -> Vec<i64> {
        if self.clock < self.next_sweep_at {
            return Vec::new();
        }
        self.next_sweep_at = self.clock + SWEEP_INTERVAL;
        self.deadlines
            .extract_if(.., |_, deadline| *deadline <= self.clock)
            .map(|(id, _)| id)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resuming_with_a_shorter_timeout_keeps_the_earlier_deadline() {
        let mut expiry = Expiry::new(Duration::ZERO);
        expiry.renew(1, 9_000);
        expiry.renew(1, 4_000);
        let expired_at = (0..100).map(|turn| TURN_MAX * turn).find(|now| {
            expiry.handle_time(*now);
            expiry.take_expired() == [1]
        });
        assert_eq!(expired_at, Some(Duration::from_secs(9) + TURN_MAX));
    }
}
