//! What the runtime tells us about itself.

use zabra_admin::Status;
use zabra_replica::{ConnectionView, Counters};
use zabra_zab::Zxid;

/// The running member. No call may hold up requests for long.
pub trait Source: Send + Sync + 'static {
    /// Called for every readiness probe, so its cost must not grow with the tree.
    fn report(&self) -> impl Future<Output = Report> + Send;

    fn connections(&self) -> Vec<ConnectionView>;

    /// This member's watches, each as a session and a path. A long list is cut short.
    fn watches(&self) -> Vec<(i64, String)>;

    /// The ensemble's sessions, with their ephemeral nodes up to a like limit.
    fn sessions(&self) -> Vec<SessionReport>;

    /// Apache's digest of the tree, and the zxid at which the tree had it.
    fn digest(&self) -> impl Future<Output = (Zxid, i64)> + Send;

    fn reset_server_traffic(&self);

    fn reset_connection_traffic(&self);
}

#[derive(Clone, Debug)]
pub struct Report {
    pub status: Status,
    /// Serving reads without a quorum.
    pub read_only: bool,
    pub counters: Counters,
    pub gauges: Gauges,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Gauges {
    pub connections: u64,
    pub outstanding_requests: u64,
    pub sessions: u64,
    pub nodes: u64,
    pub ephemerals: u64,
    pub data_bytes: u64,
    /// The memory that the tree takes, and the size at which it refuses to grow.
    pub tree_bytes: u64,
    pub tree_limit_bytes: Option<u64>,
    pub watches: u64,
    /// A path counts once for each worker on which it is watched.
    pub watched_paths: u64,
    pub watching_connections: u64,
}

#[derive(Clone, Debug)]
pub struct SessionReport {
    pub id: i64,
    pub timeout_ms: u32,
    pub ephemerals: Vec<String>,
}
