//! The task that feeds the core its inputs and carries out its outputs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::MissedTickBehavior;
use zabra_admin::Reply;
use zabra_replica::{AdminId, Core, Output, Submission, TaskOutcome};
use zabra_store::WriteError;
use zabra_zab::{Envelope, Membership};

use super::clock::Clock;
use super::site::Site;
use super::storage::Storage;
use crate::credentials::Credentials;
use crate::peer::{AdminCall, Incoming, PeerEvent, PeerNetwork};
use crate::settings::Settings;

/// Lets the last replies reach their sockets.
const STOP_LINGER: Duration = Duration::from_millis(5);
/// Busy workers on other threads could otherwise keep one turn going for ever.
const INPUTS_PER_TURN: usize = 4096;

pub(super) enum Input {
    Submission(Submission),
    Stored(u64),
    TaskDone(TaskOutcome),
    DiskFailed(WriteError),
    Visit(Box<dyn FnOnce(&mut Core) + Send>),
    Stop,
}

pub(super) struct CoreTask {
    core: Core,
    credentials: Arc<Credentials>,
    clock: Clock,
    network: PeerNetwork<Envelope>,
    storage: Storage,
    sites: Arc<[Arc<Site>]>,
    tick: Duration,
    membership: watch::Sender<Option<Arc<Membership>>>,
    admins: BTreeMap<AdminId, oneshot::Sender<Reply>>,
    next_admin: AdminId,
}

enum Event {
    Input(Input),
    Peer(PeerEvent<Envelope>),
    Admin(AdminCall),
    Tick,
}

impl CoreTask {
    pub fn new(
        core: Core,
        settings: &Settings,
        credentials: Arc<Credentials>,
        clock: Clock,
        network: PeerNetwork<Envelope>,
        storage: Storage,
        sites: Arc<[Arc<Site>]>,
    ) -> Self {
        let ensemble = &settings.ensemble;
        Self {
            core,
            credentials,
            clock,
            network,
            storage,
            sites,
            tick: (ensemble.heartbeat / 4).min(settings.nodes.sweep_interval),
            membership: watch::Sender::default(),
            admins: BTreeMap::new(),
            next_admin: 0,
        }
    }

    /// Follows the membership that the member has applied since it started.
    pub fn watch_membership(&self) -> watch::Receiver<Option<Arc<Membership>>> {
        self.membership.subscribe()
    }

    pub async fn run(
        mut self,
        mut inputs: mpsc::UnboundedReceiver<Input>,
        mut incoming: Incoming<Envelope>,
    ) -> anyhow::Result<()> {
        let mut ticks = tokio::time::interval(self.tick);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !self.core.has_stopped() {
            // Any turn runs the timers, so under load a tick is not missed.
            let event = tokio::select! {
                biased;
                Some(call) = incoming.admin.recv() => Event::Admin(call),
                Some(input) = inputs.recv() => Event::Input(input),
                Some(event) = incoming.events.recv() => Event::Peer(event),
                _ = ticks.tick() => Event::Tick,
            };
            self.core.handle_time(self.clock.now());
            self.handle(event)?;
            while let Some(event) = incoming.events.try_recv() {
                self.handle(Event::Peer(event))?;
            }
            for input in std::iter::from_fn(|| inputs.try_recv().ok()).take(INPUTS_PER_TURN) {
                self.handle(Event::Input(input))?;
            }
            self.core.flush();
            self.dispatch();
        }
        tokio::time::sleep(STOP_LINGER).await;
        tracing::info!("stopped");
        // See `runtime::run`.
        std::mem::forget(self.core);
        Ok(())
    }

    fn handle(&mut self, event: Event) -> anyhow::Result<()> {
        match event {
            Event::Input(Input::Submission(submission)) => self.core.handle_submission(submission),
            Event::Input(Input::Stored(records)) => self.core.handle_stored(records),
            Event::Input(Input::TaskDone(outcome)) => self.core.handle_task_done(outcome),
            Event::Input(Input::Visit(visit)) => visit(&mut self.core),
            Event::Input(Input::DiskFailed(error)) => {
                return Err(error).context("stopping, since the disk can no longer be trusted");
            }
            Event::Input(Input::Stop) => self.core.begin_shutdown(),
            Event::Peer(PeerEvent::Message { from, message }) => {
                self.core.handle_message(from, message)
            }
            Event::Peer(PeerEvent::Closed { peer }) => self.core.handle_closed(peer),
            Event::Peer(PeerEvent::Unlisted { from, message }) => {
                self.core.handle_unlisted(from, message)
            }
            Event::Admin((request, reply)) => {
                self.next_admin += 1;
                self.admins.insert(self.next_admin, reply);
                self.core.handle_admin(self.next_admin, request);
            }
            Event::Tick => {}
        }
        Ok(())
    }

    fn dispatch(&mut self) {
        let mut records = Vec::new();
        while let Some(output) = self.core.poll_output() {
            match output {
                Output::Send(to, envelope) => self.network.send(to, &envelope),
                Output::Store(record) => records.push(record),
                Output::Maintain(task) => self.storage.maintain(task),
                Output::Addresses(book) => self.network.set_addresses(book),
                Output::Wake(worker) => self.sites[worker].mail.notify_one(),
                Output::Membership(membership) => {
                    _ = self.membership.send_replace(Some(membership))
                }
                Output::AdminDone(id, outcome) => {
                    let reply = outcome.map(|()| self.core.status(self.credentials.tls_status()));
                    if let Some(admin) = self.admins.remove(&id) {
                        _ = admin.send(reply);
                    }
                }
            }
        }
        if !records.is_empty() {
            self.storage.append(records);
        }
    }
}
