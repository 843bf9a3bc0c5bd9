//! What tools see: the four-letter words, HTTP, and the chart's alerts and dashboard.

mod prometheus;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::*;

/// The status and the body.
async fn get(port: u16, path: &str, arguments: &[&str]) -> Result<(u16, String)> {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--write-out", "%{http_code}"]).args(arguments);
    let printed = run(curl.arg(format!("http://127.0.0.1:{port}{path}"))).await?;
    let (body, status) = printed.split_at(printed.len() - 3);
    Ok((status.parse()?, body.to_owned()))
}

pub async fn command(member: &Member, name: &str, arguments: &[&str]) -> Result<(u16, Value)> {
    let (status, body) = get(member.http_port, &format!("/commands/{name}"), arguments).await?;
    Ok((status, serde_json::from_str(&body)?))
}

async fn monitor(member: &Member) -> Result<BTreeMap<String, String>> {
    let text = member.ask("mntr").await?;
    let pairs = text.lines().map(|line| line.split_once('\t').context("a line has no tab"));
    pairs.map(|pair| pair.map(|(name, value)| (name.to_owned(), value.to_owned()))).collect()
}

#[tokio::test]
async fn words_and_commands_count_what_clients_do() -> Result<()> {
    let ensemble = standalone().start().await?;
    let (member, client) = (&ensemble[1], ensemble[1].client().await?);
    client.create("/lock", b"", Ephemeral).await?;
    client.watch_data("/lock").await?;
    let session = format!("{:#x}", client.session().id);

    let counts = monitor(member).await?;
    for name in ["zk_ephemerals_count", "zk_watch_count", "zk_global_sessions"] {
        assert_eq!(counts[name], "1", "{name}");
    }
    assert_eq!(member.ask("wchs").await?, "1 connections watching 1 paths\nTotal watches:1\n");
    assert_eq!(member.ask("wchc").await?, format!("{session}\n\t/lock\n\n"));
    assert_eq!(member.ask("wchp").await?, format!("/lock\n\t{session}\n\n"));
    assert!(member.ask("dump").await?.ends_with(&format!("{session}:\n\t/lock\n")));
    assert!(member.ask("cons").await?.contains(&format!(",sid={session},lop=")));
    assert!(member.ask("conf").await?.starts_with(&format!("clientPort={}\n", member.client_port)));
    assert!(member.ask("stat\n").await?.contains("\nMode: standalone\n"));

    let (_, stats) = command(member, "srvr", &[]).await?;
    assert_eq!((&stats["command"], &stats["error"]), (&json!("server_stats"), &Value::Null));
    assert_eq!(stats["node_count"], member.status().await?.node_count);
    assert!(get(member.http_port, "/commands/ruok", &[]).await?.1.contains(r#""error" : null"#));
    Ok(())
}

#[tokio::test]
async fn anonymous_callers_see_no_path_or_session_and_change_nothing() -> Result<()> {
    let ensemble = standalone()
        .set("4lw.commands.whitelist=ruok")
        .set("DigestAuthenticationProvider.superDigest=super:D/InIHSb7yEEbrWz8b9l71RjZJU=")
        .start()
        .await?;
    let (member, client) = (&ensemble[1], ensemble[1].client().await?);
    client.create("/private", b"", Ephemeral).await?;
    client.watch_data("/private").await?;
    let reveals = |reply: &Value| {
        ["/private", &client.session().id.to_string()].iter().any(|s| reply.to_string().contains(s))
    };
    assert_eq!(
        member.ask("dump").await?,
        "dump is not executed because it is not in the whitelist.\n"
    );

    let mut guarded = Vec::new();
    let (_, list) = command(member, "", &[]).await?;
    for name in list["commands"].as_array().context("no list")?.iter().filter_map(Value::as_str) {
        let (status, reply) = command(member, name, &[]).await?;
        assert!(!reveals(&reply), "{reply}");
        if status == 501 {
            assert!(reply["error"].to_string().contains("`zabra "), "{reply}");
        } else if status != 200 {
            let with = async |login| command(member, name, &["--header", login]).await;
            assert_eq!((status, with("Authorization: digest super:guess").await?.0), (401, 403));
            assert_eq!(with("X-Forwarded-For: 127.0.0.1").await?.0, 401);
            let (status, reply) = with("Authorization: digest super:test").await?;
            let acts = name.ends_with("reset") || ["hash", "set_trace_mask"].contains(&name);
            assert!(status == 200 && (reveals(&reply) || acts), "{reply}");
            guarded.push(name);
        }
    }
    let expected = "connection_stat_reset connections dump hash observer_connection_stat_reset \
                    set_trace_mask stat_reset watches watches_by_path";
    assert_eq!(guarded.join(" "), expected);
    command(member, "stmk?traceMask=7", &["--header", "Authorization: digest super:test"]).await?;
    assert_eq!(command(member, "gtmk", &[]).await?.1["tracemask"], 7);
    Ok(())
}

#[tokio::test]
async fn members_share_a_hash_that_follows_the_tree_and_name_their_snapshots() -> Result<()> {
    let ensemble = three_members().set("snapshotLogBytes=65536").start().await?;
    let client = ensemble[1].client().await?;
    let shared_digest = async || {
        let answer = ensemble[1].ask("hash").await?;
        for member in ensemble.members() {
            ensure!(member.ask("hash").await? == answer, "member {} differs", member.id);
        }
        Ok(answer.trim_end().split_once(": ").context("no digest")?.1.parse::<i64>()?)
    };
    let before = eventually("equal hashes", shared_digest).await?;
    assert_eq!(command(&ensemble[1], "lsnp", &[]).await?.1["timestamp"], -1);

    let (_, created) = client.create("/large", &[1; 500_000], Persistent).await?;
    assert_ne!(eventually("equal hashes", shared_digest).await?, before);
    eventually("a snapshot", async || {
        let (_, snapshot) = command(&ensemble[1], "lsnp", &[]).await?;
        ensure!(snapshot["zxid"] == format!("{:x}", created.czxid), "{snapshot}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn readiness_follows_the_quorum_and_liveness_does_not() -> Result<()> {
    let mut ensemble = Spec { observers: 1, ..three_members() }.start().await?;
    let (leader, followers) = ensemble.roles().await?;
    let port = ensemble[leader].http_port;
    assert_eq!(get(port, "/readyz", &[]).await?, (200, "Leading\n".into()));
    eventually("everyone to be in step", async || {
        let counts = monitor(&ensemble[leader]).await?;
        let synced = [&counts["zk_synced_followers"], &counts["zk_synced_observers"]];
        ensure!(synced == ["2", "1"], "{synced:?}");
        Ok(())
    })
    .await?;
    assert_eq!(command(&ensemble[4], "leader", &[]).await?.1["leader_id"], leader);
    assert!(ensemble[4].ask("conf").await?.contains("peerType=1\nmembership: \nserver.1="));

    let mut script = Command::new("/usr/share/zookeeper/bin/zkServer.sh");
    script.arg("status").arg(ensemble[leader].config_file());
    assert!(run(&mut script).await?.contains("Mode: leader"));

    followers.iter().try_for_each(|&id| ensemble[id].kill())?;
    eventually("the leader to step down", async || {
        ensure!(get(port, "/readyz", &[]).await?.0 == 503, "it is ready");
        Ok(())
    })
    .await?;
    assert_eq!(get(port, "/livez", &[]).await?.0, 200);
    assert_eq!(ensemble[leader].ask("ruok").await?, "imok");
    assert_eq!(ensemble[leader].ask("isro").await?, "null");
    assert!(command(&ensemble[leader], "mntr", &[]).await?.1["error"].is_string());
    Ok(())
}

#[tokio::test]
async fn a_refusal_is_counted_and_logged_with_the_setting_to_raise() -> Result<()> {
    let ensemble = standalone().set("jute.maxbuffer=1000").set("logFormat=json").start().await?;
    let (member, client) = (&ensemble[1], ensemble[1].client().await?);
    assert!(client.create("/large", &[0; 2000], Persistent).await.is_err());
    let (_, metrics) = get(member.http_port, "/metrics", &[]).await?;
    assert!(metrics.contains("zabra_refusals_total{limit=\"jute.maxbuffer\"} 1\n"), "{metrics}");

    let lines: Vec<Value> =
        member.log().lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let mut warnings = lines.iter().filter(|line| line["level"] == "WARN").map(Value::to_string);
    assert!(warnings.any(|line| line.contains("127.0.0.1") && line.contains("jute.maxbuffer")));
    Ok(())
}
