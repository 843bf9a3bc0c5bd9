//! Sixty-four nodes and their bytes: the unit of allocation, and of copying during a snapshot.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};

use super::sparse::Sparse;
use crate::meta::{Lifetime, Meta};

const SLOTS: usize = Sparse::<Extra>::SLOTS;

/// A longer name and value get an allocation of their own, which copies of the page share.
const INLINE_BYTES_MAX: usize = 512;

/// Where a node is stored. Ids are reused, and differ between members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(NonZeroU32);

impl NodeId {
    pub const ROOT: Self = Self(NonZeroU32::MIN);
    pub const MAX: Self = Self(NonZeroU32::MAX);

    pub fn next(self) -> Self {
        Self(self.0.checked_add(1).expect("four billion nodes do not fit in memory"))
    }

    pub fn page(self) -> usize {
        self.0.get() as usize / SLOTS
    }

    pub fn slot(self) -> usize {
        self.0.get() as usize % SLOTS
    }
}

/// What every node has.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Node {
    pub czxid: i64,
    pub ctime: i64,
    pub acl: u32,
    pub parent: Option<NodeId>,
    pub previous: Option<NodeId>,
    pub next: Option<NodeId>,
    offset: u16,
    name_len: u16,
    data_len: u16,
    form: Form,
}

const _: () = assert!(size_of::<Node>() == 40);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Form {
    /// The slot still owns its former bytes, for the next node to overwrite.
    #[default]
    Vacant,
    Inline,
    InlineNull,
    Large,
}

impl Node {
    fn inline_len(&self) -> usize {
        usize::from(self.name_len) + usize::from(self.data_len)
    }
}

/// The last change of a node's value. Large trees are mostly queues and logs, which have none.
#[derive(Clone, Copy, Default)]
struct Edit {
    mzxid: i64,
    mtime: i64,
    version: i32,
}

/// What a persistent leaf with its first ACL and a small value does without.
#[derive(Clone, Default)]
pub struct Extra {
    pub lifetime: Lifetime,
    pub pzxid: i64,
    pub aversion: i32,
    pub children_created: i32,
    pub children: u32,
    pub child_name_bytes: usize,
    pub first_child: Option<NodeId>,
    pub last_child: Option<NodeId>,
    /// The children's names as clients receive them, once a reader has asked.
    pub listing: Option<Arc<OnceLock<Box<[u8]>>>>,
    large: Option<Arc<Large>>,
}

struct Large {
    bytes: Box<[u8]>,
    name_len: usize,
    null: bool,
}

/// The fields stay in this order, so that a lookup finds the first three beside the page's count
/// of owners.
#[derive(Clone)]
#[repr(C)]
pub struct Page {
    /// Each small node's name, then its value. There are gaps until the next repacking.
    bytes: Vec<u8>,
    edits: Sparse<Edit>,
    extras: Sparse<Extra>,
    live_bytes: usize,
    vacant: usize,
    pub nodes: [Node; SLOTS],
}

impl Page {
    pub fn new() -> Self {
        Self {
            nodes: [Node::default(); SLOTS],
            bytes: Vec::new(),
            edits: Sparse::EMPTY,
            extras: Sparse::EMPTY,
            live_bytes: 0,
            vacant: SLOTS,
        }
    }

    /// The name and the value.
    #[inline]
    pub fn body(&self, slot: usize) -> (&[u8], Option<&[u8]>) {
        let node = &self.nodes[slot];
        if node.form == Form::Large {
            let large = self.extra(slot).and_then(|extra| extra.large.as_ref());
            let large = large.expect("a large node has its allocation");
            let (name, data) = large.bytes.split_at(large.name_len);
            return (name, (!large.null).then_some(data));
        }
        let bytes = &self.bytes[node.offset.into()..][..node.inline_len()];
        let (name, data) = bytes.split_at(node.name_len.into());
        (name, (node.form == Form::Inline).then_some(data))
    }

    #[inline]
    pub fn meta(&self, slot: usize) -> Meta {
        let Node { czxid, ctime, .. } = self.nodes[slot];
        let mut meta = Meta::new(czxid, ctime, Lifetime::Persistent);
        if let Some(&Edit { mzxid, mtime, version }) = self.edits.get(slot) {
            meta = Meta { mzxid, mtime, version, ..meta };
        }
        if let Some(&Extra { lifetime, pzxid, aversion, children_created, .. }) = self.extra(slot) {
            meta = Meta { lifetime, pzxid, aversion, children_created, ..meta };
        }
        meta
    }

    /// Reads both ends of the node, which may lie in two cache lines.
    #[inline]
    pub fn touch_node(&self, slot: usize) {
        black_box((self.nodes[slot].czxid, self.nodes[slot].form, self.vacant));
    }

