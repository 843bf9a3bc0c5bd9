//! One member of the protocol: its inputs, and the moves between its three parts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::election::Election;
use crate::follower::{Follower, TakeOver};
use crate::history::History;
use crate::leader::{Leader, Resignation};
use crate::local::Local;
use crate::message::{Message, Notice};
use crate::patience::Patience;
use crate::profile::Profile;
use crate::{
    BootstrapBlock, Checkpoint, ClusterVersion, Config, DiskId, Envelope, Epoch, Founding,
    MemberId, Output, Payload, Proposal, Recovered, Zxid, electorate,
};

/// A member of an ensemble.
///
/// Drive it in turns. Give it the time and any number of inputs, acting on [`poll_output`] after
/// each. Then apply all that [`poll_committed`] returns, and [`flush`]. Take a turn at least a few
/// times in each heartbeat.
///
/// [`poll_output`]: Self::poll_output
/// [`poll_committed`]: Self::poll_committed
/// [`flush`]: Self::flush
pub struct Node {
    pub(crate) local: Local,
    pub(crate) part: Part,
    /// Peers that hold another ensemble's data, and when each last spoke.
    pub(crate) strangers: BTreeMap<MemberId, Duration>,
    patience: Patience,
    clock: Option<Duration>,
    next_commit_record_at: Duration,
}

pub(crate) enum Part {
    Looking(Election),
    Following(Follower),
    Leading(Leader),
}

/// Why a member stopped leading or following.
#[derive(Clone, Copy, Debug)]
enum LookingReason {
    LeaderDisconnected,
    LeaderTimeout,
    LeaderSteppedDown,
    LaterLeader,
    VoteRequested,
    LeadershipTransfer,
    QuorumTimeout,
    NewEpochNeeded,
    StorageIdRemoved,
}

impl Node {
    /// `seed` must differ at every start.
    pub fn new(config: Config, recovered: Recovered, seed: u64) -> Self {
        Self {
            local: Local::new(config, recovered, seed),
            part: Part::Looking(Election::default()),
            strangers: BTreeMap::new(),
            patience: Patience::default(),
            clock: None,
            next_commit_record_at: Duration::ZERO,
        }
    }

    /// Takes a monotonic time. Time during which this member did not run is not held against its
    /// peers, whose messages may be waiting. No safety property rests on these timers.
    pub fn handle_time(&mut self, now: Duration) {
        let elapsed = now.saturating_sub(self.clock.replace(now).unwrap_or(now));
        self.local.now += elapsed.min(self.local.config.heartbeat * 2);
    }

    /// The next `records` of those output as [`Output::Store`] are durable.
    pub fn handle_stored(&mut self, records: u64) {
        self.local.handle_stored(records);
    }

    /// The snapshot from the leader is durable and in place, or with `None` was discarded.
    pub fn handle_installed(&mut self, checkpoint: Option<Checkpoint>) {
        let local = &mut self.local;
        assert!(std::mem::take(&mut local.installing), "no snapshot was being installed");
        if let Some(checkpoint) = checkpoint {
            assert!(checkpoint.zxid >= local.history.committed(), "the snapshot goes backwards");
            local.durability.replace_history(checkpoint.zxid);
            local.history = History::new(checkpoint);
            local.rebuild_book();
        }
        if let Part::Following(follower) = &mut self.part {
            follower.reopen(local);
        }
    }

    /// A connection from `peer` has closed, which usually means that its process has ended.
    pub fn handle_closed(&mut self, peer: MemberId) {
        match &mut self.part {
            Part::Looking(election) => election.forget(peer),
            Part::Following(follower) if follower.leader == peer => {
                self.look(LookingReason::LeaderDisconnected);
            }
            Part::Following(_) => {}
            Part::Leading(leader) => leader.drop_link(peer),
        }
    }

