//! Who may hold which username, certificate subjects and paths.

use std::path::Path;

use kube::ResourceExt;
use serde_json::json;
use zabra_admin::{Directory, MAX_LINE_BYTES, generation};

use super::entry;
use crate::api::{Auth, Holdings, Username, ZooUser};
use crate::pki::Profile;

/// A share of the directory, which reaches the leader as one line. The ensemble's own namespace has
/// a share apart, so that no tenant can crowd it out.
struct Room {
    whose: &'static str,
    users: usize,
    bytes: usize,
}

const HOME: Room = Room { whose: "this namespace", users: 1000, bytes: 1536 << 10 };
const TENANT: Room = Room { whose: "this namespace", users: 100, bytes: 128 << 10 };
const ALL_TENANTS: Room = Room { whose: "the other namespaces", users: 2000, bytes: 2048 << 10 };
const _: () = assert!(HOME.bytes + ALL_TENANTS.bytes < MAX_LINE_BYTES);

/// Why a ZooUser is not, or not wholly, in force. Messages do not name the other party to a
/// conflict, who may be another tenant.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the ensemble's spec.auth.namespaces does not list namespace {0}")]
    Namespace(String),
    #[error("the ensemble's spec.auth.namespaces does not allow {0} in this namespace")]
    Unlisted(String),
    #[error("the ensemble has room for {users} users and {} KiB of their specs in {whose}", bytes >> 10)]
    Full { whose: &'static str, users: usize, bytes: usize },
    #[error("{0} belongs to another user")]
    Taken(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Credential(String),
}

impl Refusal {
    /// The reason of the `Ready` condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Namespace(_) | Self::Unlisted(_) => "NotAllowed",
            Self::Full { .. } => "LimitReached",
            Self::Taken(_) => "Conflict",
            Self::Invalid(_) => "InvalidSpec",
            Self::Credential(_) => "CredentialUnusable",
        }
    }
}

/// For each user, what it holds and why its spec was refused.
///
/// What a user already holds is reserved first, so that an older one cannot take it by an edit.
pub fn admit(
    auth: &Auth,
    home: &str,
    oldest_first: &[&ZooUser],
) -> Vec<(Option<Holdings>, Option<Refusal>)> {
    let mut held: Vec<Option<Held>> = oldest_first.iter().map(|_| None).collect();
    let mut claim = |index: usize, wanted: Holdings| {
        let namespace = oldest_first[index].metadata.namespace.as_deref().unwrap_or_default();
        check_form(&wanted)?;
        if namespace != home {
            check_tenant(auth, namespace, &wanted)?;
        }
        let wanted = Held { namespace, bytes: directory_bytes(&wanted), holdings: wanted };
        let others = held.iter().enumerate().filter(|(other, _)| *other != index);
        let mut others = others.flat_map(|(_, theirs)| theirs);
        check_room(home, &wanted, others.clone())?;
        others.try_for_each(|theirs| check_apart(&wanted.holdings, &theirs.holdings))?;
        held[index] = Some(wanted);
        Ok(())
    };
    for (index, user) in oldest_first.iter().enumerate() {
        if let Some(accepted) = user.status.as_ref().and_then(|status| status.accepted.clone()) {
            // What the ensemble no longer allows simply lapses.
            claim(index, accepted).ok();
        }
    }
    let users = oldest_first.iter().enumerate();
    let refusals: Vec<_> =
        users.map(|(index, user)| claim(index, wanted(user, home)).err()).collect();
    held.into_iter().map(|held| Some(held?.holdings)).zip(refusals).collect()
}

struct Held<'a> {
    namespace: &'a str,
    holdings: Holdings,
    bytes: usize,
}

fn wanted(user: &ZooUser, home: &str) -> Holdings {
    let default_name = || match user.namespace().filter(|namespace| namespace != home) {
        Some(namespace) => Username(format!("{namespace}.{}", user.name_any())),
        None => Username(user.name_any()),
    };
    Holdings {
        username: user.spec.username.clone().unwrap_or_else(default_name),
        subjects: user.spec.subjects.clone(),
        paths: user.spec.paths.clone(),
    }
}

