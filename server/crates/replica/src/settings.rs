//! What governs a member above the protocol.

use std::ops::RangeInclusive;
use std::time::Duration;

use zabra_tree::Rules;
use zabra_wire::frame;

#[derive(Clone, Debug)]
pub struct Settings {
    pub rules: Rules,
    pub request_bytes_max: usize,
    /// The memory for all clients' watches and unread output.
    pub client_bytes_max: usize,
    pub session_timeouts_ms: RangeInclusive<i32>,
    /// Serve reads without a quorum, to clients that ask for it.
    pub read_only_mode: bool,
    /// A session can resume only on its first member, until it creates an ephemeral node.
    pub local_sessions: bool,
    /// Apache refuses ephemeral nodes to local sessions that may not upgrade.
    pub refuse_ephemerals: bool,
    pub reconfig_enabled: bool,
    /// The fewest voters that a client's reconfiguration may leave.
    pub voters_min: usize,
    /// How often the leader removes containers and TTL nodes, and how many at a time.
    pub reap_interval: Duration,
    pub reap_count_max: usize,
    /// The age at which a container that never had a child is removed.
    pub unused_container_lifetime: Option<Duration>,
    /// The least growth of the journal that calls for a snapshot.
    pub snapshot_log_bytes: usize,
    /// The least time between two verifications of the data files.
    pub scrub_interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            rules: Rules::default(),
            request_bytes_max: frame::DEFAULT_LIMIT,
            client_bytes_max: 1 << 30,
            session_timeouts_ms: 4_000..=40_000,
            read_only_mode: false,
            local_sessions: false,
            refuse_ephemerals: false,
            reconfig_enabled: false,
            voters_min: 2,
            reap_interval: Duration::from_secs(60),
            reap_count_max: 10_000,
            unused_container_lifetime: None,
            snapshot_log_bytes: 64 << 20,
            scrub_interval: Duration::from_secs(3600),
        }
    }
}
