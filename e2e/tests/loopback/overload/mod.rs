//! Very large but legal use, and floods. Other sessions carry on, and memory stays bounded.

mod connections;
mod large_trees;
mod reads;
mod watches;

use zabra_client::Connection;
use zabra_client::wire::{Create, Request};

use crate::bad_input::open_session;
use crate::support::*;

const BATCH: usize = 5_000;
const BATCH_BYTES: usize = 20 << 20;

/// Creates `parent/0` and so on, and returns how many there were before the first refusal.
async fn create_many(
    connection: &mut Connection,
    parent: &str,
    count: usize,
    template: Create<'_>,
) -> Result<(usize, Option<ErrorCode>)> {
    let mut refusal = None;
    let batch_len = BATCH.min(BATCH_BYTES / (parent.len() + 1));
    for start in (0..count).step_by(batch_len) {
        let batch = start..count.min(start + batch_len);
        for index in batch.clone() {
            let path = format!("{parent}/{index}");
            connection.queue(1, &Request::Create(Create { path: &path, ..template }));
        }
        for index in batch {
            let error = connection.receive().await?.header.error;
            refusal = refusal.or(error.map(|error| (index, Some(error))));
        }
        if let Some(refusal) = refusal {
            return Ok(refusal);
        }
    }
    Ok((count, None))
}

/// Three members under a memory limit, and a client of their leader that must not be disturbed.
struct Trial {
    ensemble: Ensemble,
    leader: u64,
    limit_bytes: u64,
    bystander: Client,
    events: Events,
    epoch: i64,
}

impl Trial {
    async fn start(limit_mib: u64, settings: &str) -> Result<Self> {
        let limit_bytes = limit_mib << 20;
        let spec = three_members().set(format!("memoryLimitBytes={limit_bytes}\n{settings}"));
        let ensemble = spec.set("maxClientCnxns=0").start().await?;
        let (leader, _) = ensemble.roles().await?;
        let (bystander, events) = ensemble[leader].connect().await?;
        let epoch = bystander.create("/bystander", b"", Ephemeral).await?.1.czxid >> 32;
        Ok(Self { ensemble, leader, limit_bytes, bystander, events, epoch })
    }

    fn leader(&self) -> &Member {
        &self.ensemble[self.leader]
    }

    async fn connect(&self) -> Result<Connection> {
        open_session(self.leader()).await
    }

    async fn connect_many(&self, count: usize) -> Result<Vec<Connection>> {
        let mut connections = Vec::new();
        for _ in 0..count {
            connections.push(self.connect().await?);
        }
        Ok(connections)
    }

    /// Waits until the leader's `mntr` shows this figure.
    async fn reports(&self, name: &str, value: usize) -> Result<()> {
        let line = format!("{name}\t{value}\n");
        eventually(&line, async || {
            let report = self.leader().ask("mntr").await?;
            ensure!(report.contains(&line), "{report}");
            Ok(())
        })
        .await
    }

    async fn finish(mut self) -> Result<()> {
        let stat = self.bystander.set_data("/bystander", b"", ANY_VERSION).await?;
        assert_eq!(stat.mzxid >> 32, self.epoch, "there was an election");
        assert_eq!(drain(&mut self.events), []);
        self.assert_within_limit()
    }

    fn assert_within_limit(&self) -> Result<()> {
        for member in self.ensemble.members() {
            let peak_bytes = member.peak_bytes()?;
            assert!(peak_bytes < self.limit_bytes, "member {} took {peak_bytes} bytes", member.id);
        }
        Ok(())
    }
}
