//! Leading one epoch: proposing, committing, and keeping followers in step.

mod catch_up;
mod link;
mod reconfiguration;
mod resize;
mod steps;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use self::link::{Arrival, Link};
use self::reconfiguration::Reconfiguration;
use crate::local::Local;
use crate::membership::VoterReport;
use crate::message::{Down, LinkId, Message, Up};
use crate::profile::Profile;
use crate::{
    ChangeError, DiskId, Epoch, FollowerStatus, MemberId, Membership, Output, Payload, Proposal,
    SnapshotChunks, Zxid,
};

const BATCH_BYTES: usize = 512 << 10;

pub(crate) struct Leader {
    pub epoch: Epoch,
    /// Stands for the link that the leader's own clients do not need.
    pub own_link: LinkId,
    membership: Arc<Membership>,
    links: BTreeMap<MemberId, Link>,
    /// Transactions that have a zxid, but are not yet in a proposal.
    batch: Vec<u8>,
    last_assigned: Zxid,
    round: u64,
    round_wanted: bool,
    next_heartbeat_at: Duration,
    /// When a quorum was last heard from.
    backed_at: Duration,
    /// The commit at the last two heartbeats. A follower that has the older one keeps up.
    recent_commits: [Zxid; 2],
    reconfiguration: Option<Reconfiguration>,
    /// The earliest time at which to compare the membership with the server lines again.
    next_resize_at: Duration,
    hand_over: Option<HandOver>,
    /// How often each member has needed history that had left memory before it synchronised.
    failed_catch_ups: BTreeMap<MemberId, u32>,
    /// The members that have been reported as too old for the cluster version.
    outdated: BTreeSet<MemberId>,
}

struct HandOver {
    successor: Option<MemberId>,
    deadline: Duration,
}

/// Why an epoch ends.
pub(crate) enum Resignation {
    NoQuorum,
    HandedOver,
    /// The leader stands again, for an epoch later than this one.
    Renew {
        above: Epoch,
    },
}

impl Leader {
    pub fn new(local: &mut Local, epoch: Epoch, mut membership: Membership) -> Self {
        assert_eq!(epoch, local.promised, "the leader has promised a later epoch");
        tracing::info!(epoch, "elected");
        let zxid = Zxid::new(epoch, 0);
        if local.history.membership().is_none_or(|logged| **logged != membership) {
            membership.version = zxid;
        }
        let membership = Arc::new(membership);
        let prev = local.history.last();
        local.append(Proposal { prev, zxid, payload: Payload::Membership(membership.clone()) });
        Self {
            epoch,
            own_link: LinkId(local.rng.u64(..)),
            membership,
            links: BTreeMap::new(),
            batch: Vec::new(),
            last_assigned: zxid,
            round: 0,
            round_wanted: false,
            next_heartbeat_at: local.now,
            backed_at: local.now,
            recent_commits: [zxid; 2],
            reconfiguration: None,
            next_resize_at: local.now,
            hand_over: None,
            failed_catch_ups: BTreeMap::new(),
            outdated: BTreeSet::new(),
        }
    }

    /// Whether the epoch's first proposal, and so all earlier history, has been applied.
    pub fn is_established(&self, local: &Local) -> bool {
        local.history.applied().zxid.epoch() == self.epoch
    }

    /// Once this turns false it stays false, so a refused request is never overtaken by a later
    /// one. Its member sends both again in the next epoch.
    pub fn is_accepting(&self, local: &Local) -> bool {
        self.is_established(local)
            && self.hand_over.is_none()
            && self.last_assigned.counter() < local.config.limits.counter
    }

    pub fn append(&mut self, local: &mut Local, write: impl FnOnce(Zxid, &mut Vec<u8>)) {
        self.last_assigned = self.last_assigned.next();
        write(self.last_assigned, &mut self.batch);
        if self.batch.len() >= BATCH_BYTES {
            self.propose_batch(local);
        }
    }

    fn propose_batch(&mut self, local: &mut Local) {
        let (prev, zxid) = (local.history.last(), self.last_assigned);
        if prev != zxid {
            let payload = Payload::Transactions(Bytes::copy_from_slice(&self.batch));
            self.batch.clear();
            local.append(Proposal { prev, zxid, payload });
        }
    }

