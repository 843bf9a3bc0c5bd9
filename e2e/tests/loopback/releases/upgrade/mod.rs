//! Ensembles of the released binary and the current one. `make test-upgrade-loopback` runs these.

mod generate;

use std::time::Duration;

use zabra_admin::ClusterVersion;
use zabra_e2e::loopback::get_released_binary;

use super::*;
use crate::ledger::Writer;
use crate::mistakes::{assert_not_serving, assert_start_refused, wait_for_snapshots, write_ledger};
use crate::recovery::FREQUENT_SNAPSHOTS;

const PIN: &str = "clusterVersion=1";

fn lay_out_released(spec: Spec) -> Result<Ensemble> {
    Spec { program: vec![get_released_binary().into(), "serve".into()], ..spec }.lay_out()
}

async fn start_released(spec: Spec) -> Result<(Ensemble, PeerCertificate)> {
    let mut ensemble = lay_out_released(spec)?;
    let admin = enable_admin_protocol(&ensemble).await?;
    ensemble.start().await?;
    Ok((ensemble, admin))
}

/// Continuous writes, from one session that holds an ephemeral node.
struct Load {
    client: Client,
    writer: Writer,
}

impl Load {
    async fn start(ensemble: &Ensemble) -> Result<Self> {
        let session = Session::new(Duration::from_secs(40));
        let (client, _) = options(session).connect(&ensemble.connect_string()).await?;
        client.create("/held", b"", Ephemeral).await?;
        Ok(Self { writer: Writer::start(client.clone()).await?, client })
    }

    /// Restarts the members `ids` one at a time with `binary`.
    async fn roll(&mut self, ensemble: &mut Ensemble, ids: &[u64], binary: &Path) -> Result<()> {
        for &id in ids {
            ensemble[id].stop().await?;
            ensemble[id].set_binary(binary);
            ensemble[id].start().await?;
            self.writer.advance().await?;
        }
        Ok(())
    }

    async fn verify(self, ensemble: &Ensemble) -> Result<()> {
        self.writer.finish().await?.verify(ensemble).await?;
        assert_eq!(self.client.get_ephemerals("/").await?, ["/held"]);
        Ok(())
    }
}

