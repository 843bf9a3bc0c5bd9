//! From the previous release's operator and servers to these, and back.

use anyhow::ensure;
use serde_json::json;
use zabra_e2e::kind::{
    Ensemble, Namespace, RELEASED_TAG, TAG, Witness, Workload, add_user, assert_none_restarted,
    change_user, credentials, each, eventually, operator, wait_for_refusal,
};

use crate::long::restores::assert_copy_becomes_independent;

#[track_caller]
fn wait_for_versions(ensemble: &Ensemble<'_>, cluster_version: u32, supported_version: u32) {
    eventually(&format!("the cluster version is {cluster_version}"), || {
        let status = ensemble.status();
        ensure!(status["clusterVersion"] == cluster_version, "{status}");
        ensure!(each(&status["members"]).all(|it| it["supportedVersion"] == supported_version));
        Ok(())
    });
}

#[test]
fn released_ensemble_rolls_forward_and_back_while_pinned_and_loses_no_write() {
    let namespace = Namespace::exclusive("from-released");
    let [released, current] = [RELEASED_TAG, TAG].map(|tag| format!("zabra:{tag}"));
    let released_operator = operator::install_released();
    let spec =
        json!({"replicas": 3, "tls": {"clients": "Optional"}, "service": {"type": "NodePort"}});
    let ensemble = Ensemble::create(&namespace, spec);
    let user_spec = json!({"authentication": "Certificate", "paths": [{"path": "/app"}]});
    let user = add_user(&namespace, &ensemble, "app", user_spec);
    let workload = Workload::start(&namespace, user.clone());
    let before = ensemble.pods();
    assert!(before.values().all(|pod| pod.image == released));

    released_operator.upgrade();
    wait_for_versions(&ensemble, 1, 1);
    namespace.wait_for_condition(&ensemble.object(), "AnonymousExposure", true);
    namespace.wait_for_condition("zoouser/app", "RevocationUnsupported", true);
    assert_none_restarted(&before, &ensemble.settle());
    assert_eq!(credentials(&namespace, "app").identity, user.identity);
    assert_eq!(workload.report().disconnections, 0);

    ensemble.roll(json!({"clusterVersion": 1, "image": current}));
    wait_for_versions(&ensemble, 1, 2);
    ensemble.roll(json!({"image": released}));
    wait_for_versions(&ensemble, 1, 1);
    ensemble.roll(json!({"image": current}));
    wait_for_versions(&ensemble, 1, 2);
    ensemble.roll(json!({"clusterVersion": null, "service": {"allowAnonymous": true}}));
    wait_for_versions(&ensemble, 2, 2);
    namespace.wait_for_condition(&ensemble.object(), "AnonymousExposure", false);
    namespace.wait_for_condition("zoouser/app", "RevocationUnsupported", false);

    // With this replaceAfter, a member that is merely down would be replaced at once.
    ensemble.change(json!({"image": released}));
    ensemble.wait_until_not("Ready", "the cluster version is 2");
    ensemble.change(json!({"replaceAfter": "1s"}));
    ensemble.wait_until_not("Ready", "the cluster version is 2");
    ensemble.change(json!({"image": current, "replaceAfter": null}));
    assert!(ensemble.settle().keys().eq(before.keys()));
    workload.assert_undisturbed(&ensemble);

    let witness = Witness::new(&namespace);
    let rotated = change_user(&namespace, "app", json!({"rotation": 1, "passwordOverlap": "0s"}));
    eventually("the new certificate logs in", || witness.children(&rotated, "/"));
    wait_for_refusal("the released operator's certificate", "cannot connect", || {
        witness.get(&user, "/")
    });
}

#[test]
fn copy_of_released_servers_becomes_independent_and_spares_the_original() {
    let image = format!("zabra:{RELEASED_TAG}");
    assert_copy_becomes_independent(&Namespace::new("released-original"), &image);
}
