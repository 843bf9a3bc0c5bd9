//! What a [`Node`] offers the state machine above it, and its administrator.

use bytes::Bytes;

use crate::node::Part;
use crate::{
    Change, ChangeError, Checkpoint, Config, DiskId, Founder, Founding, Limits, LinkId, MemberId,
    MemberSpec, Node, Progress, SnapshotChunks, State, Zxid, electorate,
};

/// A recovered survivor skips this many epochs, to pass any zxid that clients saw elsewhere.
const RECOVERY_EPOCH_MARGIN: u32 = 1024;

/// A member's way to a leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Service {
    /// When this changes, whatever was forwarded or appended before and has not been applied
    /// never will be, and is safe to send again.
    pub link: LinkId,
    pub leading: bool,
}

/// A position in the journal.
#[derive(Clone, Copy, Debug)]
pub struct Barrier {
    record: u64,
    logged: Zxid,
}

impl Node {
    /// Present while the member is admitted, and in step with a leader.
    pub fn service(&self) -> Option<Service> {
        let local = &self.local;
        match &self.part {
            Part::Looking(_) => None,
            Part::Following(follower) => {
                let link = follower.synchronised_link(local)?;
                (local.is_admitted() && !local.is_stalled())
                    .then_some(Service { link, leading: false })
            }
            Part::Leading(leader) => leader
                .is_established(local)
                .then_some(Service { link: leader.own_link, leading: true }),
        }
    }

    /// The position of the state that has been applied.
    pub fn checkpoint(&self) -> &Checkpoint {
        self.local.history.applied()
    }

    pub fn config(&self) -> &Config {
        &self.local.config
    }

    /// Call between turns. The simulator raises the limits that it has lowered.
    pub fn set_limits(&mut self, limits: Limits) {
        self.local.config.limits = limits;
    }

    /// Makes the journal append a record, even if the member is idle.
    pub fn insert_barrier(&mut self) -> Barrier {
        Barrier { record: self.local.store_marker(), logged: self.local.history.last() }
    }

    /// Whether the barrier's record is durable, and all that was logged before it is applied.
    pub fn has_passed(&self, barrier: Barrier) -> bool {
        self.local.durability.has_completed(barrier.record)
            && self.checkpoint().zxid >= barrier.logged
    }

    /// Gives the next zxid to the transaction that `write` appends to its buffer. Returns false,
    /// without calling it, if this member does not lead or its epoch is closing.
    pub fn append(&mut self, write: impl FnOnce(Zxid, &mut Vec<u8>)) -> bool {
        match &mut self.part {
            Part::Leading(leader) if leader.is_accepting(&self.local) => {
                leader.append(&mut self.local, write);
                true
            }
            _ => false,
        }
    }

    /// Sends `request` to the leader. On each link, requests arrive in order and without gaps.
    pub fn forward(&mut self, request: Bytes) {
        if let Part::Following(follower) = &mut self.part {
            follower.forward(&mut self.local, request);
        }
    }

    pub fn reply(&mut self, follower: MemberId, reply: Bytes) {
        if let Part::Leading(leader) = &mut self.part {
            leader.reply(&mut self.local, follower, reply);
        }
    }

    /// Starts a round of heartbeats. Once [`Self::confirmed_round`] reaches the number returned,
    /// no later leader had been elected at the time of this call.
    pub fn begin_round(&mut self) -> Option<u64> {
        let Part::Leading(leader) = &mut self.part else { return None };
        Some(leader.begin_round())
    }

    pub fn confirmed_round(&self) -> Option<u64> {
        let Part::Leading(leader) = &self.part else { return None };
        Some(leader.confirmed_round(&self.local))
    }

    /// Supplies the state at [`Self::checkpoint`].
    pub fn send_snapshot(&mut self, follower: MemberId, chunks: SnapshotChunks) {
        if let Part::Leading(leader) = &mut self.part {
            leader.send_snapshot(&self.local, follower, chunks);
        }
    }

    /// Starts a change, whose outcome is output later.
    pub fn reconfigure(&mut self, change: Change) -> Result<(), ChangeError> {
        let Part::Leading(leader) = &mut self.part else { return Err(ChangeError::NotLeader) };
        leader.reconfigure(&mut self.local, change)
    }

    /// Starts to pass leadership on. Returns false if this member does not lead, or the successor
    /// is not a connected voter.
    pub fn hand_over(&mut self, successor: Option<MemberId>) -> bool {
        let Part::Leading(leader) = &mut self.part else { return false };
        leader.hand_over(&self.local, successor)
    }

    /// Prepares to stop: never stands again, and returns whether a hand-over has begun.
    pub fn retire(&mut self) -> bool {
        self.local.retiring = true;
        self.hand_over(None)
    }

    pub fn introduce(&mut self, peers: Vec<MemberSpec>) {
        self.local.book.introduced.extend(peers.into_iter().map(|peer| (peer.id, peer.address)));
        self.local.rebuild_book();
    }

    /// Lets `founders` found an ensemble. Returns false unless the member waits for a grant and
    /// this one names its disk.
    pub fn grant(&mut self, founders: Vec<Founder>) -> bool {
        let local = &mut self.local;
        let named = founders.iter().any(|f| f.id == local.id() && f.disk == local.disk);
        if local.config.founding != Founding::Grant
            || local.config.bootstrap_block.is_some()
            || !named
        {
            return false;
        }
        local.book.introduced.extend(founders.iter().map(|f| (f.id, f.address.clone())));
        local.grant = Some(founders);
        local.rebuild_book();
        true
    }

    /// Makes this member the sole voter of a new ensemble. Returns false unless it runs on
    /// `disk`, has been a member, and has no leader.
    pub fn recover_alone(&mut self, disk: DiskId) -> bool {
        let local = &mut self.local;
        let Part::Looking(election) = &mut self.part else { return false };
        let allowed = disk == local.disk && !local.installing;
        let Some(electorate) = electorate::alone(local).filter(|_| allowed) else { return false };
        tracing::warn!("recovering alone; writes that this member never received are lost");
        election.claim(local, electorate, local.promised + RECOVERY_EPOCH_MARGIN, true);
        true
    }

    pub fn state(&self) -> State {
        let local = &self.local;
        let votes = local.applied_membership().is_some_and(|m| m.votes(local.id(), local.disk));
        match (&self.part, self.service()) {
            (Part::Looking(_), _) if local.history.membership().is_none() => State::Unfounded,
            (Part::Looking(_), _) => State::Looking,
            (_, None) => State::Synchronising,
            (Part::Leading(_), Some(_)) => State::Leading,
            (Part::Following(_), Some(_)) if votes => State::Following,
            (Part::Following(_), Some(_)) => State::Observing,
        }
    }

    pub fn progress(&self) -> Progress {
        let local = &self.local;
        let (leader, followers, reconfiguring) = match &self.part {
            Part::Looking(_) => (None, Vec::new(), false),
            Part::Following(follower) => (Some(follower.leader), Vec::new(), false),
            Part::Leading(leader) => {
                (Some(local.id()), leader.followers().collect(), leader.is_reconfiguring())
            }
        };
        Progress {
            disk: local.disk,
            state: self.state(),
            leader,
            epoch: local.promised,
            logged: local.history.last(),
            applied: local.history.applied().zxid,
            membership: local.applied_membership().cloned(),
            changing: reconfiguring || !local.history.membership_is_settled(),
            followers,
            strangers: self.strangers.keys().copied().collect(),
        }
    }
}
