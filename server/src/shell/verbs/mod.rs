//! The verbs: what each takes, and what it does.

mod access;
mod membership;
mod quota;
mod read;
mod watch;
mod write;

use anyhow::{Context, Result};
use clap::Subcommand;
use zabra_client::Client;
use zabra_wire::ErrorCode;
use zabra_wire::path::{self, PathError};

use super::Output;

/// What a verb works with.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub client: &'a Client,
    pub chroot: &'a str,
    pub output: Output,
    /// The session ends with the verb, and standard input is free to bring data.
    pub is_one_shot: bool,
}

#[derive(Subcommand)]
#[command(rename_all = "camelCase")]
pub enum Verb {
    /// List a node's children
    Ls(read::Ls),
    /// Draw a subtree
    Tree(read::Tree),
    /// Print a node's data
    Get(read::Get),
    /// Print a node's versions, times and sizes
    Stat(read::Stat),
    /// Count the nodes below a node
    GetAllChildrenNumber(read::Count),
    /// Catch up with the leader
    Sync(read::Sync),
    /// Create a node
    Create(write::Create),
    /// Replace a node's data
    Set(write::Set),
    /// Delete a node that has no children
    // Without the alias, a mistyped `rm` would be met with advice to use `rmr`.
    #[command(alias = "rm")]
    Delete(write::Delete),
    /// Delete a node and all that is below it
    #[command(visible_alias = "rmr")]
    Deleteall(write::DeleteAll),
    /// Print changes as they happen
    #[command(visible_alias = "addWatch")]
    Watch(watch::Watch),
    /// Print a node's ACL
    GetAcl(access::GetAcl),
    /// Replace a node's ACL
    SetAcl(access::SetAcl),
    /// Log in for the rest of the session
    Addauth(access::AddAuth),
    /// Print who the server takes you for
    Whoami,
    /// Limit a subtree's nodes or bytes
    Setquota(quota::Set),
    /// Print a subtree's limits and usage
    Listquota(quota::List),
    /// Remove some or all of a subtree's limits
    Delquota(quota::Delete),
    /// Print the ensemble's membership
    Config(membership::Config),
    /// Change the ensemble's membership
    Reconfig(membership::Reconfig),
}

impl Verb {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let Err(error) = self.dispatch(scope).await else { return Ok(()) };
        match error.downcast_ref() {
            Some(ErrorCode::NoNode) if scope.client.exists(path::ROOT).await == Ok(None) => {
                Err(ErrorCode::NoNode).context(format!("the chroot {}", scope.chroot))
            }
            Some(ErrorCode::InvalidAcl) => {
                Err(error.context("an id must suit its scheme, and `auth` needs a login"))
            }
            _ => Err(error),
        }
    }

    async fn dispatch(self, scope: Scope<'_>) -> Result<()> {
        match self {
            Self::Ls(verb) => verb.run(scope).await,
            Self::Tree(verb) => verb.run(scope).await,
            Self::Get(verb) => verb.run(scope).await,
            Self::Stat(verb) => verb.run(scope).await,
            Self::GetAllChildrenNumber(verb) => verb.run(scope).await,
            Self::Sync(verb) => verb.run(scope).await,
            Self::Create(verb) => verb.run(scope).await,
            Self::Set(verb) => verb.run(scope).await,
            Self::Delete(verb) => verb.run(scope).await,
            Self::Deleteall(verb) => verb.run(scope).await,
            Self::Watch(verb) => verb.run(scope).await,
            Self::GetAcl(verb) => verb.run(scope).await,
            Self::SetAcl(verb) => verb.run(scope).await,
            Self::Addauth(verb) => verb.run(scope).await,
            Self::Whoami => access::who_am_i(scope).await,
            Self::Setquota(verb) => verb.run(scope).await,
            Self::Listquota(verb) => verb.run(scope).await,
            Self::Delquota(verb) => verb.run(scope).await,
            Self::Config(verb) => verb.run(scope).await,
            Self::Reconfig(verb) => verb.run(scope).await,
        }
    }

    /// How many of its watch's events the verb stays for, when it is a command of its own.
    pub fn awaited_events(&self) -> u64 {
        match self {
            Self::Ls(read::Ls { watch, .. })
            | Self::Get(read::Get { watch, .. })
            | Self::Stat(read::Stat { watch, .. })
            | Self::Config(membership::Config { watch, .. }) => u64::from(*watch),
            Self::Watch(watch) => watch.count.unwrap_or(u64::MAX),
            _ => 0,
        }
    }
}

// These concern what earlier verbs did in the session, so only the shell has them.
#[derive(Subcommand)]
#[command(rename_all = "camelCase")]
pub enum SessionVerb {
    /// List this session's ephemeral nodes
    GetEphemerals(read::Ephemerals),
    /// Remove this session's watches from a node
    Removewatches(watch::Remove),
}

impl SessionVerb {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        match self {
            Self::GetEphemerals(verb) => verb.run(scope).await,
            Self::Removewatches(verb) => verb.run(scope).await,
        }
    }
}

/// Reads a path, which may end in the slash that completion leaves.
fn node(text: &str) -> Result<String, PathError> {
    let text = text.strip_suffix('/').filter(|rest| rest.len() > 1).unwrap_or(text);
    path::validate(text).map(|()| text.to_owned())
}
