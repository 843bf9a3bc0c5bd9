//! Running commands, and waiting for conditions.

use std::io::Write;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::CONTEXT;

/// Many times what any step needs, so that only a stuck one runs out of it.
const PATIENCE: Duration = Duration::from_secs(360);

/// Each look starts a `kubectl`, which competes with the cluster for the processor.
const POLL_PAUSE: Duration = Duration::from_millis(700);

pub fn kubectl() -> Command {
    let mut command = Command::new("kubectl");
    command.args(["--context", CONTEXT]);
    // Over a WebSocket, `exec` gives up on an API server that a busy machine has stalled.
    command.env("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "false");
    command
}

pub trait Run {
    /// The command's output, or an error that holds what it said.
    fn attempt_with(&mut self, input: &str) -> Result<String>;

    fn attempt(&mut self) -> Result<String> {
        self.attempt_with("")
    }

    #[track_caller]
    fn run(&mut self) -> String {
        self.attempt().expect("the command succeeds")
    }

    /// The object that a `kubectl` command returns.
    fn json(&mut self) -> Result<Value>;
}

impl Run for Command {
    fn attempt_with(&mut self, input: &str) -> Result<String> {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.spawn()?;
        child.stdin.as_mut().expect("it is piped").write_all(input.as_bytes())?;
        let output = child.wait_with_output()?;
        ensure!(output.status.success(), "{self:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    fn json(&mut self) -> Result<Value> {
        Ok(serde_json::from_str(&self.arg("--output=json").attempt()?)?)
    }
}

/// Undoes a fault when dropped, so that later tests find the cluster whole.
#[must_use]
pub struct Repair(pub(super) Command);

impl Drop for Repair {
    fn drop(&mut self) {
        if let Err(error) = self.0.attempt() {
            eprintln!("the fault was not undone: {error}");
        }
    }
}

/// Repeats `look` until it succeeds, and prints how long that took. A panic inside it ends the wait
/// at once.
#[track_caller]
pub fn eventually<T>(what: &str, look: impl FnMut() -> Result<T>) -> T {
    let start = Instant::now();
    let value = patiently(what, look);
    println!("{:6.1} s  {what}", start.elapsed().as_secs_f64());
    value
}

/// A quiet [`eventually`], for a read that fails only while a busy machine stalls the API server.
#[track_caller]
pub(super) fn patiently<T>(what: &str, mut look: impl FnMut() -> Result<T>) -> T {
    let start = Instant::now();
    loop {
        match look() {
            Ok(value) => return value,
            Err(error) => assert!(start.elapsed() < PATIENCE, "never came true: {what}: {error:#}"),
        }
        sleep(POLL_PAUSE);
    }
}
