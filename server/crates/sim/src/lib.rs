//! A seeded simulation of whole ensembles, over the code that ships.
//!
//! One seed decides the scenario, every fault, every delay and every request, so a run
//! replays exactly. The real `Core`, `Worker`s, journal and recovery run on simulated machines,
//! and clients talk to them in the wire protocol. The checkers watch every step.
//!
//! ```text
//! cargo run -p zabra-sim -- --from 0 --count 1000     # many seeds
//! cargo run -p zabra-sim -- --from 42 --trace debug   # one, with its story
//! ```

/// Records that the run has reached a position. See [`recorder`].
macro_rules! mark {
    ($name:literal) => {
        tracing::debug!(name: $name, $name)
    };
    ($name:literal, $kind:expr) => {
        tracing::debug!(name: $name, kind = ?$kind, $name)
    };
}

mod admin;
mod check;
mod client;
mod env;
mod machine;
mod mistakes;
mod nemesis;
mod network;
mod random;
mod recorder;
mod scenario;
mod schedule;
mod world;

use std::ops::{ControlFlow, Range};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, mpsc};
use std::time::Duration;
use std::{fmt, thread};

use tracing::Level;
use zabra_zab::Zxid;

pub use self::recorder::Coverage;
use self::recorder::Recorder;
use self::world::World;

/// What a run that passed did. Two runs of one seed give equal reports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub simulated: Duration,
    pub committed: Zxid,
    pub digest: u64,
    pub coverage: Coverage,
}

/// A broken invariant, or a panic in the shipped code.
#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    pub at: Duration,
    pub message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed {} at {:.3} s: {}", self.seed, self.at.as_secs_f64(), self.message)
    }
}

/// Runs `seeds` on every processor, and passes each outcome to `observe` until that breaks off.
pub fn run_all(
    seeds: Range<u64>,
    trace: Option<Level>,
    observe: impl FnMut(Result<Report, Failure>) -> ControlFlow<()>,
) {
    // Traces of several seeds must not be interleaved.
    let threads = thread::available_parallelism().ok().filter(|_| trace.is_none());
    let seeds = Mutex::new(seeds);
    let next_seed = || seeds.lock().expect("counting does not panic").next();
    thread::scope(|scope| {
        let (sender, outcomes) = mpsc::channel();
        for sender in vec![sender; threads.map_or(1, usize::from)] {
            let mut seeds = std::iter::from_fn(next_seed);
            scope.spawn(move || seeds.try_for_each(|seed| sender.send(run(seed, trace)).ok()));
        }
        _ = outcomes.into_iter().try_for_each(observe);
    });
}

/// Runs one seed, and prints its events down to the level of `trace`.
pub fn run(seed: u64, trace: Option<Level>) -> Result<Report, Failure> {
    let recorder = Recorder::new(trace);
    recorder::set_context(Duration::ZERO, None);
    let simulate = AssertUnwindSafe(|| {
        let mut world = World::new(seed);
        world.run();
        Report {
            simulated: world.env.now(),
            committed: world.env.auditor.ledger.committed(),
            digest: world.env.auditor.tree().digest(),
            coverage: recorder.coverage(),
        }
    });
    let outcome =
        tracing::subscriber::with_default(recorder.clone(), || panic::catch_unwind(simulate));
    outcome.map_err(|cause| {
        let literal = cause.downcast_ref::<&str>().map(|text| text.to_string());
        let message = literal.or_else(|| cause.downcast_ref().cloned()).unwrap_or_default();
        Failure { seed, at: recorder::now(), message }
    })
}
