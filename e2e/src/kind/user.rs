//! A `ZooUser`, and the credentials in its Secret.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Ensemble, Namespace, Target, eventually};

pub fn user_manifest(ensemble: &Ensemble<'_>, name: &str, mut spec: Value) -> Value {
    spec["ensemble"] = json!({"name": ensemble.name, "namespace": ensemble.namespace.name});
    json!({
        "apiVersion": "zabra.dev/v1alpha1",
        "kind": "ZooUser",
        "metadata": {"name": name},
        "spec": spec,
    })
}

/// Creates a `ZooUser` with these fields, and returns what its Secret says.
pub fn add_user(home: &Namespace, ensemble: &Ensemble<'_>, name: &str, spec: Value) -> Target {
    home.apply(&user_manifest(ensemble, name, spec));
    home.wait_ready(&format!("zoouser/{name}"));
    credentials(home, name)
}

/// Merges these fields into its spec, and returns what its Secret says once they are in force.
#[track_caller]
pub fn change_user(home: &Namespace, name: &str, spec: Value) -> Target {
    let object = format!("zoouser/{name}");
    home.patch(&object, &json!({"spec": spec})).expect("the spec is valid");
    home.wait_ready(&object);
    credentials(home, name)
}

pub fn credentials(home: &Namespace, user: &str) -> Target {
    let secret = home.secret(user);
    let joined = |a, separator, b| Some(format!("{}{separator}{}", secret.get(a)?, secret.get(b)?));
    Target {
        connect_string: secret["connectString"].clone(),
        authorities: secret.get("secureHosts").and(secret.get("ca.crt")).cloned(),
        identity: joined("tls.crt", '\n', "tls.key"),
        login: joined("username", ':', "password"),
    }
}

/// Waits until `read` fails with an error that holds `words`.
#[track_caller]
pub fn wait_for_refusal(whom: &str, words: &str, read: impl Fn() -> Result<String>) {
    eventually(&format!("{whom} is refused"), || {
        let outcome = read().map_err(|error| error.to_string());
        ensure!(outcome.as_ref().is_err_and(|error| error.contains(words)), "{outcome:?}");
        Ok(())
    });
}