    fn propose_membership(&mut self, local: &mut Local, mut membership: Membership) {
        self.propose_batch(local);
        let (prev, zxid) = (self.last_assigned, self.last_assigned.next());
        // Clients see `version`, and a new cluster version changes nothing for them.
        if membership.members != self.membership.members {
            membership.version = zxid;
            tracing::info!(%zxid, voters = ?membership.voters().collect::<Vec<_>>(), "changing the membership");
        }
        self.links.retain(|_, link| link.profile.supported_version >= membership.cluster_version);
        self.last_assigned = zxid;
        self.membership = Arc::new(membership);
        local.append(Proposal {
            prev,
            zxid,
            payload: Payload::Membership(self.membership.clone()),
        });
    }

    pub fn is_welcome(&self, local: &Local, id: MemberId) -> bool {
        welcome(local).any(|welcome| welcome == id)
    }

    pub fn handle_follow(
        &mut self,
        local: &mut Local,
        from: MemberId,
        disk: DiskId,
        link: LinkId,
        last: Zxid,
        profile: Arc<Profile>,
    ) {
        let (supported, required) = (profile.supported_version, self.membership.cluster_version);
        if supported < required {
            self.links.remove(&from);
            if self.outdated.insert(from) {
                tracing::error!(name: "outdated_member_rejected", "member {from} supports cluster version {supported}, but the ensemble is at {required}; upgrade that member");
            }
            return;
        }
        // The link's target must cover all that the follower forwarded before.
        self.propose_batch(local);
        self.links.insert(from, Link::open(local, from, disk, link, last, profile));
    }

    pub fn handle_up(
        &mut self,
        local: &mut Local,
        from: MemberId,
        id: LinkId,
        sequence: u64,
        body: Up,
    ) {
        let Some(link) = self.links.get_mut(&from) else { return };
        match (link.receive(local, id, sequence), body) {
            (Arrival::Stale, _) => {}
            (Arrival::AfterGap, _) => {
                tracing::debug!(name: "follower_message_lost", follower = from, "lost a message from a follower");
                self.links.remove(&from);
                local.send(from, Message::Invite { epoch: self.epoch });
            }
            (Arrival::InOrder, Up::Ack(ack)) => link.handle_ack(ack),
            (Arrival::InOrder, Up::Request(request)) => {
                local.outputs.push_back(Output::Request(from, request));
            }
        }
    }

    pub fn drop_link(&mut self, follower: MemberId) {
        self.links.remove(&follower);
    }

    pub fn send_snapshot(&mut self, local: &Local, follower: MemberId, chunks: SnapshotChunks) {
        if let Some(link) = self.links.get_mut(&follower) {
            link.start_snapshot(local.history.applied().clone(), chunks);
        }
    }

    pub fn reply(&mut self, local: &mut Local, follower: MemberId, reply: Bytes) {
        if let Some(link) = self.links.get_mut(&follower) {
            link.send(local, Down::Reply(reply));
        }
    }

    pub fn begin_round(&mut self) -> u64 {
        self.round_wanted = true;
        self.round + 1
    }

    pub fn confirmed_round(&self, local: &Local) -> u64 {
        self.quorum_value(local, self.round, |link| link.acknowledged.round).unwrap_or(0)
    }

    /// Returns false if no other voter could take over.
    pub fn hand_over(&mut self, local: &Local, successor: Option<MemberId>) -> bool {
        let possible = self.successor(successor).is_some();
        if possible && self.hand_over.is_none() {
            let deadline = local.now + local.config.failure_timeout;
            self.hand_over = Some(HandOver { successor, deadline });
        }
        possible
    }

    fn successor(&self, wanted: Option<MemberId>) -> Option<(MemberId, Zxid)> {
        let voters = self.links.iter().filter(|(id, link)| self.membership.votes(**id, link.disk));
        let voters = voters.filter(|(id, _)| wanted.is_none_or(|wanted| wanted == **id));
        voters
            .map(|(id, link)| (*id, link.acknowledged.durable))
            .max_by_key(|(_, durable)| *durable)
    }

