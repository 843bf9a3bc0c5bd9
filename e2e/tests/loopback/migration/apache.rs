//! `zabra import`, `export` and `diff`.

use std::fs;
use std::time::Duration;

use super::*;

/// Reconnects as the holder of `/in/lock`, which must still be its own.
pub(super) async fn resume(ensemble: &Ensemble, session: Session) -> Result<Client> {
    let (client, _) = options(session).connect(&ensemble.connect_string()).await?;
    assert_eq!(client.get_data("/in/lock").await?.1.ephemeral_owner, client.session().id);
    Ok(client)
}

fn files_of(member: &Member) -> Result<Vec<(String, std::time::SystemTime)>> {
    let directory = member.data_dir().join("version-2");
    let stamped = |name: String| Ok((name.clone(), directory.join(name).metadata()?.modified()?));
    names_in(&directory)?.into_iter().map(stamped).collect()
}

#[tokio::test]
async fn a_tree_and_a_session_go_from_apache_to_zabra_and_back() -> Result<()> {
    let mut apache =
        spec(Server::Apache, 3).set("snapCount=1000").set("preAllocSize=1024").lay_out()?;
    apache[2].configure("snapshot.compression.method=gz")?;
    apache[3].configure("snapshot.compression.method=snappy")?;
    let log_dirs = [apache[1].data_dir(), apache[2].home().join("logs"), apache[3].data_dir()];
    apache[2].configure(&format!("dataLogDir={}", log_dirs[1].display()))?;
    apache.start().await?;

    let patient = Session::new(Duration::from_secs(600));
    let (holder, _) = options(patient).connect(&apache[1].host().to_string()).await?;
    furnish(&holder, "/in").await?;
    holder.create("/in/lock", b"", Ephemeral).await?;
    tokio::try_join!(churn(&apache[1], "/in", 300), churn(&apache[2], "/in", 300))?;
    apache[3].kill()?;
    apache.roles().await?;
    churn(&apache[2], "/in", 200).await?;
    eventually("the holder to catch up", async || Ok(holder.sync("/").await?)).await?;
    let session = holder.session();
    drop(holder);
    apache.kill()?;

    let untouched: Vec<_> = apache.members().map(files_of).collect::<Result<_>>()?;
    let mut zabra_members = spec(Server::Zabra, 3).lay_out()?;
    let mut import = zabra("import", &[("to", &zabra_members[2].data_dir())]);
    for (member, log_dir) in apache.members().zip(&log_dirs) {
        let snapshots = files_of(member)?.iter().filter(|f| f.0.starts_with("snapshot")).count();
        assert!(snapshots > 2, "member {} took only {snapshots} snapshots", member.id);
        let mut check = zabra("import", &[("from", &member.data_dir()), ("log-dir", log_dir)]);
        assert!(run(check.arg("--check")).await?.contains("matches the digest"));
        import.arg("--from").arg(member.data_dir()).arg("--log-dir").arg(log_dir);
    }
    run(&mut import).await?;
    assert_eq!(apache.members().map(files_of).collect::<Result<Vec<_>>>()?, untouched);
    refused(&mut import, "already holds data").await?;
    let mut forgetful = zabra("import", &[("from", &apache[2].data_dir())]);
    refused(forgetful.arg("--check"), "--log-dir").await?;
    refused(zabra("import", &[("from", &log_dirs[1])]).arg("--check"), "dataLogDir").await?;

    tokio::try_join!(zabra_members.start(), apache.start())?;
    let holder = resume(&zabra_members, session).await?;
    run(&mut diff(&apache, &zabra_members)).await?;
    let mut anonymous = zabra("diff", &[]);
    anonymous.args([apache.connect_string(), zabra_members.connect_string()]);
    refused(&mut anonymous, "/in/private: not compared").await?;

    let (next, _) = holder.create("/in/queue/item-", b"", PersistentSequential).await?;
    assert_eq!(
        next,
        apache[1].client().await?.create("/in/queue/item-", b"", PersistentSequential).await?.0
    );
    furnish(&holder, "/out").await?;
    let (_, followers) = zabra_members.roles().await?;
    let [lagging, other] = followers[..] else { anyhow::bail!("followers: {followers:?}") };
    zabra_members[lagging].kill()?;
    churn(&zabra_members[other], "/out", 100).await?;
    refused(&mut diff(&apache, &zabra_members), "/out: only in").await?;
    let session = holder.session();
    drop(holder);

    apache.kill()?;
    let mut export = zabra("export", &[("to", &apache[1].data_dir())]);
    for id in [other, lagging] {
        export.arg("--from").arg(zabra_members[id].data_dir());
    }
    refused(&mut export, "in use by another process").await?;
    zabra_members.kill()?;
    refused(&mut export, "is not empty").await?;
    let (source, typo) = (zabra_members[other].data_dir(), apache[1].home().join("typo"));
    let mut mistyped = zabra("export", &[("from", &source), ("log-dir", &typo), ("to", &typo)]);
    refused(&mut mistyped, "typo has no zabra-journal").await?;
    assert!(!typo.exists());
    (1..=3).try_for_each(|id| apache[id].wipe())?;
    fs::remove_dir_all(&log_dirs[1])?;
    assert!(run(&mut export).await?.contains("extendedTypesEnabled"));
    for id in [2, 3] {
        let exported = apache[1].data_dir().join("version-2");
        run(Command::new("cp").arg("-r").arg(exported).arg(apache[id].data_dir())).await?;
    }
    tokio::try_join!(zabra_members.start(), apache.start())?;
    let holder = resume(&apache, session).await?;
    run(&mut diff(&apache, &zabra_members)).await?;
    holder.set_data("/out/ttl", b"written by Apache", ANY_VERSION).await?;
    refused(&mut diff(&apache, &zabra_members), "/out/ttl: the data differs").await
}

#[tokio::test]
async fn logs_in_the_layout_of_3_4_import_unless_they_are_damaged() -> Result<()> {
    let older = ["digest.enabled=false", "closeSessionTxn.enabled=false", "preAllocSize=1024"];
    let mut apache = older.into_iter().fold(spec(Server::Apache, 1), Spec::set).start().await?;
    furnish(&apache[1].client().await?, "/in").await?;
    churn(&apache[1], "/in", 100).await?;
    apache.kill()?;

    let mut ours = spec(Server::Zabra, 1).lay_out()?;
    let mut import =
        zabra("import", &[("from", &apache[1].data_dir()), ("to", &ours[1].data_dir())]);
    let log = apache[1].data_dir().join("version-2/log.1");
    let intact = fs::read(&log)?;
    fs::write(&log, [&intact[..5000], b"rot", &intact[5003..]].concat())?;
    refused(&mut import, &format!("{} is damaged", log.display())).await?;
    assert!(ours.start().await.is_err());

    fs::write(&log, intact)?;
    run(&mut import).await?;
    tokio::try_join!(ours.start(), apache.start())?;
    run(&mut diff(&apache, &ours)).await.map(drop)
}
