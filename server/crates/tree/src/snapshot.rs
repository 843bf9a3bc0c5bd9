//! Exact copies of the tree, and their stored form.
//!
//! A snapshot is a series of [`Record`]s, encoded like transactions and under the same rules for
//! change. It is cut into chunks between records. The chunks carry no checksum of their own.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;
use zabra_auth::Users;
use zabra_wire::{Acl, Put};

use crate::storage::{NodeId, NodeRef, Pages};
use crate::txn::{self, DecodeError, StoredAcl};
use crate::{Meta, Session, SharedAcl, Tree};

pub(crate) const FORMAT: u32 = 1;

/// A chunk ends with the record that takes it past this.
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) enum Record<'a> {
    Begin {
        format: u32,
        nodes: u64,
    },
    Users(Arc<Users>),
    Session {
        id: i64,
        session: Session,
    },
    /// Comes before the first node that has it. ACLs are numbered from zero as they appear.
    Acl(#[serde(borrow)] StoredAcl<'a>),
    /// Depth first, from the root at depth zero. The parent is the last node one level up.
    Node {
        depth: u32,
        name: &'a str,
        #[serde(borrow, with = "serde_bytes")]
        data: Option<&'a [u8]>,
        acl: u32,
        meta: Meta,
    },
    End,
}

/// The tree as it was at one moment. While this lives, the tree copies a page before changing it.
#[derive(Clone)]
pub struct Frozen {
    pages: Pages,
    node_count: usize,
    acls: Arc<[Option<SharedAcl>]>,
    sessions: Arc<BTreeMap<i64, Session>>,
    users: Arc<Users>,
}

/// A node with all that is stored about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredNode<'a> {
    pub path: String,
    pub data: Option<&'a [u8]>,
    pub acl: &'a SharedAcl,
    pub meta: Meta,
}

impl Tree {
    /// Copies one pointer for every 64 nodes, and the sessions and the table of ACLs.
    pub fn freeze(&self) -> Frozen {
        Frozen {
            pages: self.nodes.pages().clone(),
            node_count: self.node_count(),
            acls: self.acls.freeze(),
            sessions: Arc::new(self.sessions.clone()),
            users: self.users.clone(),
        }
    }

    /// See [`Frozen::digest`], which does not need the tree to stay locked.
    pub fn digest(&self) -> u64 {
        self.freeze().digest()
    }
}

impl Frozen {
    /// The stored form, for a [`crate::Loader`].
    pub fn chunks(&self) -> Chunks {
        Chunks {
            acl_numbers: vec![None; self.acls.len()],
            acls_written: 0,
            next: Next::Begin,
            frozen: self.clone(),
        }
    }

    pub fn node_count(&self) -> usize {
        self.node_count
    }

    /// The managed users.
    pub fn users(&self) -> &Users {
        &self.users
    }

    /// Every node, parents first, starting with `/`.
    pub fn nodes(&self) -> impl Iterator<Item = StoredNode<'_>> {
        let (mut path, mut ends) = (String::new(), Vec::new());
        self.pages.get(NodeId::ROOT).subtree().map(move |(node, depth)| {
            ends.truncate(depth);
            path.truncate(ends.last().copied().unwrap_or(0));
            path.push('/');
            path.push_str(node.name_str());
            ends.push(if depth == 0 { 0 } else { path.len() });
            let (data, acl, meta) = (node.data(), self.acl(node), node.meta());
            StoredNode { path: path.clone(), data, acl, meta }
        })
    }

    /// Every ACL that a node has, each once, and the open one.
    pub fn acls(&self) -> impl Iterator<Item = &SharedAcl> {
        self.acls.iter().flatten()
    }

    /// In order of id.
    pub fn sessions(&self) -> impl ExactSizeIterator<Item = (i64, &Session)> {
        self.sessions.iter().map(|(&id, session)| (id, session))
    }

    /// Equal for equal contents, whatever their history and on any machine. Reads every node.
    pub fn digest(&self) -> u64 {
        let mut buffer = Vec::new();
        let mut sum = fingerprint(&mut buffer, &(&self.sessions, &self.users));
        let acls: Vec<_> = self.acls.iter().map(|acl| fingerprint(&mut buffer, acl)).collect();
        // Of the path to each ancestor. Summing makes the order of siblings irrelevant.
        let mut paths = Vec::new();
        for (node, depth) in self.pages.get(NodeId::ROOT).subtree() {
            paths.truncate(depth);
            let path = fingerprint(&mut buffer, &(paths.last(), node.name_str()));
            paths.push(path);
            let data = node.data().map(serde_bytes::Bytes::new);
            let contents = (path, data, acls[node.acl() as usize], node.meta());
            sum = sum.wrapping_add(fingerprint(&mut buffer, &contents));
        }
        sum
    }

    fn acl(&self, node: NodeRef<'_>) -> &SharedAcl {
        self.acls[node.acl() as usize].as_ref().expect("a node's ACL is in use")
    }
}

