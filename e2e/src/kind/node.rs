//! A node of the cluster, which is a container on this machine.

use std::process::Command;

use serde_json::json;

use super::{Namespace, Repair, Run, kubectl};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node(pub String);

impl Node {
    pub fn exec<'a>(&self, program: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = self.docker("exec");
        command.args(program);
        command
    }

    /// Freezes every process on the node. Like a dead one, it closes no connection.
    pub fn freeze(&self) -> Repair {
        self.docker("pause").run();
        Repair(self.docker("unpause"))
    }

    pub fn cordon(&self) -> Repair {
        kubectl().args(["cordon", &self.0]).run();
        let mut uncordon = kubectl();
        uncordon.args(["uncordon", &self.0]);
        Repair(uncordon)
    }

    pub fn assign_own_zone(&self) -> Repair {
        const ZONE: &str = "topology.kubernetes.io/zone";
        kubectl().args(["label", "node", &self.0, &format!("{ZONE}={}", self.0)]).run();
        let mut unlabel = kubectl();
        unlabel.args(["label", "node", &self.0, &format!("{ZONE}-")]);
        Repair(unlabel)
    }

    /// Makes a PersistentVolume of the directory `/var/<name>`, reserved for `claim` if given.
    pub fn offer_volume(
        &self,
        namespace: &Namespace,
        name: &str,
        class: &str,
        claim: Option<&str>,
    ) {
        let path = format!("/var/{name}");
        self.exec(["mkdir", "--parents", &path]).run();
        let host = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [self.0]});
        namespace.apply(&json!({
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name},
            "spec": {
                "storageClassName": class,
                "claimRef": claim.map(|name| json!({"namespace": namespace.name, "name": name})),
                "capacity": {"storage": "5Gi"},
                "accessModes": ["ReadWriteOnce"],
                "local": {"path": path},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}},
            },
        }));
    }

    fn docker(&self, verb: &str) -> Command {
        let mut command = Command::new("docker");
        command.args([verb, &self.0]);
        command
    }
}
