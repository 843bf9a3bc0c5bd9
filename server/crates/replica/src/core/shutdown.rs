//! Stopping on request, without a pause in service.

use std::time::Duration;

use super::{Core, Output};

impl Core {
    /// Starts to hand leadership over. Keep taking turns until [`Self::has_stopped`].
    pub fn begin_shutdown(&mut self) {
        let timeout = self.node.config().failure_timeout;
        let grace_period = if self.node.retire() { timeout * 2 } else { Duration::ZERO };
        let now = self.now.monotonic;
        self.shutdown_deadline.get_or_insert(now + grace_period);
        let renewal = self.identity.poll(now, self.node.checkpoint().zxid, true);
        self.outputs.extend(renewal.map(Output::Maintain));
    }

    /// Whether the process should end: another member leads and has answered what this one's
    /// clients were waiting for, or the grace period is over.
    pub fn has_stopped(&self) -> bool {
        let Some(deadline) = self.shutdown_deadline else { return false };
        // A slow disk delays the exit by no more than this.
        let renewal_deadline = deadline + self.node.config().failure_timeout / 2;
        if self.identity.is_running() && self.now.monotonic < renewal_deadline {
            return false;
        }
        let follows = self.node.service().is_some_and(|service| !service.leading);
        (follows && self.waiting.is_empty()) || self.now.monotonic >= deadline
    }

    /// When the whole ensemble is stopping, no successor will appear.
    pub(super) fn shorten_shutdown(&mut self) {
        let soon = self.now.monotonic + self.node.config().failure_timeout / 10;
        self.shutdown_deadline = self.shutdown_deadline.map(|deadline| deadline.min(soon));
    }
}
