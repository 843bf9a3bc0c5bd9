//! The members, as far as their administrative API shows them. They grant whatever is asked, even
//! where real ones would refuse, so that safety is the planner's doing alone.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use zabra_admin::{
    ClusterVersion, DiskId, EnsembleId, Epoch, FollowerStatus, Founder, Member, MemberId,
    MemberSpec, Membership, Role, State, Status, TlsStatus, Zxid,
};

#[derive(Clone)]
pub struct Disk {
    pub id: DiskId,
    pub history: Option<Membership>,
}

#[derive(Clone, Default)]
pub struct Servers {
    pub disks: BTreeMap<MemberId, Disk>,
    /// The committed membership.
    pub membership: Option<Membership>,
    pub leader: Option<MemberId>,
    /// The membership lists the addresses of another namespace, so no member reaches its peers.
    pub is_copy: bool,
    /// For each member that has ever started, the cluster version that its server supports.
    supported: BTreeMap<MemberId, ClusterVersion>,
    epoch: Epoch,
    up: BTreeSet<MemberId>,
    in_step: BTreeSet<MemberId>,
}

impl Servers {
    pub fn is_up(&self, id: MemberId) -> bool {
        self.up.contains(&id)
    }

    pub fn serves(&self, id: MemberId) -> bool {
        self.in_step.contains(&id)
    }

    pub fn can_read(&self, id: MemberId, supported: ClusterVersion) -> bool {
        let history = self.disks.get(&id).and_then(|disk| disk.history.as_ref());
        history.is_none_or(|history| history.cluster_version <= supported)
    }

    pub fn start(&mut self, id: MemberId, supported: ClusterVersion) {
        self.supported.insert(id, supported);
        self.up.insert(id);
    }

    pub fn stop(&mut self, id: MemberId) {
        self.up.remove(&id);
        self.in_step.remove(&id);
        if self.leader == Some(id) || !self.has_quorum() {
            self.lead(None);
        }
    }

    /// The running members that could take part in an election.
    pub fn electors(&self) -> Vec<(MemberId, DiskId)> {
        let Some(membership) = &self.membership else { return Vec::new() };
        let running = self.up.iter().map(|id| (*id, self.disks[id].id));
        running.filter(|(id, disk)| membership.votes(*id, *disk)).collect()
    }

    pub fn has_quorum(&self) -> bool {
        self.membership.as_ref().is_some_and(|membership| membership.is_quorum(self.electors()))
            && (!self.is_copy || self.voters().len() == 1)
    }

    pub fn voters(&self) -> Vec<MemberId> {
        self.membership.iter().flat_map(Membership::voters).collect()
    }

    pub fn lists(&self, id: MemberId) -> bool {
        self.membership.as_ref().is_some_and(|membership| membership.members.contains_key(&id))
    }

    fn lead(&mut self, leader: Option<MemberId>) {
        self.epoch += 1;
        self.leader = leader;
        self.in_step.clear();
        let quorum = self.electors().into_iter().map(|(id, _)| id).filter(|_| leader.is_some());
        quorum.for_each(|id| self.synchronise(id));
    }

    fn synchronise(&mut self, id: MemberId) {
        self.in_step.insert(id);
        self.disks.get_mut(&id).unwrap().history = self.membership.clone();
    }

    fn commit(&mut self, change: impl FnOnce(&mut Membership)) {
        let membership = self.membership.as_mut().unwrap();
        change(membership);
        membership.version = membership.version.next();
        self.in_step.clone().into_iter().for_each(|id| self.synchronise(id));
    }

    pub fn tick(&mut self, rng: &mut Rng, pinned: Option<ClusterVersion>) {
        if self.leader.is_none() {
            if self.has_quorum() && rng.bool() {
                self.lead(rng.choice(self.electors()).map(|(id, _)| id));
            }
            return;
        }
        self.raise_version(pinned);
        for id in &self.up - &self.in_step {
            let (disk, membership) = (&self.disks[&id], self.membership.as_ref().unwrap());
            let is_stranger =
                disk.history.as_ref().is_some_and(|h| h.ensemble != membership.ensemble);
            let is_too_old = self.supported[&id] < membership.cluster_version;
            if !self.lists(id) || is_stranger || is_too_old || rng.bool() {
                continue;
            }
            let disk = disk.id;
            if !membership.admits(id, disk) {
                self.commit(|m| {
                    m.retired.extend(m.members.get_mut(&id).unwrap().disk.replace(disk))
                });
            }
            self.synchronise(id);
        }
    }

    fn raise_version(&mut self, pinned: Option<ClusterVersion>) {
        let membership = self.membership.as_ref().unwrap();
        let supported = |id: &MemberId| self.serves(*id).then(|| self.supported[id]);
        let common = membership.members.keys().map(supported).chain(pinned.map(Some)).min();
        if let Some(version) = common.flatten().filter(|it| *it > membership.cluster_version) {
            self.commit(|membership| membership.cluster_version = version);
        }
    }

