//! Compatibility with release 0.1.0: the files that it wrote, and in `upgrade` its binary.

mod fixtures;
mod upgrade;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::process::Command;
use zabra_client::wire::path;
use zabra_e2e::loopback::{PeerCertificate, zabra_binary};

use crate::support::*;

const SUPER_USER: &[u8] = b"super:test";

/// What the ensemble of the fixtures served.
#[derive(Serialize, Deserialize)]
struct ExpectedTree {
    /// The owner of the ephemeral nodes in `/sessions`.
    session_id: i64,
    session_password: Vec<u8>,
    znodes: BTreeMap<String, Value>,
}

fn get_fixture_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/loopback/releases/fixtures-0.1.0")
}

fn create_fixture_spec() -> Spec {
    let settings = [
        "DigestAuthenticationProvider.superDigest=super:D/InIHSb7yEEbrWz8b9l71RjZJU=",
        "extendedTypesEnabled=true",
        "enforceQuota=true",
        "maxSessionTimeout=600000",
    ];
    settings.into_iter().fold(three_members(), Spec::set)
}

/// Gives all members one certificate, which is also an administrator's.
async fn enable_admin_protocol(ensemble: &Ensemble) -> Result<PeerCertificate> {
    let path = ensemble[1].home().join("admin.pem");
    let certificate = PeerCertificate::create(path, zabra_admin::ADMIN_NAME).await?;
    ensemble
        .members()
        .try_for_each(|member| certificate.enable_quorum_tls(member, &certificate.path))?;
    Ok(certificate)
}

async fn connect_as(member: &Member, login: &[u8]) -> Result<Client> {
    let client = member.client().await?;
    client.add_auth("digest", login).await?;
    Ok(client)
}

/// Every znode but `/zookeeper/config`, which holds the ports of one run.
async fn read_znodes(member: &Member) -> Result<BTreeMap<String, Value>> {
    let client = connect_as(member, SUPER_USER).await?;
    client.sync("/").await?;
    let (mut znodes, mut pending) = (BTreeMap::new(), vec!["/".to_owned()]);
    while let Some(path) = pending.pop() {
        let ((data, stat), (acl, _)) =
            (client.get_data(&path).await?, client.get_acl(&path).await?);
        let children = client.get_children(&path).await?.0.into_iter();
        let children = children.map(|name| format!("{}/{name}", path.trim_end_matches('/')));
        pending.extend(children.filter(|child| child != path::CONFIG));
        let acl: Vec<_> =
            acl.iter().map(|e| format!("{}:{}:{}", e.id.scheme, e.id.id, e.perms)).collect();
        let znode = json!({
            "data": data.escape_ascii().to_string(), "acl": acl.join(","),
            "czxid": stat.czxid, "mzxid": stat.mzxid, "pzxid": stat.pzxid,
            "ctime": stat.ctime, "mtime": stat.mtime,
            "version": stat.version, "cversion": stat.cversion, "aversion": stat.aversion,
            "ephemeral_owner": stat.ephemeral_owner,
            "data_length": stat.data_length, "num_children": stat.num_children,
        });
        znodes.insert(path, znode);
    }
    client.close().await?;
    Ok(znodes)
}
