//! Gathers, from the core and the workers, what the member says about itself.

use std::sync::Arc;

use zabra_replica::{ConnectionView, Mode, Shared, Worker};
use zabra_zab::Zxid;

use super::{Handle, SharedCounters};
use crate::credentials::Credentials;
use crate::inspect::{Gauges, Report, SessionReport, Source};

/// Clients wait while a listing is made, and they choose how many paths there are and how long.
const LISTING_BYTES: usize = 4 << 20;
const LINE_OVERHEAD_BYTES: usize = 32;

pub(super) struct Reports {
    pub handle: Handle,
    pub shared: Arc<Shared>,
    pub counters: SharedCounters,
    pub credentials: Arc<Credentials>,
}

impl Source for Reports {
    async fn report(&self) -> Report {
        let tls = self.credentials.tls_status();
        let of_core =
            self.handle.with_core(|core| (core.status(tls), core.mode(), core.counters().clone()));
        let (status, mode, mut counters) = of_core.await;
        counters.merge(&self.counters.lock());
        let mut gauges = self.tree_gauges();
        self.handle.with_workers(|worker| {
            counters.merge(worker.counters());
            for connection in worker.connections() {
                gauges.connections += 1;
                gauges.outstanding_requests += u64::from(connection.outstanding);
            }
            let watches = worker.watch_counts();
            gauges.watches += watches.watches as u64;
            gauges.watched_paths += watches.paths as u64;
            gauges.watching_connections += watches.connections as u64;
        });
        Report { status, read_only: mode == Mode::ReadOnly, counters, gauges }
    }

    fn connections(&self) -> Vec<ConnectionView> {
        self.handle.with_workers(|worker| worker.connections().collect::<Vec<_>>()).concat()
    }

    fn watches(&self) -> Vec<(i64, String)> {
        let (mut watches, mut room) = (Vec::new(), Room(LISTING_BYTES));
        self.handle.with_workers(|worker| {
            let listed = worker.watches().take_while(|(path, _)| room.takes(path));
            watches.extend(listed.map(|(path, session)| (session, path.to_string())));
        });
        watches
    }

    fn sessions(&self) -> Vec<SessionReport> {
        let (state, mut room) = (self.shared.read(), Room(LISTING_BYTES));
        let sessions = state.tree.sessions().map(|(id, session)| {
            let ephemerals =
                state.tree.ephemerals(id).take_while(|path| room.takes(path)).collect();
            SessionReport { id, timeout_ms: session.timeout_ms, ephemerals }
        });
        sessions.collect()
    }

    async fn digest(&self) -> (Zxid, i64) {
        let snapshot = self.handle.with_core(|core| core.snapshot()).await;
        let digest = move || (snapshot.checkpoint.zxid, zabra_apache::tree_digest(&snapshot.tree));
        tokio::task::spawn_blocking(digest).await.expect("hashing does not panic")
    }

    fn reset_server_traffic(&self) {
        self.handle.with_workers(Worker::reset_traffic);
    }

    fn reset_connection_traffic(&self) {
        self.handle.with_workers(Worker::reset_connection_traffic);
    }
}

impl Reports {
    fn tree_gauges(&self) -> Gauges {
        let tree = &self.shared.read().tree;
        Gauges {
            sessions: tree.sessions().len() as u64,
            nodes: tree.node_count() as u64,
            ephemerals: tree.ephemeral_count() as u64,
            data_bytes: tree.data_bytes() as u64,
            tree_bytes: tree.memory_bytes() as u64,
            tree_limit_bytes: self.shared.settings().rules.memory_limit,
            ..Gauges::default()
        }
    }
}

/// What is left of a listing's bytes.
struct Room(usize);

impl Room {
    fn takes(&mut self, path: &str) -> bool {
        self.0 = self.0.saturating_sub(path.len() + LINE_OVERHEAD_BYTES);
        self.0 > 0
    }
}
