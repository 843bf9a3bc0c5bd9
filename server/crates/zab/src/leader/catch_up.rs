//! Slowing commits for a joining member that could not otherwise catch up.
//!
//! Clients have a bounded number of bytes in flight, so a delayed commit slows them down. Offsets
//! here are those of [`History::offset_of`](crate::history::History::offset_of).

use std::time::Duration;

use crate::local::Local;

/// In failure timeouts: how long a member that waits for its vote may lag before commits slow.
const ADMISSION_DELAY: u32 = 2;

/// A link's state at one heartbeat.
pub(super) struct Sample {
    /// The follower needs the history after this offset.
    pub offset: u64,
    /// Changes whenever the follower has stored a proposal or received a snapshot chunk.
    pub progress: (u64, u64),
    pub is_in_snapshot: bool,
    pub awaits_admission: bool,
    /// Commits are not slowed for a follower that has made no progress for this long.
    pub progress_timeout: Duration,
}

/// Exists while a follower is synchronising, or lags and has not been admitted.
pub(super) struct CatchUp {
    started_at: Duration,
    progress_at: Duration,
    previous: Sample,
    /// Proposals that start at or after this offset wait.
    pub commit_limit: Option<u64>,
}

impl CatchUp {
    pub fn new(local: &Local, sample: Sample) -> Self {
        Self { started_at: local.now, progress_at: local.now, previous: sample, commit_limit: None }
    }

    /// Call at each heartbeat.
    pub fn update(&mut self, local: &Local, sample: Sample) {
        let config = &local.config;
        if sample.progress != self.previous.progress {
            self.progress_at = local.now;
        }
        let committed = local.history.offset_of(local.history.committed());
        let lag_bytes = committed.saturating_sub(sample.offset);
        let capacity_bytes = config.limits.history_bytes_max as u64;
        let delays_admission = sample.awaits_admission
            && !sample.is_in_snapshot
            && self.progress_at > self.started_at
            && local.now - self.started_at > config.failure_timeout * ADMISSION_DELAY;

        if local.now - self.progress_at > sample.progress_timeout {
            self.commit_limit = None;
        } else if let Some(limit) = &mut self.commit_limit {
            *limit += if sample.is_in_snapshot {
                // A fixed share of the remaining capacity, which therefore never runs out.
                let remaining_bytes = (sample.offset + capacity_bytes).saturating_sub(*limit);
                let share = config.heartbeat.div_duration_f64(sample.progress_timeout);
                (remaining_bytes as f64 * share) as u64
            } else {
                // Half of the follower's own rate, so that its lag shrinks.
                sample.offset.saturating_sub(self.previous.offset) / 2
            };
        } else if lag_bytes > capacity_bytes / 2 || delays_admission {
            tracing::info!(name: "writes_throttled", lag_bytes, "slowing writes until a joining member has caught up");
            self.commit_limit = Some(committed + 1);
        }
        self.previous = sample;
    }
}
