//! Workloads in which one operation takes several steps.

use std::cell::Cell;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use zabra_client::{Client, Event, Events};
use zabra_wire::{ANY_VERSION, AddWatchMode, CreateMode, ErrorCode, EventType, Request, path};

use super::fixture::{Fixture, call};
use super::join_all;
use super::meter::Meter;

pub async fn sessions(fixture: &Rc<Fixture>) -> Result<Rc<Meter>> {
    let meter = Rc::new(Meter::start(&fixture.args));
    let jobs = (0..fixture.args.connections.get()).map(|index| {
        let (fixture, meter) = (fixture.clone(), meter.clone());
        async move {
            repeat(&meter, async || {
                call(&mut fixture.connection(index).await?, &Request::CloseSession).await
            })
            .await
        }
    });
    meter.supervise(join_all(jobs)).await?;
    Ok(meter)
}

/// Times a write until the last watcher has heard of it. One-shot watches are set again between
/// operations, outside their latency.
pub async fn watch(fixture: &Fixture, recursive: bool) -> Result<Rc<Meter>> {
    let mut watchers = open_all(fixture).await?;
    let (key, value) = (fixture.key_path(0), fixture.value(0));
    if recursive {
        let mode = AddWatchMode::PersistentRecursive;
        on_all(&watchers, |client| client.add_watch(fixture.root(), mode)).await?;
    }
    let meter = Meter::start(&fixture.args);
    let load = async {
        while meter.is_open(meter.now()) {
            if !recursive {
                on_all(&watchers, |client| client.watch_exists(key)).await?;
            }
            let began = meter.now();
            watchers[0].0.set_data(key, &value, ANY_VERSION).await?;
            for (_, events) in &mut watchers {
                expect_event(events, EventType::DataChanged, key).await?;
            }
            meter.record(began, meter.now());
        }
        on_all(&watchers, Client::close).await
    };
    meter.supervise(load).await?;
    Ok(Rc::new(meter))
}

/// The usual lock recipe: queue with a sequential node, and watch the one ahead.
pub async fn lock(fixture: &Rc<Fixture>) -> Result<Rc<Meter>> {
    let contenders = open_all(fixture).await?;
    let meter = Rc::new(Meter::start(&fixture.args));
    let last_holder = Rc::new(Cell::new(0));
    let jobs = contenders.into_iter().map(|(client, mut events)| {
        let (fixture, meter, last_holder) = (fixture.clone(), meter.clone(), last_holder.clone());
        async move {
            let prefix = fixture.queue_prefix();
            repeat(&meter, async || {
                let (own, stat) =
                    client.create(&prefix, b"", CreateMode::EphemeralSequential).await?;
                wait_for_turn(&client, &mut events, &own).await?;
                ensure!(last_holder.replace(stat.czxid) < stat.czxid, "{own} was overtaken");
                Ok(client.delete(&own, ANY_VERSION).await?)
            })
            .await?;
            Ok(client.close().await?)
        }
    });
    meter.supervise(join_all(jobs)).await?;
    Ok(meter)
}

async fn wait_for_turn(client: &Client, events: &mut Events, own: &str) -> Result<()> {
    let (queue, name) = path::split(own).context("the server returned a relative path")?;
    loop {
        let (names, _) = client.get_children(queue).await?;
        let Some(ahead) = names.iter().rfind(|other| other.as_str() < name) else { return Ok(()) };
        let ahead = path::join(queue, ahead);
        match client.watch_data(&ahead).await {
            Ok(_) => expect_event(events, EventType::Deleted, &ahead).await?,
            Err(ErrorCode::NoNode) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

async fn repeat(meter: &Meter, mut operation: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    loop {
        let began = meter.now();
        if !meter.is_open(began) {
            return Ok(());
        }
        operation().await?;
        meter.record(began, meter.now());
    }
}

async fn open_all(fixture: &Fixture) -> Result<Vec<(Client, Events)>> {
    let mut clients = Vec::new();
    for index in 0..fixture.args.connections.get() {
        clients.push(fixture.client(index).await?);
    }
    Ok(clients)
}

/// Makes a call on every client at once.
async fn on_all<T>(
    clients: &[(Client, Events)],
    make: impl Fn(&Client) -> zabra_client::Call<T>,
) -> Result<()> {
    for call in clients.iter().map(|(client, _)| make(client)).collect::<Vec<_>>() {
        call.await?;
    }
    Ok(())
}

async fn expect_event(events: &mut Events, expected: EventType, node: &str) -> Result<()> {
    match events.recv().await {
        Some(Event::Watch { kind, path }) if kind == expected && path == node => Ok(()),
        other => bail!("waited for {expected:?} of {node}, and got {other:?}"),
    }
}
