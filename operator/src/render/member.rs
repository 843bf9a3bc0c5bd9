//! A member's claim, StatefulSet and pod.

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::{Value, json};

use super::certificates::file;
use super::settings::{CONFIG_DIRECTORY, DATA_DIRECTORY, TLS_DIRECTORY};
use super::{Blueprint, Manifest};
use crate::api::ClientTls;
use crate::cluster::Kind;
use crate::names::{CONTAINER, annotation, label, port};
use crate::observe::Inventory;
use crate::plan::{NewClaim, Provenance, Seat, Standing, View, find_replaced};

/// The user and group of the image.
const NON_ROOT: u32 = 65532;
/// How long a member may take to load its data.
const STARTUP_SECONDS: u32 = 1800;

impl Blueprint<'_> {
    /// The operator creates claims itself. Those of a StatefulSet's template could never change,
    /// and would come back empty without the operator knowing.
    pub fn claim(&self, claim: &NewClaim) -> Manifest {
        let storage = &self.spec.storage;
        let body = json!({ "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": storage.storage_class_name,
            "resources": { "requests": { "storage": storage.size } },
        }});
        let name = self.names.claim(claim.id);
        let mut manifest =
            Manifest::new(Kind::PersistentVolumeClaim, self.namespace(), &name, body);
        manifest.object.metadata.labels = Some(self.identity(Some((claim.id, claim.role))));
        manifest.annotate(annotation::PVC_UID, Provenance::PENDING_UID);
        if let Some(class) = &storage.storage_class_name {
            manifest.annotate(annotation::CHOSEN_CLASS, &**class);
        }
        if let Some(ensemble) = claim.mark {
            manifest.annotate(annotation::ENSEMBLE_ID, ensemble);
        }
        manifest
    }

    /// The parts of an existing claim that follow the spec, and its UID.
    pub(super) fn claim_metadata(&self, seat: &Seat, inventory: &Inventory) -> Manifest {
        let (kind, name) = (Kind::PersistentVolumeClaim, self.names.claim(seat.id));
        let mut manifest = self.retain(self.owned(kind, &name, Some(seat.key()), json!({})));
        // Another ensemble's data is not ours to have deleted.
        manifest.object.metadata.owner_references.take_if(|_| seat.is_foreign);
        let existing = inventory.get(kind, self.namespace(), &name);
        manifest.object.metadata.uid = existing.and_then(|claim| claim.metadata.uid.clone());
        if let Some(uid) = manifest.object.metadata.uid.clone() {
            manifest.annotate(annotation::PVC_UID, uid);
        }
        self.record_default_image(&mut manifest);
        manifest
    }

    fn record_default_image(&self, manifest: &mut Manifest) {
        if self.spec.image.is_none() {
            manifest.annotate(annotation::DEFAULT_IMAGE, self.image);
        }
    }

    pub fn stateful_set(&self, view: &View, seat: &Seat) -> Manifest {
        let name = self.names.member(seat.id);
        let body = json!({ "spec": {
            "replicas": i32::from(!seat.is_stopped),
            "serviceName": name,
            "podManagementPolicy": "Parallel",
            "updateStrategy": { "type": "OnDelete" },
            "revisionHistoryLimit": 1,
            "selector": { "matchLabels": self.member_selector(seat.id) },
            "template": self.pod_template(view, seat),
        }});
        let mut manifest = self.owned(Kind::StatefulSet, &name, Some(seat.key()), body);
        manifest.annotate(annotation::REVISION, &self.revision);
        self.record_default_image(&mut manifest);
        let pvc_uid = match seat.claim {
            Some(claim) if !seat.is_restored => Some(&claim.provenance.uid),
            _ => seat.workload.and_then(|workload| workload.pvc_uid.as_ref()),
        };
        if let Some(uid) = pvc_uid {
            manifest.annotate(annotation::PVC_UID, uid);
        }
        manifest
    }

    fn pod_template(&self, view: &View, seat: &Seat) -> PodTemplateSpec {
        let template = json!({
            "metadata": {
                "labels": self.spec.common_labels,
                "annotations": { "kubectl.kubernetes.io/default-container": CONTAINER },
            },
            "spec": self.pod_spec(view, seat),
        });
        let mut template: PodTemplateSpec =
            serde_json::from_value(template).expect("the operator's own template is well formed");
        template.merge_from(self.overrides.clone());
        let metadata = template.metadata.get_or_insert_default();
        metadata.labels.get_or_insert_default().extend(self.identity(Some(seat.key())));
        let annotations = metadata.annotations.get_or_insert_default();
        annotations.insert(annotation::REVISION.into(), self.revision.clone());
        template
    }

    fn pod_spec(&self, view: &View, seat: &Seat) -> Value {
        let (names, id) = (self.names, seat.id);
        let mut peers = json!({ "matchLabels": self.role_selector(seat.role) });
        // Counting the member that it replaces would make every zone look equally full.
        if seat.standing == Standing::Joining
            && let Some((replaced, _)) = find_replaced(view, seat.role)
        {
            let values = [replaced.to_string()];
            peers["matchExpressions"] =
                json!([{ "key": label::MEMBER, "operator": "NotIn", "values": values }]);
        }
        json!({
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            // Peers have full names, which need no trip through the search list.
            "dnsConfig": { "options": [{ "name": "ndots", "value": "3" }] },
            "securityContext": Self::pod_security(),
            // Hosts are not a second spread constraint: the scheduler would ignore both on nodes
            // that have no zone.
            "affinity": { "podAntiAffinity": { "preferredDuringSchedulingIgnoredDuringExecution": [{
                "weight": 100,
                "podAffinityTerm": { "topologyKey": "kubernetes.io/hostname", "labelSelector": peers },
            }]}},
            "topologySpreadConstraints": [{
                "topologyKey": "topology.kubernetes.io/zone",
                "maxSkew": 1,
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": peers,
            }],
            "containers": [self.container()],
            "volumes": [
                { "name": "data", "persistentVolumeClaim": { "claimName": names.claim(id) } },
                { "name": "config", "configMap": { "name": names.member(id) } },
                { "name": "tls", "secret": { "secretName": names.member_secret(id), "defaultMode": 0o440 } },
            ],
        })
    }

    pub(crate) fn pod_security() -> Value {
        json!({
            "runAsNonRoot": true,
            "fsGroup": NON_ROOT,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": { "type": "RuntimeDefault" },
        })
    }

    pub(crate) fn container_security() -> Value {
        json!({
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"] },
        })
    }

    pub(crate) fn resources(&self) -> Value {
        match &self.spec.resources {
            Some(resources) => json!(resources),
            None => json!({
                "requests": { "cpu": "100m", "memory": "512Mi" },
                "limits": { "memory": "512Mi" },
            }),
        }
    }

    /// Lets `kubectl exec POD -- zabra ls /` work when the plaintext port is closed.
    fn shell_environment(&self) -> Option<Value> {
        let trust = format!("{TLS_DIRECTORY}/{}", file::SERVER_TRUST);
        (self.spec.tls.clients == ClientTls::Required)
            .then(|| json!([{ "name": "ZABRA_TLS_CA", "value": trust }]))
    }

    fn container(&self) -> Value {
        let probe = |path: &str, period: u32, failures: u32| {
            json!({
                "httpGet": { "path": path, "port": "http" },
                "periodSeconds": period,
                "timeoutSeconds": 3,
                "failureThreshold": failures,
            })
        };
        json!({
            "name": CONTAINER,
            "image": self.image,
            "args": ["serve", format!("{CONFIG_DIRECTORY}/zoo.cfg")],
            "env": self.shell_environment(),
            "ports": [
                { "name": "client", "containerPort": port::CLIENT },
                { "name": "client-tls", "containerPort": port::SECURE_CLIENT },
                { "name": "peer", "containerPort": port::PEER },
                { "name": "http", "containerPort": port::HTTP },
            ],
            "resources": self.resources(),
            "startupProbe": probe("/livez", 1, STARTUP_SECONDS),
            "livenessProbe": probe("/livez", 10, 6),
            "readinessProbe": probe("/readyz", 1, 3),
            // The line with which a server refuses to start then reaches the ensemble's conditions.
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": Self::container_security(),
            "volumeMounts": [
                { "name": "data", "mountPath": DATA_DIRECTORY },
                { "name": "config", "mountPath": CONFIG_DIRECTORY, "readOnly": true },
                { "name": "tls", "mountPath": TLS_DIRECTORY, "readOnly": true },
            ],
        })
    }
}
