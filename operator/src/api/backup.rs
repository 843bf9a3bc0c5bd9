//! Backups, and their schedule.

#![expect(clippy::duplicated_attributes, reason = "several printer columns have one type")]

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BucketName, ObjectName, Period, RelativePath, Url};

/// The desired backup.
#[derive(CustomResource, KubeSchema, Clone, Debug, Serialize, Deserialize)]
#[kube(
    group = "zabra.dev",
    version = "v1alpha1",
    kind = "ZooBackup",
    doc = "One backup of an ensemble. Its spec cannot be changed, and deleting it leaves the file.",
    namespaced,
    status = "ZooBackupStatus",
    printcolumn(name = "Ensemble", type_ = "string", json_path = ".spec.ensemble"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].reason"
    ),
    printcolumn(name = "Zxid", type_ = "string", json_path = ".status.zxid"),
    printcolumn(name = "Bytes", type_ = "integer", json_path = ".status.bytes"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(validation = Rule::new("self == oldSelf").message("cannot be changed"))]
pub struct ZooBackupSpec {
    /// An ensemble in this namespace.
    pub ensemble: ObjectName,

    /// Where to keep it. The file goes below `path`, in a folder named for the ensemble and its id.
    pub to: BackupLocation,

    /// Makes this one of the ensemble's scheduled backups. Once it is verified, their files are
    /// pruned as for the ensemble's `spec.backup.keep`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub keep: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ZooBackupStatus {
    /// `Ready` is true once the backup is stored and verified. Its reason is `Pending`, `Running`,
    /// `Succeeded`, `Failed`, or `Pruned` once a later backup has removed the file.
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// The file, as `spec.bootstrap.backup.path` takes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The last transaction in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zxid: Option<String>,
    /// The number of znodes in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub znodes: Option<i64>,
    /// The size of the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<i64>,
    /// The checksum of the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.claim) != has(self.bucket)")
    .message("name either a claim or a bucket"))]
pub struct BackupLocation {
    /// A PersistentVolumeClaim in this namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<ObjectName>,
    /// S3, or storage that is compatible with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bucket: Option<Bucket>,
    /// A path within the claim or the bucket.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<RelativePath>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bucket {
    /// The bucket, which must exist.
    pub name: BucketName,
    /// The server's URL. Without one, Amazon's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<Url>,
    /// Without one, `us-east-1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<ObjectName>,
    /// A Secret with `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, and `ca.crt` if the server's
    /// authority is a private one.
    pub secret_name: ObjectName,
}

#[derive(Clone, Debug, Serialize, Deserialize, KubeSchema)]
pub struct BackupSchedule {
    /// One is taken in each interval of this length, counted from 1970 in UTC: `24h` is at midnight.
    #[x_kube(validation = Rule::new("duration(self) >= duration('10s')").message("must be at least 10s"))]
    pub every: Period,
    /// Keeps this many of the newest backups, and the first backup of each of this many intervals.
    /// An old one is removed only after a new one is verified.
    #[serde(default = "seven")]
    #[schemars(range(min = 1, max = 1000))]
    pub keep: i32,
    /// Where to keep them.
    pub to: BackupLocation,
}

fn seven() -> i32 {
    7
}
