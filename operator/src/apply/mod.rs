//! The writes: to Kubernetes objects, and to the members.

mod action;
mod objects;

use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::{Api, ResourceExt};
pub use objects::Ledger;
use serde_json::Value;
use zabra_admin::{MemberId, Request, Status};

use crate::admin;
use crate::cluster::{Cluster, Kind, explain};
use crate::names::OPERATOR;
use crate::observe::Snapshot;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot write {kind:?} {name}: {}", explain(source))]
    Write { kind: Kind, name: String, source: Box<kube::Error> },
    #[error("{kind:?} {name} exists, and the operator did not create it for this purpose")]
    NotOurs { kind: Kind, name: String },
    #[error("{kind:?} {name} is gone")]
    Gone { kind: Kind, name: String },
    #[error("{kind:?} {name} has changed since it was read")]
    Changed { kind: Kind, name: String },
    #[error("member {member}: {source}")]
    Member { member: MemberId, source: admin::Error },
}

impl Error {
    fn writing(kind: Kind, name: &str) -> impl FnOnce(kube::Error) -> Self {
        move |source| Self::Write { kind, name: name.to_owned(), source: Box::new(source) }
    }

    fn http_status(&self) -> Option<u16> {
        let Self::Write { source, .. } = self else { return None };
        let kube::Error::Api(status) = &**source else { return None };
        Some(status.code)
    }

    /// Whether the world moved on, or the disruption budget said to wait. The next plan copes.
    pub fn is_passing(&self) -> bool {
        let is_refused =
            matches!(self, Self::Member { .. } | Self::Gone { .. } | Self::Changed { .. });
        is_refused || matches!(self.http_status(), Some(404 | 409 | 429))
    }
}

/// Writes on the strength of one snapshot, which must have been read live.
pub struct Writer<'a> {
    pub cluster: &'a Cluster,
    pub snapshot: &'a Snapshot,
    pub ledger: &'a Ledger,
}

impl Writer<'_> {
    pub async fn call(&self, member: MemberId, request: &Request) -> Result<Status, Error> {
        let reply = match &self.snapshot.admin {
            Some(admin) => admin.call(member, request).await,
            None => Err(admin::Error::NotRunning),
        };
        reply.map_err(|source| Error::Member { member, source })
    }

    /// Deletes the very object that was observed, if there was one.
    pub async fn delete(&self, kind: Kind, name: &str) -> Result<(), Error> {
        let Ok(object) = self.observed(kind, name) else { return Ok(()) };
        let params = delete_params(object, matches!(kind, Kind::Pod | Kind::PersistentVolumeClaim));
        self.api(kind).delete(name, &params).await.map(drop).map_err(Error::writing(kind, name))
    }

    /// Patches an object, unless it has changed since it was observed.
    async fn patch(&self, kind: Kind, name: &str, mut patch: Value) -> Result<(), Error> {
        patch["metadata"]["resourceVersion"] = self.observed(kind, name)?.resource_version().into();
        self.merge(kind, name, patch).await
    }

    async fn merge(&self, kind: Kind, name: &str, patch: Value) -> Result<(), Error> {
        let params = PatchParams { field_manager: Some(OPERATOR.into()), ..PatchParams::default() };
        let outcome = self.api(kind).patch(name, &params, &Patch::Merge(patch)).await;
        outcome.map(drop).map_err(Error::writing(kind, name))
    }

    fn observed(&self, kind: Kind, name: &str) -> Result<&DynamicObject, Error> {
        let object = self.snapshot.inventory.get(kind, &self.snapshot.names.namespace, name);
        object.ok_or_else(|| Error::Gone { kind, name: name.to_owned() })
    }

    fn api(&self, kind: Kind) -> Api<DynamicObject> {
        self.cluster.api(kind, &self.snapshot.names.namespace)
    }
}

fn delete_params(object: &DynamicObject, if_unchanged: bool) -> DeleteParams {
    let resource_version = object.resource_version().filter(|_| if_unchanged);
    DeleteParams::background().preconditions(Preconditions { uid: object.uid(), resource_version })
}
