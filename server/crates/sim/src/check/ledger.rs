//! The one committed history, pieced together from what members store and apply.
//!
//! Checks invariant 1 (nothing commits before a quorum of disks holds it, and nothing committed
//! is replaced), and invariants 6 and 7 (who votes, and how that changes).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use zabra_zab::{ClusterVersion, DiskId, Epoch, MemberId, Membership, Payload, Proposal, Zxid};

use crate::recorder;

pub struct Ledger {
    proposals: BTreeMap<Zxid, Entry>,
    /// Starts with the seed's zxid, or zero.
    committed: Vec<Zxid>,
    membership: Option<Arc<Membership>>,
    /// The end of the history on each disk. A wiped disk keeps its entry: its acknowledgements
    /// may still be on their way.
    durable: BTreeMap<(MemberId, DiskId), Zxid>,
    promised: BTreeMap<(MemberId, DiskId), Epoch>,
    leaders: BTreeMap<Epoch, MemberId>,
    /// What must have committed by the end of this turn, given what was proposed in it.
    owed_commits: Vec<Zxid>,
    /// When each epoch's first proposal committed.
    established: BTreeMap<Epoch, Duration>,
    /// The member that has been told to recover alone.
    pub survivor: Option<MemberId>,
    /// The ids that were generated for copied directories.
    pub copies: BTreeSet<DiskId>,
    /// Among all proposals, committed or not.
    pub highest_version: ClusterVersion,
}

struct Entry {
    proposal: Proposal,
    /// The membership in force once the proposal is logged.
    membership: Arc<Membership>,
}

impl Ledger {
    pub fn new(seed: Zxid) -> Self {
        let (proposals, durable, promised, leaders, owed_commits, established) = Default::default();
        Self {
            proposals,
            committed: vec![seed],
            membership: None,
            durable,
            promised,
            leaders,
            owed_commits,
            established,
            survivor: None,
            copies: BTreeSet::new(),
            highest_version: ClusterVersion::FIRST,
        }
    }

    pub fn committed(&self) -> Zxid {
        self.committed[self.committed.len() - 1]
    }

    pub fn membership(&self) -> Option<&Arc<Membership>> {
        self.membership.as_ref()
    }

    /// The committed membership, and every proposed one that could still follow it.
    pub fn possible_memberships(&self) -> impl Iterator<Item = &Arc<Membership>> {
        let committed = self.committed();
        let later = self.proposals.range(committed.next()..).filter(move |(zxid, entry)| {
            matches!(entry.proposal.payload, Payload::Membership(_))
                && self.includes(**zxid, committed)
        });
        self.membership.iter().chain(later.map(|(_, entry)| &entry.membership))
    }

    /// When a leader of a later epoch than this could first expire sessions.
    pub fn superseded_at(&self, epoch: Epoch) -> Option<Duration> {
        self.established.range(epoch + 1..).next().map(|(_, at)| *at)
    }

    /// Whether `proposal` founds a new ensemble on the history that a survivor holds.
    pub fn is_recovery(&self, member: MemberId, proposal: &Proposal) -> bool {
        self.survivor == Some(member)
            && matches!(&proposal.payload, Payload::Membership(next)
                if next.ensemble != self.proposals[&proposal.prev].membership.ensemble)
    }

    /// Whether `proposal`, which has been recorded, has a later cluster version than the one before.
    pub fn is_version_raised(&self, proposal: &Proposal) -> bool {
        let get_version = |zxid| self.proposals.get(&zxid).map(|e| e.membership.cluster_version);
        get_version(proposal.zxid).unwrap_or_default()
            > get_version(proposal.prev).unwrap_or_default()
    }

    /// Gives up the commits that `recovery` does not follow, and returns the others.
    pub fn rewind(&mut self, recovery: &Proposal) -> Vec<Proposal> {
        let (zxid, committed) = (recovery.zxid, self.committed());
        assert!(
            zxid > committed,
            "invariant 3: recovery at {zxid:?} reuses zxids up to {committed:?}"
        );
        let kept = self.committed.partition_point(|at| self.includes(recovery.prev, *at));
        if kept < self.committed.len() {
            mark!("recovery_lost_writes");
        }
        self.committed.truncate(kept);
        self.membership = Some(self.proposals[&self.committed()].membership.clone());
        self.committed[1..].iter().map(|at| self.proposals[at].proposal.clone()).collect()
    }

