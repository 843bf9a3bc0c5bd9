//! The commands that are clients: the verbs, `shell`, `status` and `top`.

mod ensemble;
mod terminal;
mod verbs;

use std::process::Stdio;

use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use zabra_e2e::loopback::zabra_binary;

use crate::support::*;

/// Runs `zabra` against some servers. The words of a line are split at spaces.
struct Zabra(String);

#[derive(Debug)]
struct Outcome {
    code: Option<i32>,
    stdout: Vec<u8>,
    stderr: String,
}

impl Zabra {
    fn at(member: &Member) -> Self {
        Self(member.host().to_string())
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(zabra_binary());
        command.env_clear().env("ZABRA_SERVER", &self.0).args(line.split(' ')).kill_on_drop(true);
        command.env("ZABRA_TIMEOUT", (PATIENCE / 3).as_secs().to_string());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    async fn feed(&self, line: &str, input: &[u8]) -> Result<Outcome> {
        let mut child = self.command(line).spawn()?;
        child.stdin.take().context("no pipe")?.write_all(input).await?;
        let output = within(line, child.wait_with_output()).await??;
        let stderr = String::from_utf8(output.stderr)?;
        Ok(Outcome { code: output.status.code(), stdout: output.stdout, stderr })
    }

    async fn attempt(&self, line: &str) -> Result<Outcome> {
        self.feed(line, b"").await
    }

    /// What a command that must succeed has printed.
    async fn run(&self, line: &str) -> Result<String> {
        let outcome = self.attempt(line).await?;
        ensure!(outcome.code == Some(0), "{line}: {}{}", outcome.text(), outcome.stderr);
        Ok(outcome.text())
    }

    async fn json(&self, line: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&format!("{line} --json")).await?)?)
    }

    async fn fails(&self, line: &str, code: i32, cause: &str) -> Result<()> {
        let outcome = self.attempt(line).await?;
        ensure!(
            outcome.code == Some(code) && outcome.stderr.contains(cause),
            "{line}: {outcome:?}"
        );
        Ok(())
    }

    /// A command keeps trying to connect until its timeout, so that is kept short. On a busy
    /// machine it can run out before the cause shows.
    async fn cannot_connect(&self, line: &str, cause: &str) -> Result<()> {
        eventually(cause, async || self.fails(&format!("{line} --timeout 1"), 6, cause).await).await
    }
}

impl Outcome {
    fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }
}
