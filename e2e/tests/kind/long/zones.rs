//! The spread of members over zones.

use std::collections::BTreeSet;

use serde_json::json;
use zabra_e2e::kind::{Ensemble, Namespace, Node};

#[test]
fn replacing_every_member_keeps_one_in_each_zone() {
    let namespace = Namespace::exclusive("zones");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3, "storage": {"size": "2Gi"}}));
    let list_nodes =
        || ensemble.settle().into_values().map(|it| it.node.0).collect::<BTreeSet<_>>();
    let nodes = list_nodes();
    assert_eq!(nodes.len(), 3);
    let _zones: Vec<_> = nodes.iter().map(|name| Node(name.clone()).assign_own_zone()).collect();

    ensemble.change(json!({"storage": {"size": "1Gi"}}));
    assert_eq!(list_nodes(), nodes);
}
