//! Who gets which name and paths, and what their Secrets hold.

use p12_keystore::{KeyStore, Pkcs12ImportPolicy};
use serde_json::{Value, json};
use zabra_admin::{Credential, Grant, MAX_LINE_BYTES, Request};
use zabra_operator::api::ZooUser;
use zabra_operator::pki::certificates_in;
use zabra_operator::render::Certificates;
use zabra_operator::{Error, users};

use crate::fixture::{Fixture, HOME, HOSTS};

fn with_tenant() -> Fixture {
    Fixture::new(json!({
        "auth": { "namespaces": [{
            "name": "tenant",
            "paths": ["/tenant"],
            "usernames": ["first", "given"],
            "subjects": ["cn=first, o=acme", "CN=Given"],
        }]},
        "tls": { "clients": "Optional" },
    }))
}

fn owning(path: &str) -> Value {
    json!({ "paths": [{ "path": path }] })
}

fn reason(fixture: &Fixture, index: usize) -> &str {
    &fixture.users[index].status.as_ref().unwrap().conditions[0].reason
}

fn assert_passwords(fixture: &Fixture, passwords: &[&str]) {
    let expected: Vec<_> = passwords.iter().map(|it| Credential::new("app", it)).collect();
    assert_eq!(fixture.directory.users[0].credentials, expected);
}

#[test]
fn a_secret_has_all_that_an_application_needs() {
    let mut fixture = with_tenant();
    let grants = json!([{ "user": "audit", "permissions": ["Read", "Delete"] }]);
    let path = json!({ "path": "/tenant/a", "quota": { "nodes": 9 }, "grants": grants });
    fixture.add_user("tenant", "app", json!({ "paths": [path] }));

    let text = |key| fixture.text("app", key);
    assert_eq!(text("connectString"), format!("{HOSTS}/tenant/a"));
    assert_eq!([text("hosts"), text("secureHosts")], [HOSTS, "a:2281,b:2281"]);
    assert_eq!([text("chroot"), text("username")], ["/tenant/a", "tenant.app"]);
    assert!(text("jaas.conf").contains(&format!("password=\"{}\";", text("password"))));
    let user = &fixture.directory.users[0];
    assert_eq!(user.credentials, [Credential::new("tenant.app", &text("password"))]);
    assert_eq!(user.subtrees[0].quota.nodes, Some(9));
    assert_eq!(user.subtrees[0].grants, [Grant { user: Some("audit".into()), permissions: 9 }]);
}

#[test]
fn a_certificate_user_gets_stores_that_follow_its_rotation() {
    let mut fixture = with_tenant();
    fixture.add_user(HOME, "app", json!({ "authentication": "Certificate" }));
    let first = fixture.text("app", "tls.crt");
    fixture.users[0].spec.rotation = 1;
    fixture.settle();

    let open = |key: &str| {
        let (data, password) =
            (fixture.secret("app").data.unwrap(), fixture.text("app", "storePassword"));
        KeyStore::from_pkcs12(&data[key].0, &password, Pkcs12ImportPolicy::Strict).unwrap()
    };
    let (keys, certificate) = (open("keystore.p12"), fixture.text("app", "tls.crt"));
    let stored = keys.private_key_chain().unwrap().1.certs()[0].as_der();
    assert_ne!(certificate, first);
    assert_eq!(stored, &*certificates_in(&certificate).unwrap()[0]);
    assert_eq!(open("truststore.p12").entries_len(), 1);
    assert_eq!(fixture.text("app", "connectString"), "a:2281,b:2281");
    assert_eq!(fixture.directory.users[0].subjects[0], "CN=app,O=zabra.dev");
    assert_passwords(&fixture, &[]);
}

#[test]
fn a_rotated_password_logs_in_until_the_overlap_ends() {
    let mut fixture = with_tenant();
    fixture.add_user(HOME, "app", json!({ "passwordOverlap": "1h" }));
    let old = fixture.text("app", "password");
    fixture.users[0].spec.rotation = 1;
    fixture.settle();
    let new = fixture.text("app", "password");
    fixture.now += 3599;
    fixture.settle();
    assert_passwords(&fixture, &[&new, &old]);
    fixture.now += 1;
    fixture.settle();
    assert_passwords(&fixture, &[&new]);
}

