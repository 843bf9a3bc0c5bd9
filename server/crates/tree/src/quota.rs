//! Counting and judging the usage of quotas. As in Apache, only the nearest quota above a node
//! counts it.

use std::io::Write;
use std::ops::{Add, Neg};

use zabra_wire::path;
use zabra_wire::quota::{BYTES, COUNT, HARD_BYTES, HARD_COUNT, LIMITS, ROOT, STATS, field};

use crate::Tree;
use crate::storage::{NodeId, NodeRef};

/// An amount of nodes and of their data, or a change in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub count: i64,
    pub bytes: i64,
}

impl Usage {
    pub fn node(data_len: usize) -> Self {
        Self { count: 1, bytes: data_len as i64 }
    }

    pub fn rewrite(old_len: usize, new_len: usize) -> Self {
        Self { count: 0, bytes: new_len as i64 - old_len as i64 }
    }

    fn read(node: NodeRef<'_>, count_key: &str, bytes_key: &str) -> Self {
        let text = str::from_utf8(node.data().unwrap_or_default()).unwrap_or_default();
        Self { count: field(text, count_key), bytes: field(text, bytes_key) }
    }
}

// Clients can write any number into these nodes, so the arithmetic must not overflow.
impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}

impl Neg for Usage {
    type Output = Self;

    fn neg(self) -> Self {
        Self { count: self.count.saturating_neg(), bytes: self.bytes.saturating_neg() }
    }
}

/// The quota that counts some node.
pub struct Governing<'a, 'p> {
    /// The root of the limited subtree.
    pub path: &'p str,
    pub stats: NodeRef<'a>,
    limits: NodeRef<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excess {
    /// This write is the one that crosses a soft limit.
    Soft,
    Hard,
}

impl Governing<'_, '_> {
    pub fn usage(&self) -> Usage {
        Usage::read(self.stats, COUNT, BYTES)
    }

    pub fn excess(&self, usage: Usage, change: Usage) -> Option<Excess> {
        let soft = Usage::read(self.limits, COUNT, BYTES);
        let hard = Usage::read(self.limits, HARD_COUNT, HARD_BYTES);
        let judge = |of: fn(Usage) -> i64| {
            let (before, after) = (of(usage), of(usage + change));
            if before != after && (0..after).contains(&of(hard)) {
                return Some(Excess::Hard);
            }
            (before.max(0)..after).contains(&of(soft)).then_some(Excess::Soft)
        };
        judge(|usage| usage.count).max(judge(|usage| usage.bytes))
    }
}

impl Tree {
    #[inline]
    pub(crate) fn governing_quota<'p>(&self, path: &'p str) -> Option<Governing<'_, 'p>> {
        let mut mirror = self.nodes.get(self.quota_root);
        let (mut nearest, mut end) = (None, 0);
        if mirror.child_count() == 0 {
            return None;
        }
        for name in path.split('/').skip(1) {
            let Some(below) = self.nodes.child(mirror.id, name.as_bytes()) else { break };
            (mirror, end) = (below, end + 1 + name.len());
            if let Some(limits) = self.nodes.child(mirror.id, LIMITS.as_bytes()) {
                nearest = Some((mirror.id, limits, end));
            }
        }
        let (mirror, limits, end) = nearest?;
        let stats = self.nodes.child(mirror, STATS.as_bytes())?;
        Some(Governing { path: path.get(..end)?, stats, limits })
    }

    /// Records a change to the node at `path` under its quota, if it has one.
    #[inline]
    pub(crate) fn count_usage(&mut self, path: &str, change: Usage) {
        if change != Usage::default()
            && let Some(quota) = self.governing_quota(path)
        {
            self.write_usage(quota.stats.id, quota.usage() + change);
        }
    }

    /// If the node `id` at `path` holds a quota's usage, counts that afresh.
    #[inline]
    pub(crate) fn recount_usage(&mut self, id: NodeId, path: &str) {
        if let Some((limited, STATS)) = path.strip_prefix(ROOT).and_then(path::split)
            && limited != path::ROOT
        {
            let nodes = self.nodes.find(limited).into_iter().flat_map(NodeRef::subtree);
            let usages = nodes.map(|(node, _)| Usage::node(node.data_len()));
            self.write_usage(id, usages.fold(Usage::default(), Usage::add));
        }
    }

    /// Leaves the Stat alone and fires no watch, as Apache does.
    fn write_usage(&mut self, stats: NodeId, Usage { count, bytes }: Usage) {
        let mut text = std::io::Cursor::new([0; 64]);
        write!(text, "count={count},bytes={bytes}").expect("two numbers fit");
        self.nodes.set_data(stats, STATS, Some(&text.get_ref()[..text.position() as usize]));
    }
}
