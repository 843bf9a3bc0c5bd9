//! The permission check, and the form of the [`Directory`] that it consults.

mod export;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use zabra_wire::{Acl, Id, path, perms, quota};

use crate::acl::Network;
use crate::caller::{Login, Privilege, digest_user};
use crate::generation::is_accepted;
use crate::{Caller, Credential, Directory, Grant};

/// The managed users, with what must be remembered of earlier ones. It is replicated state: every
/// member that has applied the same directories holds the same value.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Users {
    directory: Directory,
    /// The position of each user in the directory.
    positions: BTreeMap<String, usize>,
    /// The user that each certificate subject logs in as.
    subjects: BTreeMap<String, String>,
    /// Every digest id that a user has had, and whether it still logs in. ACLs may embed them.
    digests: BTreeMap<String, bool>,
    /// Subtrees by path. One whose owner was deleted stays, or its open nodes would become public.
    fences: BTreeMap<String, Fence>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Fence {
    owner: String,
    grants: Vec<Grant>,
}

impl Users {
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    pub fn replace(&mut self, directory: Directory) {
        let users = &directory.users;
        self.positions = users.iter().enumerate().map(|(i, user)| (user.name.clone(), i)).collect();
        self.subjects.clear();
        self.digests.values_mut().for_each(|current| *current = false);
        self.fences.retain(|path, fence| {
            let mut claims = users.iter().flat_map(|user| &user.subtrees);
            !self.positions.contains_key(&fence.owner)
                && !claims.any(|claim| path::is_within(path, &claim.path))
        });
        for user in users {
            self.subjects.extend(user.subjects.iter().map(|s| (s.clone(), user.name.clone())));
            self.digests.extend(user.credentials.iter().map(|c| (c.digest_id.clone(), true)));
            self.fences.extend(user.subtrees.iter().map(|subtree| {
                let fence = Fence { owner: user.name.clone(), grants: subtree.grants.clone() };
                (subtree.path.clone(), fence)
            }));
        }
        self.directory = directory;
    }

    /// Whether `caller` has any of the `needed` permissions on the node at `path`. This is the one
    /// check behind every reply and event.
    ///
    /// `acl` is the node's own, except for a create or delete, where it is the parent's.
    #[inline]
    pub fn permits(&self, caller: &Caller, path: &str, acl: &[Acl], needed: i32) -> bool {
        if caller.privilege != Privilege::Ordinary {
            return true;
        }
        if self.fences.is_empty() {
            return self.acl_permits(caller, acl, needed);
        }
        let needed = needed & self.subtree_permissions(caller, path);
        needed != 0
            && (self.acl_permits(caller, acl, needed) || self.root_permits(path, acl, needed))
    }

    /// The subtree rule alone, so that an outsider cannot tell which paths in a subtree exist.
    pub fn reaches(&self, caller: &Caller, path: &str, needed: i32) -> bool {
        self.permits(caller, path, &[], needed)
    }

