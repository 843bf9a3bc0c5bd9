//! Observers, and reconfiguration by clients.

use zabra_client::wire::{Reconfig, path};

use crate::ledger::Writer;
use crate::support::*;

const UNCHANGED: Reconfig =
    Reconfig { joining: None, leaving: None, new_members: None, config_id: -1 };

fn reconfigurable() -> Spec {
    // The digest of `super:test`.
    let super_user = "DigestAuthenticationProvider.superDigest=super:D/InIHSb7yEEbrWz8b9l71RjZJU=";
    three_members().set("reconfigEnabled=true").set(super_user)
}

async fn administrator(member: &Member) -> Result<Client> {
    let client = member.client().await?;
    client.add_auth("digest", b"super:test").await?;
    Ok(client)
}

/// The server lines and the version in `/zookeeper/config`.
async fn membership(client: &Client) -> Result<(Vec<String>, i64)> {
    client.sync(path::CONFIG).await?;
    let text = String::from_utf8(client.get_config().await?.0)?;
    let (servers, version) = text.split_once("version=").context("the config has no version")?;
    Ok((servers.lines().map(str::to_owned).collect(), i64::from_str_radix(version, 16)?))
}

#[tokio::test]
async fn an_ensemble_grows_to_five_and_sheds_its_leader_under_load() -> Result<()> {
    let mut ensemble = reconfigurable().start().await?;
    let (leader, followers) = ensemble.roles().await?;
    let admin = administrator(&ensemble[followers[0]]).await?;
    let mut writer = Writer::start(ensemble[followers[0]].client().await?).await?;

    for _ in 0..2 {
        let id = ensemble.add(false)?;
        ensemble[id].spawn()?;
        let line = ensemble[id].server_line();
        let join = Reconfig { joining: Some(&line), ..UNCHANGED };
        eventually("the newcomer to be admitted", async || Ok(admin.reconfig(join).await?)).await?;
        ensemble[id].serving().await?;
    }
    let lines: Vec<_> = ensemble.members().map(Member::server_line).collect();
    assert_eq!(membership(&admin).await?.0, lines);

    let leaving = format!("{leader},{}", followers[1]);
    admin.reconfig(Reconfig { leaving: Some(&leaving), ..UNCHANGED }).await?;
    ensemble[leader].kill()?;
    ensemble[followers[1]].kill()?;
    // Two of the five would be no quorum, but two of the three that remain are.
    ensemble[4].kill()?;
    writer.advance().await?;
    assert_eq!(
        membership(&admin).await?.0,
        [followers[0], 4, 5].map(|id| ensemble[id].server_line())
    );
    writer.finish().await?.verify(&ensemble).await
}

#[tokio::test]
async fn a_reconfiguration_that_is_unsafe_or_not_allowed_changes_nothing() -> Result<()> {
    let mut ensemble = reconfigurable().start().await?;
    let (admin, anonymous) = (administrator(&ensemble[1]).await?, ensemble[1].client().await?);
    let before = membership(&admin).await?;
    let remove = Reconfig { leaving: Some("3"), ..UNCHANGED };
    let absent = [ensemble.add(false)?, ensemble.add(false)?].map(|id| ensemble[id].server_line());
    let mostly_absent = format!("{},{}", ensemble[1].server_line(), absent.join(","));

    assert_eq!(anonymous.reconfig(remove).await, Err(ErrorCode::NoAuth));
    for (change, error) in [
        (Reconfig { config_id: before.1 + 1, ..remove }, ErrorCode::BadVersion),
        (Reconfig { joining: Some("server.4=nonsense"), ..UNCHANGED }, ErrorCode::BadArguments),
        (Reconfig { leaving: Some("1,2,3"), ..UNCHANGED }, ErrorCode::BadArguments),
        (Reconfig { new_members: Some(&mostly_absent), ..UNCHANGED }, ErrorCode::NewConfigNoQuorum),
    ] {
        assert_eq!(admin.reconfig(change).await, Err(error), "{change:?}");
    }
    assert_eq!(membership(&admin).await?, before);
    Ok(())
}

#[tokio::test]
async fn reconfiguration_is_off_by_default() -> Result<()> {
    let ensemble = three_members().start().await?;
    let client = ensemble[1].client().await?;
    let refused = client.reconfig(Reconfig { leaving: Some("3"), ..UNCHANGED }).await;
    assert_eq!(refused, Err(ErrorCode::ReconfigDisabled));
    Ok(())
}

