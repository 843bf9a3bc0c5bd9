//! The spec, checked and with its defaults resolved.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;
use serde_json::{Value, json};
use zabra_admin::{ClusterVersion, Zxid};

use crate::api::{self, Retention, ZooEnsemble, ZooEnsembleSpec};
use crate::cluster::Kind;
use crate::names::{Names, annotation};
use crate::observe::Inventory;
use crate::options::Options;
use crate::plan::{Goal, Recovery};
use crate::revision_of;

pub struct Blueprint<'a> {
    pub ensemble: &'a ZooEnsemble,
    pub spec: &'a ZooEnsembleSpec,
    pub names: &'a Names,
    pub operator_namespace: &'a str,
    pub image: &'a str,
    pub overrides: PodTemplateSpec,
    /// Drawn from the spec and not from what is rendered, so a new operator restarts nobody.
    pub revision: String,
}

/// What the API server could not check, or did not because its CRD is out of date.
#[derive(Debug, thiserror::Error)]
pub enum InvalidSpec {
    #[error("spec.replicas must be 1, 3, 5, 7 or 9")]
    Replicas,
    #[error("spec.podTemplate is not a pod template: {0}")]
    Template(#[from] serde_json::Error),
    #[error("spec.podTemplate{0} is not a field of a pod template")]
    UnknownField(String),
}

impl<'a> Blueprint<'a> {
    pub fn new(
        ensemble: &'a ZooEnsemble,
        names: &'a Names,
        inventory: &'a Inventory,
        options: &'a Options,
    ) -> Result<Self, InvalidSpec> {
        let spec = &ensemble.spec;
        if ![1, 3, 5, 7, 9].contains(&spec.replicas) {
            return Err(InvalidSpec::Replicas);
        }
        let kept = find_kept_image(ensemble, inventory);
        let image = spec.image.as_ref().or(kept).unwrap_or(&options.server_image);
        let mut restart_inputs = json!({
            "image": image,
            "resources": spec.resources,
            "config": spec.config,
            "tls": [spec.tls.clients, spec.tls.client_certificates],
            "podTemplate": spec.pod_template,
            "commonLabels": spec.common_labels,
        });
        // A field that release 0.1.0 did not have counts only when it is set.
        if let Some(version) = spec.cluster_version {
            restart_inputs["clusterVersion"] = version.into();
        }
        let revision = revision_of(&restart_inputs);
        let overrides = spec.pod_template.as_ref().map(overrides).transpose()?.unwrap_or_default();
        let operator_namespace = &options.namespace;
        Ok(Self { ensemble, spec, names, operator_namespace, image, overrides, revision })
    }

    pub fn namespace(&self) -> &'a str {
        &self.names.namespace
    }

    pub fn goal(&self) -> Goal {
        let spec = self.spec;
        Goal {
            names: self.names.clone(),
            voters: spec.replicas.try_into().unwrap_or_default(),
            observers: spec.observers.try_into().unwrap_or_default(),
            revision: self.revision.clone(),
            client_port: spec.tls.advertised_port(),
            storage_bytes: spec.storage.size.bytes(),
            storage_class: spec.storage.storage_class_name.as_deref().map(str::to_owned),
            retains_claims: spec.storage.when_deleted == Retention::Retain,
            pinned_version: spec.cluster_version.map(ClusterVersion),
            restart_pause: spec.restart_pause.seconds(),
            replace_after: Some(spec.replace_after.seconds()).filter(|seconds| *seconds > 0),
            paused: spec.paused,
            recovery: spec.recovery.as_ref().and_then(recovery),
            needs_seed: spec.bootstrap.is_some(),
        }
    }
}

/// The default image that most members were given. Until it is bootstrapped, an ensemble follows the
/// operator's default, so that a mistyped one can be corrected.
fn find_kept_image<'a>(ensemble: &ZooEnsemble, inventory: &'a Inventory) -> Option<&'a String> {
    let claims = inventory.all(Kind::PersistentVolumeClaim).filter(|claim| {
        claim.metadata.deletion_timestamp.is_none()
            && !claim.annotations().contains_key(annotation::RETAINED)
            && claim.annotations().contains_key(annotation::ENSEMBLE_ID)
    });
    let claims: Vec<_> = claims.collect();
    let has_id = ensemble.status.as_ref().is_some_and(|status| status.ensemble_id.is_some());
    if !has_id && claims.is_empty() {
        return None;
    }
    let objects = inventory.all(Kind::StatefulSet).chain(claims);
    let images: Vec<_> = objects
        .filter_map(|it| Some((it.annotations().get(annotation::DEFAULT_IMAGE)?, it.name_any())))
        .collect();
    let count_uses = |image| images.iter().filter(|(other, _)| *other == image).count();
    images.iter().max_by_key(|(image, name)| (count_uses(*image), name)).map(|(image, _)| *image)
}

fn recovery(request: &api::Recovery) -> Option<Recovery> {
    Some(Recovery {
        ensemble: request.ensemble_id.parse().ok()?,
        survivor: request.member,
        zxid: Zxid::from_hex(&request.zxid)?,
    })
}

fn overrides(written: &Value) -> Result<PodTemplateSpec, InvalidSpec> {
    let template: PodTemplateSpec = serde_json::from_value(written.clone())?;
    match dropped_field(written, &serde_json::to_value(&template)?) {
        Some(path) => Err(InvalidSpec::UnknownField(path)),
        None => Ok(template),
    }
}

/// The path of a field that parsing ignored: a misspelling, which would silently do nothing.
pub fn dropped_field(written: &Value, parsed: &Value) -> Option<String> {
    match written {
        Value::Null => None,
        _ if parsed.is_null() => Some(String::new()),
        Value::Object(fields) => fields.iter().find_map(|(key, value)| {
            dropped_field(value, &parsed[key]).map(|rest| format!(".{key}{rest}"))
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            dropped_field(item, &parsed[index]).map(|rest| format!("[{index}]{rest}"))
        }),
        _ => None,
    }
}