/// A chunk of a snapshot without the secrets that suffice to act as a client: the sessions, with
/// their passwords, and the managed users' SASL secrets. The result may be empty.
///
/// The ephemeral nodes stay, and [`crate::Builder::finish`] removes them after loading.
pub fn redact_chunk(mut chunk: &[u8]) -> Result<Vec<u8>, DecodeError> {
    let mut redacted = Vec::with_capacity(chunk.len());
    while !chunk.is_empty() {
        let remainder = chunk;
        match txn::take(&mut chunk)? {
            Record::Session { .. } => {}
            Record::Users(mut users) => {
                Arc::make_mut(&mut users).remove_sasl_secrets();
                txn::put(&mut redacted, &Record::Users(users));
            }
            record @ Record::Begin { .. } => txn::put(&mut redacted, &record),
            // `Chunks` writes the users and the sessions before any of these.
            Record::Acl(_) | Record::Node { .. } | Record::End => {
                redacted.extend_from_slice(remainder);
                break;
            }
        }
    }
    Ok(redacted)
}

fn fingerprint(buffer: &mut Vec<u8>, value: &impl Serialize) -> u64 {
    buffer.clear();
    txn::put(buffer, value);
    let mut hasher = SipHasher13::new();
    hasher.write(buffer);
    hasher.finish()
}

/// A snapshot's stored form, encoded as it is asked for.
pub struct Chunks {
    frozen: Frozen,
    next: Next,
    /// The number in the snapshot of each of the tree's ACLs that has been written.
    acl_numbers: Vec<Option<u32>>,
    acls_written: u32,
}

#[derive(Clone, Copy)]
enum Next {
    Begin,
    Session { from: i64 },
    Node { id: NodeId, depth: usize },
    End,
    Nothing,
}

impl Iterator for Chunks {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        let mut chunk = Vec::new();
        while chunk.len() < CHUNK_BYTES && !matches!(self.next, Next::Nothing) {
            self.next = self.write_next(&mut chunk);
        }
        (!chunk.is_empty()).then_some(chunk)
    }
}

impl Chunks {
    fn write_next(&mut self, out: &mut Vec<u8>) -> Next {
        const ROOT: Next = Next::Node { id: NodeId::ROOT, depth: 0 };
        let frozen = &self.frozen;
        match self.next {
            Next::Begin => {
                txn::put(out, &Record::Begin { format: FORMAT, nodes: frozen.node_count as u64 });
                txn::put(out, &Record::Users(frozen.users.clone()));
                Next::Session { from: i64::MIN }
            }
            Next::Session { from } => {
                let Some((&id, &session)) = frozen.sessions.range(from..).next() else {
                    return ROOT;
                };
                txn::put(out, &Record::Session { id, session });
                id.checked_add(1).map_or(ROOT, |from| Next::Session { from })
            }
            Next::Node { id, depth } => {
                let node = frozen.pages.get(id);
                let acl = *self.acl_numbers[node.acl() as usize].get_or_insert_with(|| {
                    let mut encoded = Vec::new();
                    encoded.put_list(frozen.acl(node).iter().map(Acl::borrowed));
                    txn::put(out, &Record::Acl(StoredAcl::new(&encoded)));
                    self.acls_written += 1;
                    self.acls_written - 1
                });
                let (name, data, meta) = (node.name_str(), node.data(), node.meta());
                txn::put(out, &Record::Node { depth: depth as u32, name, data, acl, meta });
                let next = node.walk_on(depth);
                next.map_or(Next::End, |(node, depth)| Next::Node { id: node.id, depth })
            }
            Next::End => {
                txn::put(out, &Record::End);
                Next::Nothing
            }
            Next::Nothing => Next::Nothing,
        }
    }
}
