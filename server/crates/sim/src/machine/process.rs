//! A running member. Its threads take turns, in an order that the seed decides.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use zabra_admin::{Request, Status, TlsStatus};
use zabra_auth::{Authenticator, Credential, Policy};
use zabra_replica::{
    AdminId, Boot, Core, Now, Output, Recovery, Settings, Submission, TaskOutcome,
};
use zabra_zab::{
    Change, Config, Envelope, Limits, MemberId, Payload, Record, Recovered, Role, State, Zxid,
};

use super::frontend::Frontend;
use super::{Input, Storage};
use crate::admin::check_change;
use crate::check::model::Login;
use crate::env::{Env, Event};
use crate::random::{Draw, ms};

const TICK: Duration = ms(33);
const TICKS_PER_WORKER_TICK: u64 = 3;
const WALL_CLOCK_START_MS: i64 = 1_800_000_000_000;
/// A rejected caller dials again at intervals, and each time only its first messages are read.
const UNLISTED_DELIVERY_RATE: f64 = 0.2;
const STALL_TIMEOUT: Duration = ms(5000);

/// Why the process ends.
#[derive(Clone, Copy, Debug)]
pub enum Exit {
    DiskFailed,
    Misconfigured,
    Stopped,
    /// It stopped after another member had taken over as leader.
    HandedOver,
}

pub enum Signal {
    Tick(u64),
    RunCore,
    RunWorker(usize),
    JournalSynced,
    TaskDue,
    Terminate,
}

/// How a process sends itself signals, which must not reach a later process.
#[derive(Clone, Copy)]
pub struct Pid {
    pub id: MemberId,
    life: u64,
}

impl Pid {
    pub fn signal(self, env: &mut Env, delay: Duration, signal: Signal) {
        env.schedule.after(delay, Event::Machine(self.id, Input::Signal(self.life, signal)));
    }
}

enum ForCore {
    Peer(MemberId, Envelope),
    Unlisted(MemberId, Envelope),
    PeerClosed(MemberId),
    Admin(Request),
    Submission(Submission),
    Stored(u64),
    TaskDone(TaskOutcome),
    Terminate,
}

pub struct Process {
    pid: Pid,
    core: Core,
    inbox: VecDeque<ForCore>,
    core_is_woken: bool,
    frontends: Vec<Frontend>,
    book: BTreeSet<MemberId>,
    changes: BTreeMap<AdminId, Change>,
    started_at: Duration,
    led_at_shutdown: bool,
    /// What it had applied after its last turn, and whether it led.
    audited: Zxid,
    leads: bool,
    pub paused_until: Duration,
    pub skew_ms: i64,
    pub is_founded: bool,
}

impl Process {
    pub fn new(
        env: &mut Env,
        config: Config,
        settings: Settings,
        life: u64,
        from: (Recovery, Recovered),
    ) -> Self {
        let (pid, workers) = (Pid { id: config.id, life }, env.scenario.workers);
        let (user, password) = Login::Super.credential();
        let super_digest = Some(Credential::new(user, password).digest_id);
        let authenticator =
            Arc::new(Authenticator::new(Policy { super_digest, ..Policy::default() }));
        let ((recovery, recovered), seed) = (from, env.rng.u64(..));
        let core =
            Core::new(Boot { config, settings, authenticator, recovery, recovered, workers, seed });
        pid.signal(env, Duration::ZERO, Signal::Tick(0));
        Self {
            pid,
            frontends: (0..workers).map(|index| Frontend::new(env, pid, index, &core)).collect(),
            core,
            inbox: VecDeque::new(),
            core_is_woken: false,
            book: BTreeSet::new(),
            changes: BTreeMap::new(),
            started_at: env.now(),
            led_at_shutdown: false,
            audited: Zxid::ZERO,
            leads: false,
            paused_until: Duration::ZERO,
            skew_ms: 0,
            is_founded: false,
        }
    }

    pub fn status(&self) -> Status {
        self.core.status(TlsStatus::default())
    }

    pub fn set_limits(&mut self, limits: Limits) {
        self.core.set_limits(limits);
    }

    fn knows(&self, peer: MemberId) -> bool {
        self.book.contains(&peer)
    }

