//! The one clock that the core and the workers share.

use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};
use zabra_replica::Now;

/// It must advance during a suspend, or a lease would outlive its session. `Instant` does not.
const CLOCK_ID: ClockId = cfg_select! {
    target_os = "linux" => ClockId::Boottime,
    _ => ClockId::Monotonic,
};

#[derive(Clone, Copy)]
pub(super) struct Clock {
    started: Duration,
}

impl Clock {
    pub fn start() -> Self {
        Self { started: read_clock() }
    }

    pub fn monotonic(self) -> Duration {
        read_clock().saturating_sub(self.started)
    }

    pub fn now(self) -> Now {
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Now { monotonic: self.monotonic(), wall_ms: wall.as_millis() as i64 }
    }
}

#[inline]
fn read_clock() -> Duration {
    clock_gettime(CLOCK_ID).try_into().expect("the time since boot is not negative")
}