#[test]
fn a_supplied_password_is_read_as_saved_and_outlasts_a_bad_update() {
    let mut fixture = with_tenant();
    fixture.add_user(HOME, "app", json!({ "passwordFrom": { "name": "mine" } }));
    assert_eq!(reason(&fixture, 0), "CredentialUnusable");
    assert_passwords(&fixture, &[]);

    fixture.supply(&[("password", "\u{feff}a\"b\\\r\n")]);
    fixture.settle();
    assert!(fixture.text("app", "jaas.conf").contains(r#"password="a\"b\\";"#));
    for bad in ["", "two\nlines", "${user.home}", &"x".repeat(257)] {
        fixture.supply(&[("password", bad)]);
        fixture.settle();
        assert_eq!(reason(&fixture, 0), "CredentialUnusable");
        assert_passwords(&fixture, &["a\"b\\"]);
    }

    fixture.users[0].spec.password_from = None;
    fixture.settle();
    assert_passwords(&fixture, &[&fixture.text("app", "password"), "a\"b\\"]);
}

#[test]
fn nobody_claims_what_is_not_allowed_or_is_anothers() {
    let mut fixture = with_tenant();
    let first = json!({ "paths": [{ "path": "/tenant/a" }], "subjects": ["CN=First,O=Acme"] });
    fixture.add_user(HOME, "first", first);
    for (namespace, spec, expected) in [
        ("tenant", owning("/tenant/ab"), "Ready"),
        ("tenant", owning("/tenants"), "NotAllowed"),
        ("stranger", json!({}), "NotAllowed"),
        ("tenant", owning("/tenant"), "Conflict"),
        ("tenant", owning("/tenant/a/b"), "Conflict"),
        ("tenant", json!({ "username": "tenant.any" }), "Ready"),
        ("tenant", json!({ "username": "given", "subjects": ["CN=Given"] }), "Ready"),
        ("tenant", json!({ "username": "free" }), "NotAllowed"),
        ("tenant", json!({ "username": "tenants.app" }), "NotAllowed"),
        ("tenant", json!({ "subjects": ["CN=Free"] }), "NotAllowed"),
        (HOME, json!({ "username": "free", "subjects": ["CN=Free"] }), "Ready"),
        ("tenant", json!({ "username": "first" }), "Conflict"),
        ("tenant", json!({ "subjects": ["cn=first, o=acme"] }), "Conflict"),
        ("tenant", json!({ "subjects": ["CN=first, O=zabra.dev"] }), "InvalidSpec"),
        (HOME, json!({ "subjects": ["CN=first,O=zabra.dev;generation=0"] }), "InvalidSpec"),
        ("tenant", json!({ "username": "super" }), "InvalidSpec"),
        ("tenant", owning("/tenant/../other"), "InvalidSpec"),
        (HOME, owning("/zookeeper/quota"), "InvalidSpec"),
    ] {
        fixture.add_user(namespace, "second", spec.clone());
        assert_eq!([reason(&fixture, 0), reason(&fixture, 1)], ["Ready", expected], "{spec}");
        assert_eq!(fixture.directory.users.len(), if expected == "Ready" { 2 } else { 1 });
        assert_eq!(fixture.directory.validate(), Ok(()));
        fixture.users.pop();
    }
}

#[test]
fn a_refused_edit_takes_nothing_and_loses_nothing() {
    let mut fixture = with_tenant();
    fixture.add_user(HOME, "older", owning("/older"));
    fixture.add_user(HOME, "younger", owning("/younger"));
    let before = fixture.directory.clone();
    fixture.users[0].spec.paths[0].path = "/younger".into();
    fixture.settle();
    assert_eq!([reason(&fixture, 0), reason(&fixture, 1)], ["Conflict", "Ready"]);
    assert_eq!(fixture.directory, before);
}

#[test]
fn a_namespace_that_is_no_longer_allowed_loses_its_users() {
    let mut fixture = with_tenant();
    fixture.add_user("tenant", "app", owning("/tenant"));
    fixture.change(json!({ "auth": { "anonymous": "Deny" } }));
    assert_eq!(reason(&fixture, 0), "NotAllowed");
    assert!(fixture.directory.deny_anonymous && fixture.directory.users.is_empty());
}

#[test]
fn subjects_stay_out_of_the_directory_while_no_certificate_is_checked() {
    let mut fixture = Fixture::new(json!({}));
    fixture.add_user(HOME, "app", json!({ "subjects": ["CN=Other"] }));
    assert_eq!(reason(&fixture, 0), "CredentialUnusable");
    assert_eq!(fixture.directory.users[0].subjects, [""; 0]);
}

#[test]
fn a_store_password_that_was_edited_into_nonsense_is_replaced() {
    let mut fixture = with_tenant();
    fixture.add_user("tenant", "app", json!({ "authentication": "Certificate" }));
    for bad in ["\u{1f600}", "", &"x".repeat(257)] {
        fixture.edit_secret("app", "storePassword", bad);
        fixture.settle();
        assert_eq!(reason(&fixture, 0), "Ready");
        assert_eq!(fixture.text("app", "storePassword").len(), 32);
    }
}

#[test]
fn a_password_that_cannot_be_read_is_a_refusal() {
    let source = serde_json::from_value(json!({ "name": "mine" })).unwrap();
    let status = serde_json::from_value(json!({ "code": 403, "message": "forbidden" })).unwrap();
    let failure = Error::Kubernetes(kube::Error::Api(status));
    let refusal = users::supplied_password(&source, Err(failure)).unwrap_err();
    assert_eq!(refusal.to_string(), "cannot read Secret mine: forbidden");
}

/// Adds users without rendering.
fn crowd(fixture: &mut Fixture, namespace: &str, count: usize, spec: impl Fn(usize) -> Value) {
    fixture.users.extend((0..count).map(|index| {
        let mut spec = spec(index);
        spec["ensemble"] = json!({ "name": "zoo" });
        let metadata = json!({ "name": format!("u{index:03}"), "namespace": namespace });
        serde_json::from_value::<ZooUser>(json!({ "metadata": metadata, "spec": spec })).unwrap()
    }));
}

#[test]
fn a_namespace_has_a_limited_number_of_users() {
    let mut fixture = with_tenant();
    crowd(&mut fixture, "tenant", 101, |_| json!({}));
    let all: Vec<_> = fixture.users.iter().collect();
    let verdicts = users::admit(&fixture.ensemble.spec.auth, HOME, &all);
    assert!(verdicts[..100].iter().all(|(held, refusal)| held.is_some() && refusal.is_none()));
    assert_eq!(verdicts[100].1.as_ref().unwrap().reason(), "LimitReached");
}

#[test]
fn tenants_can_neither_overfill_the_directory_nor_crowd_out_the_home_namespace() {
    let names: Vec<_> = (0..40).map(|index| format!("t{index}")).collect();
    let tenants: Vec<_> = names.iter().map(|it| json!({ "name": it, "paths": ["/t"] })).collect();
    let mut fixture = Fixture::new(json!({ "auth": { "namespaces": tenants } }));
    let grants = vec![json!({ "user": "g".repeat(127), "permissions": ["Read"] }); 32];
    let large = |root: &str| {
        let path = |index| json!({ "path": format!("/t/{root}/{index}"), "grants": grants });
        json!({ "paths": (0..24).map(path).collect::<Vec<_>>() })
    };
    for name in &names {
        crowd(&mut fixture, name, 1, |_| large(name));
    }
    crowd(&mut fixture, HOME, 1, |_| large(HOME));
    let (directory, refusals) = (fixture.with_blueprint(|snapshot, _| {
        let certificates = Certificates::new(snapshot).unwrap();
        let users = users::resolve(snapshot, &certificates, None);
        (users.directory, users.accounts.iter().filter(|it| it.refusal.is_some()).count())
    }))
    .unwrap();
    assert!((1..40).contains(&refusals), "{refusals}");
    assert!(directory.users.iter().any(|user| user.name == "u000"));
    assert!(json!(Request::SetDirectory(directory)).to_string().len() < MAX_LINE_BYTES);
}
