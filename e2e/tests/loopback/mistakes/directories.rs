//! `dataDir` and `dataLogDir` that are unmounted, swapped or another member's.

use std::fs;
use std::path::Path;

use super::*;

fn get_log_directory(member: &Member) -> PathBuf {
    member.home().join("datalog")
}

/// A stopped ensemble with a separate `dataLogDir`, and with snapshots and journals that hold the
/// writes of the returned ledger.
async fn create_stopped_ensemble(spec: Spec) -> Result<(Ensemble, Ledger)> {
    let mut ensemble = spec.set("snapshotLogBytes=2048").lay_out()?;
    for member in ensemble.members() {
        member.configure(&format!("dataLogDir={}", get_log_directory(member).display()))?;
        // As in the container images, the id is known even if dataDir is not mounted.
        member.configure(&format!("myid={}", member.id))?;
    }
    ensemble.start().await?;
    let ledger = write_ledger(&ensemble[1]).await?;
    wait_for_snapshots(&ensemble).await?;
    ensemble.kill()?;
    Ok((ensemble, ledger))
}

async fn assert_refused(member: &mut Member, expected_text: &str) -> Result<()> {
    let roots = [member.data_dir(), get_log_directory(member)];
    assert_start_refused(member, &roots, expected_text).await
}

fn swap_directories(first: &Path, second: &Path) -> Result<()> {
    let temporary = first.with_extension("swapping");
    fs::rename(first, &temporary)?;
    fs::rename(second, first)?;
    Ok(fs::rename(temporary, second)?)
}

/// Starts every member with the directory absent, and then with an empty mount point in its place.
async fn check_unmounted(get_directory: fn(&Member) -> PathBuf, setting: &str) -> Result<()> {
    for spec in [three_members(), standalone()] {
        let (mut ensemble, ledger) = create_stopped_ensemble(spec).await?;
        for id in 1..=ensemble.members().count() as u64 {
            let member = &mut ensemble[id];
            let (mount_point, volume) = (get_directory(member), member.home().join("volume"));
            fs::rename(&mount_point, &volume)?;
            assert_refused(member, setting).await?;
            fs::create_dir(&mount_point)?;
            assert_refused(member, setting).await?;
            fs::rename(&volume, &mount_point)?;
        }
        ensemble.start().await?;
        ledger.verify(&ensemble).await?;
    }
    Ok(())
}

#[tokio::test]
async fn unmounted_data_log_dir_stops_the_start_and_changes_nothing() -> Result<()> {
    check_unmounted(get_log_directory, "dataLogDir").await
}

#[tokio::test]
async fn unmounted_data_dir_stops_the_start_and_changes_nothing() -> Result<()> {
    check_unmounted(Member::data_dir, "dataDir").await
}

#[tokio::test]
async fn swapped_data_dir_and_data_log_dir_stop_the_start_and_change_nothing() -> Result<()> {
    let (mut ensemble, ledger) = create_stopped_ensemble(three_members()).await?;
    for id in 1..=3 {
        let member = &mut ensemble[id];
        swap_directories(&member.data_dir(), &get_log_directory(member))?;
        assert_refused(member, "dataLogDir").await?;
        swap_directories(&member.data_dir(), &get_log_directory(member))?;
    }
    ensemble.start().await?;
    ledger.verify(&ensemble).await
}

#[tokio::test]
async fn journal_of_another_member_stops_the_start_and_changes_nothing() -> Result<()> {
    let (mut ensemble, ledger) = create_stopped_ensemble(three_members()).await?;
    let [first, second] = [1, 2].map(|id| get_log_directory(&ensemble[id]));
    swap_directories(&first, &second)?;
    for id in [1, 2] {
        assert_refused(&mut ensemble[id], "dataLogDir").await?;
    }
    swap_directories(&first, &second)?;
    ensemble.start().await?;
    ledger.verify(&ensemble).await
}
