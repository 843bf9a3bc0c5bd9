//! From the volumes of an Apache ensemble, by `docs/migration.md`.

use std::sync::LazyLock;

use anyhow::ensure;
use serde_json::{Value, json};
use zabra_e2e::kind::{
    Ensemble, Namespace, Run, Target, Workload, each, eventually, image_for_all_nodes, text,
};

const APACHE: &str = "zk-zookeeper";
const HEADLESS: &str = "zk-zookeeper-headless";

static IMAGE: LazyLock<String> = LazyLock::new(|| image_for_all_nodes("apache"));

/// Where Apache keeps its files.
struct Layout {
    /// Each volume's name, and where it is mounted.
    volumes: &'static [(&'static str, &'static str)],
    data_dir: &'static str,
    log_dir: &'static str,
}

const BITNAMI: Layout = Layout {
    volumes: &[("data", "/bitnami/zookeeper")],
    data_dir: "/bitnami/zookeeper/data",
    log_dir: "/bitnami/zookeeper/data",
};
const BITNAMI_WITH_LOG_VOLUME: Layout = Layout {
    volumes: &[("data", "/bitnami/zookeeper"), ("data-log", "/bitnami/dataLog")],
    log_dir: "/bitnami/dataLog",
    ..BITNAMI
};
const PRAVEGA: Layout =
    Layout { volumes: &[("data", "/data")], data_dir: "/data", log_dir: "/data" };

fn object(api_version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    (body["apiVersion"], body["kind"]) = (json!(api_version), json!(kind));
    body["metadata"]["name"] = json!(name);
    body
}

fn pod_host(namespace: &Namespace, ordinal: u32) -> String {
    format!("{APACHE}-{ordinal}.{HEADLESS}.{}.svc.cluster.local", namespace.name)
}

fn start_apache(namespace: &Namespace, voters: u32, layout: &Layout) {
    let Layout { volumes, data_dir, log_dir } = layout;
    let labels = json!({"app": APACHE});
    let ports = json!([{"name": "tcp-client", "port": 2181}]);
    let service = json!({"spec": {"selector": labels, "ports": ports}});
    let mut headless = service.clone();
    headless["spec"]["clusterIP"] = json!("None");
    headless["spec"]["publishNotReadyAddresses"] = json!(true);
    let servers = (0..voters)
        .map(|n| format!("server.{}={}:2888:3888;2181\n", n + 1, pod_host(namespace, n)));
    let settings = format!(
        "dataDir={data_dir}\ndataLogDir={log_dir}\ntickTime=2000\ninitLimit=10\nsyncLimit=5\n\
         snapCount=200\npreAllocSize=1024\nquorumListenOnAllIPs=true\nstandaloneEnabled=false\n\
         admin.enableServer=false\n"
    );
    let config = json!({"data": {"zoo.cfg": servers.fold(settings, |all, line| all + &line)}});
    let mounts = volumes.iter().chain(&[("conf", "/conf")]);
    let mounts = mounts.map(|(name, path)| json!({"name": name, "mountPath": path}));
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claims = volumes.iter().map(|(name, _)| json!({"metadata": {"name": name}, "spec": claim}));
    let pod = json!({
        "securityContext": {"fsGroup": 1001, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": "zookeeper",
            "image": *IMAGE,
            "args": [data_dir],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "readinessProbe": {"tcpSocket": {"port": 2181}, "periodSeconds": 1},
            "volumeMounts": mounts.collect::<Vec<_>>(),
        }],
        "volumes": [{"name": "conf", "configMap": {"name": APACHE}}],
    });
    let set = json!({"spec": {
        "replicas": voters,
        "serviceName": HEADLESS,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
        "volumeClaimTemplates": claims.collect::<Vec<_>>(),
    }});
    namespace.apply(&object("v1", "Service", APACHE, service));
    namespace.apply(&object("v1", "Service", HEADLESS, headless));
    namespace.apply(&object("v1", "ConfigMap", APACHE, config));
    namespace.apply(&object("apps/v1", "StatefulSet", APACHE, set));
}

fn scale_apache(namespace: &Namespace, replicas: u32) {
    namespace.kubectl(["scale", "statefulset", APACHE, &format!("--replicas={replicas}")]).run();
}

fn successor(voters: u32, volumes: &[Value]) -> Value {
    let apache = json!({"voters": voters, "volumes": volumes});
    Ensemble::manifest("zoo", json!({"replicas": voters, "bootstrap": {"apache": apache}}))
}

/// Leads the Service's name, and each pod's, to the new ensemble.
fn redirect_names(namespace: &Namespace) {
    let service = format!("service/{APACHE}");
    let selector = json!({"spec": {"selector": {"app": null, "zabra.dev/ensemble": "zoo"}}});
    namespace.patch(&service, &selector).expect("the Service can be changed");
    let address = text(&namespace.get(&service).expect("it exists")["spec"]["clusterIP"]);
    let endpoints =
        (0..3).map(|n| json!({"hostname": format!("{APACHE}-{n}"), "addresses": [address]}));
    let slice = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": HEADLESS}},
        "addressType": "IPv4",
        "ports": [{"name": "tcp-client", "port": 2181}],
        "endpoints": endpoints.collect::<Vec<_>>(),
    });
    namespace.apply(&object("discovery.k8s.io/v1", "EndpointSlice", "zabra", slice));
}

