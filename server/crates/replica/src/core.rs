//! The one task that runs the protocol and writes to the tree.

mod admin;
mod apply;
mod expiry;
mod identity;
mod post;
mod reconfig;
mod sequencer;
mod shutdown;
mod snapshots;
mod upstream;
mod waiting;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use zabra_admin::Refusal;
use zabra_auth::Authenticator;
use zabra_zab::{
    self as zab, Address, Envelope, LinkId, MemberId, Membership, Node, Record, Recovered,
};

pub use self::admin::AdminId;
use self::admin::Awaited;
use self::identity::IdentityRenewal;
use self::post::Post;
use self::sequencer::{Desk, Sequencer};
pub use self::snapshots::Snapshot;
use self::snapshots::{Installation, Snapshots};
use self::upstream::Upstream;
use self::waiting::Waiting;
use crate::mail::{Item, Work};
use crate::{Counters, Mode, Now, Recovery, Settings, Shared, Submission, Task, TaskOutcome};

/// In failure timeouts: how long connections are kept while the member has no leader.
const HOLD_PATIENCE: u32 = 3;
const FORWARD_BYTES: usize = 1 << 20;

/// Drive it in turns: [`handle_time`], any other inputs, [`flush`], and then act on every output.
/// Take a turn at least a few times in each heartbeat.
///
/// [`handle_time`]: Self::handle_time
/// [`flush`]: Self::flush
pub struct Core {
    node: Node,
    shared: Arc<Shared>,
    now: Now,
    /// The last link that was in service, and when it last was.
    link: Option<LinkId>,
    served_at: Duration,
    hold: Duration,
    mode: Mode,
    generation: u64,
    waiting: Waiting,
    sequencer: Option<Sequencer>,
    snapshots: Snapshots,
    identity: IdentityRenewal,
    admins: Vec<(AdminId, Awaited)>,
    shutdown_deadline: Option<Duration>,
    post: Post,
    outputs: VecDeque<Output>,
    counters: Counters,
    /// Scratch space for one reply.
    reply: Vec<u8>,
}

pub enum Output {
    Send(MemberId, Envelope),
    /// Append this to the journal, in order, and report it with [`Core::handle_stored`].
    Store(Record),
    /// Give this to [`Maintenance`](crate::Maintenance), in order, and report the outcome with
    /// [`Core::handle_task_done`].
    Maintain(Task),
    /// The peers to dial and accept from now on.
    Addresses(BTreeMap<MemberId, Address>),
    /// This worker has mail.
    Wake(usize),
    /// The member has applied this membership.
    Membership(Arc<Membership>),
    AdminDone(AdminId, Result<(), Refusal>),
}

/// What a member starts from.
pub struct Boot {
    pub config: zab::Config,
    pub settings: Settings,
    pub authenticator: Arc<Authenticator>,
    /// These two and `config` come from [`startup::open`](crate::startup::open).
    pub recovery: Recovery,
    pub recovered: Recovered,
    pub workers: usize,
    /// Must differ at every start.
    pub seed: u64,
}

