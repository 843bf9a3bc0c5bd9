//! What the operator reports about an ensemble.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zabra_admin::MemberId;

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ZooEnsembleStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready`: the whole spec is in force and every member serves. `Available`: a quorum serves.
    /// `AnonymousExposure`: present while the Service exposes anonymous access outside the cluster.
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// The number of voting members, those joining included.
    #[serde(default)]
    pub replicas: i32,
    /// The number of voting members that serve.
    #[serde(default)]
    pub ready_replicas: i32,
    /// The number of observers that serve.
    #[serde(default)]
    pub ready_observers: i32,
    /// Selects the voting members' pods.
    #[serde(default)]
    pub selector: String,
    /// Drawn when the ensemble was founded. It changes only in a recovery.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ensemble_id: Option<String>,
    /// The version of the protocol and file formats in use. Every member's image must support it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 1))]
    pub cluster_version: Option<u32>,
    /// The id of the leader.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 1))]
    pub leader: Option<MemberId>,
    /// The members' addresses, as `/zookeeper/config` lists them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connect_string: Option<String>,
    /// Each member's own account of itself.
    #[serde(default)]
    pub members: Vec<MemberStatus>,
    /// PVCs of removed members, which may hold writes that the ensemble lacks. They stay until you
    /// delete them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retained_claims: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberStatus {
    /// Its `myid`.
    #[schemars(with = "i32", range(min = 1))]
    pub id: MemberId,
    /// The name of its StatefulSet and Service.
    pub name: String,
    /// What it is doing.
    pub role: MemberRole,
    /// The version of its server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// The highest cluster version that its server supports.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 1))]
    pub supported_version: Option<u32>,
    /// The end of its log, shown while it has no leader.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zxid: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MemberRole {
    Leader,
    Follower,
    Observer,
    Synchronising,
    Looking,
    Unfounded,
    Unreachable,
}
