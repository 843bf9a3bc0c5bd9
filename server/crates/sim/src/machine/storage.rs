//! A member's disk, the two threads that write to it, and what it must hold after a restart.

mod faults;

use std::collections::{BTreeSet, VecDeque};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use zabra_replica::startup::{self, Opened, StartupError, StorageSettings};
use zabra_replica::{Maintenance, Recovery, Task, TaskOutcome};
use zabra_store::{
    Area, Journal, Provenance, RecoverError, SimulatedDisk, WriteError, begin_restore,
    check_identity, finish_restore, inspect,
};
use zabra_zab::{
    Checkpoint, Config, DiskId, Epoch, MemberId, Payload, Proposal, Record, Recovered, Zxid,
};

use self::faults::Backup;
use super::process::{Exit, Pid, Signal};
use crate::check::SnapshotHazard;
use crate::env::{Env, Event};
use crate::nemesis::Fault;
use crate::random::{Draw, ms};
use crate::scenario::SLOW_DISK_FACTOR;

const RETRY: Duration = ms(100);
const NANOSECONDS_PER_BYTE: u64 = 200;

pub struct Storage {
    id: MemberId,
    pub disk: SimulatedDisk,
    /// No write completes before this.
    pub stalled_until: Duration,
    pub full_until: Duration,
    /// This disk is slower than the scenario's by such a factor.
    slowness: u32,
    condition: Condition,
    /// The directories are a copy, and the member has not yet recorded its readmission.
    pub is_copy: bool,
    /// The member has begun to record its readmission.
    was_admitted: bool,
    /// The id that a copy was found with.
    original_id: Option<DiskId>,
    backup: Option<Backup>,
    /// What the core has asked for, what the disk was last told, and what it has confirmed.
    queued: Contents,
    attempted: Contents,
    durable: Contents,
    /// The journal ends with a frame that holds nothing of value.
    sealed: bool,
    /// What was applied while the newest snapshot was being saved.
    saved_during: BTreeSet<SnapshotHazard>,
    threads: Option<Threads>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Sound,
    Tampered,
    /// It was tampered with, and its member has since found that the files would recover.
    Verified,
    /// It holds another ensemble's data.
    Foreign,
}

#[derive(Clone, Copy, Debug, Default)]
struct Contents {
    disk: Option<DiskId>,
    promised: Epoch,
    journal: Zxid,
    snapshot: Zxid,
}

struct Threads {
    journal: Journal,
    maintenance: Maintenance,
    waiting: Vec<Record>,
    writing: Vec<Record>,
    writing_since: Duration,
    /// The first is running.
    tasks: VecDeque<Task>,
    has_installed_snapshot: bool,
}

impl Threads {
    fn unsynced(&self) -> impl Iterator<Item = &Record> {
        self.writing.iter().chain(&self.waiting)
    }
}

impl Contents {
    fn note(&mut self, record: &Record) {
        match record {
            Record::Disk(disk) => self.disk = Some(*disk),
            Record::Promise(epoch) => self.promised = *epoch,
            Record::Proposal(proposal) => self.journal = proposal.zxid,
            Record::Committed(_) => {}
        }
    }

    fn last(&self, env: &Env) -> Zxid {
        let follows =
            self.snapshot == Zxid::ZERO || env.auditor.ledger.includes(self.journal, self.snapshot);
        if follows { self.journal } else { self.snapshot }
    }
}

impl Storage {
    pub fn new(env: &mut Env, id: MemberId) -> Self {
        Self {
            id,
            disk: SimulatedDisk::new(env.rng.u64(..)),
            stalled_until: Duration::ZERO,
            full_until: Duration::ZERO,
            slowness: env.rng.one_of(&[1, 1, 1, SLOW_DISK_FACTOR]),
            condition: Condition::Sound,
            is_copy: false,
            was_admitted: false,
            original_id: None,
            backup: None,
            queued: Contents::default(),
            attempted: Contents::default(),
            durable: Contents::default(),
            sealed: false,
            saved_during: BTreeSet::new(),
            threads: None,
        }
    }

