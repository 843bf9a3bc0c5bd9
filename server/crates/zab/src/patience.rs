//! How long a follower bears with a silent leader.
//!
//! One step can keep a leader busy past the failure timeout, such as ending a session with a
//! million ephemerals on a starved processor. Each successor would take the same step and be
//! deposed in turn. So patience doubles whenever a leader that was given up proves to be alive.

use std::time::Duration;

use crate::LinkId;

const DOUBLINGS_MAX: u32 = 4;
/// In the current timeouts: how long a doubling lasts.
const MEMORY: u32 = 8;

#[derive(Default)]
pub(crate) struct Patience {
    given_up: Option<LinkId>,
    doublings: u32,
    raised_at: Duration,
}

impl Patience {
    pub fn timeout(&mut self, base: Duration, now: Duration) -> Duration {
        if now - self.raised_at > base * (MEMORY << self.doublings) {
            self.doublings = 0;
        }
        base * (1 << self.doublings)
    }

    pub fn give_up(&mut self, link: LinkId) {
        self.given_up = Some(link);
    }

    pub fn handle_heard(&mut self, link: LinkId, now: Duration) {
        if self.given_up.take_if(|given_up| *given_up == link).is_some() {
            tracing::debug!(name: "leader_timeout_premature", "a leader that was given up was only slow");
            self.doublings = DOUBLINGS_MAX.min(self.doublings + 1);
            self.raised_at = now;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_false_alarm_raises_the_timeout_and_only_for_a_while() {
        let second = Duration::from_secs(1);
        let mut patience = Patience::default();
        patience.give_up(LinkId(1));
        patience.handle_heard(LinkId(2), second);
        assert_eq!(patience.timeout(second, second), second);

        patience.handle_heard(LinkId(1), second);
        patience.handle_heard(LinkId(1), second);
        assert_eq!(patience.timeout(second, second * 10), second * 2);
        assert_eq!(patience.timeout(second, second * 20), second);
    }
}
