//! Turns an ensemble's ZooUsers into their Secrets and into the directory that members enforce.

mod admission;
mod secret;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::reflector::ObjectRef;
use serde_json::json;
use zabra_admin::{ClusterVersion, Credential, Directory, Grant, Quota, Subtree, User, generation};

pub use self::admission::{Refusal, admit};
pub use self::secret::supplied_password;
use crate::api::{Anonymous, Authentication, Holdings, OwnedPath, Tls, ZooUser};
use crate::cluster::Kind;
use crate::observe::{Snapshot, UserInput};
use crate::pki::Profile;
use crate::render::{Certificates, Manifest};
use crate::revision_of;

pub struct Users<'a> {
    pub accounts: Vec<Account<'a>>,
    pub directory: Directory,
}

pub struct Account<'a> {
    pub user: &'a ZooUser,
    /// What it holds, which after a refusal is what it held before.
    pub holdings: Option<Holdings>,
    pub refusal: Option<Refusal>,
    pub secret: Option<Manifest>,
    /// A member would accept its rotated certificates. `None` if no member answers.
    pub is_revocation_unsupported: Option<bool>,
}

/// The ensemble that a ZooUser names, even if the rest of it is malformed.
pub fn ensemble_of(user: &DynamicObject) -> Option<ObjectRef<DynamicObject>> {
    let reference = &user.data["spec"]["ensemble"];
    let namespace = reference["namespace"].as_str().or(user.metadata.namespace.as_deref())?;
    Some(Kind::ZooEnsemble.reference(namespace, reference["name"].as_str()?))
}

/// Sorts the oldest first.
pub fn seniority(user: &ZooUser) -> (Option<Time>, Option<String>, String) {
    (user.creation_timestamp(), user.namespace(), user.name_any())
}

/// What goes wrong for one user is that user's refusal, and holds up nothing else.
pub fn resolve<'a>(
    snapshot: &'a Snapshot,
    certificates: &Certificates,
    connect_string: Option<&str>,
) -> Users<'a> {
    let spec = &snapshot.ensemble.spec;
    let mut inputs: Vec<_> = snapshot.users.iter().collect();
    inputs.sort_by_key(|input| seniority(&input.user));
    let oldest_first: Vec<_> = inputs.iter().map(|input| &input.user).collect();
    let verdicts = admit(&spec.auth, &snapshot.names.namespace, &oldest_first);
    let writer = secret::Writer::new(snapshot, certificates, connect_string);

    let reports = snapshot.observed.members.values().filter_map(|member| member.report.as_ref());
    let oldest_server = reports.map(|report| report.supported_version).min();

    let mut accounts = Vec::new();
    let mut users = Vec::new();
    for (input, (holdings, mut refusal)) in inputs.into_iter().zip(verdicts) {
        let mut secret = None;
        if let Some(holdings) = &holdings {
            users.push(directory_entry(input, holdings, &spec.tls));
            refusal = refusal.or_else(|| secret::fault(input, &spec.tls));
            match writer.as_ref().map(|writer| writer.render(input, holdings)).transpose() {
                Ok(rendered) => secret = rendered,
                Err(error) => refusal = refusal.or(Some(Refusal::Credential(error.to_string()))),
            }
        }
        let has_certificate = input.user.spec.authentication == Authentication::Certificate;
        let is_revocation_unsupported =
            oldest_server.map(|version| has_certificate && version == ClusterVersion::FIRST);
        accounts.push(Account {
            user: &input.user,
            holdings,
            refusal,
            secret,
            is_revocation_unsupported,
        });
    }

    let deny_anonymous = spec.auth.anonymous == Anonymous::Deny;
    let mut directory = Directory { revision: String::new(), deny_anonymous, users };
    // A new ensemble starts with the empty directory, so that one needs no write.
    if directory != Directory::default() {
        directory.revision = revision_of(&json!(directory));
    }
    Users { accounts, directory }
}

/// Credentials come from the stored Secret, so members never accept one that was not kept.
fn directory_entry(input: &UserInput, holdings: &Holdings, tls: &Tls) -> User {
    let mut user = entry(holdings);
    if input.user.spec.authentication == Authentication::Certificate {
        let generations = input.secret.as_ref().map(secret::list_generations).unwrap_or_default();
        user.subjects
            .extend(generation::list_entries(&Profile::subject_of(&user.name), &generations));
    }
    // A subject also lends its x509 ACLs to the user's password, so one that is refused stays out.
    if !tls.checks_client_certificates() {
        user.subjects.clear();
    }
    let passwords = input.secret.iter().flat_map(secret::passwords);
    user.credentials = passwords.map(|password| Credential::new(&user.name, password)).collect();
    user
}

/// The part of a user's entry that needs no Secret.
fn entry(holdings: &Holdings) -> User {
    User {
        name: holdings.username.to_string(),
        credentials: Vec::new(),
        subjects: holdings.subjects.iter().map(|subject| subject.to_string()).collect(),
        subtrees: holdings.paths.iter().map(subtree).collect(),
    }
}

fn subtree(owned: &OwnedPath) -> Subtree {
    let grants = owned.grants.iter().map(|grant| Grant {
        user: grant.user.as_deref().map(str::to_owned),
        permissions: grant.permissions.iter().fold(0, |bits, permission| bits | *permission as i32),
    });
    Subtree {
        path: owned.path.to_string(),
        quota: Quota { nodes: owned.quota.nodes, bytes: owned.quota.bytes },
        grants: grants.collect(),
    }
}
