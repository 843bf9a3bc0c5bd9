//! Some of a member's client connections: bytes in, bytes out.

mod connection;
mod delivery;
mod lease;
mod login;
mod path_map;
mod ration;
mod shedding;
mod stats;
mod table;
mod turn;
mod watch_budget;
mod watches;
mod watching;

use std::collections::{BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use zabra_auth::{ClientCertificate, LoginError};

use self::connection::{Connection, OUTPUT_BYTES_PAUSE, Phase, Wait};
pub use self::stats::{ConnectionStats, ConnectionView, WatchCounts};
use self::table::Table;
use self::turn::{Turn, WORKER_IN_FLIGHT_BYTES};
use self::watch_budget::WatchBudget;
use self::watches::{Watches, watch_bytes};
use crate::mail::{Tenure, Work};
use crate::read::WatchKinds;
use crate::{ConnectionId, Counters, Limit, Mode, Shared, State, Submission, Traffic};

/// How long a client has to send its connect request, or to read its last reply.
const LINGER: Duration = Duration::from_secs(10);

/// Unpredictable bytes, for session ids, passwords and nonces.
pub type Entropy = Box<dyn FnMut() -> [u8; 16] + Send>;

/// After `disconnect` or any `handle_*` call, pass on each of [`poll_submission`] and attend to
/// each of [`poll_woken`]. Call [`handle_tick`] about ten times a second.
///
/// [`poll_submission`]: Self::poll_submission
/// [`poll_woken`]: Self::poll_woken
/// [`handle_tick`]: Self::handle_tick
pub struct Worker {
    connections: Table,
    common: Common,
    /// Connections whose wait is over.
    resumable: Vec<ConnectionId>,
    /// Scratch space for the watchers of one event.
    told: Vec<u32>,
}

/// All of a worker that a connection's turn may touch.
struct Common {
    index: u16,
    shared: Arc<Shared>,
    entropy: Entropy,
    mode: Mode,
    generation: u64,
    watches: Watches,
    watch_budget: WatchBudget,
    sessions: BTreeSet<(i64, ConnectionId)>,
    in_flight_bytes: usize,
    /// The part of that which is room for the replies to reads.
    awaited_reply_bytes: usize,
    waiting_for_room: VecDeque<ConnectionId>,
    /// The work on costly reads that ticks have not yet paid off.
    effort_bytes: usize,
    waiting_for_ration: VecDeque<ConnectionId>,
    /// The output and the watches added since the last [`Worker::shed`].
    grown_bytes: usize,
    renewals: Vec<(ConnectionId, Tenure)>,
    submissions: VecDeque<Submission>,
    woken: VecDeque<ConnectionId>,
    counters: Counters,
}

impl Worker {
    pub fn new(index: u16, shared: Arc<Shared>, entropy: Entropy) -> Self {
        let common = Common {
            index,
            shared,
            entropy,
            mode: Mode::Closed,
            generation: 0,
            watches: Watches::default(),
            watch_budget: WatchBudget::default(),
            sessions: BTreeSet::new(),
            in_flight_bytes: 0,
            awaited_reply_bytes: 0,
            waiting_for_room: VecDeque::new(),
            effort_bytes: 0,
            waiting_for_ration: VecDeque::new(),
            grown_bytes: 0,
            renewals: Vec::new(),
            submissions: VecDeque::new(),
            woken: VecDeque::new(),
            counters: Counters::default(),
        };
        Self { connections: Table::new(index), common, resumable: Vec::new(), told: Vec::new() }
    }

    pub fn connect(
        &mut self,
        now: Duration,
        address: SocketAddr,
        certificate: Option<&ClientCertificate>,
    ) -> Result<ConnectionId, LoginError> {
        let shared = &self.common.shared;
        let caller = shared.authenticator.connect(
            address.ip(),
            certificate,
            shared.read().tree.directory(),
        )?;
        Ok(self.connections.insert(|id| Connection::new(id, address, caller, now)))
    }

    /// The socket has gone. The session lives on until it expires or is resumed.
    pub fn disconnect(&mut self, id: ConnectionId) {
        if let Some(connection) = self.connections.remove(id) {
            self.common.watches.remove_connection(id.slot);
            let held_session = self.common.sessions.remove(&(connection.tenure.session, id));
            // Or the timeout would count from before the client's last request.
            if held_session && connection.lease.is_some_and(|lease| lease.owes_renewal()) {
                self.common.renewals.push((id, connection.tenure));
            }
        }
    }

    /// While this is false, leave the client's requests in its socket.
    pub fn wants_input(&self, id: ConnectionId) -> bool {
        self.connections.get(id).is_some_and(Connection::takes_requests)
    }

    /// Whether to close the socket, and call [`Self::disconnect`].
    pub fn is_closed(&self, id: ConnectionId) -> bool {
        self.connections.get(id).is_none_or(Connection::is_closed)
    }

    /// What may be written to the socket, at this very moment.
    pub fn output(&self, now: Duration, id: ConnectionId) -> &[u8] {
        let leased =
            |connection: &&Connection| connection.lease.as_ref().is_none_or(|l| l.holds(now));
        self.connections.get(id).filter(leased).map_or(&[], Connection::unsent)
    }

    pub fn handle_input(&mut self, now: Duration, id: ConnectionId, bytes: &[u8]) {
        self.with_state(now, |worker, state| {
            let Some(connection) = worker.connections.get_mut(id) else { return };
            connection.note_activity();
            if connection.lease.as_ref().is_some_and(|lease| lease.is_urgent(now)) {
                worker.common.renew(connection, now);
            }
            Turn::new(now, state, &mut worker.common, connection).run(bytes);
            worker.shed_after_growth();
        });
    }

    /// The socket has taken the first `bytes` of the output.
    pub fn handle_written(&mut self, now: Duration, id: ConnectionId, bytes: usize) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        if connection.waits_for_client() {
            // Its pings are not being read, but it is reading.
            connection.note_activity();
        }
        connection.advance_output(bytes);
        if connection.wait == Some(Wait::Output)
            && connection.unsent().len() < OUTPUT_BYTES_PAUSE / 2
        {
            connection.wait = Some(Wait::Resumption);
            self.resumable.push(id);
            self.handle_mail(now);
        }
    }

    /// Call this when the core outputs [`Wake`](crate::Output::Wake).
    pub fn handle_mail(&mut self, now: Duration) {
        self.with_state(now, |_, _| {});
    }

    pub fn handle_tick(&mut self, now: Duration) {
        self.common.counters.handle_time(now);
        for connection in self.connections.iter_mut() {
            let age = now.saturating_sub(connection.phase_began_at);
            match connection.phase {
                Phase::Handshake if age > LINGER && connection.wait.is_some() => {
                    connection.close("there was no room for its handshake")
                }
                Phase::Handshake if age > LINGER => {
                    connection.refuse(Limit::Handshake, &mut self.common.counters)
                }
                // Its socket is not being read, so nothing else would show that it has given up.
                Phase::Opening { opening, .. } if age.as_millis() > opening.timeout_ms.into() => {
                    connection.close("its session was not opened within its timeout")
                }
                Phase::Closing if age > LINGER => {
                    connection.close("it did not read its last reply")
                }
                _ => {}
            }
            // A client is not to blame for silence while we are not listening.
            if connection.wait.is_some() && !connection.waits_for_client() {
                connection.note_activity();
            }
            self.common.renew(connection, now);
            // Its pings are not read and it may not be written to, so nothing could renew it.
            let stranded = connection.lease.as_ref().is_some_and(|lease| lease.is_stranded(now));
            if stranded && connection.waits_for_client() {
                connection.close("it stopped reading for a third of its timeout");
            }
            connection.release_idle_buffers();
            if connection.is_closed() {
                self.common.wake(connection);
            }
        }
        self.common.watches.sweep();
        self.shed();
        // On a full disk, nothing else would take those that have gone off this list.
        self.common.waiting_for_room.retain(|id| self.connections.get(*id).is_some());
        self.common.renew_ration();
        if !self.common.waiting_for_ration.is_empty() {
            self.handle_mail(now);
        }
    }

    /// Runs `act` once the mail has been read, which makes it safe to read the tree.
    fn with_state(&mut self, now: Duration, act: impl FnOnce(&mut Self, &State)) {
        let shared = Arc::clone(&self.common.shared);
        let inbox = &shared.inboxes[usize::from(self.common.index)];
        let state = shared.read();
        for mail in inbox.collect() {
            self.deliver(now, &state, mail);
        }
        self.resume_waiting(now, &state);
        act(self, &state);
        inbox.set_watching(!self.common.watches.is_empty());
    }

    fn resume_waiting(&mut self, now: Duration, state: &State) {
        // Those that have waited for room go first, or the busiest could keep it for ever.
        while self.common.in_flight_bytes < WORKER_IN_FLIGHT_BYTES
            && let Some(id) = self.common.waiting_for_room.pop_front()
        {
            self.resume(now, state, id);
        }
        while self.common.has_ration()
            && let Some(id) = self.common.waiting_for_ration.pop_front()
        {
            self.resume(now, state, id);
        }
        while let Some(id) = self.resumable.pop() {
            self.resume(now, state, id);
        }
    }

    fn resume(&mut self, now: Duration, state: &State, id: ConnectionId) {
        if let Some(connection) = self.connections.get_mut(id) {
            connection.wait = None;
            self.common.wake(connection);
            Turn::new(now, state, &mut self.common, connection).run(&[]);
            self.shed_after_growth();
        }
    }

    pub fn poll_submission(&mut self) -> Option<Submission> {
        if !self.common.renewals.is_empty() {
            let sessions = std::mem::take(&mut self.common.renewals);
            self.common.submit(Work::Renew { worker: self.common.index, sessions });
        }
        self.common.submissions.pop_front()
    }

    /// The next connection that may have output, want input again, or be closed. The one that a
    /// `handle_*` call names always may, and need not be listed.
    pub fn poll_woken(&mut self) -> Option<ConnectionId> {
        loop {
            let id = self.common.woken.pop_front()?;
            if let Some(connection) = self.connections.get_mut(id) {
                connection.woken = false;
                return Some(id);
            }
        }
    }

    pub fn counters(&self) -> &Counters {
        &self.common.counters
    }

    pub fn reset_traffic(&mut self) {
        self.common.counters.traffic = Traffic::default();
    }

    pub fn reset_connection_traffic(&mut self) {
        self.connections.iter_mut().for_each(|c| c.stats.traffic = Traffic::default());
    }

    pub fn connections(&self) -> impl Iterator<Item = ConnectionView> + '_ {
        self.connections.iter().map(|connection| ConnectionView {
            address: connection.address,
            session: connection.tenure.session,
            timeout_ms: connection.timeout_ms,
            outstanding: connection.in_flight.requests,
            stats: connection.stats,
        })
    }

    pub fn watch_counts(&self) -> WatchCounts {
        self.common.watches.counts()
    }

    /// Each watched path with a session that watches it, in no order.
    pub fn watches(&self) -> impl Iterator<Item = (Arc<str>, i64)> + '_ {
        self.common
            .watches
            .iter()
            .map(|(path, slot)| (path.clone(), self.connections.session_at(slot)))
    }
}

impl Common {
    fn submit(&mut self, work: Work) {
        self.submissions.push_back(Submission { generation: self.generation, work });
    }

    #[inline]
    fn wake(&mut self, connection: &mut Connection) {
        if !std::mem::replace(&mut connection.woken, true) {
            self.woken.push_back(connection.id);
        }
    }

    fn renew(&mut self, connection: &mut Connection, now: Duration) {
        let in_session = matches!(connection.phase, Phase::Open | Phase::Ending | Phase::Closing);
        if in_session && connection.lease.as_mut().is_some_and(|lease| lease.begin_renewal(now)) {
            self.renewals.push((connection.id, connection.tenure));
        }
    }

    fn watch(&mut self, connection: &Connection, path: &str, kinds: WatchKinds) {
        self.watches.add(connection.id.slot, path, kinds);
        self.grown_bytes += watch_bytes(path);
    }
}