    /// The ACL as getACL shows it: without password hashes, unless the caller could change it.
    pub fn visible_acl<'a>(&self, caller: &Caller, path: &str, acl: &'a [Acl]) -> Cow<'a, [Acl]> {
        let has_hash = |entry: &Acl| entry.id.scheme == "digest";
        if !acl.iter().any(has_hash) || self.permits(caller, path, acl, perms::ADMIN) {
            return Cow::Borrowed(acl);
        }
        let redact = |e: &Acl| Acl::new(e.perms, "digest", format!("{}:x", digest_user(&e.id.id)));
        acl.iter().map(|e| if has_hash(e) { redact(e) } else { e.clone() }).collect()
    }

    /// Whether a credential that the caller logged in with has been withdrawn since. Its
    /// connection must then be closed.
    pub fn has_revoked(&self, caller: &Caller) -> bool {
        !caller.is_super() && caller.logins.iter().any(|login| self.refuses(login))
    }

    pub(crate) fn refuses(&self, login: &Login) -> bool {
        let claims_a_user = match login {
            Login::Digest { id } => {
                self.digests.contains_key(id) || self.positions.contains_key(digest_user(id))
            }
            Login::Sasl { name, credential } => {
                credential.is_some() || self.positions.contains_key(name)
            }
            Login::X509 { managed, .. } => *managed,
        };
        claims_a_user && self.user_of(login).is_none()
    }

    pub(crate) fn knows(&self, caller: &Caller) -> bool {
        caller.logins.iter().any(|login| self.user_of(login).is_some())
    }

    pub(crate) fn knows_subject(&self, subject: &str) -> bool {
        self.subjects.contains_key(subject)
    }

    pub(crate) fn credentials(&self, name: &str) -> Option<&[Credential]> {
        Some(&self.directory.users[*self.positions.get(name)?].credentials)
    }

    /// The managed user that a login proves now.
    fn user_of<'a>(&'a self, login: &'a Login) -> Option<&'a str> {
        match login {
            Login::Digest { id } | Login::Sasl { credential: Some(id), .. } => {
                self.digests.get(id)?.then(|| digest_user(id))
            }
            Login::Sasl { credential: None, .. } => None,
            Login::X509 { subject, generation, .. } => {
                let name = self.subjects.get(subject)?;
                let entries = &self.directory.users[*self.positions.get(name)?].subjects;
                let is_accepted = |generation: &str| is_accepted(entries, subject, generation);
                generation.as_deref().is_none_or(is_accepted).then_some(name)
            }
        }
    }

    /// The managed user that an ACL entry names, by any identity that it has or had.
    fn user_named<'a>(&'a self, Id { scheme, id }: &'a Id) -> Option<&'a str> {
        match scheme.as_str() {
            "digest" => self.digests.contains_key(id).then(|| digest_user(id)),
            "sasl" => self.positions.contains_key(id).then_some(id),
            "x509" => self.subjects.get(id).map(String::as_str),
            _ => None,
        }
    }

    fn is(&self, caller: &Caller, user: &str) -> bool {
        caller.logins.iter().any(|login| self.user_of(login) == Some(user))
    }

    #[inline]
    fn acl_permits(&self, caller: &Caller, acl: &[Acl], needed: i32) -> bool {
        let names_caller = |id: &Id| id.scheme == "world" || self.names(id, caller);
        acl.is_empty() || acl.iter().any(|e| e.perms & needed != 0 && names_caller(&e.id))
    }

    fn names(&self, id: &Id, caller: &Caller) -> bool {
        if id.scheme == "ip" {
            return Network::parse(&id.id).is_some_and(|net| net.contains(caller.address()));
        }
        caller.logins.iter().any(|login| id.scheme == login.scheme() && id.id == login.id())
            || self.user_named(id).is_some_and(|user| self.is(caller, user))
    }

    /// The most that the subtree around `path`, if there is one, lets the caller do there.
    fn subtree_permissions(&self, caller: &Caller, path: &str) -> i32 {
        // The directory sets a subtree's quota, so not even its owner may edit the quota nodes.
        let (path, ceiling) = match path.strip_prefix(quota::ROOT) {
            Some(limited) if limited.starts_with('/') => (limited, perms::READ),
            _ => (path, perms::ALL),
        };
        let Some(fence) = path::ancestors(path).find_map(|above| self.fences.get(above)) else {
            return perms::ALL;
        };
        if self.is(caller, &fence.owner) {
            return ceiling;
        }
        let applies = |grant: &&Grant| grant.user.as_ref().is_none_or(|user| self.is(caller, user));
        ceiling & fence.grants.iter().filter(applies).fold(0, |all, grant| all | grant.permissions)
    }

    /// On a subtree's root, a grant lends what the ACL gives the owner. Grants can then change
    /// without that ACL being rewritten.
    fn root_permits(&self, path: &str, acl: &[Acl], needed: i32) -> bool {
        let guards_children = needed & (perms::CREATE | perms::DELETE) != 0;
        let holder = path::ancestors(path).nth(usize::from(guards_children));
        holder.and_then(|holder| self.fences.get(holder)).is_some_and(|fence| {
            let mut entries = acl.iter().filter(|entry| entry.perms & needed != 0);
            entries.any(|entry| self.user_named(&entry.id) == Some(&fence.owner))
        })
    }
}

impl std::fmt::Debug for Users {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Users").field("directory", &self.directory).finish_non_exhaustive()
    }
}
