//! The planner's output.

use zabra_admin::{DiskId, EnsembleId, Founder, MemberId, MemberSpec, Role, Zxid};

use super::Founders;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// `None` is a wait.
    pub action: Option<Action>,
    pub reason: Reason,
    /// For conditions and events. It holds no counter or clock, which would cause endless writes.
    pub message: String,
}

impl Step {
    pub fn wait(reason: Reason, message: impl Into<String>) -> Self {
        Self { action: None, reason, message: message.into() }
    }

    pub fn act(action: Action, reason: Reason, message: impl Into<String>) -> Self {
        Self { action: Some(action), reason, message: message.into() }
    }

    pub fn hand_over(leader: MemberId, successor: MemberId, reason: Reason) -> Self {
        let message = format!("moving leadership from member {leader} to member {successor}");
        Self::act(Action::HandOver { leader, successor }, reason, message)
    }
}

/// Each action is conditional on the object or the membership being the one that was observed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// A claim is what makes a member exist: its other objects are rendered from it.
    CreateClaims(Vec<NewClaim>),
    /// Grow the claim to the size in the spec, or record that its class cannot.
    ExpandClaim(MemberId),
    /// Record the grant on the founders' claims.
    Grant(Founders),
    Found {
        to: Vec<MemberId>,
        founders: Vec<Founder>,
    },
    MarkClaims {
        members: Vec<MemberId>,
        ensemble: EnsembleId,
    },
    Introduce {
        to: Vec<MemberId>,
        peers: Vec<MemberSpec>,
    },
    /// Add a member, promote it, or change its address.
    Join {
        leader: MemberId,
        member: MemberSpec,
        peers: Vec<MemberSpec>,
        version: Zxid,
    },
    Remove {
        leader: MemberId,
        member: MemberId,
        version: Zxid,
    },
    HandOver {
        leader: MemberId,
        successor: MemberId,
    },
    /// Delete the objects and the data of a member that is not in the membership.
    Discard(MemberId),
    /// The same, but keep the PVC, whose id is then not reused.
    Retain(MemberId),
    /// Record the UIDs of restored PVCs, whose data the ensemble has accepted.
    AdoptClaims(Vec<MemberId>),
    /// Restart a member of a copy on its own namespace's zoo.cfg, and record on its PVC that the
    /// copy is recovered from it.
    SelectSurvivor {
        member: MemberId,
        original: EnsembleId,
    },
    /// Remove that record.
    ClearSurvivor(MemberId),
    /// Give the member the current settings and pod template, for its next start.
    Update(MemberId),
    /// Undo a scaling of the member's StatefulSet.
    Rescale(MemberId),
    /// Scale the StatefulSets of these members to zero, for a recovery.
    Stop(Vec<MemberId>),
    /// Restart a serving member, within the disruption budget.
    Evict(MemberId),
    /// Restart a member that is outside the quorum, which the budget might not allow.
    DeletePod(MemberId),
    RecoverAlone {
        member: MemberId,
        disk: DiskId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NewClaim {
    pub id: MemberId,
    pub role: Role,
    pub mark: Option<EnsembleId>,
}

/// The reason of the `Ready` condition and of events, which is the variant's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Ready,
    Paused,
    Bootstrapping,
    BootstrapFailed,
    BootstrapIgnored,
    Founding,
    Resizing,
    Updating,
    Replacing,
    Repairing,
    Expanding,
    Recovering,
    Copied,
    UpdateFailed,
    IncompatibleVersion,
    Starting,
    AwaitingLeader,
    MemberDown,
    ForeignData,
    NoQuorum,
    InvalidSpec,
    WriteFailed,
    ReconcileFailed,
}

impl Reason {
    pub fn is_warning(self) -> bool {
        matches!(
            self,
            Self::Recovering
                | Self::Copied
                | Self::UpdateFailed
                | Self::IncompatibleVersion
                | Self::BootstrapFailed
                | Self::BootstrapIgnored
                | Self::MemberDown
                | Self::ForeignData
                | Self::NoQuorum
                | Self::InvalidSpec
                | Self::WriteFailed
                | Self::ReconcileFailed
        )
    }
}
