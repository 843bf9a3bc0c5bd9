//! `zabra bench`, whose checks also make it a test of the server under load.

use std::time::Duration;

use tokio::process::Command;
use zabra_e2e::loopback::zabra_binary;

use crate::support::*;

fn bench(ensemble: &Ensemble, arguments: &str) -> Command {
    let mut command = Command::new(zabra_binary());
    command.args(["bench", "--server", &ensemble.connect_string()]);
    command.args("--json --timeout 60 --warm-up 0".split(' ')).args(arguments.split(' '));
    command
}

#[tokio::test]
async fn every_workload_passes_its_checks_and_leaves_nothing_behind() -> Result<()> {
    let ensemble = three_members().start().await?;
    for workload in [
        "get --depth 9",
        "mixed --auth ann:secret",
        "mixed --rate 1000",
        "set --value-size 5000",
        "create",
        "multi",
        "children",
        "sessions",
        "watch",
        "recursive-watch",
        "lock",
    ] {
        let arguments = format!("--connections 6 --duration 0.2 --keys 1100 --workload {workload}");
        let report = run(&mut bench(&ensemble, &arguments)).await?;
        let report: serde_json::Value = serde_json::from_str(&report)?;
        assert!(report["operations"].as_u64() > Some(0), "{report}");
    }
    assert_eq!(ensemble[1].client().await?.get_children("/").await?.0, ["zookeeper"]);
    Ok(())
}

#[tokio::test]
async fn a_wrong_value_fails_the_run() -> Result<()> {
    let ensemble = standalone().start().await?;
    let meddler = ensemble[1].client().await?;
    let meddle = eventually("the key", async || {
        Ok(meddler.set_data("/zabra-bench-0000000000/00000/key-000", &[1; 100], 0).await?)
    });
    let mut command = bench(&ensemble, "--connections 6 --duration 50 --keys 1");
    let ((succeeded, printed), _) = tokio::try_join!(attempt(&mut command), meddle)?;
    assert!(!succeeded && printed.contains("wrong data"), "{printed}");
    Ok(())
}

/// `SATURATION_SECONDS` makes this a soak.
#[tokio::test]
async fn saturation_causes_no_election_and_no_expiry_and_disk_use_stays_bounded() -> Result<()> {
    const SNAPSHOT_LOG_BYTES: u64 = 16 << 20;
    let seconds: u64 = std::env::var("SATURATION_SECONDS").map_or(Ok(3), |text| text.parse())?;
    let ensemble =
        three_members().set(format!("snapshotLogBytes={SNAPSHOT_LOG_BYTES}")).start().await?;
    let mut bystanders = Vec::new();
    for member in ensemble.members() {
        let shortest = options(Session::new(Duration::from_secs(4)));
        let (client, events) = shortest.connect(&member.host().to_string()).await?;
        let (path, stat) = client.create("/alive-", b"", EphemeralSequential).await?;
        bystanders.push((client, events, path, stat.czxid >> 32));
    }

    let arguments = format!("--workload set --duration {seconds}");
    let output = bench(&ensemble, &arguments).kill_on_drop(true).output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    println!("{}", String::from_utf8_lossy(&output.stdout));

    for (client, mut events, path, epoch) in bystanders {
        assert_eq!(client.set_data(&path, b"", 0).await?.mzxid >> 32, epoch);
        assert_eq!(drain(&mut events), []);
    }
    for member in ensemble.members() {
        let sizes = member.ask("dirs").await?;
        let bytes: u64 = sizes.split_whitespace().nth(1).context("no size")?.parse()?;
        println!("member {} has {bytes} bytes on disk", member.id);
        assert!(bytes < 16 * SNAPSHOT_LOG_BYTES);
    }
    Ok(())
}
