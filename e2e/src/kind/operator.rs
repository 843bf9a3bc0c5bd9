//! The operator that the chart installed. Changing it needs an exclusive namespace.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{CONTEXT, RELEASED_TAG, ROOT, Run, each, eventually};

const NAMESPACE: &str = "--namespace=zabra-system";
const RELEASED_ROOT: &str = "target/released";

pub fn kubectl<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Command {
    let mut command = super::kubectl();
    command.arg(NAMESPACE).args(arguments);
    command
}

/// Other chart values, which last until this is dropped.
#[must_use]
pub struct Reconfigured(());

/// Upgrades the release with `settings`, written as for `helm --set`.
pub fn reconfigure(settings: &str) -> Reconfigured {
    let restore = Reconfigured(());
    upgrade(".", settings).expect("the chart upgrades");
    wait_for_rollout();
    restore
}

/// The previous release's CRDs and operator. Dropping this upgrades them as the docs say.
#[must_use]
pub struct Released(());

pub fn install_released() -> Released {
    let restore = Released(());
    apply_crds(RELEASED_ROOT).expect("`make released` has extracted the previous release");
    upgrade(RELEASED_ROOT, &format!("image.tag={RELEASED_TAG}")).expect("its chart installs");
    wait_for_rollout();
    restore
}

impl Released {
    pub fn upgrade(self) {
        drop(self);
        wait_for_rollout();
    }
}

impl Drop for Released {
    fn drop(&mut self) {
        if let Err(error) = apply_crds(".").and_then(|_| upgrade(".", "")) {
            eprintln!("the operator was not upgraded: {error}");
        }
    }
}

/// `checkout` is relative to the root of the repository.
fn apply_crds(checkout: &str) -> Result<String> {
    let crds = format!("--filename={ROOT}/{checkout}/crds");
    kubectl(["apply", "--server-side", "--force-conflicts", &crds]).attempt()
}

fn wait_for_rollout() {
    eventually("the earlier operator has gone", || {
        let leaving = |pod: &Value| !pod["metadata"]["deletionTimestamp"].is_null();
        let wanted =
            kubectl(["get", "deployment/zabra-operator"]).json()?["spec"]["replicas"].take();
        let pods = kubectl(["get", "pods"]).json()?["items"].take();
        ensure!(wanted == each(&pods).count() && !each(&pods).any(leaving));
        Ok(())
    });
}

pub fn stop() -> Reconfigured {
    reconfigure("replicas=0")
}

impl Drop for Reconfigured {
    fn drop(&mut self) {
        if let Err(error) = upgrade(".", "") {
            eprintln!("the operator was not restored: {error}");
        }
    }
}

fn upgrade(checkout: &str, settings: &str) -> Result<String> {
    let chart = format!("{checkout}/charts/zabra-operator");
    Command::new("helm")
        .current_dir(ROOT)
        .args(["upgrade", "zabra-operator", &chart, NAMESPACE, "--wait"])
        .args(["--kube-context", CONTEXT, "--values=e2e/kind/values.yaml", "--set", settings])
        .attempt()
}

pub(super) fn log_about(namespace: &str) -> Result<String> {
    let selector = "--selector=app.kubernetes.io/name=zabra-operator";
    let log = kubectl(["logs", selector, "--tail=5000"]).attempt()?;
    let relevant = |line: &&str| line.contains(namespace) || line.contains("panicked");
    Ok(log.lines().filter(relevant).collect::<Vec<_>>().join("\n"))
}
