//! How members are reached and protected: Services, the network policy and the disruption budget.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use zabra_admin::Role;

use super::{Blueprint, Manifest};
use crate::api::ClientTls;
use crate::cluster::Kind;
use crate::names::{OPERATOR, label, port};
use crate::plan::{Seat, View};

// Service meshes read the protocol from a `tcp-` prefix, and otherwise wait to sniff it.
const CLIENT: (&str, u16) = ("tcp-client", port::CLIENT);
const SECURE_CLIENT: (&str, u16) = ("tcp-client-tls", port::SECURE_CLIENT);
const PEER: (&str, u16) = ("tcp-peer", port::PEER);

impl Blueprint<'_> {
    pub(super) fn client_service(&self) -> Manifest {
        let ports: &[_] = match self.spec.tls.clients {
            ClientTls::Disabled => &[CLIENT],
            ClientTls::Optional => &[CLIENT, SECURE_CLIENT],
            ClientTls::Required => &[SECURE_CLIENT],
        };
        let body = json!({ "spec": {
            "type": self.spec.service.r#type,
            "selector": self.selector(),
            "ports": service_ports(ports),
        }});
        let mut manifest = self.owned(Kind::Service, &self.names.ensemble, None, body);
        for (key, value) in &self.spec.service.annotations {
            manifest.annotate(key, value);
        }
        manifest
    }

    /// It has an address of its own, so that a restart changes no DNS answer.
    pub(super) fn member_service(&self, seat: &Seat) -> Manifest {
        let body = json!({ "spec": {
            "selector": self.member_selector(seat.id),
            "publishNotReadyAddresses": true,
            "ports": service_ports(&[CLIENT, SECURE_CLIENT, PEER]),
        }});
        self.owned(Kind::Service, &self.names.member(seat.id), Some(seat.key()), body)
    }

    /// What a client that is not a ZooUser needs.
    pub(super) fn connection(&self, connect_string: &str, trust: Option<&str>) -> Manifest {
        let mut body = json!({ "data": { "connectString": connect_string } });
        if let Some(trust) = trust {
            body["data"]["ca.crt"] = trust.into();
        }
        self.owned(Kind::ConfigMap, &self.names.ensemble, None, body).exclude_from_backup()
    }

    pub(super) fn disruption_budget(&self, view: &View) -> Manifest {
        // `maxUnavailable` would overlook a StatefulSet whose pod is missing.
        let body = json!({ "spec": {
            "minAvailable": view.min_available(),
            "selector": { "matchLabels": self.role_selector(Role::Voter) },
        }});
        self.owned(Kind::PodDisruptionBudget, &self.names.ensemble, None, body)
    }

    pub(super) fn network_policy(&self) -> Option<Manifest> {
        let policy = Some(&self.spec.network_policy).filter(|policy| policy.enabled)?;
        let tenants = self.spec.auth.namespaces.iter().map(|tenant| &tenant.name);
        let clients = policy.client_namespaces.iter().chain(tenants).map(|name| &**name);
        let scrapers = policy.metrics_namespaces.iter().map(|name| &**name);
        let members = json!({ "matchLabels": self.selector() });
        let body = json!({ "spec": {
            "podSelector": members,
            "policyTypes": ["Ingress"],
            "ingress": [
                {
                    "ports": [{ "port": port::CLIENT }, { "port": port::SECURE_CLIENT }],
                    "from": [{ "namespaceSelector": namespaces(clients.chain([self.namespace()])) }],
                },
                {
                    "ports": [{ "port": port::PEER }],
                    "from": [
                        { "podSelector": members },
                        { "podSelector": { "matchLabels": { label::JOB_FOR: self.names.ensemble } } },
                        {
                            "namespaceSelector": namespaces([self.operator_namespace]),
                            "podSelector": { "matchLabels": { "app.kubernetes.io/name": OPERATOR } },
                        },
                    ],
                },
                {
                    "ports": [{ "port": port::HTTP }],
                    "from": [{ "namespaceSelector": namespaces(scrapers.chain([self.namespace()])) }],
                },
            ],
        }});
        Some(self.owned(Kind::NetworkPolicy, &self.names.ensemble, None, body))
    }
}

fn service_ports(ports: &[(&str, u16)]) -> Value {
    ports.iter().map(|(name, port)| json!({ "name": name, "port": port })).collect()
}

fn namespaces<'a>(names: impl IntoIterator<Item = &'a str>) -> Value {
    json!({ "matchExpressions": [{
        "key": "kubernetes.io/metadata.name",
        "operator": "In",
        "values": names.into_iter().collect::<BTreeSet<_>>(),
    }]})
}
