//! Kubernetes, as far as the planner can tell: claims, StatefulSets, pods and a disruption budget.

use std::collections::BTreeMap;

use fastrand::Rng;
use zabra_admin::{ClusterVersion, DiskId, EnsembleId, MemberId, Role};
use zabra_operator::Seconds;
use zabra_operator::names::Names;
use zabra_operator::plan::{Claim, Goal, Observed, Pod, Workload};

use super::servers::{Disk, Servers};

/// Pods of a revision that starts so never run, and claims of such a class never bind.
pub const BAD: &str = "bad";
/// Pods of this revision run release 0.1.0, which exits on the files of a later cluster version.
pub const RELEASED: &str = "released";
pub const TICK: Seconds = 5;

#[derive(Clone)]
pub struct Object<T> {
    pub uid: u64,
    pub version: u64,
    pub facts: T,
}

impl<T> Object<T> {
    pub fn change(&mut self) -> &mut T {
        self.version += 1;
        &mut self.facts
    }

    pub fn identity(&self) -> (u64, u64) {
        (self.uid, self.version)
    }
}

#[derive(Clone)]
pub struct World {
    pub rng: Rng,
    pub now: Seconds,
    pub goal: Goal,
    pub recorded_id: Option<EnsembleId>,
    pub recorded_version: Option<ClusterVersion>,
    pub min_available: usize,
    pub can_expand: bool,
    pub claims: BTreeMap<MemberId, Object<Claim>>,
    pub workloads: BTreeMap<MemberId, Object<Workload>>,
    pub pods: BTreeMap<MemberId, Object<Pod>>,
    pub servers: Servers,
    /// Members whose node is gone until this time, with their volume and any pod.
    pub stranded: BTreeMap<MemberId, Seconds>,
    /// Members that serve but that the operator cannot reach, until this time.
    pub hidden: BTreeMap<MemberId, Seconds>,
}

impl World {
    pub fn new(seed: u64, voters: usize) -> Self {
        let names = Names {
            ensemble: "zoo".into(),
            namespace: "default".into(),
            cluster_domain: "cluster.local".into(),
        };
        let goal = Goal {
            names,
            voters,
            observers: 0,
            revision: "first".into(),
            client_port: 2181,
            storage_bytes: 10,
            storage_class: None,
            retains_claims: true,
            pinned_version: None,
            restart_pause: 0,
            replace_after: Some(600),
            paused: false,
            recovery: None,
            needs_seed: false,
        };
        Self {
            rng: Rng::with_seed(seed),
            now: 0,
            goal,
            recorded_id: None,
            recorded_version: None,
            min_available: 0,
            can_expand: false,
            claims: BTreeMap::new(),
            workloads: BTreeMap::new(),
            pods: BTreeMap::new(),
            servers: Servers::default(),
            stranded: BTreeMap::new(),
            hidden: BTreeMap::new(),
        }
    }

    pub fn create<T>(&mut self, facts: T) -> Object<T> {
        Object { uid: self.rng.u64(..), version: 0, facts }
    }

    pub fn observe(&self) -> Observed {
        self.observe_through(self)
    }

    /// The members as they are, and Kubernetes as `cache` has it.
    pub fn observe_through(&self, cache: &Self) -> Observed {
        let mut observed = Observed {
            now: self.now,
            recorded_id: cache.recorded_id,
            recorded_version: cache.recorded_version,
            members: BTreeMap::new(),
        };
        for (id, claim) in &cache.claims {
            observed.members.entry(*id).or_default().claim = Some(claim.facts.clone());
        }
        for (id, workload) in &cache.workloads {
            observed.members.entry(*id).or_default().workload = Some(workload.facts.clone());
        }
        for (id, pod) in &cache.pods {
            let member = observed.members.entry(*id).or_default();
            let is_reachable = !pod.facts.is_terminating && !self.hidden.contains_key(id);
            member.pod = Some(pod.facts.clone());
            member.report = self.servers.report(*id).filter(|_| is_reachable);
        }
        observed
    }

    /// Time passes, and each controller, kubelet and server may or may not get its turn.
    pub fn tick(&mut self) {
        self.now += TICK;
        self.stranded.retain(|_, until| *until > self.now);
        self.hidden.retain(|_, until| *until > self.now);
        for id in self.workloads.keys().copied().collect::<Vec<_>>() {
            if self.rng.bool() {
                self.run_stateful_set(id);
            }
        }
        for id in self.pods.keys().copied().collect::<Vec<_>>() {
            if self.rng.bool() {
                self.run_kubelet(id);
            }
        }
        for id in self.claims.keys().copied().collect::<Vec<_>>() {
            if self.rng.bool() {
                self.run_volume(id);
            }
        }
        self.servers.tick(&mut self.rng, self.goal.pinned_version);
    }

