//! The state that a member keeps whatever its part in the protocol.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::book::AddressBook;
use crate::durability::Durability;
use crate::history::History;
use crate::message::{Lineage, Message};
use crate::profile::Profile;
use crate::{
    BootstrapBlock, ClusterVersion, Config, DiskId, Envelope, Epoch, Founder, MemberId, MemberSpec,
    Membership, Output, Payload, Proposal, Record, Recovered, Zxid,
};

pub(crate) struct Local {
    pub config: Config,
    /// Derived from `config`.
    pub profile: Arc<Profile>,
    pub now: Duration,
    pub rng: fastrand::Rng,
    pub disk: DiskId,
    /// The number of the record that holds the disk's id.
    disk_record: u64,
    pub promised: Epoch,
    pub history: History,
    pub durability: Durability,
    pub book: AddressBook,
    pub grant: Option<Vec<Founder>>,
    /// A received snapshot is being saved. Until then the history must not grow.
    pub installing: bool,
    /// The process is about to stop, so it must not take the lead.
    pub retiring: bool,
    pub outputs: VecDeque<Output>,
    /// Messages that wait for a record to be durable.
    deferred: VecDeque<(u64, MemberId, Message)>,
    /// The last `Committed` record.
    recorded_commit: Zxid,
    /// The journal ends with a write of its own that nobody was told of. Recovery can then tell
    /// damage to any acknowledged record from a torn tail.
    sealed: bool,
}

impl Local {
    pub fn new(config: Config, recovered: Recovered, seed: u64) -> Self {
        let mut history = History::new(recovered.committed);
        recovered.tail.into_iter().for_each(|proposal| history.append(proposal));
        let mut local = Self {
            profile: Arc::new(Profile::new(&config)),
            config,
            now: Duration::ZERO,
            rng: fastrand::Rng::with_seed(seed),
            disk: recovered.disk.unwrap_or(DiskId(0)),
            disk_record: 0,
            // A snapshot can be on disk before the promise to its leader is.
            promised: recovered.promised.max(history.last().epoch()),
            durability: Durability::new(history.last()),
            recorded_commit: history.committed(),
            history,
            book: AddressBook::default(),
            grant: None,
            installing: false,
            retiring: false,
            outputs: VecDeque::new(),
            deferred: VecDeque::new(),
            sealed: false,
        };
        // A copy cannot speak for the promises that its original made after it was taken.
        if recovered.disk.is_none() || local.config.is_copy || local.disk_is_retired() {
            local.draw_disk_id();
        }
        local.rebuild_book();
        local
    }

    pub fn id(&self) -> MemberId {
        self.config.id
    }

    pub fn applied_membership(&self) -> Option<&Arc<Membership>> {
        self.history.applied().membership.as_ref()
    }

    pub fn lineage(&self) -> Lineage {
        let last = self.history.last();
        let ensemble = self.history.membership().map(|logged| logged.ensemble);
        Lineage {
            ensemble,
            settled: self.applied_membership().is_some_and(|m| Some(m.ensemble) == ensemble),
            seed: match self.history.membership() {
                Some(membership) => Some(membership.seed),
                None => (last != Zxid::ZERO).then_some(last),
            },
        }
    }

    pub fn is_admitted(&self) -> bool {
        self.applied_membership().is_some_and(|membership| membership.admits(self.id(), self.disk))
    }

    pub fn disk_is_retired(&self) -> bool {
        self.applied_membership().is_some_and(|membership| membership.retired.contains(&self.disk))
    }

    pub fn draw_disk_id(&mut self) {
        self.disk = DiskId(self.rng.u64(..));
        tracing::info!(disk = %self.disk, "drew a new disk id");
        self.disk_record = self.store(Record::Disk(self.disk));
    }

    /// A disk id that is not durable could be given a vote, and then be lost in a crash. And each
    /// new link has a window of its own, which a stalled disk must not let pile up.
    pub fn may_open_link(&self) -> bool {
        self.durability.has_completed(self.disk_record)
            && self.durability.unstored_bytes() <= self.config.limits.window_bytes
    }

    /// Whether the disk has stopped working while other voters could carry on.
    pub fn is_stalled(&self) -> bool {
        self.durability.stalled_for(self.now) > self.config.stall_timeout()
            && self.history.membership().is_some_and(|m| m.voters().any(|id| id != self.id()))
    }

