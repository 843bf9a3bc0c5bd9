//! The planner's inputs, free of Kubernetes' types.

use std::collections::BTreeMap;

use zabra_admin::{Address, ClusterVersion, DiskId, EnsembleId, MemberId, Role, Status, Zxid};

use crate::Seconds;
use crate::names::Names;

/// What the spec asks for.
#[derive(Clone, Debug)]
pub struct Goal {
    pub names: Names,
    pub voters: usize,
    pub observers: usize,
    /// Names everything that takes a restart to change.
    pub revision: String,
    pub client_port: u16,
    pub storage_bytes: u64,
    pub storage_class: Option<String>,
    /// `whenDeleted` is `Retain`.
    pub retains_claims: bool,
    pub pinned_version: Option<ClusterVersion>,
    pub restart_pause: Seconds,
    pub replace_after: Option<Seconds>,
    pub paused: bool,
    pub recovery: Option<Recovery>,
    /// The ensemble must not be founded empty.
    pub needs_seed: bool,
}

impl Goal {
    pub fn count(&self, role: Role) -> usize {
        match role {
            Role::Voter => self.voters,
            Role::Observer => self.observers,
        }
    }

    pub fn address(&self, id: MemberId) -> Address {
        self.names.address(id, self.client_port)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Recovery {
    pub ensemble: EnsembleId,
    pub survivor: MemberId,
    pub zxid: Zxid,
}

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub now: Seconds,
    /// From the status, which outlasts the loss of every claim.
    pub recorded_id: Option<EnsembleId>,
    /// From the status, for when no member answers.
    pub recorded_version: Option<ClusterVersion>,
    pub members: BTreeMap<MemberId, Member>,
}

/// Whatever exists under one `myid`.
#[derive(Clone, Debug, Default)]
pub struct Member {
    pub claim: Option<Claim>,
    pub workload: Option<Workload>,
    pub pod: Option<Pod>,
    /// Its own account of itself, if it answered.
    pub report: Option<Status>,
}

/// The disks that may found an ensemble.
pub type Founders = BTreeMap<MemberId, DiskId>;

#[derive(Clone, Debug)]
pub struct Claim {
    pub role: Role,
    pub is_bound: bool,
    pub is_deleting: bool,
    pub requested_bytes: u64,
    pub capacity_bytes: u64,
    pub refused_bytes: Option<u64>,
    pub class: Option<String>,
    pub has_chosen_class: bool,
    pub grant: Option<Founders>,
    /// The ensemble whose membership has listed this member.
    pub mark: Option<EnsembleId>,
    pub provenance: Provenance,
    /// Its member has been removed, and its data is kept for an administrator.
    pub is_retained: bool,
    /// The original ensemble's id, if this PVC is the one from which a copy becomes independent.
    pub survivor_of: Option<EnsembleId>,
}

/// What tells a restored PVC from the one that the member ran on.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    pub uid: String,
    /// From its annotation, which a restore copies. Release 0.1.0 recorded none.
    pub recorded_uid: Option<String>,
    /// It was restored, and the ensemble has since accepted its data.
    pub is_adopted: bool,
}

impl Provenance {
    /// Recorded at creation, when the API server has not yet assigned a UID.
    pub const PENDING_UID: &str = "pending";
}

/// A member's StatefulSet.
#[derive(Clone, Debug)]
pub struct Workload {
    pub role: Role,
    pub revision: String,
    pub replicas: i32,
    /// Its controller has seen this template, so the next pod will have it.
    pub is_settled: bool,
    /// The UID of the PVC that it was rendered for. It identifies a PVC without annotations.
    pub pvc_uid: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub revision: String,
    /// When its server started, if it is running.
    pub running_since: Option<Seconds>,
    pub is_ready: bool,
    /// When it became ready or unready.
    pub since: Seconds,
    pub is_terminating: bool,
    /// It is still terminating after its grace period, so its node is probably unreachable.
    pub is_past_grace_period: bool,
    /// Its server has exited, or its container cannot be started.
    pub is_failing: bool,
    /// Why its server does not answer.
    pub trouble: Option<String>,
}