    fn run_stateful_set(&mut self, id: MemberId) {
        let workload = &mut self.workloads.get_mut(&id).unwrap().facts;
        workload.is_settled = true;
        let revision = workload.revision.clone();
        if workload.replicas == 0 {
            self.delete_pod(id);
        } else if !self.pods.contains_key(&id) {
            let since = self.now;
            let pod = Pod {
                revision,
                running_since: None,
                is_ready: false,
                since,
                is_terminating: false,
                is_past_grace_period: false,
                is_failing: false,
                trouble: None,
            };
            let pod = self.create(pod);
            self.pods.insert(id, pod);
        }
    }

    fn run_kubelet(&mut self, id: MemberId) {
        let is_stranded = self.stranded.contains_key(&id);
        let pod = self.pods.get_mut(&id).unwrap();
        if pod.facts.is_terminating && !is_stranded {
            self.pods.remove(&id);
            return;
        }
        if pod.facts.is_terminating && !pod.facts.is_past_grace_period {
            pod.change().is_past_grace_period = true;
        }
        let has_volume =
            self.claims.get(&id).is_some_and(|c| c.facts.is_bound && !c.facts.is_deleting);
        let is_released = pod.facts.revision == RELEASED;
        let supported = if is_released { ClusterVersion::FIRST } else { ClusterVersion::LATEST };
        let exits = pod.facts.revision.starts_with(BAD) || !self.servers.can_read(id, supported);
        let is_started = has_volume && !is_stranded && !pod.facts.is_terminating;
        if is_started && pod.facts.is_failing != exits {
            pod.change().is_failing = exits;
        }
        if is_started && !exits && !self.servers.is_up(id) {
            self.servers.start(id, supported);
            pod.change().running_since = Some(self.now);
        }
        if pod.facts.running_since.is_some() && !self.servers.is_up(id) && !is_stranded {
            pod.change().running_since = None;
        }
        let is_ready = self.servers.serves(id);
        if pod.facts.is_ready != is_ready {
            let facts = pod.change();
            (facts.is_ready, facts.since) = (is_ready, self.now);
        }
    }

    fn run_volume(&mut self, id: MemberId) {
        let is_mounted = self.servers.is_up(id) || self.stranded.contains_key(&id);
        let claim = self.claims.get_mut(&id).unwrap();
        let Claim { is_deleting, is_bound, requested_bytes, capacity_bytes, .. } = claim.facts;
        if is_deleting && !is_mounted {
            self.claims.remove(&id);
            self.servers.disks.remove(&id);
        } else if !is_bound && self.pods.contains_key(&id) {
            if claim.facts.class.as_deref() != Some(BAD) {
                claim.change().is_bound = true;
                self.wipe(id);
            }
        } else if capacity_bytes < requested_bytes {
            claim.change().capacity_bytes = requested_bytes;
        }
    }

    pub fn wipe(&mut self, id: MemberId) {
        self.servers.stop(id);
        self.servers.disks.insert(id, Disk { id: DiskId(self.rng.u64(..)), history: None });
    }

    /// Replaces the member's PVC by one that holds `disk`, and has the same annotations.
    pub fn restore_claim(&mut self, id: MemberId, disk: Disk) {
        self.delete_pod(id);
        let mut claim = self.create(self.claims[&id].facts.clone());
        claim.facts.provenance.uid = claim.uid.to_string();
        self.claims.insert(id, claim);
        self.servers.disks.insert(id, disk);
    }

    /// Every object and volume as restored into `namespace`, with a ZooEnsemble without status.
    pub fn restore_namespace(&self, namespace: &str) -> Self {
        let mut restored = self.clone();
        (restored.recorded_id, restored.recorded_version) = (None, None);
        for (id, disk) in &self.servers.disks {
            restored.restore_claim(*id, disk.clone());
        }
        restored.pods.clear();
        restored.servers.is_copy = namespace != self.goal.names.namespace;
        restored.goal.names.namespace = namespace.to_owned();
        restored
    }

    pub fn strand(&mut self, id: MemberId, period: Seconds) {
        self.servers.stop(id);
        let until = self.stranded.entry(id).or_default();
        *until = self.now.saturating_add(period).max(*until);
    }

    pub fn delete_pod(&mut self, id: MemberId) {
        if let Some(pod) = self.pods.get_mut(&id) {
            let facts = pod.change();
            (facts.is_terminating, facts.running_since) = (true, None);
            self.servers.stop(id);
        }
    }

    pub fn delete_workload(&mut self, id: MemberId) {
        self.workloads.remove(&id);
        self.delete_pod(id);
    }

    pub fn budget_allows(&self, id: MemberId) -> bool {
        let is_voter = |id| self.workloads.get(id).is_some_and(|w| w.facts.role == Role::Voter);
        let others = self.pods.iter().filter(|(other, pod)| {
            **other != id && is_voter(*other) && pod.facts.is_ready && !pod.facts.is_terminating
        });
        !is_voter(&id) || others.count() >= self.min_available
    }
}