    pub fn compare_tree(&self, env: &Env) {
        env.auditor.compare(self.pid.id, &self.core.shared().read());
    }

    pub fn hang_up(self, env: &mut Env) {
        let id = self.pid.id;
        self.book.iter().for_each(|peer| env.send_to_peer(id, *peer, Input::PeerClosed(id)));
        self.frontends.into_iter().for_each(|frontend| frontend.hang_up(env));
    }

    pub fn handle(
        &mut self,
        env: &mut Env,
        storage: &mut Storage,
        input: Input,
    ) -> Result<(), Exit> {
        match input {
            Input::Peer(from, envelope) if self.knows(from) => {
                self.tell_core(env, ForCore::Peer(from, envelope));
            }
            Input::Peer(from, envelope) if env.rng.chance(UNLISTED_DELIVERY_RATE) => {
                self.tell_core(env, ForCore::Unlisted(from, envelope));
            }
            Input::PeerClosed(peer) => self.tell_core(env, ForCore::PeerClosed(peer)),
            Input::Admin(request) => self.tell_core(env, ForCore::Admin(request)),
            Input::Socket(socket, traffic) => {
                let index = (socket.client + socket.serial) % self.frontends.len();
                self.frontends[index].receive(env, socket, traffic);
            }
            Input::Signal(life, signal) if life == self.pid.life => {
                return self.handle_signal(env, storage, signal);
            }
            Input::Start | Input::Peer(..) | Input::Signal(..) => {}
        }
        Ok(())
    }

    fn handle_signal(
        &mut self,
        env: &mut Env,
        storage: &mut Storage,
        signal: Signal,
    ) -> Result<(), Exit> {
        if env.now() < self.paused_until {
            // On waking, the threads run in any order.
            let delay = self.paused_until - env.now() + env.rng.around(ms(1));
            self.pid.signal(env, delay, signal);
            return Ok(());
        }
        match signal {
            Signal::Tick(count) => {
                self.pid.signal(env, TICK, Signal::Tick(count + 1));
                if count.is_multiple_of(TICKS_PER_WORKER_TICK) {
                    self.frontends.iter_mut().for_each(|frontend| frontend.tick(env));
                }
                if count.is_multiple_of(32) && !storage.is_foreign() {
                    self.compare_tree(env);
                }
                return self.run_core(env, storage);
            }
            Signal::RunCore => {
                self.core_is_woken = false;
                return self.run_core(env, storage);
            }
            Signal::RunWorker(index) => {
                for submission in self.frontends[index].run(env, env.now() - self.started_at) {
                    self.tell_core(env, ForCore::Submission(submission));
                }
            }
            Signal::JournalSynced => {
                if let Some(records) = storage.finish_append(env, self.pid)? {
                    self.tell_core(env, ForCore::Stored(records));
                }
            }
            Signal::TaskDue => {
                if let Some(outcome) = storage.finish_task(env, self.pid, self.audited)? {
                    self.tell_core(env, ForCore::TaskDone(outcome));
                }
            }
            Signal::Terminate => self.tell_core(env, ForCore::Terminate),
        }
        Ok(())
    }

    fn tell_core(&mut self, env: &mut Env, input: ForCore) {
        self.inbox.push_back(input);
        if !std::mem::replace(&mut self.core_is_woken, true) {
            let delay = env.rng.any_scale(ms(2));
            self.pid.signal(env, delay, Signal::RunCore);
        }
    }

    fn run_core(&mut self, env: &mut Env, storage: &mut Storage) -> Result<(), Exit> {
        let wall_ms = WALL_CLOCK_START_MS + env.now().as_millis() as i64 + self.skew_ms;
        self.core.handle_time(Now { monotonic: env.now() - self.started_at, wall_ms });
        while let Some(input) = self.inbox.pop_front() {
            self.feed_core(env, input);
        }
        self.core.flush();
        while let Some(output) = self.core.poll_output() {
            self.act(env, storage, output);
        }
        storage.begin_append(env, self.pid);
        if !storage.is_foreign() {
            self.audit(env, storage);
        }
        match (self.core.has_stopped(), self.core.state()) {
            (false, _) => Ok(()),
            (true, State::Following) if self.led_at_shutdown => Err(Exit::HandedOver),
            (true, _) => Err(Exit::Stopped),
        }
    }

