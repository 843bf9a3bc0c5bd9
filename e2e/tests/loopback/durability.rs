//! What waits for a real sync, and what follows when one fails.

use std::time::Duration;

use tokio::time::timeout;
use zabra_e2e::loopback::{SyncFault, faulty_fsync};

use crate::ledger::Writer;
use crate::recovery::FREQUENT_SNAPSHOTS;
use crate::support::*;

const JOURNAL: &str = "*/zabra-journal/segment-*";
/// Far longer than a write takes, and shorter than a member bears with a stalled disk.
const HOLD: Duration = Duration::from_millis(500);

async fn start(spec: Spec) -> Result<Ensemble> {
    Spec { wrapper: faulty_fsync(0)?, ..spec }.start().await
}

/// A write gets no answer while the members in `held` cannot sync, and gets one once the first can.
async fn assert_waits(ensemble: &Ensemble, client: &Client, held: &[u64]) -> Result<()> {
    let hold = |id: &u64| SyncFault::hold(&ensemble[*id], JOURNAL);
    let mut faults = held.iter().map(hold).collect::<Result<Vec<_>>>()?;
    let mut write = client.create("/write-", b"", PersistentSequential);
    let early = timeout(HOLD, &mut write).await;
    assert!(early.is_err(), "{early:?} came before any of {held:?} had synced");
    faults.remove(0).end()?;
    within("the answer", write).await??;
    faults.into_iter().try_for_each(SyncFault::end)
}

#[tokio::test]
async fn no_write_is_acknowledged_until_a_quorum_has_synced_it() -> Result<()> {
    let ensemble = start(standalone()).await?;
    assert_waits(&ensemble, &ensemble[1].client().await?, &[1]).await?;

    let ensemble = start(three_members()).await?;
    let (leader, followers) = ensemble.roles().await?;
    let client = ensemble[followers[0]].client().await?;
    assert_waits(&ensemble, &client, &followers).await?;
    assert_waits(&ensemble, &client, &[leader, followers[0]]).await
}

async fn assert_gives_up(member: &mut Member) -> Result<()> {
    assert_eq!(member.exited().await?.code(), Some(1));
    let log = member.log();
    let last_words = log.lines().next_back().unwrap_or_default();
    assert!(last_words.contains("cannot sync") && last_words.contains("Input/output"), "{log}");
    Ok(())
}

#[tokio::test]
async fn a_failed_sync_of_any_file_or_directory_ends_the_process() -> Result<()> {
    for pattern in [JOURNAL, "*/zabra-journal", "*/zabra-snapshots/*", "*/zabra-snapshots"] {
        let mut ensemble = start(standalone().set(FREQUENT_SNAPSHOTS)).await?;
        let client = ensemble[1].client().await?;
        let ledger = Writer::start(client.clone()).await?.finish().await?;
        client.create("/big", b"", Persistent).await?;

        let fault = SyncFault::fail(&ensemble[1], pattern)?;
        // Enough for several snapshots and a purge, and too little for a new journal file.
        let writes = tokio::spawn(async move {
            for _ in 0..25 {
                client.set_data("/big", &vec![7; 1_000_000], ANY_VERSION).await?;
            }
            Ok::<_, ErrorCode>(())
        });
        assert_gives_up(&mut ensemble[1]).await.context(pattern)?;
        writes.abort();
        fault.end()?;
        ensemble.start().await?;
        ledger.verify(&ensemble).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_leader_whose_sync_fails_makes_way_and_loses_nothing() -> Result<()> {
    let mut ensemble = start(three_members()).await?;
    let (leader, followers) = ensemble.roles().await?;
    let mut writer = Writer::start(ensemble[followers[0]].client().await?).await?;
    let fault = SyncFault::fail(&ensemble[leader], JOURNAL)?;
    assert_gives_up(&mut ensemble[leader]).await?;
    writer.advance().await?;
    fault.end()?;
    ensemble.start().await?;
    writer.finish().await?.verify(&ensemble).await
}
