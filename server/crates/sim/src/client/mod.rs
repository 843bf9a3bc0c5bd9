//! A client that speaks the wire protocol, and keeps its session as Apache's library does.

mod session;
mod workload;

use std::collections::VecDeque;
use std::time::Duration;

use zabra_wire::{
    ConnectRequest, ConnectResponse, ErrorCode, OpCode, Reader, Reply, ReplyHeader, Request, frame,
    xid,
};
use zabra_zab::{Change, MemberId, Zxid};

use self::session::Session;
use self::workload::Call;
pub use self::workload::PATHS;
use crate::check::Sent;
use crate::check::model::{Author, Login, SessionId};
use crate::env::{Env, Event, Socket};
use crate::machine::{self, Traffic};
use crate::random::{Draw, ms};

pub enum Input {
    Wake,
    Bytes { socket: Socket, bytes: Vec<u8>, sent: Sent },
    Hangup(Socket),
}

pub struct Client {
    index: usize,
    session: Session,
    connection: Option<Connection>,
    connections_made: usize,
    next_xid: i32,
    /// It has one recursive watch, in place of one-shot watches.
    watches_all: bool,
    /// It only reads during the storm. With no write to wait for, nothing but its member's lease
    /// keeps it from being answered while cut off.
    is_reader: bool,
    /// Who it says that it is, sooner or later on each connection.
    login: Option<Login>,
    /// During the storm, it would rather read without a quorum than keep its session.
    accepts_read_only: bool,
    /// It does nothing until then, as if its host had gone away.
    pub absent_until: Duration,
    /// When it made the latest write that was answered.
    pub answered_write_from: Duration,
}

struct Connection {
    socket: Socket,
    member: MemberId,
    is_open: bool,
    /// Nothing passes in either direction any more, and neither end is told.
    is_severed: bool,
    /// That of the calls made from now on.
    login: Option<Login>,
    heard_at: Duration,
    spoke_at: Duration,
    busy_until: Duration,
    input: Vec<u8>,
    output: Vec<u8>,
    calls: VecDeque<Pending>,
}

struct Pending {
    xid: i32,
    opcode: OpCode,
    call: Call,
    login: Option<Login>,
    made_at: Duration,
    /// What had committed by then.
    floor: Zxid,
}

impl Client {
    pub fn new(env: &mut Env, index: usize) -> Self {
        env.schedule.after(Duration::ZERO, Event::Client(index, Input::Wake));
        Self {
            index,
            session: Session::default(),
            connection: None,
            connections_made: 0,
            next_xid: env.rng.one_of(&[1, i32::MAX - 50]),
            watches_all: env.rng.chance(0.3),
            is_reader: index > 1 && env.rng.bool(),
            login: [Some(Login::Super), Some(Login::User), None][index % 3],
            accepts_read_only: env.rng.bool(),
            absent_until: Duration::ZERO,
            answered_write_from: Duration::ZERO,
        }
    }

    pub fn is_impatient(&self) -> bool {
        self.session.timeout < ms(1000)
    }

    pub fn session_id(&self) -> SessionId {
        self.session.id
    }

    pub fn sever(&mut self) {
        self.connection.iter_mut().for_each(|connection| connection.is_severed = true);
    }

    /// Forgets its session and all that it has seen.
    pub fn restart(&mut self, env: &mut Env) {
        self.disconnect(env);
        self.session = Session::default();
    }

    /// Does nothing unless it can make calls just now.
    pub fn reconfigure(&mut self, env: &mut Env, change: Change) {
        if self.connection.as_ref().is_some_and(|c| c.is_open && !c.is_closing()) {
            self.call(env, Call::Reconfig(change));
            self.connection.iter_mut().for_each(|connection| connection.flush(env));
        }
    }

    pub fn handle(&mut self, env: &mut Env, members: &[MemberId], input: Input) {
        let current = self.connection.as_ref().filter(|c| !c.is_severed).map(|c| c.socket);
        match input {
            Input::Wake if env.now() < self.absent_until => {
                env.schedule.at(self.absent_until, Event::Client(self.index, Input::Wake));
            }
            Input::Wake => self.wake(env, members),
            Input::Bytes { socket, bytes, sent } if Some(socket) == current => {
                self.receive(env, bytes, sent);
            }
            Input::Hangup(socket) if Some(socket) == current => self.disconnect(env),
            Input::Bytes { .. } | Input::Hangup(_) => {}
        }
        self.connection.iter_mut().for_each(|connection| connection.flush(env));
    }

