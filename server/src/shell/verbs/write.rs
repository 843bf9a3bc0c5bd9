//! The verbs that create, change and delete nodes.

use std::ffi::OsString;
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, value_parser};
use serde_json::json;
use zabra_client::{Client, MultiError};
use zabra_wire::{ANY_VERSION, Acl, AclList, CreateMode, ErrorCode, Op, frame, path, perms};

use super::{Scope, node};
use crate::shell::acl::AclText;
use crate::shell::subtree::{self, Subtree};

/// Far above any server's `jute.maxbuffer`, but an end to endless input.
const MAX_INPUT_BYTES: u64 = 128 << 20;

#[derive(Args)]
pub struct Create {
    /// Add a sequence number to the name
    #[arg(short)]
    sequential: bool,
    /// Make it ephemeral: it goes when the session ends
    #[arg(short, group = "lifetime")]
    ephemeral: bool,
    /// Make it a container: it goes once its last child has
    #[arg(short, group = "lifetime", conflicts_with = "sequential")]
    container: bool,
    /// Let it go once it has been childless and unchanged for this long
    #[arg(short, group = "lifetime", value_name = "MILLISECONDS")]
    #[arg(value_parser = value_parser!(i64).range(1..))]
    ttl: Option<i64>,
    /// Also create missing parents, with the same ACL
    #[arg(short)]
    parents: bool,
    path: String,
    /// The data, or - for standard input
    #[arg(allow_negative_numbers = true)]
    data: Option<OsString>,
    /// scheme:id:cdrwa[,...]
    #[arg(default_value = "world:anyone:cdrwa")]
    acl: AclText,
}

impl Create {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let (mode, path) = (self.mode(), &self.path);
        let numbered = if self.sequential { format!("{path}0") } else { path.clone() };
        path::validate(&numbered).context(path.clone())?;
        let data = data(self.data.unwrap_or_default(), scope)?;
        let mut buffer = Vec::new();
        let acl = AclList::build(&mut buffer, self.acl.0.iter().map(Acl::borrowed));
        if self.parents {
            create_parents(scope.client, &numbered, acl).await?;
        }

        let ttl_ms = self.ttl.unwrap_or(zabra_wire::Create::NO_TTL);
        let create =
            zabra_wire::Create { acl, ttl_ms, ..zabra_wire::Create::new(path, &data, mode) };
        let (path, stat) = scope.client.create_with(create).await.map_err(|error| match error {
            ErrorCode::NoNode => {
                anyhow!(error).context(format!("the parent of {path}, which -p would create"))
            }
            ErrorCode::Unimplemented if mode.is_ttl() => {
                anyhow!(error).context("a TTL needs extendedTypesEnabled=true")
            }
            _ => failed_write(error, path, &data),
        })?;
        if self.ephemeral && scope.is_one_shot {
            eprintln!(
                "(the node ends with this command; in `zabra shell` it lasts until you quit)"
            );
        }
        let json = || json!({ "path": path, "stat": stat });
        Ok(scope.output.print(json, [format!("Created {path}")])?)
    }

    fn mode(&self) -> CreateMode {
        match (self.ephemeral, self.ttl, self.sequential) {
            _ if self.container => CreateMode::Container,
            (true, _, false) => CreateMode::Ephemeral,
            (true, _, true) => CreateMode::EphemeralSequential,
            (false, Some(_), false) => CreateMode::Ttl,
            (false, Some(_), true) => CreateMode::TtlSequential,
            (false, None, false) => CreateMode::Persistent,
            (false, None, true) => CreateMode::PersistentSequential,
        }
    }
}

/// Looks before it creates, since a parent that exists may sit where we may not write.
async fn create_parents(client: &Client, path: &str, acl: AclList<'_>) -> Result<()> {
    let mut missing = Vec::new();
    for parent in path::ancestors(path).skip(1) {
        if client.exists(parent).await != Ok(None) {
            break;
        }
        missing.push(parent);
    }
    ensure!(
        missing.is_empty() || acl.iter().any(|entry| entry.perms & perms::CREATE != 0),
        "the parents would get this ACL too, and it lets nobody create a child"
    );
    for parent in missing.into_iter().rev() {
        let create = zabra_wire::Create::new(parent, b"", CreateMode::Persistent);
        match client.create_with(zabra_wire::Create { acl, ..create }).await {
            Ok(_) | Err(ErrorCode::NodeExists) => {}
            Err(error) => return Err(error).context(parent.to_owned()),
        }
    }
    Ok(())
}

