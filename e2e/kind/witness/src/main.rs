//! A ZooKeeper client for a pod, driven through `kubectl exec`.

mod session;
mod workload;

use std::io::stdin;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use zabra_client::wire::CreateMode;
use zabra_witness::Command;

use crate::workload::Workload;

fn main() -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let mut workload = None;
    for line in stdin().lines() {
        let outcome = runtime.block_on(run(serde_json::from_str(&line?)?, &mut workload));
        println!("{}", json!(outcome.map_err(|error| format!("{error:#}"))));
    }
    Ok(())
}

async fn run(command: Command, workload: &mut Option<Workload>) -> Result<Value> {
    Ok(match command {
        Command::Start(target, parent) => {
            *workload = Some(Workload::start(target, parent).await?);
            Value::Null
        }
        Command::Report => json!(workload.as_ref().context("not started")?.report()),
        Command::Stop => json!(workload.take().context("not started")?.stop().await?),
        Command::Create(target, path, data) => {
            session::once(&target, async |client| {
                client.create(&path, data.as_bytes(), CreateMode::Persistent).await?;
                Ok(Value::Null)
            })
            .await?
        }
        Command::Get(target, path) => {
            session::once(&target, async |client| {
                client.sync(&path).await?;
                Ok(json!(String::from_utf8(client.get_data(&path).await?.0)?))
            })
            .await?
        }
        Command::Children(target, path) => {
            session::once(&target, async |client| {
                client.sync(&path).await?;
                Ok(json!(client.get_children(&path).await?.0))
            })
            .await?
        }
        Command::Word(target, word) => json!(session::word(&target, &word).await?),
    })
}
