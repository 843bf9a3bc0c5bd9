//! The replicated state, and how proposals change it.
//!
//! A proposal's transactions are stored as one entry for each zxid:
//!
//! ```text
//! entry = ticket:i64 time_ms:i64 transaction
//! ```
//!
//! The ticket tells the member that sent the request that this is its answer. The transaction is
//! in the tree's encoding.

use zabra_store::{Restore, RestoreError};
use zabra_tree::{Change, DecodeError, Loader, Prefetch, Tree};
use zabra_wire::{ErrorCode, Put, Reader};
use zabra_zab::{Checkpoint, Membership, Payload, Proposal, Zxid};

/// Numbers a member's requests. It starts at random, so no other member or run uses the same.
pub(crate) type Ticket = i64;

/// Marks an entry that nobody waits for.
pub(crate) const NO_TICKET: Ticket = 0;

const ENTRY_HEADER_BYTES: usize = 16;

/// The tree as of a zxid.
pub struct State {
    pub tree: Tree,
    pub zxid: Zxid,
}

pub(crate) fn begin_entry(out: &mut Vec<u8>, ticket: Ticket, time_ms: i64) {
    out.put_i64(ticket);
    out.put_i64(time_ms);
}

/// The entries of one proposal that have yet to be applied.
pub(crate) struct Entries<'a> {
    bytes: &'a [u8],
    /// How many of the bytes have not been prefetched for.
    unseen_bytes: usize,
}

impl<'a> Entries<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, unseen_bytes: bytes.len() }
    }

    pub fn next_ticket(&self) -> Option<Ticket> {
        Reader::new(self.bytes).i64().ok()
    }

    fn prefetch(&mut self, tree: &Tree) {
        let (mut batch, mut unseen) = (Prefetch::default(), self.bytes);
        while !batch.is_full()
            && let Some(txn) = unseen.get(ENTRY_HEADER_BYTES..)
        {
            unseen = txn;
            // Applying the entry reports the error.
            if batch.push_txn(&mut unseen).is_err() {
                break;
            }
        }
        batch.run(tree);
        self.unseen_bytes = unseen.len();
    }
}

impl State {
    pub fn new(seed: u64) -> Self {
        Self { tree: Tree::new(seed), zxid: Zxid::ZERO }
    }

    /// Applies the next entry, and appends the body of its reply if one is wanted.
    pub(crate) fn apply_entry(
        &mut self,
        entries: &mut Entries<'_>,
        reply: Option<&mut Vec<u8>>,
        on_change: impl FnMut(Change<'_>),
    ) -> Result<Result<(), ErrorCode>, DecodeError> {
        if entries.bytes.len() <= entries.unseen_bytes {
            entries.prefetch(&self.tree);
        }
        let mut header = Reader::new(entries.bytes);
        let (_ticket, time_ms) = (header.i64()?, header.i64()?);
        entries.bytes = header.rest();
        self.zxid = self.zxid.next();
        self.tree.apply(self.zxid, time_ms, &mut entries.bytes, reply, on_change)
    }

    pub(crate) fn apply_membership(
        &mut self,
        zxid: Zxid,
        membership: &Membership,
        on_change: impl FnMut(Change<'_>),
    ) {
        let text =
            if membership.is_standalone() { String::new() } else { membership.config_text() };
        self.zxid = zxid;
        self.tree.set_config(zxid, &text, on_change);
    }
}

/// Rebuilds the state from a data directory.
pub struct Recovery {
    pub state: State,
    /// How much of the journal no snapshot covers.
    pub(crate) replayed_bytes: usize,
    loader: Option<Loader>,
    seed: u64,
}

impl Recovery {
    /// `seed` keys the tree's hashing, and should be unpredictable.
    pub fn new(seed: u64) -> Self {
        Self { state: State::new(seed), replayed_bytes: 0, loader: None, seed }
    }
}

impl Restore for Recovery {
    fn reset(&mut self) {
        *self = Self::new(self.seed);
    }

    fn load(&mut self, chunk: &[u8]) -> Result<(), RestoreError> {
        Ok(self.loader.get_or_insert_with(|| Loader::new(self.seed)).load(chunk)?)
    }

    fn loaded(&mut self, checkpoint: &Checkpoint) -> Result<(), RestoreError> {
        let loader = self.loader.take().unwrap_or_else(|| Loader::new(self.seed));
        self.state = State { tree: loader.finish()?, zxid: checkpoint.zxid };
        Ok(())
    }

    fn replay(&mut self, proposal: &Proposal) -> Result<(), RestoreError> {
        self.replayed_bytes += proposal.weight_bytes();
        match &proposal.payload {
            Payload::Membership(membership) => {
                self.state.apply_membership(proposal.zxid, membership, |_| {});
            }
            Payload::Transactions(bytes) => {
                let mut entries = Entries::new(bytes);
                while self.state.zxid < proposal.zxid {
                    let _outcome = self.state.apply_entry(&mut entries, None, |_| {})?;
                }
            }
        }
        Ok(())
    }
}
