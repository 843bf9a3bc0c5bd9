//! An ensemble's `spec.tls`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ObjectName, Period};
use crate::names::port;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.clients != 'Disabled' || (!has(self.secretName) && self.clientCertificates == 'Optional')",
    "message": "secretName and clientCertificates need clients to be Optional or Required",
}, {
    "rule": "has(self.secretName) || !self.trustSecretAuthority",
    "message": "trustSecretAuthority needs secretName",
}]))]
pub struct Tls {
    /// Whether clients use TLS, on port 2281. `Required` closes port 2181.
    pub clients: ClientTls,
    /// Whether clients that use TLS present a certificate.
    pub client_certificates: ClientCertificates,
    /// A `kubernetes.io/tls` Secret to serve to clients, in place of the operator's certificates.
    /// The certificates in its `ca.crt` are handed to clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<ObjectName>,
    /// Whether the `ca.crt` of `secretName` vouches for client certificates too. Whoever can have
    /// it sign a subject of their choice can then log in as any user that has a certificate.
    pub trust_secret_authority: bool,
    /// The lifetime of the certificates of members and users, which are renewed after two thirds.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "duration(self) >= duration('1m')",
        "message": "must be at least 1m",
    }]))]
    pub certificate_lifetime: Period,
    /// The lifetime of the operator's certificate authorities, which are renewed with an overlap.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "duration(self) >= duration('2m')",
        "message": "must be at least 2m",
    }]))]
    pub authority_lifetime: Period,
}

impl Default for Tls {
    fn default() -> Self {
        Self {
            clients: ClientTls::Disabled,
            client_certificates: ClientCertificates::Optional,
            secret_name: None,
            trust_secret_authority: false,
            certificate_lifetime: "8760h".into(),
            authority_lifetime: "87600h".into(),
        }
    }
}

impl Tls {
    /// The one client port in `/zookeeper/config` and in the connect string.
    pub fn advertised_port(&self) -> u16 {
        match self.clients {
            ClientTls::Disabled | ClientTls::Optional => port::CLIENT,
            ClientTls::Required => port::SECURE_CLIENT,
        }
    }

    pub fn is_offered(&self) -> bool {
        self.clients != ClientTls::Disabled
    }

    pub fn checks_client_certificates(&self) -> bool {
        self.is_offered() && self.client_certificates != ClientCertificates::Ignored
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ClientTls {
    Disabled,
    Optional,
    Required,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ClientCertificates {
    Ignored,
    Optional,
    Required,
}
