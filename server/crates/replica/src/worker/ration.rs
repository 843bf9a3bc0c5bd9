//! Rationing costly reads. A few bytes can ask for a search or for a huge reply, and all writes
//! wait while it is made.

use super::Common;
use super::connection::Wait;

/// About a third of the time between two ticks.
const EFFORT_BYTES_PER_TICK: usize = 64 << 20;
/// Shorter replies come as fast as clients take them, and cost no ration.
const HUGE_REPLY_BYTES: usize = 2 << 20;
/// Shorter replies do not wait for one.
const LARGE_REPLY_BYTES: usize = 64 << 10;

impl Common {
    #[inline]
    pub(super) fn has_ration(&self) -> bool {
        self.effort_bytes < EFFORT_BYTES_PER_TICK && !self.shared.much_is_unsent()
    }

    #[inline]
    pub(super) fn require_ration(&self, reply_bytes: impl FnOnce() -> usize) -> Result<(), Wait> {
        if self.has_ration() || reply_bytes() < LARGE_REPLY_BYTES {
            Ok(())
        } else {
            Err(Wait::Ration)
        }
    }

    #[inline]
    pub(super) fn count_reply(&mut self, bytes: usize) {
        if bytes >= HUGE_REPLY_BYTES {
            self.effort_bytes += bytes;
        }
    }

    pub(super) fn renew_ration(&mut self) {
        self.effort_bytes = self.effort_bytes.saturating_sub(EFFORT_BYTES_PER_TICK);
    }
}
