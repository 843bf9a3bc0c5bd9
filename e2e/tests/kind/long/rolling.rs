//! Rolling changes that have to wait.

use anyhow::ensure;
use serde_json::json;
use zabra_e2e::kind::{Ensemble, Namespace, Workload, eventually};

#[test]
fn a_roll_waits_out_the_pause_that_is_in_the_spec() {
    let namespace = Namespace::new("restart-pause");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let workload = Workload::on(&ensemble);
    let before = ensemble.pods();
    let restarted = || ensemble.pods().iter().filter(|(id, pod)| before[id] != **pod).count();
    let pausing = "spec.restartPause has not passed";

    ensemble.change(json!({"restartPause": "1h", "config": {"maxClientCnxns": "100"}}));
    ensemble.wait_until_not("Ready", pausing);
    assert_eq!(restarted(), 0);

    ensemble.change(json!({"restartPause": "30s"}));
    eventually("it pauses after the first member", || {
        ensure!(restarted() == 1 && ensemble.status().to_string().contains(pausing));
        Ok(())
    });

    ensemble.change(json!({"restartPause": null}));
    ensemble.settle();
    assert_eq!(restarted(), 3);
    workload.assert_undisturbed(&ensemble);
}

#[test]
fn a_pod_that_is_refused_or_fits_no_node_stops_the_roll_and_reverting_heals() {
    let namespace = Namespace::new("bad-template");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let workload = Workload::on(&ensemble);

    // The namespace's Pod Security level forbids the first.
    for (pod, trouble) in [
        (json!({"hostPID": true}), "it has no pod"),
        (json!({"nodeSelector": {"zone": "none"}}), "its pod cannot be scheduled"),
    ] {
        let before = ensemble.pods();
        ensemble.change(json!({"podTemplate": {"spec": pod}}));
        ensemble.wait_until_not("Ready", trouble);
        workload.wait_for_writes();

        ensemble.change(json!({"podTemplate": null}));
        let after = ensemble.settle();
        assert_eq!(before.iter().filter(|(id, pod)| after[id] != **pod).count(), 1);
    }
    workload.assert_undisturbed(&ensemble);
}
