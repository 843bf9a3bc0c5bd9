//! The operator's writes as the simulated cluster takes them, and the checks of its invariants.

use std::collections::BTreeMap;

use zabra_admin::{EnsembleId, MemberId, Role};
use zabra_operator::plan::{
    Action, Claim, NewClaim, Provenance, Reason, Step, View, Workload, plan,
};

use super::world::{Object, World};

/// How many more writes the operator makes before it crashes.
pub struct Lifespan(pub usize);

impl Lifespan {
    pub const LONG: Self = Self(usize::MAX);

    fn write(&mut self) -> Option<()> {
        self.0 = self.0.checked_sub(1)?;
        Some(())
    }
}

impl World {
    pub fn plan(&self) -> Step {
        plan(&View::new(&self.goal, &self.observe()))
    }

    /// One live reconcile. Returns the step, unless the operator crashed or stopped to look again.
    pub fn reconcile(&mut self, mut life: Lifespan) -> Option<Step> {
        let seen = self.clone();
        let observed = seen.observe();
        let view = View::new(&seen.goal, &observed);
        if !seen.goal.paused {
            if self.min_available != view.min_available() {
                life.write()?;
                self.min_available = view.min_available();
            }
            for seat in view.roster().filter(|seat| !seat.is_restored) {
                let Some(Claim { provenance, .. }) = seat.claim else { continue };
                if provenance.recorded_uid.as_ref() != Some(&provenance.uid) {
                    life.write()?;
                    let claim = self.claims.get_mut(&seat.id)?.change();
                    claim.provenance.recorded_uid = Some(provenance.uid.clone());
                    return None;
                }
            }
            if let Some(seat) = view.roster().find(|s| s.claim.is_some() && s.workload.is_none()) {
                life.write()?;
                self.apply_workload(&seen, seat.id, seat.role);
                return None;
            }
        }
        let step = plan(&view);
        if let Some(action) = &step.action {
            self.perform(action, &seen, &mut life);
            self.check_quorum_was_spared(action, &seen);
        }
        life.write()?;
        (self.recorded_id, self.recorded_version) = (view.id, view.cluster_version);
        Some(step)
    }

    /// Runs without faults until the planner has the given thing to say. Returns what it did.
    pub fn run_until(&mut self, reason: Reason) -> Vec<Action> {
        let mut actions = Vec::new();
        for _ in 0..5000 {
            match self.reconcile(Lifespan::LONG) {
                Some(step) if step.reason == reason && step.action.is_none() => return actions,
                step => actions.extend(step.and_then(|step| step.action)),
            }
            self.tick();
        }
        panic!("never reached {reason:?}, and now at {:?}\n{:#?}", self.plan(), self.observe());
    }

    pub fn run_for(&mut self, ticks: usize) -> Vec<Action> {
        let reconcile = |_| {
            self.tick();
            self.reconcile(Lifespan::LONG)?.action
        };
        (0..ticks).filter_map(reconcile).collect()
    }

