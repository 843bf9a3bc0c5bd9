//! What the real API server makes of the CRDs' rules, and of the operator's writes.

use anyhow::Result;
use serde_json::{Value, json};
use zabra_e2e::kind::{Ensemble, Namespace, ROOT, Run, user_manifest};

#[track_caller]
fn assert_refused(outcome: Result<String>, words: &str) {
    let refusal = outcome.expect_err(words).to_string();
    assert!(refusal.contains(words), "{refusal}");
}

#[test]
fn a_bad_ensemble_is_refused_with_the_reason() {
    let namespace = Namespace::new("bad-ensembles");
    let apply = |name: &str, spec: Value| namespace.try_apply(&Ensemble::manifest(name, spec));

    for replicas in [0, 2, 4, 11] {
        let reason = "must be 1, 3, 5, 7 or 9: a write needs a majority";
        assert_refused(apply("zoo", json!({"replicas": replicas})), reason);
    }
    for name in ["a.b", "1st", &"z".repeat(41)] {
        assert_refused(apply(name, json!({"replicas": 1})), "a part of Service names");
    }
    assert_refused(apply("zoo-4", json!({"replicas": 1})), "a dash and a number");
    for (field, value, reason) in [
        ("config", json!({"dataDir": "/tmp"}), "the operator sets ports, directories"),
        ("config", json!({"server.4": "a:1:2"}), "the operator sets ports, directories"),
        ("config", json!({"a=b": "c"}), "a key is made of letters"),
        ("config", json!({"tickTime": "1\nskipACL=yes"}), "spec.config.tickTime"),
        ("commonLabels", json!({"zabra.dev/member": "1"}), "the operator sets zabra.dev/*"),
        ("tls", json!({"secretName": "mine"}), "need clients to be Optional or Required"),
        ("tls", json!({"trustSecretAuthority": true}), "trustSecretAuthority needs secretName"),
        ("tls", json!({"certificateLifetime": "59s"}), "must be at least 1m"),
        ("storage", json!({"size": "lots"}), "spec.storage.size"),
    ] {
        assert_refused(apply("zoo", json!({"replicas": 1, field: value})), reason);
    }

    apply("zoo", json!({"replicas": 1, "paused": true})).expect("this one is valid");
    let scale = namespace.kubectl(["scale", "zooensemble/zoo", "--replicas=4"]).attempt();
    assert_refused(scale, "must be 1, 3, 5, 7 or 9");
}

#[test]
fn external_service_is_refused_without_authentication_or_opt_out() {
    let namespace = Namespace::new("exposure");
    let apply = |service_type: &str, mut spec: Value| {
        (spec["replicas"], spec["paused"]) = (1.into(), true.into());
        spec["service"]["type"] = service_type.into();
        namespace.try_apply(&Ensemble::manifest("zoo", spec))
    };
    let reason = "anyone who reaches the Service";
    let require_certificates =
        |clients| json!({"tls": {"clients": clients, "clientCertificates": "Required"}});

    assert_refused(apply("NodePort", json!({})), reason);
    assert_refused(apply("LoadBalancer", require_certificates("Optional")), reason);
    for spec in [
        json!({"auth": {"anonymous": "Deny"}}),
        json!({"service": {"allowAnonymous": true}}),
        json!({"config": {"sessionRequireClientSASLAuth": "true"}}),
        require_certificates("Required"),
    ] {
        apply("LoadBalancer", spec).expect("this one is valid");
        assert_refused(apply("LoadBalancer", json!({})), reason);
    }
}

#[test]
fn a_bad_user_is_refused_with_the_reason() {
    let namespace = Namespace::new("bad-users");
    let ensemble = Ensemble::named(&namespace, "zoo");
    let apply = |spec| namespace.try_apply(&user_manifest(&ensemble, "app", spec));

    let both = json!({"authentication": "Certificate", "passwordFrom": {"name": "mine"}});
    assert_refused(apply(both), "passwordFrom needs authentication to be Password");
    assert_refused(apply(json!({"paths": [{"path": "relative"}]})), "spec.paths[0].path");

    apply(json!({})).expect("this one is valid");
    let moved = json!({"spec": {"ensemble": {"name": "other"}}});
    assert_refused(namespace.patch("zoouser/app", &moved), "cannot be changed");
    let renamed = json!({"spec": {"username": "other"}});
    assert_refused(namespace.patch("zoouser/app", &renamed), "username cannot be changed");
}

#[test]
fn the_templates_among_the_examples_are_accepted() {
    let namespace = Namespace::new("templates");
    let templates = format!("--filename={ROOT}/examples/templates");
    let accepted = namespace.kubectl(["apply", "--dry-run=server", &templates]).run();
    assert!(accepted.contains("zoobackup.zabra.dev/"), "{accepted}");
}

/// The operator relies on this, lest two of its replicas should each make the same Secret.
#[test]
fn an_apply_at_a_stale_version_creates_an_object_but_replaces_none() {
    let namespace = Namespace::new("only-if-absent");
    let apply = |password: &str| {
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "app", "resourceVersion": "1"},
            "stringData": {"password": password},
        });
        let arguments = ["apply", "--server-side", "--force-conflicts", "--filename=-"];
        namespace.kubectl(arguments).attempt_with(&secret.to_string())
    };
    apply("first").expect("the name is free");
    assert_refused(apply("second"), "the object has been modified");
}
