//! Mistakes by an administrator, and damaged files. A member serves the right data or none, and
//! undoing the mistake restores service.

mod bootstrap;
mod copies;
mod damage;
mod directories;

use std::path::PathBuf;
use std::time::Duration;

use zabra_e2e::loopback::DirectoryContents;

use crate::ledger::{Ledger, Writer};
use crate::support::*;

/// Several default failure timeouts, in which members that could form a quorum would do so.
const OBSERVATION_PERIOD: Duration = Duration::from_secs(5);

/// Makes at least a hundred acknowledged writes through `member`.
pub async fn write_ledger(member: &Member) -> Result<Ledger> {
    Writer::start(member.client().await?).await?.finish().await
}

fn find_newest_snapshot(member: &Member) -> Result<Option<PathBuf>> {
    let entries = std::fs::read_dir(member.data_dir().join("zabra-snapshots"))?.flatten();
    let snapshots =
        entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"snapshot-"));
    Ok(snapshots.map(|entry| entry.path()).filter(|path| path.extension().is_none()).max())
}

/// Writes until each member has saved a new snapshot.
pub async fn wait_for_snapshots(ensemble: &Ensemble) -> Result<()> {
    let client = ensemble[1].client().await?;
    let (path, _) = client.create("/padding-", b"", PersistentSequential).await?;
    let earlier: Vec<_> = ensemble.members().map(find_newest_snapshot).collect::<Result<_>>()?;
    eventually("a new snapshot on each member", async || {
        client.set_data(&path, &[0; 100_000], ANY_VERSION).await?;
        client.set_data(&path, b"", ANY_VERSION).await?;
        for (member, earlier) in ensemble.members().zip(&earlier) {
            ensure!(find_newest_snapshot(member)? != *earlier, "member {} has none", member.id);
        }
        Ok(())
    })
    .await?;
    Ok(client.close().await?)
}

/// Fails if any of the running members `ids` opens a session within [`OBSERVATION_PERIOD`].
pub async fn assert_not_serving(ensemble: &Ensemble, ids: &[u64]) -> Result<()> {
    let hosts: Vec<_> = ids.iter().map(|&id| ensemble[id].host().to_string()).collect();
    for &id in ids {
        eventually("the client port to open", async || ensemble[id].ask("ruok").await).await?;
    }
    let options = Options { patience: OBSERVATION_PERIOD, ..Options::default() };
    let session = options.connect(&hosts.join(",")).await;
    ensure!(session.is_err(), "one of the members {ids:?} serves clients");
    for &id in ids {
        ensemble[id].ask("ruok").await.context("the member has exited")?;
    }
    Ok(())
}

/// Starts `member`, which must exit with an error that contains `expected_text`, and change
/// nothing at or below `roots`.
pub async fn assert_start_refused(
    member: &mut Member,
    roots: &[PathBuf],
    expected_text: &str,
) -> Result<()> {
    let (before, log_length) = (DirectoryContents::read(roots)?, member.log().len());
    member.spawn()?;
    assert_eq!(member.exited().await?.code(), Some(1));
    let log = member.log().split_off(log_length);
    assert!(log.contains(expected_text), "expected {expected_text:?} in:\n{log}");
    let after = DirectoryContents::read(roots)?;
    let changes = before.list_changes(&after);
    assert!(changes.is_empty(), "the refused start changed {changes:?}");
    Ok(())
}
