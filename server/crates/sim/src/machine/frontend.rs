//! A worker's thread, and its sockets.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use zabra_replica::{ConnectionId, Core, Submission, Worker};
use zabra_zab::Epoch;

use super::process::{Pid, Signal};
use crate::check::Sent;
use crate::client;
use crate::env::{Env, Event, Socket};
use crate::random::{Draw, ms};

/// From a client to a member.
pub enum Traffic {
    Connect,
    Bytes(Vec<u8>),
    Hangup,
}

pub struct Frontend {
    pid: Pid,
    index: usize,
    worker: Worker,
    inbox: VecDeque<(Socket, Traffic)>,
    sockets: BTreeMap<Socket, Open>,
    /// Those that took only part of their output.
    blocked: BTreeSet<Socket>,
    is_woken: bool,
    tick_is_due: bool,
    /// That of the member's applied state.
    pub epoch: Epoch,
}

struct Open {
    id: ConnectionId,
    /// What the worker has left in the socket.
    unread: VecDeque<Vec<u8>>,
    busy_until: Duration,
}

impl Frontend {
    pub fn new(env: &mut Env, pid: Pid, index: usize, core: &Core) -> Self {
        let mut rng = env.rng.fork();
        let entropy = Box::new(move || rng.u128(..).to_be_bytes());
        Self {
            pid,
            index,
            worker: Worker::new(index as u16, core.shared().clone(), entropy),
            inbox: VecDeque::new(),
            sockets: BTreeMap::new(),
            blocked: BTreeSet::new(),
            is_woken: false,
            tick_is_due: false,
            epoch: 0,
        }
    }

    pub fn receive(&mut self, env: &mut Env, socket: Socket, traffic: Traffic) {
        self.inbox.push_back((socket, traffic));
        self.wake(env);
    }

    pub fn tick(&mut self, env: &mut Env) {
        if !self.sockets.is_empty() {
            self.tick_is_due = true;
            self.wake(env);
        }
    }

    pub fn wake(&mut self, env: &mut Env) {
        if !std::mem::replace(&mut self.is_woken, true) {
            let delay = env.rng.any_scale(ms(4));
            self.pid.signal(env, delay, Signal::RunWorker(self.index));
        }
    }

    pub fn hang_up(self, env: &mut Env) {
        self.sockets.into_iter().for_each(|(socket, open)| open.hang_up(env, socket));
    }

    /// Only the sockets that the worker names are attended to, so a lost wake-up shows.
    pub fn run(&mut self, env: &mut Env, now: Duration) -> Vec<Submission> {
        self.is_woken = false;
        for socket in std::mem::take(&mut self.blocked) {
            self.attend(env, now, socket);
        }
        // Input comes before the mail, so that the worker has to fetch that by itself.
        while let Some((socket, traffic)) = self.inbox.pop_front() {
            self.accept(now, socket, traffic);
            self.attend(env, now, socket);
        }
        self.worker.handle_mail(now);
        if std::mem::take(&mut self.tick_is_due) {
            self.worker.handle_tick(now);
        }
        while let Some(id) = self.worker.poll_woken() {
            let socket = self.sockets.iter().find(|(_, open)| open.id == id).map(|(s, _)| *s);
            self.attend(env, now, socket.expect("a woken connection has a socket"));
        }
        std::iter::from_fn(|| self.worker.poll_submission()).collect()
    }

    fn accept(&mut self, now: Duration, socket: Socket, traffic: Traffic) {
        match (traffic, self.sockets.get_mut(&socket)) {
            (Traffic::Connect, _) => {
                let address =
                    SocketAddr::from(([10, 0, 0, socket.client as u8], socket.serial as u16));
                let id = self.worker.connect(now, address, None).expect("anyone may connect");
                self.sockets.insert(
                    socket,
                    Open { id, unread: VecDeque::new(), busy_until: Duration::ZERO },
                );
            }
            (Traffic::Bytes(bytes), Some(open)) => open.unread.push_back(bytes),
            (Traffic::Hangup, Some(open)) => {
                self.worker.disconnect(open.id);
                self.sockets.remove(&socket);
            }
            (_, None) => {}
        }
    }

    fn attend(&mut self, env: &mut Env, now: Duration, socket: Socket) {
        let Some(open) = self.sockets.get_mut(&socket) else { return };
        loop {
            if self.worker.wants_input(open.id)
                && let Some(bytes) = open.unread.pop_front()
            {
                self.worker.handle_input(now, open.id, &bytes);
                continue;
            }
            let output = self.worker.output(now, open.id);
            if output.is_empty() {
                break;
            }
            let is_short = env.rng.chance(0.03);
            let bytes = output
                [..if is_short { env.rng.usize(1..=output.len()) } else { output.len() }]
                .to_vec();
            self.worker.handle_written(now, open.id, bytes.len());
            let sent = Sent { at: env.now(), epoch: self.epoch };
            let input = client::Input::Bytes { socket, bytes, sent };
            env.send_on_socket(&mut open.busy_until, Event::Client(socket.client, input));
            if is_short {
                self.blocked.insert(socket);
                return self.wake(env);
            }
        }
        if self.worker.is_closed(open.id) {
            self.worker.disconnect(open.id);
            self.sockets.remove(&socket).into_iter().for_each(|open| open.hang_up(env, socket));
        }
    }
}

impl Open {
    fn hang_up(mut self, env: &mut Env, socket: Socket) {
        let hangup = Event::Client(socket.client, client::Input::Hangup(socket));
        env.send_on_socket(&mut self.busy_until, hangup);
    }
}