    fn feed_core(&mut self, env: &mut Env, input: ForCore) {
        match input {
            ForCore::Peer(from, envelope) => {
                tracing::trace!(from, ?envelope, "received");
                self.core.handle_message(from, envelope);
            }
            ForCore::Unlisted(from, envelope) => self.core.handle_unlisted(from, Some(envelope)),
            ForCore::PeerClosed(peer) => self.core.handle_closed(peer),
            ForCore::Admin(request) => {
                let id = env.rng.u64(..);
                if let Request::Reconfigure(change) = &request {
                    self.changes.insert(id, change.clone());
                }
                self.core.handle_admin(id, request);
            }
            ForCore::Submission(submission) => self.core.handle_submission(submission),
            ForCore::Stored(records) => self.core.handle_stored(records),
            ForCore::TaskDone(outcome) => self.core.handle_task_done(outcome),
            ForCore::Terminate => {
                self.led_at_shutdown |= self.leads;
                self.core.begin_shutdown();
            }
        }
    }

    fn act(&mut self, env: &mut Env, storage: &mut Storage, output: Output) {
        let id = self.pid.id;
        match output {
            Output::Send(to, envelope) if self.knows(to) => {
                env.send_to_peer(id, to, Input::Peer(id, envelope));
            }
            Output::Send(..) => {}
            Output::Store(record) => {
                tracing::trace!(?record, "storing");
                assert!(
                    record.required_version() <= self.core.config().supported_version,
                    "invariant 16: member {id} of the previous release is sent {record:?}"
                );
                match &record {
                    Record::Proposal(p) if matches!(p.payload, Payload::Transactions(_)) => {}
                    Record::Committed(_) => {}
                    _ => env.provoke(id),
                }
                storage.queue(env, record);
            }
            Output::Maintain(task) => storage.queue_task(env, self.pid, task),
            Output::Addresses(book) => {
                let book: BTreeSet<_> = book.into_keys().collect();
                for dropped in self.book.difference(&book) {
                    env.send_to_peer(id, *dropped, Input::PeerClosed(id));
                }
                self.book = book;
            }
            Output::Wake(worker) => self.frontends[worker].wake(env),
            Output::Membership(_) => self.is_founded = true,
            Output::AdminDone(admin, outcome) => match (self.changes.remove(&admin), outcome) {
                (Some(change), Ok(())) => {
                    mark!("admin_change_completed");
                    let membership = self.status().membership.expect("the leader has one");
                    check_change(&change, membership.specs());
                }
                (Some(_), Err(refusal)) => {
                    tracing::debug!(name: "admin_change_rejected", %refusal, "a change was refused")
                }
                (None, _) => {}
            },
        }
    }

    fn audit(&mut self, env: &mut Env, storage: &Storage) {
        let (id, applied) = (self.pid.id, self.core.shared().read().zxid);
        if applied != self.audited {
            env.auditor.applied(id, applied, storage.queued_last());
            self.frontends.iter_mut().for_each(|frontend| frontend.epoch = applied.epoch());
            self.audited = applied;
        }
        env.auditor.ledger.end_turn();

        let leads = self.core.state() == State::Leading;
        if leads && applied.epoch() < env.auditor.ledger.committed().epoch() {
            env.deposed.insert(id);
        } else if self.leads && !leads {
            env.deposed.remove(&id);
            if storage.stalled_for(env) > STALL_TIMEOUT {
                mark!("stalled_leader_stepped_down");
            }
        }
        self.leads = leads;

        // Status is too costly to take on every turn.
        if self.core.state().is_ready() && env.rng.chance(0.02) {
            let Status { id, disk, membership, state, .. } = self.status();
            let member = membership.and_then(|mut membership| membership.members.remove(&id));
            assert!(
                member.is_some_and(|m| m.disk == Some(disk) || m.role == Role::Observer)
                    || state == State::Leading,
                "invariant 6: member {id} is ready on a disk that has not been admitted"
            );
        }
    }
}
