//! Loading nodes into the processor's cache ahead of their use.
//!
//! Finding a node is a chain of cache misses, which costs several times more than all else in a
//! request. Here each link of the chain is taken for many paths at once, so the misses overlap.

use crate::storage::NodeId;
use crate::txn::{self, Effect, Txn};
use crate::{DecodeError, Tree};

/// Deeper paths are rare, and are left to be found the slow way.
const DEPTH_MAX: usize = 16;

/// A batch of paths. It changes nothing, so any bytes will do for a path.
pub struct Prefetch<'a> {
    /// The node reached so far, and the rest of the path.
    walks: [(NodeId, &'a [u8]); Prefetch::CAPACITY],
    len: usize,
}

impl Default for Prefetch<'_> {
    fn default() -> Self {
        Self { walks: [(NodeId::ROOT, &[]); Prefetch::CAPACITY], len: 0 }
    }
}

impl<'a> Prefetch<'a> {
    const CAPACITY: usize = 64;

    pub fn is_full(&self) -> bool {
        self.len == Self::CAPACITY
    }

    /// Does nothing if the batch is full.
    #[inline]
    pub fn push(&mut self, path: &'a [u8]) {
        if let (Some(walk), [b'/', names @ ..]) = (self.walks.get_mut(self.len), path) {
            *walk = (NodeId::ROOT, names);
            self.len += 1;
        }
    }

    /// Adds the paths of the transaction at the front of `txns`, and moves past it.
    #[inline]
    pub fn push_txn(&mut self, txns: &mut &'a [u8]) -> Result<(), DecodeError> {
        match txn::take(txns)? {
            Txn::Single => self.push_effect(&txn::take(txns)?),
            Txn::Multi | Txn::SetDirectory(_) => {
                while let Some(effect) = txn::take(txns)? {
                    self.push_effect(&effect);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn push_effect(&mut self, effect: &Effect<'a>) {
        match effect {
            Effect::Create { path, .. }
            | Effect::Delete { path }
            | Effect::SetData { path, .. }
            | Effect::SetAcl { path, .. } => self.push(path.as_bytes()),
            Effect::Check => {}
        }
    }

    pub fn run(&mut self, tree: &Tree) {
        // One path has nothing to overlap with.
        let walks @ [_, _, ..] = &mut self.walks[..self.len] else { return };
        for _ in 0..DEPTH_MAX {
            let mut unfinished = false;
            for (node, names) in walks.iter_mut().filter(|(_, names)| !names.is_empty()) {
                let end = names.iter().position(|byte| *byte == b'/').unwrap_or(names.len());
                (*node, *names) = match tree.nodes.likely_child(*node, &names[..end]) {
                    Some(child) => (child, names.get(end + 1..).unwrap_or_default()),
                    None => (*node, &[][..]),
                };
                unfinished |= !names.is_empty();
            }
            if !unfinished {
                break;
            }
        }
        let pages = tree.nodes.pages();
        walks.iter().for_each(|(node, _)| pages.touch_node(*node));
        walks.iter().for_each(|(node, _)| pages.touch_edit(*node));
        walks.iter().for_each(|(node, _)| pages.touch_body(*node));
    }
}