/// Names and subjects outlast their users, in fences, grants and ACLs. So being free is not enough:
/// a tenant gets only those that are its own, or that the ensemble gives it.
fn check_tenant(auth: &Auth, namespace: &str, wanted: &Holdings) -> Result<(), Refusal> {
    let entries: Vec<_> = auth.namespaces.iter().filter(|it| *it.name == *namespace).collect();
    if entries.is_empty() {
        return Err(Refusal::Namespace(namespace.to_owned()));
    }
    let Holdings { username, subjects, paths } = wanted;
    let has_subject = |subject| entries.iter().any(|it| it.subjects.contains(subject));
    let has_path = |path| entries.iter().flat_map(|it| &it.paths).any(|root| is_within(path, root));
    if !username.starts_with(&format!("{namespace}."))
        && !entries.iter().any(|it| it.usernames.contains(username))
    {
        Err(Refusal::Unlisted(format!("username {}", &**username)))
    } else if let Some(subject) = subjects.iter().find(|subject| !has_subject(subject)) {
        Err(Refusal::Unlisted(format!("subject {}", &**subject)))
    } else if let Some(owned) = paths.iter().find(|owned| !has_path(&owned.path)) {
        Err(Refusal::Unlisted(owned.path.to_string()))
    } else {
        Ok(())
    }
}

fn check_room<'a>(
    home: &str,
    wanted: &Held,
    others: impl Iterator<Item = &'a Held<'a>> + Clone,
) -> Result<(), Refusal> {
    let check = |Room { whose, users, bytes }, shares: &dyn Fn(&str) -> bool| {
        let sizes = others.clone().filter(|it| shares(it.namespace)).map(|it| it.bytes);
        let fits = sizes.clone().count() < users && sizes.sum::<usize>() + wanted.bytes <= bytes;
        fits.ok_or(Refusal::Full { whose, users, bytes })
    };
    if wanted.namespace == home {
        return check(HOME, &|namespace| namespace == home);
    }
    check(TENANT, &|namespace| namespace == wanted.namespace)?;
    check(ALL_TENANTS, &|namespace| namespace != home)
}

/// The most that a user's entry can take. Two passwords, or an issued subject and two generations,
/// each repeat its name.
fn directory_bytes(holdings: &Holdings) -> usize {
    const CREDENTIALS: usize = 320;
    json!(entry(holdings)).to_string().len() + 3 * holdings.username.len() + CREDENTIALS
}

/// The leader takes a directory whole or not at all, so one bad user must never get into it.
fn check_form(wanted: &Holdings) -> Result<(), Refusal> {
    if &*wanted.username == "super" {
        return Err(Refusal::Invalid("super is ZooKeeper's name for its administrator".into()));
    }
    let is_reserved = |it: &str| Profile::is_ours(&comparable(it)) || generation::is_entry(it);
    if let Some(subject) = wanted.subjects.iter().find(|subject| is_reserved(subject)) {
        let message = format!("subject {} is of the form that the operator issues", &**subject);
        return Err(Refusal::Invalid(message));
    }
    let alone = Directory { users: vec![entry(wanted)], ..Directory::default() };
    alone.validate().map_err(|error| Refusal::Invalid(error.to_string()))
}

fn check_apart(ours: &Holdings, theirs: &Holdings) -> Result<(), Refusal> {
    let has_subject =
        |ours: &str| theirs.subjects.iter().any(|s| comparable(s) == comparable(ours));
    let overlaps = |ours: &str| {
        theirs
            .paths
            .iter()
            .any(|owned| is_within(ours, &owned.path) || is_within(&owned.path, ours))
    };
    if ours.username == theirs.username {
        Err(Refusal::Taken(format!("username {}", &*ours.username)))
    } else if let Some(subject) = ours.subjects.iter().find(|subject| has_subject(subject)) {
        Err(Refusal::Taken(format!("subject {}", &**subject)))
    } else if let Some(owned) = ours.paths.iter().find(|owned| overlaps(&owned.path)) {
        Err(Refusal::Taken(format!("all or part of {}", &*owned.path)))
    } else {
        Ok(())
    }
}

fn is_within(path: &str, root: &str) -> bool {
    Path::new(path).starts_with(root)
}

/// Subjects that differ only in case and spacing may name the same certificate.
fn comparable(subject: &str) -> String {
    subject.to_lowercase().replace(' ', "")
}
