//! Changes that restart members.

use anyhow::Context;
use serde_json::json;
use zabra_e2e::kind::{Ensemble, Namespace, TAG, Workload, assert_none_restarted, eventually};

#[test]
fn an_upgrade_restarts_one_member_at_a_time_and_ends_no_session() {
    let namespace = Namespace::new("upgrade");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let workload = Workload::on(&ensemble);

    let image = format!("zabra:{TAG}-next");
    ensemble.roll(json!({"image": image, "config": {"maxClientCnxns": "123"}}));

    for (id, pod) in ensemble.pods() {
        assert_eq!(pod.image, image);
        let member = ensemble.member(id);
        let settings = eventually("conf answers", || workload.witness.word(&member, "conf"));
        assert!(settings.lines().any(|line| line == "maxClientCnxns=123"), "{settings}");
    }
    workload.assert_undisturbed(&ensemble);
}

#[test]
fn a_bad_image_stops_at_one_member_and_reverting_it_heals() {
    let namespace = Namespace::new("bad-image");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let workload = Workload::on(&ensemble);
    let before = ensemble.pods();

    // It is on the nodes, so nothing is pulled, but it holds no server.
    let image = format!("zabra-operator:{TAG}");
    ensemble.change(json!({"image": image}));
    let broken = eventually("one member has the bad image", || {
        let mut pods = ensemble.pods().into_iter();
        pods.find(|(_, pod)| pod.image == image).context("none has")
    });
    ensemble.wait_until_not("Ready", "");
    workload.wait_for_writes();

    ensemble.change(json!({"image": format!("zabra:{TAG}")}));
    let mut others = ensemble.settle();
    others.remove(&broken.0);
    assert_none_restarted(&others, &before);
    workload.assert_undisturbed(&ensemble);
}
