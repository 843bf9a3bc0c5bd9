//! Members that restart, fall behind or lose their disks.

use std::fs;
use std::path::PathBuf;

use zabra_e2e::loopback::Signal;

use crate::ledger::Writer;
use crate::support::*;

/// Makes snapshots, and the purging of the log behind them, happen within a test.
pub const FREQUENT_SNAPSHOTS: &str = "snapshotLogBytes=1048576";

/// Writes more than a leader keeps for catching a follower up by diff.
async fn write_a_lot(client: &Client) -> Result<()> {
    let (path, _) = client.create("/bulk-", b"", PersistentSequential).await?;
    for _ in 0..30 {
        client.set_data(&path, &vec![7; 1_000_000], ANY_VERSION).await?;
    }
    Ok(())
}

async fn crash_whole(spec: Spec) -> Result<()> {
    let mut ensemble = spec.set(FREQUENT_SNAPSHOTS).start().await?;
    let client = ensemble[1].client().await?;
    client.create("/held", &vec![0; 1_000_000], Ephemeral).await?;
    let mut writer = Writer::start(client.clone()).await?;
    for _ in 0..3 {
        ensemble.kill()?;
        ensemble.start().await?;
        writer.advance().await?;
    }
    writer.finish().await?.verify(&ensemble).await?;
    assert_eq!(client.get_ephemerals("/").await?, ["/held"]);
    Ok(())
}

#[tokio::test]
async fn three_members_killed_together_keep_every_write_and_session() -> Result<()> {
    crash_whole(three_members()).await
}

#[tokio::test]
async fn a_standalone_server_that_is_killed_keeps_every_write_and_session() -> Result<()> {
    crash_whole(standalone()).await
}

#[tokio::test]
async fn two_of_three_members_restart_from_cold_alone() -> Result<()> {
    let mut ensemble = three_members().start().await?;
    let ledger = Writer::start(ensemble[1].client().await?).await?.finish().await?;
    let (_, followers) = ensemble.roles().await?;
    ensemble.kill()?;
    followers.iter().try_for_each(|&id| ensemble[id].spawn())?;
    ledger.verify(&ensemble).await
}

#[tokio::test]
async fn a_follower_far_behind_catches_up_and_can_then_carry_the_quorum() -> Result<()> {
    let mut ensemble = three_members().set(FREQUENT_SNAPSHOTS).start().await?;
    let (leader, followers) = ensemble.roles().await?;
    ensemble[followers[0]].stop().await?;
    let client = ensemble[leader].client().await?;
    let early = Writer::start(client.clone()).await?.finish().await?;
    write_a_lot(&client).await?;

    let mut writer = Writer::start(client).await?;
    ensemble[followers[0]].start().await?;
    ensemble[followers[1]].kill()?;
    writer.advance().await?;
    let late = writer.finish().await?;

    // Without the old leader, the late writes are only on the member that caught up.
    ensemble.kill()?;
    followers.iter().try_for_each(|&id| ensemble[id].spawn())?;
    early.verify(&ensemble).await?;
    late.verify(&ensemble).await
}

#[tokio::test]
async fn a_follower_that_freezes_while_it_gets_a_snapshot_holds_up_nobody() -> Result<()> {
    let mut ensemble = three_members().start().await?;
    let (leader, followers) = ensemble.roles().await?;
    ensemble[followers[0]].wipe()?;
    let client = ensemble[leader].client().await?;
    for _ in 0..100 {
        client.create("/bulk-", &vec![7; 1_000_000], PersistentSequential).await?;
    }
    let mut writer = Writer::start(client).await?;

    ensemble[followers[0]].spawn()?;
    let sending = async || ensemble[leader].log().find("sending a snapshot").context("not yet");
    eventually("the transfer to begin", sending).await?;
    ensemble[followers[0]].signal(Signal::STOP)?;
    writer.advance().await?;
    ensemble[followers[0]].signal(Signal::CONT)?;
    ensemble[followers[0]].serving().await?;
    writer.finish().await?.verify(&ensemble).await
}

#[tokio::test]
async fn each_member_in_turn_is_wiped_and_rejoins() -> Result<()> {
    let mut ensemble = three_members().start().await?;
    let ledger = Writer::start(ensemble[1].client().await?).await?.finish().await?;
    for id in 1..=3 {
        ensemble[id].wipe()?;
        ensemble[id].start().await?;
        ensemble.roles().await?;
    }
    ledger.verify(&ensemble).await
}

/// Apache would let the empty member and the stale one form a quorum, and lose the writes.
#[tokio::test]
async fn a_wiped_member_cannot_vote_a_stale_one_into_office() -> Result<()> {
    let mut ensemble = three_members().start().await?;
    let (leader, followers) = ensemble.roles().await?;
    let (stale, wiped) = (followers[0], followers[1]);
    ensemble[stale].kill()?;
    let ledger = Writer::start(ensemble[leader].client().await?).await?.finish().await?;
    ensemble.kill()?;
    ensemble[wiped].wipe()?;

    ensemble[stale].spawn()?;
    ensemble[wiped].spawn()?;
    let hosts = format!("{},{}", ensemble[stale].host(), ensemble[wiped].host());
    let hasty = Options { patience: std::time::Duration::from_secs(3), ..Options::default() };
    assert!(hasty.connect(&hosts).await.is_err(), "they serve without the latest writes");

    ensemble.start().await?;
    ledger.verify(&ensemble).await
}

