//! Acting on the core's mail.

use std::time::Duration;

use zabra_tree::SharedAcl;
use zabra_wire::{ConnectResponse, PASSWORD_LEN, WatchEvent, frame, perms};
use zabra_zab::Zxid;

use super::Worker;
use super::connection::{Connection, InFlight, Phase, Wait};
use crate::mail::{ConnectionId, Item, Mail, Receipt};
use crate::{Limit, State};

/// Events cannot wait for a client to read, so one that falls this far behind is closed.
const UNREAD_BYTES_MAX: usize = 64 << 20;

impl Worker {
    pub(super) fn deliver(&mut self, now: Duration, state: &State, mail: Mail) {
        let Mail { items, replies, changes, .. } = mail;
        for item in items {
            match item {
                Item::Replies { connection, bytes } => {
                    self.with_open(connection, |common, connection| {
                        common.grown_bytes += bytes.len();
                        connection.output.extend_from_slice(&replies[bytes]);
                    })
                }
                Item::Watch { connection, kinds, path } => {
                    self.with_open(connection, |common, connection| {
                        common.watch(connection, &path, kinds);
                    })
                }
                Item::Changed(positions) => {
                    let changes = changes.as_ref().expect("they are sent with the item");
                    for (event, acl, zxid) in positions.map(|position| changes.get(position)) {
                        self.notify(state, &event, acl, zxid);
                    }
                }
                Item::Opened { connection, accepted } => {
                    self.with_open(connection, |common, connection| {
                        answer_handshake(connection, accepted, now);
                        if accepted {
                            common.sessions.insert((connection.tenure.session, connection.id));
                        }
                    })
                }
                Item::Finished { connection, receipt } => self.finish(now, connection, receipt),
                Item::Close { connection, reason } => {
                    self.with_open(connection, |_, c| c.close(reason))
                }
                Item::Evicted { session } => self.evict(session),
                Item::UsersChanged => {
                    let users = state.tree.directory();
                    self.close_where("its credential was withdrawn", |c| {
                        users.has_revoked(&c.caller)
                    });
                }
                Item::Renewed { sent_at, connections } => {
                    for (id, is_granted) in connections {
                        if let Some(connection) = self.connections.get_mut(id) {
                            if let Some(lease) = &mut connection.lease {
                                lease.end_renewal(sent_at, is_granted);
                            }
                            self.common.wake(connection);
                        }
                    }
                }
                Item::Reset { mode, generation } => {
                    (self.common.mode, self.common.generation) = (mode, generation);
                    // One that has sent nothing yet is judged by the new mode.
                    self.close_where("the member's mode changed", |c| {
                        !matches!(c.phase, Phase::Handshake)
                    });
                }
            }
            self.shed_after_growth();
        }
    }

    fn with_open(
        &mut self,
        id: ConnectionId,
        act: impl FnOnce(&mut super::Common, &mut Connection),
    ) {
        if let Some(connection) = self.connections.get_mut(id).filter(|c| c.takes_output()) {
            act(&mut self.common, connection);
            self.common.wake(connection);
        }
    }

    fn close_where(&mut self, reason: &str, condition: impl Fn(&Connection) -> bool) {
        for connection in self.connections.iter_mut().filter(|connection| condition(connection)) {
            connection.close(reason);
            self.common.wake(connection);
        }
    }

    fn notify(&mut self, state: &State, event: &WatchEvent<'_>, acl: &SharedAcl, zxid: Zxid) {
        self.common.watches.trigger(event.kind, event.path, &mut self.told);
        for index in 0..self.told.len() {
            let (common, connection) = (&mut self.common, self.connections.at(self.told[index]));
            let users = state.tree.directory();
            if !connection.takes_output()
                || !users.permits(&connection.caller, event.path, acl, perms::READ)
            {
                continue;
            }
            let before = connection.output.len();
            frame::put_event(&mut connection.output, zxid.to_wire(), event);
            common.grown_bytes += connection.output.len() - before;
            connection.stats.traffic.sent += 1;
            common.counters.traffic.sent += 1;
            if connection.unsent().len() > UNREAD_BYTES_MAX {
                connection.refuse(Limit::UnreadOutput, &mut common.counters);
            }
            common.wake(connection);
            self.shed_after_growth();
        }
    }

