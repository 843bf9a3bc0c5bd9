//! A worker, and the thread on which its connections' tasks run.

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::Duration;
use std::{io, thread};

use tokio::sync::{Notify, mpsc};
use tokio::time::MissedTickBehavior;
use zabra_replica::{ConnectionId, Shared, Worker};

use super::clock::Clock;
use super::core_task::Input;
use super::{new_runtime, random_bytes};

const TICK: Duration = Duration::from_millis(100);
const READ_BYTES: usize = 128 << 10;

pub(super) struct Site {
    pub clock: Clock,
    pub runtime: tokio::runtime::Handle,
    pub mail: Notify,
    /// Only its own thread takes this, save for reports.
    floor: Mutex<Floor>,
}

pub(super) struct Floor {
    pub worker: Worker,
    /// Every connection reads into this, so an idle one holds no buffer.
    pub received: Box<[u8]>,
    /// Each connection's task, by its slot.
    tasks: Vec<Waker>,
    core: mpsc::UnboundedSender<Input>,
}

impl Site {
    pub fn start(
        index: usize,
        workers: usize,
        shared: &Arc<Shared>,
        clock: Clock,
        core: mpsc::UnboundedSender<Input>,
    ) -> io::Result<Arc<Self>> {
        let worker = Worker::new(index as u16, shared.clone(), Box::new(random_bytes));
        let floor = Floor { worker, received: vec![0; READ_BYTES].into(), tasks: Vec::new(), core };
        let runtime = match workers {
            1 => tokio::runtime::Handle::current(),
            _ => spawn_runtime(format!("worker-{index}"))?,
        };
        let site = Arc::new(Self { clock, runtime, mail: Notify::new(), floor: Mutex::new(floor) });
        site.runtime.spawn(site.clone().deliver_mail());
        site.runtime.spawn(site.clone().keep_time());
        Ok(site)
    }

    pub fn lock(&self) -> MutexGuard<'_, Floor> {
        self.floor.lock().expect("a thread panicked")
    }

    async fn deliver_mail(self: Arc<Self>) {
        loop {
            self.mail.notified().await;
            self.act(Worker::handle_mail);
        }
    }

    async fn keep_time(self: Arc<Self>) {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            self.act(Worker::handle_tick);
        }
    }

    fn act(&self, handle: fn(&mut Worker, Duration)) {
        let mut floor = self.lock();
        handle(&mut floor.worker, self.clock.monotonic());
        floor.dispatch();
    }
}

impl Floor {
    pub fn register(&mut self, id: ConnectionId, task: &Waker) {
        if self.tasks.len() <= id.slot() {
            self.tasks.resize(id.slot() + 1, Waker::noop().clone());
        }
        self.tasks[id.slot()].clone_from(task);
    }

    /// Acts on the worker's outputs.
    pub fn dispatch(&mut self) {
        while let Some(submission) = self.worker.poll_submission() {
            // The worker bounds what is in flight. The core is gone only when the process ends.
            _ = self.core.send(Input::Submission(submission));
        }
        while let Some(id) = self.worker.poll_woken() {
            self.tasks.get(id.slot()).into_iter().for_each(Waker::wake_by_ref);
        }
    }
}

fn spawn_runtime(name: String) -> io::Result<tokio::runtime::Handle> {
    let runtime = new_runtime()?;
    let handle = runtime.handle().clone();
    thread::Builder::new()
        .name(name)
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}
