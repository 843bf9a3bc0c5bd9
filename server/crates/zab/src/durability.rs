//! Which of the records handed to the journal have reached the disk.

use std::collections::VecDeque;
use std::time::Duration;

use crate::{Record, Zxid};

pub(crate) struct Durability {
    /// Counts of records since the start.
    stored: u64,
    completed: u64,
    /// The end of the current history that is on disk.
    durable: Zxid,
    unstored: VecDeque<Unstored>,
    unstored_bytes: usize,
    progress_at: Duration,
}

struct Unstored {
    record: u64,
    zxid: Zxid,
    weight_bytes: usize,
}

impl Durability {
    pub fn new(durable: Zxid) -> Self {
        Self {
            stored: 0,
            completed: 0,
            durable,
            unstored: VecDeque::new(),
            unstored_bytes: 0,
            progress_at: Duration::ZERO,
        }
    }

    /// Notes a record on its way to the journal, and returns its number.
    pub fn begin(&mut self, record: &Record, now: Duration) -> u64 {
        if self.is_idle() {
            self.progress_at = now;
        }
        self.stored += 1;
        if let Record::Proposal(proposal) = record {
            self.truncate(proposal.prev);
            let weight_bytes = proposal.weight_bytes();
            self.unstored_bytes += weight_bytes;
            self.unstored.push_back(Unstored {
                record: self.stored,
                zxid: proposal.zxid,
                weight_bytes,
            });
        }
        self.stored
    }

    /// A write that completes after its proposal was truncated must acknowledge nothing.
    fn truncate(&mut self, last: Zxid) {
        self.durable = self.durable.min(last);
        for unstored in self.unstored.iter_mut().rev().take_while(|u| u.zxid > last) {
            unstored.zxid = last;
        }
    }

    /// A snapshot on disk has replaced the whole history.
    pub fn replace_history(&mut self, zxid: Zxid) {
        self.durable = zxid;
        self.unstored.iter_mut().for_each(|unstored| unstored.zxid = zxid);
    }

    pub fn complete(&mut self, records: u64, now: Duration) {
        self.completed += records;
        assert!(self.completed <= self.stored, "more records completed than were stored");
        self.progress_at = now;
        while let Some(done) = self.unstored.pop_front_if(|u| u.record <= self.completed) {
            self.durable = done.zxid;
            self.unstored_bytes -= done.weight_bytes;
        }
    }

    pub fn durable(&self) -> Zxid {
        self.durable
    }

    pub fn has_completed(&self, record: u64) -> bool {
        record <= self.completed
    }

    pub fn is_idle(&self) -> bool {
        self.completed == self.stored
    }

    pub fn unstored_bytes(&self) -> usize {
        self.unstored_bytes
    }

    /// How long the journal has had work without finishing any.
    pub fn stalled_for(&self, now: Duration) -> Duration {
        if self.is_idle() { Duration::ZERO } else { now - self.progress_at }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Payload, Proposal};

    fn proposal(prev: Zxid, zxid: Zxid) -> Record {
        Record::Proposal(Proposal { prev, zxid, payload: Payload::Transactions(Vec::new().into()) })
    }

    #[test]
    fn a_write_that_completes_after_its_truncation_acknowledges_nothing() {
        let kept = Zxid::new(1, 1);
        let mut durability = Durability::new(kept);
        durability.begin(&proposal(kept, Zxid::new(3, 0)), Duration::ZERO);
        durability.begin(&proposal(kept, Zxid::new(2, 0)), Duration::ZERO);

        durability.complete(1, Duration::ZERO);
        assert_eq!(durability.durable(), kept);
        durability.complete(1, Duration::ZERO);
        assert_eq!(durability.durable(), Zxid::new(2, 0));
    }
}
