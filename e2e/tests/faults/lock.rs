//! The lock recipe, and whether two clients ever believe that they hold it at once.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{sleep, timeout};
use zabra_client::wire::{ANY_VERSION, CreateMode, ErrorCode};
use zabra_client::{Client, Events};

use crate::Run;

const ROOT: &str = "/lock";
const SESSION_TIMEOUT: Duration = Duration::from_millis(1_500);
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
const CHECKS_PER_HOLD_MAX: u32 = 50;

/// One client's part, until the run stops. Returns when it believed that it held the lock.
pub async fn contend(run: &Run, mut rng: fastrand::Rng) -> Vec<Range<Duration>> {
    let mut holds = Vec::new();
    while let Some((client, mut events)) = run.connect(&mut rng, SESSION_TIMEOUT).await {
        // After any error the client vanishes, and leaves its place in the queue to expire.
        while let Ok(Some((node, confirmed_at))) = acquire(run, &client, &mut events).await {
            let acquired_at = run.started.elapsed();
            let checks = rng.u32(..CHECKS_PER_HOLD_MAX);
            let (ended_at, intact) = hold(run, &client, &node, confirmed_at, checks).await;
            holds.push(acquired_at..ended_at);
            if !intact || client.delete(&node, ANY_VERSION).await.is_err() {
                break;
            }
        }
    }
    holds
}

/// Returns the client's node, and when it sent the request that showed it to be first.
async fn acquire(
    run: &Run,
    client: &Client,
    events: &mut Events,
) -> Result<Option<(String, Duration)>, ErrorCode> {
    _ = client.create(ROOT, b"", CreateMode::Persistent).await;
    let (node, _) =
        client.create(&format!("{ROOT}/"), b"", CreateMode::EphemeralSequential).await?;
    while !run.stopping.get() {
        let asked_at = run.started.elapsed();
        let queue =
            client.get_children(ROOT).await?.0.into_iter().map(|name| format!("{ROOT}/{name}"));
        let Some(ahead) = queue.filter(|other| *other < node).max() else {
            return Ok(Some((node, asked_at)));
        };
        if client.watch_exists(&ahead).await?.is_some() {
            _ = timeout(SESSION_TIMEOUT, events.recv()).await;
        }
    }
    Ok(None)
}

/// Returns when the belief ended, and whether that was by choice.
///
/// A client that loses touch believes in its session for two thirds of the timeout after its
/// last answer. That is counted from the request, so that a slow test cannot lengthen it.
async fn hold(
    run: &Run,
    client: &Client,
    node: &str,
    mut confirmed_at: Duration,
    checks: u32,
) -> (Duration, bool) {
    let believes_until = |confirmed_at| confirmed_at + client.session().timeout * 2 / 3;
    for _ in 0..checks {
        sleep(CHECK_INTERVAL).await;
        let asked_at = run.started.elapsed();
        match client.exists(node).await {
            Ok(stat) => assert!(stat.is_some(), "a live session has lost its lock node"),
            Err(_) => return (believes_until(confirmed_at), false),
        }
        confirmed_at = asked_at;
    }
    (run.started.elapsed().min(believes_until(confirmed_at)), true)
}

/// Returns how many times the lock was held.
pub fn check(mut holds: Vec<Range<Duration>>) -> Result<usize> {
    holds.retain(|hold| !hold.is_empty());
    holds.sort_by_key(|hold| hold.start);
    ensure!(holds.len() > 1, "the lock never changed hands");
    for [earlier, later] in holds.array_windows() {
        ensure!(earlier.end <= later.start, "the lock was held during {earlier:?} and {later:?}");
    }
    Ok(holds.len())
}