    fn wake(&mut self, env: &mut Env, members: &[MemberId]) {
        let (now, load) = (env.now(), env.scenario.load);
        let mut pause = env.rng.around(load.think_time).min(ms(300));
        let patience = self.session.timeout * 2 / 3;
        match &self.connection {
            None => {
                let member = env.rng.one_of(members);
                self.connect(env, member);
                pause = pause.min(ms(100));
            }
            Some(connection) if now - connection.heard_at > patience => {
                assert!(
                    !env.scenario.is_overload() || !connection.is_open,
                    "invariant 8: a client was starved"
                );
                tracing::debug!(client = self.index, "a client gives up on a silent member");
                self.disconnect(env);
            }
            Some(connection) if !connection.is_open || connection.is_closing() => {}
            // Apache's client keeps looking for a member that has a quorum.
            Some(_) if self.session.is_read_only && env.rng.chance(0.2) => self.disconnect(env),
            Some(_) if env.stormy && env.rng.chance(0.004) => self.call(env, Call::Close),
            Some(_) if env.stormy && env.rng.chance(0.001) => self.call(env, Call::BareCheck),
            Some(c)
                if env.deposed.contains(&c.member) && c.calls.is_empty() && env.rng.chance(0.3) =>
            {
                mark!("sync_on_deposed_leader");
                self.call(env, Call::Sync);
            }
            Some(connection) if connection.calls.len() < load.window => {
                for _ in 0..env.rng.usize(1..=load.window - connection.calls.len()) {
                    self.make_any_call(env);
                }
            }
            Some(connection) if now - connection.spoke_at > patience / 2 => {
                self.call(env, Call::Ping)
            }
            Some(_) => {}
        }
        env.schedule.after(pause, Event::Client(self.index, Input::Wake));
    }

    fn make_any_call(&mut self, env: &mut Env) {
        let Some(connection) = &self.connection else { return };
        let author = Author { session: self.session.id, login: connection.login };
        let may_write = !(self.is_reader && env.stormy);
        let call = match self.login {
            Some(login) if author.login.is_none() && env.rng.chance(0.3) => Call::LogIn(login),
            _ => Call::draw(env, author, !self.watches_all, may_write),
        };
        self.call(env, call);
    }

    fn connect(&mut self, env: &mut Env, member: MemberId) {
        tracing::trace!(client = self.index, member, "connecting");
        let read_only = self.accepts_read_only && env.stormy;
        // A member without a quorum resumes no session.
        if self.session.is_read_only || (read_only && env.rng.chance(0.02)) {
            (self.session.id, self.session.is_read_only) = (0, false);
        }
        if self.session.id == 0 {
            // The shortest can expire before a deposed leader has noticed anything.
            let timeouts_ms = if env.stormy { &[500, 1500, 4000, 6000][..] } else { &[4000] };
            self.session.timeout = ms(env.rng.one_of(timeouts_ms));
        }
        self.connections_made += 1;
        let connection = self.connection.insert(Connection {
            socket: Socket { client: self.index, serial: self.connections_made },
            member,
            is_open: false,
            is_severed: false,
            login: None,
            heard_at: env.now(),
            spoke_at: env.now(),
            busy_until: Duration::ZERO,
            input: Vec::new(),
            output: Vec::new(),
            calls: VecDeque::new(),
        });
        connection.send(env, Traffic::Connect);
        let request = ConnectRequest {
            last_zxid_seen: self.session.seen.to_wire(),
            timeout_ms: self.session.timeout.as_millis() as i32,
            session_id: self.session.id,
            password: &self.session.password,
            read_only: Some(read_only),
        };
        frame::put(&mut connection.output, &request);
    }

    fn disconnect(&mut self, env: &mut Env) {
        let Some(mut connection) = self.connection.take() else { return };
        tracing::trace!(client = self.index, unanswered = connection.calls.len(), "disconnected");
        connection.send(env, Traffic::Hangup);
        if connection.is_closing() {
            self.session = Session::default();
        }
    }

    fn call(&mut self, env: &mut Env, call: Call) {
        let Some(connection) = &mut self.connection else { return };
        self.next_xid = self.next_xid.checked_add(1).unwrap_or_else(|| {
            mark!("xid_wrapped");
            1
        });
        let xid = match call {
            Call::Ping => xid::PING,
            Call::SetWatches => xid::SET_WATCHES,
            Call::LogIn(login) => {
                connection.login = Some(login);
                xid::AUTH
            }
            _ => self.next_xid,
        };
        tracing::trace!(client = self.index, xid, ?call, "calling");
        let put = |request: &Request| frame::put_request(&mut connection.output, xid, request);
        let opcode = if let Call::SetWatches = call {
            self.session.encode_watches(put);
            OpCode::SetWatches
        } else {
            call.encode(env.scenario.load.padding_bytes, put)
        };
        let (made_at, floor) = (env.now(), env.auditor.ledger.committed());
        let login = connection.login;
        connection.calls.push_back(Pending { xid, opcode, call, login, made_at, floor });
    }

