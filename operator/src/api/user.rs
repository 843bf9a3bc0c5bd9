//! An identity in an ensemble, and the subtrees that it owns.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NamespaceName, ObjectName, Period, Text, Username, ZnodePath};

/// The desired user.
#[derive(CustomResource, KubeSchema, Clone, Debug, Serialize, Deserialize)]
#[kube(
    group = "zabra.dev",
    version = "v1alpha1",
    kind = "ZooUser",
    doc = "An identity in an ensemble. Its credentials are written to a Secret of the same name.",
    namespaced,
    status = "ZooUserStatus",
    printcolumn(name = "Ensemble", type_ = "string", json_path = ".spec.ensemble.name"),
    printcolumn(name = "Username", type_ = "string", json_path = ".status.accepted.username"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    validation = Rule::new("size(self.metadata.name) <= 63")
        .message("the name is used as a label: at most 63 characters"),
)]
#[x_kube(validation = Rule::new("self.authentication == 'Password' || !has(self.passwordFrom)")
    .message("passwordFrom needs authentication to be Password"))]
#[x_kube(validation = Rule::new("self.rotation == 0 || !has(self.passwordFrom)")
    .message("rotate a password from passwordFrom by changing its Secret"))]
#[x_kube(validation = Rule::new("has(self.username) == has(oldSelf.username) && (!has(self.username) || self.username == oldSelf.username)")
    .message("username cannot be changed: ACLs name it"))]
#[serde(rename_all = "camelCase")]
pub struct ZooUserSpec {
    /// The ensemble to log in to. It cannot be changed.
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot be changed"))]
    pub ensemble: EnsembleReference,

    /// The name in logins and ACLs. Without one, the ZooUser's name, after its namespace and a dot
    /// if that is not the ensemble's. It cannot be changed.
    pub username: Option<Username>,

    /// A password for digest and SASL logins, or a client certificate.
    #[serde(default)]
    pub authentication: Authentication,

    /// A Secret in this namespace that holds the password. Without one, a password is generated.
    pub password_from: Option<SecretKey>,

    /// Change this number to have a new password or certificate generated.
    #[serde(default)]
    pub rotation: i32,

    /// How long the previous password or certificate still logs in after a change.
    #[serde(default = "a_day")]
    pub password_overlap: Period,

    /// Subjects of existing client certificates that log in as this user, in RFC 2253 form.
    /// Their authority is trusted through the ensemble's `tls.trustSecretAuthority`.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub subjects: Vec<Text>,

    /// The subtrees that this user owns. The first is the chroot in its connect string.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub paths: Vec<OwnedPath>,
}

fn a_day() -> Period {
    "24h".into()
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EnsembleReference {
    /// The ZooEnsemble's name.
    pub name: ObjectName,
    /// Its namespace, if that is not the ZooUser's.
    pub namespace: Option<NamespaceName>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Authentication {
    #[default]
    Password,
    Certificate,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SecretKey {
    /// The Secret's name.
    pub name: ObjectName,
    /// The key within it. A byte-order mark and a final line break are dropped from the value.
    #[serde(default = "password_key")]
    pub key: Text,
}

fn password_key() -> Text {
    "password".into()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OwnedPath {
    /// Created if it is missing. If it exists, its data and ACLs stay as they are.
    pub path: ZnodePath,
    /// Hard limits on the subtree.
    #[serde(default)]
    pub quota: Quota,
    /// Who else may reach the subtree. The ACL of each node still applies.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub grants: Vec<Grant>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Quota {
    /// The most nodes, the root of the subtree included.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>", range(min = 1))]
    pub nodes: Option<u64>,
    /// The most bytes of data.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>", range(min = 0))]
    pub bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    /// Another user's username. Without one, every client.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<Username>,
    /// What they may do.
    #[schemars(length(min = 1, max = 5))]
    pub permissions: Vec<Permission>,
}

// The values are ZooKeeper's permission bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Permission {
    Read = 1,
    Write = 2,
    Create = 4,
    Delete = 8,
    Admin = 16,
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ZooUserStatus {
    /// `Ready`: the Secret is written and the members know the user. `RevocationUnsupported`:
    /// present while a member's server would accept this user's rotated certificates.
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// The username, subjects and paths in force. They stay while a change to them is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Holdings>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Holdings {
    pub username: Username,
    pub subjects: Vec<Text>,
    pub paths: Vec<OwnedPath>,
}