    pub fn commit(&mut self, local: &mut Local) {
        let own = local.durability.durable();
        let Some(mut durable) = self.quorum_value(local, own, |link| link.acknowledged.durable)
        else {
            return;
        };
        if local.durability.unstored_bytes() > local.config.limits.unstored_bytes {
            durable = durable.min(own);
        }
        if let Some(limit) = self.links.values().filter_map(Link::commit_limit).min()
            && self.hand_over.is_none()
        {
            durable = durable.min(local.history.zxid_at(limit));
        }
        // An earlier epoch's proposal can be on a quorum and still be truncated, by a candidate
        // from an epoch in between. It is safe only below a proposal of this one.
        if durable.epoch() == self.epoch {
            local.history.commit(durable);
        }
    }

    pub fn advance(&mut self, local: &mut Local) -> Option<Resignation> {
        let beat = local.now >= self.next_heartbeat_at;
        if beat {
            self.next_heartbeat_at = local.now + local.config.heartbeat;
            if let Some(resignation) = self.heartbeat(local) {
                return Some(resignation);
            }
        }
        self.propose_batch(local);
        self.advance_membership(local, beat);
        self.round += u64::from(std::mem::take(&mut self.round_wanted) || beat);
        self.trim_history(local);
        for link in self.links.values_mut() {
            link.flush(local, self.round);
        }
        if self.hand_over.is_some() {
            return self.advance_hand_over(local);
        }
        let exhausted = self.last_assigned.counter() >= local.config.limits.counter;
        exhausted.then_some(Resignation::Renew { above: self.epoch })
    }

    fn heartbeat(&mut self, local: &mut Local) -> Option<Resignation> {
        let (now, timeout) = (local.now, local.config.failure_timeout);
        let backed_at = self.quorum_value(local, now, |link| link.heard_at);
        self.backed_at = self.backed_at.max(backed_at.unwrap_or_default());
        if now - self.backed_at > timeout {
            return Some(Resignation::NoQuorum);
        }
        // A removed member stays linked for a while, to learn that its removal committed.
        for id in welcome(local) {
            self.links.entry(id).and_modify(|link| link.welcome_at = now);
        }
        self.links.retain(|_, link| now - link.heard_at.min(link.welcome_at) <= timeout);
        self.invite_absent(local);
        self.recent_commits = [self.recent_commits[1], local.history.committed()];
        self.track_catch_ups(local);

        let removed = local.history.membership_is_settled()
            && !self.is_reconfiguring()
            && !self.membership.is_voter(local.id());
        if removed || local.is_stalled() {
            self.hand_over(local, None);
        }
        None
    }

    fn track_catch_ups(&mut self, local: &Local) {
        const DOUBLINGS_MAX: u32 = 7;
        for (&id, link) in &mut self.links {
            if link.is_synchronised() {
                self.failed_catch_ups.remove(&id);
            }
            let is_promoted = self.reconfiguration.as_ref().is_some_and(|r| r.promotes(id));
            let awaits_admission = !self.membership.votes(id, link.disk)
                && (is_promoted || self.membership.is_voter(id))
                && !link.has_reached(self.recent_commits[0]);
            // Saving a snapshot shows no progress, and may take longer than the stall timeout.
            let doublings = self.failed_catch_ups.get(&id).map_or(0, |n| DOUBLINGS_MAX.min(*n));
            link.track_catch_up(
                local,
                awaits_admission,
                local.config.stall_timeout() * (1 << doublings),
            );
        }
    }

    fn invite_absent(&self, local: &mut Local) {
        let absent = welcome(local).filter(|id| *id != local.id() && !self.links.contains_key(id));
        let mut absent: Vec<_> = absent.collect();
        absent.sort_unstable();
        absent.dedup();
        for id in absent {
            // It may not know this leader, and then reads only a membership.
            local.send(id, Message::Hint(self.membership.clone()));
            local.send(id, Message::Invite { epoch: self.epoch });
        }
    }

