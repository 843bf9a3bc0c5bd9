//! Short reads that cost much time or memory.

use std::time::Duration;

use tokio::task::JoinSet;
use zabra_client::wire::{AddWatchMode, Op, Ops};
use zabra_e2e::loopback::Signal;

use super::*;

const GET: Request<'_> = Request::GetData { path: "/a", watch: false };
const SYNC: Request<'_> = Request::Sync { path: "/" };

/// Sends the requests, and reads nothing.
async fn send(connection: &mut Connection, requests: &[Request<'_>]) -> Result<()> {
    requests.iter().for_each(|request| connection.queue(1, request));
    Ok(connection.flush().await?)
}

#[tokio::test]
async fn a_pipeline_of_searches_holds_up_nobody_else() -> Result<()> {
    let trial = Trial::start(512, "").await?;
    trial.bystander.create("/a", &[0; 1_000_000], Persistent).await?;
    let mut owner = trial.connect().await?;
    create_many(&mut owner, "/a", 100_000, Create::new("", b"", Ephemeral)).await?;
    let mut buffer = Vec::new();
    let too_large = Request::MultiRead(Ops::build(&mut buffer, [Op::GetData { path: "/a" }; 70]));

    // Done without a pause, each of these would take many failure timeouts.
    let pipelines = [
        [SYNC, Request::GetEphemerals { prefix: "/none" }].repeat(1_000),
        vec![Request::GetAllChildrenNumber { path: "/a" }; 5_000],
        vec![too_large; 100],
        [SYNC, too_large].repeat(100),
    ];
    let mut searchers = trial.connect_many(pipelines.len() - 1).await?;
    searchers.insert(0, owner);
    for (searcher, requests) in searchers.iter_mut().zip(pipelines) {
        send(searcher, &requests).await?;
    }
    for searcher in &mut searchers {
        for _ in 0..4 {
            within("an answer", searcher.receive()).await??;
        }
    }
    trial.finish().await
}

#[tokio::test]
async fn a_crowd_that_reads_more_than_fits_in_memory_is_served_in_turn() -> Result<()> {
    let trial = Trial::start(128, "").await?;
    trial.bystander.create("/a", b"", Persistent).await?;
    for index in 0..8 {
        trial
            .bystander
            .create(&format!("/a/{index}{}", "n".repeat(900_000)), b"", Persistent)
            .await?;
    }
    let list = Request::GetChildren { path: "/a", watch: false };
    let mut readers = JoinSet::new();
    for (index, mut reader) in trial.connect_many(40).await?.into_iter().enumerate() {
        // Behind a sync, the core answers in place of the worker.
        let requests = [if index % 2 == 0 { SYNC } else { GET }, list];
        readers.spawn(async move {
            send(&mut reader, &requests).await?;
            reader.receive().await?;
            anyhow::Ok(reader.receive().await?.header.error)
        });
    }
    for error in within("the listings", readers.join_all()).await? {
        assert_eq!(error?, None);
    }
    trial.finish().await
}

#[tokio::test]
async fn reads_of_a_node_that_grows_while_they_wait_cannot_fill_the_memory() -> Result<()> {
    const READERS: usize = 20;
    let trial = Trial::start(192, "failureTimeoutMs=60000").await?;
    trial.bystander.create("/a", b"", Persistent).await?;
    let (mut readers, (_, followers)) =
        (trial.connect_many(READERS).await?, trial.ensemble.roles().await?);
    let signal = |signal| followers.iter().try_for_each(|&id| trial.ensemble[id].signal(signal));

    signal(Signal::STOP)?;
    let growth = trial.bystander.set_data("/a", &[0; 1_000_000], ANY_VERSION);
    trial.reports("zk_outstanding_requests", 1).await?;
    for reader in &mut readers {
        send(reader, &[SYNC]).await?;
        send(reader, &[GET; 99]).await?;
    }
    trial.reports("zk_outstanding_requests", 1 + READERS * 100).await?;
    signal(Signal::CONT)?;
    growth.await?;
    trial.reports("zk_outstanding_requests", 0).await?;
    trial.finish().await
}

#[tokio::test]
async fn a_frozen_client_is_not_kept_alive_by_a_read_that_waits() -> Result<()> {
    let trial = Trial::start(160, "maxSessionTimeout=600000").await?;
    trial.bystander.create("/a", &[0; 100_000], Persistent).await?;
    let long_path = format!("/{}", "p".repeat(500_000));
    trial.bystander.create(&long_path, b"", Persistent).await?;
    let mut frozen = Connection::open(&trial.leader().host(), None).await?;
    frozen.handshake(&Session::new(Duration::from_secs(4)), 0).await?;
    frozen.queue(1, &Request::Create(Create::new("/lock", b"", Ephemeral)));
    frozen.receive().await?;
    frozen.queue(2, &Request::AddWatch { path: &long_path, mode: AddWatchMode::Persistent });
    frozen.receive().await?;

    // Another's unread reply makes its read wait, and then its own events pile up.
    let mut buffer = Vec::new();
    let huge = Request::MultiRead(Ops::build(&mut buffer, [Op::GetData { path: "/a" }; 280]));
    let mut slow = Connection::open(&trial.leader().host(), None).await?;
    slow.handshake(&Session::new(Duration::from_secs(600)), 0).await?;
    send(&mut slow, &[huge]).await?;
    slow.exchange().await?;
    send(&mut frozen, &[GET]).await?;
    for _ in 0..20 {
        trial.bystander.set_data(&long_path, b"", ANY_VERSION).await?;
    }
    disappearance(&trial.bystander, "/lock").await?;
    drop(slow);
    within("a large read", trial.bystander.get_data("/a")).await??;
    trial.finish().await
}
