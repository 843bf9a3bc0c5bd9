//! The verbs about quotas, whose nodes are outside any chroot.

use anyhow::{Context, Result, bail, ensure};
use clap::builder::RangedU64ValueParser;
use clap::{ArgGroup, Args, value_parser};
use serde_json::json;
use zabra_client::Client;
use zabra_wire::quota::{self, LIMITS, ROOT, STATS, limits_text};
use zabra_wire::{ANY_VERSION, CreateMode, ErrorCode, path};

use super::{Scope, node};
use crate::shell::subtree::Subtree;

/// The fields of a limits node, in the order of the flags -n, -b, -N and -B.
const KEYS: [&str; 4] = [quota::COUNT, quota::BYTES, quota::HARD_COUNT, quota::HARD_BYTES];

type Limits = [Option<u64>; 4];

#[derive(Args)]
#[command(group = ArgGroup::new("limit").required(true).multiple(true))]
pub struct Set {
    /// Log when the subtree has more nodes than this
    #[arg(short = 'n', group = "limit", value_parser = limit())]
    nodes: Option<u64>,
    /// Log when it has more bytes of data than this
    #[arg(short = 'b', group = "limit", value_parser = limit())]
    bytes: Option<u64>,
    /// Refuse more nodes than this, if the server has enforceQuota=true
    #[arg(short = 'N', group = "limit", value_parser = limit())]
    hard_nodes: Option<u64>,
    /// Refuse more bytes than this, if the server has enforceQuota=true
    #[arg(short = 'B', group = "limit", value_parser = limit())]
    hard_bytes: Option<u64>,
    #[arg(value_parser = node)]
    path: String,
}

impl Set {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let quota = Quota::on(&self.path, scope)?;
        let stat = scope.client.exists(&self.path).await?;
        stat.ok_or(ErrorCode::NoNode).context(self.path.clone())?;
        let wanted = [self.nodes, self.bytes, self.hard_nodes, self.hard_bytes];
        match quota.read(LIMITS).await {
            Ok((old, version)) => {
                quota.write(std::array::from_fn(|n| wanted[n].or(old[n])), version).await?;
            }
            Err(ErrorCode::NoNode) => quota.create(wanted).await?,
            Err(error) => return Err(error).context(quota.home),
        }
        Ok(scope.output.done(json!({ "path": self.path }))?)
    }
}

#[derive(Args)]
pub struct List {
    #[arg(value_parser = node)]
    path: String,
}

impl List {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let quota = Quota::on(&self.path, scope)?;
        let about = || format!("the quota on {}", self.path);
        let (limits, _) = quota.read(LIMITS).await.with_context(about)?;
        let (usage, _) = quota.read(STATS).await.with_context(about)?;
        let json = |n: usize| json!({ "used": usage[n], "soft": limits[n], "hard": limits[n + 2] });
        let line = |name: &str, n: usize| {
            let [used, soft, hard] = [usage[n], limits[n], limits[n + 2]]
                .map(|number| number.map_or("none".to_owned(), |number| number.to_string()));
            format!("{name}: {used} used, soft limit {soft}, hard limit {hard}")
        };
        let json = || json!({ "path": self.path, "nodes": json(0), "bytes": json(1) });
        Ok(scope.output.print(json, [line("nodes", 0), line("bytes", 1)])?)
    }
}

#[derive(Args)]
pub struct Delete {
    /// Only the soft limit on nodes
    #[arg(short = 'n')]
    nodes: bool,
    /// Only the soft limit on bytes
    #[arg(short = 'b')]
    bytes: bool,
    /// Only the hard limit on nodes
    #[arg(short = 'N')]
    hard_nodes: bool,
    /// Only the hard limit on bytes
    #[arg(short = 'B')]
    hard_bytes: bool,
    #[arg(value_parser = node)]
    path: String,
}

impl Delete {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let quota = Quota::on(&self.path, scope)?;
        let about = || format!("the quota on {}", self.path);
        let (old, version) = quota.read(LIMITS).await.with_context(about)?;
        let dropped = [self.nodes, self.bytes, self.hard_nodes, self.hard_bytes];
        if dropped.contains(&true) {
            quota.write(std::array::from_fn(|n| old[n].filter(|_| !dropped[n])), version).await?;
        } else {
            quota.delete().await.with_context(about)?;
        }
        Ok(scope.output.done(json!({ "path": self.path }))?)
    }
}

struct Quota {
    /// Without the chroot.
    client: Client,
    /// The parent of the two nodes.
    home: String,
}

impl Quota {
    fn on(path: &str, scope: Scope<'_>) -> Result<Self> {
        let absolute = [scope.chroot, path].map(|part| part.trim_end_matches('/')).concat();
        ensure!(
            !absolute.is_empty() && !path::is_within(&absolute, "/zookeeper"),
            "neither the root nor anything in /zookeeper can have a quota"
        );
        Ok(Self { client: scope.client.without_chroot(), home: [ROOT, &absolute].concat() })
    }

    /// The fields of one of the two nodes, and its version.
    async fn read(&self, name: &str) -> Result<(Limits, i32), ErrorCode> {
        let (data, stat) = self.client.get_data(&path::join(&self.home, name)).await?;
        Ok((parse(&String::from_utf8_lossy(&data)), stat.version))
    }

    async fn write(&self, limits: Limits, version: i32) -> Result<()> {
        let path = path::join(&self.home, LIMITS);
        self.client.set_data(&path, limits_text(limits).as_bytes(), version).await.context(path)?;
        Ok(())
    }

    async fn create(&self, limits: Limits) -> Result<()> {
        self.refuse_nesting().await?;
        let mut nodes: Vec<_> =
            self.directories().map(|path| (path.to_owned(), String::new())).collect();
        nodes.reverse();
        nodes.push((path::join(&self.home, LIMITS), limits_text(limits)));
        // The server counts the subtree when this one appears.
        nodes.push((path::join(&self.home, STATS), "count=0,bytes=0".to_owned()));
        for (path, data) in nodes {
            match self.client.create(&path, data.as_bytes(), CreateMode::Persistent).await {
                Ok(_) | Err(ErrorCode::NodeExists) => {}
                Err(error) => return Err(error).context(path),
            }
        }
        Ok(())
    }

    /// Only the nearest quota above a node counts it, so one inside another would mislead.
    async fn refuse_nesting(&self) -> Result<()> {
        for node in Subtree::read(&self.client, ROOT, None).await?.nodes {
            if let Some((other, LIMITS)) = path::split(&node.path)
                && (path::is_within(other, &self.home) || path::is_within(&self.home, other))
            {
                bail!("{} has a quota, and quotas cannot be nested", &other[ROOT.len()..]);
            }
        }
        Ok(())
    }

    async fn delete(&self) -> Result<(), ErrorCode> {
        let pair = [LIMITS, STATS].map(|name| path::join(&self.home, name));
        for path in pair.iter().map(String::as_str).chain(self.directories()) {
            match self.client.delete(path, ANY_VERSION).await {
                Ok(()) | Err(ErrorCode::NoNode) => {}
                Err(ErrorCode::NotEmpty) => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// From `home` upwards.
    fn directories(&self) -> impl Iterator<Item = &str> {
        path::ancestors(&self.home).take_while(|path| *path != ROOT)
    }
}

fn parse(text: &str) -> Limits {
    KEYS.map(|key| quota::field(text, key).try_into().ok())
}

/// A server would read a larger number as no limit.
fn limit() -> RangedU64ValueParser {
    value_parser!(u64).range(..=i64::MAX as u64)
}