    /// Carries out an action that was planned from `seen`, with the operator's preconditions.
    pub fn perform(&mut self, action: &Action, seen: &World, life: &mut Lifespan) -> Option<()> {
        life.write()?;
        let fresh_id = EnsembleId(self.rng.u64(..));
        if let Action::Introduce { peers, .. } | Action::Join { peers, .. } = action {
            let names = &seen.goal.names;
            let foreign = peers.iter().find(|it| !names.is_member_host(it.id, &it.address.host));
            assert_eq!(foreign, None, "a member was sent another ensemble's address");
        }
        match action {
            Action::CreateClaims(claims) => {
                for claim in claims {
                    self.create_claim(seen, claim)?;
                    life.write()?;
                }
            }
            Action::ExpandClaim(id) => {
                let (bytes, can_expand) = (seen.goal.storage_bytes, self.can_expand);
                let claim = unchanged(&mut self.claims, &seen.claims, *id)?.change();
                match can_expand {
                    true => claim.requested_bytes = bytes,
                    false => claim.refused_bytes = Some(bytes),
                }
            }
            Action::Grant(founders) => {
                for id in founders.keys() {
                    let claim = unchanged(&mut self.claims, &seen.claims, *id)?.change();
                    claim.grant = Some(founders.clone());
                    life.write()?;
                }
            }
            Action::MarkClaims { members, ensemble } => {
                for id in members {
                    let claim = unchanged(&mut self.claims, &seen.claims, *id)?.change();
                    (claim.mark, claim.grant) = (Some(*ensemble), None);
                    life.write()?;
                }
            }
            Action::Found { founders, .. } => self.servers.found(founders, fresh_id),
            Action::Introduce { .. } => {}
            Action::Join { leader, member, version, .. } => {
                unchanged(&mut self.claims, &seen.claims, member.id)?.change();
                life.write()?;
                self.servers.join(*leader, member, *version);
            }
            Action::Remove { leader, member, version } => {
                self.servers.remove(*leader, *member, *version);
            }
            Action::HandOver { leader, successor } => self.servers.hand_over(*leader, *successor),
            Action::RecoverAlone { member, disk } => {
                self.servers.recover_alone(*member, *disk, fresh_id);
            }
            Action::Discard(id) => {
                if seen.claims.contains_key(id) {
                    unchanged(&mut self.claims, &seen.claims, *id)?.change().is_deleting = true;
                    assert!(!self.servers.lists(*id), "the data of member {id} was deleted");
                    life.write()?;
                }
                same(&self.workloads, &seen.workloads, *id)?;
                self.delete_workload(*id);
            }
            Action::Retain(id) => {
                unchanged(&mut self.claims, &seen.claims, *id)?.change().is_retained = true;
                assert!(!self.servers.lists(*id), "member {id} was stopped for good");
                life.write()?;
                same(&self.workloads, &seen.workloads, *id)?;
                self.delete_workload(*id);
            }
            Action::AdoptClaims(members) => {
                for id in members {
                    let claim = unchanged(&mut self.claims, &seen.claims, *id)?.change();
                    claim.provenance.recorded_uid = Some(claim.provenance.uid.clone());
                    claim.provenance.is_adopted = true;
                    life.write()?;
                }
            }
            Action::SelectSurvivor { member, original } => {
                let others = self.claims.iter_mut().filter(|(id, _)| *id != member);
                others.for_each(|(_, claim)| claim.facts.survivor_of = None);
                unchanged(&mut self.pods, &seen.pods, *member)?;
                self.delete_pod(*member);
                life.write()?;
                let claim = unchanged(&mut self.claims, &seen.claims, *member)?.change();
                claim.survivor_of = Some(*original);
            }
            Action::ClearSurvivor(id) => {
                unchanged(&mut self.claims, &seen.claims, *id)?.change().survivor_of = None;
            }
            Action::Stop(members) => {
                for id in members {
                    let workload = unchanged(&mut self.workloads, &seen.workloads, *id)?.change();
                    (workload.replicas, workload.is_settled) = (0, false);
                    life.write()?;
                }
            }
            Action::Update(id) => self.apply_workload(seen, *id, seen.workloads[id].facts.role),
            Action::Rescale(id) => {
                unchanged(&mut self.workloads, &seen.workloads, *id)?.change().replicas = 1;
            }
            Action::Evict(id) => {
                same(&self.pods, &seen.pods, *id).filter(|()| self.budget_allows(*id))?;
                self.delete_pod(*id);
            }
            Action::DeletePod(id) => {
                unchanged(&mut self.pods, &seen.pods, *id)?;
                self.delete_pod(*id);
            }
        }
        Some(())
    }

    fn create_claim(&mut self, seen: &World, new: &NewClaim) -> Option<()> {
        let uid = self.rng.u64(..).to_string();
        let recorded_uid = Some(Provenance::PENDING_UID.to_owned());
        let claim = self.create(Claim {
            role: new.role,
            is_bound: false,
            is_deleting: false,
            requested_bytes: seen.goal.storage_bytes,
            capacity_bytes: seen.goal.storage_bytes,
            refused_bytes: None,
            class: seen.goal.storage_class.clone(),
            has_chosen_class: seen.goal.storage_class.is_some(),
            grant: None,
            mark: new.mark,
            provenance: Provenance { uid, recorded_uid, is_adopted: false },
            is_retained: false,
            survivor_of: None,
        });
        (!self.claims.contains_key(&new.id)).then(|| drop(self.claims.insert(new.id, claim)))
    }

    fn apply_workload(&mut self, seen: &World, id: MemberId, role: Role) {
        let revision = seen.goal.revision.clone();
        let pvc_uid = seen.claims.get(&id).and_then(|it| it.facts.provenance.recorded_uid.clone());
        let facts = Workload { role, revision, replicas: 1, is_settled: false, pvc_uid };
        let created = self.create(facts.clone());
        *self.workloads.entry(id).or_insert(created).change() = facts;
    }

    /// The operator never takes away a member that the quorum needs, but for a sole voter.
    fn check_quorum_was_spared(&self, action: &Action, before: &World) {
        let is_restart = matches!(action, Action::Evict(_) | Action::DeletePod(_));
        if before.servers.has_quorum() && !(is_restart && before.servers.voters().len() == 1) {
            assert!(self.servers.has_quorum(), "{action:?} took the quorum away");
        }
        if let Action::Evict(id) = action {
            let idle = before.servers.voters().into_iter().find(|id| !before.servers.serves(*id));
            assert_eq!(idle, None, "member {id} was evicted while another was away");
        }
    }
}

type Objects<T> = BTreeMap<MemberId, Object<T>>;

/// A precondition on the UID.
fn same<T>(now: &Objects<T>, seen: &Objects<T>, id: MemberId) -> Option<()> {
    (now.get(&id)?.uid == seen.get(&id)?.uid).then_some(())
}

/// A precondition on the UID and the resource version.
fn unchanged<'a, T>(
    now: &'a mut Objects<T>,
    seen: &Objects<T>,
    id: MemberId,
) -> Option<&'a mut Object<T>> {
    let seen = seen.get(&id)?.identity();
    now.get_mut(&id).filter(|object| object.identity() == seen)
}