#[tokio::test]
async fn observers_serve_clients_and_are_not_needed_for_the_quorum() -> Result<()> {
    let mut ensemble = Spec { observers: 2, ..three_members() }.start().await?;
    assert_eq!(ensemble[4].status().await?.mode, "observer");
    let (leader, _) = ensemble.roles().await?;
    let mut writer = Writer::start(ensemble[4].client().await?).await?;

    // Two voters of three remain, which is fewer than half of the five members.
    ensemble[5].kill()?;
    writer.outlast(|| ensemble[leader].kill()).await?;
    let ledger = writer.finish().await?;
    ensemble[4].kill()?;
    let (leader, _) = ensemble.roles().await?;
    ensemble[leader].client().await?.create("/without-observers", b"", Persistent).await?;

    ensemble.start().await?;
    ledger.verify(&ensemble).await
}

#[tokio::test]
async fn a_standalone_server_grows_into_an_ensemble_as_its_log_advises() -> Result<()> {
    let mut ensemble = reconfigurable().lay_out()?;
    let grower = &mut ensemble[1];
    let config = std::fs::read_to_string(grower.config_file())?;
    let alone: Vec<_> = config.lines().filter(|line| !line.starts_with("server.")).collect();
    let alone = format!("{}\nclientPort={}\nmyid=7\n", alone.join("\n"), grower.client_port);
    std::fs::write(grower.config_file(), &alone)?;
    std::fs::remove_file(grower.data_dir().join("myid"))?;
    grower.start().await?;
    grower.client().await?.create("/early", b"", Persistent).await?;
    grower.stop().await?;

    std::fs::write(grower.config_file(), format!("{config}myid=1\n"))?;
    grower.start().await?;
    // These make a majority, which must not found an empty ensemble beside the live one.
    for id in [2, 3] {
        std::fs::write(ensemble[id].data_dir().join("initialize"), "")?;
        ensemble[id].spawn()?;
    }
    let advice = |id, text: &'static str| {
        let member = &ensemble[id];
        eventually("advice", async move || {
            let line = member.log().lines().find(|line| line.contains(text)).map(str::to_owned);
            line.context("there is none")
        })
    };
    advice(2, "waits to copy the data from a leader").await?;
    let command = advice(1, "zabra reconfig -members").await?;
    let new_members = command.split('\'').nth(1);
    administrator(&ensemble[1]).await?.reconfig(Reconfig { new_members, ..UNCHANGED }).await?;

    ensemble.start().await?;
    ensemble[1].stop().await?;
    assert!(exists(&ensemble[3].client().await?, "/early").await?);

    // Going back would serve data that may lack acknowledged writes.
    std::fs::write(ensemble[1].config_file(), alone)?;
    ensemble[1].spawn()?;
    assert!(!ensemble[1].exited().await?.success());
    assert!(ensemble[1].log().contains("zoo.cfg has no server lines"));
    Ok(())
}

#[tokio::test]
async fn running_members_move_to_reconfigured_ports_and_stay_there() -> Result<()> {
    let mut ensemble = reconfigurable().start().await?;
    let admin = administrator(&ensemble[1]).await?;
    let mut writer = Writer::start(ensemble[1].client().await?).await?;
    let before = membership(&admin).await?;
    admin.reconfig(UNCHANGED).await?;
    assert_eq!(membership(&admin).await?, before);

    for id in 1..=3 {
        // The last one is down, and has to be told at its old port.
        if id == 3 {
            ensemble[id].kill()?;
        }
        let old_port = ensemble[id].client_port;
        ensemble.change_ports(id)?;
        let line = ensemble[id].server_line();
        let moving = Reconfig { joining: Some(&line), ..UNCHANGED };
        eventually("the move", async || Ok(admin.reconfig(moving).await?)).await?;
        ensemble.start().await?;
        assert!(std::net::TcpStream::connect(("127.0.0.1", old_port)).is_err());
        writer.advance().await?;
    }
    // Its zoo.cfg still has the old ports.
    ensemble[2].kill()?;
    ensemble[2].start().await?;
    writer.finish().await?.verify(&ensemble).await
}