    pub fn report(&self, id: MemberId) -> Option<Status> {
        let disk = self.disks.get(&id).filter(|_| self.is_up(id))?;
        let state = match &disk.history {
            None => State::Unfounded,
            _ if self.leader == Some(id) => State::Leading,
            _ if !self.serves(id) => State::Looking,
            Some(history) if history.votes(id, disk.id) => State::Following,
            Some(_) => State::Observing,
        };
        let logged = disk.history.as_ref().map_or(Zxid::ZERO, |history| history.version);
        let followers =
            self.in_step.iter().filter(|other| self.leader == Some(id) && **other != id);
        let follower = |id: &MemberId| FollowerStatus {
            id: *id,
            disk: self.disks[id].id,
            acknowledged: logged,
            caught_up: true,
        };
        Some(Status {
            id,
            disk: disk.id,
            release: String::new(),
            cluster_version: disk.history.as_ref().map(|it| it.cluster_version).unwrap_or_default(),
            supported_version: self.supported[&id],
            state,
            leader: self.leader.filter(|_| self.serves(id)),
            epoch: self.epoch,
            logged,
            applied: logged,
            membership: disk.history.clone(),
            changing: false,
            followers: followers.map(follower).collect(),
            strangers: Vec::new(),
            directory_revision: String::new(),
            tls: TlsStatus::default(),
        })
    }

    pub fn found(&mut self, founders: &[Founder], ensemble: EnsembleId) {
        let is_present = |founder: &Founder| {
            self.report(founder.id)
                .is_some_and(|r| r.disk == founder.disk && r.membership.is_none())
        };
        if founders.iter().all(is_present) {
            assert!(self.membership.is_none(), "a second ensemble was founded");
            self.begin(founders, ensemble);
        }
    }

    pub fn recover_alone(&mut self, id: MemberId, disk: DiskId, ensemble: EnsembleId) {
        assert!(!self.has_quorum(), "an ensemble with a quorum was abandoned");
        let ours = self.membership.as_ref().unwrap();
        let holds_data = |other: &&MemberId| {
            self.disks[other].history.as_ref().is_some_and(|it| it.ensemble == ours.ensemble)
        };
        let running: Vec<_> = self.up.iter().filter(holds_data).collect();
        assert_eq!(running, [&id], "other members ran during a recovery");
        // As release 0.1.0 does, which in a copy is the original's address.
        let address = ours.members[&id].address.clone();
        self.is_copy = false;
        self.begin(&[Founder { id, disk, address }], ensemble);
    }

    fn begin(&mut self, founders: &[Founder], ensemble: EnsembleId) {
        let member = |Founder { id, disk, address }: &Founder| {
            let address = address.clone();
            (*id, Member { role: Role::Voter, address, disk: Some(*disk), pinned: true })
        };
        self.membership = Some(Membership {
            ensemble,
            seed: Zxid::ZERO,
            version: Zxid::ZERO,
            members: founders.iter().map(member).collect(),
            retired: BTreeSet::new(),
            cluster_version: self
                .membership
                .as_ref()
                .map(|it| it.cluster_version)
                .unwrap_or_default(),
        });
        self.lead(Some(founders[0].id));
    }

    fn accepts(&self, leader: MemberId, version: Zxid) -> bool {
        self.leader == Some(leader) && self.membership.as_ref().unwrap().version == version
    }

    pub fn join(&mut self, leader: MemberId, spec: &MemberSpec, version: Zxid) {
        if !self.accepts(leader, version) || !self.is_up(spec.id) {
            return;
        }
        if self.supported[&spec.id] < self.membership.as_ref().unwrap().cluster_version {
            return;
        }
        self.is_copy = false;
        let disk = (spec.role == Role::Voter).then_some(self.disks[&spec.id].id);
        let member = Member { role: spec.role, address: spec.address.clone(), disk, pinned: true };
        self.in_step.insert(spec.id);
        self.commit(|membership| {
            assert!(
                disk.is_none_or(|disk| !membership.retired.contains(&disk)),
                "a retired disk joined"
            );
            membership.members.insert(spec.id, member);
        });
    }

    pub fn remove(&mut self, leader: MemberId, id: MemberId, version: Zxid) {
        if self.accepts(leader, version) {
            assert_ne!(id, leader, "the leader was removed without a hand-over");
            self.commit(|m| m.retired.extend(m.members.remove(&id).unwrap().disk));
            self.in_step.remove(&id);
            if !self.has_quorum() {
                self.lead(None);
            }
        }
    }

    pub fn hand_over(&mut self, leader: MemberId, successor: MemberId) {
        let is_fit = self.serves(successor) && self.voters().contains(&successor);
        if self.leader == Some(leader) && is_fit {
            self.lead(Some(successor));
        }
    }
}
