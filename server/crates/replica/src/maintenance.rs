//! The work on the data directories that does not go through the journal. It blocks, so it has a
//! thread of its own.

use std::num::NonZeroUsize;
use std::sync::Arc;

use zabra_store::{
    self as store, Action, Disk, Identity, Journal, RecoverError, SegmentRotation, WriteError,
};

use crate::Snapshot;

/// What the core asks of [`Maintenance`].
pub enum Task {
    Save(Snapshot),
    /// Save this snapshot, and remove the damaged files that it replaces.
    Repair(Snapshot),
    Verify,
    RecordEnsembleSeen,
    /// The copied directory has been readmitted.
    ConfirmIdentity,
    /// Replace the identity files, so that any copy of the present ones is recognised.
    RenewIdentity,
}

/// Report it with [`Core::handle_task_done`](crate::Core::handle_task_done).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskOutcome {
    Saved,
    /// The disk is too full for the snapshot.
    NotSaved,
    Verified,
    DamageFound,
    Recorded,
    IdentityRenewed,
}

pub struct Maintenance {
    disk: Arc<dyn Disk>,
    identity: Identity,
    /// The identity files may be replaced. Until then they show that the directory is a copy.
    is_identity_confirmed: bool,
    /// These two are written after the next task if the disk is full.
    is_identity_due: bool,
    is_ensemble_marker_due: bool,
    rotation: SegmentRotation,
    snapshots_retained: NonZeroUsize,
}

impl Maintenance {
    pub(crate) fn new(
        disk: Arc<dyn Disk>,
        identity: Identity,
        journal: &Journal,
        snapshots_retained: NonZeroUsize,
    ) -> Self {
        Self {
            disk,
            identity,
            is_identity_confirmed: false,
            is_identity_due: false,
            is_ensemble_marker_due: false,
            rotation: journal.rotation(),
            snapshots_retained,
        }
    }

    /// After an error the disk cannot be trusted, and the process must end.
    pub fn run(&mut self, task: Task) -> Result<TaskOutcome, WriteError> {
        let outcome = match task {
            Task::Save(snapshot) => {
                let outcome = self.save(snapshot)?;
                self.purge(self.snapshots_retained)?;
                outcome
            }
            Task::Repair(snapshot) => {
                let outcome = self.save(snapshot)?;
                // The device has just damaged a file, so the older ones stay until the new
                // snapshot has been read back.
                let is_repaired =
                    outcome == TaskOutcome::Saved && store::verify(&*self.disk).is_ok();
                self.purge(if is_repaired { NonZeroUsize::MIN } else { self.snapshots_retained })?;
                outcome
            }
            Task::Verify => self.verify(),
            Task::RecordEnsembleSeen => {
                self.is_ensemble_marker_due = true;
                TaskOutcome::Recorded
            }
            Task::ConfirmIdentity => {
                return self.confirm_identity().map(|()| TaskOutcome::Recorded);
            }
            Task::RenewIdentity => {
                self.is_identity_due |= self.is_identity_confirmed;
                TaskOutcome::IdentityRenewed
            }
        };
        self.write_due_files()?;
        Ok(outcome)
    }

    pub(crate) fn confirm_identity(&mut self) -> Result<(), WriteError> {
        (self.is_identity_confirmed, self.is_identity_due) = (true, true);
        self.write_due_files()
    }

    fn write_due_files(&mut self) -> Result<(), WriteError> {
        if self.is_ensemble_marker_due {
            self.is_ensemble_marker_due = !had_space(store::record_ensemble_seen(&*self.disk))?;
        }
        if self.is_identity_due {
            self.is_identity_due = !had_space(store::record_identity(&*self.disk, &self.identity))?;
        }
        Ok(())
    }

    fn save(&self, snapshot: Snapshot) -> Result<TaskOutcome, WriteError> {
        let Snapshot { checkpoint, tree } = snapshot;
        let chunks = tree.chunks();
        // Pages that the tree has since replaced are freed as soon as the chunks are done with them.
        drop(tree);
        let is_saved = had_space(store::save_snapshot(&*self.disk, &checkpoint, chunks))?;
        tracing::debug!(zxid = %checkpoint.zxid, is_saved, "finished a snapshot");
        Ok(if is_saved { TaskOutcome::Saved } else { TaskOutcome::NotSaved })
    }

    fn purge(&self, retain: NonZeroUsize) -> Result<(), WriteError> {
        match store::purge(&*self.disk, retain) {
            Ok(()) => {}
            // The kernel reports a failed sync once, so the journal's next would seem to succeed.
            Err(RecoverError::Disk(error)) if error.action == Action::Sync => {
                return Err(WriteError::Fatal(error));
            }
            Err(error) => tracing::error!("cannot purge old files: {error}"),
        }
        Ok(())
    }

    fn verify(&self) -> TaskOutcome {
        let Err(error) = store::verify(&*self.disk) else { return TaskOutcome::Verified };
        tracing::error!(name: "damage_found", "{error}: replacing the files with a snapshot of the tree in memory");
        // The open segment may be the damaged one.
        self.rotation.request();
        TaskOutcome::DamageFound
    }
}

fn had_space(outcome: Result<(), WriteError>) -> Result<bool, WriteError> {
    match outcome {
        Ok(()) => Ok(true),
        Err(error @ WriteError::Full(_)) => {
            tracing::error!("{error}: this is tried again later");
            Ok(false)
        }
        Err(error) => Err(error),
    }
}
