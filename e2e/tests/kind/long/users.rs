//! Fields of users, and of an ensemble's `spec.auth`, that are set, changed and unset.

use anyhow::ensure;
use serde_json::{Value, json};
use zabra_e2e::kind::{
    Ensemble, Namespace, Run, Target, Witness, Workload, add_user, change_user, eventually,
    user_manifest, wait_for_refusal,
};

const DENIED: &str = "permission denied";

#[test]
fn quotas_grants_and_paths_follow_the_spec() {
    let namespace = Namespace::new("subtrees");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1}));
    let workload = Workload::on(&ensemble);
    let witness = &workload.witness;
    let owner = add_user(&namespace, &ensemble, "app", json!({"paths": [{"path": "/app"}]}));
    let friend = add_user(&namespace, &ensemble, "friend", json!({"username": "reader"}));
    let friend = Target { login: friend.login, ..owner.clone() };
    let anyone = Target { login: None, ..owner.clone() };
    let set_paths = |paths: Value| change_user(&namespace, "app", json!({"paths": paths}));
    let set = |field: &str, value: Value| set_paths(json!([{"path": "/app", field: value}]));
    let create = |who: &Target, path: &str| witness.create(who, path, "12345");
    let refused = |who: &Target, path: &str, words: &str| {
        wait_for_refusal(path, words, || create(who, path).map(|()| String::new()));
    };

    // The root counts as a node.
    for (quota, fits, too_much) in [
        (json!({"nodes": 2}), "/a", "/b"),
        (json!({"nodes": 3}), "/b", "/c"),
        (json!({"bytes": 15}), "/c", "/d"),
        (json!({"bytes": 20}), "/d", "/e"),
    ] {
        set("quota", quota);
        eventually("the quota has room", || create(&owner, fits));
        refused(&owner, too_much, "a quota would be exceeded");
    }
    set("quota", json!({}));
    eventually("there is no quota", || create(&owner, "/e"));

    set("grants", json!([{"user": "reader", "permissions": ["Read"]}]));
    eventually("the friend reads", || witness.get(&friend, "/a"));
    refused(&friend, "/f", DENIED);
    wait_for_refusal("anyone else", DENIED, || witness.get(&anyone, "/a"));
    set("grants", json!([{"permissions": ["Read", "Create"]}]));
    eventually("anyone writes", || create(&anyone, "/f"));
    set("grants", json!([]));
    wait_for_refusal("the friend", DENIED, || witness.get(&friend, "/a"));

    let moved = set_paths(json!([{"path": "/moved"}]));
    eventually("the owner writes in its new subtree", || create(&moved, "/a"));
    eventually("the old one is open", || witness.get(&anyone, "/a"));
    let anyone = Target { login: None, ..moved };
    wait_for_refusal("anyone else", DENIED, || witness.get(&anyone, "/a"));
    set_paths(Value::Null);
    eventually("the new one is open", || witness.get(&anyone, "/a"));
    assert_eq!(workload.assert_undisturbed(&ensemble).disconnections, 0);
}

#[test]
fn passwords_follow_the_spec_and_the_secret_that_it_names() {
    let namespace = Namespace::new("passwords");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1}));
    let workload = Workload::on(&ensemble);
    let witness = &workload.witness;
    let generated = add_user(&namespace, &ensemble, "app", json!({"paths": [{"path": "/app"}]}));
    let with = |password| Target { login: Some(format!("app:{password}")), ..generated.clone() };
    let works = |who: &Target| eventually("it logs in", || witness.create(who, "/node", ""));
    let fails = |who: &Target| {
        wait_for_refusal("the password", "authentication failed", || witness.get(who, "/node"));
    };
    let change = |spec| change_user(&namespace, "app", spec);
    let literals = ["--from-literal=password=first\n", "--from-literal=other=third"];
    namespace.kubectl(["create", "secret", "generic", "mine"]).args(literals).run();

    change(json!({"passwordFrom": {"name": "mine"}, "passwordOverlap": "1h"}));
    works(&with("first"));
    works(&generated);
    change(json!({"passwordOverlap": "0s"}));
    fails(&generated);

    let edit = json!({"stringData": {"password": "second"}});
    namespace.patch("secret/mine", &edit).expect("it exists");
    works(&with("second"));
    fails(&with("first"));
    change(json!({"passwordFrom": {"key": "other"}}));
    works(&with("third"));
    fails(&with("second"));

    let last = change(json!({"passwordFrom": null, "passwordOverlap": null}));
    assert!(![&generated.login, &with("third").login].contains(&&last.login));
    works(&last);
    works(&with("third"));

    let session = Workload::start(&namespace, last);
    namespace.delete(["zoouser/app"]);
    eventually("deleting the user closes its connection", || {
        let report = session.report();
        ensure!(report.disconnections + report.expiries > 0);
        Ok(())
    });
    assert_eq!(workload.assert_undisturbed(&ensemble).disconnections, 0);
}

#[test]
fn tenants_and_anonymous_clients_come_and_go_with_the_spec() {
    let namespace = Namespace::new("tenants");
    let tenant = namespace.neighbour("guests");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1}));
    let witness = Witness::new(&tenant);
    let spec = json!({"username": "solr", "paths": [{"path": "/solr"}]});
    let allow = |entry: Value| ensemble.change(json!({"auth": {"namespaces": [entry]}}));
    let is_refused_for = |words: &str| {
        eventually(&format!("the user is refused: {words}"), || {
            let status = tenant.get("zoouser/solr")?["status"].to_string();
            ensure!(status.contains(words), "{status}");
            Ok(())
        });
    };

    tenant.apply(&user_manifest(&ensemble, "solr", spec.clone()));
    is_refused_for("does not list namespace");
    allow(json!({"name": tenant.name, "paths": ["/solr"]}));
    is_refused_for("does not allow username solr");
    allow(json!({"name": tenant.name, "paths": ["/solr"], "usernames": ["solr"]}));
    let solr = add_user(&tenant, &ensemble, "solr", spec);

    let read_as_anyone = || witness.get(&ensemble.target(), "/zookeeper/config");
    ensemble.change(json!({"auth": {"anonymous": "Deny"}}));
    wait_for_refusal("an anonymous client", "requires authentication", read_as_anyone);
    eventually("the user writes", || witness.create(&solr, "/index", ""));

    ensemble.change(json!({"auth": null}));
    eventually("an anonymous client reads", read_as_anyone);
    wait_for_refusal("the former tenant", "authentication failed", || witness.get(&solr, "/index"));
}
