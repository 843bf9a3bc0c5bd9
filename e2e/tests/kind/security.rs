//! TLS for clients, and users with subtrees of their own.

use serde_json::json;
use zabra_e2e::kind::{
    Ensemble, Namespace, Target, Witness, Workload, add_user, change_user, eventually,
    wait_for_refusal,
};

#[test]
fn a_user_from_another_namespace_gets_a_subtree_over_tls_that_others_cannot_reach() {
    let namespace = Namespace::new("users");
    let tenant = namespace.neighbour("tenant");
    let ensemble = Ensemble::create(
        &namespace,
        json!({
            "replicas": 3,
            "tls": {"clients": "Required"},
            "auth": {"anonymous": "Deny", "namespaces": [{"name": tenant.name, "paths": ["/apps"]}]},
        }),
    );
    let solr = add_user(&tenant, &ensemble, "solr", json!({"paths": [{"path": "/apps/solr"}]}));
    let flink = add_user(&tenant, &ensemble, "flink", json!({"paths": [{"path": "/apps/flink"}]}));
    let workload = Workload::start(&tenant, solr.clone());
    let witness = &workload.witness;

    // The node is open to the world, as applications leave theirs.
    eventually("the owner writes", || witness.create(&solr, "/index", "mine"));
    let as_flink = Target { login: flink.login.clone(), ..solr.clone() };
    wait_for_refusal("another user", "permission denied", || witness.get(&as_flink, "/index"));
    let anonymous = Target { login: None, ..solr.clone() };
    wait_for_refusal("an anonymous client", "requires authentication", || {
        witness.get(&anonymous, "/index")
    });
    let plaintext = Target { authorities: None, ..solr.clone() };
    wait_for_refusal("plaintext", "cannot connect", || witness.get(&plaintext, "/index"));

    let rotated = change_user(&tenant, "solr", json!({"rotation": 1}));
    assert_ne!(rotated.login, solr.login);
    for target in [&rotated, &solr] {
        eventually("both passwords work during the overlap", || witness.get(target, "/index"));
    }
    workload.assert_undisturbed(&ensemble);
    let witness = Witness::new(&tenant);

    tenant.delete(["zoouser/solr"]);
    wait_for_refusal("a deleted user", "authentication", || witness.get(&rotated, "/index"));
    let heir = add_user(&tenant, &ensemble, "solr", json!({"paths": [{"path": "/apps/solr"}]}));
    assert_eq!(eventually("the data was kept", || witness.get(&heir, "/index")), "mine");
}
