//! Deciding when to save a snapshot or verify the files, and receiving a snapshot from the leader.
//! One such task runs at a time.

use std::time::Duration;

use zabra_store::Restore;
use zabra_tree::Frozen;
use zabra_zab::{Barrier, Checkpoint, Node, Transfer};

use crate::{Recovery, Settings, State, Task, TaskOutcome};

/// After a snapshot has found the disk full. If it was the leader's, the next attempt makes the
/// leader send it all again.
const FULL_DISK_DELAY: Duration = Duration::from_secs(2);

/// A snapshot to save, off the core's thread.
pub struct Snapshot {
    pub checkpoint: Checkpoint,
    pub tree: Frozen,
}

pub(super) struct Snapshots {
    rng: fastrand::Rng,
    /// Applied since the last snapshot began.
    journal_bytes: usize,
    /// Scales the threshold, so that members do not all save at once.
    stagger: f64,
    incoming: Option<Recovery>,
    received: Option<(Checkpoint, State)>,
    running: Option<Running>,
    /// No task starts before this.
    paused_until: Duration,
    verified_at: Duration,
    /// Damage has been found. A snapshot past this barrier makes every earlier file unnecessary.
    repair: Option<Barrier>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Running {
    OwnSnapshot,
    LeaderSnapshot,
    Repair,
    Verification,
}

/// The leader's snapshot has been dealt with: it is durable, or with `None` was given up.
pub(super) struct Installation(pub Option<(Checkpoint, State)>);

impl Snapshots {
    pub fn new(mut rng: fastrand::Rng, journal_bytes: usize) -> Self {
        let stagger = 1.0 + rng.f64() / 2.0;
        Self {
            rng,
            journal_bytes,
            stagger,
            incoming: None,
            received: None,
            running: None,
            paused_until: Duration::ZERO,
            verified_at: Duration::ZERO,
            repair: None,
        }
    }

    pub fn count_applied(&mut self, bytes: usize) {
        self.journal_bytes += bytes;
    }

    pub fn handle_transfer(&mut self, transfer: Transfer) -> Option<Installation> {
        let unreadable = |error| tracing::error!(%error, "the leader's snapshot cannot be read");
        match transfer {
            Transfer::Begin => self.incoming = Some(Recovery::new(self.rng.u64(..))),
            Transfer::Abandoned => self.incoming = None,
            Transfer::Chunk(chunk) => {
                if let Err(error) = self.incoming.as_mut()?.load(&chunk) {
                    unreadable(error);
                    self.incoming = None;
                }
            }
            Transfer::End(checkpoint) => {
                let loaded = self.incoming.take().and_then(|mut incoming| {
                    incoming.loaded(&checkpoint).map_err(unreadable).ok()?;
                    Some(incoming.state)
                });
                let Some(state) = loaded else { return Some(Installation(None)) };
                self.received = Some((checkpoint, state));
            }
        }
        None
    }

    pub fn poll(
        &mut self,
        now: Duration,
        settings: &Settings,
        node: &Node,
        state: &State,
    ) -> Option<Task> {
        if self.running.is_some() || now < self.paused_until {
            return None;
        }
        // A large tree is saved less often, which keeps the cost for each write constant.
        let threshold = settings.snapshot_log_bytes.max(state.tree.memory_bytes() / 2);
        let freeze = |checkpoint: &Checkpoint, state: &State| Snapshot {
            checkpoint: checkpoint.clone(),
            tree: state.tree.freeze(),
        };
        let (running, task) = if let Some((checkpoint, received)) = &self.received {
            (Running::LeaderSnapshot, Task::Save(freeze(checkpoint, received)))
        } else if self.repair.is_some_and(|barrier| node.has_passed(barrier)) {
            (Running::Repair, Task::Repair(freeze(node.checkpoint(), state)))
        } else if self.repair.is_none()
            && node.checkpoint().membership.is_some()
            && now.saturating_sub(self.verified_at) >= settings.scrub_interval.mul_f64(self.stagger)
        {
            self.running = Some(Running::Verification);
            return Some(Task::Verify);
        } else if self.journal_bytes as f64 >= threshold as f64 * self.stagger {
            (Running::OwnSnapshot, Task::Save(freeze(node.checkpoint(), state)))
        } else {
            return None;
        };
        self.running = Some(running);
        self.journal_bytes = 0;
        Some(task)
    }

    pub fn handle_outcome(
        &mut self,
        now: Duration,
        outcome: TaskOutcome,
        node: &mut Node,
    ) -> Option<Installation> {
        if matches!(outcome, TaskOutcome::Recorded | TaskOutcome::IdentityRenewed) {
            return None;
        }
        let is_saved = outcome == TaskOutcome::Saved;
        if outcome == TaskOutcome::NotSaved {
            self.paused_until = now + FULL_DISK_DELAY;
        }
        match self.running.take().expect("a task was running") {
            Running::LeaderSnapshot => {
                return Some(Installation(self.received.take().filter(|_| is_saved)));
            }
            Running::Verification => {
                self.verified_at = now;
                self.repair = (outcome == TaskOutcome::DamageFound).then(|| node.insert_barrier());
            }
            Running::Repair if is_saved => {
                tracing::info!(name: "damage_repaired", "replaced the damaged files");
                self.repair = None;
            }
            Running::Repair | Running::OwnSnapshot => {}
        }
        None
    }
}
