//! The digest of the whole tree, which Apache logs with each transaction from release 3.6.

use zabra_tree::{Frozen, StoredNode};
use zabra_wire::{Put, path};

use crate::owner;

pub const VERSION: i32 = 2;

/// How the tree that was read compares with the digest in the last transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DigestCheck {
    Matches,
    Differs,
    NotLogged,
}

pub fn check(tree: &Frozen, logged: Option<i64>) -> DigestCheck {
    match logged {
        Some(logged) if logged == tree_digest(tree) => DigestCheck::Matches,
        Some(_) => DigestCheck::Differs,
        None => DigestCheck::NotLogged,
    }
}

pub fn tree_digest(tree: &Frozen) -> i64 {
    let mut buffer = Vec::new();
    let counted = tree.nodes().filter(|node| !node.path.starts_with("/zookeeper/"));
    counted.fold(0, |sum, node| sum.wrapping_add(of_node(&mut buffer, &node).into()))
}

fn of_node(buffer: &mut Vec<u8>, StoredNode { path, data, meta, .. }: &StoredNode<'_>) -> u32 {
    buffer.clear();
    if path != path::ROOT {
        buffer.extend_from_slice(path.as_bytes());
    }
    buffer.extend_from_slice(data.unwrap_or_default());
    for field in [meta.czxid, meta.mzxid, meta.pzxid, meta.ctime, meta.mtime] {
        buffer.put_i64(field);
    }
    for field in [meta.version, meta.children_created, meta.aversion] {
        buffer.put_i32(field);
    }
    buffer.put_i64(owner::of(meta.lifetime));
    crc32fast::hash(buffer)
}
