//! The nodes as they will be once every prepared transaction is applied.

use std::collections::{BTreeSet, VecDeque};

use hashbrown::HashTable;
use zabra_zab::Zxid;

use crate::storage::NodeRef;
use crate::{Meta, SharedAcl, Tree};

/// Entries keep their path's buffer for the next use, unless it is larger than this.
const RETAINED_PATH_BYTES_MAX: usize = 256;

/// An idle overlay frees its entries if a burst has left it with more than this.
const RETAINED_ENTRIES_MAX: usize = 1 << 15;

/// All that deciding on a write needs to know about a node.
#[derive(Clone)]
pub struct State {
    pub meta: Meta,
    pub children: u32,
    pub data_len: usize,
    pub acl: SharedAcl,
}

impl State {
    fn of(tree: &Tree, node: NodeRef<'_>) -> Self {
        let acl = tree.acls.get(node.acl()).clone();
        Self { meta: node.meta(), children: node.child_count(), data_len: node.data_len(), acl }
    }
}

#[derive(Default)]
pub struct Overlay {
    entries: Vec<Entry>,
    vacated: Vec<u32>,
    /// The entries in use, by path.
    index: HashTable<u32>,
    /// The entries that are ephemeral nodes, by session.
    ephemerals: BTreeSet<(i64, u32)>,
    /// Each write to an entry, oldest first.
    writes: VecDeque<(Zxid, u32)>,
    /// What the open transaction's writes replaced.
    undo: Vec<Option<State>>,
}

#[derive(Default)]
struct Entry {
    path: String,
    hash: u64,
    /// `None` for a node that will have been deleted.
    state: Option<State>,
    /// Once none is left, the tree says the same as the entry.
    writes: u32,
}

impl Overlay {
    pub fn get(&self, tree: &Tree, path: &str) -> Option<State> {
        match self.find(tree.hasher.hash_one(path), path) {
            Some(slot) => self.entries[slot as usize].state.clone(),
            None => tree.nodes.find(path).map(|node| State::of(tree, node)),
        }
    }

    pub fn set(&mut self, tree: &Tree, zxid: Zxid, path: &str, state: Option<State>) {
        let hash = tree.hasher.hash_one(path);
        let slot = self.find(hash, path).unwrap_or_else(|| self.add(hash, path));
        self.entries[slot as usize].writes += 1;
        self.writes.push_back((zxid, slot));
        let replaced = self.replace(slot, state);
        self.undo.push(replaced);
    }

    /// The paths of the ephemerals that `session` will have.
    pub fn ephemerals(&self, tree: &Tree, session: i64) -> Vec<String> {
        let slots = self.ephemerals.range((session, 0)..=(session, u32::MAX));
        let prepared = slots.map(|&(_, slot)| self.entries[slot as usize].path.clone());
        let untouched = |path: &String| self.find(tree.hasher.hash_one(&**path), path).is_none();
        tree.ephemerals(session).filter(untouched).chain(prepared).collect()
    }

    /// Keeps the writes since the last call.
    pub fn commit(&mut self) {
        self.undo.clear();
    }

    /// Takes back the writes since the last [`Self::commit`].
    pub fn roll_back(&mut self) {
        while let Some(replaced) = self.undo.pop() {
            let (_, slot) = self.writes.pop_back().expect("each undo record has its write");
            self.replace(slot, replaced);
            self.forget_write(slot);
        }
    }

    pub fn retire(&mut self, applied: Zxid) {
        while let Some((_, slot)) = self.writes.pop_front_if(|(zxid, _)| *zxid <= applied) {
            self.forget_write(slot);
        }
        if self.writes.is_empty() && self.entries.len() > RETAINED_ENTRIES_MAX {
            *self = Self::default();
        }
    }

    fn find(&self, hash: u64, path: &str) -> Option<u32> {
        self.index.find(hash, |&slot| self.entries[slot as usize].path == path).copied()
    }

    fn add(&mut self, hash: u64, path: &str) -> u32 {
        let slot = self.vacated.pop().unwrap_or_else(|| {
            self.entries.push(Entry::default());
            self.entries.len() as u32 - 1
        });
        let entry = &mut self.entries[slot as usize];
        entry.path.push_str(path);
        entry.hash = hash;
        self.index.insert_unique(hash, slot, |&slot| self.entries[slot as usize].hash);
        slot
    }

    fn replace(&mut self, slot: u32, state: Option<State>) -> Option<State> {
        let session = |state: &Option<State>| state.as_ref()?.meta.lifetime.session();
        let entry = &mut self.entries[slot as usize];
        if let Some(session) = session(&entry.state) {
            self.ephemerals.remove(&(session, slot));
        }
        if let Some(session) = session(&state) {
            self.ephemerals.insert((session, slot));
        }
        std::mem::replace(&mut entry.state, state)
    }

    fn forget_write(&mut self, slot: u32) {
        let entry = &mut self.entries[slot as usize];
        entry.writes -= 1;
        if entry.writes > 0 {
            return;
        }
        let indexed = self.index.find_entry(entry.hash, |&at| at == slot);
        indexed.expect("an entry in use is indexed").remove();
        entry.path.clear();
        entry.path.shrink_to(RETAINED_PATH_BYTES_MAX);
        self.replace(slot, None);
        self.vacated.push(slot);
    }
}
