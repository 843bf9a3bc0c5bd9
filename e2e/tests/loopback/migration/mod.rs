//! Data in from the real Apache ZooKeeper and back out, and backups.

mod apache;
mod backups;
mod doubtful_input;
mod interruptions;
mod long;
mod managed_users;

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::path::Path;

use tokio::process::Command;
use zabra_client::wire::{Acl, AclList, Create, CreateMode, Op, OpCode, Request, perms};
use zabra_client::{Call, Response};
use zabra_e2e::loopback::zabra_binary;

use crate::support::*;

const ACL_VARIANTS: usize = 5;
const SUPER_USER: &str = "super:test";
const SUPER_DIGEST: &str =
    "DigestAuthenticationProvider.superDigest=super:D/InIHSb7yEEbrWz8b9l71RjZJU=";

fn spec(server: Server, voters: u64) -> Spec {
    let settings = [SUPER_DIGEST, "extendedTypesEnabled=true", "maxSessionTimeout=600000"];
    settings.into_iter().fold(Spec::new(server, voters), Spec::set)
}

fn zabra(verb: &str, options: &[(&str, &dyn AsRef<OsStr>)]) -> Command {
    let mut command = Command::new(zabra_binary());
    command.arg(verb);
    for (name, value) in options {
        command.arg(format!("--{name}")).arg(value);
    }
    command
}

fn diff(left: &Ensemble, right: &Ensemble) -> Command {
    let mut command = zabra("diff", &[("auth", &SUPER_USER)]);
    command.args([left.connect_string(), right.connect_string()]);
    command
}

/// Runs a command that must fail, and say why in these words.
async fn refused(command: &mut Command, words: &str) -> Result<()> {
    let (succeeded, printed) = attempt(command).await?;
    ensure!(!succeeded && printed.contains(words), "expected {words:?} in:\n{printed}");
    Ok(())
}

fn names_in(directory: &Path) -> Result<Vec<String>> {
    let names =
        std::fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name().display().to_string()));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

fn loopback_acl(variant: usize) -> [Acl; 2] {
    [1, 2 + variant % ACL_VARIANTS]
        .map(|host| Acl::new(perms::ALL, "ip", format!("127.0.0.{host}")))
}

/// A create in the only form that release 3.4 knows.
fn send(client: &Client, create: Create<'_>) -> Call<Response> {
    client.request(&Request::Create(Create { opcode: OpCode::Create, ..create }))
}

fn create(client: &Client, path: &str, data: &[u8], mode: CreateMode) -> Call<Response> {
    send(client, Create::new(path, data, mode))
}

/// One node of every kind below `root`, which has a quota.
async fn furnish(client: &Client, root: &str) -> Result<()> {
    furnish_as_in_3_4(client, root).await?;
    let at = |name: &str| format!("{root}/{name}");
    client.create_with(Create { ttl_ms: 3_600_000, ..Create::new(&at("ttl"), b"", Ttl) }).await?;
    client.create(&at("container"), b"", Container).await?;
    client.create(&at("container/child"), b"", Persistent).await?;
    Ok(())
}

async fn furnish_as_in_3_4(client: &Client, root: &str) -> Result<()> {
    let at = |name: &str| format!("{root}/{name}");
    let quota = |name: &str| format!("/zookeeper/quota{root}{name}");
    for (path, data) in [
        (root.to_owned(), "ünïcode".as_bytes()),
        (quota(""), b""),
        (quota("/zookeeper_limits"), b"count=1000000,bytes=-1"),
        (quota("/zookeeper_stats"), b"count=0,bytes=0"),
        (at("große"), &vec![7; 900_000]),
        (at("queue"), b""),
    ] {
        create(client, &path, data, Persistent).await?;
    }
    send(client, Create { data: None, ..Create::new(&at("null"), b"", Persistent) }).await?;
    let (private, mut buffer) = (Acl::new(perms::ALL, "digest", "owner:c2VjcmV0"), Vec::new());
    let acl = AclList::build(&mut buffer, [private.borrowed()]);
    send(client, Create { acl, ..Create::new(&at("private"), b"secret", Persistent) }).await?;
    // Apache 3.9.3 can fail to restart if an ACL first appears during a snapshot.
    for variant in 0..ACL_VARIANTS {
        let keeper = at(&format!("acl-{variant}"));
        create(client, &keeper, b"", Persistent).await?;
        client.set_acl(&keeper, &loopback_acl(variant), ANY_VERSION).await?;
    }
    Ok(())
}

/// Keeps many writes of every kind in flight, so that Apache's snapshots come out fuzzy.
async fn churn(member: &Member, root: &str, rounds: usize) -> Result<()> {
    let client = member.client().await?;
    let (queue, item) = (format!("{root}/queue"), format!("{root}/queue/item-"));
    let mut in_flight = VecDeque::new();
    for round in 0..rounds {
        let (path, data) = (format!("{queue}/slot-{}", round % 37), round.to_string());
        let data = data.as_bytes();
        // Many of these fail, and are logged all the same.
        drop(client.delete(&path, ANY_VERSION));
        drop(create(&client, &path, data, if round % 3 == 0 { Ephemeral } else { Persistent }));
        drop(create(&client, &format!("{path}/below"), data, Ephemeral));
        drop(client.set_acl(&path, &loopback_acl(round), ANY_VERSION));
        drop(client.multi(&[
            Op::SetData { path: &queue, data: Some(data), version: ANY_VERSION },
            Op::Delete { path: &format!("{path}/below"), version: (round % 2) as i32 },
        ]));
        in_flight.push_back(create(&client, &item, data, PersistentSequential));
        if let Some(oldest) = (in_flight.len() > 30).then(|| in_flight.pop_front()).flatten() {
            oldest.await?;
        }
    }
    Ok(client.close().await?)
}
