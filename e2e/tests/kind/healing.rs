//! Losses that the operator repairs without a person.

use anyhow::ensure;
use serde_json::json;
use zabra_e2e::kind::{Ensemble, Namespace, Workload, each, eventually};

#[test]
fn the_leader_returns_after_its_volume_is_deleted() {
    let namespace = Namespace::new("lost-volume");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let workload = Workload::on(&ensemble);

    let leader = ensemble.leader();
    ensemble.destroy_volume(leader);
    let pods = ensemble.settle();
    workload.assert_sessions_lasted();

    // Two of the three make a quorum only if the newcomer votes.
    ensemble.change(json!({"paused": true}));
    ensemble.wait_until_not("Ready", "Paused");
    let other = pods.into_keys().find(|id| *id != leader).expect("there are three");
    namespace.delete_with(&["--cascade=foreground"], [&*format!("statefulset/zoo-{other}")]);
    workload.wait_for_writes();

    ensemble.change(json!({"paused": null}));
    ensemble.settle();
    workload.assert_undisturbed(&ensemble);
}

#[test]
fn deleted_objects_return_and_a_recreated_ensemble_finds_its_data() {
    let namespace = Namespace::new("deleted");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let identity = ensemble.status()["ensembleId"].take();
    let workload = Workload::on(&ensemble);

    let kinds = "statefulsets,services,configmaps,secrets,poddisruptionbudgets,networkpolicies";
    let count = || Ok::<_, anyhow::Error>(each(&ensemble.list(kinds)?).count());
    let before = count().expect("they can be listed");
    let id = ensemble.follower();
    let doomed = format!(
        "service/zoo configmap/zoo pdb/zoo networkpolicy/zoo \
         service/zoo-{id} configmap/zoo-{id} secret/zoo-{id}-tls statefulset/zoo-{id}"
    );
    namespace.delete_with(&["--cascade=foreground"], doomed.split(' '));
    eventually("every object is back", || {
        ensure!(count()? == before);
        Ok(())
    });
    ensemble.settle();
    workload.assert_sessions_lasted();

    namespace.delete_with(&["--cascade=foreground"], [&*ensemble.object()]);
    assert_eq!(ensemble.pods().len(), 0, "a foreground deletion waits for the members");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    assert_eq!(ensemble.status()["ensembleId"], identity);
    workload.assert_no_write_lost(&ensemble);
}
