//! Everyday use of three members.

use zabra_client::wire::{Acl, AclList, Create, Op, Stat, frame, perms};
use zabra_client::{MultiError, Outcome};

use crate::support::*;

#[tokio::test]
async fn a_write_through_any_member_is_read_alike_from_all() -> Result<()> {
    let ensemble = three_members().start().await?;
    for writer in ensemble.members() {
        let (client, path) = (writer.client().await?, format!("/by-{}", writer.id));
        let (_, created) = client.create(&path, b"one", Persistent).await?;
        let changed = client.set_data(&path, b"three", 0).await?;
        assert!(changed.mzxid > created.czxid);
        let Stat { mzxid, mtime, .. } = changed;
        assert_eq!(changed, Stat { version: 1, data_length: 5, mzxid, mtime, ..created });
        assert_eq!(client.set_data(&path, b"late", 0).await, Err(ErrorCode::BadVersion));

        for reader in ensemble.members() {
            let client = reader.client().await?;
            client.sync(&path).await?;
            assert_eq!(client.get_data(&path).await?, (b"three".to_vec(), changed));
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_pipelined_read_sees_the_write_before_it_and_not_the_one_after() -> Result<()> {
    let ensemble = three_members().start().await?;
    for member in ensemble.members() {
        let client = member.client().await?;
        let (path, _) = client.create("/n", b"", PersistentSequential).await?;
        let pairs: Vec<_> = (0..2000u32)
            .map(|n| {
                (n, client.set_data(&path, &n.to_be_bytes(), ANY_VERSION), client.get_data(&path))
            })
            .collect();
        for (n, write, read) in pairs {
            assert_eq!((n.to_be_bytes().to_vec(), write.await?), read.await?);
        }
    }
    Ok(())
}

#[tokio::test]
async fn concurrent_sequential_creates_get_every_number_once() -> Result<()> {
    let ensemble = three_members().start().await?;
    ensemble[1].client().await?.create("/q", b"", Persistent).await?;
    let clients =
        [ensemble[1].client().await?, ensemble[2].client().await?, ensemble[3].client().await?];
    let turns = clients.iter().cycle().take(300);
    let mut paths = Vec::new();
    for call in turns.map(|c| c.create("/q/", b"", PersistentSequential)).collect::<Vec<_>>() {
        paths.push(call.await?.0);
    }
    paths.sort();
    assert_eq!(paths, (0..300).map(|n| format!("/q/{n:010}")).collect::<Vec<_>>());
    Ok(())
}

#[tokio::test]
async fn a_multi_under_a_chroot_applies_whole_or_not_at_all() -> Result<()> {
    let ensemble = three_members().start().await?;
    let outside = ensemble[2].client().await?;
    outside.create("/app", b"", Persistent).await?;
    let (client, _) = Options::default().connect(&(ensemble.connect_string() + "/app")).await?;
    let ops = |version| {
        [Op::Create(Create::new("/a", b"", Persistent)), Op::Check { path: "/", version }]
    };

    let aborted = MultiError::Aborted { index: 1, error: ErrorCode::BadVersion };
    assert_eq!(client.multi(&ops(7)).await, Err(aborted));
    assert!(!exists(&outside, "/app/a").await?);

    assert_eq!(client.multi(&ops(0)).await?, [Outcome::Created("/a".into()), Outcome::Done]);
    assert!(exists(&outside, "/app/a").await?);
    let reads = client.multi_read(&[Op::GetData { path: "/b" }, Op::GetChildren { path: "/" }]);
    assert_eq!(reads.await?, [Err(ErrorCode::NoNode), Ok(Outcome::Children(vec!["a".into()]))]);
    Ok(())
}

#[tokio::test]
async fn an_acl_set_through_one_member_holds_on_the_others() -> Result<()> {
    let ensemble = three_members().start().await?;
    let owner = ensemble[1].client().await?;
    owner.add_auth("digest", b"ann:secret").await?;
    let (creator, mut buffer) = (Acl::new(perms::ALL, "auth", ""), Vec::new());
    let acl = AclList::build(&mut buffer, [creator.borrowed()]);
    owner.create_with(Create { acl, ..Create::new("/private", b"x", Persistent) }).await?;

    for member in ensemble.members() {
        let client = member.client().await?;
        client.add_auth("digest", b"ann:guess").await?;
        assert_eq!(client.set_data("/private", b"y", ANY_VERSION).await, Err(ErrorCode::NoAuth));
        assert_eq!(client.get_data("/private").await, Err(ErrorCode::NoAuth));
        client.add_auth("digest", b"ann:secret").await?;
        client.set_data("/private", b"y", ANY_VERSION).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_largest_request_replicates() -> Result<()> {
    let ensemble = three_members().start().await?;
    let (_, followers) = ensemble.roles().await?;
    let value: Vec<_> = (0..=250).cycle().take(frame::DEFAULT_LIMIT - 64).collect();
    ensemble[followers[0]].client().await?.create("/big", &value, Persistent).await?;
    let reader = ensemble[followers[1]].client().await?;
    reader.sync("/big").await?;
    assert!(reader.get_data("/big").await?.0 == value);
    Ok(())
}

#[tokio::test]
async fn four_letter_words_describe_the_ensemble() -> Result<()> {
    let ensemble = three_members().start().await?;
    let (leader, followers) = ensemble.roles().await?;
    assert_eq!(followers.len(), 2);
    assert_eq!(ensemble[followers[0]].ask("ruok").await?, "imok");
    assert_eq!(ensemble[leader].status().await?.node_count, 5);
    eventually("both followers to be counted", async || {
        let metrics = ensemble[leader].ask("mntr").await?;
        ensure!(metrics.contains("zk_server_state\tleader\n"), "{metrics}");
        ensure!(metrics.contains("zk_synced_followers\t2\n"), "{metrics}");
        Ok(())
    })
    .await
}
