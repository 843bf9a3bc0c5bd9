//! Trees that are wide, deep or full, and nodes that all end at once.

use zabra_client::wire::{SetWatches, StrList, xid};

use super::*;

/// The operator's default.
const USUAL_LIMIT_MIB: u64 = 512;

/// One step over very many nodes sends no heartbeat, and its length depends on the machine.
const PATIENT_PEERS: &str = "failureTimeoutMs=5000";

#[tokio::test]
async fn a_session_with_100_000_ephemerals_closes_in_one_transaction() -> Result<()> {
    let trial = Trial::start(USUAL_LIMIT_MIB, PATIENT_PEERS).await?;
    trial.bystander.create("/e", b"", Persistent).await?;
    let mut owner = trial.connect().await?;
    let created = create_many(&mut owner, "/e", 100_000, Create::new("", b"", Ephemeral)).await?;
    assert_eq!(created, (100_000, None));

    owner.queue(1, &Request::CloseSession);
    let closed = within("the session to close", owner.receive()).await??.header;
    let parent = trial.bystander.exists("/e").await?.context("the parent is gone")?;
    assert_eq!((closed.error, parent.num_children, parent.pzxid), (None, 0, closed.zxid));
    trial.finish().await
}

#[tokio::test]
async fn ephemerals_are_refused_while_there_is_still_room_to_remove_them() -> Result<()> {
    for name_bytes in [1, 200_000] {
        let trial = Trial::start(128, PATIENT_PEERS).await?;
        let parent = format!("/{}", "p".repeat(name_bytes));
        trial.bystander.create(&parent, b"", Persistent).await?;
        // A worker that has any watch hears of every change.
        trial.bystander.watch_exists("/absent").await?;
        let mut owner = trial.connect().await?;
        let template = Create::new("", b"", Ephemeral);
        let (_, refusal) =
            create_many(&mut owner, &parent, 1_000_000 / name_bytes.isqrt(), template).await?;
        assert_eq!(refusal, Some(ErrorCode::System));

        owner.queue(1, &Request::CloseSession);
        assert_eq!(within("the session to close", owner.receive()).await??.header.error, None);
        trial.finish().await?;
    }
    Ok(())
}

#[tokio::test]
async fn expired_nodes_below_a_very_long_path_are_removed_a_few_at_a_time() -> Result<()> {
    let mut trial =
        Trial::start(128, "extendedTypesEnabled=true\nznode.container.checkIntervalMs=3600000")
            .await?;
    let parent = format!("/{}", "p".repeat(200_000));
    trial.bystander.create(&parent, b"", Persistent).await?;
    let template = Create { ttl_ms: 1, ..Create::new("", b"", Ttl) };
    assert_eq!(
        create_many(&mut trial.connect().await?, &parent, 400, template).await?,
        (400, None)
    );

    trial.ensemble.kill()?;
    trial.ensemble.members().try_for_each(|member| {
        member
            .configure("znode.container.checkIntervalMs=100\nznode.container.maxPerMinute=1000000")
    })?;
    trial.ensemble.start().await?;
    let client = trial.leader().client().await?;
    eventually("them all to go", async || {
        ensure!(client.count_descendants(&parent).await? == 0, "some remain");
        Ok(())
    })
    .await?;
    trial.assert_within_limit()
}

#[tokio::test]
async fn a_million_children_are_listed_and_each_watched() -> Result<()> {
    const COUNT: usize = 1_000_000;
    let trial = Trial::start(2 * USUAL_LIMIT_MIB, PATIENT_PEERS).await?;
    trial.bystander.create("/d", b"", Persistent).await?;
    let mut connection = trial.connect().await?;
    let created =
        create_many(&mut connection, "/d", COUNT, Create::new("", b"", Persistent)).await?;
    assert_eq!(created, (COUNT, None));
    assert_eq!(trial.bystander.get_children("/d").await?.0.len(), COUNT);

    for start in (0..COUNT).step_by(BATCH) {
        let paths: Vec<_> = (start..start + BATCH).map(|index| format!("/d/{index}")).collect();
        let mut buffer = Vec::new();
        let data = StrList::build(&mut buffer, paths.iter().map(String::as_str));
        let watches = SetWatches { relative_zxid: i64::MAX, data, ..SetWatches::default() };
        connection.queue(xid::SET_WATCHES, &Request::SetWatches(watches));
        assert_eq!(connection.receive().await?.header.error, None);
    }
    trial.reports("zk_watch_count", COUNT).await?;
    let listing = trial.leader().ask("wchp").await?;
    assert!((1..COUNT / 2).contains(&listing.lines().count()), "the listing is not cut short");
    trial.bystander.delete("/d/999999", ANY_VERSION).await?;
    assert_eq!(within("the event", connection.receive()).await??.header.xid, xid::EVENT);

    drop(connection);
    trial.reports("zk_watch_count", 0).await?;
    trial.finish().await
}

#[tokio::test]
async fn a_very_deep_tree_is_served_and_survives_a_restart() -> Result<()> {
    const DEPTH: usize = 3_000;
    let mut ensemble = standalone().set("snapshotLogBytes=1048576").start().await?;
    let client = ensemble[1].client().await?;
    let creates: Vec<_> =
        (1..=DEPTH).map(|depth| client.create(&"/a".repeat(depth), b"", Persistent)).collect();
    for create in creates {
        create.await?;
    }
    assert_eq!(client.exists(&"/a".repeat(400_000)).await?, None);

    ensemble.kill()?;
    ensemble.start().await?;
    assert_eq!(ensemble[1].client().await?.count_descendants("/a").await?, DEPTH as i32 - 1);
    Ok(())
}

#[tokio::test]
async fn at_the_memory_limit_growth_is_refused_but_deletes_and_sessions_work() -> Result<()> {
    let trial = Trial::start(256, "").await?;
    let value = [7; 4_000];
    let template = Create::new("", &value, Persistent);
    let (created, refusal) =
        create_many(&mut trial.connect().await?, "", 100_000, template).await?;
    assert_eq!(refusal, Some(ErrorCode::System));
    assert!(created > 10_000, "only {created} nodes fitted");

    let client = trial.ensemble[2].client().await?;
    for index in 0..100 {
        client.delete(&format!("/{index}"), ANY_VERSION).await?;
    }
    client.create("/room", &value, Persistent).await?;
    trial.finish().await
}