    fn receive(&mut self, env: &mut Env, bytes: Vec<u8>, sent: Sent) {
        let Some(connection) = &mut self.connection else { return };
        connection.heard_at = env.now();
        let unfinished = std::mem::take(&mut connection.input);
        let input = if unfinished.is_empty() { bytes } else { [unfinished, bytes].concat() };
        let mut rest = &input[..];
        while let Some(connection) = &mut self.connection {
            let Some((payload, after)) = frame::split(rest, usize::MAX).expect("a frame") else {
                connection.input = rest.to_vec();
                return;
            };
            rest = after;
            // A client that is closing its session has let go of its locks.
            let holds_locks = !connection.is_closing();
            if connection.is_open {
                self.read_reply(env, payload)
            } else {
                self.read_greeting(env, payload)
            }
            if holds_locks && self.session.id != 0 && !self.session.is_read_only {
                env.auditor.heard(self.session.id, sent, self.session.timeout);
            }
        }
    }

    fn read_greeting(&mut self, env: &mut Env, payload: &[u8]) {
        let response: ConnectResponse = Reader::new(payload).read().expect("a connect response");
        tracing::trace!(client = self.index, ?response, "greeted");
        if response.is_expired() {
            tracing::debug!(name: "session_expiry_reported", client = self.index, "a client learns that its session has expired");
            env.auditor.refused(self.session.id);
            return self.restart(env);
        }
        (self.session.id, self.session.password) =
            (response.session_id, response.password.to_vec());
        env.auditor.resumed(self.session.id);
        if response.read_only == Some(true) {
            let agreed = self.accepts_read_only && env.scenario.read_only_mode;
            assert!(agreed, "invariant 5: a member serves a session without a quorum");
            self.session.is_read_only = true;
            env.auditor.granted_read_only(self.session.id);
        }
        self.connection.iter_mut().for_each(|connection| connection.is_open = true);
        self.session.watches.reconnect();
        self.call(env, if self.watches_all { Call::WatchAll } else { Call::SetWatches });
    }

    fn read_reply(&mut self, env: &mut Env, payload: &[u8]) {
        let mut reader = Reader::new(payload);
        let header: ReplyHeader = reader.read().expect("a reply header");
        if header.xid == xid::EVENT {
            let event = reader.read().expect("an event");
            tracing::trace!(client = self.index, ?event, "notified");
            return self.session.watches.event(&env.auditor.model, event);
        }
        tracing::trace!(client = self.index, header.xid, zxid = ?Zxid(header.zxid as u64), ?header.error, "answered");
        let Some(connection) = &mut self.connection else { return };
        // Apache's clients take a ping's reply at any time.
        let is_answered =
            |pending: &Pending| (pending.xid == xid::PING) == (header.xid == xid::PING);
        let pending = connection.calls.iter().position(is_answered);
        let pending = pending.and_then(|at| connection.calls.remove(at));
        let Some(pending) = pending.filter(|pending| pending.xid == header.xid) else {
            panic!("invariant 3: client {} got {header:?} out of order", self.index);
        };
        let reply = match header.error {
            Some(error) => Err(error),
            None => Ok(Reply::decode(pending.opcode, reader.rest()).expect("a reply")),
        };
        // Any other connection is closed as soon as it loses its session.
        let is_lost = matches!(reply, Err(ErrorCode::SessionExpired | ErrorCode::SessionMoved));
        if is_lost && connection.is_closing() {
            return self.restart(env);
        }
        let mut later = connection.calls.iter().map(|pending| &pending.call);
        if let (Call::Write(..), Some(Call::GetData { .. }), Some(Call::Write(..))) =
            (&pending.call, later.next(), later.next())
        {
            mark!("read_between_pipelined_writes");
        }
        self.session.check_reply(&mut env.auditor, &pending, Zxid(header.zxid as u64), reply);
        match pending.call {
            Call::Write(..) if !self.session.is_read_only => {
                self.answered_write_from = pending.made_at;
            }
            Call::Close => self.restart(env),
            _ => {}
        }
    }
}

impl Connection {
    fn is_closing(&self) -> bool {
        self.calls.back().is_some_and(|last| matches!(last.call, Call::Close))
    }

    /// Sometimes splits a frame between two packets.
    fn flush(&mut self, env: &mut Env) {
        while !self.output.is_empty() {
            let length = self.output.len();
            let rest = self.output.split_off(if env.rng.chance(0.1) {
                env.rng.usize(1..=length)
            } else {
                length
            });
            let packet = std::mem::replace(&mut self.output, rest);
            self.send(env, Traffic::Bytes(packet));
        }
    }

    fn send(&mut self, env: &mut Env, traffic: Traffic) {
        self.spoke_at = env.now();
        if !self.is_severed {
            let event = Event::Machine(self.member, machine::Input::Socket(self.socket, traffic));
            env.send_on_socket(&mut self.busy_until, event);
        }
    }
}