    pub fn is_foreign(&self) -> bool {
        self.condition == Condition::Foreign
    }

    pub fn is_sound(&self) -> bool {
        self.condition == Condition::Sound
    }

    /// How long the journal's current write has taken.
    pub fn stalled_for(&self, env: &Env) -> Duration {
        let busy = self.threads.as_ref().filter(|threads| !threads.writing.is_empty());
        busy.map_or(Duration::ZERO, |threads| env.now() - threads.writing_since)
    }

    pub fn queued_last(&self) -> Zxid {
        self.queued.journal
    }

    /// Every id that this disk may have shown its peers.
    pub fn ids(&self) -> impl Iterator<Item = DiskId> + use<> {
        [self.durable.disk, self.attempted.disk, self.queued.disk].into_iter().flatten()
    }

    /// Whether the disk holds any of the ensemble's own history.
    pub fn holds_history(&self, env: &Env) -> bool {
        self.durable.last(env) > env.scenario.seed.unwrap_or_default()
    }

    /// Whether both directories show that they belong to this member's data.
    pub fn has_recorded_identity(&self) -> bool {
        let files = self.disk.files();
        let has_identity = |area| files.iter().any(|file| file.0 == area && file.1 == "identity");
        self.is_sound() && self.durable.disk.is_some() && Area::ALL.into_iter().all(has_identity)
    }

    /// Restores the scenario's first state. Attempts that are killed must leave nothing to serve.
    pub fn plant_seed(&mut self, env: &mut Env) {
        let state = env.scenario.first_state();
        let checkpoint = Checkpoint { zxid: state.zxid, membership: None };
        loop {
            begin_restore(&self.disk).expect("invariant 11: a restore can be retried");
            self.disk.crash_after(env.rng.u64(..24));
            let outcome = finish_restore(&self.disk, &checkpoint, state.tree.freeze().chunks());
            self.disk.lose_power();
            match inspect(&self.disk, &mut Recovery::new(0)) {
                Ok(found) if found.committed == checkpoint => return,
                Err(RecoverError::Layout(_)) if outcome.is_err() => {
                    mark!("unfinished_restore_refused")
                }
                found => {
                    panic!("invariant 12: a restore that ended with {outcome:?} left {found:?}")
                }
            }
        }
    }

    pub fn stop(&mut self, power_lost: bool) {
        if self.threads.take().is_some_and(|threads| threads.unsynced().any(opens_epoch)) {
            mark!("stop_before_first_proposal_synced");
        }
        if power_lost { self.disk.lose_power() } else { self.disk.restart() }
    }

    pub fn open(
        env: &mut Env,
        disk: &SimulatedDisk,
        config: Config,
    ) -> Result<Opened, StartupError> {
        let snapshots_retained =
            NonZeroUsize::new(env.scenario.snapshots_retained).expect("at least one");
        let settings = StorageSettings { snapshots_retained, volume_id: None };
        startup::open(Arc::new(disk.clone()), config, &settings, env.rng.u64(..))
    }