    pub fn send(&mut self, to: MemberId, message: Message) {
        let has_profile = matches!(message, Message::Notice(_) | Message::Follow { .. })
            && self.config.supported_version > ClusterVersion::FIRST;
        let profile = has_profile.then(|| self.profile.clone());
        let envelope = Envelope { disk: self.disk, lineage: self.lineage(), message, profile };
        self.outputs.push_back(Output::Send(to, envelope));
    }

    pub fn send_once_durable(&mut self, record: u64, to: MemberId, message: Message) {
        self.deferred.push_back((record, to, message));
    }

    pub fn handle_stored(&mut self, records: u64) {
        self.durability.complete(records, self.now);
        while let Some((_, to, message)) =
            self.deferred.pop_front_if(|(record, ..)| self.durability.has_completed(*record))
        {
            self.send(to, message);
        }
    }

    fn store(&mut self, record: Record) -> u64 {
        self.sealed = false;
        let number = self.durability.begin(&record, self.now);
        self.outputs.push_back(Output::Store(record));
        number
    }

    /// Returns the number of the record that makes the promise durable.
    pub fn promise(&mut self, epoch: Epoch) -> u64 {
        assert!(epoch > self.promised, "an epoch is promised once");
        self.promised = epoch;
        self.store(Record::Promise(epoch))
    }

    pub fn append(&mut self, proposal: Proposal) {
        let may_change_membership = matches!(proposal.payload, Payload::Membership(_))
            || !self.history.membership_is_settled();
        self.history.append(proposal.clone());
        self.store(Record::Proposal(proposal));
        if may_change_membership {
            self.rebuild_book();
        }
    }

    /// Notes in the journal how far the history has committed, and seals it if it is idle.
    pub fn record_commit(&mut self) {
        let committed = self.history.committed();
        let idle = self.durability.is_idle();
        if committed > self.recorded_commit || (idle && !self.sealed) {
            self.recorded_commit = committed;
            self.store(Record::Committed(committed));
            self.sealed = idle;
        }
    }

    /// Appends a record that changes nothing, and returns its number.
    pub fn store_marker(&mut self) -> u64 {
        self.store(Record::Committed(self.recorded_commit))
    }

    /// An empty member that has heard from an ensemble never bootstraps another.
    pub fn observe_lineage(&mut self, peer: MemberId, lineage: Lineage) {
        let block = Some(BootstrapBlock::EnsembleSeen);
        if lineage.settled
            && self.config.bootstrap_block != block
            && self.history.membership().is_none()
        {
            tracing::info!(name: "ensemble_seen", peer, "a peer belongs to an ensemble, so this member will not bootstrap one");
            self.config.bootstrap_block = block;
            self.outputs.push_back(Output::EnsembleSeen);
        }
    }

    pub fn admit_copy(&mut self) {
        tracing::info!(name: "copy_admitted", storage_id = %self.disk, "the copied data directory has been readmitted");
        self.config.is_copy = false;
        self.profile = Arc::new(Profile::new(&self.config));
        self.outputs.push_back(Output::CopyAdmitted);
    }

    pub fn hear_of(&mut self, membership: Arc<Membership>) {
        if self.applied_membership().is_some_and(|own| own.ensemble != membership.ensemble) {
            return;
        }
        let known = self.book.heard.values().chain(self.history.membership());
        let known = known.filter(|known| known.ensemble == membership.ensemble);
        if known.map(|known| known.version).max() < Some(membership.version) {
            self.book.heard.insert(membership.ensemble, membership);
            self.rebuild_book();
        }
    }

    pub fn set_guests(&mut self, guests: Vec<MemberSpec>) {
        if self.book.guests != guests {
            self.book.guests = guests;
            self.rebuild_book();
        }
    }

    pub fn rebuild_book(&mut self) {
        if let Some(own) = &self.history.applied().membership {
            self.book.heard.retain(|ensemble, _| *ensemble == own.ensemble);
        }
        if self.book.rebuild(&self.config, self.history.unsettled_memberships()) {
            self.outputs.push_back(Output::Addresses(self.book.entries().clone()));
        }
    }
}