    #[inline]
    pub fn touch_edit(&self, slot: usize) {
        if let Some(edit) = self.edits.get(slot) {
            black_box((edit.mzxid, edit.version));
        }
    }

    pub fn set_meta(&mut self, slot: usize, meta: &Meta) {
        let &Meta { czxid, mzxid, ctime, mtime, version, .. } = meta;
        (self.nodes[slot].czxid, self.nodes[slot].ctime) = (czxid, ctime);

        if (mzxid, mtime, version) == (czxid, ctime, 0) {
            self.edits.remove(slot);
        } else {
            *self.edits.get_or_insert(slot, Edit::default) = Edit { mzxid, mtime, version };
        }

        let rare = (meta.lifetime, meta.pzxid, meta.aversion, meta.children_created);
        if rare != (Lifetime::Persistent, czxid, 0, 0) || self.extra(slot).is_some() {
            let extra = self.extra_mut(slot);
            (extra.lifetime, extra.pzxid, extra.aversion, extra.children_created) = rare;
        }
    }

    #[inline]
    pub fn extra(&self, slot: usize) -> Option<&Extra> {
        self.extras.get(slot)
    }

    pub fn extra_mut(&mut self, slot: usize) -> &mut Extra {
        let pzxid = self.nodes[slot].czxid;
        self.extras.get_or_insert(slot, || Extra { pzxid, ..Extra::default() })
    }

    /// Sets the name and the value, and so occupies the slot if it was vacant.
    pub fn store(&mut self, slot: usize, name: &[u8], data: Option<&[u8]>) {
        let value = data.unwrap_or_default();
        let len = name.len() + value.len();
        let (was, room) = (self.nodes[slot].form, self.nodes[slot].inline_len());
        self.discard_body(slot);

        if len > INLINE_BYTES_MAX {
            let bytes = [name, value].concat().into();
            let large = Large { bytes, name_len: name.len(), null: data.is_none() };
            self.extra_mut(slot).large = Some(Arc::new(large));
            let node = &mut self.nodes[slot];
            (node.form, node.name_len, node.data_len) = (Form::Large, 0, 0);
        } else {
            if len > room {
                self.nodes[slot].offset = self.claim_bytes(len, was == Form::Vacant);
            }
            let node = &mut self.nodes[slot];
            let (name_room, value_room) =
                self.bytes[node.offset.into()..][..len].split_at_mut(name.len());
            name_room.copy_from_slice(name);
            value_room.copy_from_slice(value);
            node.form = if data.is_some() { Form::Inline } else { Form::InlineNull };
            (node.name_len, node.data_len) = (name.len() as u16, value.len() as u16);
            self.live_bytes += len;
        }
        self.vacant -= 1;

        if self.vacant == 0 {
            self.trim(self.live_bytes / 4);
        }
    }

    pub fn vacate(&mut self, slot: usize) {
        self.discard_body(slot);
        self.edits.remove(slot);
        self.extras.remove(slot);
        self.trim(self.live_bytes);
    }

    fn discard_body(&mut self, slot: usize) {
        match std::mem::take(&mut self.nodes[slot].form) {
            Form::Vacant => return,
            Form::Inline | Form::InlineNull => self.live_bytes -= self.nodes[slot].inline_len(),
            Form::Large => self.extra_mut(slot).large = None,
        }
        self.vacant += 1;
    }

    /// Returns the offset of `len` more bytes.
    fn claim_bytes(&mut self, len: usize, new_node: bool) -> u16 {
        if self.bytes.capacity() - self.bytes.len() < len {
            // Neighbours tend to be alike, and a page that has been rewritten will be again.
            let for_neighbours = if new_node { (self.vacant - 1) * len } else { 0 };
            let rewritten = self.bytes.len() > self.live_bytes;
            let for_rewrites = if rewritten { self.live_bytes / 8 } else { 0 };
            self.repack(len + for_neighbours.max(for_rewrites));
        }
        let offset = self.bytes.len();
        self.bytes.resize(offset + len, 0);
        u16::try_from(offset).expect("a page holds little more than 64 inline bodies")
    }

    fn trim(&mut self, waste_max: usize) {
        if self.bytes.capacity() - self.live_bytes > waste_max + INLINE_BYTES_MAX {
            self.repack(0);
        }
    }

    fn repack(&mut self, spare: usize) {
        let mut bytes = Vec::with_capacity(self.live_bytes + spare);
        for node in &mut self.nodes {
            if node.form == Form::Vacant {
                (node.name_len, node.data_len) = (0, 0);
            }
            let offset = bytes.len() as u16;
            bytes.extend_from_slice(&self.bytes[node.offset.into()..][..node.inline_len()]);
            node.offset = offset;
        }
        self.bytes = bytes;
    }
}
