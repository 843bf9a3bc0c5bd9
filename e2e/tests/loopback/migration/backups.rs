//! `zabra backup` and `restore`.

use std::assert_matches;
use std::fs;

use zabra_client::ConnectError;
use zabra_e2e::loopback::Identity;

use super::*;

fn backup(members: impl Iterator<Item = u16>, to: &Path) -> Command {
    let hosts: Vec<_> = members.map(|port| format!("127.0.0.1:{port}")).collect();
    zabra("backup", &[("from", &hosts.join(",")), ("to", &to)])
}

pub(super) fn backup_as(login: &str, ensemble: &Ensemble, to: &Path) -> Command {
    let mut command = backup(ensemble.members().map(|member| member.http_port), to);
    command.args(["--auth", login]);
    command
}

#[tokio::test]
async fn a_backup_under_load_is_exact_and_its_restore_expires_the_old_sessions() -> Result<()> {
    let mut old = spec(Server::Zabra, 3).start().await?;
    let client = old[1].client().await?;
    furnish(&client, "/app").await?;
    client.create("/app/lock", b"", Ephemeral).await?;
    let pair = ["/app/a", "/zz"];
    client.multi(&pair.map(|path| Op::Create(Create::new(path, b"", Persistent)))).await?;
    let write_pair =
        || client.multi(&pair.map(|path| Op::SetData { path, data: None, version: -1 }));
    write_pair().await?;

    let file = old[1].home().join("backups/one.zabra");
    let mut take = backup_as(SUPER_USER, &old, &file);
    let printed = tokio::select! {
        printed = run(&mut take) => printed?,
        error = async { loop { if let Err(error) = write_pair().await { break error } } } => Err(error)?,
    };
    let summed = run(Command::new("sha256sum").arg(&file)).await?;
    assert!(printed.contains(&summed[..64]), "{printed}");
    refused(&mut take, "it exists").await?;

    // The old ensemble moves on to a later epoch, which its client sees.
    old.kill()?;
    old.start().await?;
    eventually("a later write", async || Ok(write_pair().await?)).await?;

    let mut new = spec(Server::Zabra, 3).lay_out()?;
    run(&mut zabra("restore", &[("from", &file), ("to", &new[3].data_dir())])).await?;
    new.start().await?;
    let resumed = options(client.session()).connect(&new.connect_string()).await;
    assert_matches!(resumed.err(), Some(ConnectError::Expired));
    let reader = new[1].client().await?;
    let (a, z) = (reader.get_data(pair[0]).await?.1, reader.get_data(pair[1]).await?.1);
    assert!(a.version > 0 && (a.version, a.mzxid) == (z.version, z.mzxid), "{a:?} {z:?}");
    assert!(!exists(&reader, "/app/lock").await?);

    let mut apache = spec(Server::Apache, 1).lay_out()?;
    run(&mut zabra("export", &[("from", &file), ("to", &apache[1].data_dir())])).await?;
    apache.start().await?;
    run(&mut diff(&apache, &new)).await?;
    let mut contents = zabra("diff", &[("auth", &SUPER_USER)]);
    contents.args([old.connect_string() + "/app", new.connect_string() + "/app"]);
    refused(&mut contents, "/lock: only in").await?;
    run(contents.arg("--contents")).await.map(drop)
}

#[tokio::test]
async fn only_an_administrator_gets_a_backup_and_only_from_the_leader() -> Result<()> {
    let mut ensemble = spec(Server::Zabra, 3).lay_out()?;
    let stem = ensemble[1].home().join("peer");
    let peer = Identity::create(&stem, "CN=peer")?;
    ensemble.members().try_for_each(|member| peer.serve_peers(member))?;
    ensemble.start().await?;
    let folder = ensemble[1].home().join("backups/");

    refused(&mut backup_as("super:wrong", &ensemble, &folder), "superDigest").await?;
    let peer_ports = || ensemble.members().map(|member| member.peer_port);
    refused(&mut backup(peer_ports(), &folder), "for administrators").await?;
    let mut as_member = backup(peer_ports(), &folder);
    as_member
        .arg("--tls-ca")
        .arg(&peer.certificate)
        .arg("--tls-cert")
        .arg(stem.with_extension("p12"));
    fs::write(stem.with_extension("txt"), "test-only\n")?;
    refused(
        as_member.arg("--tls-password-file").arg(stem.with_extension("txt")),
        "no member gave a backup",
    )
    .await?;
    let logged = async || ensemble[1].log().find("not an administrator's").context("not yet");
    eventually("the member to log why", logged).await?;

    let (_, followers) = ensemble.roles().await?;
    let mut of_follower = backup([ensemble[followers[0]].http_port].into_iter(), &folder);
    refused(of_follower.args(["--auth", SUPER_USER]), "not the leader").await?;
    assert!(!folder.exists());
    Ok(())
}

#[tokio::test]
async fn retention_spares_the_last_good_backup_and_a_damaged_one_restores_nothing() -> Result<()> {
    let mut ensemble = spec(Server::Zabra, 1).start().await?;
    let (folder, target) = (ensemble[1].home().join("backups/"), ensemble[1].data_dir());
    let mut take = backup_as(SUPER_USER, &ensemble, &folder);
    take.args(["--keep", "2"]);
    run(&mut take).await?;
    let first = names_in(&folder)?;
    run(&mut take).await?;
    run(&mut take).await?;
    let kept = names_in(&folder)?;
    assert!(kept.len() == 2 && !kept.contains(&first[0]), "{kept:?}");
    ensemble.kill()?;
    refused(&mut take, "no member gave a backup").await?;
    assert_eq!(names_in(&folder)?, kept);

    ensemble[1].wipe()?;
    let file = folder.join(&kept[1]);
    let newest = format!("the newest: {}", file.display());
    refused(&mut zabra("restore", &[("from", &folder), ("to", &target)]), &newest).await?;
    let bytes = fs::read(&file)?;
    fs::write(&file, &bytes[..bytes.len() - 1])?;
    refused(&mut zabra("restore", &[("from", &file), ("to", &target)]), &kept[1]).await?;
    assert!(ensemble.start().await.is_err());
    Ok(())
}

#[tokio::test]
async fn burst_of_backups_with_keep_does_not_shorten_history() -> Result<()> {
    let ensemble = spec(Server::Zabra, 1).start().await?;
    let directory = ensemble[1].home().join("backups/");
    let daily = [1, 2, 3].map(|day| format!("2025-06-0{day}T060000.000Z.zabra"));
    fs::create_dir(&directory)?;
    daily.iter().try_for_each(|name| fs::write(directory.join(name), "an earlier backup"))?;
    let mut take = backup_as(SUPER_USER, &ensemble, &directory);
    take.args(["--keep", "3"]);
    for _ in 0..8 {
        run(&mut take).await?;
    }
    // Two days, the first backup of the burst, and the newest three.
    let kept = names_in(&directory)?;
    assert_eq!((&kept[..2], kept.len()), (&daily[1..], 6), "{kept:?}");
    Ok(())
}
