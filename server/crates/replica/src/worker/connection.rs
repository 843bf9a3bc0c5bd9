//! One client connection's state.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use zabra_auth::{Caller, SaslExchange};

use super::lease::Lease;
use super::stats::ConnectionStats;
use crate::mail::{ConnectionId, Opening, Tenure};
use crate::{Counters, Limit};

/// Past this much unsent output, requests wait. So a client that reads slowly is slowed down.
pub(super) const OUTPUT_BYTES_PAUSE: usize = 256 << 10;
/// Buffers larger than this are freed when they fall empty.
const IDLE_BUFFER_BYTES_MAX: usize = 4 << 10;

pub(super) struct Connection {
    pub id: ConnectionId,
    pub address: SocketAddr,
    pub caller: Arc<Caller>,
    pub sasl: SaslExchange,
    pub phase: Phase,
    pub phase_began_at: Duration,
    pub tenure: Tenure,
    pub timeout_ms: i32,
    /// Absent where nothing can expire: before and after a session, and in read-only mode.
    pub lease: Option<Lease>,
    /// Received, and not yet handled.
    pub input: Vec<u8>,
    pub wait: Option<Wait>,
    pub in_flight: InFlight,
    pub output: Vec<u8>,
    written: usize,
    pub woken: bool,
    pub stats: ConnectionStats,
}

#[derive(Clone, Copy)]
pub(super) enum Phase {
    Handshake,
    /// The leader is deciding. `read_only` is what the reply must say.
    Opening {
        opening: Opening,
        read_only: Option<bool>,
    },
    Open,
    ReadOnly,
    /// The client's closeSession is in flight.
    Ending,
    /// Closes once its output has been written.
    Closing,
    Closed,
}

/// Why a connection's next request is not being handled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    /// The client has to read.
    Output,
    /// Some of its requests have to finish.
    Answers,
    /// All of them have to.
    Quiet,
    /// Some of the worker's requests have to.
    Room,
    /// The worker takes no searches or large reads for now, and looks again at its next tick.
    Ration,
    /// Only its turn, for which it has been listed once.
    Resumption,
}

/// Requests that are with the core.
#[derive(Default)]
pub(super) struct InFlight {
    pub requests: u32,
    pub weight_bytes: usize,
    /// A read behind it may return this much, whatever the tree holds now.
    pub largest_write_bytes: usize,
}

impl Connection {
    pub fn new(id: ConnectionId, address: SocketAddr, caller: Caller, now: Duration) -> Self {
        Self {
            id,
            address,
            caller: Arc::new(caller),
            sasl: SaslExchange::default(),
            phase: Phase::Handshake,
            phase_began_at: now,
            tenure: Tenure::default(),
            timeout_ms: 0,
            lease: None,
            input: Vec::new(),
            wait: None,
            in_flight: InFlight::default(),
            output: Vec::new(),
            written: 0,
            woken: false,
            stats: ConnectionStats::new(now),
        }
    }

    pub fn enter(&mut self, phase: Phase, now: Duration) {
        (self.phase, self.phase_began_at) = (phase, now);
    }

    pub fn takes_requests(&self) -> bool {
        self.wait.is_none()
            && matches!(self.phase, Phase::Handshake | Phase::Open | Phase::ReadOnly)
    }

    /// Whether its requests wait for something that the client's own reading could bring about.
    pub fn waits_for_client(&self) -> bool {
        match self.wait {
            Some(Wait::Output) => true,
            Some(Wait::Ration) => !self.unsent().is_empty(),
            _ => false,
        }
    }

    /// Whether replies and events may still be added to the output.
    pub fn takes_output(&self) -> bool {
        !matches!(self.phase, Phase::Closing | Phase::Closed)
    }

    pub fn is_closed(&self) -> bool {
        match self.phase {
            Phase::Closed => true,
            Phase::Closing => self.unsent().is_empty(),
            _ => false,
        }
    }

    pub fn close(&mut self, reason: &str) {
        if !matches!(self.phase, Phase::Closed) {
            let session = format_args!("{:#x}", self.tenure.session);
            tracing::debug!(client = %self.address, session, reason, "closing a connection");
        }
        self.phase = Phase::Closed;
        (self.output, self.written) = (Vec::new(), 0);
    }

    /// Closes the connection for passing a limit.
    pub fn refuse(&mut self, limit: Limit, counters: &mut Counters) {
        counters.refuse(limit, self.address);
        self.close("a limit was passed");
    }

    #[inline]
    pub fn unsent(&self) -> &[u8] {
        &self.output[self.written..]
    }

    pub fn advance_output(&mut self, bytes: usize) {
        self.written += bytes;
        // Each byte is moved at most once.
        if self.written >= self.output.len() - self.written {
            self.output.drain(..self.written);
            self.written = 0;
        }
    }

    pub fn note_activity(&mut self) {
        if let Some(lease) = &mut self.lease {
            lease.note_activity();
        }
    }

    pub fn release_idle_buffers(&mut self) {
        for buffer in [&mut self.input, &mut self.output] {
            if buffer.is_empty() && buffer.capacity() > IDLE_BUFFER_BYTES_MAX {
                *buffer = Vec::new();
            }
        }
    }
}
