//! What most tests need.

use std::process::Stdio;
use std::time::Duration;

pub use anyhow::{Context, Result, ensure};
use tokio::process::Command;
pub use zabra_client::wire::CreateMode::*;
pub use zabra_client::wire::{ANY_VERSION, ErrorCode, EventType};
pub use zabra_client::{Client, Event, Events, Options, Session};
pub use zabra_e2e::loopback::{Ensemble, Member, PATIENCE, Server, Spec, eventually, within};

pub fn standalone() -> Spec {
    Spec::new(Server::Zabra, 1)
}

pub fn three_members() -> Spec {
    Spec::new(Server::Zabra, 3)
}

pub fn options(session: Session) -> Options {
    Options { session, patience: PATIENCE, tls: None }
}

/// A session that starts on `first` and may move to `second`.
pub async fn connect_either(first: &Member, second: &Member) -> Result<(Client, Events)> {
    let hosts = format!("{},{}", first.host(), second.host());
    let (client, events) = options(Session::new(Duration::from_secs(30))).connect(&hosts).await?;
    ensure!(client.host() == first.host(), "member {} did not take the session", first.id);
    Ok((client, events))
}

pub fn watch(kind: EventType, path: &str) -> Event {
    Event::Watch { kind, path: path.to_owned() }
}

pub async fn next_event(events: &mut Events) -> Result<Event> {
    within("an event", events.recv()).await?.context("the session has ended")
}

/// The events that have arrived.
pub fn drain(events: &mut Events) -> Vec<Event> {
    std::iter::from_fn(|| events.try_recv().ok()).collect()
}

/// Whether `path` exists, by a read that cannot be stale.
pub async fn exists(client: &Client, path: &str) -> Result<bool> {
    client.sync(path).await?;
    Ok(client.exists(path).await?.is_some())
}

pub async fn disappearance(client: &Client, path: &str) -> Result<()> {
    let what = format!("{path} to disappear");
    eventually(&what, async || {
        ensure!(!exists(client, path).await?, "it exists");
        Ok(())
    })
    .await
}

/// Runs a program to its end. Returns whether it succeeded, and all that it printed.
pub async fn attempt(command: &mut Command) -> Result<(bool, String)> {
    let name = command.as_std().get_program().display().to_string();
    let output = within(&name, command.stdin(Stdio::null()).kill_on_drop(true).output()).await?;
    let output = output.with_context(|| format!("cannot run {name}; see e2e/install-tools"))?;
    let printed = String::from_utf8_lossy_owned([output.stdout, output.stderr].concat());
    Ok((output.status.success(), printed))
}

/// Runs a program that must succeed, and returns all that it printed.
pub async fn run(command: &mut Command) -> Result<String> {
    let (succeeded, printed) = attempt(command).await?;
    ensure!(succeeded, "{:?} failed:\n{printed}", command.as_std());
    Ok(printed)
}
