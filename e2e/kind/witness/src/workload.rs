//! A steady writer, and an idle session that holds an ephemeral node.

use std::iter;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::sleep;
use zabra_client::wire::{CreateMode, ErrorCode};
use zabra_client::{Client, Event, Events};
use zabra_witness::{Report, Target, ephemeral_path};

use crate::session;

const WRITE_PAUSE: Duration = Duration::from_millis(20);

pub struct Workload {
    report: watch::Sender<Report>,
    stop: oneshot::Sender<()>,
    writer: JoinHandle<()>,
}

impl Workload {
    pub async fn start(target: Target, parent: String) -> Result<Self> {
        let report = watch::Sender::new(Report::default());

        let (holder, events) = session::open(&target).await?;
        let ephemeral = ephemeral_path(&parent);
        holder.create(&ephemeral, b"", CreateMode::Ephemeral).await?;
        holder.watch_exists(&ephemeral).await?;
        tokio::spawn(hold(holder, events, report.clone()));

        let (client, events) = session::open(&target).await?;
        client.create(&parent, b"", CreateMode::Persistent).await?;
        let writer = Writer { target, parent, client, events, report: report.clone() };
        let (stop, stopped) = oneshot::channel();
        Ok(Self { report, stop, writer: tokio::spawn(writer.run(stopped)) })
    }

    pub fn report(&self) -> Report {
        self.report.borrow().clone()
    }

    pub async fn stop(self) -> Result<Report> {
        drop(self.stop);
        self.writer.await?;
        Ok(self.report.borrow().clone())
    }
}

/// Keeps the session until it expires or the watch on its node fires.
async fn hold(_holder: Client, mut events: Events, report: watch::Sender<Report>) {
    while let Some(Event::Disconnected | Event::Reconnected(_)) = events.recv().await {}
    report.send_modify(|report| report.ephemeral_lost = true);
}

struct Writer {
    target: Target,
    parent: String,
    client: Client,
    events: Events,
    report: watch::Sender<Report>,
}

impl Writer {
    async fn run(mut self, stopped: oneshot::Receiver<()>) {
        tokio::select! {
            _ = stopped => {}
            () = self.write_forever() => {}
        }
    }

    async fn write_forever(&mut self) {
        let mut last_acknowledged = Instant::now();
        for number in 0..=u64::MAX {
            let path = format!("{}/{number}", self.parent);
            let sent = Instant::now();
            let outcome = self.client.create(&path, b"", CreateMode::Persistent).await;
            let events: Vec<_> = iter::from_fn(|| self.events.try_recv().ok()).collect();
            self.report.send_modify(|report| {
                report.disconnections += u32::from(events.contains(&Event::Disconnected));
                report.expiries += u32::from(events.contains(&Event::Expired));
                match outcome {
                    Ok(_) => {
                        report.acknowledged.push(number);
                        report.longest_gap = report.longest_gap.max(last_acknowledged.elapsed());
                        last_acknowledged = Instant::now();
                        if events.is_empty() {
                            report.longest_wait = report.longest_wait.max(sent.elapsed());
                        }
                    }
                    Err(ErrorCode::ConnectionLoss | ErrorCode::SessionExpired) => {}
                    // A write that was applied twice would show here, as `NodeExists`.
                    Err(error) => report.errors.push(format!("{path}: {error}")),
                }
            });
            if outcome == Err(ErrorCode::SessionExpired)
                && let Ok(session) = session::open(&self.target).await
            {
                (self.client, self.events) = session;
            }
            sleep(WRITE_PAUSE).await;
        }
    }
}
