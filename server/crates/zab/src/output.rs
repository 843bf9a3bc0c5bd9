//! What the protocol asks of its caller.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::{Address, ChangeError, Checkpoint, Envelope, MemberId, Record};

#[derive(Debug)]
pub enum Output {
    Send(MemberId, Envelope),
    /// Append this to the journal, in order, and report it with `handle_stored`.
    Store(Record),
    /// The peers to dial and accept from now on, and this member's own address.
    Addresses(BTreeMap<MemberId, Address>),
    /// What a follower passed to `forward`. Append its transactions before the next input.
    Request(MemberId, Bytes),
    /// What the leader passed to `reply`.
    Reply(Bytes),
    /// Answer with `send_snapshot`.
    SnapshotWanted(MemberId),
    Snapshot(Transfer),
    /// This member has no data, and has learned that an ensemble exists. Record that durably, and
    /// start with that `bootstrap_block` from now on.
    EnsembleSeen,
    /// The copied data directory has been admitted under a new storage id, which is durable.
    CopyAdmitted,
    /// The outcome of `reconfigure`.
    ChangeFinished(Result<(), ChangeError>),
}

/// A snapshot arriving from the leader.
#[derive(Debug)]
pub enum Transfer {
    Begin,
    Chunk(Bytes),
    /// Save it, put it in place of the applied state, and report with `handle_installed`.
    End(Checkpoint),
    Abandoned,
}

/// The applied state, in pieces of at most a few megabytes.
pub type SnapshotChunks = Box<dyn Iterator<Item = Vec<u8>> + Send>;
