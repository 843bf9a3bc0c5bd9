//! The checkers. Each panics with the number of the invariant that it finds broken.

mod ledger;
pub mod model;
pub mod watches;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use zabra_replica::State;
use zabra_tree::Tree;
use zabra_wire::{ANY_VERSION, EventType, Reader};
use zabra_zab::{Epoch, MemberId, Payload, Proposal, Zxid};

pub use self::ledger::Ledger;
use self::model::{Author, Model, Outcome, SessionId, Tag, Write};
use crate::recorder;
use crate::scenario::{Scenario, TTL_MS};

/// The transactions that Apache's fuzzy snapshots have mishandled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SnapshotHazard {
    SessionClose,
    Delete,
    SetAcl,
}

const TAG_MARK: &str = "request#";
const TAG_DIGITS: usize = 8;

/// Text that can be traced to its request, even inside a transaction.
pub fn tag_text(tag: Tag) -> String {
    format!("{TAG_MARK}{tag:0TAG_DIGITS$x}")
}

pub fn tagged_data(tag: Tag, padding_bytes: usize) -> Vec<u8> {
    let mut data = tag_text(tag).into_bytes();
    data.resize(data.len() + padding_bytes, 0);
    data
}

pub fn find_tag(bytes: &[u8]) -> Option<Tag> {
    let mut windows = bytes.windows(TAG_MARK.len() + TAG_DIGITS);
    let digits = windows.find_map(|window| window.strip_prefix(TAG_MARK.as_bytes()))?;
    Tag::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// Follows the committed history, and holds it against what clients asked for and were told.
pub struct Auditor {
    pub ledger: Ledger,
    pub model: Model,
    /// What every member must hold, and the means of telling what a transaction did.
    reference: State,
    /// By tag.
    requests: Vec<(Author, Vec<Write>)>,
    /// The request behind each transaction that carries a tag, and the leader's time for it.
    origins: BTreeMap<Zxid, (Tag, i64)>,
    answered: BTreeSet<Zxid>,
    sessions: BTreeMap<SessionId, Session>,
    delicate: BTreeMap<Zxid, SnapshotHazard>,
    pub expiries: u64,
}

/// When a member wrote to a client, and the latest epoch that it had applied.
#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub at: Duration,
    pub epoch: Epoch,
}

#[derive(Default)]
struct Session {
    /// Requests with lower tags can no longer take effect.
    next_tag: Tag,
    /// Its client has reason to act as the holder of its locks until then.
    trusted_until: Duration,
    expired_at: Option<Duration>,
    closed: bool,
}

impl Auditor {
    pub fn new(scenario: &Scenario) -> Self {
        let reference = scenario.first_state();
        Self {
            ledger: Ledger::new(reference.zxid),
            model: scenario.first_model(),
            reference,
            requests: Vec::new(),
            origins: BTreeMap::new(),
            answered: BTreeSet::new(),
            sessions: BTreeMap::new(),
            delicate: BTreeMap::new(),
            expiries: 0,
        }
    }

    pub fn tree(&self) -> &Tree {
        &self.reference.tree
    }

    /// `member` has asked to store `proposal`. Returns whether it is the first, and so its author.
    pub fn proposed(&mut self, scenario: &Scenario, member: MemberId, proposal: &Proposal) -> bool {
        if self.ledger.is_recovery(member, proposal) {
            let mut former = std::mem::replace(self, Self::new(scenario));
            let kept = former.ledger.rewind(proposal);
            (self.ledger, self.requests) = (former.ledger, former.requests);
            kept.iter().for_each(|proposal| self.commit(proposal));
        }
        self.ledger.proposed(member, proposal)
    }

    pub fn applied(&mut self, member: MemberId, zxid: Zxid, logged: Zxid) {
        for proposal in self.ledger.applied(member, zxid, logged) {
            self.commit(&proposal);
        }
    }

