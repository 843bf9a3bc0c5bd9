//! Data directories that were copied, restored or moved.

use std::fs;
use std::path::Path;

use zabra_e2e::loopback::copy_directory;

use super::*;

fn replace_directory(copy: &Path, data_directory: &Path) -> Result<()> {
    fs::remove_dir_all(data_directory)?;
    copy_directory(copy, data_directory)
}

/// Like `rsync --inplace --delete`: the files that exist in both keep their inodes.
fn overwrite_in_place(copy: &Path, data_directory: &Path) -> Result<()> {
    for subdirectory in ["zabra-journal", "zabra-snapshots"] {
        for entry in fs::read_dir(data_directory.join(subdirectory))? {
            let entry = entry?;
            if !copy.join(subdirectory).join(entry.file_name()).exists() {
                fs::remove_file(entry.path())?;
            }
        }
    }
    copy_directory(copy, data_directory)
}

/// Stops `member`, and returns a copy of its data directory.
async fn stop_and_copy(member: &mut Member) -> Result<PathBuf> {
    member.stop().await?;
    let copy = member.home().join("copy");
    copy_directory(&member.data_dir(), &copy)?;
    Ok(copy)
}

/// The acknowledged writes are on members 1 and 2, and member 1 then loses them to its older copy.
async fn check_older_copy_has_no_vote(restore: fn(&Path, &Path) -> Result<()>) -> Result<()> {
    let mut ensemble = three_members().start().await?;
    let copy = stop_and_copy(&mut ensemble[1]).await?;
    ensemble[1].start().await?;
    ensemble[3].stop().await?;
    let ledger = write_ledger(&ensemble[1]).await?;
    ensemble.kill()?;
    restore(&copy, &ensemble[1].data_dir())?;

    ensemble[1].spawn()?;
    ensemble[3].spawn()?;
    assert_not_serving(&ensemble, &[1, 3]).await?;
    // A restart does not make the copy an original.
    ensemble[1].kill()?;
    ensemble[1].spawn()?;
    assert_not_serving(&ensemble, &[1, 3]).await?;
    ensemble.start().await?;
    ledger.verify(&ensemble).await?;

    // Once readmitted, it forms a quorum with either of the others.
    ensemble[2].kill()?;
    write_ledger(&ensemble[1]).await?.verify(&ensemble).await
}

#[tokio::test]
async fn directory_replaced_by_an_older_copy_has_no_vote_until_readmitted() -> Result<()> {
    check_older_copy_has_no_vote(replace_directory).await
}

#[tokio::test]
async fn directory_overwritten_in_place_by_an_older_copy_has_no_vote_until_readmitted() -> Result<()>
{
    check_older_copy_has_no_vote(overwrite_in_place).await
}

#[tokio::test]
async fn copy_taken_while_running_and_restored_in_place_has_no_vote() -> Result<()> {
    let mut ensemble = three_members().start().await?;
    let copy = ensemble[1].home().join("copy");
    copy_directory(&ensemble[1].data_dir(), &copy)?;
    ensemble[3].stop().await?;
    let ledger = write_ledger(&ensemble[1]).await?;
    for id in [1, 2] {
        ensemble[id].stop().await?;
    }
    overwrite_in_place(&copy, &ensemble[1].data_dir())?;

    ensemble[1].spawn()?;
    ensemble[3].spawn()?;
    assert_not_serving(&ensemble, &[1, 3]).await?;
    ensemble.start().await?;
    ledger.verify(&ensemble).await
}

#[tokio::test]
async fn directories_moved_all_at_once_serve_when_every_voter_is_present() -> Result<()> {
    let mut ensemble = three_members().start().await?;
    let ledger = write_ledger(&ensemble[1]).await?;
    for id in 1..=3 {
        let copy = stop_and_copy(&mut ensemble[id]).await?;
        replace_directory(&copy, &ensemble[id].data_dir())?;
    }
    ensemble[1].spawn()?;
    ensemble[2].spawn()?;
    assert_not_serving(&ensemble, &[1, 2]).await?;
    ensemble.start().await?;
    ledger.verify(&ensemble).await?;

    // From now on a majority suffices, across a restart too.
    write_ledger(&ensemble[1]).await?.verify(&ensemble).await?;
    for id in 1..=3 {
        ensemble[id].stop().await?;
    }
    ensemble[1].spawn()?;
    ensemble[2].spawn()?;
    ledger.verify(&ensemble).await
}

#[tokio::test]
async fn sole_voter_starts_from_a_copy_of_its_directory() -> Result<()> {
    let mut ensemble = standalone().start().await?;
    let ledger = write_ledger(&ensemble[1]).await?;
    let copy = stop_and_copy(&mut ensemble[1]).await?;
    replace_directory(&copy, &ensemble[1].data_dir())?;
    ensemble[1].start().await?;
    ledger.verify(&ensemble).await?;
    write_ledger(&ensemble[1]).await?.verify(&ensemble).await
}

#[tokio::test]
async fn running_copy_of_a_member_is_refused_and_does_not_disturb_the_original() -> Result<()> {
    let mut ensemble = three_members().start().await?;
    let copy = stop_and_copy(&mut ensemble[1]).await?;
    ensemble[1].start().await?;
    let mut writer = Writer::start(ensemble[1].client().await?).await?;

    let mut copy_ensemble = three_members().lay_out()?;
    replace_directory(&copy, &copy_ensemble[1].data_dir())?;
    let lines = [&copy_ensemble[1], &ensemble[2], &ensemble[3]].map(Member::server_line);
    copy_ensemble[1].set_server_lines(lines)?;
    let log_length = ensemble[1].log().len();
    copy_ensemble[1].spawn()?;
    assert_not_serving(&copy_ensemble, &[1]).await?;
    writer.advance().await?;

    let (copy_log, original_log) =
        (copy_ensemble[1].log(), ensemble[1].log().split_off(log_length));
    assert!(!original_log.contains("lost the connection"), "{original_log}");
    assert!(copy_log.contains("another process has the sender's id"), "{copy_log}");
    writer.finish().await?.verify(&ensemble).await
}
