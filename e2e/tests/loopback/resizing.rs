//! Membership that follows the server lines, and the addresses that members use and publish.

use std::net::Ipv4Addr;

use tokio::net::{TcpListener, TcpStream};
use zabra_client::wire::{Reconfig, path};

use crate::ledger::Writer;
use crate::mistakes::write_ledger;
use crate::support::*;

/// The digest is that of `super:test`.
pub const ENABLE_RECONFIG: [&str; 2] = [
    "reconfigEnabled=true",
    "DigestAuthenticationProvider.superDigest=super:D/InIHSb7yEEbrWz8b9l71RjZJU=",
];

/// Makes `member_ids` the membership, by a reconfig that is sent to member `contact_id`.
pub async fn reconfigure_members(
    ensemble: &Ensemble,
    contact_id: u64,
    member_ids: &[u64],
) -> Result<()> {
    let client = ensemble[contact_id].client().await?;
    client.add_auth("digest", b"super:test").await?;
    let lines: Vec<_> = member_ids.iter().map(|&id| ensemble[id].server_line()).collect();
    let lines = lines.join(",");
    let change =
        Reconfig { joining: None, leaving: None, new_members: Some(&lines), config_id: -1 };
    eventually("the reconfig", async || Ok(client.reconfig(change).await.map(drop)?)).await
}

async fn read_config(client: &Client) -> Result<String> {
    client.sync(path::CONFIG).await?;
    Ok(String::from_utf8(client.get_config().await?.0)?)
}

/// Waits until the `/zookeeper/config` of member 1 has exactly the lines of `expected_ids`.
async fn wait_for_membership(ensemble: &Ensemble, expected_ids: &[u64]) -> Result<()> {
    let expected: Vec<_> = expected_ids.iter().map(|&id| ensemble[id].server_line()).collect();
    let client = ensemble[1].client().await?;
    eventually(&format!("the membership to be {expected_ids:?}"), async || {
        let config = read_config(&client).await?;
        let lines: Vec<_> = config.lines().filter(|line| line.starts_with("server.")).collect();
        ensure!(lines == expected, "it is {lines:?}");
        Ok(())
    })
    .await
}

/// Resizes as in Apache: starts the added members, restarts the others one at a time with the new
/// server lines, and then stops the removed members.
async fn resize(ensemble: &mut Ensemble, new_ids: &[u64]) -> Result<()> {
    let old_ids: Vec<_> = ensemble.running().map(|member| member.id).collect();
    for &id in new_ids.iter().filter(|id| !old_ids.contains(id)) {
        ensemble.list_servers(id, new_ids)?;
        ensemble[id].spawn()?;
    }
    let (mut restarted_ids, removed_ids): (Vec<u64>, Vec<u64>) =
        old_ids.iter().partition(|id| new_ids.contains(id));
    // If those that stay are no quorum, those that leave must list the new set as well.
    if 2 * restarted_ids.len() <= old_ids.len() {
        for &id in &removed_ids {
            ensemble[id].configure(&format!("clientPort={}", ensemble[id].client_port))?;
        }
        restarted_ids.extend(&removed_ids);
    }
    for id in restarted_ids {
        ensemble[id].stop().await?;
        ensemble.list_servers(id, new_ids)?;
        ensemble[id].spawn()?;
        if new_ids.contains(&id) {
            ensemble[id].serving().await?;
        }
    }
    wait_for_membership(ensemble, new_ids).await?;
    for &id in new_ids {
        ensemble[id].serving().await?;
    }
    removed_ids.into_iter().try_for_each(|id| ensemble[id].kill())
}

async fn check_resizing(sizes: &[u64]) -> Result<()> {
    let mut ensemble = Spec::new(Server::Zabra, 5).set("standaloneEnabled=false").lay_out()?;
    ensemble.list_servers(1, &[1])?;
    ensemble[1].start().await?;
    let mut ledgers = Vec::new();
    for &size in sizes {
        let mut writer = Writer::start(ensemble[1].client().await?).await?;
        resize(&mut ensemble, &Vec::from_iter(1..=size)).await?;
        writer.advance().await?;
        ledgers.push(writer.finish().await?);
    }
    for ledger in ledgers {
        ledger.verify(&ensemble).await?;
    }
    Ok(())
}

#[tokio::test]
async fn edited_server_lines_grow_from_1_to_5_and_shrink_back_in_single_steps() -> Result<()> {
    check_resizing(&[3, 4, 5, 4, 3, 2, 1]).await
}