    pub fn recover(
        &mut self,
        env: &mut Env,
        config: Config,
    ) -> Result<(Config, Recovery, Recovered), Exit> {
        self.make_room(env);
        let Opened { config, recovery, recovered, journal, maintenance } =
            match Self::open(env, &self.disk, config) {
                Ok(opened) => opened,
                Err(StartupError::Recover(RecoverError::Disk(_)) | StartupError::Write(_)) => {
                    return Err(Exit::DiskFailed);
                }
                Err(StartupError::NoOwnLine(_)) => return Err(Exit::Misconfigured),
                // Its server lines name no peer to copy the data from.
                Err(StartupError::Corrupt(_)) if self.condition == Condition::Tampered => {
                    return Err(Exit::Misconfigured);
                }
                Err(error) => panic!("invariant 1: member {} cannot start: {error}", self.id),
            };
        if !self.is_foreign() {
            assert!(
                config.is_copy || !self.is_copy || recovered.disk.is_none() || self.was_admitted,
                "invariant 6: member {} takes a copy for its original directory",
                self.id
            );
            let version = recovered.membership().map(|membership| membership.cluster_version);
            assert!(
                version <= Some(config.supported_version),
                "invariant 16: member {} was rolled back over files of version {version:?}",
                self.id
            );
            (self.is_copy, self.was_admitted) = (config.is_copy, false);
            self.original_id = recovered.disk.filter(|_| config.is_copy);
            self.check_recovery(env, &recovered);
        }
        self.threads = Some(Threads {
            journal: journal.with_segment_bytes(env.scenario.segment_bytes),
            maintenance,
            waiting: Vec::new(),
            writing: Vec::new(),
            writing_since: Duration::ZERO,
            tasks: VecDeque::new(),
            has_installed_snapshot: false,
        });
        Ok((config, recovery, recovered))
    }

    fn is_original(&self) -> bool {
        matches!(check_identity(&self.disk, None, 0), Ok((_, Provenance::Original)))
    }

    fn check_recovery(&mut self, env: &mut Env, recovered: &Recovered) {
        let found = Contents {
            disk: recovered.disk,
            promised: recovered.promised,
            journal: recovered.tail.last().map_or(recovered.committed.zxid, |last| last.zxid),
            snapshot: Zxid::ZERO,
        };
        let kept = |expected: &Contents| {
            let last = expected.last(env);
            // Nothing shows the removal of a snapshot that the journal has not yet reached.
            let excused = !self.is_sound() && last != expected.journal;
            (found.disk, found.promised) == (expected.disk, expected.promised)
                && (excused || last == Zxid::ZERO || found.journal == last)
        };
        let is_quarantined =
            self.condition == Condition::Tampered && *recovered == Recovered::default();
        assert!(
            kept(&self.durable) || kept(&self.attempted) || is_quarantined,
            "invariant 1: member {} stored {:?}, and recovered {found:?}",
            self.id,
            self.durable
        );
        if found.promised > found.journal.epoch() {
            mark!("restart_with_epoch_before_history");
        }
        if (Zxid(1)..recovered.committed.zxid).contains(&self.durable.snapshot) {
            for kind in &self.saved_during {
                mark!("restart_from_snapshot_saved_during", kind);
            }
        }
        if found.disk.is_none() {
            self.condition = Condition::Sound;
        }
        match self.is_copy {
            true => env.lost_disks.extend(found.disk),
            false => found.disk.iter().for_each(|disk| _ = env.lost_disks.remove(disk)),
        }
        self.sealed = false;
        (self.queued, self.attempted) = (found, found);
        self.confirm(env);
    }

    pub fn queue(&mut self, env: &mut Env, record: Record) {
        assert!(
            !self.is_foreign() || matches!(record, Record::Committed(_)),
            "invariant 6: member {} holds another ensemble's data, yet stores {record:?}",
            self.id
        );
        match &record {
            // Until the member records its readmission, a restart costs this id its vote.
            Record::Disk(disk) if self.is_copy => {
                env.lost_disks.insert(*disk);
                env.auditor.ledger.copies.insert(*disk);
            }
            // The files that are already there stay damaged.
            Record::Disk(disk) if self.condition == Condition::Tampered => {
                env.lost_disks.insert(*disk);
            }
            Record::Proposal(proposal) => {
                match env.auditor.proposed(&env.scenario, self.id, proposal) {
                    true => self.note_own(env, proposal),
                    false => self.note_received(env, proposal),
                }
            }
            Record::Promise(_) if weights(self.threads().unsynced()).next().is_some() => {
                mark!("promise_queued_behind_proposals");
            }
            _ => {}
        }
        self.queued.note(&record);
        self.threads().waiting.push(record);
    }

