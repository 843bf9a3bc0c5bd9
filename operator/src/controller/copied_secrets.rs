//! Deletes the member certificates that a restore has copied from another namespace, while their
//! ZooEnsemble does not exist yet. The copied pods then cannot start and dial the original. Once
//! the ZooEnsemble is restored, its reconcile issues certificates for the right names.

use kube::ResourceExt;
use kube::api::{DeleteParams, DynamicObject, Preconditions};
use kube::runtime::reflector::ObjectRef;

use super::Context;
use crate::cluster::{Kind, Source, explain, labelled, parse};
use crate::names::{Names, label};
use crate::render::is_copied_member_secret;

pub async fn delete_copied_secrets(context: &Context, ensemble: &ObjectRef<DynamicObject>) {
    let names = context.names(ensemble.namespace.as_deref().unwrap_or_default(), &ensemble.name);
    if let Err(error) = try_delete(context, &names).await {
        let (namespace, error) = (names.namespace, explain(&error));
        tracing::warn!(namespace, %error, "cannot delete a copied member certificate");
    }
}

/// The cache will do, as each deletion applies only to the version that was checked.
async fn try_delete(context: &Context, names: &Names) -> kube::Result<()> {
    let (cluster, namespace) = (&context.cluster, names.namespace.as_str());
    let selector = labelled(label::ENSEMBLE, &names.ensemble);
    for object in cluster.list(Source::Cache, Kind::Secret, Some(namespace), &selector).await? {
        if parse(&object).is_ok_and(|secret| is_copied_member_secret(names, &secret)) {
            let (name, resource_version) = (object.name_any(), object.resource_version());
            let unchanged = Preconditions { uid: object.uid(), resource_version };
            let params = DeleteParams::default().preconditions(unchanged);
            match cluster.api(Kind::Secret, namespace).delete(&name, &params).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => continue,
                outcome => outcome?,
            };
            tracing::info!(namespace, name, "deleted a member certificate of another namespace");
        }
    }
    Ok(())
}
