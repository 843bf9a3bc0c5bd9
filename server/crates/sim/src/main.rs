//! Runs seeds of the simulation.

use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tracing::Level;
use zabra_sim::Coverage;

const SEEDS_PER_PROGRESS_LINE: u64 = 1000;

/// Simulates Zabra ensembles under faults, and checks their invariants.
#[derive(Parser)]
struct Args {
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many seeds to run.
    #[arg(long, default_value_t = 1)]
    count: u64,
    /// Print events: info, debug (with faults) or trace (with every message).
    #[arg(long, value_name = "LEVEL")]
    trace: Option<Level>,
    /// Print how many runs reached each mark. Exemptions from liveness checks are always printed.
    #[arg(long)]
    coverage: bool,
    /// Carry on after a failure.
    #[arg(long)]
    keep_going: bool,
}

fn main() -> ExitCode {
    let args = Args::parse();
    if args.trace.is_none() {
        // The failure is printed below, with its seed.
        std::panic::set_hook(Box::new(|_| {}));
    }
    let (mut passed, mut failed) = (0, 0);
    let (mut simulated, mut coverage) = (Duration::ZERO, Coverage::new());
    zabra_sim::run_all(args.from..args.from.saturating_add(args.count), args.trace, |outcome| {
        match outcome {
            Ok(report) => {
                passed += 1;
                simulated += report.simulated;
                report
                    .coverage
                    .into_keys()
                    .for_each(|mark| *coverage.entry(mark).or_default() += 1);
            }
            Err(failure) => {
                println!("{failure}");
                failed += 1;
                if !args.keep_going {
                    return ControlFlow::Break(());
                }
            }
        }
        if (passed + failed) % SEEDS_PER_PROGRESS_LINE == 0 {
            eprintln!("{passed} seeds have passed, and {failed} failed");
        }
        ControlFlow::Continue(())
    });
    for (mark, run_count) in coverage {
        if args.coverage || mark.starts_with("exemption/") {
            println!("{run_count:10} {mark}");
        }
    }
    let hours = simulated.as_secs_f64() / 3600.0;
    println!("{passed} seeds passed in {hours:.1} simulated hours, and {failed} failed");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
