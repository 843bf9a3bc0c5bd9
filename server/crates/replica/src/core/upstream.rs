//! What a member asks of the leader. The leader's own requests take the same form.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use zabra_auth::Caller;

use crate::mail::{Opening, Tenure};
use crate::state::Ticket;

#[derive(Serialize, Deserialize)]
pub(super) enum Upstream<'a> {
    Open {
        ticket: Ticket,
        tenure: Tenure,
        opening: Opening,
    },
    /// Frames, with consecutive tickets.
    Writes {
        ticket: Ticket,
        tenure: Tenure,
        caller: Cow<'a, Caller>,
        #[serde(with = "serde_bytes")]
        frames: &'a [u8],
    },
    Reconfig {
        ticket: Ticket,
        tenure: Tenure,
        caller: Cow<'a, Caller>,
        #[serde(with = "serde_bytes")]
        payload: &'a [u8],
    },
    /// The only request that is answered outside the log, with [`Renewed`].
    Renew {
        ticket: Ticket,
        tenures: Vec<Tenure>,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Renewed {
    pub ticket: Ticket,
    /// The positions of the tenures that have ended, in ascending order.
    pub refused: Vec<usize>,
}