    /// Compares a member's tree with the reference, if the two are at the same zxid.
    pub fn compare(&self, member: MemberId, state: &State) {
        assert!(
            state.zxid != self.reference.zxid || state.tree.digest() == self.tree().digest(),
            "equal trees: member {member} differs at {:?}",
            state.zxid
        );
    }

    fn commit(&mut self, proposal: &Proposal) {
        match &proposal.payload {
            Payload::Membership(membership) => {
                let wildcard = membership.specs().find(|spec| spec.address.is_wildcard());
                assert!(wildcard.is_none(), "clients are given the address {wildcard:?}");
                self.reference.tree.set_config(proposal.zxid, &membership.config_text(), |_| {});
            }
            Payload::Transactions(bytes) => {
                let mut entries = &bytes[..];
                for zxid in proposal.prev.0 + 1..=proposal.zxid.0 {
                    self.commit_entry(Zxid(zxid), &mut entries);
                }
            }
        }
        self.reference.zxid = proposal.zxid;
    }

    fn commit_entry(&mut self, zxid: Zxid, entries: &mut &[u8]) {
        let mut header = Reader::new(entries);
        let (ticket, time_ms) = (header.i64().expect("a ticket"), header.i64().expect("a time"));
        let transaction = header.rest();
        *entries = transaction;
        let (mut changes, mut closed) = (Vec::new(), None);
        let applied =
            self.reference.tree.apply(zxid, time_ms, entries, None, |change| match change {
                zabra_tree::Change::Node { event, path, .. } if path != "/" => {
                    changes.push((event, path.to_owned()));
                }
                zabra_tree::Change::SessionClosed { id } => closed = Some(id),
                _ => {}
            });
        assert!(applied.is_ok(), "equal trees: {zxid:?} cannot be applied: {applied:?}");

        if changes.iter().any(|(event, _)| *event == EventType::Deleted) {
            self.delicate.insert(
                zxid,
                closed.map_or(SnapshotHazard::Delete, |_| SnapshotHazard::SessionClose),
            );
        }
        if let Some(session) = closed {
            self.model.close_session(zxid, session);
            self.end_session(session, ticket == 0);
        } else if let Some(tag) = find_tag(&transaction[..transaction.len() - entries.len()]) {
            self.commit_request(zxid, tag, time_ms);
        } else if let Some((EventType::Deleted, path)) = changes.first() {
            if ticket == 0 {
                self.check_reaping(zxid, path, time_ms);
            }
            // A lone delete has no data to carry a tag. Its reply is checked like any other.
            let delete = Write::Delete { path: path.clone(), version: ANY_VERSION };
            drop(self.model.write(zxid, Author::UNRESTRICTED, &[delete]));
        }
        let predicted = self.model.changes_at(zxid).iter().filter(|c| !c.path.is_empty());
        let mut predicted: Vec<_> = predicted.map(|c| (c.kind, c.path.clone())).collect();
        predicted.sort();
        changes.sort();
        assert_eq!(changes, predicted, "invariant 2: {zxid:?} is not what its request asks for");
    }

    /// The leader removes `path` of its own accord.
    fn check_reaping(&self, zxid: Zxid, path: &str, time_ms: i64) {
        if self.model.is_spent(path, zxid) {
            return mark!("container_removed");
        }
        let ttl = self.model.node(path, zxid).filter(|n| n.mode.is_some_and(|mode| mode.is_ttl()));
        assert!(
            ttl.is_some_and(|node| self.origins[&node.mark.modified].1 + TTL_MS < time_ms),
            "invariant 1: {path} is removed at {zxid:?}, before its time"
        );
        mark!("ttl_node_removed");
    }

