//! The leader goes away while both followers have writes in flight.

use std::time::Duration;

use zabra_client::wire::AddWatchMode;
use zabra_e2e::loopback::Signal;

use crate::ledger::Writer;
use crate::support::*;

/// Nobody on a surviving member loses a write, a connection or an event, and the old leader
/// comes back with the same tree.
async fn survive(signal: Signal) -> Result<()> {
    let mut ensemble = three_members().start().await?;
    let (leader, followers) = ensemble.roles().await?;
    let (watcher, mut events) = ensemble[followers[0]].connect().await?;
    watcher.create("/held", b"", Ephemeral).await?;
    watcher.add_watch("/held", AddWatchMode::Persistent).await?;
    let mut first = Writer::start(ensemble[followers[0]].client().await?).await?;
    let mut second = Writer::start(ensemble[followers[1]].client().await?).await?;

    first.outlast(|| ensemble[leader].signal(signal)).await?;
    second.advance().await?;
    let ledgers = [first.finish().await?, second.finish().await?];
    watcher.set_data("/held", b"", 0).await?;
    assert_eq!(drain(&mut events), [watch(EventType::DataChanged, "/held")]);

    if signal == Signal::STOP {
        ensemble[leader].signal(Signal::CONT)?;
    } else {
        let exit = ensemble[leader].exited().await?;
        assert_eq!(exit.success(), signal == Signal::TERM, "{exit}");
    }
    ensemble.start().await?;
    ensemble.roles().await?;
    for ledger in ledgers {
        assert_eq!(ledger.uncertain, 0, "a surviving member closed a connection");
        ledger.verify(&ensemble).await?;
    }
    Ok(())
}

#[tokio::test]
async fn clients_survive_a_leader_that_is_killed() -> Result<()> {
    survive(Signal::KILL).await
}

#[tokio::test]
async fn clients_survive_a_leader_that_is_asked_to_stop() -> Result<()> {
    survive(Signal::TERM).await
}

#[tokio::test]
async fn clients_survive_a_leader_that_freezes() -> Result<()> {
    survive(Signal::STOP).await
}

#[tokio::test]
async fn a_roaming_client_loses_nothing_as_leader_after_leader_is_killed() -> Result<()> {
    let mut ensemble = three_members().start().await?;
    let (leader, _) = ensemble.roles().await?;
    let hosts = format!("{},{}", ensemble[leader].host(), ensemble.connect_string());
    let (client, _) = options(Options::default().session).connect(&hosts).await?;
    client.create("/held", b"", Ephemeral).await?;
    let mut writer = Writer::start(client.clone()).await?;
    for _ in 0..4 {
        let (leader, _) = ensemble.roles().await?;
        writer.outlast(|| ensemble[leader].kill()).await?;
        ensemble.start().await?;
    }
    writer.finish().await?.verify(&ensemble).await?;
    assert_eq!(client.get_ephemerals("/").await?, ["/held"]);
    Ok(())
}

#[tokio::test]
async fn a_raised_failure_timeout_bears_with_a_freeze_that_the_default_does_not() -> Result<()> {
    let hasty = three_members().start().await?;
    let patient = three_members().set("failureTimeoutMs=60000").start().await?;
    let (hasty_leader, hasty_followers) = hasty.roles().await?;
    let (patient_leader, patient_followers) = patient.roles().await?;
    let mut writer = Writer::start(hasty[hasty_followers[0]].client().await?).await?;
    let client = patient[patient_followers[0]].client().await?;
    let (_, before) = client.create("/before", b"", Persistent).await?;

    // This freeze begins before the other, and ends well after that has caused an election.
    patient[patient_leader].signal(Signal::STOP)?;
    let write = client.create("/during", b"", Persistent);
    writer.outlast(|| hasty[hasty_leader].signal(Signal::STOP)).await?;
    tokio::time::sleep(Duration::from_secs(1)).await;
    patient[patient_leader].signal(Signal::CONT)?;
    assert_eq!(write.await?.1.czxid >> 32, before.czxid >> 32, "the epoch has changed");
    Ok(())
}
