//! Finding, adding and removing nodes.

use std::sync::{Arc, OnceLock};

use ahash::RandomState;
use hashbrown::hash_table::{Entry, HashTable};

use super::page::{Extra, NodeId};
use super::view::{NodeRef, Pages};
use crate::meta::Meta;

/// The index grows one shard at a time, so that no write waits for all of it to be rehashed.
const SHARDS: usize = 256;

/// Shorter listings are quick to encode afresh, and longer ones are more than clients accept.
const CACHED_LISTING_CHILDREN: std::ops::RangeInclusive<u32> = 16..=100_000;

pub struct Nodes {
    pages: Pages,
    /// Every node but the root, by parent and name.
    index: Box<[HashTable<NodeId>]>,
    hasher: RandomState,
    vacated: Vec<NodeId>,
    never_used: NodeId,
    count: usize,
    body_bytes: usize,
}

impl Nodes {
    /// A root with no children.
    pub fn new(hasher: RandomState, acl: u32) -> Self {
        let mut nodes = Self {
            pages: Pages::default(),
            index: (0..SHARDS).map(|_| HashTable::new()).collect(),
            hasher,
            vacated: Vec::new(),
            never_used: NodeId::ROOT,
            count: 0,
            body_bytes: 0,
        };
        nodes.allocate(b"", Some(b""), acl, &Meta::default());
        nodes
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The length of all names and values.
    pub fn body_bytes(&self) -> usize {
        self.body_bytes
    }

    pub fn pages(&self) -> &Pages {
        &self.pages
    }

    #[inline]
    pub fn get(&self, id: NodeId) -> NodeRef<'_> {
        self.pages.get(id)
    }

    pub fn root(&self) -> NodeRef<'_> {
        self.get(NodeId::ROOT)
    }

    /// Takes any text. As in Apache, the empty path is another name for the root.
    #[inline]
    pub fn find(&self, path: &str) -> Option<NodeRef<'_>> {
        match path.as_bytes() {
            [] | [b'/'] => Some(self.root()),
            [b'/', names @ ..] => names
                .split(|&byte| byte == b'/')
                .try_fold(self.root(), |parent, name| self.child(parent.id, name)),
            _ => None,
        }
    }

    #[inline]
    pub fn child(&self, parent: NodeId, name: &[u8]) -> Option<NodeRef<'_>> {
        let hash = self.hasher.hash_one((parent, name));
        let matches = |&id: &NodeId| self.get(id).is(parent, name);
        self.index[shard(hash)].find(hash, matches).map(|&id| self.get(id))
    }

    /// [`Self::child`] by the index alone, which is wrong about once in a hundred times.
    #[inline]
    pub fn likely_child(&self, parent: NodeId, name: &[u8]) -> Option<NodeId> {
        let hash = self.hasher.hash_one((parent, name));
        self.index[shard(hash)].find(hash, |_| true).copied()
    }

    /// Adds the youngest child of `parent`, which cannot be found by name until it is indexed.
    /// The parent's [`Meta`] is the caller's to update.
    pub fn append(
        &mut self,
        parent: NodeId,
        name: &str,
        data: Option<&[u8]>,
        acl: u32,
        meta: &Meta,
    ) -> NodeId {
        let id = self.allocate(name.as_bytes(), data, acl, meta);

        let family = self.extra_mut(parent);
        let previous = family.last_child.replace(id);
        family.first_child.get_or_insert(id);
        family.children += 1;
        family.child_name_bytes += name.len();
        forget_listing(family);
        if let Some(previous) = previous {
            self.pages.page_mut(previous).nodes[previous.slot()].next = Some(id);
        }
        let node = &mut self.pages.page_mut(id).nodes[id.slot()];
        (node.parent, node.previous, node.next) = (Some(parent), previous, None);
        id
    }

    /// The name must not be taken.
    pub fn index(&mut self, id: NodeId) {
        let hash_of = |&id: &NodeId| self.pages.get(id).hash(&self.hasher);
        let hash = hash_of(&id);
        let table = &mut self.index[shard(hash)];
        if table.len() == table.capacity() {
            *table = with_room_to_double(table, &self.pages, hash_of);
        }
        table.insert_unique(hash, id, hash_of);
    }

    /// Indexes every node, or returns one whose name is taken. Filling one shard after another
    /// stays in the cache, and so is several times quicker than [`Self::index`].
    pub fn index_all(&mut self) -> Result<(), NodeId> {
        let mut by_shard = vec![Vec::new(); SHARDS];
        for (node, _) in self.root().subtree().skip(1) {
            let hash = node.hash(&self.hasher);
            by_shard[shard(hash)].push((hash, node.id));
        }
        let pages = &self.pages;
        for (table, entries) in self.index.iter_mut().zip(by_shard) {
            *table = HashTable::with_capacity(entries.len());
            for (hash, id) in entries {
                let node = pages.get(id);
                let twin = |&other: &NodeId| {
                    node.node().parent.is_some_and(|at| pages.get(other).is(at, node.name()))
                };
                match table.entry(hash, twin, |&id| pages.get(id).hash(&self.hasher)) {
                    Entry::Vacant(entry) => drop(entry.insert(id)),
                    Entry::Occupied(_) => return Err(id),
                }
            }
        }
        Ok(())
    }

    /// Removes a childless node other than the root.
    pub fn remove(&mut self, id: NodeId) {
        let leaf = self.get(id);
        assert_eq!(leaf.child_count(), 0);
        let (node, hash) = (*leaf.node(), leaf.hash(&self.hasher));
        let name_len = leaf.name().len();
        self.body_bytes -= name_len + leaf.data_len();
        self.count -= 1;

        let entry = self.index[shard(hash)].find_entry(hash, |&at| at == id);
        entry.expect("every node but the root is indexed").remove();

        let family = self.extra_mut(node.parent.expect("every node but the root has a parent"));
        family.children -= 1;
        family.child_name_bytes -= name_len;
        forget_listing(family);
        if node.previous.is_none() {
            family.first_child = node.next;
        }
        match node.next {
            None => family.last_child = node.previous,
            Some(next) => self.pages.page_mut(next).nodes[next.slot()].previous = node.previous,
        }
        if let Some(previous) = node.previous {
            self.pages.page_mut(previous).nodes[previous.slot()].next = node.next;
        }

        self.pages.page_mut(id).vacate(id.slot());
        self.vacated.push(id);
    }

    /// `name` must be the node's own: it is stored again, next to the value.
    pub fn set_data(&mut self, id: NodeId, name: &str, data: Option<&[u8]>) {
        self.body_bytes -= self.get(id).data_len();
        self.body_bytes += data.map_or(0, <[u8]>::len);
        self.pages.page_mut(id).store(id.slot(), name.as_bytes(), data);
    }

    pub fn set_meta(&mut self, id: NodeId, meta: &Meta) {
        self.pages.page_mut(id).set_meta(id.slot(), meta);
    }

    pub fn set_acl(&mut self, id: NodeId, acl: u32) {
        self.pages.page_mut(id).nodes[id.slot()].acl = acl;
    }

    fn allocate(&mut self, name: &[u8], data: Option<&[u8]>, acl: u32, meta: &Meta) -> NodeId {
        let id = self.vacated.pop().unwrap_or_else(|| {
            let id = self.never_used;
            self.never_used = id.next();
            id
        });
        if id.page() == self.pages.0.len() {
            self.pages.add_page();
        }
        let page = self.pages.page_mut(id);
        page.nodes[id.slot()].acl = acl;
        page.set_meta(id.slot(), meta);
        page.store(id.slot(), name, data);
        self.count += 1;
        self.body_bytes += name.len() + data.map_or(0, <[u8]>::len);
        id
    }

    fn extra_mut(&mut self, id: NodeId) -> &mut Extra {
        self.pages.page_mut(id).extra_mut(id.slot())
    }
}

