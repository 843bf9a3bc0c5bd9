//! `status`, `config` and `reconfig`.

use serde_json::Value;

use super::Zabra;
use crate::support::*;

#[tokio::test]
async fn status_follows_zabra_down_to_no_quorum() -> Result<()> {
    status_follows_failures(Server::Zabra).await
}

#[tokio::test]
async fn status_follows_apache_down_to_no_quorum() -> Result<()> {
    status_follows_failures(Server::Apache).await
}

async fn status_follows_failures(server: Server) -> Result<()> {
    let spec = Spec { observers: 1, ..Spec::new(server, 3) };
    let mut ensemble = spec.set("4lw.commands.whitelist=srvr").start().await?;
    let (leader, followers) = ensemble.roles().await?;
    let zabra = Zabra::at(&ensemble[leader]);
    let _connected = ensemble[4].client().await?;

    let status = eventually("a whole ensemble", async || zabra.json("status").await).await?;
    let member = |id: u64| &status["members"][id as usize - 1];
    assert_eq!(status["tolerated_failures"], 1, "{status}");
    assert_eq!(member(leader)["role"], "leader");
    assert_eq!(member(leader)["lag"], 0);
    assert_eq!(member(followers[0])["role"], "follower");
    assert_eq!(member(4)["role"], "observer");
    assert!(member(4)["connections"].as_u64() >= Some(1), "{status}");

    ensemble[followers[0]].kill()?;
    let degraded = zabra.attempt("status").await?;
    let text = degraded.text();
    assert_eq!(degraded.code, Some(7), "{text}");
    assert!(text.contains("2 of 3 voters serve: the ensemble can take no failure."), "{text}");
    assert_eq!(text.matches("unreachable").count(), 1, "{text}");

    ensemble[followers[1]].kill()?;
    eventually("no quorum", async || {
        let status: Value = serde_json::from_slice(&zabra.attempt("status --json").await?.stdout)?;
        ensure!(
            status["members"][0]["role"] == "looking" && status["has_quorum"] == false,
            "{status}"
        );
        Ok(())
    })
    .await?;
    zabra.fails("status", 6, "no server in a quorum").await?;

    let unseen = Zabra::at(&ensemble[followers[0]]).attempt("status --json").await?;
    assert!(unseen.code == Some(6) && unseen.text().contains(r#""has_quorum":null"#), "{unseen:?}");
    Ok(())
}

#[tokio::test]
async fn reconfig_takes_zkclis_flags() -> Result<()> {
    let spec = three_members().set("reconfigEnabled=true").set("skipACL=yes");
    let mut ensemble = spec.start().await?;
    let zabra = Zabra::at(&ensemble[1]);
    let summary = zabra.run("config -c").await?;
    let (version, hosts) = summary.trim_end().split_once(' ').context("no version")?;
    assert_eq!(hosts, ensemble.connect_string());
    let original: Vec<_> = ensemble.members().map(Member::server_line).collect();

    let id = ensemble.add(true)?;
    ensemble[id].spawn()?;
    let add = format!("reconfig -v {version} -add {}", ensemble[id].server_line());
    assert!(zabra.run(&add).await?.contains("server.4="));
    zabra.fails(&format!("reconfig -v {version} -remove 4"), 4, "version").await?;

    let restored = zabra.json(&format!("reconfig -members {}", original.join(","))).await?;
    assert_eq!(restored["members"], Value::from(original));
    zabra.run(&format!("reconfig -file {}", ensemble[id].config_file().display())).await?;
    assert!(zabra.run("config").await?.contains("server.4="));
    zabra.fails("reconfig -add nonsense", 1, "expected server.ID=").await
}
