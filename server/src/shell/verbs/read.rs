//! The verbs that read nodes.

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;
use zabra_wire::ErrorCode;

use super::{Scope, node};
use crate::shell::Output;
use crate::shell::output::stat_lines;
use crate::shell::subtree::Subtree;

#[derive(Args)]
pub struct Ls {
    /// Also print the node's stat
    #[arg(short)]
    stat: bool,
    /// Report the next change to the children
    #[arg(short, conflicts_with = "recursive")]
    pub watch: bool,
    /// List the whole subtree, as paths
    #[arg(short = 'R')]
    recursive: bool,
    #[arg(default_value = "/", value_parser = node)]
    path: String,
}

impl Ls {
    pub async fn run(self, Scope { client, output, .. }: Scope<'_>) -> Result<()> {
        let path = &self.path;
        let listing =
            if self.watch { client.watch_children(path) } else { client.get_children(path) };
        let (names, stat) = listing.await.context(path.clone())?;
        let stat_lines = stat_lines(&stat, self.stat);
        if !self.recursive {
            let json = || json!({ "path": path, "children": names, "stat": stat });
            return Ok(output.print(json, names.iter().cloned().chain(stat_lines))?);
        }
        let subtree = Subtree::read(client, path, None).await?;
        let paths = subtree.depth_first().map(|(node, _)| node.path.clone());
        print_subtree(output, &subtree, paths.chain(stat_lines))
    }
}

#[derive(Args)]
pub struct Tree {
    /// Go only this many levels down
    #[arg(short = 'L', long, value_parser = clap::value_parser!(u16).range(1..))]
    depth: Option<u16>,
    #[arg(default_value = "/", value_parser = node)]
    path: String,
}

impl Tree {
    pub async fn run(self, Scope { client, output, .. }: Scope<'_>) -> Result<()> {
        let subtree = Subtree::read(client, &self.path, self.depth.map(usize::from)).await?;
        let mut rails = Vec::new();
        let lines = subtree.depth_first().map(|(node, is_last)| {
            let Some(ancestors) = node.depth.checked_sub(1) else { return node.path.clone() };
            let (branch, rail) =
                if is_last { ("└── ", "    ") } else { ("├── ", "│   ") };
            rails.truncate(ancestors);
            let line = rails.concat() + branch + node.name();
            rails.push(rail);
            line
        });
        print_subtree(output, &subtree, lines)
    }
}

/// Prints what could be read, and then fails if that is not everything.
fn print_subtree(
    output: Output,
    subtree: &Subtree,
    lines: impl Iterator<Item = String>,
) -> Result<()> {
    let paths = || subtree.depth_first().map(|(node, _)| &node.path).collect::<Vec<_>>();
    output.print(|| json!({ "paths": paths() }), lines)?;
    subtree.ensure_whole()
}

#[derive(Args)]
pub struct Get {
    /// Also print the node's stat
    #[arg(short)]
    stat: bool,
    /// Report the next change to the node
    #[arg(short)]
    pub watch: bool,
    /// Give a pipe or a file the exact bytes, whatever --text says
    #[arg(long, conflicts_with_all = ["stat", "watch"])]
    raw: bool,
    #[arg(value_parser = node)]
    path: String,
}

impl Get {
    pub async fn run(self, Scope { client, mut output, .. }: Scope<'_>) -> Result<()> {
        let path = &self.path;
        let read = if self.watch { client.watch_data(path) } else { client.get_data(path) };
        let (data, stat) = read.await.context(path.clone())?;
        output.text = self.watch || output.text && !self.raw;
        Ok(output.data(path, &data, &stat, self.stat)?)
    }
}

#[derive(Args)]
pub struct Stat {
    /// Report the next change to the node, or its creation
    #[arg(short)]
    pub watch: bool,
    #[arg(value_parser = node)]
    path: String,
}

impl Stat {
    pub async fn run(self, Scope { client, output, .. }: Scope<'_>) -> Result<()> {
        let path = &self.path;
        let read = if self.watch { client.watch_exists(path) } else { client.exists(path) };
        match read.await.context(path.clone())? {
            Some(stat) => output.stat(path, &stat, true)?,
            None if self.watch => eprintln!("{path} does not exist yet"),
            None => return Err(ErrorCode::NoNode).context(self.path),
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Count {
    #[arg(value_parser = node)]
    path: String,
}

impl Count {
    pub async fn run(self, Scope { client, output, .. }: Scope<'_>) -> Result<()> {
        let count = client.count_descendants(&self.path).await.context(self.path.clone())?;
        Ok(output.print(|| json!({ "path": self.path, "count": count }), [count.to_string()])?)
    }
}

#[derive(Args)]
pub struct Sync {
    #[arg(default_value = "/", value_parser = node)]
    path: String,
}

impl Sync {
    pub async fn run(self, Scope { client, output, .. }: Scope<'_>) -> Result<()> {
        client.sync(&self.path).await?;
        Ok(output.done(json!({ "path": self.path }))?)
    }
}

#[derive(Args)]
pub struct Ephemerals {
    /// List only those whose paths start with this
    #[arg(default_value = "/", value_parser = node)]
    prefix: String,
}

impl Ephemerals {
    pub async fn run(self, Scope { client, output, .. }: Scope<'_>) -> Result<()> {
        let paths = client.get_ephemerals(&self.prefix).await?;
        Ok(output.print(|| json!({ "paths": paths }), &paths)?)
    }
}
