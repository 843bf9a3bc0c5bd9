//! `zabra diff`: walks two servers' trees side by side, as any client could.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use zabra_client::{Call, Client};
use zabra_wire::{Acl, ErrorCode, Stat, path, quota};

use super::progress::Progress;
use crate::target::{Endpoint, Target};

/// How many nodes are asked for at once. Their data is in memory together.
const BATCH: usize = 128;
const DIFFERENCES_SHOWN: usize = 100;

#[derive(clap::Args)]
#[command(mut_arg("server", |server| server.hide(true)))]
pub struct Args {
    /// A connect string, with a chroot to compare one subtree
    left: String,
    /// The connect string to compare it with
    right: String,
    /// Compare only the names, data and ACLs of nodes that are not ephemeral
    #[arg(long)]
    contents: bool,
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let endpoint = self.target.load()?;
            let left = connect(endpoint.clone(), &self.left).await?;
            let clients = [left, connect(endpoint.clone(), &self.right).await?];
            let outcome = self.compare(&clients).await;
            for client in &clients {
                endpoint.close(client).await;
            }
            outcome
        })
    }

    async fn compare(&self, [left, right]: &[Client; 2]) -> Result<()> {
        let progress = Progress::znodes("compared");
        let mut differences = 0;
        let mut unvisited = vec![path::ROOT.to_owned()];
        while !unvisited.is_empty() {
            let batch = unvisited.split_off(unvisited.len().saturating_sub(BATCH));
            let ask = |path: &String| (Asked::new(left, path), Asked::new(right, path));
            let asked: Vec<_> = batch.iter().map(ask).collect();
            for (path, (left, right)) in batch.iter().zip(asked) {
                let left = self.answer(left, &self.left).await?;
                let right = self.answer(right, &self.right).await?;
                if let Some(difference) = self.difference(path, &left, &right) {
                    differences += 1;
                    if differences <= DIFFERENCES_SHOWN {
                        println!("{path}: {difference}");
                    }
                }
                if let (Found::Node(left), Found::Node(right)) = (left, right) {
                    let names = BTreeSet::from_iter(left.children.iter().chain(&right.children));
                    let children = names.into_iter().map(|name| path::join(path, name));
                    unvisited.extend(children.filter(|child| !is_servers_own(child)));
                } else if path == path::ROOT && differences == 0 {
                    anyhow::bail!("the chroot exists on neither server");
                }
            }
            progress.add(batch.len());
        }
        let compared = progress.count();
        ensure!(differences == 0, "{differences} of the {compared} znodes compared differ");
        println!("the trees are equal: {compared} znodes compared");
        Ok(())
    }

    async fn answer(&self, asked: Asked, hosts: &str) -> Result<Found> {
        match asked.node().await {
            Ok(node) if self.contents && node.stat.ephemeral_owner != 0 => Ok(Found::Absent),
            Ok(node) => Ok(Found::Node(node)),
            Err(ErrorCode::NoNode) => Ok(Found::Absent),
            Err(ErrorCode::NoAuth) => Ok(Found::Forbidden),
            Err(error) => Err(error).with_context(|| format!("cannot read from {hosts}")),
        }
    }

    /// Data and ACLs may be secret, so they are named but not shown.
    fn difference(&self, path: &str, left: &Found, right: &Found) -> Option<String> {
        let (left, right) = match (left, right) {
            (Found::Node(left), Found::Node(right)) => (left, right),
            (Found::Absent, Found::Absent) => return None,
            (_, Found::Absent) => return Some(format!("only in {}", self.left)),
            (Found::Absent, _) => return Some(format!("only in {}", self.right)),
            _ => return Some("not compared, as its ACL forbids it; use a super-user".to_owned()),
        };
        let contents = [("data", left.data != right.data), ("ACL", left.acl != right.acl)];
        let contents = contents.into_iter().filter(|(_, differs)| *differs);
        let mut parts: Vec<_> = contents.map(|(name, _)| format!("the {name} differs")).collect();
        if !self.contents {
            let pairs = fields(&left.stat).into_iter().zip(fields(&right.stat));
            // Release 3.4 has no `/zookeeper/config`, and that shows in the parent's cversion.
            let is_excused = |name| name == "cversion" && path::parent(path::CONFIG) == Some(path);
            let unequal = pairs.filter(|(left, right)| left != right && !is_excused(left.0));
            parts.extend(unequal.map(|((name, a), (_, b))| format!("{name} is {a} and {b}")));
        }
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}

async fn connect(mut endpoint: Endpoint, servers: &str) -> Result<Client> {
    endpoint.servers = servers.parse()?;
    let (client, _) = endpoint.connect().await?;
    client.sync(path::ROOT).await.with_context(|| format!("cannot read from {servers}"))?;
    Ok(client)
}

/// Each ensemble describes its own members, and each server counts a quota's usage for itself.
fn is_servers_own(path: &str) -> bool {
    let is_usage = matches!(path::split(path), Some((_, quota::STATS)));
    path == path::CONFIG || is_usage && path::is_within(path, quota::ROOT)
}

enum Found {
    Node(Node),
    Absent,
    Forbidden,
}

struct Node {
    data: Vec<u8>,
    acl: Vec<Acl>,
    stat: Stat,
    children: Vec<String>,
}

/// The reads of one node, already sent.
struct Asked {
    data: Call<(Vec<u8>, Stat)>,
    acl: Call<(Vec<Acl>, Stat)>,
    children: Call<(Vec<String>, Stat)>,
}

impl Asked {
    fn new(client: &Client, path: &str) -> Self {
        let (data, acl) = (client.get_data(path), client.get_acl(path));
        Self { data, acl, children: client.get_children(path) }
    }

    async fn node(self) -> Result<Node, ErrorCode> {
        let (data, stat) = self.data.await?;
        Ok(Node { data, stat, acl: self.acl.await?.0, children: self.children.await?.0 })
    }
}

/// Less the two lengths, which follow from the data and the children.
fn fields(stat: &Stat) -> [(&'static str, i64); 9] {
    [
        ("czxid", stat.czxid),
        ("mzxid", stat.mzxid),
        ("pzxid", stat.pzxid),
        ("ctime", stat.ctime),
        ("mtime", stat.mtime),
        ("version", stat.version.into()),
        ("cversion", stat.cversion.into()),
        ("aversion", stat.aversion.into()),
        ("ephemeralOwner", stat.ephemeral_owner),
    ]
}