    /// `member` has asked to store `proposal`. Returns whether it is the first, and so its author.
    pub fn proposed(&mut self, member: MemberId, proposal: &Proposal) -> bool {
        let zxid = proposal.zxid;
        if let Some(known) = self.proposals.get(&zxid) {
            assert!(known.proposal == *proposal, "invariant 2: two proposals share zxid {zxid:?}");
            return false;
        }
        let leader = *self.leaders.entry(zxid.epoch()).or_insert(member);
        assert_eq!(leader, member, "invariant 2: epoch {} has two leaders", zxid.epoch());
        let latest =
            self.proposals.range(Zxid::new(zxid.epoch(), 0)..=Zxid::new(zxid.epoch(), u32::MAX));
        let continues = latest
            .map(|(at, _)| *at)
            .next_back()
            .map_or(zxid.counter() == 0, |at| at == proposal.prev);
        assert!(
            continues && proposal.prev < zxid,
            "invariant 2: {zxid:?} follows {:?}",
            proposal.prev
        );
        let before = self.proposals.get(&proposal.prev).map(|entry| entry.membership.clone());
        let membership = match (&proposal.payload, &before) {
            (Payload::Membership(alone), _) if self.is_recovery(member, proposal) => {
                assert!(alone.members.keys().eq([&member]), "invariant 6: {alone:?} is not alone");
                alone
            }
            (Payload::Membership(next), Some(before)) => {
                self.check_step(zxid, before, next);
                next
            }
            (Payload::Membership(first), None) => {
                // An attempt that began before the first commit can no longer succeed.
                assert!(
                    self.membership.is_none() || first.voters().count() > 1,
                    "invariant 12: member {member} bootstraps a second ensemble"
                );
                first
            }
            (_, before) => {
                before.as_ref().expect("invariant 7: a history starts with a membership")
            }
        };
        let electors = self.promised.iter().filter(|(_, epoch)| **epoch >= zxid.epoch());
        assert!(
            zxid.counter() > 0 || self.is_quorum(membership, electors.map(|(disk, _)| *disk)),
            "invariant 1: member {member} opens {zxid:?} before a quorum has stored its promise"
        );
        self.highest_version = self.highest_version.max(membership.cluster_version);
        let entry = Entry { proposal: proposal.clone(), membership: membership.clone() };
        self.proposals.insert(zxid, entry);
        true
    }

    fn check_step(&mut self, zxid: Zxid, before: &Membership, next: &Membership) {
        if before == next {
            return;
        }
        assert_eq!(before.ensemble, next.ensemble, "invariant 6: the ensemble's id changed");
        assert!(
            next.version > before.version || next.members == before.members,
            "invariant 7: a change kept its version"
        );
        assert!(next.cluster_version >= before.cluster_version, "invariant 16: the version fell");
        let (old, new) = (votes(before), votes(next));
        let changed: BTreeSet<_> = old.symmetric_difference(&new).map(|(id, _)| id).collect();
        assert!(changed.len() <= 1, "invariant 7: one step went from {old:?} to {new:?}");
        if !changed.is_empty() {
            self.owed_commits.extend([before.version, Zxid::new(zxid.epoch(), 0)]);
        }
        let still_votes = |disk: &DiskId| new.iter().any(|(_, other)| *other == Some(*disk));
        let mut lost = old.iter().filter_map(|(_, disk)| *disk).filter(|disk| !still_votes(disk));
        assert!(
            lost.all(|disk| next.retired.contains(&disk))
                && next.retired.is_superset(&before.retired)
                && !next.retired.iter().any(still_votes),
            "invariant 6: a removed disk can vote again after {zxid:?}"
        );
        for (id, disk) in new.difference(&old).filter_map(|(id, disk)| Some((*id, (*disk)?))) {
            let holds = self.durable.get(&(id, disk));
            assert!(
                holds.is_some_and(|last| last.epoch() == zxid.epoch() || *last > zxid),
                "invariant 7: member {id} gets a vote at {zxid:?}, but its disk holds {holds:?}"
            );
        }
    }

    pub fn end_turn(&mut self) {
        for zxid in std::mem::take(&mut self.owed_commits) {
            assert!(self.is_committed(zxid), "invariant 7: voters change before {zxid:?} commits");
        }
    }

