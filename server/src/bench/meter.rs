//! The clock of a run, and the latencies that fell within its measured part.

use std::cell::{Cell, Ref, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hdrhistogram::Histogram;

use super::Args;

/// Nanoseconds since the warm-up began.
pub type Nanos = u64;

/// How long after the end of a run the last replies may take.
const GRACE: Duration = Duration::from_secs(60);

pub struct Meter {
    start: Instant,
    measured_from: Nanos,
    end: Nanos,
    last_ended: Cell<Nanos>,
    latencies: RefCell<Histogram<u64>>,
}

impl Meter {
    pub fn start(args: &Args) -> Self {
        Self {
            start: Instant::now(),
            measured_from: args.warm_up.as_nanos() as Nanos,
            end: (args.warm_up + args.duration).as_nanos() as Nanos,
            last_ended: Cell::new(0),
            latencies: RefCell::new(Histogram::new(3).expect("three digits are supported")),
        }
    }

    pub fn started_at(&self) -> Instant {
        self.start
    }

    pub fn now(&self) -> Nanos {
        self.start.elapsed().as_nanos() as Nanos
    }

    /// Whether an operation may still begin at `time`.
    pub fn is_open(&self, time: Nanos) -> bool {
        time < self.end
    }

    /// Counts an operation if it began in the measured part, however late it ended: leaving
    /// out the stragglers would hide the worst latencies.
    #[inline]
    pub fn record(&self, began: Nanos, ended: Nanos) {
        if began >= self.measured_from {
            *self.latencies.borrow_mut() += ended.saturating_sub(began);
            self.last_ended.set(ended);
        }
    }

    /// The time that the counted operations took, stragglers included.
    pub fn measured(&self) -> Duration {
        Duration::from_nanos(self.end.max(self.last_ended.get()) - self.measured_from)
    }

    pub fn latencies(&self) -> Ref<'_, Histogram<u64>> {
        self.latencies.borrow()
    }

    /// Runs the load, and gives up on a server that has stopped answering.
    pub async fn supervise<T>(&self, load: impl Future<Output = Result<T>>) -> Result<T> {
        let deadline = self.start + Duration::from_nanos(self.end) + GRACE;
        let finished = tokio::time::timeout_at(deadline.into(), load).await;
        finished.ok().with_context(|| format!("replies were still due {GRACE:?} after the end"))?
    }
}