impl Core {
    pub fn new(boot: Boot) -> Self {
        let Boot { config, settings, authenticator, recovery, recovered, workers, seed } = boot;
        assert_eq!(recovery.state.zxid, recovered.committed.zxid, "recovery left a gap");
        let mut rng = fastrand::Rng::with_seed(seed);
        Self {
            shared: Arc::new(Shared::new(
                config.id,
                settings,
                authenticator,
                recovery.state,
                workers,
            )),
            hold: config.failure_timeout * HOLD_PATIENCE,
            identity: IdentityRenewal::new(recovered.committed.zxid),
            node: Node::new(config, recovered, rng.u64(..)),
            now: Now::default(),
            link: None,
            served_at: Duration::ZERO,
            mode: Mode::Closed,
            generation: 0,
            waiting: Waiting::new(&mut rng),
            sequencer: None,
            snapshots: Snapshots::new(rng, recovery.replayed_bytes),
            admins: Vec::new(),
            shutdown_deadline: None,
            post: Post::new(workers),
            outputs: VecDeque::new(),
            counters: Counters::default(),
            reply: Vec::new(),
        }
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn state(&self) -> zab::State {
        self.node.state()
    }

    pub fn config(&self) -> &zab::Config {
        self.node.config()
    }

    /// See [`Node::set_limits`].
    pub fn set_limits(&mut self, limits: zab::Limits) {
        self.node.set_limits(limits);
    }

    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// The applied state, frozen. It is exact at its checkpoint.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            checkpoint: self.node.checkpoint().clone(),
            tree: self.shared.read().tree.freeze(),
        }
    }

    pub fn handle_time(&mut self, now: Now) {
        self.counters.handle_time(now.monotonic);
        self.now = now;
        self.node.handle_time(now.monotonic);
        if let Some(sequencer) = &mut self.sequencer {
            sequencer.handle_time(now);
        }
    }

    pub fn handle_message(&mut self, from: MemberId, envelope: Envelope) {
        self.node.handle_message(from, envelope);
        self.drain_node();
    }

    /// A caller that is not in the address book has been rejected, and has sent `envelope`.
    pub fn handle_unlisted(&mut self, from: MemberId, envelope: Option<Envelope>) {
        self.node.handle_unlisted(from, envelope);
        self.drain_node();
    }

    /// A connection from `peer` has closed.
    pub fn handle_closed(&mut self, peer: MemberId) {
        self.node.handle_closed(peer);
        self.shorten_shutdown();
        self.drain_node();
    }

    /// The next `records` of those output as [`Output::Store`] are durable.
    pub fn handle_stored(&mut self, records: u64) {
        self.node.handle_stored(records);
    }

    pub fn handle_task_done(&mut self, outcome: TaskOutcome) {
        self.counters.snapshots += u64::from(outcome == TaskOutcome::Saved);
        if outcome == TaskOutcome::IdentityRenewed {
            self.identity.handle_renewed();
        }
        let now = self.now.monotonic;
        if let Some(installation) = self.snapshots.handle_outcome(now, outcome, &mut self.node) {
            self.install(installation);
        }
    }

    pub fn handle_submission(&mut self, submission: Submission) {
        match submission.work {
            work if submission.generation == self.generation => self.waiting.push(work),
            Work::Run(run) => self.post.finish(&run),
            Work::Renew { .. } => {}
        }
    }

    pub fn flush(&mut self) {
        self.apply();
        self.follow_service();
        self.lead();
        self.node.flush();
        self.drain_node();
        // A sole voter confirms its rounds at once, and a new mode must reach the workers.
        self.confirm_renewals();
        self.apply();
        let state = self.shared.read();
        let due =
            self.snapshots.poll(self.now.monotonic, &self.shared.settings, &self.node, &state);
        let renewal = self.identity.poll(self.now.monotonic, state.zxid, false);
        self.outputs.extend(due.into_iter().chain(renewal).map(Output::Maintain));
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    fn drain_node(&mut self) {
        while let Some(output) = self.node.poll_output() {
            match output {
                zab::Output::Send(to, envelope) => {
                    self.outputs.push_back(Output::Send(to, envelope))
                }
                zab::Output::Store(record) => self.outputs.push_back(Output::Store(record)),
                zab::Output::Addresses(book) => self.outputs.push_back(Output::Addresses(book)),
                zab::Output::Request(from, bytes) => self.handle_forwarded(from, &bytes),
                zab::Output::Reply(bytes) => match postcard::from_bytes(&bytes) {
                    Ok(renewed) => self.waiting.handle_renewed(renewed, &mut self.post),
                    Err(error) => tracing::error!(?error, "the leader's reply cannot be read"),
                },
                zab::Output::SnapshotWanted(follower) => {
                    let chunks = self.snapshot().tree.chunks();
                    self.node.send_snapshot(follower, Box::new(chunks));
                }
                zab::Output::Snapshot(transfer) => {
                    if let Some(installation) = self.snapshots.handle_transfer(transfer) {
                        self.install(installation);
                    }
                }
                zab::Output::EnsembleSeen => {
                    self.outputs.push_back(Output::Maintain(Task::RecordEnsembleSeen))
                }
                zab::Output::CopyAdmitted => {
                    self.outputs.push_back(Output::Maintain(Task::ConfirmIdentity))
                }
                zab::Output::ChangeFinished(outcome) => {
                    self.with_sequencer(|sequencer, desk| {
                        sequencer.handle_change_finished(desk, &outcome)
                    });
                    self.finish_admin(Awaited::Change, &outcome.map_err(admin::refusal));
                }
            }
        }
    }

    fn with_sequencer<T>(
        &mut self,
        act: impl FnOnce(&mut Sequencer, &mut Desk<'_>) -> T,
    ) -> Option<T> {
        let sequencer = self.sequencer.as_mut()?;
        let state = self.shared.read();
        Some(act(
            sequencer,
            &mut Desk::new(&mut self.node, &state, &self.shared, &mut self.counters),
        ))
    }

    fn handle_forwarded(&mut self, from: MemberId, mut bytes: &[u8]) {
        self.with_sequencer(|sequencer, desk| {
            while !bytes.is_empty() {
                let Ok((upstream, rest)) = postcard::take_from_bytes(bytes) else {
                    return tracing::error!(follower = from, "a forwarded request cannot be read");
                };
                sequencer.handle(desk, from, upstream);
                bytes = rest;
            }
        });
    }

    /// Reacts to gaining or losing a leader, and sends that leader what waits for it.
    fn follow_service(&mut self) {
        let service = self.node.service();
        let link = service.map(|service| service.link);
        if link != self.link && self.sequencer.take().is_some() {
            self.finish_admins_on_resigning();
        }
        let Some(service) = service else {
            if self.now.monotonic.saturating_sub(self.served_at) > self.hold {
                let read_only = self.shared.settings.read_only_mode
                    && self.node.checkpoint().membership.is_some();
                self.set_mode(if read_only { Mode::ReadOnly } else { Mode::Closed });
            }
            return;
        };
        self.served_at = self.now.monotonic;
        self.set_mode(Mode::Open);
        if self.link != link {
            self.counters.elections += u64::from(std::mem::replace(&mut self.link, link).is_some());
            self.waiting.handle_new_link(&mut self.post);
            if service.leading {
                let tree = &self.shared.read().tree;
                self.sequencer = Some(Sequencer::new(self.now, tree, &self.shared.settings));
            }
        }
        self.send_waiting();
    }

    fn send_waiting(&mut self) {
        let now = self.now.monotonic;
        if let Some(sequencer) = &mut self.sequencer {
            let state = self.shared.read();
            let mut desk = Desk::new(&mut self.node, &state, &self.shared, &mut self.counters);
            return self.waiting.send(now, |u| sequencer.handle(&mut desk, self.shared.id, u));
        }
        let mut bytes = Vec::new();
        self.waiting.send(now, |upstream: Upstream<'_>| {
            postcard::serialize_with_flavor(&upstream, &mut bytes)
                .expect("a vector takes any value");
            if bytes.len() >= FORWARD_BYTES {
                self.node.forward(std::mem::take(&mut bytes).into());
            }
        });
        if !bytes.is_empty() {
            self.node.forward(bytes.into());
        }
    }

    fn lead(&mut self) {
        let expired = self.with_sequencer(Sequencer::sweep).unwrap_or(0);
        self.counters.sessions_expired += expired;
    }

    fn confirm_renewals(&mut self) {
        let Some(sequencer) = &mut self.sequencer else { return };
        while let Some((member, renewed)) = sequencer.poll_renewed(&self.node) {
            if member == self.shared.id {
                self.waiting.handle_renewed(renewed, &mut self.post);
            } else {
                let reply = postcard::to_vec(&renewed).expect("a vector takes any value");
                self.node.reply(member, reply.into());
            }
        }
        self.drain_node();
    }

    fn set_mode(&mut self, mode: Mode) {
        if self.mode != mode {
            match mode {
                Mode::Open => tracing::info!("serving clients"),
                Mode::ReadOnly => tracing::warn!("no leader: serving only read-only clients"),
                Mode::Closed => tracing::warn!("no leader: closing the clients' connections"),
            }
            self.reset_workers(mode);
        }
    }

    fn reset_workers(&mut self, mode: Mode) {
        self.mode = mode;
        self.generation += 1;
        self.post.tell_all(|| Item::Reset { mode, generation: self.generation });
        self.waiting.abandon(&mut self.post);
    }

    fn install(&mut self, Installation(received): Installation) {
        let Some((checkpoint, state)) = received else { return self.node.handle_installed(None) };
        tracing::info!(name: "snapshot_installed", zxid = %checkpoint.zxid, "installed the leader's snapshot");
        self.outputs.extend(checkpoint.membership.clone().map(Output::Membership));
        self.node.handle_installed(Some(checkpoint));
        // Watches would miss the changes that the snapshot spans, and writes their answers.
        self.reset_workers(Mode::Closed);
        let mut applied = self.shared.write();
        *applied = state;
        self.post.send(&self.shared, |worker| self.outputs.push_back(Output::Wake(worker)));
    }
}
