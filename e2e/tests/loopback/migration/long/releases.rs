//! The files of real older releases of Apache ZooKeeper.

use std::time::Duration;

use zabra_e2e::loopback::tools_dir;

use crate::migration::apache::resume;
use crate::migration::*;

/// Flink's builds have their classes under this name, and are otherwise Apache's.
const IN_FLINK: &str = "org.apache.flink.shaded.zookeeper3.";

#[tokio::test]
async fn a_tree_and_a_session_come_from_3_4_and_go_back() -> Result<()> {
    round_trip(4, IN_FLINK).await
}

#[tokio::test]
async fn a_tree_and_a_session_come_from_3_5_and_go_back() -> Result<()> {
    round_trip(5, IN_FLINK).await
}

#[tokio::test]
async fn a_tree_and_a_session_come_from_3_6_and_go_back() -> Result<()> {
    round_trip(6, "").await
}

#[tokio::test]
async fn a_tree_and_a_session_come_from_3_7_and_go_back() -> Result<()> {
    round_trip(7, IN_FLINK).await
}

#[tokio::test]
async fn a_tree_and_a_session_come_from_3_8_and_go_back() -> Result<()> {
    round_trip(8, "").await
}

/// Three members, with their server lines in the one form that every release reads.
fn lay_out(minor: u8, package: &str) -> Result<Ensemble> {
    let jars = tools_dir().join(format!("zookeeper-3.{minor}/*"));
    let libraries = ["slf4j-api", "slf4j-simple", "metrics-core", "snappy-java"];
    let libraries = libraries.map(|jar| format!(":/usr/share/java/{jar}.jar")).concat();
    let classpath = format!("{}{libraries}", jars.display());
    let main = format!("{package}org.apache.zookeeper.server.quorum.QuorumPeerMain");
    let (quick_start, no_log4j) = ("-XX:TieredStopAtLevel=1", "-Dzookeeper.jmx.log4j.disable=true");
    let program = ["java", quick_start, no_log4j, "-cp", &classpath, &main];
    let spec = Spec { program: program.map(Into::into).into(), ..spec(Server::Apache, 3) };
    let settings = ["snapCount=1000", "preAllocSize=1024", "admin.enableServer=false"];
    let ensemble = settings.into_iter().fold(spec, Spec::set).lay_out()?;
    for member in ensemble.members() {
        let config = std::fs::read_to_string(member.config_file())?;
        let lines: Vec<_> = config.lines().filter_map(|line| line.split(';').next()).collect();
        let port = format!("clientPortAddress=127.0.0.1\nclientPort={}", member.client_port);
        std::fs::write(member.config_file(), format!("{}\n{port}\n", lines.join("\n")))?;
    }
    Ok(ensemble)
}

async fn round_trip(minor: u8, package: &str) -> Result<()> {
    let mut apache = lay_out(minor, package)?;
    apache.start().await?;
    let version = apache[1].status().await?.version;
    assert!(version.starts_with(&format!("3.{minor}.")), "{version}");

    let patient = Session::new(Duration::from_secs(600));
    let (holder, _) = options(patient).connect(&apache.connect_string()).await?;
    match minor {
        4 => furnish_as_in_3_4(&holder, "/in").await?,
        _ => furnish(&holder, "/in").await?,
    }
    create(&holder, "/in/lock", b"", Ephemeral).await?;
    tokio::try_join!(churn(&apache[1], "/in", 200), churn(&apache[2], "/in", 200))?;
    // The rest is written in a second epoch, which the old leader never sees.
    let (leader, followers) = apache.roles().await?;
    apache[leader].kill()?;
    apache.roles().await?;
    churn(&apache[followers[0]], "/in", 200).await?;
    let session = holder.session();
    drop(holder);
    apache.kill()?;

    let mut ours = spec(Server::Zabra, 1).lay_out()?;
    let mut import = zabra("import", &[("to", &ours[1].data_dir())]);
    for member in apache.members() {
        import.arg("--from").arg(member.data_dir());
    }
    let printed = run(&mut import).await?;
    assert_eq!(printed.contains("matches the digest"), minor >= 6, "{printed}");
    tokio::try_join!(ours.start(), apache.start())?;
    run(&mut diff(&apache, &ours)).await?;

    let session = resume(&ours, session).await?.session();
    churn(&ours[1], "/in", 50).await?;
    ours.kill()?;
    for id in 1..=3 {
        apache[id].wipe()?;
        let to = apache[id].data_dir();
        run(&mut zabra("export", &[("from", &ours[1].data_dir()), ("to", &to)])).await?;
    }
    tokio::try_join!(ours.start(), apache.start())?;
    resume(&apache, session).await?;
    run(&mut diff(&apache, &ours)).await.map(drop)
}
