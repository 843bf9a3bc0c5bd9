//! Simulated time, and what is due to happen in it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use slab::Slab;

/// Events in order of time, and among equals in the order in which they were added.
pub struct Schedule<E> {
    now: Duration,
    added: u64,
    /// Nanoseconds, the count of events added, and a key of `events`, which are too large to sift.
    due: BinaryHeap<Reverse<(u64, u64, usize)>>,
    events: Slab<E>,
}

impl<E> Schedule<E> {
    pub fn new() -> Self {
        Self { now: Duration::ZERO, added: 0, due: BinaryHeap::new(), events: Slab::new() }
    }

    pub fn now(&self) -> Duration {
        self.now
    }

    pub fn at(&mut self, time: Duration, event: E) {
        self.added += 1;
        let nanoseconds = time.max(self.now).as_nanos() as u64;
        self.due.push(Reverse((nanoseconds, self.added, self.events.insert(event))));
    }

    pub fn after(&mut self, delay: Duration, event: E) {
        self.at(self.now + delay, event);
    }

    /// Moves time on to the next event, or to `limit` if that comes first.
    pub fn next_before(&mut self, limit: Duration) -> Option<E> {
        let next = self.due.peek().map(|Reverse((at, ..))| Duration::from_nanos(*at));
        self.now = next.map_or(limit, |at| at.min(limit));
        next.filter(|at| *at <= limit)?;
        self.due.pop().map(|Reverse((.., key))| self.events.remove(key))
    }
}
