//! Znodes used as versioned registers, and their histories as Porcupine judges them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};
use zabra_client::Client;
use zabra_client::wire::{ANY_VERSION, CreateMode, ErrorCode};

use crate::Run;

/// The checker's work grows steeply with a history's length, so clients move on to a new node.
const OPERATIONS_PER_KEY: u64 = 200;
/// Enough for snapshots to be taken, and for a full disk to be noticed.
const VALUE_BYTES: usize = 2_000;
const SESSION_TIMEOUT: Duration = Duration::from_secs(3);
const PAUSE_MAX_MS: u64 = 20;
const CHECK_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
enum Op {
    /// After a `sync`.
    Read { value: u64, version: i32 },
    /// The outcome is the new version, a refusal, or unknown.
    Write { value: u64, if_version: i32, outcome: Option<Result<i32, BadVersion>> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct BadVersion;

#[derive(Clone, Debug)]
struct Register;

impl Model for Register {
    type State = (u64, i32);
    type Op = Op;
    type Metadata = ();

    fn init() -> Self::State {
        (0, 0)
    }

    fn step(state: &Self::State, op: &Op) -> (bool, Self::State) {
        match *op {
            Op::Read { value, version } => (*state == (value, version), *state),
            Op::Write { value, if_version, outcome } => {
                let (due, next) = match state.1 {
                    version if [ANY_VERSION, version].contains(&if_version) => {
                        (Ok(version + 1), (value, version + 1))
                    }
                    _ => (Err(BadVersion), *state),
                };
                (outcome.is_none_or(|outcome| outcome == due), next)
            }
        }
    }
}

#[derive(Default)]
pub struct Registers {
    /// Numbers the operations, and is the value of each write.
    counter: Cell<u64>,
    histories: RefCell<BTreeMap<u64, Vec<Operation<Register>>>>,
}

fn path(key: u64) -> String {
    format!("/register-{key}")
}

fn encode(value: u64) -> Vec<u8> {
    value.to_be_bytes().repeat(VALUE_BYTES / size_of::<u64>())
}

fn now(run: &Run) -> i64 {
    run.started.elapsed().as_nanos() as i64
}

impl Registers {
    /// One client's part, until the run stops.
    pub async fn exercise(&self, run: &Run, mut rng: fastrand::Rng) {
        while let Some((client, _events)) = run.connect(&mut rng, SESSION_TIMEOUT).await {
            let mut version = 0;
            while !run.stopping.get() {
                match self.operate(run, &client, &mut rng, &mut version).await {
                    Ok(()) | Err(ErrorCode::ConnectionLoss) => {}
                    Err(ErrorCode::SessionExpired | ErrorCode::SessionMoved) => break,
                    Err(error) => panic!("a register answered {error}"),
                }
                tokio::time::sleep(Duration::from_millis(rng.u64(..PAUSE_MAX_MS))).await;
            }
        }
    }

    async fn operate(
        &self,
        run: &Run,
        client: &Client,
        rng: &mut fastrand::Rng,
        version: &mut i32,
    ) -> Result<(), ErrorCode> {
        let value = self.counter.replace(self.counter.get() + 1) + 1;
        let key = value / OPERATIONS_PER_KEY;
        if !self.histories.borrow().contains_key(&key) {
            match client.create(&path(key), &encode(0), CreateMode::Persistent).await {
                Ok(_) | Err(ErrorCode::NodeExists) => {
                    self.histories.borrow_mut().entry(key).or_default()
                }
                Err(error) => return Err(error),
            };
        }
        let if_version = match rng.u8(..3) {
            0 => return self.read(run, client, key).await.map(|seen| *version = seen),
            1 => *version,
            _ => ANY_VERSION,
        };
        let called = now(run);
        let result = client.set_data(&path(key), &encode(value), if_version).await;
        let outcome = match result {
            Ok(stat) => Some(Ok(stat.version)),
            Err(ErrorCode::BadVersion) => Some(Err(BadVersion)),
            Err(_) => None,
        };
        // A write with no answer may take effect at any later time.
        let returned = if outcome.is_some() { now(run) } else { i64::MAX };
        self.record(key, called, returned, Op::Write { value, if_version, outcome });
        match result {
            Ok(stat) => *version = stat.version,
            Err(ErrorCode::BadVersion) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn read(&self, run: &Run, client: &Client, key: u64) -> Result<i32, ErrorCode> {
        let called = now(run);
        let (synced, read) = (client.sync(&path(key)), client.get_data(&path(key)));
        synced.await?;
        let (data, stat) = read.await?;
        let value = u64::from_be_bytes(*data.first_chunk().expect("a register holds a value"));
        assert!(data == encode(value), "a register's value is damaged");
        self.record(key, called, now(run), Op::Read { value, version: stat.version });
        Ok(stat.version)
    }

    fn record(&self, key: u64, call_time: i64, return_time: i64, op: Op) {
        let operation = Operation { client_id: None, call_time, return_time, op, metadata: None };
        self.histories.borrow_mut().entry(key).or_default().push(operation);
    }

    /// Ends every history with a read, which shows any acknowledged write that was lost.
    pub async fn read_all(&self, run: &Run, client: &Client) -> Result<()> {
        let keys: Vec<_> = self.histories.borrow().keys().copied().collect();
        for key in keys {
            self.read(run, client, key).await?;
        }
        Ok(())
    }

    /// Returns how many operations were judged.
    pub fn check(&self) -> Result<usize> {
        let histories = self.histories.borrow();
        ensure!(histories.len() > 1, "the clients made almost no progress");
        for (key, history) in histories.iter() {
            let verdict = check_operations_timeout(history, CHECK_TIMEOUT);
            if verdict != CheckResult::Ok {
                history
                    .iter()
                    .for_each(|o| eprintln!("{} {} {:?}", o.call_time, o.return_time, o.op));
            }
            ensure!(verdict == CheckResult::Ok, "the history of {} is {verdict:?}", path(*key));
        }
        Ok(histories.values().map(Vec::len).sum())
    }
}

#[test]
fn a_lost_write_is_caught() {
    let registers = Registers::default();
    registers.record(0, 0, 1, Op::Read { value: 0, version: 0 });
    registers.record(1, 0, 1, Op::Write { value: 7, if_version: 0, outcome: Some(Ok(1)) });
    assert!(registers.check().is_ok());
    registers.record(1, 2, 3, Op::Read { value: 0, version: 0 });
    assert!(registers.check().is_err());
}