#[derive(Args)]
pub struct Set {
    /// Print the node's new stat
    #[arg(short)]
    stat: bool,
    /// Only if the data has this version
    #[arg(short, allow_negative_numbers = true)]
    version: Option<i32>,
    #[arg(value_parser = node)]
    path: String,
    /// The data, or - for standard input
    #[arg(allow_negative_numbers = true)]
    data: OsString,
}

impl Set {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let (path, data) = (&self.path, data(self.data, scope)?);
        let written = scope.client.set_data(path, &data, self.version.unwrap_or(ANY_VERSION));
        let stat = written.await.map_err(|error| failed_write(error, path, &data))?;
        Ok(scope.output.stat(path, &stat, self.stat)?)
    }
}

fn data(argument: OsString, scope: Scope<'_>) -> Result<Vec<u8>> {
    if argument != "-" || !scope.is_one_shot {
        return Ok(argument.into_vec());
    }
    let mut data = Vec::new();
    io::stdin().take(MAX_INPUT_BYTES + 1).read_to_end(&mut data).context("standard input")?;
    ensure!(data.len() as u64 <= MAX_INPUT_BYTES, "standard input is over {MAX_INPUT_BYTES} bytes");
    Ok(data)
}

/// A server answers a request that is too large by closing the connection.
fn failed_write(error: ErrorCode, path: &str, data: &[u8]) -> anyhow::Error {
    let is_large = data.len() + path.len() + 1024 > frame::DEFAULT_LIMIT;
    anyhow!(error).context(match error {
        ErrorCode::ConnectionLoss if is_large => {
            format!("{path}: {} bytes may be over the server's jute.maxbuffer", data.len())
        }
        ErrorCode::ConnectionLoss => format!("{path} may or may not have been written"),
        _ => path.to_owned(),
    })
}

#[derive(Args)]
pub struct Delete {
    /// Only if the data has this version
    #[arg(short, allow_negative_numbers = true)]
    version: Option<i32>,
    #[arg(value_parser = node)]
    path: String,
}

impl Delete {
    pub async fn run(self, Scope { client, output, .. }: Scope<'_>) -> Result<()> {
        let version = self.version.unwrap_or(ANY_VERSION);
        client.delete(&self.path, version).await.context(self.path.clone())?;
        Ok(output.done(json!({ "path": self.path, "deleted": 1 }))?)
    }
}

#[derive(Args)]
pub struct DeleteAll {
    /// The most nodes to delete in one transaction
    #[arg(short, default_value = "1000")]
    batch_size: NonZeroUsize,
    #[arg(value_parser = node)]
    path: String,
}

impl DeleteAll {
    pub async fn run(self, Scope { client, output, .. }: Scope<'_>) -> Result<()> {
        // What an unset variable leaves of `deleteall /$app`.
        ensure!(self.path != path::ROOT, "the root is not deleted; name the nodes below it");
        let subtree = Subtree::read(client, &self.path, None).await?;
        subtree.ensure_whole().context("nothing was deleted")?;

        let (total, mut left) = (subtree.nodes.len(), &subtree.nodes[..]);
        while !left.is_empty() {
            let paths: Vec<_> = subtree::batch(left.iter().rev(), self.batch_size.get()).collect();
            let progress = || format!("stopped with at most {} of {total} nodes left", left.len());
            delete_batch(client, &paths).await.with_context(progress)?;
            left = &left[..left.len() - paths.len()];
        }
        Ok(output.done(json!({ "path": self.path, "deleted": total }))?)
    }
}

async fn delete_batch(client: &Client, paths: &[&str]) -> Result<()> {
    let ops: Vec<_> = paths.iter().map(|path| Op::Delete { path, version: ANY_VERSION }).collect();
    match client.multi(&ops).await {
        Ok(_) => return Ok(()),
        // Ephemerals and containers go by themselves, and then the rest have to go one by one.
        Err(MultiError::Aborted { error: ErrorCode::NoNode, .. }) => {}
        Err(MultiError::Aborted { index, error }) => {
            return Err(error).context(paths.get(index).unwrap_or(&"").to_string());
        }
        Err(MultiError::Failed(error)) => return Err(error.into()),
    }
    let calls: Vec<_> = paths.iter().map(|path| (path, client.delete(path, ANY_VERSION))).collect();
    for (path, call) in calls {
        match call.await {
            Ok(()) | Err(ErrorCode::NoNode) => {}
            Err(error) => return Err(error).context(path.to_string()),
        }
    }
    Ok(())
}