#[tokio::test]
async fn edited_server_lines_grow_from_1_to_5_and_shrink_back_two_at_a_time() -> Result<()> {
    check_resizing(&[3, 5, 3, 1]).await
}

#[tokio::test]
async fn docker_default_config_publishes_no_address_until_the_server_grows() -> Result<()> {
    let mut ensemble = three_members().set("standaloneEnabled=true").lay_out()?;
    let member = &mut ensemble[1];
    let (peer_port, client_port) = (member.peer_port, member.client_port);
    member.set_server_lines([format!("server.1=localhost:{peer_port}:3888;{client_port}")])?;
    assert_eq!(member.start().await?.mode, "standalone");
    assert_eq!(read_config(&member.client().await?).await?, "");
    let ledger = write_ledger(member).await?;

    resize(&mut ensemble, &[1, 2, 3]).await?;
    ensemble[1].kill()?;
    write_ledger(&ensemble[2]).await?;
    ledger.verify(&ensemble).await
}

/// Lists each member under its own line in its own zoo.cfg, and under its public line elsewhere.
fn set_asymmetric_lines(ensemble: &Ensemble, own_host: &str, public_host: &str) -> Result<()> {
    ensemble.members().try_for_each(|member| {
        member.set_server_lines(ensemble.members().map(|listed| {
            let host = if listed.id == member.id { own_host } else { public_host };
            listed.server_line().replacen("127.0.0.1", host, 1)
        }))
    })
}

#[tokio::test]
async fn wildcard_in_a_members_own_line_is_never_published() -> Result<()> {
    let mut ensemble = three_members().lay_out()?;
    set_asymmetric_lines(&ensemble, "0.0.0.0", "127.0.0.1")?;
    ensemble.start().await?;
    // The leader changes at least once, and each new leader publishes the addresses again.
    for id in 1..=3 {
        let config = read_config(&ensemble[id].client().await?).await?;
        for member in ensemble.members() {
            assert!(config.contains(&member.server_line()), "member {id} publishes:\n{config}");
        }
        ensemble[id].stop().await?;
        ensemble[id].start().await?;
    }
    Ok(())
}

#[tokio::test]
async fn plaintext_ensemble_forms_when_members_are_listed_at_proxy_addresses() -> Result<()> {
    let mut ensemble = three_members().lay_out()?;
    set_asymmetric_lines(&ensemble, "127.0.0.1", "127.0.0.2")?;
    for port in ensemble.members().map(|member| member.peer_port) {
        let proxy = TcpListener::bind(("127.0.0.2", port)).await?;
        tokio::spawn(async move {
            while let Ok((mut inbound, _)) = proxy.accept().await {
                tokio::spawn(async move {
                    let mut outbound = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
                    outbound.set_nodelay(true)?;
                    tokio::io::copy_bidirectional(&mut inbound, &mut outbound).await
                });
            }
        });
    }
    ensemble.start().await?;
    let (leader, followers) = ensemble.roles().await?;
    let mut writer = Writer::start(ensemble[followers[0]].client().await?).await?;
    writer.outlast(|| ensemble[leader].kill()).await?;
    writer.finish().await?.verify(&ensemble).await
}

#[tokio::test]
async fn member_that_was_down_while_all_its_peers_were_replaced_rejoins() -> Result<()> {
    let mut ensemble = ENABLE_RECONFIG.into_iter().fold(three_members(), Spec::set).start().await?;
    ensemble[3].stop().await?;
    for _ in 0..2 {
        let id = ensemble.add(false)?;
        ensemble[id].spawn()?;
    }
    reconfigure_members(&ensemble, 1, &[1, 2, 3, 4, 5]).await?;
    reconfigure_members(&ensemble, 4, &[3, 4, 5]).await?;
    ensemble[1].kill()?;
    ensemble[2].kill()?;
    let ledger = write_ledger(&ensemble[4]).await?;

    ensemble[3].start().await?;
    ledger.verify(&ensemble).await
}

#[tokio::test]
async fn member_that_was_down_while_all_its_peers_changed_ports_rejoins() -> Result<()> {
    let mut ensemble = ENABLE_RECONFIG.into_iter().fold(three_members(), Spec::set).start().await?;
    ensemble[3].stop().await?;
    for (moved_id, contact_id) in [(1, 2), (2, 1)] {
        ensemble.change_ports(moved_id)?;
        reconfigure_members(&ensemble, contact_id, &[1, 2, 3]).await?;
        ensemble[moved_id].serving().await?;
    }
    let ledger = write_ledger(&ensemble[1]).await?;

    ensemble[3].start().await?;
    ledger.verify(&ensemble).await
}
