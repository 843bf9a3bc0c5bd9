//! Deciding when to replace the identity files.
//!
//! A copy that overwrites the files in place keeps their inodes. It is recognised only if the
//! identity files have been replaced since it was taken.

use std::time::Duration;

use zabra_zab::Zxid;

use crate::Task;

/// Each renewal costs four syncs.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);

/// Startup has written the files, which counts as a renewal at time zero.
pub(super) struct IdentityRenewal {
    renewed_at: Duration,
    renewed_zxid: Zxid,
    is_running: bool,
}

impl IdentityRenewal {
    pub fn new(applied: Zxid) -> Self {
        Self { renewed_at: Duration::ZERO, renewed_zxid: applied, is_running: false }
    }

    pub fn poll(&mut self, now: Duration, applied: Zxid, is_stopping: bool) -> Option<Task> {
        let is_due = is_stopping || now >= self.renewed_at + RENEWAL_INTERVAL;
        if !is_due || self.is_running || applied == self.renewed_zxid {
            return None;
        }
        *self = Self { renewed_at: now, renewed_zxid: applied, is_running: true };
        Some(Task::RenewIdentity)
    }

    pub fn handle_renewed(&mut self) {
        self.is_running = false;
    }

    pub fn is_running(&self) -> bool {
        self.is_running
    }
}