    /// `from` is not in the address book, and has not been authenticated. A caller of version 1
    /// sends no message once it is rejected.
    pub fn handle_unlisted(&mut self, from: MemberId, envelope: Option<Envelope>) {
        let local = &mut self.local;
        let Some(Envelope { lineage, message, .. }) = envelope else {
            if local.history.membership().is_none() && local.config.founding != Founding::Grant {
                local.config.bootstrap_block.get_or_insert(BootstrapBlock::UnlistedCaller(from));
            }
            return;
        };
        if lineage.conflicts_with(local.lineage()) {
            return;
        }
        local.observe_lineage(from, lineage);
        let (Message::Hint(shown) | Message::Notice(Notice { membership: Some(shown), .. })) =
            message
        else {
            return;
        };
        // A member that was down during a reconfiguration does not know the added servers. They
        // prove that they are members by naming a storage id, which no client can read.
        let is_known = |id| {
            local.history.membership().is_some_and(|own| own.storage_ids().any(|known| known == id))
        };
        if shown.storage_ids().any(is_known) {
            tracing::debug!(name: "unlisted_member_recognised", peer = from, "an unlisted server has shown its membership");
            local.hear_of(shown);
        }
    }

    pub fn handle_message(&mut self, from: MemberId, envelope: Envelope) {
        let Envelope { disk, lineage, message, profile } = envelope;
        let local = &mut self.local;
        let profile = profile.filter(|_| local.config.supported_version > ClusterVersion::FIRST);
        if from == local.id() {
            return;
        }
        if lineage.conflicts_with(local.lineage()) {
            if self.strangers.insert(from, local.now).is_none() {
                tracing::error!(name: "ensemble_id_mismatch", peer = from, "ignoring a peer that holds another ensemble's data");
            }
            return;
        }
        local.observe_lineage(from, lineage);
        let overruled = local.lineage().overrules(lineage);
        if let Message::Down { link, .. } = message {
            self.patience.handle_heard(link, local.now);
        }
        match (message, &mut self.part) {
            (Message::Claim { .. } | Message::Invite { .. }, _) if overruled => {
                tracing::debug!(name: "rival_bootstrap_ignored", peer = from, "ignoring the leader of another founding");
            }
            (Message::Notice(notice), _) => {
                self.handle_notice(from, disk, notice, profile.unwrap_or_default());
            }
            (Message::Hint(membership), _) => local.hear_of(membership),
            (Message::Claim { epoch, last, sanctioned }, _) => {
                self.handle_claim(from, epoch, last, sanctioned);
            }
            (Message::Invite { epoch }, _) => self.handle_invite(from, epoch),
            (Message::Promise { epoch }, Part::Looking(election)) => {
                election.handle_promise(from, disk, epoch);
            }
            (Message::Follow { epoch, link, last }, Part::Leading(leader))
                if epoch == leader.epoch && leader.is_welcome(local, from) =>
            {
                leader.handle_follow(local, from, disk, link, last, profile.unwrap_or_default());
            }
            (Message::Up { link, sequence, body }, Part::Leading(leader)) => {
                leader.handle_up(local, from, link, sequence, body);
            }
            (Message::Down { link, sequence, body }, Part::Following(follower)) => {
                if let Some(TakeOver) = follower.handle(local, link, sequence, body) {
                    self.stand(LookingReason::LeadershipTransfer, 0);
                }
            }
            // Addressed to a part that this member has since left.
            _ => {}
        }
    }

    fn handle_notice(
        &mut self,
        from: MemberId,
        disk: DiskId,
        notice: Notice,
        profile: Arc<Profile>,
    ) {
        if let Some(membership) = &notice.membership {
            self.local.hear_of(membership.clone());
        }
        if matches!(&self.part, Part::Following(f) if f.leader == from && notice.promised >= f.epoch)
        {
            self.look(LookingReason::LeaderSteppedDown);
        }
        let local = &mut self.local;
        match &mut self.part {
            Part::Looking(election) => election.handle_notice(local, from, disk, notice, profile),
            Part::Leading(leader) if leader.is_welcome(local, from) => {
                if notice.promised > leader.epoch {
                    self.resign(Resignation::Renew { above: notice.promised });
                } else {
                    local.send(from, Message::Invite { epoch: leader.epoch });
                }
            }
            Part::Following(_) | Part::Leading(_) => {
                if let Some(membership) = local.history.membership() {
                    local.send(from, Message::Hint(membership.clone()));
                }
            }
        }
    }

