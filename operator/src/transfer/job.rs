//! A Job that runs one `zabra` command.

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{Affinity, PodSpec};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::api::BackupLocation;
use crate::cluster::Kind;
use crate::names::{CONTAINER, OPERATOR, label};
use crate::render::{Blueprint, Manifest};

/// Where the kubelet collects a container's last words for its status.
const REPORT_FILE: &str = "/dev/termination-log";
const BACKUPS_DIRECTORY: &str = "/backups";
const BUCKET_TRUST_DIRECTORY: &str = "/bucket-trust";
pub const DEADLINE_SECONDS: i64 = 3600;
/// Keeps an object out of Velero's backups. A restored Job would run its command again.
pub const VELERO_EXCLUDE_LABEL: &str = "velero.io/exclude-from-backup";
const RETRIES: u32 = 2;
/// A finished pod keeps its claims from being deleted.
const LINGER_SECONDS: u32 = 300;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Default)]
pub struct Job {
    arguments: Vec<String>,
    volumes: Vec<Value>,
    mounts: Vec<Value>,
    environment: Vec<Value>,
}

impl Job {
    pub fn new(command: &str) -> Self {
        Self { arguments: vec![command.to_owned()], ..Self::default() }
    }

    pub fn flag(mut self, name: &str) -> Self {
        self.arguments.push(format!("--{name}"));
        self
    }

    pub fn option(self, name: &str, value: impl std::fmt::Display) -> Self {
        self.flag(&format!("{name}={value}"))
    }

    /// Unlike a flag, an environment variable is ignored by a release that does not know it.
    pub fn set_variable(mut self, name: &str, value: impl Into<String>) -> Self {
        self.environment.push(json!({ "name": name, "value": value.into() }));
        self
    }

    pub fn reporting(self) -> Self {
        self.option("report", REPORT_FILE)
    }

    pub fn claim(self, directory: &str, claim: &str, access: Access) -> Self {
        // Being read-only here too keeps the kubelet from changing the files' group.
        let source = json!({ "claimName": claim, "readOnly": access == Access::Read });
        self.mount(directory, json!({ "persistentVolumeClaim": source }), access)
    }

    pub fn secret(self, directory: &str, name: &str) -> Self {
        let source = json!({ "secret": { "secretName": name, "defaultMode": 0o440 } });
        self.mount(directory, source, Access::Read)
    }

    /// Passes `path`, within the claim or bucket, as an option.
    pub fn location(mut self, name: &str, at: &BackupLocation, path: &str, access: Access) -> Self {
        if let Some(claim) = &at.claim {
            self = self.claim(BACKUPS_DIRECTORY, claim, access);
        }
        if let Some(bucket) = &at.bucket {
            // The command passes over a file that is not there.
            let items = [json!({ "key": "ca.crt", "path": "ca.crt" })];
            let trust =
                json!({ "secretName": bucket.secret_name, "items": items, "optional": true });
            self = self.mount(BUCKET_TRUST_DIRECTORY, json!({ "secret": trust }), Access::Read);
            let trust = format!("{BUCKET_TRUST_DIRECTORY}/ca.crt");

            let endpoint = bucket.endpoint.as_deref();
            let settings = [
                ("AWS_ENDPOINT_URL", endpoint),
                ("AWS_ALLOW_HTTP", endpoint.filter(|url| url.starts_with("http:")).map(|_| "true")),
                ("AWS_REGION", bucket.region.as_deref()),
                ("SSL_CERT_FILE", Some(&trust)),
            ];
            let settings = settings.into_iter().filter(|(_, value)| value.is_some());
            self.environment
                .extend(settings.map(|(name, value)| json!({ "name": name, "value": value })));
            self.environment.extend(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|key| {
                let source = json!({ "name": bucket.secret_name, "key": key });
                json!({ "name": key, "valueFrom": { "secretKeyRef": source } })
            }));
        }
        self.option(name, format!("{}{path}", root_of(at)))
    }

    fn mount(mut self, directory: &str, mut volume: Value, access: Access) -> Self {
        let name = directory.trim_start_matches('/');
        volume["name"] = name.into();
        self.volumes.push(volume);
        let is_read_only = access == Access::Read;
        self.mounts.push(json!({ "name": name, "mountPath": directory, "readOnly": is_read_only }));
        self
    }

    /// Its pod lacks the label of the ensemble, by which the client Service selects.
    pub fn manifest(self, blueprint: &Blueprint, name: &str) -> Manifest {
        let spec = json!({
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": Blueprint::pod_security(),
            "volumes": self.volumes,
            "containers": [{
                "name": CONTAINER,
                "image": blueprint.image,
                "args": self.arguments,
                "env": self.environment,
                // It holds the whole tree, as a member does.
                "resources": blueprint.resources(),
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "securityContext": Blueprint::container_security(),
                "volumeMounts": self.mounts,
            }],
        });
        let mut spec: PodSpec =
            serde_json::from_value(spec).expect("the operator's own template is well formed");
        spec.merge_from(inherited(blueprint.overrides.spec.clone().unwrap_or_default()));

        let mut labels = blueprint.spec.common_labels.clone();
        labels.insert(label::MANAGED_BY.into(), OPERATOR.into());
        labels.insert(label::JOB_FOR.into(), blueprint.names.ensemble.clone());
        labels.insert(VELERO_EXCLUDE_LABEL.into(), "true".into());
        let body = json!({ "spec": {
            "backoffLimit": RETRIES,
            "activeDeadlineSeconds": DEADLINE_SECONDS,
            "ttlSecondsAfterFinished": LINGER_SECONDS,
            "template": { "metadata": { "labels": labels }, "spec": spec },
        }});
        let mut manifest = Manifest::new(Kind::Job, blueprint.namespace(), name, body);
        manifest.object.labels_mut().extend(labels);
        manifest
    }
}

/// What the paths in a claim or bucket start with, on the command line.
pub fn root_of(location: &BackupLocation) -> String {
    match &location.bucket {
        Some(bucket) => format!("s3://{}/", &*bucket.name),
        None => format!("{BACKUPS_DIRECTORY}/"),
    }
}

/// The parts of `spec.podTemplate` that say where members may run, and as whom.
fn inherited(template: PodSpec) -> PodSpec {
    let node_affinity = template.affinity.and_then(|affinity| affinity.node_affinity);
    PodSpec {
        affinity: Some(Affinity { node_affinity, ..Affinity::default() }),
        image_pull_secrets: template.image_pull_secrets,
        node_selector: template.node_selector,
        priority_class_name: template.priority_class_name,
        security_context: template.security_context,
        service_account_name: template.service_account_name,
        tolerations: template.tolerations,
        ..PodSpec::default()
    }
}
