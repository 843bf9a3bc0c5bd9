//! A `ZooEnsemble` and its pods.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::shell::patiently;
use super::{Namespace, Node, Run, Target, each, eventually, text};

pub struct Ensemble<'a> {
    pub namespace: &'a Namespace,
    pub name: String,
}

/// A member's pod. Two that are equal are one process, which has not restarted in between.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    pub node: Node,
    pub image: String,
    container: String,
}

impl<'a> Ensemble<'a> {
    /// Applies an ensemble with this spec, and waits until it serves.
    pub fn create(namespace: &'a Namespace, spec: Value) -> Self {
        namespace.apply(&Self::manifest("zoo", spec));
        let ensemble = Self::named(namespace, "zoo");
        ensemble.settle();
        ensemble
    }

    pub fn named(namespace: &'a Namespace, name: &str) -> Self {
        Self { namespace, name: name.to_owned() }
    }

    pub fn manifest(name: &str, spec: Value) -> Value {
        json!({
            "apiVersion": "zabra.dev/v1alpha1",
            "kind": "ZooEnsemble",
            "metadata": {"name": name},
            "spec": spec,
        })
    }

    /// Its name for `kubectl`.
    pub fn object(&self) -> String {
        format!("zooensemble/{}", self.name)
    }

    /// Merges these fields into the spec, without waiting for their effect.
    #[track_caller]
    pub fn change(&self, spec: Value) {
        self.namespace.patch(&self.object(), &json!({"spec": spec})).expect("the spec is valid");
    }

    pub fn scale(&self, replicas: u32) {
        self.namespace.kubectl(["scale", &self.object(), &format!("--replicas={replicas}")]).run();
    }

    pub fn status(&self) -> Value {
        self.read()["status"].take()
    }

    fn read(&self) -> Value {
        patiently("the ensemble can be read", || self.namespace.get(&self.object()))
    }

    pub fn leader(&self) -> u64 {
        eventually("status names a leader", || self.status()["leader"].as_u64().context("none"))
    }

    /// Some member other than the leader.
    pub fn follower(&self) -> u64 {
        let leader = self.leader();
        self.pods().into_keys().find(|id| *id != leader).expect("it has several members")
    }

    /// Waits until the condition is false for the present spec, and its message holds `words`.
    #[track_caller]
    pub fn wait_until_not(&self, condition: &str, words: &str) {
        eventually(&format!("{condition} is false: {words}"), || {
            let object = self.namespace.get(&self.object())?;
            let mut conditions = each(&object["status"]["conditions"]);
            let found = conditions.find(|c| c["type"] == condition).context("it is absent")?;
            ensure!(found["observedGeneration"] == object["metadata"]["generation"]);
            ensure!(found["status"] == "False" && found.to_string().contains(words), "{found}");
            Ok(())
        });
    }

    /// The directory on the member's node that holds its volume.
    pub fn get_volume_path(&self, id: u64) -> String {
        let claim = self.namespace.get(&format!("pvc/{}-{id}-data", self.name)).expect("it exists");
        let volume = self.namespace.get(&format!("pv/{}", text(&claim["spec"]["volumeName"])));
        let source = volume.expect("it exists")["spec"].take();
        // Offline nodes have the first kind of volume, and stock nodes the second.
        let path = source["local"]["path"].as_str().or(source["hostPath"]["path"].as_str());
        path.expect("it has a path").to_owned()
    }

    /// Waits until the spec is in force, with exactly its pods, all ready. Returns them.
    #[track_caller]
    pub fn settle(&self) -> BTreeMap<u64, Pod> {
        self.namespace.wait_ready(&self.object());
        self.wait_for_pods()
    }

    /// The part of [`Self::settle`] that needs no operator.
    #[track_caller]
    pub fn wait_for_pods(&self) -> BTreeMap<u64, Pod> {
        let spec = self.read()["spec"].take();
        let wanted: u64 = ["replicas", "observers"].iter().filter_map(|n| spec[n].as_u64()).sum();
        eventually(&format!("{wanted} pods are ready"), || {
            let pods = self.look_at_pods()?;
            ensure!(pods.len() as u64 == wanted && pods.iter().all(|p| p.ready), "{pods:?}");
            Ok(pods.into_iter().map(|p| (p.id, p.pod)).collect())
        })
    }

    /// Every pod, by myid.
    pub fn pods(&self) -> BTreeMap<u64, Pod> {
        let pods = patiently("pods can be listed", || self.look_at_pods());
        pods.into_iter().map(|p| (p.id, p.pod)).collect()
    }

