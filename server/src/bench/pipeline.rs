//! Keeps each connection's window of requests full.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use zabra_client::Connection;
use zabra_wire::{Request, path};

use super::fixture::{Fixture, call};
use super::join_all;
use super::meter::{Meter, Nanos};
use super::pace::Pace;
use super::traffic::{Sent, Traffic, Writes};

struct InFlight {
    xid: i32,
    began: Nanos,
    sent: Sent,
}

pub async fn run(fixture: &Rc<Fixture>) -> Result<Rc<Meter>> {
    let args = &fixture.args;
    let mut connections = Vec::new();
    for index in 0..args.connections.get() {
        let mut connection = fixture.connection(index).await?;
        call(&mut connection, &Request::Sync { path: path::ROOT }).await?;
        connections.push(connection);
    }
    let meter = Rc::new(Meter::start(args));
    let count = connections.len() as u64;
    let mut paces = args.rate.map(|rate| Pace::share(meter.started_at(), rate, count));
    let jobs = connections.into_iter().zip(0..).map(|(connection, seed)| {
        let (fixture, meter) = (fixture.clone(), meter.clone());
        let pace = paces.as_mut().and_then(Iterator::next);
        async move { drive(connection, &fixture, seed, &meter, pace).await }
    });
    let acknowledged = meter.supervise(join_all(jobs)).await?.into_iter().sum();
    fixture.audit(acknowledged).await?;
    Ok(meter)
}

async fn drive(
    mut connection: Connection,
    fixture: &Fixture,
    seed: u64,
    meter: &Meter,
    mut pace: Option<Pace>,
) -> Result<Writes> {
    let mut traffic = Traffic::new(fixture, seed);
    let mut window = VecDeque::new();
    let (mut xid, mut last_zxid) = (0, 0);
    let next_due = |pace: &Option<Pace>, now| pace.as_ref().map_or(now, Pace::due);
    loop {
        let now = meter.now();
        while let Some(reply) = connection.try_receive()? {
            let InFlight { xid, began, sent } = window.pop_front().context("an unasked reply")?;
            let header = reply.header;
            ensure!(header.xid == xid, "got reply {} when {xid} was due", header.xid);
            ensure!(
                header.zxid >= last_zxid,
                "zxid went from {last_zxid:#x} to {:#x}",
                header.zxid
            );
            last_zxid = header.zxid;
            let checked = match header.error {
                None => traffic.check(sent, reply.body),
                Some(error) => Err(error.into()),
            };
            checked.with_context(|| format!("{:?} of key {}", sent.opcode, sent.key))?;
            meter.record(began, now);
        }
        while window.len() < fixture.args.in_flight.get() {
            let began = next_due(&pace, now);
            if began > now || !meter.is_open(began) {
                break;
            }
            xid = xid % i32::MAX + 1;
            window.push_back(InFlight { xid, began, sent: traffic.send(&mut connection, xid) });
            pace.iter_mut().for_each(Pace::advance);
        }
        if window.is_empty() && !meter.is_open(next_due(&pace, now)) {
            call(&mut connection, &Request::CloseSession).await?;
            return Ok(traffic.acknowledged);
        }
        match &mut pace {
            None => connection.exchange().await?,
            Some(pace) => tokio::select! {
                biased;
                received = connection.exchange() => received?,
                () = pace.tick() => {}
            },
        }
    }
}
