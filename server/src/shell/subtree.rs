//! Reads a whole subtree in few round trips.

use std::ops::Range;

use anyhow::{Context, Result, anyhow};
use zabra_client::{Client, Outcome};
use zabra_wire::{ErrorCode, Op, path};

pub const BATCH_NODES: usize = 1000;

/// Keeps a request well under the servers' limit, however long its paths.
const BATCH_BYTES: usize = 128 << 10;

/// Nodes level by level, so that each comes after its parent. The first is the root.
///
/// This is not a snapshot: a node that changes during the walk may be in either state.
pub struct Subtree {
    pub nodes: Vec<Node>,
}

pub struct Node {
    pub path: String,
    pub depth: usize,
    /// Places in [`Subtree::nodes`], sorted by name.
    pub children: Range<usize>,
    /// Its ACL hid its children.
    pub denied: bool,
}

impl Node {
    fn new(path: String, depth: usize) -> Self {
        Self { path, depth, children: 0..0, denied: false }
    }

    pub fn name(&self) -> &str {
        path::split(&self.path).map_or(&self.path, |(_, name)| name)
    }
}

impl Subtree {
    pub async fn read(client: &Client, root: &str, max_depth: Option<usize>) -> Result<Self> {
        let (mut nodes, mut next) = (vec![Node::new(root.to_owned(), 0)], 0);
        loop {
            let unread = nodes[next..].iter().take_while(|node| Some(node.depth) != max_depth);
            let batch: Vec<_> =
                batch(unread, BATCH_NODES).map(|path| Op::GetChildren { path }).collect();
            if batch.is_empty() {
                return Ok(Self { nodes });
            }
            for listing in client.multi_read(&batch).await.with_context(|| root.to_owned())? {
                match listing {
                    Ok(Outcome::Children(names)) => adopt(&mut nodes, next, names),
                    Err(ErrorCode::NoNode) if next > 0 => {}
                    Err(ErrorCode::NoAuth) => nodes[next].denied = true,
                    other => {
                        let error = other.err().unwrap_or(ErrorCode::Marshalling);
                        return Err(anyhow!(error).context(nodes[next].path.clone()));
                    }
                }
                next += 1;
            }
        }
    }

    /// Each node followed by all that is below it, with whether it is its parent's last child.
    pub fn depth_first(&self) -> impl Iterator<Item = (&Node, bool)> {
        let mut pending = vec![(0, true)];
        std::iter::from_fn(move || {
            let (place, is_last) = pending.pop()?;
            let node = &self.nodes[place];
            pending.extend(node.children.clone().rev().map(|at| (at, at + 1 == node.children.end)));
            Some((node, is_last))
        })
    }

    /// Fails if an ACL hid part of the subtree.
    pub fn ensure_whole(&self) -> Result<()> {
        let mut denied = self.nodes.iter().filter(|node| node.denied);
        let Some(first) = denied.next() else { return Ok(()) };
        Err(anyhow!(ErrorCode::NoAuth).context(match denied.count() {
            0 => format!("cannot list {}", first.path),
            others => format!("cannot list {} and {others} more", first.path),
        }))
    }
}

fn adopt(nodes: &mut Vec<Node>, parent: usize, mut names: Vec<String>) {
    names.sort_unstable();
    let (path, depth) = (nodes[parent].path.clone(), nodes[parent].depth + 1);
    nodes[parent].children = nodes.len()..nodes.len() + names.len();
    nodes.extend(names.iter().map(|name| Node::new(path::join(&path, name), depth)));
}

/// The paths of as many of the first `nodes` as fit in one request.
pub fn batch<'a>(
    nodes: impl Iterator<Item = &'a Node>,
    limit: usize,
) -> impl Iterator<Item = &'a str> {
    const OP_OVERHEAD: usize = 17;
    nodes.take(limit).scan(0, |bytes, node| {
        let fits = *bytes < BATCH_BYTES;
        *bytes += node.path.len() + OP_OVERHEAD;
        fits.then_some(node.path.as_str())
    })
}