    /// Makes a change that replaces every pod, and checks that each is ready before the next goes.
    /// Returns the myids in the order of their return.
    #[track_caller]
    pub fn roll(&self, spec: Value) -> Vec<u64> {
        let before = self.pods();
        let mut returned = Vec::new();
        self.change(spec);
        eventually("every pod has been replaced", || {
            let pods = self.look_at_pods()?;
            let (old, new): (Vec<_>, Vec<_>) =
                pods.iter().partition(|p| p.pod.uid == before[&p.id].uid);
            for pod in new {
                if pod.ready && !returned.contains(&pod.id) {
                    returned.push(pod.id);
                }
            }
            assert!(old.len() + returned.len() + 1 >= before.len(), "two are away: {pods:#?}");
            ensure!(returned.len() == before.len(), "only {returned:?} have");
            Ok(())
        });
        self.settle();
        returned
    }

    /// The objects of these kinds that belong to the ensemble.
    pub fn list(&self, kinds: &str) -> Result<Value> {
        let selector = format!("--selector=zabra.dev/ensemble={}", self.name);
        Ok(self.namespace.kubectl(["get", kinds, &selector]).json()?["items"].take())
    }

    fn look_at_pods(&self) -> Result<Vec<Sighting>> {
        each(&self.list("pods")?).map(Sighting::of).collect()
    }

    /// All members, by the connect string in the status.
    pub fn target(&self) -> Target {
        Target::new(text(&self.status()["connectString"]))
    }

    /// The client Service.
    pub fn service(&self, port: u16) -> Target {
        Target::new(format!("{}.{}.svc.cluster.local:{port}", self.name, self.namespace.name))
    }

    /// One member alone, on the port that the connect string gives.
    pub fn member(&self, id: u64) -> Target {
        let (all, prefix) = (self.target().connect_string, format!("{}-{id}.", self.name));
        let port = all.rsplit(':').next().expect("hosts have ports");
        Target::new(format!("{prefix}{}.svc.cluster.local:{port}", self.namespace.name))
    }

    /// One series of a member's metrics, named with its labels.
    pub fn metric(&self, id: u64, series: &str) -> Result<f64> {
        let (namespace, pod) = (&self.namespace.name, format!("{}-{id}-0", self.name));
        let path = format!("/api/v1/namespaces/{namespace}/pods/{pod}:8080/proxy/metrics");
        let page = self.namespace.kubectl(["get", "--raw", &path]).attempt()?;
        let value = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        Ok(value.with_context(|| format!("it has no {series}"))?.parse()?)
    }

    /// Kills the member's process with no chance to hand over, and deletes its pod.
    pub fn kill(&self, id: u64) {
        let Pod { name, node, container, .. } = &self.pods()[&id];
        node.exec(["ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=KILL", container]).run();
        self.namespace.delete_with(&["--now"], ["pod", name]);
    }

    /// Deletes the member's claim, and the pod that keeps it in use.
    pub fn destroy_volume(&self, id: u64) {
        let (claim, pod) = (format!("pvc/{}-{id}-data", self.name), &self.pods()[&id]);
        // In one command, since the operator starts to replace the member once its claim is doomed.
        self.namespace
            .kubectl(["delete", "--wait=false", &claim, &format!("pod/{}", pod.name)])
            .run();
        eventually("its pod has gone", || {
            ensure!(self.look_at_pods()?.iter().all(|seen| seen.pod.uid != pod.uid));
            Ok(())
        });
    }
}

/// Checks that each of `staying` is the very process that it is in `all`.
#[track_caller]
pub fn assert_none_restarted(staying: &BTreeMap<u64, Pod>, all: &BTreeMap<u64, Pod>) {
    for (id, pod) in staying {
        assert_eq!(Some(pod), all.get(id), "member {id} restarted");
    }
}

#[derive(Debug)]
struct Sighting {
    id: u64,
    pod: Pod,
    ready: bool,
}

impl Sighting {
    fn of(object: &Value) -> Result<Self> {
        let (metadata, spec, status) = (&object["metadata"], &object["spec"], &object["status"]);
        let container = text(&status["containerStatuses"][0]["containerID"]);
        Ok(Self {
            id: text(&metadata["labels"]["zabra.dev/member"]).parse()?,
            ready: metadata["deletionTimestamp"].is_null()
                && each(&status["conditions"])
                    .any(|c| c["type"] == "Ready" && c["status"] == "True"),
            pod: Pod {
                name: text(&metadata["name"]),
                uid: text(&metadata["uid"]),
                node: Node(text(&spec["nodeName"])),
                image: text(&spec["containers"][0]["image"]),
                container: container.trim_start_matches("containerd://").to_owned(),
            },
        })
    }
}
