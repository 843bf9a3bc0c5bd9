//! Manifests that are wrong, and objects that are edited by hand.

use anyhow::ensure;
use serde_json::json;
use zabra_e2e::kind::{Ensemble, Namespace, Run, Workload, eventually, kubectl};

#[test]
fn mistakes_are_reported_and_edits_by_hand_are_undone() {
    let namespace = Namespace::new("mistakes");
    let misspelt = json!({"replicas": 1, "podTemplate": {"spec": {"nodeSelektor": {"a": "b"}}}});
    namespace.apply(&Ensemble::manifest("misspelt", misspelt));
    Ensemble::named(&namespace, "misspelt").wait_until_not("Ready", "nodeSelektor is not a field");

    namespace.kubectl(["create", "configmap", "zoo-1", "--from-literal=owner=another"]).run();
    let theirs = namespace.get("configmap/zoo-1").expect("it exists");
    namespace.apply(&Ensemble::manifest("zoo", json!({"replicas": 1})));
    let ensemble = Ensemble::named(&namespace, "zoo");
    ensemble.wait_until_not("Ready", "ConfigMap zoo-1 exists");
    assert_eq!(namespace.get("configmap/zoo-1").expect("it exists"), theirs);
    namespace.delete(["configmap/zoo-1"]);
    ensemble.settle();

    ensemble.change(json!({"config": {"tickTime": "soon"}}));
    ensemble.wait_until_not("Ready", "tickTime");
    ensemble.change(json!({"config": null}));
    ensemble.settle();

    for (object, field, value) in [
        ("statefulset/zoo-1", "replicas", json!(0)),
        ("service/zoo", "selector", json!({"a": "b"})),
    ] {
        let before = namespace.get(object).expect("it exists")["spec"].take();
        namespace.patch(object, &json!({"spec": {field: value}})).expect("it is valid");
        eventually(&format!("{object} is as it was"), || {
            ensure!(namespace.get(object)?["spec"] == before);
            Ok(())
        });
    }
    ensemble.settle();
}

#[test]
fn damaged_authorities_are_reported_and_left_for_a_person_to_restore() {
    let namespace = Namespace::new("damaged-authorities");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1}));
    let workload = Workload::on(&ensemble);
    let intact = namespace.secret("zoo-ca");
    let store = |pem: &str| {
        let patch = json!({"stringData": {"peers.pem": pem}});
        namespace.patch("secret/zoo-ca", &patch).expect("it exists");
    };

    store("damaged");
    ensemble.wait_until_not("Ready", "Secret zoo-ca holds no usable authorities");
    eventually("a warning is recorded", || {
        let warnings = "--field-selector=reason=ReconcileFailed,type=Warning";
        ensure!(namespace.kubectl(["get", "events", warnings]).attempt()?.contains("zoo-ca"));
        Ok(())
    });
    assert_eq!(namespace.secret("zoo-ca")["peers.pem"], "damaged");

    store(&intact["peers.pem"]);
    ensemble.settle();
    assert_eq!(namespace.secret("zoo-ca"), intact);
    assert_eq!(workload.assert_undisturbed(&ensemble).disconnections, 0);
}

#[test]
fn an_ensemble_that_the_operator_cannot_parse_stalls_no_other() {
    let namespace = Namespace::new("malformed");
    // As the CRD of a later release might.
    let types = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/service\
                 /properties/type/enum/-";
    let patch = json!([{"op": "add", "path": types, "value": "Novel"}]).to_string();
    kubectl().args(["patch", "crd/zooensembles.zabra.dev", "--type=json", "--patch", &patch]).run();
    let service = json!({"type": "Novel", "allowAnonymous": true});
    let novel = Ensemble::manifest("novel", json!({"replicas": 1, "service": service}));
    eventually("the API server takes the new value", || namespace.try_apply(&novel));

    Ensemble::named(&namespace, "novel").wait_until_not("Ready", "unknown variant `Novel`");
    Ensemble::create(&namespace, json!({"replicas": 1}));
}
