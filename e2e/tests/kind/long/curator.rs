//! Curator replaces its connect string with the addresses in `/zookeeper/config`.

use anyhow::{Context, ensure};
use serde_json::json;
use zabra_e2e::kind::{Ensemble, Namespace, Run, add_user, eventually, image_for_clients};

#[test]
fn curator_in_another_namespace_follows_a_resize_in_plaintext_and_over_tls() {
    let namespace = Namespace::exclusive("curator");
    let image = image_for_clients("curator");
    let tenant = namespace.neighbour("application");
    let auth =
        json!({"anonymous": "Deny", "namespaces": [{"name": tenant.name, "paths": ["/app"]}]});
    let spec = json!({"replicas": 3, "tls": {"clients": "Optional"}, "auth": auth});
    let ensemble = Ensemble::create(&namespace, spec);
    add_user(&tenant, &ensemble, "app", json!({"paths": [{"path": "/app"}]}));

    // Both log in with SASL. All that they need comes from the user's Secret.
    let sasl = "-Djava.security.auth.login.config=/user/jaas.conf";
    let tls = "-Dzookeeper.client.secure=true \
               -Dzookeeper.clientCnxnSocket=org.apache.zookeeper.ClientCnxnSocketNetty \
               -Dzookeeper.ssl.trustStore.location=/user/truststore.p12 \
               -Dzookeeper.ssl.trustStore.password=$(STORE_PASSWORD)";
    for (name, port, options) in [("plain", 2181, ""), ("tls", 2281, tls)] {
        let password = json!({"secretKeyRef": {"name": "app", "key": "storePassword"}});
        let container = json!({
            "image": image,
            "args": [ensemble.service(port).connect_string, "/app"],
            "env": [
                {"name": "STORE_PASSWORD", "valueFrom": password},
                {"name": "JAVA_TOOL_OPTIONS", "value": format!("{sasl} {options}")},
            ],
            "volumeMounts": [{"name": "user", "mountPath": "/user"}],
        });
        tenant.run_client(
            name,
            container,
            json!([{"name": "user", "secret": {"secretName": "app"}}]),
        );
    }
    let sessions = || ["plain", "tls"].map(|pod| wait_until_it_follows(&tenant, pod, &ensemble));
    let first = sessions();

    for replicas in [5, 3] {
        ensemble.scale(replicas);
        ensemble.settle();
        assert_eq!(sessions(), first);
    }

    // Every pod's address changes, and each client has to use what it adopted.
    ensemble.roll(json!({"config": {"maxClientCnxns": "100"}}));
    assert_eq!(sessions(), first);
}

/// Waits until the client writes with an address for each member. Returns its session.
fn wait_until_it_follows(home: &Namespace, pod: &str, ensemble: &Ensemble<'_>) -> String {
    let members = ensemble.pods().len();
    let writes = || -> Vec<_> {
        let log = home.kubectl(["logs", pod]).run();
        log.lines().filter_map(|line| line.strip_prefix("wrote ")).map(str::to_owned).collect()
    };
    let before = writes().len();
    eventually(&format!("{pod} writes to {members} members"), || {
        let write = writes().split_off(before).pop().context("it does not write")?;
        let (session, adopted) = write.split_once(' ').expect("the line has both");
        // Names or Service addresses, depending on Curator's version.
        ensure!(adopted.split(',').count() == members, "it uses {adopted}");
        Ok(session.to_owned())
    })
}
