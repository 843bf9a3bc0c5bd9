//! Sessions that end, move and endure.

use std::assert_matches;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use zabra_client::wire::{Create, Request};
use zabra_client::{ConnectError, Connection, ConnectionError};
use zabra_e2e::loopback::Signal;

use crate::support::*;

const SHORT_TIMEOUT: Duration = Duration::from_secs(2);

fn allowing_short_timeouts() -> Spec {
    three_members().set(format!("minSessionTimeout={}", SHORT_TIMEOUT.as_millis()))
}

async fn join(member: &Member, session: Session) -> Result<(Client, Events), ConnectError> {
    options(session).connect(&member.host().to_string()).await
}

#[tokio::test]
async fn a_silent_session_expires_and_one_that_only_pings_does_not() -> Result<()> {
    let ensemble = allowing_short_timeouts().start().await?;
    let (leader, followers) = ensemble.roles().await?;
    let (idle, _) = join(&ensemble[followers[0]], Session::new(SHORT_TIMEOUT)).await?;
    idle.create("/idle", b"", Ephemeral).await?;
    let (watcher, mut events) = ensemble[leader].connect().await?;

    let (silent, _) = join(&ensemble[followers[1]], Session::new(SHORT_TIMEOUT)).await?;
    let last_request = Instant::now();
    silent.create("/silent", b"", Ephemeral).await?;
    watcher.sync("/").await?;
    watcher.watch_data("/silent").await?;
    let session = silent.session();
    drop(silent);

    assert_eq!(next_event(&mut events).await?, watch(EventType::Deleted, "/silent"));
    assert!(last_request.elapsed() >= SHORT_TIMEOUT, "it expired early");
    assert!(exists(&idle, "/idle").await?);
    let resumed = join(&ensemble[leader], session).await;
    assert_matches!(resumed.err(), Some(ConnectError::Expired));
    Ok(())
}

#[tokio::test]
async fn the_timeout_counts_from_the_last_request_before_a_disconnection() -> Result<()> {
    let ensemble = standalone().start().await?;
    let timeout = Duration::from_secs(6);
    let (leaver, _) = join(&ensemble[1], Session::new(timeout)).await?;
    leaver.create("/leaver", b"", Ephemeral).await?;
    // Late in the second for which a member holds back a renewal.
    tokio::time::sleep(Duration::from_millis(700)).await;
    let last_request = Instant::now();
    assert!(exists(&leaver, "/leaver").await?);
    drop(leaver);

    disappearance(&ensemble[1].client().await?, "/leaver").await?;
    assert!(last_request.elapsed() >= timeout, "it expired early");
    Ok(())
}

#[tokio::test]
async fn a_local_session_resumes_elsewhere_only_after_an_ephemeral() -> Result<()> {
    let spec = three_members().set("localSessionsEnabled=true");
    let ensemble = spec.set("localSessionsUpgradingEnabled=true").start().await?;
    let client = ensemble[1].client().await?;
    let session = client.session();
    assert_matches!(join(&ensemble[2], session.clone()).await.err(), Some(ConnectError::Expired));
    client.create("/mine", b"", Ephemeral).await?;
    drop(client);
    let (moved, _) = join(&ensemble[2], session).await?;
    assert_eq!(moved.get_ephemerals("/").await?, ["/mine"]);
    Ok(())
}

#[tokio::test]
async fn closing_a_session_deletes_its_ephemerals_at_once() -> Result<()> {
    let ensemble = three_members().start().await?;
    let (owner, other) = (ensemble[1].client().await?, ensemble[2].client().await?);
    let (_, stat) = owner.create("/mine", b"", Ephemeral).await?;
    assert_eq!(stat.ephemeral_owner, owner.session().id);
    assert_eq!(owner.get_ephemerals("/").await?, ["/mine"]);
    owner.close().await?;
    assert!(!exists(&other, "/mine").await?);
    Ok(())
}

