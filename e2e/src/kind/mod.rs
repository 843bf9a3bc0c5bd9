//! Drives the cluster that `e2e/kind/with-cluster` makes, through `kubectl`.
//!
//! Whatever fails here panics, and a [`Namespace`] that is dropped in a panic prints its state.

mod certificate;
pub mod dns;
mod ensemble;
mod image;
mod namespace;
mod node;
pub mod operator;
mod restore;
mod shell;
mod user;
mod witness;

pub use certificate::self_signed;
pub use ensemble::{Ensemble, Pod, assert_none_restarted};
pub use image::{image_for_all_nodes, image_for_clients};
pub use namespace::Namespace;
pub use node::Node;
pub use restore::{VolumeSnapshot, copy_objects};
pub use shell::{Repair, Run, eventually, kubectl};
pub use user::{add_user, change_user, credentials, user_manifest, wait_for_refusal};
pub use witness::{Witness, Workload};
pub use zabra_witness::{Report, Target};

const CLUSTER: &str = "zabra-test";
const CONTEXT: &str = "kind-zabra-test";

/// The tag of the images in the cluster. The server's and the operator's also go by `<TAG>-next`.
pub const TAG: &str = env!("CARGO_PKG_VERSION");

/// The tag of the previous release's images, which only `make test-upgrade-kind` loads.
pub const RELEASED_TAG: &str = "0.1.0-released";

/// The root of the repository.
pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The elements of a JSON array, which Kubernetes omits when it is empty.
pub fn each(array: &serde_json::Value) -> impl Iterator<Item = &serde_json::Value> {
    array.as_array().into_iter().flatten()
}

/// A JSON string, or an empty one for a field that is absent.
pub fn text(value: &serde_json::Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
