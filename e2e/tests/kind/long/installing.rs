//! Other ways to run the operator.

use anyhow::ensure;
use serde_json::json;
use zabra_e2e::kind::{
    Ensemble, Namespace, Run, TAG, Workload, add_user, assert_none_restarted, dns, eventually,
    operator, text,
};

#[test]
fn an_upgraded_operator_confined_to_one_namespace_restarts_no_member() {
    let namespace = Namespace::exclusive("confined");
    let elsewhere = namespace.neighbour("elsewhere");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let workload = Workload::on(&ensemble);
    let before = ensemble.pods();

    let settings = format!("watchNamespace={},image.tag={TAG}-next", namespace.name);
    let _confined = operator::reconfigure(&settings);
    elsewhere.apply(&Ensemble::manifest("zoo", json!({"replicas": 1})));
    ensemble.scale(5);
    assert_none_restarted(&before, &ensemble.settle());
    workload.assert_undisturbed(&ensemble);

    assert!(Ensemble::named(&elsewhere, "zoo").status().is_null());
    let identity = "--as=system:serviceaccount:zabra-system:zabra-operator";
    assert!(elsewhere.kubectl(["get", "secrets", identity]).attempt().is_err());
}

#[test]
fn the_second_operator_takes_over_in_the_middle_of_a_resize() {
    let namespace = Namespace::exclusive("takeover");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1}));
    let workload = Workload::on(&ensemble);
    let holder = || {
        let lease = operator::kubectl(["get", "lease/zabra-operator"]).json().expect("it exists");
        text(&lease["spec"]["holderIdentity"])
    };

    let first = holder();
    ensemble.scale(5);
    eventually("the resize has begun", || {
        ensure!(ensemble.pods().len() > 1);
        Ok(())
    });
    operator::kubectl(["delete", "pod", &first]).run();

    ensemble.settle();
    assert_ne!(holder(), first);
    workload.assert_undisturbed(&ensemble);
}

#[test]
fn members_follow_the_cluster_domain_and_a_wrong_one_is_refused() {
    let namespace = Namespace::exclusive("domain");
    let mistyped = ["exec", "deployment/zabra-operator", "--", "/zabra-operator"];
    let refusal = operator::kubectl(mistyped).arg("--cluster-domain=cluster.invalid").attempt();
    let refusal = refusal.expect_err("it does not start").to_string();
    assert!(refusal.contains("cannot resolve kubernetes.default.svc.cluster.invalid"), "{refusal}");

    dns::serve_second_domain("cluster.test");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let workload = Workload::on(&ensemble);
    let wait_for_names_in = |domain: &str| {
        let before = ensemble.pods();
        eventually(&format!("the members are listed under {domain}"), || {
            let config = workload.witness.get(&ensemble.target(), "/zookeeper/config")?;
            ensure!(config.matches(&format!(".svc.{domain}:")).count() == 3, "{config}");
            Ok(())
        });
        assert_eq!(ensemble.settle(), before);
        // The election and the member's return are by the new names.
        ensemble.kill(ensemble.leader());
        ensemble.settle();
    };

    let moved = operator::reconfigure("clusterDomain=cluster.test");
    wait_for_names_in("cluster.test");
    drop(moved);
    wait_for_names_in("cluster.local");
    workload.assert_undisturbed(&ensemble);
}

#[test]
fn a_namespace_with_an_ensemble_and_users_is_deleted_without_the_operator() {
    let namespace = Namespace::exclusive("abandoned");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1}));
    add_user(&namespace, &ensemble, "app", json!({"paths": [{"path": "/app"}]}));

    let _stopped = operator::stop();
    namespace.delete(["namespace", &namespace.name]);
}
