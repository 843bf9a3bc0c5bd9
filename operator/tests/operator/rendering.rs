//! What each part of the spec does to the objects.

use std::fs;

use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};
use zabra_operator::api::{ZooBackup, ZooEnsemble, ZooUser, bytes_of};
use zabra_operator::cluster::Kind;
use zabra_operator::names::{Names, annotation, label};
use zabra_operator::plan::{View, plan};
use zabra_operator::render::is_copied_member_secret;
use zabra_operator::status;

use crate::fixture::{Fixture, HOME};

fn revision(spec: Value) -> String {
    Fixture::new(spec).goal().unwrap().revision
}

fn pod(fixture: &Fixture) -> Value {
    fixture.get(Kind::StatefulSet, "zoo-1")["spec"]["template"].take()
}

fn zoo_cfg(fixture: &Fixture) -> Vec<String> {
    let map = fixture.get(Kind::ConfigMap, "zoo-1");
    map["data"]["zoo.cfg"].as_str().unwrap().lines().map(str::to_owned).collect()
}

/// If this fails, upgrading the operator would restart every ensemble.
#[test]
fn revisions_are_the_same_in_every_release() {
    assert_eq!(revision(json!({})), "7431c299cf496dd4");
}

#[test]
fn only_what_a_member_reads_at_its_start_restarts_it() {
    let plain = revision(json!({}));
    for spec in [
        json!({ "image": "zabra:2" }),
        json!({ "clusterVersion": 1 }),
        json!({ "resources": { "limits": { "cpu": 1 } } }),
        json!({ "config": { "tickTime": "2000" } }),
        json!({ "tls": { "clients": "Optional" } }),
        json!({ "podTemplate": { "metadata": { "annotations": { "restart": "1" } } } }),
        json!({ "commonLabels": { "team": "a" } }),
    ] {
        assert_ne!(revision(spec.clone()), plain, "{spec}");
    }
    for spec in [
        json!({ "replicas": 5, "observers": 1 }),
        json!({ "image": "zabra:1" }),
        json!({ "storage": { "size": "9Gi", "whenDeleted": "Delete" } }),
        json!({ "tls": { "certificateLifetime": "1h", "authorityLifetime": "2h" } }),
        json!({ "auth": { "anonymous": "Deny" }, "networkPolicy": { "enabled": false } }),
        json!({ "restartPause": "1m", "replaceAfter": "1h", "paused": true }),
    ] {
        assert_eq!(revision(spec.clone()), plain, "{spec}");
    }
}

#[test]
fn a_founded_ensemble_keeps_the_default_image_that_it_started_with() {
    let mut fixture = Fixture::new(json!({}));
    let (objects, revision) = (fixture.dump(), fixture.goal().unwrap().revision);
    fixture.options.server_image = "zabra:2".into();
    fixture.settle();
    assert_eq!(fixture.dump(), objects);
    assert_eq!(fixture.goal().unwrap().revision, revision);

    fixture.ensemble.status = None;
    assert_ne!(fixture.goal().unwrap().revision, revision);
}

fn annotate_claims(fixture: &mut Fixture, key: &str, value: &str) {
    for id in 1..=3 {
        let claim = fixture.edit(Kind::PersistentVolumeClaim, &format!("zoo-{id}-data"));
        claim.annotations_mut().insert(key.into(), value.into());
    }
}

#[test]
fn recreated_ensemble_without_status_keeps_its_default_image() {
    let mut fixture = Fixture::new(json!({}));
    annotate_claims(&mut fixture, annotation::ENSEMBLE_ID, "00000000000000aa");
    fixture.ensemble.status = None;
    fixture.options.server_image = "zabra:2".into();
    let get_image = |it: &Fixture| it.with_blueprint(|_, spec| spec.image.to_owned()).unwrap();
    assert_eq!(get_image(&fixture), "zabra:1");

    let set = fixture.edit(Kind::StatefulSet, "zoo-3");
    set.annotations_mut().insert(annotation::DEFAULT_IMAGE.into(), "zabra:9".into());
    assert_eq!(get_image(&fixture), "zabra:1");
    fixture.objects.retain(|object| object.kind != Kind::StatefulSet);
    assert_eq!(get_image(&fixture), "zabra:1");
}

#[test]
fn pinned_cluster_version_reaches_zoo_cfg() {
    let has_pin = |spec| zoo_cfg(&Fixture::new(spec)).contains(&"clusterVersion=1".to_owned());
    assert!(has_pin(json!({ "clusterVersion": 1 })) && !has_pin(json!({})));
}

