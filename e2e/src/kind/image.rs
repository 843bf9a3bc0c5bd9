//! Images that only some scenarios need, which the scripts in `e2e/kind/images` build.

use std::process::Command;

use super::{CLUSTER, ROOT, Run, TAG};

/// Builds an image, and puts it on every node. Returns its full name.
pub fn image_for_all_nodes(name: &str) -> String {
    build_and_load(name, None)
}

/// The same, but only where [`super::Namespace::run_client`] needs it.
pub fn image_for_clients(name: &str) -> String {
    build_and_load(name, Some(format!("--nodes={CLUSTER}-control-plane")))
}

fn build_and_load(name: &str, nodes: Option<String>) -> String {
    let image = format!("zabra-{name}:{TAG}");
    Command::new(format!("{ROOT}/e2e/kind/images/{name}")).arg(&image).run();
    Command::new("kind")
        .args(["load", "docker-image", "--name", CLUSTER, &image])
        .args(nodes)
        .run();
    image
}
