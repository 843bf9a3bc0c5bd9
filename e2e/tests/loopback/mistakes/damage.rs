//! Quarantine, and verification in the background.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use super::*;

const JOURNAL: &str = "zabra-journal";
const SNAPSHOTS: &str = "zabra-snapshots";
const VALUE: &[u8] = b"the value in which a bit is flipped";

/// Omits a file that the running member removes meanwhile.
fn read_files(member: &Member, subdirectory: &str) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let paths = fs::read_dir(member.data_dir().join(subdirectory))?.flatten().map(|e| e.path());
    Ok(paths.filter_map(|path| Some((path.clone(), fs::read(path).ok()?))).collect())
}

/// The complete, unquarantined files that contain `value`, with its offset in each.
fn find_value(member: &Member, subdirectory: &str, value: &[u8]) -> Result<Vec<(PathBuf, usize)>> {
    let files = read_files(member, subdirectory)?.into_iter();
    let find_offset =
        |bytes: Vec<u8>| bytes.windows(value.len()).position(|window| window == value);
    let files = files.filter(|(path, _)| path.extension().is_none());
    Ok(files.filter_map(|(path, bytes)| Some((path, find_offset(bytes)?))).collect())
}

/// Creates `path`, and waits until `member` has `value` in its journal.
async fn write_durably(member: &Member, path: &str, value: &[u8]) -> Result<()> {
    member.client().await?.create(path, value, Persistent).await?;
    eventually("the write to reach the journal", async || {
        ensure!(!find_value(member, JOURNAL, value)?.is_empty(), "no segment has it");
        Ok(())
    })
    .await
}

/// Flips a bit of [`VALUE`] in each file of `subdirectory`, and returns the damaged value.
fn damage_files(member: &Member, subdirectory: &str) -> Result<Vec<u8>> {
    let damaged_value = [&[VALUE[0] ^ 1], &VALUE[1..]].concat();
    let occurrences = find_value(member, subdirectory, VALUE)?;
    ensure!(!occurrences.is_empty(), "no file in {subdirectory} has the value");
    for (path, offset) in occurrences {
        File::options().write(true).open(path)?.write_all_at(&damaged_value, offset as u64)?;
    }
    Ok(damaged_value)
}

fn read_quarantined_files(member: &Member) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let mut files = read_files(member, JOURNAL)?;
    files.append(&mut read_files(member, SNAPSHOTS)?);
    files.retain(|path, _| path.extension().is_some_and(|extension| extension == "damaged"));
    Ok(files)
}

#[tokio::test]
async fn second_quarantine_keeps_the_files_of_the_first() -> Result<()> {
    let mut ensemble = three_members().start().await?;
    let mut earlier_files = BTreeMap::new();
    for path in ["/first", "/second"] {
        let member = &mut ensemble[2];
        write_durably(member, path, VALUE).await?;
        // Damage in the last frame would count as a torn write.
        write_durably(member, &format!("{path}/later"), format!("after {path}").as_bytes()).await?;
        member.kill()?;
        damage_files(member, JOURNAL)?;
        member.start().await?;
        assert_eq!(member.client().await?.get_data(path).await?.0, VALUE);

        let files = read_quarantined_files(member)?;
        for (file, bytes) in &earlier_files {
            assert!(files.get(file) == Some(bytes), "{file:?} was removed or overwritten");
        }
        assert!(files.len() > earlier_files.len(), "nothing was quarantined");
        earlier_files = files;
    }
    Ok(())
}

/// Damages the files of a running sole voter, which must replace them before it is restarted.
async fn check_background_repair(mut ensemble: Ensemble, subdirectory: &str) -> Result<()> {
    let ledger = write_ledger(&ensemble[1]).await?;
    let damaged_value = damage_files(&ensemble[1], subdirectory)?;
    eventually("the damaged files to be replaced", async || {
        let damaged_files = find_value(&ensemble[1], subdirectory, &damaged_value)?;
        ensure!(damaged_files.is_empty(), "still in use: {damaged_files:?}");
        Ok(())
    })
    .await?;
    ensemble[1].kill()?;
    ensemble[1].start().await?;
    assert_eq!(ensemble[1].client().await?.get_data("/kept").await?.0, VALUE);
    ledger.verify(&ensemble).await
}

/// A sole voter that has [`VALUE`] in a closed journal segment.
async fn start_with_closed_segment() -> Result<Ensemble> {
    let mut ensemble = standalone().set("scrubIntervalMs=200").start().await?;
    write_durably(&ensemble[1], "/kept", VALUE).await?;
    ensemble[1].stop().await?;
    ensemble[1].start().await?;
    Ok(ensemble)
}

#[tokio::test]
async fn damaged_closed_journal_segment_is_repaired_in_the_background() -> Result<()> {
    check_background_repair(start_with_closed_segment().await?, JOURNAL).await
}

#[tokio::test]
async fn damaged_snapshots_are_repaired_in_the_background() -> Result<()> {
    let mut ensemble = start_with_closed_segment().await?;
    let member = &mut ensemble[1];
    member.stop().await?;
    member.configure("snapshotLogBytes=2048")?;
    member.start().await?;
    eventually("the value to be purged from the journal", async || {
        wait_for_snapshots(&ensemble).await?;
        ensure!(find_value(&ensemble[1], JOURNAL, VALUE)?.is_empty(), "a segment still has it");
        Ok(())
    })
    .await?;
    // No routine snapshot may replace the damaged ones.
    let member = &mut ensemble[1];
    member.stop().await?;
    member.remove_settings("snapshotLogBytes=")?;
    member.start().await?;
    check_background_repair(ensemble, SNAPSHOTS).await
}
