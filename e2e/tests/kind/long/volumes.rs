//! Volumes that are wiped, lost or outgrown.

use anyhow::{Context, bail, ensure};
use serde_json::json;
use zabra_e2e::kind::{Ensemble, Namespace, Run, Witness, Workload, each, eventually};

#[test]
fn each_member_in_turn_returns_from_a_wiped_volume() {
    let namespace = Namespace::new("wiped");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let workload = Workload::on(&ensemble);

    for (id, pod) in ensemble.pods() {
        pod.node.exec(["find", &ensemble.get_volume_path(id), "-type", "f", "-delete"]).run();
        namespace.delete(["pod", &pod.name]);
        ensemble.settle();
    }
    workload.assert_undisturbed(&ensemble);
}

#[test]
fn a_lost_quorum_is_reported_until_a_survivor_is_named() {
    let namespace = Namespace::new("lost-quorum");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let witness = Witness::new(&namespace);
    let survivor = ensemble.leader();
    let target = ensemble.member(survivor);
    eventually("a node is written", || witness.create(&target, "/precious", "kept"));

    // Paused, so that the first is not admitted again before the second is lost.
    ensemble.change(json!({"paused": true}));
    ensemble.wait_until_not("Ready", "Paused");
    for id in ensemble.pods().into_keys().filter(|id| *id != survivor) {
        ensemble.destroy_volume(id);
    }
    ensemble.change(json!({"paused": null, "replicas": 1}));
    ensemble.wait_until_not("Available", "");
    let recovery = eventually("status shows what is left", || {
        let status = ensemble.status();
        let blank = each(&status["members"]).filter(|member| member["role"] == "Unfounded");
        ensure!(blank.count() == 2, "{status}");
        let left = each(&status["members"]).find(|member| member["role"] == "Looking");
        let left = left.with_context(|| status.to_string())?;
        Ok(json!({"ensembleId": status["ensembleId"], "member": left["id"], "zxid": left["zxid"]}))
    });
    assert_eq!(recovery["member"], survivor);
    assert!(witness.create(&target, "/refused", "").is_err());

    ensemble.change(json!({"recovery": recovery, "replicas": 3}));
    for id in ensemble.settle().into_keys() {
        let member = ensemble.member(id);
        assert_eq!(eventually("it serves", || witness.get(&member, "/precious")), "kept");
    }
}

/// kind's storage class cannot grow a volume in place.
#[test]
fn storage_grows_by_replacing_members() {
    let namespace = Namespace::new("storage");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3, "storage": {"size": "1Gi"}}));
    let workload = Workload::start(&namespace, ensemble.service(2181));

    ensemble.change(json!({"storage": {"size": "2Gi"}}));
    ensemble.settle();
    eventually("three claims of the new size are all there is", || {
        let claims = ensemble.list("pvc")?;
        let sizes: Vec<_> = each(&claims).map(|c| &c["status"]["capacity"]["storage"]).collect();
        ensure!(sizes == ["2Gi"; 3], "{sizes:?}");
        Ok(())
    });
    workload.assert_undisturbed(&ensemble);
}

#[test]
fn the_data_moves_to_the_class_and_size_in_the_spec() {
    let namespace = Namespace::new("classes");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1}));
    let workload = Workload::start(&namespace, ensemble.service(2181));
    let node = &ensemble.pods()[&1].node;

    for (class, size) in [(Some("fast"), Some("2Gi")), (Some("slow"), Some("1Gi")), (None, None)] {
        if let Some(class) = class {
            node.offer_volume(&namespace, &format!("{}-{class}", namespace.name), class, None);
        }
        ensemble.change(json!({"storage": {"storageClassName": class, "size": size}}));
        ensemble.settle();
        eventually("one such claim is all there is", || {
            let claims = ensemble.list("pvc")?;
            let [claim] = each(&claims).collect::<Vec<_>>()[..] else { bail!("{claims}") };
            assert_eq!(claim["spec"]["storageClassName"], class.unwrap_or("standard"));
            assert_eq!(claim["spec"]["resources"]["requests"]["storage"], size.unwrap_or("5Gi"));
            Ok(())
        });
    }
    workload.assert_undisturbed(&ensemble);
}

#[test]
fn claims_go_with_the_ensemble_if_the_manifest_says_so() {
    let namespace = Namespace::new("when-deleted");
    let spec = json!({"replicas": 1, "storage": {"whenDeleted": "Delete"}});
    let ensemble = Ensemble::create(&namespace, spec);

    namespace.delete([ensemble.object().as_str()]);
    eventually("nothing is left", || {
        let left = ensemble.list("pvc,pods,secrets,services")?;
        ensure!(each(&left).count() == 0, "{left}");
        Ok(())
    });
}

#[test]
fn a_change_to_retain_takes_effect_while_paused() {
    let namespace = Namespace::new("paused-retain");
    let spec = json!({"replicas": 1, "storage": {"whenDeleted": "Delete"}});
    let ensemble = Ensemble::create(&namespace, spec);

    ensemble.change(json!({"paused": true, "storage": {"whenDeleted": "Retain"}}));
    for object in ["pvc/zoo-1-data", "secret/zoo-ca"] {
        eventually(&format!("{object} has no owner"), || {
            ensure!(namespace.get(object)?["metadata"]["ownerReferences"].is_null());
            Ok(())
        });
    }
}
