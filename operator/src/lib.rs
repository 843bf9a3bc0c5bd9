//! Runs Zabra ensembles on Kubernetes.
//!
//! ```text
//! cluster, admin ─▶ observe ─▶ plan, render, users ─▶ apply ─▶ status
//!     (reads)                    (no I/O)            (writes)
//! ```
//!
//! [`controller`] runs that line once for each reconcile. Nothing is carried from one run to the
//! next that could not be read again, so the operator may stop after any write.

pub mod admin;
pub mod api;
pub mod apply;
pub mod cluster;
pub mod controller;
pub mod metrics;
pub mod names;
pub mod observe;
pub mod options;
pub mod pki;
pub mod plan;
pub mod render;
pub mod status;
pub mod transfer;
pub mod users;

/// Seconds: a length of time, or an instant counted from the Unix epoch.
pub type Seconds = i64;

/// Why an ensemble could not be observed or rendered.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", cluster::explain(.0))]
    Kubernetes(#[from] kube::Error),
    #[error("an object is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("Secret {0} holds no usable authorities: restore it, or delete it to have new ones")]
    Authorities(String),
    #[error(transparent)]
    Pki(#[from] pki::Error),
}

/// Lower-case hex SHA-256.
fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes.as_ref()))
}

/// A short name for a value, the same in every release.
fn revision_of(value: &serde_json::Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    sha256(value.to_string())[..16].to_owned()
}
