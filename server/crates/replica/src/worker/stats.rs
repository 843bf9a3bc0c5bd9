//! What a worker knows of its connections.

use std::net::SocketAddr;
use std::time::Duration;

use zabra_wire::OpCode;

use crate::Traffic;

#[derive(Clone, Copy, Debug)]
pub struct ConnectionStats {
    pub traffic: Traffic,
    pub connected_at: Duration,
    /// The opcode and xid of the last request.
    pub last_request: Option<(OpCode, i32)>,
    pub last_answered_at: Duration,
    pub last_latency: Duration,
}

impl ConnectionStats {
    pub(super) fn new(now: Duration) -> Self {
        Self {
            traffic: Traffic::default(),
            connected_at: now,
            last_request: None,
            last_answered_at: now,
            last_latency: Duration::ZERO,
        }
    }

    pub(super) fn count_answers(&mut self, requests: u32, latency: Duration, now: Duration) {
        self.traffic.count_answers(requests, latency);
        (self.last_answered_at, self.last_latency) = (now, latency);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ConnectionView {
    pub address: SocketAddr,
    /// Zero before the handshake.
    pub session: i64,
    pub timeout_ms: i32,
    pub outstanding: u32,
    pub stats: ConnectionStats,
}

#[derive(Clone, Copy, Debug)]
pub struct WatchCounts {
    /// One for each connection and path.
    pub watches: usize,
    pub paths: usize,
    pub connections: usize,
}
