//! The figures in the docs, which `--nocapture` shows. Only what is not a speed is asserted.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;
use zabra_e2e::kind::{Ensemble, Namespace, Run, TAG, Workload, each, kubectl, operator, text};

#[test]
fn founding_growing_and_upgrading() {
    let namespace = Namespace::exclusive("timings");
    let ensemble = Ensemble::named(&namespace, "zoo");
    let time = |what: &str, change: &dyn Fn()| {
        let start = Instant::now();
        change();
        namespace.wait_ready(&ensemble.object());
        println!("FIGURE {what}: {:.1?}", start.elapsed());
    };

    time("apply to Ready", &|| namespace.apply(&Ensemble::manifest("zoo", json!({"replicas": 3}))));
    time("3 to 5", &|| ensemble.scale(5));
    time("5 to 3", &|| ensemble.scale(3));

    let members = ensemble.settle().into_keys();
    let workloads: Vec<_> =
        members.map(|id| Workload::start(&namespace, ensemble.member(id))).collect();
    let leader = ensemble.leader();
    time("rolling upgrade", &|| {
        let order = ensemble.roll(json!({"image": format!("zabra:{TAG}-next")}));
        assert_eq!(order.last(), Some(&leader), "the leader goes last");
    });
    for workload in workloads {
        let report = workload.assert_no_write_lost(&ensemble);
        assert_eq!(report.disconnections, 1, "a client notices only its own member's restart");
        println!("FIGURE slowest write on a running member: {:.0?}", report.longest_wait);
    }
}

#[test]
fn an_idle_operator_with_twenty_ensembles_writes_nothing() {
    let namespace = Namespace::exclusive("idle");
    count_operators_writes(&namespace);
    let names: Vec<_> = (0..20).map(|n| format!("zoo{n}")).collect();
    for name in &names {
        namespace.apply(&Ensemble::manifest(name, json!({"replicas": 1})));
    }
    for name in &names {
        Ensemble::named(&namespace, name).settle();
    }

    let before = operators_writes();
    sleep(Duration::from_secs(60));
    assert_eq!(operators_writes(), before);

    for pod in each(&operator::kubectl(["get", "pods"]).json().expect("they exist")["items"]) {
        let path =
            format!("/api/v1/nodes/{}/proxy/metrics/resource", text(&pod["spec"]["nodeName"]));
        let metrics = kubectl().args(["get", "--raw", &path]).run();
        let name = text(&pod["metadata"]["name"]);
        let memory = |line: &&str| line.starts_with("container_memory") && line.contains(&name);
        println!("FIGURE {}", metrics.lines().find(memory).expect("the kubelet measures it"));
    }
}

/// The API server's own counts of writes include the kubelets' and the controllers'. A flow schema
/// has it count one client's apart.
fn count_operators_writes(namespace: &Namespace) {
    let account = json!({"namespace": "zabra-system", "name": "zabra-operator"});
    let but_leases =
        ["", "apps", "batch", "events.k8s.io", "networking.k8s.io", "policy", "zabra.dev"];
    namespace.apply(&json!({
        "apiVersion": "flowcontrol.apiserver.k8s.io/v1",
        "kind": "FlowSchema",
        "metadata": {"name": "operators-writes"},
        "spec": {
            "priorityLevelConfiguration": {"name": "workload-low"},
            "rules": [{
                "subjects": [{"kind": "ServiceAccount", "serviceAccount": account}],
                "resourceRules": [{
                    "verbs": ["create", "update", "patch", "delete"],
                    "apiGroups": but_leases,
                    "resources": ["*"],
                    "namespaces": ["*"],
                }],
            }],
        },
    }));
}

/// The line of the counter, which includes writes that changed nothing.
fn operators_writes() -> String {
    let series =
        r#"apiserver_flowcontrol_dispatched_requests_total{flow_schema="operators-writes""#;
    let metrics = kubectl().args(["get", "--raw", "/metrics"]).run();
    metrics.lines().find(|line| line.starts_with(series)).expect("founding took writes").to_owned()
}
