//! Restored PVCs and namespaces, re-created ensembles, and the PVCs that a recovery leaves.

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use zabra_e2e::kind::{
    Ensemble, Namespace, Run, TAG, VolumeSnapshot, Witness, Workload, assert_none_restarted,
    copy_objects, each, eventually, operator,
};

fn write_marker(witness: &Witness, ensemble: &Ensemble<'_>) {
    eventually("a node is written", || witness.create(&ensemble.target(), "/marker", "kept"));
    assert_marker_on_each_member(witness, ensemble);
}

fn assert_marker_on_each_member(witness: &Witness, ensemble: &Ensemble<'_>) {
    for id in ensemble.settle().into_keys() {
        let member = ensemble.member(id);
        assert_eq!(eventually("it serves", || witness.get(&member, "/marker")), "kept");
    }
}

/// Deletes the ensemble and waits until its pods are gone. Its PVCs stay.
fn delete_ensemble(ensemble: &Ensemble<'_>) {
    ensemble.namespace.delete_with(&["--cascade=foreground"], [ensemble.object().as_str()]);
}

/// Restores an ensemble of `image` into a second namespace, in Velero's order.
pub fn assert_copy_becomes_independent(namespace: &Namespace, image: &str) {
    let spec = json!({"replicas": 3, "image": image});
    let original = Ensemble::create(namespace, spec.clone());
    let witness = Witness::new(namespace);
    write_marker(&witness, &original);
    let snapshots = [1, 2, 3].map(|id| VolumeSnapshot::take(&original, id));
    let workload = Workload::on(&original);
    let count_elections = || {
        let read =
            |id| eventually("it has metrics", || original.metric(id, "zabra_elections_total"));
        [1, 2, 3].map(read)
    };
    let election_counts = count_elections();

    let target = namespace.neighbour(&format!("copy-of-{}", namespace.name));
    snapshots.into_iter().for_each(|snapshot| snapshot.restore(&target));
    copy_objects(namespace, &target, "secrets,configmaps,pods,services,statefulsets");
    eventually("the copied member certificates are deleted", || {
        let secrets = target.kubectl(["get", "secrets", "--output=name"]).attempt()?;
        ensure!(secrets.trim() == "secret/zoo-ca", "{secrets}");
        Ok(())
    });
    let copy = Ensemble::create(&target, spec);

    assert_marker_on_each_member(&witness, &copy);
    let status = copy.status();
    assert_ne!(status["ensembleId"], original.status()["ensembleId"]);
    assert_eq!(each(&status["retainedClaims"]).count(), 2);
    let config = eventually("it answers", || witness.get(&copy.target(), "/zookeeper/config"));
    assert_eq!(config.matches(&format!(".{}.svc", target.name)).count(), 3, "{config}");
    eventually("the copy takes writes", || witness.create(&copy.target(), "/copy", ""));
    let names = eventually("it answers", || witness.children(&original.target(), "/"));
    assert!(!names.contains(&"copy".to_owned()));
    assert_eq!(count_elections(), election_counts);
    assert_eq!(workload.assert_undisturbed(&original).disconnections, 0);
}

#[test]
fn copy_in_another_namespace_becomes_independent_and_spares_the_original() {
    assert_copy_becomes_independent(&Namespace::new("original"), &format!("zabra:{TAG}"));
}

#[test]
fn member_on_a_swapped_pvc_is_replaced_and_the_pvc_is_retained() {
    let namespace = Namespace::new("swapped");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let swapped = ensemble.follower();
    let snapshot = VolumeSnapshot::take(&ensemble, swapped).without_metadata();
    let workload = Workload::start(&namespace, ensemble.service(2181));

    ensemble.change(json!({"paused": true}));
    ensemble.wait_until_not("Ready", "Paused");
    let claim = format!("zoo-{swapped}-data");
    namespace.kubectl(["scale", &format!("statefulset/zoo-{swapped}"), "--replicas=0"]).run();
    namespace.delete(["pvc", &claim]);
    snapshot.restore(&namespace);
    ensemble.change(json!({"paused": null}));

    assert!(!ensemble.settle().contains_key(&swapped));
    assert_eq!(ensemble.status()["retainedClaims"], json!([claim]));
    workload.assert_no_write_lost(&ensemble);
}

