//! What to measure, and for how long.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{ValueEnum, value_parser};
use serde::Serialize;

use crate::target::Target;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_enum, default_value_t = Workload::Get)]
    pub workload: Workload,

    /// Spread evenly over the servers
    #[arg(long, default_value = "30")]
    pub connections: NonZeroUsize,

    /// Requests in flight on each connection; 1 is a blocking client
    #[arg(long, default_value = "64")]
    pub in_flight: NonZeroUsize,

    /// Seconds to measure for
    #[arg(long, default_value = "10", value_parser = seconds)]
    pub duration: Duration,

    /// Seconds of load before measuring starts
    #[arg(long, default_value = "2", value_parser = seconds)]
    pub warm_up: Duration,

    /// Send this many requests a second in all, and measure from when each was due
    #[arg(long)]
    pub rate: Option<NonZeroU32>,

    /// Znodes to create first, in directories of 1,000
    #[arg(long, default_value_t = 20_000, value_parser = value_parser!(u32).range(1..=100_000_000))]
    pub keys: u32,

    /// Bytes in each value
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(4..=64 << 20))]
    pub value_size: u32,

    /// Names in each key's path
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(3..=1000))]
    pub depth: u16,

    /// Leave the znodes behind. They are all under a new /zabra-bench-N
    #[arg(long)]
    pub keep: bool,

    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub target: Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// getData of a random key
    Get,
    /// 90% getData, 10% setData
    Mixed,
    /// setData of a random key
    Set,
    /// Sequential create, all under one parent
    Create,
    /// multi of five setData
    Multi,
    /// getChildren of a directory of 1,000
    Children,
    /// Connect, open a session and close it
    Sessions,
    /// One change, until every connection's one-shot watch has fired
    Watch,
    /// One change, until every connection's recursive watch has fired
    RecursiveWatch,
    /// Take and release a lock for which every connection competes
    Lock,
}

impl Workload {
    /// Whether each operation is one request, so that several can be in flight.
    pub fn is_pipelined(self) -> bool {
        !matches!(self, Self::Sessions | Self::Watch | Self::RecursiveWatch | Self::Lock)
    }
}

impl Args {
    pub(super) fn validate(&self) -> Result<()> {
        ensure!(!self.duration.is_zero(), "--duration must be more than zero");
        if let Some(rate) = self.rate {
            ensure!(self.workload.is_pipelined(), "this workload cannot be paced with --rate");
            ensure!(
                rate.get() as usize >= self.connections.get(),
                "--rate must be at least --connections, or idle sessions would expire"
            );
        }
        Ok(())
    }
}

fn seconds(text: &str) -> Result<Duration> {
    const WEEK: f64 = 7.0 * 24.0 * 3600.0;
    let seconds = text.parse()?;
    ensure!((0.0..=WEEK).contains(&seconds), "must be between zero and a week");
    Ok(Duration::from_secs_f64(seconds))
}
