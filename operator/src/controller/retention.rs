//! Honours `whenDeleted: Retain` even while the ensemble is paused or the rest of its spec is
//! unusable, which is just when someone may delete it in order to start over.

use kube::ResourceExt;
use kube::api::{DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};

use crate::api::Retention;
use crate::cluster::{Cluster, Kind, Source, labelled};
use crate::names::{Names, label};

/// Takes the ensemble off the owners of one object.
pub struct Release {
    kind: Kind,
    name: String,
    patch: Value,
}

/// The caches will do, as each patch applies only to the version that it was made from.
pub async fn due(
    cluster: &Cluster,
    ensemble: &DynamicObject,
    names: &Names,
) -> kube::Result<Vec<Release>> {
    let ours = labelled(label::ENSEMBLE, &names.ensemble);
    let mut releases = Vec::new();
    for kind in [Kind::PersistentVolumeClaim, Kind::Secret] {
        let objects = cluster.list(Source::Cache, kind, Some(&names.namespace), &ours).await?;
        releases.extend(objects.iter().filter_map(|it| Release::of(kind, it, ensemble, names)));
    }
    Ok(releases)
}

impl Release {
    fn of(
        kind: Kind,
        object: &DynamicObject,
        ensemble: &DynamicObject,
        names: &Names,
    ) -> Option<Self> {
        let name = object.name_any();
        let is_retained = ensemble.data["spec"]["storage"]["whenDeleted"]
            != json!(Retention::Delete)
            && (kind == Kind::PersistentVolumeClaim || name == names.authority_secret());
        let (uid, owners) = (ensemble.uid()?, object.owner_references());
        let others: Vec<_> = owners.iter().filter(|owner| owner.uid != uid).collect();
        (is_retained && others.len() < owners.len()).then(|| {
            let version = object.resource_version();
            let metadata = json!({ "ownerReferences": others, "resourceVersion": version });
            Self { kind, name, patch: json!({ "metadata": metadata }) }
        })
    }

    pub async fn perform(&self, cluster: &Cluster, namespace: &str) -> kube::Result<()> {
        let api = cluster.api(self.kind, namespace);
        match api.patch(&self.name, &PatchParams::default(), &Patch::Merge(&self.patch)).await {
            // The cache lags, and the change that it has yet to see brings another reconcile.
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_and_authorities_are_released_whatever_else_the_spec_says() {
        let names =
            Names { ensemble: "zoo".into(), namespace: "a".into(), cluster_domain: "b".into() };
        let owner = |uid| json!({ "apiVersion": "v1", "kind": "Any", "name": "zoo", "uid": uid });
        let owners_left = |kind, name: &str, owners: Value, policy: &str| {
            let spec =
                json!({ "paused": true, "replicas": "?", "storage": { "whenDeleted": policy } });
            let ensemble = json!({ "metadata": { "uid": "ours" }, "spec": spec });
            let object = json!({ "metadata": { "name": name, "ownerReferences": owners } });
            let [ensemble, object] =
                [ensemble, object].map(|it| serde_json::from_value(it).unwrap());
            let release = Release::of(kind, &object, &ensemble, &names)?;
            Some(release.patch["metadata"]["ownerReferences"].clone())
        };
        let (claim, ours) = (Kind::PersistentVolumeClaim, || json!([owner("ours")]));
        let (both, theirs) = (json!([owner("ours"), owner("theirs")]), json!([owner("theirs")]));
        assert_eq!(owners_left(claim, "zoo-1-data", both, "Retain"), Some(theirs.clone()));
        assert_eq!(owners_left(Kind::Secret, "zoo-ca", ours(), "Retain"), Some(json!([])));
        assert_eq!(owners_left(Kind::Secret, "zoo-1-tls", ours(), "Retain"), None);
        assert_eq!(owners_left(claim, "zoo-1-data", theirs, "Retain"), None);
        assert_eq!(owners_left(claim, "zoo-1-data", ours(), "Delete"), None);
    }
}
