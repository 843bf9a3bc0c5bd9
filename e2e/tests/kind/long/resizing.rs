//! Resizes that are large, reversed or blocked.

use anyhow::ensure;
use serde_json::json;
use zabra_e2e::kind::{
    Ensemble, Namespace, Witness, Workload, assert_none_restarted, each, eventually,
};

#[test]
fn a_resize_can_be_reversed_midway_and_reversed_again() {
    let namespace = Namespace::new("reversed");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1}));
    let workload = Workload::start(&namespace, ensemble.service(2181));
    let wait_for_voters = |what: &str, reached: fn(u64) -> bool| {
        eventually(what, || {
            ensure!(ensemble.status()["readyReplicas"].as_u64().is_some_and(reached));
            Ok(())
        });
    };

    ensemble.scale(7);
    wait_for_voters("it has begun to grow", |voters| voters > 1);
    ensemble.scale(3);
    ensemble.settle();

    ensemble.scale(7);
    ensemble.settle();
    ensemble.scale(1);
    wait_for_voters("it has begun to shrink", |voters| voters < 7);
    ensemble.scale(5);
    ensemble.settle();
    workload.assert_undisturbed(&ensemble);
}

#[test]
fn ten_ensembles_resize_at_once_though_one_cannot_be_reached() {
    let namespace = Namespace::exclusive("ten");
    let witness = Witness::new(&namespace);
    let ensembles: Vec<_> =
        (0..10).map(|n| Ensemble::named(&namespace, &format!("zoo{n}"))).collect();
    let (unreachable, healthy) = ensembles.split_first().expect("there are ten");
    namespace.apply(&Ensemble::manifest(
        &unreachable.name,
        json!({"replicas": 1, "image": "zabra:absent"}),
    ));
    for ensemble in healthy {
        namespace.apply(&Ensemble::manifest(&ensemble.name, json!({"replicas": 1})));
    }
    for ensemble in healthy {
        ensemble.settle();
        eventually("a write", || witness.create(&ensemble.target(), "/name", &ensemble.name));
    }

    for replicas in [3, 1] {
        ensembles.iter().for_each(|ensemble| ensemble.scale(replicas));
        for ensemble in healthy {
            assert_eq!(ensemble.settle().len(), replicas as usize);
            let name = eventually("a read", || witness.get(&ensemble.target(), "/name"));
            assert_eq!(name, ensemble.name);
        }
    }
}

#[test]
fn observers_come_and_go_without_touching_the_voters() {
    let namespace = Namespace::new("observers");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let voters = ensemble.pods();

    ensemble.change(json!({"observers": 2}));
    ensemble.settle();
    let status = ensemble.status();
    assert_eq!((&status["readyReplicas"], &status["readyObservers"]), (&json!(3), &json!(2)));
    let observer = each(&status["members"]).find(|member| member["role"] == "Observer");
    let observer = observer.and_then(|member| member["id"].as_u64()).expect("status lists it");
    Workload::start(&namespace, ensemble.member(observer)).assert_undisturbed(&ensemble);

    let workload = Workload::start(&namespace, ensemble.service(2181));
    for observers in [Some(1), None] {
        ensemble.change(json!({"observers": observers}));
        assert_none_restarted(&voters, &ensemble.settle());
    }
    workload.assert_undisturbed(&ensemble);
}

#[test]
fn a_paused_ensemble_is_left_alone() {
    let namespace = Namespace::new("paused");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1}));
    let before = ensemble.pods();

    ensemble.change(json!({"paused": true, "replicas": 3}));
    ensemble.wait_until_not("Ready", "Paused");
    assert_eq!(ensemble.pods(), before);

    ensemble.change(json!({"paused": null}));
    assert_none_restarted(&before, &ensemble.settle());
}
