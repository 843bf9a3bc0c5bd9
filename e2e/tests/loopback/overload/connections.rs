//! Connections that never get going, or that stop.

use std::assert_matches;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use zabra_client::ConnectionError;
use zabra_e2e::loopback::Signal;

use super::*;

#[tokio::test]
async fn a_flood_of_unfinished_handshakes_is_capped_and_then_swept_away() -> Result<()> {
    let ensemble = standalone().set("maxClientCnxns=200").start().await?;
    let (bystander, mut events) = ensemble[1].connect().await?;
    let mut flood = Vec::new();
    for index in 0..400 {
        let mut socket = TcpStream::connect(ensemble[1].host().to_string()).await?;
        // Half stop within the length, and half after it. Those past the limit may be closed.
        _ = socket.write_all(&[0, 0, 0, 45][..3 + index % 2]).await;
        flood.push(socket);
    }
    bystander.create("/during", b"", Persistent).await?;

    let newcomer = ensemble[1].client().await?;
    assert!(exists(&newcomer, "/during").await?);
    assert!(ensemble[1].log().contains("maxClientCnxns"));
    assert_eq!(drain(&mut events), []);
    Ok(())
}

#[tokio::test]
async fn a_client_that_pauses_behind_a_backlog_is_told_before_its_session_can_expire() -> Result<()>
{
    let ensemble = standalone().start().await?;
    let bystander = ensemble[1].client().await?;
    bystander.create("/large", &[0; 500_000], Persistent).await?;
    let mut paused = Connection::open(&ensemble[1].host(), None).await?;
    let session = paused.handshake(&Session::new(Duration::from_secs(15)), 0).await?;
    for xid in 1..200 {
        paused.queue(xid, &Request::GetData { path: "/large", watch: false });
    }
    paused.receive().await?;

    eventually("the connection to be closed", async || {
        let connections = ensemble[1].ask("cons").await?;
        ensure!(!connections.contains(&format!("{:#x}", session.id)), "it is open");
        Ok(())
    })
    .await?;
    let (resumed, _) = options(session).connect(&ensemble.connect_string()).await?;
    assert!(exists(&resumed, "/large").await?);
    Ok(())
}

#[tokio::test]
async fn a_handshake_that_cannot_commit_is_given_up_after_its_timeout() -> Result<()> {
    let trial = Trial::start(128, "failureTimeoutMs=60000\nminSessionTimeout=1000").await?;
    let (_, followers) = trial.ensemble.roles().await?;
    let signal = |signal| followers.iter().try_for_each(|&id| trial.ensemble[id].signal(signal));
    signal(Signal::STOP)?;
    let mut connection = Connection::open(&trial.leader().host(), None).await?;
    let session = Session::new(Duration::from_secs(1));
    let outcome = within("a close", connection.handshake(&session, 0)).await?;
    assert_matches!(outcome, Err(ConnectionError::Closed));
    signal(Signal::CONT)?;
    trial.finish().await
}
