//! What a user asks of an ensemble.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ResourceRequirements;
use kube::core::Rule;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zabra_admin::MemberId;

use super::{
    Anonymous, Auth, BackupSchedule, Bootstrap, ClientCertificates, ClientService, ClientTls,
    NetworkPolicy, ObjectName, Period, ServiceType, Size, Text, Tls, ZooEnsembleStatus,
};

/// The desired ensemble.
#[derive(CustomResource, KubeSchema, Clone, Debug, Serialize, Deserialize)]
#[kube(
    group = "zabra.dev",
    version = "v1alpha1",
    kind = "ZooEnsemble",
    doc = "A replicated ZooKeeper-compatible service.",
    shortname = "zoo",
    namespaced,
    status = "ZooEnsembleStatus",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Serving", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Leader", type_ = "integer", json_path = ".status.leader"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    validation = Rule::new("self.metadata.name.matches('^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$')")
        .message("the name is a part of Service names: at most 40 lower-case letters, digits and dashes, starting with a letter"),
    validation = Rule::new("!self.metadata.name.matches('-[0-9]+$')")
        .message("the name must not end in a dash and a number, as the names of members do"),
)]
#[x_kube(validation = build_exposure_rule())]
#[serde(rename_all = "camelCase")]
pub struct ZooEnsembleSpec {
    /// The number of voting members: 1, 3, 5, 7 or 9.
    #[x_kube(validation = Rule::new("self in [1, 3, 5, 7, 9]")
        .message("must be 1, 3, 5, 7 or 9: a write needs a majority, so an even number survives no more failures than one fewer"))]
    pub replicas: i32,

    /// The number of members that serve clients but do not vote.
    #[serde(default)]
    #[schemars(range(min = 0, max = 16))]
    pub observers: i32,

    /// The server image. Without one, the ensemble takes the operator's default and keeps it when
    /// the operator is upgraded.
    #[schemars(length(max = 512), pattern(r"^\S+$"))]
    pub image: Option<String>,

    /// Keeps the cluster version from rising above this, so that `image` can be rolled back. Without
    /// it, the version rises once every member supports the next. A change restarts the members.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 1))]
    pub cluster_version: Option<u32>,

    /// The server container's resources. Without them, it requests 100m of CPU and 512Mi of
    /// memory, and is limited to 512Mi.
    pub resources: Option<ResourceRequirements>,

    /// zoo.cfg settings. Those for ports, directories, membership and TLS files are refused.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 64))]
    #[x_kube(validation = Rule::new("self.all(key, key.matches('^[A-Za-z0-9][-._A-Za-z0-9]*$'))")
        .message("a key is made of letters, digits, dots, dashes and underscores"))]
    #[x_kube(validation = Rule::new(format!("self.all(key, !key.matches('{RESERVED_SETTINGS}'))"))
        .message("the operator sets ports, directories, membership and TLS files itself"))]
    pub config: BTreeMap<String, Text>,

    /// Each member's volume.
    #[serde(default)]
    pub storage: Storage,

    /// TLS for clients, and the lifetimes of certificates. Peers always use mutual TLS.
    #[serde(default)]
    pub tls: Tls,

    /// Who may log in.
    #[serde(default)]
    pub auth: Auth,

    /// Who may connect.
    #[serde(default)]
    pub network_policy: NetworkPolicy,

    /// The client Service.
    #[serde(default)]
    pub service: ClientService,

    /// A partial pod template, merged into the members' as by a strategic merge patch. The
    /// server's container is named `zabra`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub pod_template: Option<serde_json::Value>,

    /// Labels for the pods, the Jobs and the objects that the ensemble is made of.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 64))]
    #[x_kube(validation = Rule::new("self.all(key, !key.matches('^(zabra[.]dev/|app[.]kubernetes[.]io/(name|instance|managed-by)$)'))")
        .message("the operator sets zabra.dev/* and app.kubernetes.io/name, instance and managed-by itself"))]
    pub common_labels: BTreeMap<String, String>,

    /// How long every member must have been ready before a rolling change stops the next.
    #[serde(default = "no_pause")]
    pub restart_pause: Period,

    /// How long a member may be down before a new one takes its place. `0s` means never.
    #[serde(default = "ten_minutes")]
    pub replace_after: Period,

    /// Makes the operator change nothing but the status, and honour a change to
    /// `whenDeleted: Retain`. Certificates are not renewed meanwhile.
    #[serde(default)]
    pub paused: bool,

    /// Takes a ZooBackup at intervals.
    pub backup: Option<BackupSchedule>,

    /// Creates the ensemble from existing data, or not at all. It never overwrites data: if the PVCs
    /// hold other data, `Ready` is false with the reason `BootstrapIgnored`.
    pub bootstrap: Option<Bootstrap>,

    /// After a lost quorum, stops the other members and rebuilds the ensemble from this one, without
    /// the writes that it never received. The others' PVCs are kept unless `whenDeleted` is `Delete`.
    pub recovery: Option<Recovery>,
}