impl NodeRef<'_> {
    /// The hash under which [`Nodes::child`] looks for it.
    fn hash(self, hasher: &RandomState) -> u64 {
        hasher.hash_one((self.node().parent.expect("the root is not indexed"), self.name()))
    }

    #[inline]
    fn is(self, parent: NodeId, name: &[u8]) -> bool {
        self.node().parent == Some(parent) && self.name() == name
    }

    /// The length of what [`Self::write_listing`] appends.
    pub fn listing_len(self) -> usize {
        let lengths = size_of::<u32>() * (1 + self.child_count() as usize);
        lengths + self.extra().map_or(0, |extra| extra.child_name_bytes)
    }

    /// Appends the children's names as a vector of strings in the client protocol.
    pub fn write_listing(self, out: &mut Vec<u8>) {
        let encode = |out: &mut Vec<u8>| {
            out.extend_from_slice(&self.child_count().to_be_bytes());
            for name in self.children().map(NodeRef::name) {
                out.extend_from_slice(&(name.len() as u32).to_be_bytes());
                out.extend_from_slice(name);
            }
        };
        let Some(cache) = self.extra().and_then(|extra| extra.listing.as_ref()) else {
            return encode(out);
        };
        out.extend_from_slice(cache.get_or_init(|| {
            let mut listing = Vec::with_capacity(self.listing_len());
            encode(&mut listing);
            listing.into()
        }));
    }
}

fn forget_listing(family: &mut Extra) {
    if !CACHED_LISTING_CHILDREN.contains(&family.children) {
        family.listing = None;
    } else if family.listing.as_ref().is_none_or(|cache| cache.get().is_some()) {
        family.listing = Some(Arc::new(OnceLock::new()));
    }
}

/// Nodes do not keep their hash, so a table that grows reads every name, at three cache misses
/// each. Left to itself it would wait for them one by one; in batches they overlap.
fn with_room_to_double(
    full: &HashTable<NodeId>,
    pages: &Pages,
    hash_of: impl Fn(&NodeId) -> u64,
) -> HashTable<NodeId> {
    let mut table = HashTable::with_capacity(2 * full.len());
    for batch in Vec::from_iter(full.iter().copied()).chunks(64) {
        batch.iter().for_each(|&id| pages.touch_node(id));
        batch.iter().for_each(|&id| pages.touch_name(id));
        for &id in batch {
            table.insert_unique(hash_of(&id), id, &hash_of);
        }
    }
    table
}

/// From the middle of the hash, since a table takes its buckets from the bottom and its tags from
/// the top.
fn shard(hash: u64) -> usize {
    (hash >> 32) as usize % SHARDS
}
