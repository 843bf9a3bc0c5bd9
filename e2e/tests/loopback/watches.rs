//! Watches whose changes come through another member.

use zabra_client::wire::EventType::*;
use zabra_client::wire::{Acl, AclList, AddWatchMode, Create, WatcherType, perms};

use crate::support::*;

/// The events of every write acknowledged so far, which must all precede the reply to a sync.
async fn settled(client: &Client, events: &mut Events) -> Result<Vec<Event>> {
    client.sync("/").await?;
    Ok(drain(events))
}

#[tokio::test]
async fn a_one_shot_watch_fires_once() -> Result<()> {
    let ensemble = three_members().start().await?;
    let ((client, mut events), writer) =
        (ensemble[1].connect().await?, ensemble[2].client().await?);

    client.watch_exists("/a").await?;
    client.watch_children("/").await?;
    writer.create("/a", b"", Persistent).await?;
    writer.set_data("/a", b"", ANY_VERSION).await?;
    let expected = [watch(Created, "/a"), watch(ChildrenChanged, "/")];
    assert_eq!(settled(&client, &mut events).await?, expected);

    client.watch_data("/a").await?;
    client.watch_children("/a").await?;
    writer.delete("/a", ANY_VERSION).await?;
    assert_eq!(settled(&client, &mut events).await?, [watch(Deleted, "/a")]);
    Ok(())
}

#[tokio::test]
async fn persistent_watches_fire_until_removed() -> Result<()> {
    let ensemble = three_members().start().await?;
    let ((client, mut events), writer) =
        (ensemble[1].connect().await?, ensemble[3].client().await?);
    client.add_watch("/flat", AddWatchMode::Persistent).await?;
    client.add_watch("/deep", AddWatchMode::PersistentRecursive).await?;

    for path in ["/flat", "/flat/a", "/flat/b", "/deep", "/deep/a", "/deep/a/b"] {
        writer.create(path, b"", Persistent).await?;
    }
    let expected = [
        watch(Created, "/flat"),
        watch(ChildrenChanged, "/flat"),
        watch(ChildrenChanged, "/flat"),
        watch(Created, "/deep"),
        watch(Created, "/deep/a"),
        watch(Created, "/deep/a/b"),
    ];
    assert_eq!(settled(&client, &mut events).await?, expected);

    client.remove_watches("/deep", WatcherType::Any).await?;
    assert_eq!(client.check_watches("/deep", WatcherType::Any).await, Err(ErrorCode::NoWatcher));
    writer.delete("/deep/a/b", ANY_VERSION).await?;
    assert_eq!(settled(&client, &mut events).await?, []);
    Ok(())
}

#[tokio::test]
async fn an_event_arrives_before_any_read_that_shows_the_change() -> Result<()> {
    let ensemble = three_members().start().await?;
    let writer = ensemble[1].client().await?;
    writer.create("/n", b"", Persistent).await?;
    for member in ensemble.members() {
        let (client, mut events) = member.connect().await?;
        for _ in 0..100 {
            let (_, before) = client.watch_data("/n").await?;
            let write = writer.set_data("/n", b"", ANY_VERSION);
            while client.get_data("/n").await?.1 == before {}
            assert_eq!(drain(&mut events), [watch(DataChanged, "/n")]);
            write.await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_persistent_watch_tells_nothing_of_a_node_that_its_client_may_not_read() -> Result<()> {
    let ensemble = three_members().start().await?;
    let owner = ensemble[1].client().await?;
    owner.add_auth("digest", b"ann:secret").await?;
    let mut watchers = Vec::new();
    for login in ["ann:secret", "ann:guess"] {
        for (path, mode) in
            [("/", AddWatchMode::PersistentRecursive), ("/private", AddWatchMode::Persistent)]
        {
            let (client, events) = ensemble[2].connect().await?;
            client.add_auth("digest", login.as_bytes()).await?;
            client.add_watch(path, mode).await?;
            watchers.push((client, events));
        }
    }

    // The watches are older than the ACL, so a check when they were set would not do.
    owner.create("/private", b"", Persistent).await?;
    let (only_ann, mut buffer) = ([Acl::new(perms::ALL, "auth", "")], Vec::new());
    owner.set_acl("/private", &only_ann, ANY_VERSION).await?;
    owner.set_data("/private", b"", ANY_VERSION).await?;
    let acl = AclList::build(&mut buffer, only_ann.iter().map(Acl::borrowed));
    owner.create_with(Create { acl, ..Create::new("/private/a", b"", Persistent) }).await?;
    owner.delete("/private/a", ANY_VERSION).await?;
    owner.delete("/private", ANY_VERSION).await?;

    let own = |kind| watch(kind, "/private");
    let child = |kind| watch(kind, "/private/a");
    let expected = [
        vec![own(Created), own(DataChanged), child(Created), child(Deleted), own(Deleted)],
        [Created, DataChanged, ChildrenChanged, ChildrenChanged, Deleted].map(own).into(),
        vec![own(Created)],
        vec![own(Created)],
    ];
    for ((client, mut events), expected) in watchers.into_iter().zip(expected) {
        assert_eq!(settled(&client, &mut events).await?, expected);
    }
    Ok(())
}
