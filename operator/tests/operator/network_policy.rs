//! The rendered policy against a table of flows, since kind does not enforce it.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::{NetworkPolicy, NetworkPolicyPeer};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};
use zabra_operator::cluster::Kind;

use crate::fixture::{Fixture, HOME};

fn selects(selector: &LabelSelector, labels: &Value) -> bool {
    let labels: BTreeMap<_, _> = serde_json::from_value(labels.clone()).unwrap();
    Selector::try_from(selector.clone()).unwrap().matches(&labels)
}

fn open_ports(policy: &NetworkPolicy, namespace: &str, labels: &Value) -> Vec<i32> {
    let admits = |peer: &NetworkPolicyPeer| {
        let name = json!({ "kubernetes.io/metadata.name": namespace });
        peer.namespace_selector.as_ref().map_or(namespace == HOME, |it| selects(it, &name))
            && peer.pod_selector.as_ref().is_none_or(|it| selects(it, labels))
    };
    let rules = policy.spec.iter().flat_map(|spec| spec.ingress.iter().flatten());
    let rules = rules.filter(|rule| rule.from.as_ref().unwrap().iter().any(admits));
    let ports = rules.flat_map(|rule| rule.ports.as_ref().unwrap()).map(|port| match &port.port {
        Some(IntOrString::Int(port)) => *port,
        other => panic!("{other:?} is not one port"),
    });
    ports.collect()
}

#[test]
fn each_caller_reaches_its_own_ports_and_no_others() {
    let fixture = Fixture::new(json!({
        "auth": { "namespaces": [{ "name": "tenant" }] },
        "networkPolicy": { "clientNamespaces": ["apps"] },
    }));
    let policy: NetworkPolicy =
        serde_json::from_value(fixture.get(Kind::NetworkPolicy, "zoo")).unwrap();
    let member = &fixture.get(Kind::StatefulSet, "zoo-1")["spec"]["template"]["metadata"]["labels"];
    assert!(selects(policy.spec.as_ref().unwrap().pod_selector.as_ref().unwrap(), member));

    let operator = &json!({ "app.kubernetes.io/name": "zabra-operator" });
    let other_member = &json!({ "zabra.dev/ensemble": "other" });
    let anyone = &json!({});
    let flows: [(&str, &Value, &[i32]); 11] = [
        (HOME, member, &[2181, 2281, 2888, 8080]),
        (HOME, anyone, &[2181, 2281, 8080]),
        (HOME, other_member, &[2181, 2281, 8080]),
        ("apps", anyone, &[2181, 2281]),
        ("tenant", anyone, &[2181, 2281]),
        ("tenant", member, &[2181, 2281]),
        ("tenant", operator, &[2181, 2281]),
        ("monitoring", anyone, &[8080]),
        ("operators", operator, &[2888]),
        ("operators", anyone, &[]),
        ("elsewhere", anyone, &[]),
    ];
    for (namespace, labels, ports) in flows {
        assert_eq!(open_ports(&policy, namespace, labels), ports, "{labels} in {namespace}");
    }
}

#[test]
fn the_policy_can_be_turned_off() {
    let fixture = Fixture::new(json!({ "networkPolicy": { "enabled": false } }));
    assert_eq!(fixture.get(Kind::NetworkPolicy, "zoo"), Value::Null);
}
