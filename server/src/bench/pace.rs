//! A fixed schedule of requests, which does not slow down when the server does.

use std::num::NonZeroU32;
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::meter::Nanos;

/// Requests fall due together on each tick.
const TICK: Nanos = 1_000_000;
const TICKS_PER_SECOND: u64 = 1_000_000_000 / TICK;

/// One connection's share of the schedule: every `stride`-th request.
#[derive(Clone)]
pub struct Pace {
    ticks: watch::Receiver<()>,
    rate: NonZeroU32,
    next: u64,
    stride: u64,
}

impl Pace {
    /// A share for each connection. The ticks come from a thread, since tokio's timer is up to
    /// a millisecond late and that would be charged to the server.
    pub fn share(start: Instant, rate: NonZeroU32, connections: u64) -> impl Iterator<Item = Self> {
        let (tick, ticks) = watch::channel(());
        thread::spawn(move || {
            let mut due = start;
            while tick.send(()).is_ok() {
                due += Duration::from_nanos(TICK);
                thread::sleep(due.saturating_duration_since(Instant::now()));
            }
        });
        (0..connections).map(move |next| Self {
            ticks: ticks.clone(),
            rate,
            next,
            stride: connections,
        })
    }

    /// When the next request should be sent.
    pub fn due(&self) -> Nanos {
        self.next * TICKS_PER_SECOND / u64::from(self.rate.get()) * TICK
    }

    pub fn advance(&mut self) {
        self.next += self.stride;
    }

    pub async fn tick(&mut self) {
        self.ticks.changed().await.expect("the thread ticks while anyone listens");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_add_up_to_the_rate() {
        let mut due_in_a_second = 0;
        for mut pace in Pace::share(Instant::now(), NonZeroU32::new(12_345).unwrap(), 7) {
            while pace.due() < TICK * TICKS_PER_SECOND {
                due_in_a_second += 1;
                pace.advance();
            }
        }
        assert_eq!(due_in_a_second, 12_345);
    }
}