    /// Every member answers, since it may be a voter in a membership that it has not yet received.
    fn handle_claim(&mut self, from: MemberId, epoch: Epoch, last: Zxid, sanctioned: bool) {
        let free = sanctioned || matches!(self.part, Part::Looking(_));
        if !free || epoch <= self.local.promised || last < self.local.history.last() {
            return;
        }
        let (election, local) = self.look(LookingReason::VoteRequested);
        election.stand_back(local);
        let record = local.promise(epoch);
        local.send_once_durable(record, from, Message::Promise { epoch });
    }

    fn handle_invite(&mut self, from: MemberId, epoch: Epoch) {
        if epoch < self.local.promised || self.local.installing {
            return;
        }
        match &mut self.part {
            Part::Following(follower) if (follower.leader, follower.epoch) == (from, epoch) => {
                follower.handle_invite(&mut self.local);
            }
            _ => {
                self.look(LookingReason::LaterLeader);
                self.part = Part::Following(Follower::new(&mut self.local, from, epoch));
            }
        }
    }

    /// The next proposal to apply.
    pub fn poll_committed(&mut self) -> Option<Proposal> {
        if let Part::Leading(leader) = &mut self.part
            && self.local.history.applied().zxid == self.local.history.committed()
        {
            leader.commit(&mut self.local);
        }
        let proposal = self.local.history.next_to_apply()?;
        if matches!(proposal.payload, Payload::Membership(_)) {
            self.local.rebuild_book();
        }
        Some(proposal)
    }

    /// Ends a turn: runs the timers, and sends what the turn's inputs have made due.
    pub fn flush(&mut self) {
        if self.local.disk_is_retired() && !matches!(self.part, Part::Leading(_)) {
            self.look(LookingReason::StorageIdRemoved);
            self.local.draw_disk_id();
        }
        while self.advance() {}
        if self.local.config.is_copy && self.service().is_some() && self.local.is_admitted() {
            self.local.admit_copy();
        }

        let local = &mut self.local;
        if !matches!(self.part, Part::Leading(_)) {
            local.history.trim(local.history.last(), local.config.limits.history_bytes);
        }
        if local.now >= self.next_commit_record_at {
            self.next_commit_record_at = local.now + local.config.heartbeat;
            local.record_commit();
            self.strangers.retain(|_, at| local.now - *at < local.config.failure_timeout * 3);
        }
    }

    /// Returns whether the member changed its part.
    fn advance(&mut self) -> bool {
        let local = &mut self.local;
        match &mut self.part {
            Part::Looking(election) => {
                let Some((epoch, membership)) = election.advance(local) else { return false };
                self.part = Part::Leading(Leader::new(local, epoch, membership));
            }
            Part::Following(follower) => {
                let timeout = self.patience.timeout(local.config.failure_timeout, local.now);
                let Some(link) = follower.silent_link(local.now, timeout) else {
                    follower.report(local);
                    return false;
                };
                self.patience.give_up(link);
                self.look(LookingReason::LeaderTimeout);
            }
            Part::Leading(leader) => {
                let Some(resignation) = leader.advance(local) else { return false };
                self.resign(resignation);
            }
        }
        true
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.local.outputs.pop_front()
    }

    fn resign(&mut self, resignation: Resignation) {
        match resignation {
            Resignation::NoQuorum => {
                self.look(LookingReason::QuorumTimeout);
            }
            Resignation::HandedOver => {
                let (election, local) = self.look(LookingReason::LeadershipTransfer);
                election.stand_back(local);
            }
            Resignation::Renew { above } => self.stand(LookingReason::NewEpochNeeded, above),
        }
    }

    /// Stands with the leader's sanction, which spares waiting for a quorum to miss that leader.
    fn stand(&mut self, reason: LookingReason, above: Epoch) {
        let (election, local) = self.look(reason);
        if let Some(electorate) = electorate::current(local).filter(|_| !local.retiring) {
            election.claim(local, electorate, above, true);
        }
    }

    fn look(&mut self, reason: LookingReason) -> (&mut Election, &mut Local) {
        match &mut self.part {
            Part::Looking(_) => {}
            Part::Following(follower) => follower.close(&mut self.local),
            Part::Leading(leader) => leader.close(&mut self.local),
        }
        if !matches!(self.part, Part::Looking(_)) {
            tracing::info!(name: "looking", kind = ?reason, "looking for a leader");
            self.part = Part::Looking(Election::default());
        }
        let Part::Looking(election) = &mut self.part else { unreachable!() };
        (election, &mut self.local)
    }
}
