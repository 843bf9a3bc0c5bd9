//! Writes that are remembered, so that every member can be checked against them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;
use tokio::task::JoinHandle;
use zabra_client::wire::Stat;

use crate::support::*;

const WRITES_IN_FLIGHT: usize = 16;

/// Creates numbered nodes in the background, several at a time, until told to finish.
pub struct Writer {
    stop: Arc<AtomicBool>,
    progress: watch::Receiver<Progress>,
    task: JoinHandle<Result<Ledger>>,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    writes: usize,
    epoch: i64,
}

#[derive(Default)]
pub struct Ledger {
    acknowledged: Vec<(String, Stat)>,
    /// Writes whose connection was lost, and which may or may not have taken effect.
    pub uncertain: usize,
}

impl Writer {
    /// Returns once some writes have been acknowledged.
    pub async fn start(client: Client) -> Result<Self> {
        let (parent, _) = client.create("/ledger-", b"", PersistentSequential).await?;
        let stop = Arc::new(AtomicBool::new(false));
        let (report, progress) = watch::channel(Progress::default());
        let task = tokio::spawn(write(client, parent, stop.clone(), report));
        let mut writer = Self { stop, progress, task };
        writer.advance().await?;
        Ok(writer)
    }

    /// Waits for another hundred writes.
    pub async fn advance(&mut self) -> Result<()> {
        let goal = self.progress.borrow().writes + 100;
        self.wait("more writes", |progress| progress.writes >= goal).await
    }

    /// Causes `fault`, and waits for writes under a new leader.
    pub async fn outlast(&mut self, fault: impl FnOnce() -> Result<()>) -> Result<()> {
        let old_epoch = self.progress.borrow().epoch;
        fault()?;
        self.wait("a write under a new leader", |progress| progress.epoch > old_epoch).await?;
        self.advance().await
    }

    pub async fn finish(self) -> Result<Ledger> {
        self.stop.store(true, Ordering::Relaxed);
        within("the last writes", self.task).await??
    }

    async fn wait(&mut self, what: &str, reached: impl FnMut(&Progress) -> bool) -> Result<()> {
        if within(what, self.progress.wait_for(reached)).await?.is_err() {
            (&mut self.task).await?.context("the writer failed")?;
        }
        Ok(())
    }
}

async fn write(
    client: Client,
    parent: String,
    stop: Arc<AtomicBool>,
    report: watch::Sender<Progress>,
) -> Result<Ledger> {
    let mut ledger = Ledger::default();
    let paths = (0u64..).take_while(|_| !stop.load(Ordering::Relaxed));
    let paths = paths.map(|number| format!("{parent}/{number}"));
    // A write that was applied twice would come back as NodeExists.
    let mut calls = paths.map(|path| client.create(&path, path.as_bytes(), Persistent));
    let mut window: VecDeque<_> = calls.by_ref().take(WRITES_IN_FLIGHT).collect();
    while let Some(call) = window.pop_front() {
        match call.await {
            Ok((path, stat)) => {
                let previous = ledger.acknowledged.last().map_or(0, |(_, stat)| stat.czxid);
                ensure!(stat.czxid > previous, "{path} took effect before an earlier write");
                ledger.acknowledged.push((path, stat));
                let writes = ledger.acknowledged.len();
                report.send_replace(Progress { writes, epoch: stat.czxid >> 32 });
            }
            Err(ErrorCode::ConnectionLoss) => ledger.uncertain += 1,
            Err(error) => return Err(error.into()),
        }
        window.extend(calls.next());
    }
    Ok(ledger)
}

impl Ledger {
    /// Checks that every running member has every acknowledged write, with the same Stat.
    pub async fn verify(&self, ensemble: &Ensemble) -> Result<()> {
        for member in ensemble.running() {
            let client = member.client().await?;
            client.sync("/").await?;
            for batch in self.acknowledged.chunks(500) {
                let reads: Vec<_> = batch.iter().map(|(path, _)| client.get_data(path)).collect();
                for ((path, stat), read) in batch.iter().zip(reads) {
                    let expected = Ok((path.clone().into_bytes(), *stat));
                    assert_eq!(read.await, expected, "{path} on member {}", member.id);
                }
            }
            client.close().await?;
        }
        Ok(())
    }
}