#[test]
fn volume_id_changes_only_for_a_restored_pvc() {
    let mut fixture = Fixture::new(json!({}));
    let render_with = |fixture: &mut Fixture, uid: &str, recorded_uid: &str| {
        let claim = fixture.edit(Kind::PersistentVolumeClaim, "zoo-1-data");
        claim.metadata.uid = Some(uid.into());
        claim.annotations_mut().insert(annotation::PVC_UID.into(), recorded_uid.into());
        fixture.settle();
        zoo_cfg(fixture).iter().find_map(|line| Some(line.strip_prefix("volumeId=")?.to_owned()))
    };
    assert_eq!(render_with(&mut fixture, "a", "a").unwrap(), "original");
    assert_eq!(render_with(&mut fixture, "b", "pending").unwrap(), "original");
    assert_eq!(render_with(&mut fixture, "c", "b").unwrap(), "c");
    annotate_claims(&mut fixture, annotation::RESTORED, "true");
    assert_eq!(render_with(&mut fixture, "c", "c"), None);
    assert_eq!(render_with(&mut fixture, "d", "c").unwrap(), "d");
}

#[test]
fn member_secret_is_excluded_from_backups_and_recognised_in_another_namespace() {
    let fixture = Fixture::new(json!({}));
    let is_copied = |name: &str, namespace: &str| {
        let names = Names { namespace: namespace.into(), ..fixture.goal().unwrap().names };
        is_copied_member_secret(&names, &fixture.secret(name))
    };
    assert!(is_copied("zoo-1-tls", "copy"));
    assert!(!is_copied("zoo-1-tls", HOME) && !is_copied("zoo-ca", "copy"));
    let is_excluded = |name| fixture.secret(name).labels().contains_key(label::EXCLUDE_FROM_BACKUP);
    assert_eq!(["zoo-1-tls", "zoo-ca"].map(is_excluded), [true, false]);
}

#[test]
fn external_service_without_authentication_gets_a_condition() {
    let has_condition = |mut spec: Value| {
        spec["service"]["type"] = "LoadBalancer".into();
        let status = Fixture::new(spec).with_blueprint(|snapshot, blueprint| {
            let goal = blueprint.goal();
            let view = View::new(&goal, &snapshot.observed);
            status::of_ensemble(&snapshot.ensemble, &view, &plan(&view))
        });
        status::find(&status.unwrap().conditions, "AnonymousExposure").is_some()
    };
    let require_certificates =
        |clients| json!({ "tls": { "clients": clients, "clientCertificates": "Required" } });
    assert!(has_condition(json!({})) && has_condition(require_certificates("Optional")));
    for spec in [
        json!({ "auth": { "anonymous": "Deny" } }),
        json!({ "service": { "allowAnonymous": true } }),
        json!({ "config": { "sessionRequireClientSASLAuth": "true" } }),
        require_certificates("Required"),
    ] {
        assert!(!has_condition(spec.clone()), "{spec}");
    }
}

#[test]
fn a_member_keeps_its_template_and_settings_until_its_turn() {
    let mut fixture = Fixture::new(json!({}));
    let before = (pod(&fixture), zoo_cfg(&fixture));
    fixture.change(json!({ "image": "typo", "config": { "tickTime": "x" } }));
    assert_eq!((pod(&fixture), zoo_cfg(&fixture)), before);
}

