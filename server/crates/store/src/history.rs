//! Works out, from a snapshot and the journal's proposals, which of them still count.

use std::collections::VecDeque;

use zabra_zab::{Checkpoint, Payload, Proposal, Zxid};

pub(crate) struct History {
    snapshot: Zxid,
    committed: Checkpoint,
    tail: VecDeque<Proposal>,
    /// Proposals beyond the snapshot that do not descend from it. The snapshot is committed, so
    /// they never will be.
    divergent: Vec<Zxid>,
}

/// A proposal continues from one that is neither in the journal nor the snapshot's last.
pub(crate) struct Gap(pub Zxid);

impl History {
    pub fn new(snapshot: Checkpoint) -> Self {
        let (tail, divergent) = Default::default();
        Self { snapshot: snapshot.zxid, committed: snapshot, tail, divergent }
    }

    pub fn push(&mut self, proposal: Proposal) -> Result<(), Gap> {
        let prev = proposal.prev;
        self.tail.truncate(self.tail.partition_point(|kept| kept.zxid <= prev));
        self.divergent.truncate(self.divergent.partition_point(|kept| *kept <= prev));
        if prev == self.last() {
            self.tail.push_back(proposal);
        } else if self.committed.zxid > self.snapshot {
            return Err(Gap(prev));
        } else if proposal.zxid <= self.snapshot {
            // The snapshot holds it, or has overruled it.
        } else if prev < self.snapshot || self.divergent.last() == Some(&prev) {
            tracing::debug!(zxid = ?proposal.zxid, "dropped a proposal that the snapshot overrules");
            self.divergent.push(proposal.zxid);
        } else {
            return Err(Gap(prev));
        }
        Ok(())
    }

    /// Takes out the proposals up to `zxid`, provided that it is one of them. Otherwise it names
    /// a snapshot that was never saved, and says nothing about these.
    pub fn commit(&mut self, zxid: Zxid) -> impl Iterator<Item = Proposal> + '_ {
        let count = self.tail.binary_search_by_key(&zxid, |p| p.zxid).map_or(0, |at| at + 1);
        for proposal in self.tail.range(..count) {
            self.committed.zxid = proposal.zxid;
            if let Payload::Membership(membership) = &proposal.payload {
                self.committed.membership = Some(membership.clone());
            }
        }
        self.tail.drain(..count)
    }

    pub fn last(&self) -> Zxid {
        self.tail.back().map_or(self.committed.zxid, |proposal| proposal.zxid)
    }

    pub fn finish(self) -> (Checkpoint, Vec<Proposal>) {
        (self.committed, self.tail.into())
    }
}