#[test]
fn clients_keep_their_connect_strings_and_sessions_though_one_volume_lags() {
    let namespace = Namespace::new("migrating");
    start_apache(&namespace, 3, &BITNAMI);
    let by_pod: Vec<_> = (0..3).map(|n| pod_host(&namespace, n) + ":2181").collect();
    let workloads = [format!("{APACHE}:2181"), by_pod.join(",")]
        .map(|hosts| Workload::start(&namespace, Target::new(hosts)));

    scale_apache(&namespace, 2);
    eventually("the third member has stopped", || {
        ensure!(namespace.get(&format!("pod/{APACHE}-2")).is_err());
        Ok(())
    });
    workloads.iter().for_each(Workload::wait_for_writes);

    // A bare majority, so that the one that lags must be weighed against the other.
    let volumes = [0, 2].map(|n| json!({"claim": format!("data-{APACHE}-{n}")}));
    let refusal = namespace.try_apply(&successor(3, &volumes[..1])).expect_err("one is a minority");
    assert!(refusal.to_string().contains("majority"), "{refusal}");
    namespace.apply(&successor(3, &volumes));
    let ensemble = Ensemble::named(&namespace, "zoo");
    ensemble.wait_until_not("Ready", &format!("waiting for Apache's pod {APACHE}-0 to stop"));

    scale_apache(&namespace, 0);
    redirect_names(&namespace);
    ensemble.settle();
    for workload in workloads {
        let report = workload.assert_undisturbed(&ensemble);
        println!("FIGURE longest time without a write: {:?}", report.longest_gap);
    }
}

#[test]
fn checks_of_the_volumes_are_forgotten_if_apache_is_started_again() {
    let namespace = Namespace::new("restarted");
    start_apache(&namespace, 1, &PRAVEGA);
    Workload::start(&namespace, Target::new(format!("{APACHE}:2181"))).wait_for_writes();
    scale_apache(&namespace, 0);
    // The claim that does not exist keeps the import from starting.
    let volumes = [0, 1].map(|n| json!({"claim": format!("data-{APACHE}-{n}")}));
    namespace.apply(&successor(3, &volumes));
    let wait_for_jobs = |what, count| {
        eventually(what, || {
            ensure!(each(&namespace.get("jobs")?["items"]).count() == count);
            Ok(())
        })
    };
    wait_for_jobs("both volumes are being checked", 2);

    scale_apache(&namespace, 1);
    wait_for_jobs("the checks are gone", 0);
    Ensemble::named(&namespace, "zoo").wait_until_not("Ready", "waiting for Apache's pod");
}

#[test]
fn a_client_keeps_its_session_from_pravegas_layout() {
    let volume = json!({"claim": format!("data-{APACHE}-0")});
    migrate_sole_voter(&Namespace::new("pravega"), &PRAVEGA, volume);
}

#[test]
fn a_client_keeps_its_session_from_a_separate_log_volume() {
    let [claim, log_claim] = ["data", "data-log"].map(|volume| format!("{volume}-{APACHE}-0"));
    let volume = json!({"claim": claim, "logClaim": log_claim});
    migrate_sole_voter(&Namespace::new("log-volume"), &BITNAMI_WITH_LOG_VOLUME, volume);
}

#[test]
fn minority_of_volumes_is_imported_only_with_allow_minority() {
    let namespace = Namespace::new("minority");
    start_apache(&namespace, 1, &PRAVEGA);
    Workload::start(&namespace, Target::new(format!("{APACHE}:2181"))).wait_for_writes();
    scale_apache(&namespace, 0);
    let mut manifest = successor(3, &[json!({"claim": format!("data-{APACHE}-0")})]);
    manifest["spec"]["replicas"] = json!(1);
    let refusal = namespace.try_apply(&manifest).expect_err("one of three is a minority");
    assert!(refusal.to_string().contains("allowMinority"), "{refusal}");

    for field in ["allowMinority", "allowDigestMismatch"] {
        manifest["spec"]["bootstrap"]["apache"][field] = json!(true);
    }
    namespace.apply(&manifest);
    Ensemble::named(&namespace, "zoo").settle();
}

fn migrate_sole_voter(namespace: &Namespace, layout: &Layout, volume: Value) {
    start_apache(namespace, 1, layout);
    let workload = Workload::start(namespace, Target::new(format!("{APACHE}:2181")));
    namespace.apply(&successor(1, &[volume]));
    scale_apache(namespace, 0);
    redirect_names(namespace);
    let ensemble = Ensemble::named(namespace, "zoo");
    ensemble.settle();
    workload.assert_undisturbed(&ensemble);
}
