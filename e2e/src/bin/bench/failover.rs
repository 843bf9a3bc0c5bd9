//! How long writes stop when the leader does.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use zabra_client::Client;
use zabra_client::wire::{ANY_VERSION, CreateMode, ErrorCode};
use zabra_e2e::loopback::{Ensemble, Signal, within};

/// Writing goes on this long before the fault, and after it has been overcome.
const CALM: Duration = Duration::from_secs(1);

/// The longest gap between two acknowledged writes of one blocking client on a follower.
/// Leaves the ensemble whole again.
pub async fn longest_pause(ensemble: &mut Ensemble, signal: Signal) -> Result<Duration> {
    let (leader, followers) = ensemble.roles().await?;
    let client = ensemble[followers[0]].client().await?;
    let (path, _) = client.create("/failover-", b"", CreateMode::PersistentSequential).await?;
    let mut writer = Writer { client, path, last_write: Instant::now(), version: 0 };

    let old_epoch = writer.write_while(|_, elapsed| elapsed < CALM).await?.0;
    ensemble[leader].signal(signal)?;
    let recovery = writer.write_while(|epoch, _| epoch == old_epoch);
    let (_, first) = within("a write under a new leader", recovery).await??;
    let (_, second) = writer.write_while(|_, elapsed| elapsed < CALM).await?;

    writer.client.close().await?;
    ensemble[leader].kill()?;
    ensemble[leader].start().await?;
    Ok(first.max(second))
}

struct Writer {
    client: Client,
    path: String,
    last_write: Instant,
    version: i32,
}

impl Writer {
    /// `more` is given each write's epoch and the time since the call. Returns the last epoch
    /// and the longest gap.
    async fn write_while(
        &mut self,
        more: impl Fn(i64, Duration) -> bool,
    ) -> Result<(i64, Duration)> {
        let (started, mut longest) = (Instant::now(), Duration::ZERO);
        loop {
            let stat = match self.client.set_data(&self.path, &[0; 100], ANY_VERSION).await {
                Err(ErrorCode::ConnectionLoss) => continue,
                other => other?,
            };
            ensure!(stat.version > self.version, "an acknowledged write was lost");
            longest = longest.max(self.last_write.elapsed());
            (self.last_write, self.version) = (Instant::now(), stat.version);
            let epoch = stat.mzxid >> 32;
            if !more(epoch, started.elapsed()) {
                return Ok((epoch, longest));
            }
        }
    }
}
