//! One object to apply, and the metadata that all of an ensemble's objects share.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::DynamicObject;
use kube::{Resource, ResourceExt};
use serde_json::Value;
use zabra_admin::{MemberId, Role};

use super::Blueprint;
use crate::api::Retention;
use crate::cluster::Kind;
use crate::names::{OPERATOR, label, role_label};

pub type Labels = BTreeMap<String, String>;

/// Labels by which GitOps tools claim an object, and then prune it for not being in Git.
const TRACKING_DOMAINS: [&str; 4] =
    ["argoproj.io", "fluxcd.io", "applyset.kubernetes.io", "k14s.io"];

#[derive(Clone)]
pub struct Manifest {
    pub kind: Kind,
    pub object: DynamicObject,
    /// A pod that mounts this object, and should see a change to it at once.
    pub mounted_by: Option<String>,
}

impl Manifest {
    pub fn new(kind: Kind, namespace: &str, name: &str, body: Value) -> Self {
        let mut object = DynamicObject::new(name, &kind.resource()).within(namespace).data(body);
        object.labels_mut().insert(label::MANAGED_BY.into(), OPERATOR.into());
        let mut manifest = Self { kind, object, mounted_by: None };
        // Argo CD tracks by `app.kubernetes.io/instance` unless told otherwise.
        manifest.annotate("argocd.argoproj.io/compare-options", "IgnoreExtraneous");
        manifest.annotate("argocd.argoproj.io/sync-options", "Prune=false,Delete=false");
        manifest
    }

    pub fn name(&self) -> &str {
        self.object.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.object.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn annotate(&mut self, key: &str, value: impl ToString) {
        self.object.annotations_mut().insert(key.to_owned(), value.to_string());
    }

    /// Keeps Velero from copying it to another namespace, where it would name the original.
    pub(super) fn exclude_from_backup(mut self) -> Self {
        self.object.labels_mut().insert(label::EXCLUDE_FROM_BACKUP.into(), "true".into());
        self
    }

    /// Whether the operator created an existing object of this name, and for the same purpose.
    pub fn may_replace(&self, existing: &DynamicObject) -> bool {
        [label::MANAGED_BY, label::ENSEMBLE, label::MEMBER, label::USER]
            .into_iter()
            .all(|key| self.object.labels().get(key) == existing.labels().get(key))
    }
}

/// A deletion of the owner in the foreground waits for whatever has this reference.
pub fn owner_reference<K: Resource<DynamicType = ()>>(owner: &K) -> Vec<OwnerReference> {
    let blocking = |owner| OwnerReference { block_owner_deletion: Some(true), ..owner };
    owner.controller_owner_ref(&()).map(blocking).into_iter().collect()
}

impl Blueprint<'_> {
    /// Selects all of the ensemble's pods.
    pub(super) fn selector(&self) -> Labels {
        [(label::ENSEMBLE.to_owned(), self.names.ensemble.clone())].into()
    }

    pub(super) fn role_selector(&self, role: Role) -> Labels {
        let mut labels = self.selector();
        labels.insert(label::ROLE.into(), role_label(role).into());
        labels
    }

    pub(super) fn member_selector(&self, id: MemberId) -> Labels {
        let mut labels = self.selector();
        labels.insert(label::MEMBER.into(), id.to_string());
        labels
    }

    /// The labels that the operator relies on, which nothing in the spec overrides.
    pub(crate) fn identity(&self, member: Option<(MemberId, Role)>) -> Labels {
        let mut labels = self.selector();
        labels.insert("app.kubernetes.io/name".into(), "zabra".into());
        labels.insert("app.kubernetes.io/instance".into(), self.names.ensemble.clone());
        labels.insert(label::MANAGED_BY.into(), OPERATOR.into());
        if let Some((id, role)) = member {
            labels.extend(self.member_selector(id));
            labels.extend(self.role_selector(role));
        }
        labels
    }

    /// An object that is deleted with the ensemble.
    pub(super) fn owned(
        &self,
        kind: Kind,
        name: &str,
        member: Option<(MemberId, Role)>,
        body: Value,
    ) -> Manifest {
        let mut manifest = Manifest::new(kind, self.namespace(), name, body);
        manifest.object.labels_mut().extend(self.spec.common_labels.clone());
        manifest.object.labels_mut().extend(self.identity(member));
        manifest.object.metadata.owner_references = Some(owner_reference(self.ensemble));
        manifest
    }

    /// Lets an object outlive the ensemble, unless the spec says otherwise.
    pub(super) fn retain(&self, mut manifest: Manifest) -> Manifest {
        manifest.object.labels_mut().retain(|key, _| {
            let domain = key.split_once('/').map_or("", |(domain, _)| domain);
            !TRACKING_DOMAINS.iter().any(|tracker| domain.ends_with(tracker))
        });
        if self.spec.storage.when_deleted == Retention::Retain {
            manifest.object.metadata.owner_references = None;
        }
        manifest
    }
}
