//! Restoring volumes and objects, as Velero does.

use serde_json::{Value, json};

use super::{Ensemble, Namespace, Node, Run, each, text};

/// A copy of a member's volume on its node, and its PVC as it was then.
pub struct VolumeSnapshot {
    node: Node,
    path: String,
    claim: Value,
}

impl VolumeSnapshot {
    /// The copy is not atomic, so no client may be writing.
    pub fn take(ensemble: &Ensemble<'_>, id: u64) -> Self {
        let node = ensemble.pods()[&id].node.clone();
        let claim = ensemble.namespace.get(&format!("pvc/{}-{id}-data", ensemble.name));
        let claim = claim.expect("it exists");
        let path = format!("/var/snapshot-{}", text(&claim["metadata"]["uid"]));
        node.exec(["cp", "--archive", &ensemble.get_volume_path(id), &path]).run();
        Self { node, path, claim }
    }

    /// Drops the PVC's labels and annotations, like a manifest that is written by hand.
    pub fn without_metadata(mut self) -> Self {
        self.claim["metadata"] = json!({"name": self.claim["metadata"]["name"]});
        self
    }

    /// Creates a PVC of the same name in `namespace`, bound to the copy.
    pub fn restore(mut self, namespace: &Namespace) {
        let name = self.path.trim_start_matches("/var/");
        self.node.offer_volume(
            namespace,
            name,
            "standard",
            self.claim["metadata"]["name"].as_str(),
        );
        self.claim["spec"]["volumeName"] = name.into();
        create_copy(self.claim, namespace);
    }
}

/// Creates the objects of these `kinds` that the operator made in `source` again in `target`.
pub fn copy_objects(source: &Namespace, target: &Namespace, kinds: &str) {
    let selector = "--selector=app.kubernetes.io/managed-by=zabra-operator";
    let list = source.kubectl(["get", kinds, selector]).json().expect("they can be listed");
    each(&list["items"]).for_each(|object| create_copy(object.clone(), target));
}

/// Drops the status, the owners, and what the cluster assigns.
fn create_copy(mut object: Value, namespace: &Namespace) {
    let metadata = object["metadata"].take();
    let mut annotations = metadata["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| !key.contains("kubernetes.io/"));
    object["metadata"] =
        json!({"name": metadata["name"], "labels": metadata["labels"], "annotations": annotations});
    object.as_object_mut().expect("it is an object").remove("status");
    if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) {
        spec.retain(|field, _| !field.starts_with("clusterIP"));
    }
    let mut create = namespace.kubectl(["create", "--filename=-"]);
    create.attempt_with(&object.to_string()).expect("the API server accepts the copy");
}
