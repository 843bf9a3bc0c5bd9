//! `make bench`: measures three members of Apache ZooKeeper, then three of ours, and prints the
//! comparison as Markdown. docs/performance.md describes the method.

mod chart;
mod failover;
mod rig;
mod rows;
mod table;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use zabra_e2e::loopback::{Member, Server};

use crate::rig::Rig;
use crate::rows::{Measure, Row};
use crate::table::Table;

/// Compare Zabra with Apache ZooKeeper on this machine.
#[derive(Parser)]
struct Args {
    /// The rows to measure, or the groups `core` and `wide`
    #[arg(long, value_delimiter = ',', default_value = "core")]
    #[arg(value_parser = PossibleValuesParser::new(rows::names()))]
    rows: Vec<String>,

    /// Measure one server alone
    #[arg(long)]
    only: Option<Server>,

    /// Seconds for which each row is measured
    #[arg(long, default_value_t = 10.0)]
    duration: f64,

    /// Seconds of mixed load on a new ensemble. Each row then adds a tenth of this, of its own load
    #[arg(long, default_value_t = 30.0)]
    warm_up: f64,

    /// Requests a second in the paced row [default: half of the first server's mixed throughput]
    #[arg(long)]
    paced_rate: Option<u32>,

    /// Znodes in the rows for memory and restart
    #[arg(long, default_value_t = 1_000_000)]
    znodes: u32,

    /// Leaders to stop in each failover row, which reports the median
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    failovers: u8,

    /// Voters in the ensemble
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(3..=7))]
    voters: u64,

    /// Observers in the ensemble
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u64).range(..=4))]
    observers: u64,

    /// Use TLS between the members, and for the load
    #[arg(long)]
    tls: bool,

    /// Add this many microseconds to every fsync of both servers
    #[arg(long, value_name = "MICROSECONDS")]
    slow_fsync: Option<u32>,

    /// Also draw the comparison in this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    let mut table = Table::new(&args);
    // Dropping the measurement stops the servers and deletes their files.
    let outcome = tokio::select! {
        outcome = compare(&args, &mut table) => outcome,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    println!("{table}");
    if let Some(file) = &args.chart {
        std::fs::write(file, table.chart().to_string()).context("cannot write the chart")?;
    }
    outcome
}

async fn compare(args: &Args, table: &mut Table<'_>) -> Result<()> {
    let mut paced_rate = args.paced_rate;
    for server in args.only.map_or(vec![Server::Apache, Server::Zabra], |only| vec![only]) {
        let mut rig = Rig::new(server, args);
        for row in rows::select(&args.rows) {
            let measured = measure(&mut rig, row, &mut paced_rate).await;
            let figure = measured.with_context(|| format!("{server:?}, row {}", row.name))?;
            eprintln!("{server:?} {}: {}", row.name, row.measure.unit().format(figure));
            table.record(server, rig.version(), row, figure);
        }
        rig.clear();
    }
    table.paced_rate = paced_rate;
    Ok(())
}

async fn measure(rig: &mut Rig<'_>, row: &Row, paced_rate: &mut Option<u32>) -> Result<f64> {
    Ok(match row.measure {
        Measure::Throughput(load) => rig.load(load).await?.per_second,
        Measure::Java(load) => rig.load_from_java(load).await?,
        Measure::Latency(load) => rig.load(load).await?.latency_ms.mean,
        Measure::Growth(load) => rig.grow(load).await?.per_second,
        Measure::PacedTail(stage) => {
            let load = "--workload mixed";
            let rate = match *paced_rate {
                Some(rate) => rate,
                None => *paced_rate.insert(rig.load(load).await?.per_second as u32 / 2),
            };
            rig.load_at(stage, &format!("{load} --rate {rate}")).await?.latency_ms.p999
        }
        Measure::Memory => rig.resident_megabytes().await?,
        Measure::Restart => rig.restart(Member::kill, 0).await?.as_secs_f64(),
        Measure::CatchUp(missed) => rig.restart(Member::kill, missed).await?.as_secs_f64(),
        Measure::Rejoin => rig.restart(Member::wipe, 0).await?.as_secs_f64(),
        Measure::Failover(signal) => rig.failover(signal).await?.as_secs_f64(),
    })
}
