//! The existing data on which an ensemble may be founded.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BackupLocation, ObjectName};

#[derive(Clone, Debug, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.backup) != has(self.apache)")
    .message("name either backup or apache"))]
#[x_kube(validation = Rule::new("!has(self.backup) || has(self.backup.path)")
    .message("backup.path must name the file, as a ZooBackup's status.path does"))]
pub struct Bootstrap {
    /// A backup. Its sessions and ephemeral nodes are dropped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupLocation>,
    /// The volumes of an Apache ZooKeeper ensemble, which are read once no pod runs on them.
    /// Sessions are kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apache: Option<ApacheEnsemble>,
}

#[derive(Clone, Debug, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("(size(self.volumes) * 2 > self.voters || has(self.allowMinority) && self.allowMinority) && size(self.volumes) > 0 && size(self.volumes) <= self.voters")
    .message("list the volumes of a majority of the voters, or of all: any fewer may lack acknowledged writes, which allowMinority accepts"))]
#[serde(rename_all = "camelCase")]
pub struct ApacheEnsemble {
    /// How many voting members it had.
    #[schemars(range(min = 1, max = 9))]
    pub voters: i32,
    /// One entry for each voter. A majority must be readable, and the most advanced is taken.
    #[schemars(length(max = 9), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["claim"]))]
    pub volumes: Vec<ApacheVolume>,
    /// Imports even if the readable volumes are not those of a majority of the voters.
    /// Acknowledged writes may be lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_minority: Option<bool>,
    /// Counts a volume as readable even if its tree differs from the digest in Apache's log. It
    /// needs a server image of release 0.2.0 or later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_digest_mismatch: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApacheVolume {
    /// The claim that holds `version-2` or `data/version-2`.
    pub claim: ObjectName,
    /// The claim of a separate `dataLogDir`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_claim: Option<ObjectName>,
}