    fn note_own(&mut self, env: &mut Env, proposal: &Proposal) {
        if let Payload::Membership(membership) = &proposal.payload {
            let is_raised = env.auditor.ledger.is_version_raised(proposal);
            assert!(
                !is_raised || membership.members.keys().all(|id| env.upgraded.contains(id)),
                "invariant 16: the cluster version rises, but only {:?} allow that",
                env.upgraded
            );
            env.depose(self.id);
        }
        let (zxid, limit) = (proposal.zxid, env.limits.counter);
        assert!(zxid.counter() <= limit, "invariant 2: {zxid:?} is past the counter's limit");
        if zxid.counter() == limit {
            mark!("zxid_counter_exhausted");
        }
        if zxid.counter() == 0 && self.threads().has_installed_snapshot {
            mark!("leader_after_snapshot_install");
        }
    }

    fn note_received(&mut self, env: &Env, proposal: &Proposal) {
        if proposal.zxid.epoch() < self.queued.promised {
            match proposal.zxid > env.auditor.ledger.committed() {
                true => mark!("earlier_epoch_proposal_received"),
                false => mark!("earlier_epoch_commit_received"),
            }
        }
        self.check_backlog(env);
    }

    pub fn begin_append(&mut self, env: &mut Env, pid: Pid) {
        let threads = self.threads();
        if threads.writing.is_empty() && !threads.waiting.is_empty() {
            std::mem::swap(&mut threads.writing, &mut threads.waiting);
            threads.writing_since = env.now();
            let bytes: usize = weights(&threads.writing).sum();
            let transfer = Duration::from_nanos(bytes as u64 * NANOSECONDS_PER_BYTE);
            let delay = (env.rng.around(env.scenario.sync_latency) + transfer) * self.slowness;
            pid.signal(env, delay, Signal::JournalSynced);
        }
    }

    /// A follower has room for what its last link left behind, and for the current one's window.
    fn check_backlog(&mut self, env: &Env) {
        let (bytes, largest) = weights(self.threads().unsynced())
            .fold((0, 0), |(sum, largest), bytes| (sum + bytes, bytes.max(largest)));
        assert!(
            bytes <= 2 * env.scenario.limits.window_bytes + largest,
            "invariant 8: member {} has queued {bytes} bytes for its disk",
            self.id
        );
    }

    /// Returns how many records are durable, unless the disk needs more time or room.
    pub fn finish_append(&mut self, env: &mut Env, pid: Pid) -> Result<Option<u64>, Exit> {
        if env.now() < self.stalled_until {
            pid.signal(env, RETRY, Signal::JournalSynced);
            return Ok(None);
        }
        self.make_room(env);
        let threads = self.threads.as_mut().expect("the process runs");
        threads.writing.iter().for_each(|record| self.attempted.note(record));
        self.sealed = false;
        match threads.journal.append(&threads.writing) {
            Ok(()) => {
                let records = std::mem::take(&mut threads.writing);
                if weights(records.iter().skip_while(|record| !opens_epoch(record))).count() > 1 {
                    mark!("first_proposal_synced_with_next");
                }
                self.sealed = records.iter().all(|record| matches!(record, Record::Committed(_)));
                self.confirm(env);
                self.begin_append(env, pid);
                Ok(Some(records.len() as u64))
            }
            Err(WriteError::Full(_)) => {
                mark!("journal_disk_full");
                self.attempted = self.durable;
                pid.signal(env, RETRY, Signal::JournalSynced);
                Ok(None)
            }
            Err(WriteError::Fatal(_)) => {
                if threads.writing.iter().any(|record| matches!(record, Record::Promise(_))) {
                    mark!("disk_failed_during_promise");
                }
                Err(Exit::DiskFailed)
            }
        }
    }

    pub fn queue_task(&mut self, env: &mut Env, pid: Pid, task: Task) {
        if let Task::Save(snapshot) | Task::Repair(snapshot) = &task {
            assert!(!self.is_foreign(), "invariant 6: another ensemble's data is overwritten");
            self.threads().has_installed_snapshot |= snapshot.checkpoint.zxid > self.queued.journal;
            env.provoke(self.id);
        }
        self.threads().tasks.push_back(task);
        if self.threads().tasks.len() == 1 {
            let delay = env.rng.any_scale(ms(400));
            pid.signal(env, delay, Signal::TaskDue);
        }
    }

