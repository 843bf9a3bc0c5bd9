//! A member's zoo.cfg.

use std::collections::BTreeMap;

use serde_json::json;
use zabra_admin::MemberSpec;

use super::certificates::file;
use super::{Blueprint, Manifest};
use crate::api::{ClientCertificates, ClientTls};
use crate::cluster::Kind;
use crate::names::port;
use crate::plan::{Seat, View};

pub const DATA_DIRECTORY: &str = "/data";
pub const CONFIG_DIRECTORY: &str = "/etc/zabra/config";
pub const TLS_DIRECTORY: &str = "/etc/zabra/tls";

/// What Solr, ClickHouse and pods behind one node's address need, and Apache's defaults refuse.
const DEFAULTS: [(&str, &str); 3] = [
    ("4lw.commands.whitelist", "ruok,srvr,mntr,conf,isro"),
    ("maxSessionTimeout", "600000"),
    ("maxClientCnxns", "2000"),
];

impl Blueprint<'_> {
    pub fn settings(&self, view: &View, seat: &Seat) -> Manifest {
        let chosen = self.spec.config.iter().map(|(key, value)| {
            (key.strip_prefix("zookeeper.").unwrap_or(key), value.replace('\\', r"\\"))
        });
        let mut settings: BTreeMap<_, _> = DEFAULTS.map(|(key, value)| (key, value.into())).into();
        settings.extend(chosen);
        settings.extend(self.fixed_settings(seat));
        let settings = settings.iter().map(|(key, value)| format!("{key}={value}\n"));

        // These lines only tell a member with an empty disk whom to ask. The log holds the truth.
        let listed = view.roster().map(|Seat { id, role, .. }| {
            format!("{}\n", MemberSpec { id: *id, role: *role, address: view.goal.address(*id) })
        });
        let body = json!({ "data": { "zoo.cfg": settings.chain(listed).collect::<String>() } });
        self.owned(Kind::ConfigMap, &self.names.member(seat.id), Some(seat.key()), body)
    }

    fn fixed_settings(&self, seat: &Seat) -> Vec<(&'static str, String)> {
        let tls = &self.spec.tls;
        let path = |file: &str| format!("{TLS_DIRECTORY}/{file}");
        let mut settings = vec![
            ("myid", seat.id.to_string()),
            ("dataDir", DATA_DIRECTORY.into()),
            ("founding", "grant".into()),
            ("standaloneEnabled", "false".into()),
            ("admin.serverPort", port::HTTP.to_string()),
            ("quorumListenOnAllIPs", "true".into()),
            ("sslQuorum", "true".into()),
            ("ssl.quorum.keyStore.location", path(file::PEER)),
            ("ssl.quorum.trustStore.location", path(file::PEER_TRUST)),
        ];
        settings.extend(self.spec.cluster_version.map(|it| ("clusterVersion", it.to_string())));
        settings.extend(get_volume_id(seat).map(|id| ("volumeId", id.to_owned())));
        if tls.is_offered() {
            let client_auth = match tls.client_certificates {
                ClientCertificates::Ignored => "none",
                ClientCertificates::Optional => "want",
                ClientCertificates::Required => "need",
            };
            settings.extend([
                ("secureClientPort", port::SECURE_CLIENT.to_string()),
                ("ssl.keyStore.location", path(file::CLIENT)),
                ("ssl.trustStore.location", path(file::CLIENT_TRUST)),
                ("ssl.clientAuth", client_auth.into()),
            ]);
        }
        // Curator moves to the one port in `/zookeeper/config`, whichever protocol it speaks.
        if tls.clients == ClientTls::Optional {
            settings.push(("client.portUnification", "true".into()));
        }
        settings
    }
}

/// A server that finds another value than it has recorded treats its directory as a copy. A pod may
/// start on an outdated ConfigMap, so the value changes only for a restored PVC. After adoption
/// there is none, since it is not known which one the server recorded.
fn get_volume_id<'a>(seat: &Seat<'a>) -> Option<&'a str> {
    match &seat.claim?.provenance {
        provenance if seat.is_restored => Some(&provenance.uid),
        provenance => (!provenance.is_adopted).then_some("original"),
    }
}
