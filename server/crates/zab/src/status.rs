//! A member's account of itself.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{DiskId, Epoch, MemberId, Membership, Zxid};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    pub disk: DiskId,
    pub state: State,
    pub leader: Option<MemberId>,
    pub epoch: Epoch,
    pub logged: Zxid,
    pub applied: Zxid,
    /// The latest that is known to be committed.
    pub membership: Option<Arc<Membership>>,
    pub changing: bool,
    pub followers: Vec<FollowerStatus>,
    pub strangers: Vec<MemberId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// Holds no membership: waits to found an ensemble, or to be added to one.
    Unfounded,
    /// Has no leader.
    Looking,
    /// Has a leader, but is behind it or not yet admitted.
    Synchronising,
    Following,
    Observing,
    /// Leads, with a quorum behind it.
    Leading,
}

impl State {
    /// Whether the member serves clients as part of the ensemble.
    pub fn is_ready(self) -> bool {
        matches!(self, Self::Following | Self::Observing | Self::Leading)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FollowerStatus {
    pub id: MemberId,
    pub disk: DiskId,
    /// The end of the history that it has made durable.
    pub acknowledged: Zxid,
    /// It has synchronised, and keeps up.
    pub caught_up: bool,
}
