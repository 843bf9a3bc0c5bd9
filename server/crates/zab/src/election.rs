//! Election and discovery: choosing a member with the latest history, and a new epoch for it.
//!
//! Each member promises an epoch once, and only to a candidate whose history is at least as late
//! as its own. A quorum of promises therefore makes one leader, who holds every committed proposal.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::local::Local;
use crate::membership::VoterReport;
use crate::message::{Message, Notice};
use crate::profile::{self, Profile};
use crate::{DiskId, Epoch, MemberId, Membership, Role, electorate};

/// A member without a leader.
#[derive(Default)]
pub(crate) struct Election {
    peers: BTreeMap<MemberId, Peer>,
    next_notice_at: Duration,
    /// Gives a claim, its own or another's, time to succeed.
    quiet_until: Duration,
    electable_since: Option<Duration>,
    claim: Option<Claim>,
    failed_claims: u32,
}

struct Peer {
    disk: DiskId,
    notice: Notice,
    profile: Arc<Profile>,
    heard_at: Duration,
}

struct Claim {
    epoch: Epoch,
    electorate: Membership,
    sanctioned: bool,
    /// The candidate's own promise, until it is durable. Asking earlier would let a restarted
    /// candidate claim the epoch again, with a shorter history, on the promises made to this one.
    unstored: Option<u64>,
    promises: BTreeMap<MemberId, DiskId>,
}

impl Election {
    /// Lets another member's claim run its course.
    pub fn stand_back(&mut self, local: &Local) {
        self.claim = None;
        self.quiet_until = local.now + local.config.failure_timeout / 2;
    }

    pub fn handle_notice(
        &mut self,
        local: &mut Local,
        from: MemberId,
        disk: DiskId,
        notice: Notice,
        profile: Arc<Profile>,
    ) {
        let peer = Peer { disk, notice, profile, heard_at: local.now };
        if self.peers.insert(from, peer).is_none() {
            // Tell it at once that it is heard.
            let notice = self.notice(local);
            local.send(from, notice);
        }
    }

    pub fn handle_promise(&mut self, from: MemberId, disk: DiskId, epoch: Epoch) {
        if let Some(claim) = self.claim.as_mut().filter(|claim| claim.epoch == epoch) {
            claim.promises.insert(from, disk);
        }
    }

    pub fn forget(&mut self, peer: MemberId) {
        self.peers.remove(&peer);
    }

    /// Returns the epoch and its first membership if this member has won.
    pub fn advance(&mut self, local: &mut Local) -> Option<(Epoch, Membership)> {
        self.peers.retain(|_, peer| local.now - peer.heard_at < local.config.heartbeat * 4);
        if local.now >= self.next_notice_at {
            self.next_notice_at = local.now + local.config.heartbeat;
            let notice = self.notice(local);
            let peers: Vec<_> = local.book.entries().keys().copied().collect();
            for peer in peers {
                if peer != local.id() {
                    local.send(peer, notice.clone());
                }
            }
        }
        self.announce_claim(local);
        if let Some(won) = self.claim.take_if(|claim| claim.has_won(local, &self.peers)) {
            return Some((won.epoch, self.complete_membership(local, won.electorate)));
        }
        self.consider_standing(local);
        None
    }

    /// Fills in what only the peers' profiles can tell.
    fn complete_membership(&self, local: &Local, mut membership: Membership) -> Membership {
        let peers = self.peers.iter().map(|(id, peer)| (*id, &*peer.profile));
        let profiles = peers.chain([(local.id(), &*local.profile)]).collect();
        profile::replace_wildcard_hosts(&mut membership, &profiles, &local.config.hostname);
        if local.history.membership().is_none() {
            membership.cluster_version = profile::find_common_version(&membership, &profiles);
        }
        membership
    }

    fn notice(&self, local: &Local) -> Message {
        Message::Notice(Notice {
            last: local.history.last(),
            promised: local.promised,
            contender: self.is_contender(local),
            hears: self.peers.keys().copied().collect(),
            membership: local.history.membership().cloned(),
            roster: electorate::roster(local),
        })
    }

    /// A voter stays a contender until its removal commits: it may hold the only copy of that
    /// change, and would then refuse every other candidate. A voter without a vote may likewise
    /// hold the latest history, if it missed the founding or if copies need every voter's promise.
    fn is_contender(&self, local: &Local) -> bool {
        if local.installing || local.retiring {
            return false;
        }
        match electorate::current(local) {
            Some(electorate) => {
                let may_lack_vote = local.applied_membership().is_none()
                    || local.config.is_copy
                    || self.peers.values().any(|peer| peer.profile.is_copy);
                let is_eligible = |membership: &Membership| {
                    membership.votes(local.id(), local.disk)
                        || (may_lack_vote && membership.is_voter(local.id()))
                };
                is_eligible(&electorate)
                    || local.history.unsettled_memberships().any(|logged| is_eligible(logged))
            }
            None => electorate::roster(local).is_some(),
        }
    }

    fn consider_standing(&mut self, local: &mut Local) {
        if local.now < self.quiet_until || self.claim.as_ref().is_some_and(|c| c.unstored.is_some())
        {
            return;
        }
        let Some(electorate) = self.supporting_electorate(local) else {
            self.electable_since = None;
            return;
        };
        // The best placed stands at once. The others wait their turn, in case it lacks a quorum.
        let own = (local.history.last(), local.id());
        let better =
            self.peers.iter().filter(|(id, p)| p.notice.contender && (p.notice.last, **id) > own);
        let delay = local.config.heartbeat * 3 * better.count() as u32;
        if local.now >= *self.electable_since.get_or_insert(local.now) + delay {
            let highest = self.peers.values().map(|peer| peer.notice.promised).max();
            self.claim(local, electorate, highest.unwrap_or(0), false);
        }
    }

