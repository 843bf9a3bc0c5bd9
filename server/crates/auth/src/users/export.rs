//! The managed users as they leave the ensemble: in a backup, and as ACLs for Apache ZooKeeper.

use std::net::Ipv4Addr;

use zabra_wire::{Acl, Id, path, perms, quota};

use super::Users;
use crate::caller::{Login, digest_user};
use crate::generation::{is_entry, is_user_subject};
use crate::{Caller, User};

/// Differs from every revision that the operator computes, so it sends the directory again.
const REDACTED_REVISION: &str = "redacted";
/// Stands for any child that is not the root of a subtree. No znode can have this name.
const ANY_CHILD: &str = ".";
const PERMISSIONS: [i32; 5] =
    [perms::READ, perms::WRITE, perms::CREATE, perms::DELETE, perms::ADMIN];

impl Users {
    /// Removes each credential, since its SASL secret suffices to log in. The user's SASL logins
    /// then fail until the directory is replaced. Digest ids stay: a login needs the password.
    pub fn remove_sasl_secrets(&mut self) {
        for user in self.directory.users.iter_mut().filter(|user| !user.credentials.is_empty()) {
            user.credentials.clear();
            REDACTED_REVISION.clone_into(&mut self.directory.revision);
        }
    }

    /// The root of each subtree, those of deleted users included, and the root of its quota nodes.
    pub fn list_subtree_roots(&self) -> impl Iterator<Item = String> {
        self.fences.keys().flat_map(|root| [root.clone(), [quota::ROOT, root].concat()])
    }

    /// An ACL with which a server that has no managed users grants no more on the node at `path`
    /// than [`Self::permits`] and `deny_anonymous` do with `acl`.
    ///
    /// `child_roots` are its children among [`Self::list_subtree_roots`]. A client that may not
    /// delete all of them loses DELETE on the node, and ADMIN, with which it could regain DELETE.
    pub fn flatten_acl(&self, path: &str, acl: &[Acl], child_roots: &[String]) -> Vec<Acl> {
        let any_child = path::join(path, ANY_CHILD);
        let compute_permissions = |caller: &Caller, acl: &[Acl]| {
            let may_delete_roots =
                child_roots.iter().all(|root| self.reaches(caller, root, perms::DELETE));
            let is_permitted = |&permission: &i32| {
                let is_for_children = permission & (perms::CREATE | perms::DELETE) != 0;
                let target = if is_for_children { &any_child } else { path };
                (may_delete_roots || permission & (perms::DELETE | perms::ADMIN) == 0)
                    && (!self.directory.deny_anonymous || self.knows(caller))
                    && self.permits(caller, target, acl, permission)
            };
            PERMISSIONS.into_iter().filter(is_permitted).sum::<i32>()
        };
        // No ACL can require both a login and an address, so `ip` entries count for no user.
        let mut without_ips = acl.to_vec();
        without_ips.iter_mut().filter(|entry| entry.id.scheme == "ip").for_each(|it| it.perms = 0);
        let anonymous = Caller::anonymous(Ipv4Addr::UNSPECIFIED.into());
        let unmanaged_max = compute_permissions(&anonymous, &[]);
        let world_permissions = compute_permissions(&anonymous, &without_ips);

        let mut flattened = vec![Acl { perms: world_permissions, id: Id::anyone() }];
        let unmanaged = acl.iter().filter(|entry| self.is_unmanaged(&entry.id));
        flattened.extend(unmanaged.map(|it| Acl { perms: it.perms & unmanaged_max, ..it.clone() }));
        for user in &self.directory.users {
            let caller = self.make_caller(user);
            let permissions = compute_permissions(&caller, &without_ips);
            if permissions & !world_permissions != 0 {
                flattened.push(Acl::new(permissions, "sasl", &user.name));
                let logins = caller.logins.iter();
                flattened.extend(logins.map(|it| Acl::new(permissions, it.scheme(), it.id())));
            }
        }
        // An empty ACL would permit everything, so one entry stays even if it permits nothing.
        if flattened.iter().all(|entry| entry.perms == 0) {
            flattened.truncate(1);
        } else {
            flattened.retain(|entry| entry.perms != 0);
        }
        let is_unchanged = flattened.len() == acl.len()
            && flattened.iter().all(|entry| acl.contains(entry))
            && acl.iter().all(|entry| flattened.contains(entry));
        if is_unchanged { acl.to_vec() } else { flattened }
    }

    /// Whether `id` names clients that can log in here, and not everyone or a managed user.
    fn is_unmanaged(&self, id: &Id) -> bool {
        let is_refused = match id.scheme.as_str() {
            "digest" => self.refuses(&Login::Digest { id: id.id.clone() }),
            "x509" => is_user_subject(&id.id),
            _ => false,
        };
        id.scheme != "world" && self.user_named(id).is_none() && !is_refused
    }

    /// A caller with each current password and certificate subject of `user`.
    fn make_caller(&self, user: &User) -> Caller {
        let current = self.digests.iter().filter(|(_, is_current)| **is_current).map(|(id, _)| id);
        let digests = current.filter(|id| digest_user(id) == user.name);
        let mut caller = Caller::anonymous(Ipv4Addr::UNSPECIFIED.into());
        caller.logins.extend(digests.map(|id| Login::Digest { id: id.clone() }));
        let subjects = user.subjects.iter().filter(|entry| !is_entry(entry)).cloned();
        caller.logins.extend(subjects.map(|subject| Login::X509 {
            subject,
            managed: true,
            generation: None,
        }));
        caller
    }
}

#[cfg(test)]
mod tests;
