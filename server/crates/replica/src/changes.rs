//! The changes to nodes in one round of applying, which every worker with watches reads.

use std::ops::Range;
use std::sync::Arc;

use zabra_tree::SharedAcl;
use zabra_wire::{EventType, WatchEvent};
use zabra_zab::Zxid;

/// Most changes fire no watch, so recording one allocates nothing and rarely touches a count of
/// owners.
#[derive(Default)]
pub(crate) struct Changes {
    records: Vec<Record>,
    paths: String,
    /// Neighbouring records with the same ACL share an entry.
    acls: Vec<SharedAcl>,
}

struct Record {
    kind: EventType,
    path: Range<usize>,
    acl: usize,
    zxid: Zxid,
}

impl Changes {
    /// Returns the change's position.
    #[inline]
    pub fn push(&mut self, event: WatchEvent<'_>, acl: &SharedAcl, zxid: Zxid) -> usize {
        if !self.acls.last().is_some_and(|last| Arc::ptr_eq(last, acl)) {
            self.acls.push(acl.clone());
        }
        // A parent's event follows its child's, and so finds its path there already.
        let previous = self.records.last().map(|record| record.path.start);
        let shared = previous.filter(|&start| self.paths[start..].starts_with(event.path));
        let start = shared.unwrap_or_else(|| {
            self.paths.push_str(event.path);
            self.paths.len() - event.path.len()
        });
        let path = start..start + event.path.len();
        self.records.push(Record { kind: event.kind, path, acl: self.acls.len() - 1, zxid });
        self.records.len() - 1
    }

    pub fn get(&self, position: usize) -> (WatchEvent<'_>, &SharedAcl, Zxid) {
        let Record { kind, ref path, acl, zxid } = self.records[position];
        (WatchEvent { kind, path: &self.paths[path.clone()] }, &self.acls[acl], zxid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_returns_as_it_was_and_a_parent_takes_no_room() {
        let acls: [SharedAcl; 2] = [Arc::new([]), Arc::new([])];
        let paths = ["/a/é", "/a", "/a/b", "/", "/c"];
        let event = |n: usize| WatchEvent { kind: EventType::Deleted, path: paths[n] };
        let acl = |n: usize| &acls[n / 2 % 2];
        let mut changes = Changes::default();
        for n in 0..paths.len() {
            assert_eq!(changes.push(event(n), acl(n), Zxid(n as u64)), n);
        }
        for n in 0..paths.len() {
            let (found, found_acl, zxid) = changes.get(n);
            assert_eq!((found, zxid), (event(n), Zxid(n as u64)));
            assert!(Arc::ptr_eq(found_acl, acl(n)));
        }
        assert_eq!(changes.paths, "/a/é/a/b/c");
    }
}