    /// Returns the outcome of the first task, unless the disk needs more time.
    pub fn finish_task(
        &mut self,
        env: &mut Env,
        pid: Pid,
        applied: Zxid,
    ) -> Result<Option<TaskOutcome>, Exit> {
        // The journal may be on another device, so a snapshot can get past a stall.
        if env.now() < self.stalled_until && env.rng.chance(0.9) {
            pid.signal(env, RETRY, Signal::TaskDue);
            return Ok(None);
        }
        self.make_room(env);
        let task = self.threads().tasks.pop_front().expect("a task was queued");
        if !self.threads().tasks.is_empty() {
            let delay = env.rng.any_scale(ms(400));
            pid.signal(env, delay, Signal::TaskDue);
        }
        let zxid = match &task {
            Task::Save(snapshot) | Task::Repair(snapshot) => snapshot.checkpoint.zxid,
            _ => Zxid::ZERO,
        };
        self.attempted.snapshot = self.attempted.snapshot.max(zxid);
        self.was_admitted |= matches!(task, Task::ConfirmIdentity);
        let outcome = self.threads().maintenance.run(task).map_err(|_| Exit::DiskFailed)?;
        match outcome {
            TaskOutcome::Saved => {
                self.saved_during = env.auditor.delicate_kinds(zxid, applied);
                // Chance alone seldom restarts a member from such a snapshot.
                if self.saved_during.contains(&SnapshotHazard::SessionClose) {
                    env.schedule.after(RETRY, Event::Provoked(self.id, Some(Fault::Kill)));
                }
                self.confirm(env);
            }
            TaskOutcome::NotSaved => {
                mark!("snapshot_disk_full");
                self.attempted = self.durable;
            }
            // The removal of a snapshot shows only once the journal continues from it.
            TaskOutcome::DamageFound => {
                assert!(!self.is_sound(), "member {} reports damage to intact files", self.id);
                self.condition = Condition::Tampered;
            }
            // From here on a restart must find everything, or `check_recovery` fails.
            TaskOutcome::Verified
                if self.condition == Condition::Tampered && self.is_original() =>
            {
                self.condition = Condition::Verified;
                self.restore_vote(env);
            }
            TaskOutcome::Verified | TaskOutcome::Recorded | TaskOutcome::IdentityRenewed => {}
        }
        if self.is_copy && self.was_admitted && self.is_original() {
            self.is_copy = false;
            self.restore_vote(env);
        }
        Ok(Some(outcome))
    }

    fn restore_vote(&self, env: &mut Env) {
        if !self.is_copy && self.condition != Condition::Tampered {
            self.queued.disk.iter().for_each(|disk| _ = env.lost_disks.remove(disk));
        }
    }

    fn confirm(&mut self, env: &mut Env) {
        self.durable = self.attempted;
        // What a copy holds says nothing about its original.
        if let Some(disk) = self.durable.disk.filter(|disk| Some(*disk) != self.original_id) {
            let last = self.durable.last(env);
            env.auditor.ledger.stored(self.id, disk, self.durable.promised, last);
        }
    }

    fn make_room(&self, env: &Env) {
        if env.now() >= self.full_until {
            self.disk.set_room_bytes(None);
        }
    }

    fn threads(&mut self) -> &mut Threads {
        self.threads.as_mut().expect("the process runs")
    }
}

fn opens_epoch(record: &Record) -> bool {
    matches!(record, Record::Proposal(proposal) if proposal.zxid.counter() == 0)
}

fn weights<'a>(records: impl IntoIterator<Item = &'a Record>) -> impl Iterator<Item = usize> {
    records.into_iter().filter_map(|record| match record {
        Record::Proposal(proposal) => Some(proposal.weight_bytes()),
        _ => None,
    })
}
