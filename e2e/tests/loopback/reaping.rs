//! Containers and TTL nodes, which the leader removes.

use zabra_client::wire::{Create, Op};

use crate::support::*;

fn sweeping_often() -> Spec {
    three_members().set("extendedTypesEnabled=true").set("znode.container.checkIntervalMs=50")
}

fn with_ttl(path: &str, ttl_ms: i64) -> Create<'_> {
    Create { ttl_ms, ..Create::new(path, b"", Ttl) }
}

/// Returns once a sweep that began after the call has run.
async fn sweep(client: &Client) -> Result<()> {
    client.create_with(with_ttl("/canary", 1)).await?;
    disappearance(client, "/canary").await
}

#[tokio::test]
async fn a_container_goes_with_its_last_child_even_under_a_new_leader() -> Result<()> {
    let mut ensemble = sweeping_often().start().await?;
    let (leader, followers) = ensemble.roles().await?;
    let client = ensemble[followers[0]].client().await?;
    for path in ["/unused", "/outer", "/outer/inner"] {
        assert_eq!(client.create(path, b"", Container).await?.1.ephemeral_owner, 0);
    }
    client.create("/outer/inner/leaf", b"", Persistent).await?;
    sweep(&client).await?;
    assert_eq!(client.count_descendants("/outer").await?, 2);

    ensemble[leader].kill()?;
    eventually("a new leader", async || Ok(client.sync("/").await?)).await?;
    client.delete("/outer/inner/leaf", ANY_VERSION).await?;
    disappearance(&client, "/outer").await?;
    assert!(exists(&client, "/unused").await?);
    Ok(())
}

#[tokio::test]
async fn a_ttl_node_goes_once_it_is_old_and_childless() -> Result<()> {
    let ensemble = sweeping_often().start().await?;
    let (client, mut events) = ensemble[1].connect().await?;
    client.create_with(with_ttl("/young", 3_600_000)).await?;
    let child = Create::new("/old/child", b"", Persistent);
    client.multi(&[with_ttl("/old", 1), child].map(Op::Create)).await?;
    client.watch_data("/old").await?;
    sweep(&client).await?;
    assert_eq!(drain(&mut events), []);

    client.delete("/old/child", ANY_VERSION).await?;
    assert_eq!(next_event(&mut events).await?, watch(EventType::Deleted, "/old"));
    assert!(exists(&client, "/young").await?);
    Ok(())
}

#[tokio::test]
async fn ttl_nodes_are_off_by_default() -> Result<()> {
    let ensemble = standalone().start().await?;
    let client = ensemble[1].client().await?;
    assert_eq!(client.create_with(with_ttl("/a", 1000)).await, Err(ErrorCode::Unimplemented));
    Ok(())
}
