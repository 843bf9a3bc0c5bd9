//! The nodes that managed users need: the roots of their subtrees, and the quotas on them.

use std::collections::BTreeMap;

use zabra_auth::{Directory, Quota};
use zabra_wire::quota::{self, LIMITS, STATS};
use zabra_wire::{ANY_VERSION, AclList, Create, CreateMode, Op, path};

use super::draft::Draft;
use crate::txn::{self, Txn};

impl Draft<'_> {
    pub fn set_directory(&mut self, former: &Directory, directory: &Directory) {
        txn::put(self.out, &Txn::SetDirectory(Box::new(directory.clone())));

        // In order of path, so that no root is first made as an open parent of another.
        let owned = directory.users.iter().flat_map(|user| {
            user.subtrees.iter().map(move |subtree| (subtree.path.as_str(), user))
        });
        for (root, user) in owned.collect::<BTreeMap<_, _>>() {
            let (mut buffer, acl) = (Vec::new(), user.root_acl());
            let acl = AclList::build(&mut buffer, acl.iter().map(|entry| entry.borrowed()));
            for parent in lineage(root).filter(|&path| path != root) {
                self.ensure(parent, b"", AclList::OPEN);
            }
            self.ensure(root, b"", acl);
        }

        let (before, after) = (quotas(former), quotas(directory));
        for root in before.keys().filter(|root| !after.contains_key(*root)) {
            self.remove_quota(root);
        }
        for (root, &quota) in after.iter().filter(|&(root, quota)| before.get(root) != Some(quota))
        {
            self.set_quota(root, quota);
        }
        self.end_items();
    }

    /// Starts from nothing, since any client may have made these nodes before they were managed.
    fn set_quota(&mut self, root: &str, quota: Quota) {
        self.remove_quota(root);
        let mirror = [quota::ROOT, root].concat();
        for path in lineage(&mirror) {
            if self.node(path).is_some_and(|node| node.meta.lifetime.session().is_some()) {
                self.attempt(Op::Delete { path, version: ANY_VERSION });
            }
            self.ensure(path, b"", AclList::OPEN);
        }
        let limits = quota::limits_text([None, None, quota.nodes, quota.bytes]);
        for (name, data) in [(LIMITS, limits.as_bytes()), (STATS, b"")] {
            self.ensure(&path::join(&mirror, name), data, AclList::OPEN);
        }
    }

    fn remove_quota(&mut self, root: &str) {
        let mirror = [quota::ROOT, root].concat();
        for path in [&path::join(&mirror, LIMITS), &path::join(&mirror, STATS), &mirror] {
            self.attempt(Op::Delete { path, version: ANY_VERSION });
        }
    }

    fn ensure(&mut self, path: &str, data: &[u8], acl: AclList<'_>) {
        self.attempt(Op::Create(Create { acl, ..Create::new(path, data, CreateMode::Persistent) }));
    }

    /// A node that is there already, or gone already, is as wanted. One that cannot be made must
    /// not keep the other users from taking effect.
    fn attempt(&mut self, op: Op<'_>) {
        let _ = self.item(op);
    }
}

fn quotas(directory: &Directory) -> BTreeMap<&str, Quota> {
    let subtrees = directory.users.iter().flat_map(|user| &user.subtrees);
    let limited = subtrees.filter(|subtree| subtree.quota != Quota::default());
    limited.map(|subtree| (subtree.path.as_str(), subtree.quota)).collect()
}

/// Each path from the top down to `path`, without the root.
fn lineage(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').skip(1).map(|(end, _)| &path[..end]).chain([path])
}
