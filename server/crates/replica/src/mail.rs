//! What passes between the workers and the core.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use zabra_auth::Caller;
use zabra_wire::PASSWORD_LEN;

use crate::changes::Changes;
use crate::read::WatchKinds;

/// Names a connection for as long as its worker lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConnectionId {
    pub(crate) worker: u16,
    pub(crate) slot: u32,
    pub(crate) serial: u32,
}

impl ConnectionId {
    pub(crate) const FIRST: Self = Self { worker: 0, slot: 0, serial: 0 };
    pub(crate) const LAST: Self = Self { worker: u16::MAX, slot: u32::MAX, serial: u32::MAX };

    /// A small number that no other open connection of the worker has.
    pub fn slot(self) -> usize {
        self.slot as usize
    }
}

/// A connection's hold on a session. Only the latest to have opened or resumed it may write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tenure {
    pub session: i64,
    pub owner: u64,
}

/// From a worker to the core. Deliver each worker's submissions in order.
pub struct Submission {
    /// How many times the worker had been told to close every connection. Work from before then
    /// must not follow earlier work that was dropped.
    pub(crate) generation: u64,
    pub(crate) work: Work,
}

pub(crate) enum Work {
    Run(Run),
    Renew { worker: u16, sessions: Vec<(ConnectionId, Tenure)> },
}

/// Consecutive requests of one connection.
pub(crate) struct Run {
    pub connection: ConnectionId,
    pub tenure: Tenure,
    pub caller: Arc<Caller>,
    pub receipt: Receipt,
    pub requests: Requests,
}

/// What a run counts against its worker's limits, returned when the run has finished.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Receipt {
    pub requests: u32,
    pub weight_bytes: usize,
    /// The part of the weight that is room for the replies to reads.
    pub reply_bytes: usize,
    pub received_at: Duration,
}

pub(crate) enum Requests {
    Open(Opening),
    Pipeline(Pipeline),
    /// The payload of a reconfig frame.
    Reconfig(Vec<u8>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Opening {
    pub resume: bool,
    pub password: [u8; PASSWORD_LEN],
    pub timeout_ms: u32,
}

/// Writes, and the reads that must be answered between them.
#[derive(Default)]
pub(crate) struct Pipeline {
    /// Whether each request in turn is a write.
    pub order: Vec<bool>,
    /// Whole frames.
    pub writes: Vec<u8>,
    pub reads: Vec<u8>,
}

/// Whom a member serves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Closed,
    /// Only clients that accept a member without a quorum.
    ReadOnly,
    /// Every client. During a short failover, requests wait.
    Open,
}

/// From the core to a worker: what happened, in order.
#[derive(Default)]
pub(crate) struct Mail {
    pub items: Vec<Item>,
    /// What the items' ranges of bytes refer to.
    pub replies: Vec<u8>,
    /// Set when the mail is sent, if there were any.
    pub changes: Option<Arc<Changes>>,
    /// How far the replies to reads have outgrown the room that was taken for them.
    pub surplus_bytes: usize,
}

pub(crate) enum Item {
    Replies {
        connection: ConnectionId,
        bytes: Range<usize>,
    },
    /// A read that the core answered has set a watch.
    Watch {
        connection: ConnectionId,
        kinds: WatchKinds,
        path: Arc<str>,
    },
    /// Positions among the mail's changes.
    Changed(Range<usize>),
    Opened {
        connection: ConnectionId,
        accepted: bool,
    },
    Finished {
        connection: ConnectionId,
        receipt: Receipt,
    },
    Close {
        connection: ConnectionId,
        reason: &'static str,
    },
    /// The session has ended, or has moved to another connection.
    Evicted {
        session: i64,
    },
    UsersChanged,
    Renewed {
        sent_at: Duration,
        /// With whether each was granted.
        connections: Vec<(ConnectionId, bool)>,
    },
    /// Closes every connection.
    Reset {
        mode: Mode,
        generation: u64,
    },
}

impl Mail {
    #[inline]
    pub fn tell_of_change(&mut self, position: usize) {
        match self.items.last_mut() {
            Some(Item::Changed(positions)) if positions.end == position => positions.end += 1,
            _ => self.items.push(Item::Changed(position..position + 1)),
        }
    }

    /// Addresses the replies appended since `start`.
    pub fn address_replies(&mut self, to: ConnectionId, start: usize) {
        let end = self.replies.len();
        match self.items.last_mut() {
            Some(Item::Replies { connection, bytes }) if *connection == to => bytes.end = end,
            _ => self.items.push(Item::Replies { connection: to, bytes: start..end }),
        }
    }
}
