//! A member that does random things to its store, and knows what the store should hold.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use zabra_store::{
    Journal, RecoverError, Restore, RestoreError, SimulatedDisk, WriteError, purge, recover,
    save_snapshot,
};
use zabra_zab::{
    Checkpoint, ClusterVersion, DiskId, EnsembleId, Epoch, Membership, Payload, Proposal, Record,
    Zxid,
};

const SEGMENT_BYTES: u64 = 400;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub disk: Option<DiskId>,
    pub promised: Epoch,
    pub history: Vec<Proposal>,
    /// How many proposals are committed.
    pub committed: usize,
}

impl Model {
    fn checkpoint(&self) -> Checkpoint {
        let committed = &self.history[..self.committed];
        let membership = committed.iter().rev().find_map(|proposal| match &proposal.payload {
            Payload::Membership(membership) => Some(membership.clone()),
            Payload::Transactions(_) => None,
        });
        Checkpoint { zxid: committed.last().map_or(Zxid::ZERO, |last| last.zxid), membership }
    }

    /// The zxids are sparse, so that a rival proposal may be above or below the one it replaces.
    fn propose(&mut self, rng: &mut Rng) -> Proposal {
        let prev = self.history.last().map_or(Zxid::ZERO, |last| last.zxid);
        let zxid = Zxid(prev.0 + rng.u64(1..1 << 40));
        let payload = if prev == Zxid::ZERO || rng.u8(..8) == 0 {
            let (members, retired) = (BTreeMap::new(), Default::default());
            let (ensemble, seed) = (EnsembleId(1), Zxid::ZERO);
            Payload::Membership(Arc::new(Membership {
                ensemble,
                seed,
                version: zxid,
                members,
                retired,
                cluster_version: ClusterVersion(rng.u32(1..=ClusterVersion::LATEST.0)),
            }))
        } else {
            Payload::Transactions(Bytes::from(vec![rng.u8(..); rng.usize(..80)]))
        };
        self.history.push(Proposal { prev, zxid, payload: payload.clone() });
        Proposal { prev, zxid, payload }
    }

    fn truncate(&mut self, rng: &mut Rng) {
        self.history.truncate(rng.usize(self.committed..=self.history.len()));
    }

    fn record(&mut self, rng: &mut Rng) -> Record {
        match rng.u8(..10) {
            _ if self.disk.is_none() => Record::Disk(*self.disk.insert(DiskId(rng.u64(..)))),
            0 => {
                self.promised += 1;
                Record::Promise(self.promised)
            }
            1 => {
                self.truncate(rng);
                Record::Proposal(self.propose(rng))
            }
            2 => Record::Committed(Zxid(rng.u64(..))),
            3..=5 => {
                self.committed = rng.usize(self.committed..=self.history.len());
                Record::Committed(self.checkpoint().zxid)
            }
            _ => Record::Proposal(self.propose(rng)),
        }
    }
}

/// The state machine is the list of all committed proposals.
#[derive(Default)]
struct Applied(Vec<Proposal>);

impl Restore for Applied {
    fn reset(&mut self) {
        self.0.clear();
    }

    fn load(&mut self, chunk: &[u8]) -> Result<(), RestoreError> {
        self.replay(&postcard::from_bytes(chunk)?)
    }

    fn loaded(&mut self, checkpoint: &Checkpoint) -> Result<(), RestoreError> {
        assert_eq!(self.0.last().map(|last| last.zxid), Some(checkpoint.zxid));
        Ok(())
    }

    fn replay(&mut self, proposal: &Proposal) -> Result<(), RestoreError> {
        self.0.push(proposal.clone());
        Ok(())
    }
}

pub struct Member {
    disk: SimulatedDisk,
    journal: Journal,
    /// What the store has confirmed.
    pub stored: Model,
    /// What it would hold if the latest step had succeeded.
    pub attempted: Model,
}

impl Member {
    pub fn start(disk: &SimulatedDisk) -> Result<Self, RecoverError> {
        let mut applied = Applied::default();
        let (journal, recovered) = recover(Arc::new(disk.clone()), &mut applied)?;
        let stored = Model {
            disk: recovered.disk,
            promised: recovered.promised,
            committed: applied.0.len(),
            history: [applied.0, recovered.tail].concat(),
        };
        assert_eq!(recovered.committed, stored.checkpoint());
        let journal = journal.with_segment_bytes(SEGMENT_BYTES);
        Ok(Self { disk: disk.clone(), journal, attempted: stored.clone(), stored })
    }

    pub fn step(&mut self, rng: &mut Rng) -> Result<(), WriteError> {
        match rng.u8(..10) {
            0 | 1 if self.stored.committed > 0 => self.snapshot(),
            2 if self.stored.disk.is_some() => self.install(rng),
            3 => self.purge(rng.usize(1..=3)),
            _ => self.append(|model| (0..rng.u8(1..5)).map(|_| model.record(rng)).collect()),
        }
    }

    pub fn run(&mut self, rng: &mut Rng, steps: usize) -> Result<(), WriteError> {
        (0..steps).try_for_each(|_| self.step(rng))
    }

    /// Logs one proposal, and then its commit in a frame of its own, as an idle replica does.
    pub fn write_and_seal(&mut self, rng: &mut Rng) -> Result<(), WriteError> {
        self.append(|model| vec![Record::Proposal(model.propose(rng))])?;
        self.append(|model| {
            model.committed = model.history.len();
            vec![Record::Committed(model.checkpoint().zxid)]
        })
    }

    fn append(
        &mut self,
        records: impl FnOnce(&mut Model) -> Vec<Record>,
    ) -> Result<(), WriteError> {
        self.attempted = self.stored.clone();
        self.journal.append(&records(&mut self.attempted))?;
        self.stored = self.attempted.clone();
        Ok(())
    }

    pub fn snapshot(&mut self) -> Result<(), WriteError> {
        self.attempted = self.stored.clone();
        self.save()
    }

    /// Saves the leader's snapshot, which is ahead of the journal and may contradict it.
    pub fn install(&mut self, rng: &mut Rng) -> Result<(), WriteError> {
        self.attempted = self.stored.clone();
        self.attempted.truncate(rng);
        for _ in 0..rng.u8(1..4) {
            self.attempted.propose(rng);
        }
        self.attempted.committed = self.attempted.history.len();
        self.save()
    }

    fn save(&mut self) -> Result<(), WriteError> {
        let committed = &self.attempted.history[..self.attempted.committed];
        let chunks = committed.iter().map(|proposal| postcard::to_vec(proposal).unwrap());
        save_snapshot(&self.disk, &self.attempted.checkpoint(), chunks)?;
        self.stored = self.attempted.clone();
        Ok(())
    }

    pub fn purge(&mut self, retain: usize) -> Result<(), WriteError> {
        self.attempted = self.stored.clone();
        purge(&self.disk, NonZeroUsize::new(retain).unwrap()).map_err(|error| match error {
            RecoverError::Disk(error) => error.into(),
            error => panic!("purge found {error}"),
        })
    }
}

/// A store with a random past, whose last proposal is sealed.
pub fn used_store(seed: u64) -> (SimulatedDisk, Model) {
    let (disk, mut rng) = (SimulatedDisk::new(seed), Rng::with_seed(seed));
    for _ in 0..2 {
        Member::start(&disk).unwrap().run(&mut rng, 12).unwrap();
    }
    let mut member = Member::start(&disk).unwrap();
    member.write_and_seal(&mut rng).unwrap();
    (disk, member.stored)
}
