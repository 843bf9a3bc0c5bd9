//! A test's own namespace.

use std::any::Any;
use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{PoisonError, RwLock};
use std::{env, process, thread};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::shell::patiently;
use super::{Run, each, eventually, kubectl, operator, text};

/// Tests share the cluster, but for those that disturb the operator or a node.
static CLUSTER: RwLock<()> = RwLock::new(());

/// Enforces the restricted Pod Security level, and is deleted when dropped.
pub struct Namespace {
    pub name: String,
    _turn: Box<dyn Any>,
}

impl Namespace {
    pub fn new(purpose: &str) -> Self {
        Self::create(purpose, Box::new(CLUSTER.read().unwrap_or_else(PoisonError::into_inner)))
    }

    /// No other test runs while this one exists.
    pub fn exclusive(purpose: &str) -> Self {
        Self::create(purpose, Box::new(CLUSTER.write().unwrap_or_else(PoisonError::into_inner)))
    }

    /// A further namespace for the same test.
    pub fn neighbour(&self, purpose: &str) -> Self {
        Self::create(purpose, Box::new(()))
    }

    fn create(purpose: &str, turn: Box<dyn Any>) -> Self {
        let namespace = Self { name: format!("{purpose}-{}", process::id()), _turn: turn };
        namespace.apply(&json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {
                "name": namespace.name,
                "labels": {"pod-security.kubernetes.io/enforce": "restricted"},
            },
        }));
        // Pods are refused until then.
        eventually("the namespace has a service account", || {
            namespace.get("serviceaccount/default")
        });
        namespace
    }

    pub fn kubectl<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = kubectl();
        command.args(["--namespace", &self.name]).args(arguments);
        command
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) {
        self.try_apply(object).expect("the API server accepts the object");
    }

    pub fn try_apply(&self, object: &Value) -> Result<String> {
        self.kubectl(["apply", "--filename=-"]).attempt_with(&object.to_string())
    }

    /// An object such as `pod/a`, or a list such as `pods,services`.
    pub fn get(&self, what: &str) -> Result<Value> {
        self.kubectl(["get", what]).json()
    }

    /// Applies a JSON merge patch, in which `null` unsets a field.
    pub fn patch(&self, object: &str, patch: &Value) -> Result<String> {
        self.kubectl(["patch", object, "--type=merge", "--patch", &patch.to_string()]).attempt()
    }

    /// Returns once the objects are gone.
    #[track_caller]
    pub fn delete<'a>(&self, objects: impl IntoIterator<Item = &'a str>) {
        self.delete_with(&[], objects);
    }

    /// Waits by uid. `kubectl delete` can mistake an object that returns under the same name, as a
    /// member's pod does, for the deleted one, and then waits for ever.
    #[track_caller]
    pub fn delete_with<'a>(&self, options: &[&str], objects: impl IntoIterator<Item = &'a str>) {
        let objects: Vec<_> = objects.into_iter().collect();
        let mut list_uids = self.kubectl(["get", "--ignore-not-found", "--no-headers"]);
        list_uids.arg("--output=custom-columns=:metadata.uid").args(&objects);
        let doomed = patiently("the objects can be listed", || list_uids.attempt());
        assert!(!doomed.is_empty(), "nothing matches {objects:?}");

        self.kubectl(["delete", "--wait=false"]).args(options).args(&objects).run();
        eventually(&format!("deleted: {}", objects.join(" ")), || {
            let present = list_uids.attempt()?;
            ensure!(!doomed.lines().any(|uid| present.contains(uid)), "{present}");
            Ok(())
        });
    }

    /// Waits for `Ready`, which counts only if it is about the present spec.
    #[track_caller]
    pub fn wait_ready(&self, object: &str) {
        let mut wait = self.kubectl(["wait", object, "--for=condition=Ready", "--timeout=20s"]);
        eventually(&format!("{object} is Ready"), || wait.attempt());
    }

    /// Waits until `object` has a condition of this type, or until it has none.
    #[track_caller]
    pub fn wait_for_condition(&self, object: &str, name: &str, is_present: bool) {
        eventually(&format!("{object} has {name}: {is_present}"), || {
            let conditions = self.get(object)?["status"]["conditions"].take();
            ensure!(each(&conditions).any(|it| it["type"] == name) == is_present, "{conditions}");
            Ok(())
        });
    }

    /// Starts a pod on the control plane, which no test drains or stops.
    pub fn run_client(&self, name: &str, mut container: Value, volumes: Value) {
        let control_plane = "node-role.kubernetes.io/control-plane";
        container["name"] = json!(name);
        container["securityContext"] = json!({
            "runAsNonRoot": true,
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        });
        self.apply(&json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "labels": {"role": "client"}},
            "spec": {
                "nodeSelector": {control_plane: ""},
                "tolerations": [{"key": control_plane, "effect": "NoSchedule"}],
                "terminationGracePeriodSeconds": 0,
                "containers": [container],
                "volumes": volumes,
            },
        }));
        self.wait_ready(&format!("pod/{name}"));
    }

    /// The Secret's values as text.
    #[track_caller]
    pub fn secret(&self, name: &str) -> BTreeMap<String, String> {
        let secret = self.get(&format!("secret/{name}")).expect("the Secret exists");
        let decode = |(key, value): (&String, &Value)| {
            let bytes = BASE64_STANDARD.decode(text(value)).expect("it is base64");
            (key.clone(), String::from_utf8_lossy_owned(bytes))
        };
        secret["data"].as_object().into_iter().flatten().map(decode).collect()
    }

    fn print_diagnostics(&self) {
        let print = |title: &str, output: Result<String>| {
            println!("==== {title}\n{}", output.unwrap_or_else(|error| error.to_string()));
        };
        for arguments in [
            "get zooensembles,zoousers --output=yaml",
            "get pods,statefulsets,services,pvc,pdb --output=wide",
            "get events --sort-by=.metadata.creationTimestamp",
            "logs --selector=zabra.dev/ensemble --prefix --tail=60 --ignore-errors",
            "logs --selector=zabra.dev/ensemble --prefix --tail=20 --ignore-errors --previous",
            "logs --selector=role=client --prefix --tail=60 --ignore-errors",
        ] {
            print(arguments, self.kubectl(arguments.split(' ')).attempt());
        }
        print("the operator's log", operator::log_about(&self.name));
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if thread::panicking() {
            self.print_diagnostics();
            if env::var_os("KEEP_CLUSTER").is_some() {
                return;
            }
        }
        // What cannot be deleted now goes with the cluster.
        let _ = kubectl().args(["delete", "namespace", &self.name, "--wait=false"]).attempt();
    }
}
