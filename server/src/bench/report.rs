//! The result of a run.

use std::fmt;

use serde::Serialize;

use super::args::{Args, Workload};
use super::meter::Meter;

#[derive(Serialize)]
pub struct Report {
    workload: Workload,
    connections: usize,
    in_flight: usize,
    value_size: u32,
    operations: u64,
    seconds: f64,
    per_second: f64,
    latency_ms: Latency,
}

#[derive(Serialize)]
struct Latency {
    mean: f64,
    p50: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl Report {
    pub fn new(args: &Args, meter: &Meter) -> Self {
        const NANOS_PER_MS: f64 = 1e6;
        let latencies = meter.latencies();
        let quantile = |q| latencies.value_at_quantile(q) as f64 / NANOS_PER_MS;
        let seconds = meter.measured().as_secs_f64();
        Self {
            workload: args.workload,
            connections: args.connections.get(),
            in_flight: if args.workload.is_pipelined() { args.in_flight.get() } else { 1 },
            value_size: args.value_size,
            operations: latencies.len(),
            seconds,
            per_second: latencies.len() as f64 / seconds,
            latency_ms: Latency {
                mean: latencies.mean() / NANOS_PER_MS,
                p50: quantile(0.5),
                p99: quantile(0.99),
                p999: quantile(0.999),
                max: quantile(1.0),
            },
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { workload, connections, in_flight, operations, seconds, per_second, .. } = self;
        let Latency { mean, p50, p99, p999, max } = self.latency_ms;
        writeln!(f, "{workload:?}, {connections} connections, {in_flight} in flight on each")?;
        writeln!(f, "{per_second:.0} operations/s ({operations} in {seconds:.1} s, all checked)")?;
        write!(f, "latency in ms: mean {mean:.3}, p50 {p50:.3}, p99 {p99:.3}, ")?;
        write!(f, "p99.9 {p999:.3}, max {max:.3}")
    }
}
