//! Watches and events, which cannot wait for room.

use zabra_client::wire::{AddWatchMode, SetWatches, StrList, xid};

use super::*;

/// Few of these fill the budget.
fn build_long_path(index: usize) -> String {
    format!("/{index}{}", "w".repeat(500_000))
}

async fn receive_error(connection: &mut Connection) -> Result<Option<ErrorCode>> {
    Ok(within("a reply", connection.receive()).await??.header.error)
}

/// Adds watches until one is rejected, and returns how many were admitted.
async fn fill_watch_budget(connection: &mut Connection, first_index: usize) -> Result<usize> {
    for count in 0..1_000 {
        let path = build_long_path(first_index + count);
        // Behind a write, the read would be answered by the core.
        connection.queue(1, &Request::Sync { path: "/" });
        connection.queue(2, &Request::Exists { path: &path, watch: true });
        assert_eq!(receive_error(connection).await?, None);
        match receive_error(connection).await? {
            Some(ErrorCode::NoNode) => {}
            Some(ErrorCode::System) => return Ok(count),
            error => anyhow::bail!("unexpected result {error:?}"),
        }
    }
    anyhow::bail!("no watch was rejected")
}

#[tokio::test]
async fn watch_over_the_shared_budget_gets_an_error_and_other_watches_stay() -> Result<()> {
    let trial = Trial::start(128, "workerThreads=2").await?;
    let mut watchers = trial.connect_many(4).await?;
    let mut watch_count = 0;
    for watcher in &mut watchers {
        watch_count += fill_watch_budget(watcher, watch_count).await?;
    }
    assert!((60..=68).contains(&watch_count), "{watch_count} watches fitted in 32 MiB");
    let path = build_long_path(watch_count);
    watchers[0].queue(1, &Request::AddWatch { path: &path, mode: AddWatchMode::Persistent });
    assert_eq!(receive_error(&mut watchers[0]).await?, Some(ErrorCode::System));
    assert!(trial.leader().log().contains("its watches take too much memory"));

    trial.bystander.watch_exists("/absent").await?;
    trial.reports("zk_watch_count", watch_count + 1).await?;
    trial.bystander.create(&build_long_path(0), b"", Persistent).await?;
    assert_eq!(within("the event", watchers[0].receive()).await??.header.xid, xid::EVENT);
    trial.finish().await
}

#[tokio::test]
async fn restored_watch_over_the_budget_is_never_dropped_silently() -> Result<()> {
    let trial = Trial::start(128, "").await?;
    let mut connection = trial.connect().await?;
    let watch_count = fill_watch_budget(&mut connection, 0).await?;
    let mut buffer = Vec::new();

    let path = build_long_path(watch_count);
    let exist = StrList::build(&mut buffer, [path.as_str()]);
    let watches = SetWatches { exist, ..SetWatches::default() };
    connection.queue(xid::SET_WATCHES, &Request::SetWatches(watches));
    for expected_xid in [xid::EVENT, xid::SET_WATCHES] {
        assert_eq!(within("a frame", connection.receive()).await??.header.xid, expected_xid);
    }

    // Persistent watches have a reserve, and then only closing the connection can tell the client.
    let mut restored_count = 0;
    let error = loop {
        let path = build_long_path(watch_count + restored_count);
        let persistent = StrList::build(&mut buffer, [path.as_str()]);
        let watches = SetWatches { persistent, ..SetWatches::default() };
        connection.queue(xid::SET_WATCHES, &Request::SetWatches(watches));
        match receive_error(&mut connection).await? {
            None if restored_count < 20 => restored_count += 1,
            error => break error,
        }
    };
    assert!(restored_count > 0 && error == Some(ErrorCode::System), "{restored_count}, {error:?}");
    assert!(within("the close", connection.receive()).await?.is_err());
    trial.finish().await
}

#[tokio::test]
async fn watchers_that_never_read_their_events_are_closed() -> Result<()> {
    // One meets its own limit, and a crowd meets the budget.
    for (limit_mib, watchers, changes) in [(512, 1, 200), (128, 100, 30)] {
        let trial = Trial::start(limit_mib, "").await?;
        let path = format!("/{}", "p".repeat(500_000));
        trial.bystander.create(&path, b"", Persistent).await?;
        let mut watchers = trial.connect_many(watchers).await?;
        for watcher in &mut watchers {
            watcher.queue(
                1,
                &Request::AddWatch { path: "/", mode: AddWatchMode::PersistentRecursive },
            );
            watcher.receive().await?;
        }
        for _ in 0..changes {
            trial.bystander.set_data(&path, b"", ANY_VERSION).await?;
        }
        assert!(trial.leader().log().contains("too many replies and events unread"));
        trial.finish().await?;
    }
    Ok(())
}
