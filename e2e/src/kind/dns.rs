//! The cluster's DNS servers. Changing them needs an exclusive namespace.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::{ROOT, Repair, Run, kubectl};

/// Stops them, so that no name resolves.
pub fn stop() -> Repair {
    let replicas = system(["get", "deployment/coredns", "-ojsonpath={.spec.replicas}"]).run();
    system(["scale", "deployment/coredns", "--replicas=0"]).run();
    system(["delete", "pods", "--selector=k8s-app=kube-dns", "--now"]).run();
    Repair(system(["scale", "deployment/coredns", "--replicas", replicas.trim()]))
}

/// Has them answer under `domain` too, for as long as the cluster lasts.
pub fn serve_second_domain(domain: &str) {
    let settings = fs::read_to_string(format!("{ROOT}/e2e/kind/offline/node/kind/Corefile"));
    let both = format!("cluster.local {domain}");
    let settings = settings.expect("it exists").replace("cluster.local", &both);
    let patch = json!({"data": {"Corefile": settings}});
    system(["patch", "configmap/coredns", "--patch", &patch.to_string()]).run();
    // The offline image reads its settings from there. On any image, this restarts the pods.
    let mounts = json!([{"name": "config-volume", "mountPath": "/kind"}]);
    let containers = json!([{"name": "coredns", "volumeMounts": mounts}]);
    let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
    system(["patch", "deployment/coredns", "--patch", &patch.to_string()]).run();
    system(["rollout", "status", "deployment/coredns", "--timeout=3m"]).run();
}

fn system<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Command {
    let mut command = kubectl();
    command.arg("--namespace=kube-system").args(arguments);
    command
}