    fn trim_history(&mut self, local: &mut Local) {
        let limits = local.config.limits;
        let needed = self.links.values().map(Link::position).min().unwrap_or(self.last_assigned);
        local.history.trim(needed, limits.history_bytes);
        // The commit limit bounds what a follower that commits wait for can need.
        let awaited = self.links.values().filter(|link| link.commit_limit().is_some());
        let awaited = awaited.map(Link::position).min().unwrap_or(self.last_assigned);
        local.history.trim(awaited, limits.history_bytes_max);
        let base = local.history.base();
        for (id, link) in self.links.extract_if(.., |_, link| link.position() < base) {
            *self.failed_catch_ups.entry(id).or_default() += u32::from(!link.is_synchronised());
        }
    }

    /// Waits for everything to commit and reach the successor, whom no voter can then refuse.
    fn advance_hand_over(&mut self, local: &mut Local) -> Option<Resignation> {
        let HandOver { successor, deadline } = *self.hand_over.as_ref()?;
        match self.successor(successor) {
            Some((id, durable)) if durable.min(local.history.committed()) == self.last_assigned => {
                tracing::info!(name: "leadership_transferred", successor = id, "handing leadership over");
                self.links.get_mut(&id)?.send(local, Down::TakeOver);
                Some(Resignation::HandedOver)
            }
            _ => (local.now >= deadline).then_some(Resignation::HandedOver),
        }
    }

    pub fn close(&mut self, local: &mut Local) {
        self.finish_reconfiguration(local, Err(ChangeError::NotLeader));
        local.set_guests(Vec::new());
    }

    pub fn followers(&self) -> impl Iterator<Item = FollowerStatus> + '_ {
        self.links.iter().map(|(id, link)| FollowerStatus {
            id: *id,
            disk: link.disk,
            acknowledged: link.acknowledged.durable,
            caught_up: link.has_reached(self.recent_commits[0]),
        })
    }

    fn healthy(&self, local: &Local) -> steps::Healthy {
        let round = self.reconfiguration.as_ref().map_or(0, |change| change.round);
        let is_up = |link: &Link| {
            local.now - link.heard_at < local.config.failure_timeout / 2
                && link.acknowledged.round >= round
        };
        let followers = self.followers().filter(|f| f.caught_up && is_up(&self.links[&f.id]));
        // A leader without a vote must catch up like any newcomer, if its own disk lags.
        let has_synced = local.durability.durable().epoch() == self.epoch;
        let own = has_synced.then_some((local.id(), local.disk));
        let members = followers.map(|f| (f.id, f.disk)).chain(own);
        members.filter(|(_, disk)| !self.membership.retired.contains(disk)).collect()
    }

    fn quorum_value<T: Ord + Copy>(
        &self,
        local: &Local,
        own: T,
        of: impl Fn(&Link) -> T,
    ) -> Option<T> {
        let followers = self.links.iter().map(|(id, link)| (*id, link.disk, of(link)));
        let value = self.membership.quorum_value(followers.chain([(local.id(), local.disk, own)]));
        if !local.config.is_copy && !self.links.values().any(|link| link.profile.is_copy) {
            return value;
        }
        let followers = self.links.iter().map(|(&id, link)| VoterReport {
            id,
            disk: link.disk,
            is_copy: link.profile.is_copy,
            value: of(link),
        });
        let (id, disk, is_copy) = (local.id(), local.disk, local.config.is_copy);
        let reports = followers.chain([VoterReport { id, disk, is_copy, value: own }]);
        value.max(self.membership.unanimous_value(reports))
    }

    fn collect_profiles<'a>(&'a self, local: &'a Local) -> BTreeMap<MemberId, &'a Profile> {
        let followers = self.links.iter().map(|(id, link)| (*id, &*link.profile));
        followers.chain([(local.id(), &*local.profile)]).collect()
    }
}

/// The members and guests that a leader replicates to, some of them more than once. Those from
/// before a recovery are not among them: they would be given the former ensemble's state.
fn welcome(local: &Local) -> impl Iterator<Item = MemberId> + '_ {
    let ensemble = local.history.membership().map(|latest| latest.ensemble);
    let own = local.history.unsettled_memberships().filter(move |m| Some(m.ensemble) == ensemble);
    let members = own.flat_map(|m| m.members.keys().copied());
    members.chain(local.book.guests.iter().map(|guest| guest.id))
}