/// The spellings of the zoo.cfg key that makes every client authenticate by SASL.
const REQUIRE_SASL: [&str; 2] =
    ["sessionRequireClientSASLAuth", "zookeeper.sessionRequireClientSASLAuth"];

impl ZooEnsembleSpec {
    /// Whether the client Service is reachable from outside the cluster without authentication,
    /// and without `service.allowAnonymous`. It matches [`build_exposure_rule`].
    pub fn exposes_anonymous_access(&self) -> bool {
        let Self { service, auth, tls, config, .. } = self;
        let requires_authentication = auth.anonymous == Anonymous::Deny
            || tls.clients == ClientTls::Required
                && tls.client_certificates == ClientCertificates::Required
            || REQUIRE_SASL.iter().any(|key| config.get(*key).is_some_and(|it| &**it == "true"));
        service.r#type != ServiceType::ClusterIP
            && !service.allow_anonymous
            && !requires_authentication
    }
}

/// An ensemble that was already exposed through the same type of Service stays editable.
fn build_exposure_rule() -> Rule {
    let is_protected = |spec: &str| {
        let sasl = REQUIRE_SASL
            .map(|key| format!("('{key}' in {spec}.config && {spec}.config['{key}'] == 'true')"));
        format!(
            "{spec}.service.type == 'ClusterIP' || {spec}.service.allowAnonymous || \
             {spec}.auth.anonymous == 'Deny' || \
             ({spec}.tls.clients == 'Required' && {spec}.tls.clientCertificates == 'Required') || {}",
            sasl.join(" || ")
        )
    };
    Rule::new(format!(
        "{} || (oldSelf.hasValue() && oldSelf.value().service.type == self.service.type && !({}))",
        is_protected("self"),
        is_protected("oldSelf.value()"),
    ))
    .optional_old_self(true)
    .field_path(".service.type")
    .message(
        "NodePort and LoadBalancer would let anyone who reaches the Service read and write: set \
         auth.anonymous to Deny, or tls.clients and tls.clientCertificates to Required, or \
         service.allowAnonymous to true",
    )
}

/// The zoo.cfg keys that the operator owns, as a regular expression.
const RESERVED_SETTINGS: &str = "^(zookeeper[.])?(myid|founding|peerType|dataDir|dataLogDir|\
    clusterVersion|volumeId|dynamicConfigFile|reconfigEnabled|standaloneEnabled|quorumListenOnAllIPs|sslQuorum|\
    (client|secureClient)Port(Address)?|(client[.])?portUnification|\
    admin[.](enableServer|serverPort|serverAddress)|(server|group|weight)[.].*|\
    ssl[.](quorum[.].*|keyStore[.].*|trustStore[.].*|clientAuth))$";

fn no_pause() -> Period {
    "0s".into()
}

fn ten_minutes() -> Period {
    "10m".into()
}

/// The full schema of a pod template would make the CRD too large for `kubectl apply`, so the
/// operator checks this field instead.
fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Storage {
    /// Volumes grow in place if their class allows it. Otherwise, and to shrink, members are
    /// replaced one at a time.
    pub size: Size,
    /// Without one, the cluster's default. A change replaces the members one at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<ObjectName>,
    /// What becomes of the claims and the certificate authorities when the ensemble is deleted.
    pub when_deleted: Retention,
}

impl Default for Storage {
    fn default() -> Self {
        Self { size: "5Gi".into(), storage_class_name: None, when_deleted: Retention::Retain }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Retention {
    Retain,
    Delete,
}

/// Names one exact point in the history, so that a request left in the manifest never acts twice.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recovery {
    /// `status.ensembleId` while the quorum is lost.
    #[schemars(pattern("^[0-9a-f]{16}$"))]
    pub ensemble_id: String,
    /// The id of the member to keep.
    #[schemars(with = "i32", range(min = 1))]
    pub member: MemberId,
    /// That member's `zxid` in `status.members`.
    #[schemars(pattern("^0x[0-9a-f]{1,16}$"))]
    pub zxid: String,
}
