//! The manifests in `examples/`.

use std::fs;

use anyhow::ensure;
use zabra_e2e::kind::{Namespace, ROOT, Run, each, eventually};

#[test]
fn every_example_becomes_ready() {
    let files = fs::read_dir(format!("{ROOT}/examples")).expect("the directory exists");
    let paths = files.map(|file| file.expect("it can be listed").path().display().to_string());
    let manifests: Vec<_> = paths.filter(|path| path.ends_with(".yaml")).collect();
    assert!(!manifests.is_empty());

    let namespace = Namespace::new("examples");
    for manifest in &manifests {
        let applied = namespace.kubectl(["apply", "--output=name", "--filename", manifest]).run();
        for object in applied.lines().filter(|object| object.contains(".zabra.dev/")) {
            namespace.wait_ready(object);
        }
        namespace.delete(["--filename", manifest]);
        eventually("its pods are gone", || {
            ensure!(each(&namespace.get("pods")?["items"]).count() == 0);
            Ok(())
        });
    }
}