/// Waits until each of the members `ids` reports the cluster version `expected`.
async fn wait_for_version(
    ensemble: &Ensemble,
    admin: &PeerCertificate,
    ids: &[u64],
    expected: ClusterVersion,
) -> Result<()> {
    for &id in ids {
        eventually(&format!("cluster version {expected} on member {id}"), async || {
            let actual = &admin.get_status(&ensemble[id]).await?["cluster_version"];
            ensure!(*actual == expected.0, "it is {actual}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn pinned_ensemble_rolls_forward_and_back_under_load_and_rises_when_unpinned() -> Result<()> {
    let (current, released) = (zabra_binary(), get_released_binary());
    let (mut ensemble, admin) =
        start_released(three_members().set(PIN).set(FREQUENT_SNAPSHOTS)).await?;
    let mut load = Load::start(&ensemble).await?;

    load.roll(&mut ensemble, &[1, 2, 3], &current).await?;
    // The released binary must read an installed snapshot and a readmission, too.
    ensemble[2].wipe()?;
    ensemble[2].start().await?;
    wait_for_snapshots(&ensemble).await?;
    wait_for_version(&ensemble, &admin, &[1, 2, 3], ClusterVersion::FIRST).await?;

    load.roll(&mut ensemble, &[3, 2, 1], &released).await?;
    wait_for_snapshots(&ensemble).await?;
    load.roll(&mut ensemble, &[2, 1, 3], &current).await?;
    wait_for_version(&ensemble, &admin, &[1, 2, 3], ClusterVersion::FIRST).await?;

    ensemble.members().try_for_each(|member| member.remove_settings(PIN))?;
    load.roll(&mut ensemble, &[1, 2, 3], &current).await?;
    wait_for_version(&ensemble, &admin, &[1, 2, 3], ClusterVersion::LATEST).await?;

    // A rollback is now refused, and an emptied released member is kept out.
    load.writer.advance().await?;
    let (leader, followers) = ensemble.roles().await?;
    let (id, epoch) = (followers[0], admin.get_status(&ensemble[leader]).await?["epoch"].clone());
    ensemble[id].stop().await?;
    ensemble[id].set_binary(&released);
    let roots = [ensemble[id].data_dir()];
    assert_start_refused(&mut ensemble[id], &roots, "format version 2").await?;
    ensemble[id].wipe()?;
    ensemble[id].spawn()?;
    assert_not_serving(&ensemble, &[id]).await?;
    load.writer.advance().await?;
    assert_eq!(admin.get_status(&ensemble[leader]).await?["epoch"], epoch);

    load.roll(&mut ensemble, &[id], &current).await?;
    load.verify(&ensemble).await
}

#[tokio::test]
async fn unpinned_cluster_version_rises_only_after_the_last_member_is_upgraded() -> Result<()> {
    let (mut ensemble, admin) = start_released(three_members()).await?;
    let mut load = Load::start(&ensemble).await?;
    load.roll(&mut ensemble, &[1, 2], &zabra_binary()).await?;
    wait_for_version(&ensemble, &admin, &[1, 2], ClusterVersion::FIRST).await?;

    // The upgraded members are a quorum, and one of them leads while the last is down.
    ensemble[3].stop().await?;
    load.writer.advance().await?;
    ensemble[3].start().await?;
    load.writer.advance().await?;
    wait_for_version(&ensemble, &admin, &[1, 2], ClusterVersion::FIRST).await?;

    load.roll(&mut ensemble, &[3], &zabra_binary()).await?;
    wait_for_version(&ensemble, &admin, &[1, 2, 3], ClusterVersion::LATEST).await?;
    load.verify(&ensemble).await
}

#[tokio::test]
async fn plaintext_members_of_either_release_install_snapshots_from_the_other() -> Result<()> {
    let (current, released) = (zabra_binary(), get_released_binary());
    for (majority_binary, wiped_binary) in [(&current, &released), (&released, &current)] {
        let mut ensemble = lay_out_released(three_members().set(FREQUENT_SNAPSHOTS))?;
        ensemble.start().await?;
        let mut load = Load::start(&ensemble).await?;
        load.roll(&mut ensemble, &[1, 2], majority_binary).await?;
        wait_for_snapshots(&ensemble).await?;
        ensemble[3].wipe()?;
        ensemble[3].set_binary(wiped_binary);
        ensemble[3].start().await?;
        // The readmitted member is now needed for the quorum.
        ensemble[1].stop().await?;
        load.writer.advance().await?;
        load.verify(&ensemble).await?;
    }
    Ok(())
}

#[tokio::test]
async fn pinned_standalone_server_is_upgraded_and_rolled_back() -> Result<()> {
    let mut ensemble = lay_out_released(standalone().set(PIN).set(FREQUENT_SNAPSHOTS))?;
    ensemble.start().await?;
    let mut load = Load::start(&ensemble).await?;
    for binary in [zabra_binary(), get_released_binary(), zabra_binary()] {
        load.roll(&mut ensemble, &[1], &binary).await?;
        wait_for_snapshots(&ensemble).await?;
    }
    load.verify(&ensemble).await
}

#[tokio::test]
async fn running_released_copy_of_an_upgraded_member_is_refused() -> Result<()> {
    let mut ensemble = three_members().set(PIN).start().await?;
    let ledger = write_ledger(&ensemble[1]).await?;
    let mut copy_ensemble = lay_out_released(three_members())?;
    ensemble[1].stop().await?;
    zabra_e2e::loopback::copy_directory(&ensemble[1].data_dir(), &copy_ensemble[1].data_dir())?;
    let lines = [&copy_ensemble[1], &ensemble[2], &ensemble[3]].map(Member::server_line);
    copy_ensemble[1].set_server_lines(lines)?;

    // The copy calls first while the original is down, and then while it is up.
    copy_ensemble[1].spawn()?;
    copy_ensemble[1].wait_for_log("does not come from the sender's listed host").await?;
    ensemble[1].start().await?;
    assert_not_serving(&copy_ensemble, &[1]).await?;
    assert!(!copy_ensemble[1].log().contains("connected to member"));
    ledger.verify(&ensemble).await
}
