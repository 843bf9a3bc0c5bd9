//! The recent end of the history, in memory.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::{Checkpoint, Membership, Payload, Proposal, Zxid};

/// `base <= applied.zxid <= committed <= last`.
pub(crate) struct History {
    /// The zxid before the first proposal.
    base: Zxid,
    proposals: VecDeque<Proposal>,
    weight_bytes: usize,
    /// For each of `proposals`, the weight of all proposals before it, trimmed ones included.
    offsets: VecDeque<u64>,
    trimmed_bytes: u64,
    applied: Checkpoint,
    committed: Zxid,
    /// The memberships logged after `applied`.
    memberships: VecDeque<(Zxid, Arc<Membership>)>,
}

impl History {
    pub fn new(applied: Checkpoint) -> Self {
        Self {
            base: applied.zxid,
            proposals: VecDeque::new(),
            weight_bytes: 0,
            offsets: VecDeque::new(),
            trimmed_bytes: 0,
            committed: applied.zxid,
            applied,
            memberships: VecDeque::new(),
        }
    }

    pub fn base(&self) -> Zxid {
        self.base
    }

    pub fn applied(&self) -> &Checkpoint {
        &self.applied
    }

    pub fn committed(&self) -> Zxid {
        self.committed
    }

    pub fn last(&self) -> Zxid {
        self.proposals.back().map_or(self.base, |proposal| proposal.zxid)
    }

    /// The membership in force, which is the latest logged.
    pub fn membership(&self) -> Option<&Arc<Membership>> {
        self.memberships.back().map(|(_, latest)| latest).or(self.applied.membership.as_ref())
    }

    /// Every membership that may yet turn out to be the committed one.
    pub fn unsettled_memberships(&self) -> impl Iterator<Item = &Arc<Membership>> {
        self.applied.membership.iter().chain(self.memberships.iter().map(|(_, logged)| logged))
    }

    pub fn membership_is_settled(&self) -> bool {
        self.memberships.is_empty()
    }

    /// The last position at or before `zxid`, unless that has left memory.
    pub fn floor(&self, zxid: Zxid) -> Option<Zxid> {
        match self.count_through(zxid) {
            0 => (self.base <= zxid).then_some(self.base),
            count => Some(self.proposals[count - 1].zxid),
        }
    }

    pub fn after(&self, zxid: Zxid) -> impl Iterator<Item = &Proposal> {
        self.proposals.range(self.count_through(zxid)..)
    }

    /// The weight of the history up to `zxid`, counted from an arbitrary origin.
    pub fn offset_of(&self, zxid: Zxid) -> u64 {
        self.offsets.get(self.count_through(zxid)).copied().unwrap_or(self.end_offset())
    }

    /// The end of the last proposal that starts before `offset`.
    pub fn zxid_at(&self, offset: u64) -> Zxid {
        match self.offsets.partition_point(|start| *start < offset) {
            0 => self.base,
            count => self.proposals[count - 1].zxid,
        }
    }

    fn end_offset(&self) -> u64 {
        self.trimmed_bytes + self.weight_bytes as u64
    }

    fn count_through(&self, zxid: Zxid) -> usize {
        self.proposals.partition_point(|proposal| proposal.zxid <= zxid)
    }

    /// Adds `proposal` in place of whatever followed its predecessor.
    pub fn append(&mut self, proposal: Proposal) {
        assert!(proposal.prev >= self.committed, "committed history would be truncated");
        while let Some(dropped) = self.proposals.pop_back_if(|last| last.zxid > proposal.prev) {
            tracing::debug!(name: "proposal_truncated", zxid = %dropped.zxid, "truncated a proposal");
            self.weight_bytes -= dropped.weight_bytes();
            self.offsets.pop_back();
        }
        self.memberships.retain(|(zxid, _)| *zxid <= proposal.prev);
        assert_eq!(proposal.prev, self.last(), "the history would have a hole");

        if let Payload::Membership(membership) = &proposal.payload {
            self.memberships.push_back((proposal.zxid, membership.clone()));
        }
        self.offsets.push_back(self.end_offset());
        self.weight_bytes += proposal.weight_bytes();
        self.proposals.push_back(proposal);
    }

    pub fn commit(&mut self, zxid: Zxid) {
        assert!(zxid <= self.last(), "only logged history can commit");
        self.committed = self.committed.max(zxid);
    }

    pub fn next_to_apply(&mut self) -> Option<Proposal> {
        if self.applied.zxid == self.committed {
            return None;
        }
        let proposal = self.after(self.applied.zxid).next()?.clone();
        self.applied.zxid = proposal.zxid;
        if let Some((_, membership)) = self.memberships.pop_front_if(|(at, _)| *at == proposal.zxid)
        {
            let ensemble = membership.ensemble;
            // A newcomer that applied the history from before a recovery would join the former
            // ensemble, and take this one for a stranger. It gets a snapshot instead.
            if self.applied.membership.replace(membership).is_some_and(|m| m.ensemble != ensemble) {
                self.trim(proposal.zxid, 0);
            }
        }
        Some(proposal)
    }

    /// Forgets applied proposals up to `through`, oldest first, until `keep_bytes` remain.
    pub fn trim(&mut self, through: Zxid, keep_bytes: usize) {
        let through = through.min(self.applied.zxid);
        while self.weight_bytes > keep_bytes
            && let Some(oldest) = self.proposals.pop_front_if(|oldest| oldest.zxid <= through)
        {
            self.weight_bytes -= oldest.weight_bytes();
            self.trimmed_bytes += oldest.weight_bytes() as u64;
            self.offsets.pop_front();
            self.base = oldest.zxid;
        }
    }
}
