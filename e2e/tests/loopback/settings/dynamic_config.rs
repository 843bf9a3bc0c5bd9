use zabra_client::wire::Reconfig;

use super::*;

const WRITE_WARNING: &str = "cannot write the dynamic configuration";

fn build_spec(voter_count: u64) -> Spec {
    let spec = Spec::new(Server::Zabra, voter_count).set("skipACL=yes");
    spec.set("reconfigEnabled=true").set("standaloneEnabled=false")
}

async fn reconfigure(member: &Member, joining: Option<&str>, leaving: Option<&str>) -> Result<()> {
    let client = member.client().await?;
    let change = Reconfig { joining, leaving, new_members: None, config_id: -1 };
    eventually("the reconfig", async || Ok(client.reconfig(change).await.map(drop)?)).await
}

/// Waits until the member's zoo.cfg points to a dynamic file equal to its `/zookeeper/config`.
async fn wait_for_write_back(member: &Member) -> Result<()> {
    let client = member.client().await?;
    eventually("the dynamic file", async || {
        client.sync("/").await?;
        let membership = String::from_utf8(client.get_config().await?.0)?;
        let (lines, version) = membership.split_once("version=").context("no version")?;
        let path = format!("{}.dynamic.{version}", member.config_file().display());
        let config = fs::read_to_string(member.config_file())?;
        ensure!(config.contains(&format!("\ndynamicConfigFile={path}\n")), "{config}");
        ensure!(!config.contains("\nserver.") && fs::read_to_string(path)? == lines, "{lines}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn first_member_wiped_after_growth_by_reconfig_rejoins_the_ensemble() -> Result<()> {
    let mut ensemble = build_spec(1).lay_out()?;
    ensemble[1].configure(&ensemble[1].server_line())?;
    let original_config = fs::read_to_string(ensemble[1].config_file())?;
    ensemble.start().await?;
    ensemble[1].client().await?.create("/kept", b"", Persistent).await?;
    for _ in 0..2 {
        let id = ensemble.add(false)?;
        ensemble[id].spawn()?;
        reconfigure(&ensemble[1], Some(&ensemble[id].server_line()), None).await?;
        ensemble[id].serving().await?;
    }
    for member in ensemble.members() {
        wait_for_write_back(member).await?;
    }
    assert_eq!(fs::read_to_string(ensemble[1].home().join("zoo.cfg.bak"))?, original_config);

    // With its peers down, only the files can tell member 1 that it is not alone.
    ensemble.kill()?;
    ensemble[1].wipe()?;
    ensemble[1].spawn()?;
    wait_for_log(&ensemble[1], "has no data").await?;
    assert!(ensemble[1].status().await.is_err(), "member 1 serves a second ensemble");
    ensemble.start().await?;
    assert!(exists(&ensemble[1].client().await?, "/kept").await?);
    assert_eq!(ensemble.roles().await?.1.len(), 2);
    Ok(())
}

#[tokio::test]
async fn removed_member_restarts_and_can_be_added_again() -> Result<()> {
    let mut ensemble = build_spec(3).start().await?;
    wait_for_write_back(&ensemble[3]).await?;
    reconfigure(&ensemble[1], None, Some("3")).await?;
    wait_for_write_back(&ensemble[1]).await?;
    assert!(!check_settings(&ensemble[1]).await?.1.contains("server.3="));

    ensemble[3].wipe()?;
    ensemble[3].spawn()?;
    reconfigure(&ensemble[1], Some(&ensemble[3].server_line()), None).await?;
    ensemble[3].serving().await?;
    wait_for_write_back(&ensemble[3]).await
}

#[tokio::test]
async fn zoo_cfg_that_cannot_be_replaced_gives_one_warning() -> Result<()> {
    let mut ensemble = build_spec(3).lay_out()?;
    // Unlike a read-only directory, this stops root as well.
    fs::create_dir(ensemble[1].home().join("zoo.cfg.bak"))?;
    let original_config = fs::read_to_string(ensemble[1].config_file())?;
    ensemble.start().await?;
    wait_for_log(&ensemble[1], WRITE_WARNING).await?;
    reconfigure(&ensemble[1], None, Some("3")).await?;
    wait_for_write_back(&ensemble[2]).await?;
    ensemble[1].stop().await?;
    assert_eq!(ensemble[1].log().matches(WRITE_WARNING).count(), 1);
    assert_eq!(fs::read_to_string(ensemble[1].config_file())?, original_config);
    Ok(())
}
