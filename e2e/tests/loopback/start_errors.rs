//! A server that cannot start says why, in one line.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};

use crate::support::*;

async fn assert_refuses(member: &mut Member, mentions: &[&str]) -> Result<()> {
    member.spawn()?;
    assert_eq!(member.exited().await?.code(), Some(1));
    let log = member.log();
    let complaints: Vec<_> = log.lines().filter(|line| !line.contains(" INFO ")).collect();
    let [complaint] = complaints[..] else { panic!("expected one complaint in:\n{log}") };
    for mention in mentions {
        assert!(complaint.contains(mention), "{complaint:?} does not mention {mention:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_bad_setting_is_named() -> Result<()> {
    let mut ensemble = standalone().set("tickTime=soon").lay_out()?;
    assert_refuses(&mut ensemble[1], &["zoo.cfg", "tickTime", "soon"]).await
}

#[tokio::test]
async fn a_missing_myid_is_named() -> Result<()> {
    let mut ensemble = three_members().lay_out()?;
    fs::remove_file(ensemble[1].data_dir().join("myid"))?;
    assert_refuses(&mut ensemble[1], &["myid"]).await
}

#[tokio::test]
async fn a_taken_port_is_named() -> Result<()> {
    let mut ensemble = three_members().lay_out()?;
    let ports = [ensemble[1].client_port, ensemble[2].peer_port, ensemble[3].http_port];
    for (id, port) in (1..).zip(ports) {
        let _taken = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        assert_refuses(&mut ensemble[id], &[&port.to_string(), "in use"]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_data_directory_in_use_is_left_to_its_owner() -> Result<()> {
    let owner = standalone().start().await?;
    let mut intruder = standalone().lay_out()?;
    let directory = owner[1].data_dir().display().to_string();
    let config = fs::read_to_string(intruder[1].config_file())?;
    let config = config.replace(&intruder[1].data_dir().display().to_string(), &directory);
    fs::write(intruder[1].config_file(), config)?;

    assert_refuses(&mut intruder[1], &[&directory, "in use"]).await?;
    owner[1].client().await?.create("/unharmed", b"", Persistent).await?;
    Ok(())
}

#[tokio::test]
async fn apaches_data_is_not_mistaken_for_an_empty_directory() -> Result<()> {
    let mut ensemble = standalone().lay_out()?;
    let directory = ensemble[1].data_dir().join("version-2");
    fs::create_dir(&directory)?;
    fs::create_dir(ensemble[1].data_dir().join("lost+found"))?;
    let snapshot = directory.join("snapshot.100000000");
    fs::write(&snapshot, "ZKSN")?;
    assert_refuses(&mut ensemble[1], &["Apache", "version-2"]).await?;

    fs::remove_file(snapshot)?;
    assert_eq!(ensemble[1].start().await?.mode, "standalone");
    Ok(())
}

#[tokio::test]
async fn a_copy_of_another_servers_data_directory_is_refused() -> Result<()> {
    for (spec, mention) in [(standalone(), "standalone"), (three_members(), "member 1's")] {
        let mut original = spec.start().await?;
        original[1].client().await?;
        original.kill()?;

        let mut ensemble = three_members().lay_out()?;
        let mut copy = tokio::process::Command::new("cp");
        copy.arg("-rn").arg(original[1].data_dir().join("."));
        attempt(copy.arg(ensemble[2].data_dir())).await?;
        assert_refuses(&mut ensemble[2], &[mention, "empty director"]).await?;
    }
    Ok(())
}