#[tokio::test]
async fn a_session_moves_with_its_ephemerals_watches_and_logins() -> Result<()> {
    let mut ensemble = three_members().start().await?;
    let (leader, followers) = ensemble.roles().await?;
    let (client, mut events) =
        connect_either(&ensemble[followers[0]], &ensemble[followers[1]]).await?;
    client.add_auth("digest", b"ann:secret").await?;
    client.create("/mine", b"", Ephemeral).await?;
    client.watch_exists("/meanwhile").await?;
    client.watch_exists("/afterwards").await?;
    let session = client.session();

    // Frozen, the first member cannot tell the client of this change.
    ensemble[followers[0]].signal(Signal::STOP)?;
    let other = ensemble[leader].client().await?;
    other.create("/meanwhile", b"", Persistent).await?;
    ensemble[followers[0]].kill()?;

    assert_eq!(next_event(&mut events).await?, Event::Disconnected);
    assert_eq!(next_event(&mut events).await?, Event::Reconnected(ensemble[followers[1]].host()));
    assert_eq!(next_event(&mut events).await?, watch(EventType::Created, "/meanwhile"));
    other.create("/afterwards", b"", Persistent).await?;
    assert_eq!(next_event(&mut events).await?, watch(EventType::Created, "/afterwards"));
    assert_eq!(client.session(), session);
    assert_eq!(client.get_ephemerals("/").await?, ["/mine"]);
    assert!(client.who_am_i().await?.iter().any(|id| id.scheme == "digest" && id.id == "ann"));
    Ok(())
}

#[tokio::test]
async fn the_connection_that_a_session_left_cannot_write() -> Result<()> {
    let ensemble = three_members().start().await?;
    let (_, followers) = ensemble.roles().await?;
    let mut old = Connection::open(&ensemble[followers[0]].host(), None).await?;
    let session = old.handshake(&Options::default().session, 0).await?;
    let (new, _) = join(&ensemble[followers[1]], session).await?;
    new.create("/new", b"", Persistent).await?;

    old.queue(1, &Request::Create(Create::new("/stale", b"", Persistent)));
    if let Ok(reply) = within("an answer or a close", old.receive()).await? {
        assert_eq!(reply.header.error, Some(ErrorCode::SessionMoved));
    }
    assert!(!exists(&new, "/stale").await?);
    Ok(())
}

#[tokio::test]
async fn a_wrong_password_neither_resumes_a_session_nor_harms_it() -> Result<()> {
    let ensemble = three_members().start().await?;
    let (owner, mut events) = ensemble[1].connect().await?;
    for member in ensemble.members() {
        let mut session = owner.session();
        session.password[15] ^= 1;
        assert_matches!(join(member, session).await.err(), Some(ConnectError::Expired));
    }
    owner.create("/mine", b"", Ephemeral).await?;
    assert_eq!(drain(&mut events), []);
    Ok(())
}

/// Apache derives the password from the id, and counts its ids up from the time.
#[tokio::test]
async fn session_ids_and_passwords_follow_no_pattern() -> Result<()> {
    let mut sessions = Vec::new();
    // Two servers with one history would give the same answers, had they a fixed seed.
    for _ in 0..2 {
        let ensemble = standalone().start().await?;
        for _ in 0..32 {
            sessions.push(ensemble[1].client().await?.session());
        }
    }
    let prefixes: BTreeSet<_> = sessions.iter().map(|session| session.id >> 12).collect();
    assert_eq!(prefixes.len(), sessions.len(), "ids are neighbours");

    let bits = |session: &Session| Ok(u128::from_be_bytes(session.password[..].try_into()?));
    let passwords = sessions.iter().map(bits).collect::<Result<BTreeSet<_>>>()?;
    assert_eq!(passwords.len(), sessions.len(), "a password was given twice");
    let (all, any) = passwords.iter().fold((!0, 0), |(all, any), bits| (all & bits, any | bits));
    assert_eq!((all, any), (0, u128::MAX), "a bit is the same in every password");
    Ok(())
}

#[tokio::test]
async fn a_handshake_clamps_the_timeout_and_refuses_a_client_from_the_future() -> Result<()> {
    let ensemble = standalone().start().await?;
    for (asked, granted) in [(1, 4), (9, 9), (3600, 40)] {
        let (client, _) = join(&ensemble[1], Session::new(Duration::from_secs(asked))).await?;
        assert_eq!(client.session().timeout, Duration::from_secs(granted));
    }
    let mut connection = Connection::open(&ensemble[1].host(), None).await?;
    let session = Options::default().session;
    let refused = within("a refusal", connection.handshake(&session, i64::MAX)).await?;
    assert_matches!(refused, Err(ConnectionError::Closed));
    Ok(())
}

#[tokio::test]
async fn a_client_notices_that_its_member_has_lost_the_quorum() -> Result<()> {
    let ensemble = allowing_short_timeouts().start().await?;
    let (leader, followers) = ensemble.roles().await?;
    let (client, mut events) = join(&ensemble[leader], Session::new(SHORT_TIMEOUT * 2)).await?;
    client.create("/lock", b"", Ephemeral).await?;
    followers.iter().try_for_each(|&id| ensemble[id].signal(Signal::STOP))?;
    assert_eq!(next_event(&mut events).await?, Event::Disconnected);
    Ok(())
}