    fn commit_request(&mut self, zxid: Zxid, tag: Tag, time_ms: i64) {
        let (author, writes) = &self.requests[tag as usize];
        let session = self.sessions.entry(author.session).or_default();
        assert!(
            tag >= session.next_tag && !session.closed,
            "invariant 3: request {tag} takes effect at {zxid:?}, twice or out of its turn"
        );
        session.next_tag = tag + 1;
        self.origins.insert(zxid, (tag, time_ms));
        let outcome = self.model.write(zxid, *author, writes);
        if outcome.is_ok() && matches!(writes[..], [Write::SetAcl { .. }]) {
            self.delicate.insert(zxid, SnapshotHazard::SetAcl);
        }
    }

    fn end_session(&mut self, id: SessionId, expired: bool) {
        let session = self.sessions.entry(id).or_default();
        session.closed = true;
        session.expired_at = expired.then(recorder::now);
        session.check_trust(id);
        self.expiries += u64::from(expired);
    }

    pub fn is_open(&self, id: SessionId) -> bool {
        self.sessions.get(&id).is_some_and(|session| !session.closed)
    }

    /// The kinds of the delicate transactions that follow `after`, as far as `last`.
    pub fn delicate_kinds(&self, after: Zxid, last: Zxid) -> BTreeSet<SnapshotHazard> {
        let later = self.delicate.range(after.next()..);
        later.take_while(|(zxid, _)| **zxid <= last).map(|(_, kind)| *kind).collect()
    }

    pub fn next_tag(&self) -> Tag {
        self.requests.len() as Tag
    }

    /// A client sends `writes`, whose data is [`Self::next_tag`].
    pub fn requested(&mut self, author: Author, writes: Vec<Write>) {
        self.requests.push((author, writes));
    }

    /// A client is told that its request took `zxid`.
    pub fn answered(&mut self, tag: Tag, zxid: Zxid, outcome: &Outcome) {
        assert!(self.answered.insert(zxid), "invariant 2: two writes were answered with {zxid:?}");
        let (author, writes) = &self.requests[tag as usize];
        let mut excerpt = self.model.excerpt(zxid, writes);
        let predicted = excerpt.write(zxid, *author, writes);
        assert_eq!(*outcome, predicted, "invariant 2: the answer to {writes:?} at {zxid:?}");
        assert!(
            excerpt.changes_at(zxid) == self.model.changes_at(zxid)
                && self.origins.get(&zxid).is_none_or(|(origin, _)| *origin == tag),
            "invariant 1: {writes:?} was answered with {zxid:?}, which holds something else"
        );
    }

    /// A client has its session back. What it sent on earlier connections is settled by now.
    pub fn resumed(&mut self, session: SessionId) {
        self.sessions.entry(session).or_default().next_tag = self.next_tag();
    }

    /// A member without a quorum has granted this session, so nothing of it may take effect.
    pub fn granted_read_only(&mut self, session: SessionId) {
        self.sessions.entry(session).or_default().closed = true;
    }

    /// A client has received something.
    pub fn heard(&mut self, id: SessionId, sent: Sent, timeout: Duration) {
        // A later leader may expire the session one timeout after taking office, if it hears
        // nothing. Whether it comes to that in this run is luck.
        let superseded_at = self.ledger.superseded_at(sent.epoch);
        assert!(
            superseded_at.is_none_or(|at| sent.at <= at + timeout / 3),
            "invariant 5: session {id:#x} is {sent:?}, though that epoch ended at {superseded_at:?}"
        );
        let session = self.sessions.entry(id).or_default();
        session.trusted_until = session.trusted_until.max(sent.at + timeout * 2 / 3);
        session.check_trust(id);
    }

    /// A client is told that its session is gone.
    pub fn refused(&self, id: SessionId) {
        assert!(self.sessions[&id].closed, "invariant 1: session {id:#x} was lost");
    }
}

impl Session {
    fn check_trust(&self, id: SessionId) {
        assert!(
            self.expired_at.is_none_or(|at| at >= self.trusted_until),
            "invariant 5: session {id:#x} expired at {:?}, but is trusted until {:?}",
            self.expired_at,
            self.trusted_until
        );
    }
}
