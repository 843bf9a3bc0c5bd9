//! Who may reach an ensemble, and who may log in to it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NamespaceName, Text, Username, ZnodePath};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Auth {
    /// Whether clients that are not a ZooUser are served.
    pub anonymous: Anonymous,
    /// Other namespaces that may hold ZooUsers of this ensemble. The network policy admits them.
    #[schemars(length(max = 256))]
    pub namespaces: Vec<Tenant>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Anonymous {
    #[default]
    Allow,
    Deny,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Tenant {
    /// The namespace.
    pub name: NamespaceName,
    /// Its users may claim these paths and those below them.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub paths: Vec<ZnodePath>,
    /// Its users may take these usernames, besides those that start with the namespace and a dot.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub usernames: Vec<Username>,
    /// Its users may list these certificate subjects, written exactly so.
    #[serde(default)]
    #[schemars(length(max = 32))]
    pub subjects: Vec<Text>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkPolicy {
    /// Whether the operator creates a NetworkPolicy. It restricts nothing unless the cluster's CNI
    /// plugin enforces NetworkPolicy, which many managed clusters do not by default.
    pub enabled: bool,
    /// Namespaces that may reach the client ports, besides the ensemble's own.
    #[schemars(length(max = 256))]
    pub client_namespaces: Vec<NamespaceName>,
    /// Namespaces that may reach the HTTP port, besides the ensemble's own.
    #[schemars(length(max = 256))]
    pub metrics_namespaces: Vec<NamespaceName>,
}

impl Default for NetworkPolicy {
    fn default() -> Self {
        Self {
            enabled: true,
            client_namespaces: Vec::new(),
            metrics_namespaces: vec!["monitoring".into()],
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClientService {
    /// The Service's type. `NodePort` and `LoadBalancer` need required authentication or
    /// `allowAnonymous`, and, where NetworkPolicy is enforced, a policy that admits the clients.
    pub r#type: ServiceType,
    /// Accepts that anyone who reaches a `NodePort` or `LoadBalancer` Service may read and write.
    pub allow_anonymous: bool,
    /// The Service's annotations.
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
}
