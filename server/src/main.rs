use std::process::ExitCode;

use clap::Parser;
use zabra::cli::Cli;
use zabra::shell::{Exit, program_arguments};

fn main() -> ExitCode {
    match Cli::parse_from(program_arguments()).run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => Exit::report(&error),
    }
}