    fn finish(&mut self, now: Duration, id: ConnectionId, receipt: Receipt) {
        let Receipt { requests, weight_bytes, reply_bytes, received_at } = receipt;
        self.common.awaited_reply_bytes -= reply_bytes;
        self.common.in_flight_bytes -= weight_bytes;
        let Some(connection) = self.connections.get_mut(id) else { return };
        let latency = now.saturating_sub(received_at);
        self.common.counters.traffic.count_answers(requests, latency);
        self.common.counters.writes.record(requests, latency);
        connection.stats.count_answers(requests, latency, now);
        connection.in_flight.requests -= requests;
        connection.in_flight.weight_bytes -= weight_bytes;

        let quiet = connection.in_flight.requests == 0;
        if quiet {
            connection.in_flight = InFlight::default();
            if matches!(connection.phase, Phase::Ending) {
                connection.lease = None;
                connection.enter(Phase::Closing, now);
            }
        }
        if connection.wait == Some(Wait::Answers) || (quiet && connection.wait == Some(Wait::Quiet))
        {
            connection.wait = Some(Wait::Resumption);
            self.resumable.push(id);
        }
        self.common.wake(connection);
    }

    fn evict(&mut self, session: i64) {
        let held = (session, ConnectionId::FIRST)..=(session, ConnectionId::LAST);
        let ids: Vec<_> = self.common.sessions.extract_if(held, |_| true).collect();
        for (_, id) in ids {
            self.with_open(id, |_, connection| {
                // One that asked for this is still owed its reply.
                if !matches!(connection.phase, Phase::Ending) {
                    tracing::debug!(name: "session_ended_or_moved", "a session has ended or moved");
                    connection.close("its session has ended or moved");
                }
            });
        }
    }
}

fn answer_handshake(connection: &mut Connection, accepted: bool, now: Duration) {
    let Phase::Opening { opening, read_only } = connection.phase else { return };
    let response = if accepted {
        connection.enter(Phase::Open, now);
        // If the leader took long, the answer needs a renewal, and the client is waiting for it.
        if connection.lease.as_ref().is_some_and(|lease| lease.is_urgent(now)) {
            connection.note_activity();
        }
        let (timeout_ms, session_id) = (connection.timeout_ms, connection.tenure.session);
        ConnectResponse { timeout_ms, session_id, password: &opening.password, read_only }
    } else {
        connection.lease = None;
        connection.enter(Phase::Closing, now);
        ConnectResponse { timeout_ms: 0, session_id: 0, password: &[0; PASSWORD_LEN], read_only }
    };
    frame::put(&mut connection.output, &response);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use zabra_auth::{Authenticator, Policy};

    use super::*;
    use crate::{Settings, Shared};

    /// A second turn would list it again among those that wait for room.
    #[test]
    fn a_connection_is_resumed_once_however_many_of_its_runs_finish() {
        let authenticator = Arc::new(Authenticator::new(Policy::default()));
        let shared = Shared::new(1, Settings::default(), authenticator, State::new(0), 1);
        let mut worker = Worker::new(0, Arc::new(shared), Box::new(|| [1; 16]));
        let now = Duration::ZERO;
        let id = worker.connect(now, ([127, 0, 0, 1], 1).into(), None).unwrap();
        let connection = worker.connections.get_mut(id).unwrap();
        (connection.in_flight.requests, connection.wait) = (3, Some(Wait::Answers));

        for _ in 0..3 {
            worker.finish(now, id, Receipt { requests: 1, ..Receipt::default() });
        }
        assert_eq!(worker.resumable, [id]);
    }
}