    /// The electorate, if its notices show that it would elect this member.
    fn supporting_electorate(&self, local: &mut Local) -> Option<Membership> {
        if !self.is_contender(local) {
            return None;
        }
        let (id, last) = (local.id(), local.history.last());
        let supporters = self
            .peers
            .iter()
            .filter(|(_, p)| p.notice.last <= last && p.notice.hears.contains(&id));
        match electorate::current(local) {
            Some(electorate) => {
                let votes = supporters.map(|(id, peer)| (*id, peer.disk));
                let votes: BTreeMap<_, _> = votes.chain([(id, local.disk)]).collect();
                let is_elected = electorate.is_quorum(votes.clone())
                    || (is_unanimous(local, &electorate, &votes, &self.peers)
                        && has_every_known_voter(local, &votes, &self.peers));
                is_elected.then_some(electorate)
            }
            None => electorate::founding(
                local,
                supporters.filter_map(|(id, p)| Some((*id, p.disk, p.notice.roster.as_ref()?))),
            ),
        }
    }

    /// Stands for an epoch later than `above`.
    pub fn claim(
        &mut self,
        local: &mut Local,
        electorate: Membership,
        above: Epoch,
        sanctioned: bool,
    ) {
        let epoch = local.promised.max(above) + 1;
        tracing::info!(epoch, last = %local.history.last(), "standing for election");
        self.failed_claims += u32::from(self.claim.is_some());
        self.electable_since = None;
        self.claim = Some(Claim {
            epoch,
            electorate,
            sanctioned,
            unstored: Some(local.promise(epoch)),
            promises: BTreeMap::new(),
        });
    }

    fn announce_claim(&mut self, local: &mut Local) {
        let Some(claim) = &mut self.claim else { return };
        if claim.unstored.take_if(|record| local.durability.has_completed(*record)).is_none() {
            return;
        }
        claim.promises.insert(local.id(), local.disk);
        let Claim { epoch, sanctioned, .. } = *claim;
        for voter in claim.electorate.voters() {
            if voter != local.id() {
                local.send(voter, Message::Claim { epoch, last: local.history.last(), sanctioned });
            }
        }
        // Growing patience outlasts slow disks and links; the jitter separates rivals.
        let patience = local.config.heartbeat * (1 << self.failed_claims.min(5));
        self.quiet_until = local.now + patience.mul_f64(1.0 + local.rng.f64());
    }
}

impl Claim {
    fn has_won(&self, local: &Local, peers: &BTreeMap<MemberId, Peer>) -> bool {
        if self.unstored.is_some() {
            return false;
        }
        if local.history.membership().is_some() {
            return self.electorate.is_quorum(self.promises.iter().map(|(id, disk)| (*id, *disk)))
                || is_unanimous(local, &self.electorate, &self.promises, peers);
        }
        // Each founder's promise shows that it is still unfounded.
        let mut founders = self.electorate.members.iter().filter(|(_, m)| m.disk.is_some());
        founders.all(|(id, member)| self.promises.get(id) == member.disk.as_ref())
    }
}

/// Whether `votes` elect although copied directories leave no quorum of admitted ones.
fn is_unanimous(
    local: &Local,
    electorate: &Membership,
    votes: &BTreeMap<MemberId, DiskId>,
    peers: &BTreeMap<MemberId, Peer>,
) -> bool {
    // No storage id ties a copy to this ensemble. Beside another ensemble's data, an empty one
    // could belong to either.
    let get_ensemble = |id| Some(peers.get(id)?.notice.membership.as_ref()?.ensemble);
    let has_rival = votes.keys().filter_map(get_ensemble).any(|id| id != electorate.ensemble);
    let reports = votes.iter().filter_map(|(id, &disk)| {
        let is_copy = if *id == local.id() {
            local.config.is_copy
        } else {
            peers.get(id).filter(|peer| peer.disk == disk)?.profile.is_copy
                && (!has_rival || get_ensemble(id) == Some(electorate.ensemble))
        };
        Some(VoterReport { id: *id, disk, is_copy, value: () })
    });
    electorate.unanimous_value(reports).is_some()
}

/// A copy may be older than a change of membership, so the voters that zoo.cfg or a peer names
/// must be present too. They may hold the history that followed.
fn has_every_known_voter(
    local: &Local,
    votes: &BTreeMap<MemberId, DiskId>,
    peers: &BTreeMap<MemberId, Peer>,
) -> bool {
    let logged_version = local.history.membership().map(|logged| logged.version);
    let later = local.book.heard.values().filter(|heard| Some(heard.version) > logged_version);
    // Of more than two voters, one that is not a copy has logged any change that committed.
    let is_pair = local.history.membership().is_some_and(|logged| logged.voters().count() <= 2);
    let supporters = peers.iter().filter(|(id, _)| is_pair && votes.contains_key(id));
    let lines = supporters.flat_map(|(_, peer)| &peer.profile.listed);
    let listed_by_peers = lines.filter(|spec| spec.role == Role::Voter).map(|spec| spec.id);
    let mut known = later
        .flat_map(|heard| heard.voters())
        .chain(local.config.listed_voters())
        .chain(listed_by_peers);
    let has_listened = votes.len() > 1 || local.now >= local.config.listen_period();
    has_listened
        && known.all(|id| {
            votes.contains_key(&id) || peers.get(&id).is_some_and(|peer| !peer.notice.contender)
        })
}