const VALUE: &[u8] = b"a value to recognise";

const JOURNAL: &str = "zabra-journal";
const SNAPSHOTS: &str = "zabra-snapshots";

/// The finished files in one of a member's directories, newest first.
fn files(member: &Member, directory: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(member.data_dir().join(directory))?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_none());
    files.sort_by(|a, b| b.cmp(a));
    Ok(files)
}

fn position_of(value: &[u8], bytes: &[u8]) -> Option<usize> {
    bytes.windows(value.len()).position(|window| window == value)
}

/// Kills the member, and changes one byte of [`VALUE`] in the newest file of `directory` that
/// still holds it. Returns that file's name, if there is one.
fn damage(member: &mut Member, directory: &str) -> Result<Option<String>> {
    member.kill()?;
    for file in files(member, directory)? {
        let mut bytes = fs::read(&file)?;
        if let Some(at) = position_of(VALUE, &bytes) {
            bytes[at] ^= 1;
            fs::write(&file, bytes)?;
            return Ok(file.file_name().map(|name| name.display().to_string()));
        }
    }
    Ok(None)
}

fn damage_journal(member: &mut Member) -> Result<String> {
    damage(member, JOURNAL)?.context("the journal lacks the value")
}

/// An ensemble whose members all have [`VALUE`] on disk, and a later write after it.
async fn holding(spec: Spec) -> Result<Ensemble> {
    let ensemble = spec.start().await?;
    let client = ensemble[1].client().await?;
    for (path, value) in [("/kept", VALUE), ("/later", b"a later value")] {
        client.create(path, value, Persistent).await?;
        // A member may answer for a write that only the others have synced.
        for member in ensemble.members() {
            eventually("the write to reach each journal", async || {
                let newest = files(member, JOURNAL)?.remove(0);
                position_of(value, &fs::read(newest)?).context("it has not")
            })
            .await?;
        }
    }
    Ok(ensemble)
}

#[tokio::test]
async fn a_damaged_member_repairs_itself_but_a_damaged_ensemble_never_starts_empty() -> Result<()> {
    let mut ensemble = holding(three_members()).await?;
    damage_journal(&mut ensemble[2])?;
    ensemble[2].start().await?;
    assert_eq!(ensemble[2].client().await?.get_data("/kept").await?.0, VALUE);

    let mut ensemble = holding(three_members()).await?;
    ensemble.kill()?;
    for id in 1..=3 {
        damage_journal(&mut ensemble[id])?;
        ensemble[id].spawn()?;
    }
    for member in ensemble.members() {
        let advised = async || member.log().find("`zabra restore`").context("none yet");
        eventually("advice to restore", advised).await?;
        assert!(member.status().await.is_err());
    }
    Ok(())
}

#[tokio::test]
async fn a_damaged_standalone_server_names_the_file_and_does_not_serve() -> Result<()> {
    let mut ensemble = holding(standalone()).await?;
    let file = damage_journal(&mut ensemble[1])?;
    assert!(ensemble[1].start().await.is_err());
    let log = ensemble[1].log();
    assert!(log.contains(&file) && log.contains("`zabra restore`"), "{log}");
    Ok(())
}

/// An ensemble whose first member has [`VALUE`] in several snapshots, and no longer in its journal.
async fn holding_in_snapshots(spec: Spec) -> Result<Ensemble> {
    let mut ensemble = holding(spec.set(FREQUENT_SNAPSHOTS)).await?;
    let old_journal = files(&ensemble[1], JOURNAL)?.remove(0);
    // A restart begins a new journal file, so that the old one can be purged.
    ensemble[1].kill()?;
    ensemble.start().await?;
    let client = ensemble[1].client().await?;
    client.create("/big", b"", Persistent).await?;
    eventually("a purge", async || {
        client.set_data("/big", &vec![7; 300_000], ANY_VERSION).await?;
        ensure!(!old_journal.exists(), "the old journal is there");
        Ok(())
    })
    .await?;
    Ok(ensemble)
}

#[tokio::test]
async fn a_member_whose_snapshots_are_all_damaged_repairs_itself() -> Result<()> {
    let mut ensemble = holding_in_snapshots(three_members()).await?;
    let newest = damage(&mut ensemble[1], SNAPSHOTS)?.context("no snapshot has the value")?;
    while damage(&mut ensemble[1], SNAPSHOTS)?.is_some() {}
    ensemble[1].start().await?;
    assert_eq!(ensemble[1].client().await?.get_data("/kept").await?.0, VALUE);
    assert!(ensemble[1].data_dir().join(SNAPSHOTS).join(newest + ".damaged").exists());
    Ok(())
}

#[tokio::test]
async fn a_standalone_server_falls_back_on_older_snapshots_until_none_is_left() -> Result<()> {
    let mut ensemble = holding_in_snapshots(standalone()).await?;
    damage(&mut ensemble[1], SNAPSHOTS)?.context("no snapshot has the value")?;
    ensemble[1].start().await?;
    assert_eq!(ensemble[1].client().await?.get_data("/kept").await?.0, VALUE);

    while damage(&mut ensemble[1], SNAPSHOTS)?.is_some() {}
    assert!(ensemble[1].start().await.is_err());
    let log = ensemble[1].log();
    let last_words = log.lines().next_back().unwrap_or_default();
    assert!(last_words.contains("/snapshot-") && last_words.contains("`zabra restore`"), "{log}");
    Ok(())
}
