//! The verbs about ACLs and logins.

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;
use zabra_client::Client;
use zabra_wire::{ANY_VERSION, Acl, ErrorCode};

use super::{Scope, node};
use crate::shell::acl::{self, AclText};
use crate::shell::output::stat_lines;
use crate::shell::subtree::{BATCH_NODES, Subtree};

#[derive(Args)]
pub struct GetAcl {
    /// Also print the node's stat
    #[arg(short)]
    stat: bool,
    #[arg(value_parser = node)]
    path: String,
}

impl GetAcl {
    pub async fn run(self, Scope { client, output, .. }: Scope<'_>) -> Result<()> {
        let (entries, stat) = client.get_acl(&self.path).await.context(self.path.clone())?;
        let entry = |Acl { perms, id }: &Acl| json!({ "scheme": id.scheme, "id": id.id, "permissions": acl::letters(*perms) });
        let listed: Vec<_> = entries.iter().map(entry).collect();
        let lines = entries.iter().map(acl::show).chain(stat_lines(&stat, self.stat));
        Ok(output.print(|| json!({ "path": self.path, "acl": listed, "stat": stat }), lines)?)
    }
}

#[derive(Args)]
pub struct SetAcl {
    /// Print the node's new stat
    #[arg(short)]
    stat: bool,
    /// Only if the ACL has this version
    #[arg(short, allow_negative_numbers = true, conflicts_with = "recursive")]
    version: Option<i32>,
    /// Also on every node below
    #[arg(short = 'R')]
    recursive: bool,
    #[arg(value_parser = node)]
    path: String,
    /// scheme:id:cdrwa[,...]
    acl: AclText,
}

impl SetAcl {
    pub async fn run(self, Scope { client, output, .. }: Scope<'_>) -> Result<()> {
        let (path, AclText(acl)) = (&self.path, &self.acl);
        if self.recursive {
            set_below(client, path, acl).await?;
        }
        let version = self.version.unwrap_or(ANY_VERSION);
        let stat = client.set_acl(path, acl, version).await.context(path.clone())?;
        Ok(output.stat(path, &stat, self.stat)?)
    }
}

/// Lists the subtree first, as the new ACL may not let us.
async fn set_below(client: &Client, root: &str, acl: &[Acl]) -> Result<()> {
    let subtree = Subtree::read(client, root, None).await?;
    subtree.ensure_whole().context("nothing was changed")?;
    for nodes in subtree.nodes[1..].chunks(BATCH_NODES) {
        let calls: Vec<_> =
            nodes.iter().map(|n| client.set_acl(&n.path, acl, ANY_VERSION)).collect();
        for (node, call) in nodes.iter().zip(calls) {
            match call.await {
                Ok(_) | Err(ErrorCode::NoNode) => {}
                Err(error) => return Err(error).context(format!("stopped partway: {}", node.path)),
            }
        }
    }
    Ok(())
}

#[derive(Args)]
pub struct AddAuth {
    /// Usually digest
    scheme: String,
    /// For digest, user:password
    #[arg(default_value = "", hide_default_value = true)]
    credential: String,
}

impl AddAuth {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let login = scope.client.add_auth(&self.scheme, self.credential.as_bytes());
        login.await.context("cannot log in")?;
        if scope.is_one_shot {
            eprintln!("(the login ends with this command; give the others --auth)");
        }
        Ok(())
    }
}

pub async fn who_am_i(Scope { client, output, .. }: Scope<'_>) -> Result<()> {
    let ids = client.who_am_i().await?;
    let lines = ids.iter().map(|id| format!("{}:{}", id.scheme, id.id));
    Ok(output.print(|| json!({ "identities": ids }), lines)?)
}
