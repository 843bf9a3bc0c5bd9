use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Authenticator, Credential, Directory, Grant, Policy, Subtree};

const PATHS: [&str; 8] = [
    "/",
    "/apps",
    "/apps/solr",
    "/apps/solr/state",
    "/apps/solr/kafka",
    "/apps/deleted",
    "/public",
    "/zookeeper/quota/apps/solr",
];
const LOGINS: [&str; 6] =
    ["solr:new", "solr:old", "solr:guess", "kafka:new", "deleted:old", "bob:new"];

fn make_user(name: &str, password: &str, root: &str, grants: Vec<Grant>) -> User {
    User {
        name: name.into(),
        credentials: vec![Credential::new(name, password)],
        subtrees: vec![Subtree { path: root.into(), grants, ..Subtree::default() }],
        ..User::default()
    }
}

/// After a rotation of the password of `solr`, and the deletion of the user `deleted`.
fn make_users(deny_anonymous: bool, grants: Vec<Grant>) -> Users {
    let mut users = Users::default();
    let earlier = [("solr", "/apps/solr"), ("deleted", "/apps/deleted")];
    let earlier = earlier.map(|(name, root)| make_user(name, "old", root, Vec::new()));
    users.replace(Directory { users: earlier.into(), ..Directory::default() });
    let current = vec![
        make_user("solr", "new", "/apps/solr", grants),
        make_user("kafka", "new", "/apps/solr/kafka", Vec::new()),
    ];
    users.replace(Directory { revision: "2".into(), deny_anonymous, users: current });
    users
}

fn get_digest_id(login: &str) -> String {
    crate::directory::digest_id(login.as_bytes())
}

/// `None` if the login or the connection is refused.
fn log_in(users: &Users, login: Option<&str>) -> Option<Caller> {
    let authenticator = Authenticator::new(Policy::default());
    let mut caller = Caller::anonymous([10, 0, 0, 1].into());
    if let Some(login) = login {
        authenticator.authenticate(&mut caller, "digest", login.as_bytes(), users).ok()?;
    }
    authenticator.admits(&caller, users).then_some(caller)
}

fn generate_acl() -> impl Strategy<Value = Vec<Acl>> {
    let mut ids = vec![Id::anyone(), Id::new("ip", "10.0.0.0/8"), Id::new("sasl", "solr")];
    ids.extend(LOGINS.map(|login| Id::new("digest", get_digest_id(login))));
    let entry = (0..32, prop::sample::select(ids)).prop_map(|(perms, id)| Acl { perms, id });
    prop::collection::vec(entry, 0..4)
}

fn generate_grants() -> impl Strategy<Value = Vec<Grant>> {
    let user = prop::option::of(Just("kafka".to_owned()));
    let grant = (user, 0..32).prop_map(|(user, permissions)| Grant { user, permissions });
    prop::collection::vec(grant, 0..3)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn flattened_acl_grants_no_more_and_loses_only_what_acls_cannot_express(
        acl in generate_acl(), grants in generate_grants(), deny_anonymous: bool,
    ) {
        let (users, unmanaged) = (make_users(deny_anonymous, grants), Users::default());
        for path in PATHS {
            let roots = users.list_subtree_roots().filter(|root| path::parent(root) == Some(path));
            let roots: Vec<_> = roots.collect();
            let flattened = users.flatten_acl(path, &acl, &roots);
            let child = path::join(path, "child");
            let mut checks = vec![(&*child, perms::CREATE), (&child, perms::DELETE)];
            checks.extend([perms::READ, perms::WRITE, perms::ADMIN].map(|needed| (path, needed)));
            checks.extend(roots.iter().map(|root| (root.as_str(), perms::DELETE)));
            let is_exact = roots.is_empty() && acl.iter().all(|entry| entry.id.scheme != "ip");
            for login in LOGINS.map(Some).into_iter().chain([None]) {
                let (before, after) = (log_in(&users, login), log_in(&unmanaged, login).unwrap());
                // A client whose login was refused could connect again without it.
                let before = before.or_else(|| log_in(&users, None));
                for &(target, needed) in &checks {
                    let was_permitted =
                        before.as_ref().is_some_and(|it| users.permits(it, target, &acl, needed));
                    let is_permitted = unmanaged.permits(&after, target, &flattened, needed);
                    prop_assert!(
                        is_permitted == was_permitted || was_permitted && !is_exact,
                        "{login:?} on {target} for {needed}: {flattened:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn removed_sasl_secrets_leave_no_credential_and_change_the_revision() {
    let mut users = make_users(true, Vec::new());
    users.remove_sasl_secrets();
    assert_eq!(users.credentials("solr"), Some(&[][..]));
    assert_eq!(users.directory().revision, REDACTED_REVISION);
    assert!(log_in(&users, Some("solr:new")).is_some());
    for login in [None, Some("solr:"), Some("solr:old")] {
        assert!(log_in(&users, login).is_none(), "{login:?}");
    }
}

#[test]
fn flattened_acl_names_current_subjects_and_not_those_of_deleted_users() {
    let [current, deleted] = ["solr", "deleted"].map(|name| format!("CN={name},O=zabra.dev"));
    let subjects = crate::generation::list_entries(&current, &["1".into()]);
    let mut users = Users::default();
    let user = User { name: "solr".into(), subjects, ..User::default() };
    users.replace(Directory { users: vec![user], ..Directory::default() });
    let allow = |scheme: &str, id: &str| Acl::new(perms::ALL, scheme, id);
    let acl = [allow("x509", &deleted), allow("x509", "CN=other"), allow("sasl", "solr")];
    let expected = [allow("x509", "CN=other"), allow("sasl", "solr"), allow("x509", &current)];
    assert_eq!(users.flatten_acl("/node", &acl, &[]), expected);
}
