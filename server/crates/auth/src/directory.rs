//! The users that the operator manages. They are replicated through the log, so every member
//! learns of a change at the same point in the history.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};
use zabra_wire::{Acl, perms};

use crate::caller::digest_user;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Directory {
    /// Chosen by the operator and reported back, so that it can tell what is in force.
    pub revision: String,
    /// Admit only the users below.
    pub deny_anonymous: bool,
    pub users: Vec<User>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    /// The name for digest and SASL logins.
    pub name: String,
    /// Each password that logs in: two during a rotation.
    pub credentials: Vec<Credential>,
    /// Certificate subjects, in RFC 2253 form, that log in as this user, and the entries of
    /// [`crate::generation`] that restrict them.
    pub subjects: Vec<String>,
    pub subtrees: Vec<Subtree>,
}

/// What the server needs to check a password, without the password.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    /// The id in digest ACLs: `name:base64(sha1(name:password))`.
    pub digest_id: String,
    /// DIGEST-MD5's `md5(name:realm:password)`.
    pub sasl_secret: [u8; 16],
}

/// A path that only its owner and those granted may reach, whatever the ACLs below it say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subtree {
    pub path: String,
    pub quota: Quota,
    pub grants: Vec<Grant>,
}

/// Hard limits on a subtree, its root included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quota {
    pub nodes: Option<u64>,
    pub bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// Another user's name, or `None` for every client.
    pub user: Option<String>,
    /// ZooKeeper's permission bits.
    pub permissions: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DirectoryError {
    #[error("{0:?} is not a user name: it must not be empty or contain a colon")]
    Name(String),
    #[error("user {0:?} has a credential that was made for another name")]
    ForeignCredential(String),
    #[error("{0:?} is not a path that a user can own")]
    Path(String),
    #[error("the {kind} {value:?} is claimed twice")]
    ClaimedTwice { kind: &'static str, value: String },
}

impl Directory {
    /// Checks that every name, subject and subtree belongs to one user.
    pub fn validate(&self) -> Result<(), DirectoryError> {
        let mut claimed = BTreeSet::new();
        for user in &self.users {
            user.validate()?;
            let subjects = user.subjects.iter().map(|subject| ("subject", subject));
            let paths = user.subtrees.iter().map(|subtree| ("path", &subtree.path));
            let mut claims = [("name", &user.name)].into_iter().chain(subjects).chain(paths);
            if let Some((kind, value)) = claims.find(|claim| !claimed.insert(*claim)) {
                return Err(DirectoryError::ClaimedTwice { kind, value: value.clone() });
            }
        }
        Ok(())
    }
}

impl User {
    /// The ACL for a new subtree's root. It matches however the user logs in, and holds no hash.
    pub fn root_acl(&self) -> Vec<Acl> {
        vec![Acl::new(perms::ALL, "sasl", &self.name)]
    }

    fn validate(&self) -> Result<(), DirectoryError> {
        if self.name.is_empty() || self.name.contains(':') {
            return Err(DirectoryError::Name(self.name.clone()));
        }
        if self.credentials.iter().any(|c| digest_user(&c.digest_id) != self.name) {
            return Err(DirectoryError::ForeignCredential(self.name.clone()));
        }
        let ownable = |path: &str| {
            zabra_wire::path::validate(path).is_ok()
                && !matches!(path.split('/').nth(1), Some("" | "zookeeper"))
        };
        match self.subtrees.iter().find(|subtree| !ownable(&subtree.path)) {
            Some(subtree) => Err(DirectoryError::Path(subtree.path.clone())),
            None => Ok(()),
        }
    }
}

impl Credential {
    pub fn new(user: &str, password: &str) -> Self {
        Self {
            digest_id: digest_id(format!("{user}:{password}").as_bytes()),
            sasl_secret: crate::sasl::secret(user, password),
        }
    }
}

/// The id that `user:password` proves in the digest scheme.
pub(crate) fn digest_id(credentials: &[u8]) -> String {
    let hash = BASE64_STANDARD.encode(Sha1::digest(credentials));
    format!("{}:{hash}", digest_user(&String::from_utf8_lossy(credentials)))
}

impl std::fmt::Debug for Credential {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Credential(..)")
    }
}