#[test]
fn ensemble_starts_when_every_pvc_is_restored() {
    let namespace = Namespace::new("all-restored");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let witness = Witness::new(&namespace);
    write_marker(&witness, &ensemble);
    let ensemble_id = ensemble.status()["ensembleId"].take();
    let snapshots = [1, 2, 3].map(|id| VolumeSnapshot::take(&ensemble, id));

    delete_ensemble(&ensemble);
    namespace.delete(["pvc", "zoo-1-data", "zoo-2-data", "zoo-3-data"]);
    snapshots.into_iter().for_each(|snapshot| snapshot.restore(&namespace));
    let restored = Ensemble::create(&namespace, json!({"replicas": 3}));

    assert_marker_on_each_member(&witness, &restored);
    assert_eq!(restored.pods().into_keys().collect::<Vec<_>>(), [1, 2, 3]);
    assert_eq!(restored.status()["ensembleId"], ensemble_id);
    let claims = restored.list("pvc").expect("they can be listed");
    assert!(each(&claims).all(|it| it["metadata"]["annotations"]["zabra.dev/restored"] == "true"));
}

#[test]
fn recovery_under_retain_keeps_the_other_pvcs() {
    let namespace = Namespace::new("kept-pvcs");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let witness = Witness::new(&namespace);
    write_marker(&witness, &ensemble);
    let get_claim_uids = || {
        let get_uid = |name| namespace.get(name).expect("it exists")["metadata"]["uid"].take();
        ["pvc/zoo-2-data", "pvc/zoo-3-data"].map(get_uid)
    };
    let uids = get_claim_uids();

    // Without read permission on their data, two servers exit at every start.
    ensemble.change(json!({"paused": true}));
    ensemble.wait_until_not("Ready", "Paused");
    for (id, pod) in ensemble.pods().into_iter().skip(1) {
        let path = ensemble.get_volume_path(id);
        pod.node.exec(["find", &path, "-type", "f", "-exec", "chmod", "0", "{}", "+"]).run();
        namespace.delete(["pod", &pod.name]);
    }
    ensemble.change(json!({"paused": null}));
    ensemble.wait_until_not("Ready", "NoQuorum");
    let recovery: Value = eventually("the survivor shows its zxid", || {
        let status = ensemble.status();
        let zxid = status["members"][0]["zxid"].as_str().with_context(|| status.to_string())?;
        Ok(json!({"ensembleId": status["ensembleId"], "member": 1, "zxid": zxid}))
    });

    ensemble.change(json!({"recovery": recovery}));
    assert_marker_on_each_member(&witness, &ensemble);
    ensemble.change(json!({"recovery": null}));
    assert_eq!(ensemble.settle().into_keys().collect::<Vec<_>>(), [1, 4, 5]);
    assert_eq!(ensemble.status()["retainedClaims"], json!(["zoo-2-data", "zoo-3-data"]));
    assert_eq!(get_claim_uids(), uids);
}

#[test]
fn recreated_ensemble_keeps_its_image_under_a_newer_operator() {
    let namespace = Namespace::exclusive("orphaned");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1}));
    let before = ensemble.pods();
    let _upgraded = operator::reconfigure(&format!("image.tag={TAG}-next"));

    namespace.delete_with(&["--cascade=orphan"], [ensemble.object().as_str()]);
    assert_none_restarted(&before, &Ensemble::create(&namespace, json!({"replicas": 1})).pods());
    delete_ensemble(&ensemble);
    let recreated = Ensemble::create(&namespace, json!({"replicas": 1}));
    assert_eq!(recreated.pods()[&1].image, before[&1].image);
}
