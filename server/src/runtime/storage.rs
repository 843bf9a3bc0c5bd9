//! The threads that write the journal and the snapshots, so that the core waits for neither.

use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{io, thread};

use tokio::sync::mpsc::UnboundedSender;
use zabra_replica::{Maintenance, Task};
use zabra_store::{Journal, WriteError};
use zabra_zab::Record;

use super::SharedCounters;
use super::core_task::Input;

const FULL_DISK_RETRY: Duration = Duration::from_millis(250);

/// The protocol bounds what is queued here. Each thread reports to the core with an [`Input`].
pub(super) struct Storage {
    records: mpsc::Sender<Vec<Record>>,
    tasks: mpsc::Sender<Task>,
}

impl Storage {
    pub fn start(
        journal: Journal,
        mut maintenance: Maintenance,
        counters: SharedCounters,
        core: UnboundedSender<Input>,
    ) -> io::Result<Self> {
        let (records, queued) = mpsc::channel();
        let reports = core.clone();
        thread::Builder::new().name("journal".into()).spawn(move || {
            if let Err(error) = write_journal(journal, &queued, &reports, &counters) {
                _ = reports.send(Input::DiskFailed(error));
            }
        })?;

        let (tasks, queued) = mpsc::channel();
        thread::Builder::new().name("snapshot".into()).spawn(move || {
            for task in queued {
                _ = core
                    .send(maintenance.run(task).map_or_else(Input::DiskFailed, Input::TaskDone));
            }
        })?;
        Ok(Self { records, tasks })
    }

    pub fn append(&self, records: Vec<Record>) {
        _ = self.records.send(records);
    }

    pub fn maintain(&self, task: Task) {
        _ = self.tasks.send(task);
    }
}

/// Group commit needs no timer: whatever queues during one sync goes into the next.
fn write_journal(
    mut journal: Journal,
    queued: &mpsc::Receiver<Vec<Record>>,
    core: &UnboundedSender<Input>,
    counters: &SharedCounters,
) -> Result<(), WriteError> {
    while let Ok(mut records) = queued.recv() {
        records.extend(queued.try_iter().flatten());
        let (started, mut reported) = (Instant::now(), false);
        while let Err(error) = journal.append(&records) {
            let WriteError::Full(_) = error else { return Err(error) };
            if !std::mem::replace(&mut reported, true) {
                tracing::error!("{error}: writes wait until there is room");
            }
            thread::sleep(FULL_DISK_RETRY);
        }
        _ = core.send(Input::Stored(records.len() as u64));
        counters.lock().fsyncs.record(1, started.elapsed());
    }
    Ok(())
}