#[test]
fn settings_override_the_defaults_and_stay_text() {
    let config = json!({ "zookeeper.maxClientCnxns": "5", "superUser": r"a\" });
    let lines =
        zoo_cfg(&Fixture::new(json!({ "config": config, "tls": { "clients": "Required" } })));
    for line in [
        "maxClientCnxns=5",
        r"superUser=a\\",
        "maxSessionTimeout=600000",
        "myid=1",
        "secureClientPort=2281",
        "server.3=zoo-3.home.svc.cluster.local:2888:3888:participant;0.0.0.0:2281",
    ] {
        assert!(lines.iter().any(|other| other == line), "no {line} in {lines:?}");
    }
    assert_eq!(lines.iter().filter(|line| line.contains("maxClientCnxns")).count(), 1);
}

#[test]
fn a_pod_template_merges_by_name_and_cannot_change_a_members_identity() {
    let pod = pod(&Fixture::new(json!({ "podTemplate": {
        "metadata": { "labels": { "zabra.dev/member": "9", "tier": "gold" } },
        "spec": { "containers": [
            { "name": "zabra", "env": [{ "name": "RUST_LOG", "value": "debug" }] },
            { "name": "sidecar", "image": "other", "resources": { "limits": { "cpu": 1 } } },
        ]},
    }})));
    let (labels, containers) = (&pod["metadata"]["labels"], &pod["spec"]["containers"]);
    assert_eq!([&labels["zabra.dev/member"], &labels["tier"]], ["1", "gold"]);
    assert_eq!([&containers[0]["image"], &containers[0]["env"][0]["value"]], ["zabra:1", "debug"]);
    assert_eq!(containers[1]["resources"]["limits"]["cpu"], "1");
}

#[test]
fn a_mistake_in_a_pod_template_is_named() {
    let fault = |spec: Value| {
        let fixture = Fixture::new(json!({ "podTemplate": { "spec": spec } }));
        fixture.goal().unwrap_err().to_string()
    };
    assert_eq!(
        fault(json!({ "containers": [{ "name": "zabra", "envs": [] }] })),
        "spec.podTemplate.spec.containers[0].envs is not a field of a pod template"
    );
    assert!(fault(json!({ "tolerations": "all" })).contains("expected a sequence"));
}

#[test]
fn what_is_retained_has_no_owner_and_no_tracking_label() {
    let labels = json!({ "team": "a", "kustomize.toolkit.fluxcd.io/name": "apps" });
    let mut fixture = Fixture::new(json!({ "commonLabels": labels }));
    let retained = [(Kind::PersistentVolumeClaim, "zoo-1-data"), (Kind::Secret, "zoo-ca")];
    for (kind, name) in retained {
        let metadata = &fixture.get(kind, name)["metadata"];
        assert_eq!(metadata["ownerReferences"], Value::Null);
        assert_eq!(metadata["labels"]["team"], "a");
        assert_eq!(metadata["labels"]["kustomize.toolkit.fluxcd.io/name"], Value::Null);
        let options = &metadata["annotations"]["argocd.argoproj.io/sync-options"];
        assert_eq!(options, "Prune=false,Delete=false");
    }
    fixture.change(json!({ "storage": { "whenDeleted": "Delete" } }));
    for (kind, name) in retained {
        assert_eq!(fixture.get(kind, name)["metadata"]["ownerReferences"][0]["name"], "zoo");
    }
}

#[test]
fn a_claim_with_another_ensembles_data_is_never_owned() {
    let mut fixture = Fixture::new(json!({ "storage": { "whenDeleted": "Delete" } }));
    let claim = fixture.edit(Kind::PersistentVolumeClaim, "zoo-1-data");
    claim.annotations_mut().insert(annotation::ENSEMBLE_ID.into(), "00000000000000bb".into());
    fixture.settle();
    let is_owned = |name| {
        fixture.get(Kind::PersistentVolumeClaim, name)["metadata"]["ownerReferences"].is_array()
    };
    assert_eq!(["zoo-1-data", "zoo-2-data"].map(is_owned), [false, true]);
}

#[test]
fn claims_that_the_garbage_collector_has_yet_to_reach_are_not_adopted() {
    let mut fixture = Fixture::new(json!({ "storage": { "whenDeleted": "Delete" } }));
    let claim = fixture.edit(Kind::PersistentVolumeClaim, "zoo-1-data");
    claim.annotations_mut().insert(annotation::ENSEMBLE_ID.into(), "00000000000000aa".into());
    fixture.ensemble.status = None;
    let has_id = |fixture: &Fixture| {
        fixture.with_blueprint(|it, spec| View::new(&spec.goal(), &it.observed).id.is_some())
    };
    assert!(has_id(&fixture).unwrap());
    fixture.ensemble.metadata.uid = Some("successor".into());
    assert!(!has_id(&fixture).unwrap());
}

#[test]
fn an_object_made_for_another_purpose_is_never_replaced() {
    let fixture = Fixture::new(json!({}));
    let service = |name: &str| {
        fixture.objects.iter().find(|it| it.kind == Kind::Service && it.name() == name).unwrap()
    };
    let mut theirs = service("zoo-1").object.clone();
    assert!(service("zoo-1").may_replace(&theirs));
    assert!(!service("zoo").may_replace(&theirs));
    theirs
        .metadata
        .labels
        .as_mut()
        .unwrap()
        .insert("app.kubernetes.io/managed-by".into(), "Helm".into());
    assert!(!service("zoo-1").may_replace(&theirs));
}

#[test]
fn sizes_and_periods_are_read_in_every_form_that_the_api_server_gives() {
    let spec =
        json!({ "storage": { "size": "2Ti" }, "restartPause": "1h2m3s", "replaceAfter": "0s" });
    let goal = Fixture::new(spec).goal().unwrap();
    assert_eq!((goal.storage_bytes, goal.restart_pause, goal.replace_after), (2 << 40, 3723, None));
    let sizes = ["1536Mi", "1.5Gi", "1610612736", "1610612736000m", "1610612.736k"];
    assert_eq!(sizes.map(bytes_of), [Some(3 << 29); 5]);
    assert_eq!(["", "Gi", "1X"].map(bytes_of), [None; 3]);
}

#[test]
fn every_example_is_understood_in_full() {
    let list = |name| fs::read_dir(format!("{}/../{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let entries = ["examples", "examples/templates"].into_iter().flat_map(list);
    let paths = entries.map(|entry| entry.unwrap().path());
    let mut ensembles = 0;
    for path in paths.filter(|path| path.extension().is_some_and(|it| it == "yaml")) {
        for document in serde_yaml::Deserializer::from_str(&fs::read_to_string(&path).unwrap()) {
            let manifest = Value::deserialize(document).unwrap();
            let parsed = match manifest["kind"].as_str().unwrap() {
                "ZooEnsemble" => json!(ZooEnsemble::deserialize(&manifest).unwrap()),
                "ZooUser" => json!(ZooUser::deserialize(&manifest).unwrap()),
                "ZooBackup" => json!(ZooBackup::deserialize(&manifest).unwrap()),
                _ => continue,
            };
            assert_eq!(zabra_operator::render::dropped_field(&manifest, &parsed), None, "{path:?}");
            ensembles += usize::from(manifest["kind"] == "ZooEnsemble");
        }
    }
    assert!(ensembles > 0);
}
