//! Five real members on five hosts, under faults, with clients whose histories are then judged.
//! `make test-faults` runs this through `e2e/isolated`.
//!
//! `FAULT_SECONDS` keeps the faults coming for at least that long, and `FAULT_SEED` repeats a
//! schedule.

mod hosts;
mod lock;
mod nemesis;
mod registers;

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::join_all;
use zabra_client::{Client, Events, Options, Session};

use crate::hosts::Hosts;

const REGISTER_CLIENTS: usize = 5;
const LOCK_CLIENTS: usize = 3;

/// What the clients share.
pub struct Run {
    pub started: Instant,
    pub stopping: Cell<bool>,
}

impl Run {
    /// A new session on a random member, unless the run ends first.
    pub async fn connect(
        &self,
        rng: &mut fastrand::Rng,
        timeout: Duration,
    ) -> Option<(Client, Events)> {
        while !self.stopping.get() {
            let mut addresses = hosts::IDS.map(hosts::client_address);
            rng.shuffle(&mut addresses);
            let options = Options { session: Session::new(timeout), patience: timeout, tls: None };
            if let Ok(connected) = options.connect(&addresses.join(",")).await {
                return Some(connected);
            }
        }
        None
    }
}

fn number_from_env(name: &str) -> Result<Option<u64>> {
    Ok(std::env::var(name).ok().map(|value| value.parse()).transpose()?)
}

#[tokio::test]
async fn writes_are_linearizable_and_locks_exclusive_under_every_fault() -> Result<()> {
    ensure!(std::env::var_os("ZABRA_ISOLATED").is_some(), "run this with `make test-faults`");
    let duration = Duration::from_secs(number_from_env("FAULT_SECONDS")?.unwrap_or(0));
    let seed = number_from_env("FAULT_SEED")?.unwrap_or(1);
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut hosts = Hosts::start().await?;
    let run = Run { started: Instant::now(), stopping: Cell::new(false) };
    let registers = registers::Registers::default();

    let writers: Vec<_> =
        (0..REGISTER_CLIENTS).map(|_| registers.exercise(&run, rng.fork())).collect();
    let lockers: Vec<_> = (0..LOCK_CLIENTS).map(|_| lock::contend(&run, rng.fork())).collect();
    let faults = async {
        let faults = nemesis::torment(&mut hosts, &mut rng, duration).await;
        run.stopping.set(true);
        faults
    };
    let (faults, _, holds) = tokio::join!(faults, join_all(writers), join_all(lockers));
    let faults = faults?;

    for id in hosts::IDS {
        registers.read_all(&run, &hosts.client(id).await?).await?;
    }
    hosts.compare_trees().await?;
    let operations = registers.check()?;
    let holds = lock::check(holds.concat())?;
    println!("seed {seed}: {faults} faults, {operations} operations, {holds} holds of the lock");
    hosts.discard();
    Ok(())
}
