//! The `zabra.dev/v1alpha1` resources. `crds/` and the reference in `docs/` are generated from
//! these types, so their comments are written for users.

mod access;
mod backup;
mod bootstrap;
mod ensemble;
mod ensemble_status;
mod scalars;
mod tls;
mod user;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub use self::access::*;
pub use self::backup::*;
pub use self::bootstrap::*;
pub use self::ensemble::*;
pub use self::ensemble_status::*;
pub use self::scalars::{
    BucketName, NamespaceName, ObjectName, Period, RelativePath, Size, Text, Url, Username,
    ZnodePath, bytes_of,
};
pub use self::tls::*;
pub use self::user::*;

pub fn definitions() -> [CustomResourceDefinition; 3] {
    [ZooEnsemble::crd(), ZooUser::crd(), ZooBackup::crd()]
}

pub fn to_yaml(definition: &CustomResourceDefinition) -> Result<String, serde_yaml::Error> {
    let yaml = serde_yaml::to_string(definition)?;
    Ok(format!("---\n# Generated from operator/src/api by `make generate`.\n{yaml}"))
}