    /// The history on a disk now ends at `last`.
    pub fn stored(&mut self, member: MemberId, disk: DiskId, promised: Epoch, last: Zxid) {
        self.promised.insert((member, disk), promised);
        self.durable.insert((member, disk), last);
    }

    /// A member has applied the history up to `zxid`. Returns the proposals that this shows for
    /// the first time to be committed.
    pub fn applied(&mut self, member: MemberId, zxid: Zxid, logged: Zxid) -> Vec<Proposal> {
        if zxid == Zxid::ZERO || self.is_committed(zxid) {
            return Vec::new();
        }
        let committed = self.committed();
        assert!(
            self.proposals.contains_key(&zxid) && self.includes(zxid, committed),
            "invariant 1: member {member} applied {zxid:?}, which lacks committed {committed:?}"
        );
        // A candidate from an epoch in between could still win, and truncate it.
        assert!(
            zxid.epoch() == logged.epoch(),
            "invariant 1: {zxid:?} commits without a proposal of the leader's own epoch"
        );
        let mut news: Vec<_> = self.ancestors(zxid).take_while(|at| *at > committed).collect();
        news.reverse();
        if news[0].epoch() < zxid.epoch() {
            mark!("earlier_epoch_tail_committed");
        }
        self.established.entry(zxid.epoch()).or_insert_with(recorder::now);

        // The leader counts by its latest membership, which may come after `zxid`.
        let holders = || {
            let holders = self.durable.iter().filter(|(_, last)| self.includes(**last, zxid));
            holders.map(|(holder, _)| *holder)
        };
        let candidates = || self.ancestors(logged).take_while(|at| *at >= zxid);
        assert!(
            candidates().any(|at| self.is_quorum(&self.proposals[&at].membership, holders())),
            "invariant 1: member {member} applied {zxid:?}, which is durable only on {:?}",
            holders().collect::<Vec<_>>()
        );
        self.membership = Some(self.proposals[&zxid].membership.clone());
        self.committed.extend(&news);
        news.iter().map(|at| self.proposals[at].proposal.clone()).collect()
    }

    /// Counts by itself, since the protocol's own count is under test. Copied directories count
    /// only if every voter takes part.
    fn is_quorum(
        &self,
        membership: &Membership,
        disks: impl Iterator<Item = (MemberId, DiskId)>,
    ) -> bool {
        let (votes, disks): (_, Vec<_>) = (votes(membership), disks.collect());
        let count_voters = |counts: &dyn Fn(Option<DiskId>, DiskId) -> bool| {
            let has_disk = |(voter, admitted): &&(MemberId, Option<DiskId>)| {
                disks.iter().any(|(id, disk)| id == voter && counts(*admitted, *disk))
            };
            votes.iter().filter(has_disk).count()
        };
        if 2 * count_voters(&|admitted, disk| admitted == Some(disk)) > votes.len() {
            return true;
        }
        let with_data =
            count_voters(&|admitted, disk| admitted == Some(disk) || self.copies.contains(&disk));
        let is_unanimous = count_voters(&|_, _| true) == votes.len() && 2 * with_data > votes.len();
        if is_unanimous {
            mark!("copies_counted_with_every_voter");
        }
        is_unanimous
    }

    fn is_committed(&self, zxid: Zxid) -> bool {
        self.committed.binary_search(&zxid).is_ok()
    }

    /// Whether the history that ends at `last` passes through `zxid`.
    pub fn includes(&self, last: Zxid, zxid: Zxid) -> bool {
        // An epoch has one leader, so its proposals form one line and can be passed in one step.
        let before_epoch =
            |at: &Zxid| Some(self.proposals.get(&Zxid::new(at.epoch(), 0))?.proposal.prev);
        let mut epoch_ends = std::iter::successors(Some(last), before_epoch);
        let end = epoch_ends.find(|end| end.epoch() <= zxid.epoch());
        end.is_some_and(|end| end >= zxid)
    }

    /// `zxid` and all before it, latest first.
    fn ancestors(&self, zxid: Zxid) -> impl Iterator<Item = Zxid> + '_ {
        std::iter::successors(Some(zxid), |at| Some(self.proposals.get(at)?.proposal.prev))
    }
}

fn votes(membership: &Membership) -> BTreeSet<(MemberId, Option<DiskId>)> {
    membership.voters().map(|id| (id, membership.members[&id].disk)).collect()
}
