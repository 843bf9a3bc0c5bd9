//! The results, as Markdown.

use std::collections::HashMap;
use std::{fmt, fs, thread};

use zabra_e2e::loopback::Server;

use crate::Args;
use crate::chart::{Bar, Chart};
use crate::rows::{self, Row};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    PerSecond,
    Milliseconds,
    Seconds,
    Megabytes,
}

impl Unit {
    pub fn format(self, figure: f64) -> String {
        let suffix = match self {
            Self::PerSecond => "/s",
            Self::Milliseconds => " ms",
            Self::Seconds => " s",
            Self::Megabytes => " MB",
        };
        significant(figure, 3) + suffix
    }

    /// How many times better `ours` is.
    fn gain(self, apache: f64, ours: f64) -> f64 {
        if self == Self::PerSecond { ours / apache } else { apache / ours }
    }
}

pub struct Table<'a> {
    args: &'a Args,
    pub paced_rate: Option<u32>,
    apache_version: String,
    figures: HashMap<(Server, &'static str), f64>,
}

impl<'a> Table<'a> {
    pub fn new(args: &'a Args) -> Self {
        Self { args, paced_rate: None, apache_version: String::new(), figures: HashMap::new() }
    }

    pub fn record(&mut self, server: Server, version: &str, row: &Row, figure: f64) {
        if server == Server::Apache {
            self.apache_version = format!(" {version}");
        }
        self.figures.insert((server, row.name), figure);
    }

    pub fn chart(&self) -> Chart {
        let bar = |row: &Row| {
            self.gain(row).map(|gain| Bar { label: row.label, gain, caption: ratio(gain) })
        };
        Chart(rows::select(&self.args.rows).filter_map(bar).collect())
    }

    fn figure(&self, server: Server, row: &Row) -> Option<f64> {
        self.figures.get(&(server, row.name)).copied()
    }

    fn gain(&self, row: &Row) -> Option<f64> {
        let (apache, ours) = (self.figure(Server::Apache, row)?, self.figure(Server::Zabra, row)?);
        Some(row.measure.unit().gain(apache, ours))
    }

    fn write_conditions(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Args { voters, observers, duration, warm_up, znodes, slow_fsync, .. } = *self.args;
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        write!(f, "{voters} voters, {observers} observers and the load on {cores} cores")?;
        if let Some((_, model)) = model {
            write!(f, " ({model})")?;
        }
        write!(f, ". {warm_up} s of warm-up, then {duration} s a row.")?;
        write!(f, " The large tree has {} znodes.", thousands(znodes.into()))?;
        if let Some(rate) = self.paced_rate {
            write!(f, " The pace is {}.", Unit::PerSecond.format(rate.into()))?;
        }
        if self.args.tls {
            write!(f, " Clients and peers use TLS.")?;
        }
        if let Some(microseconds) = slow_fsync {
            write!(f, " Each fsync is delayed by {microseconds} µs.")?;
        }
        Ok(())
    }
}

impl fmt::Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Work | Apache{} | Zabra | Better by |", self.apache_version)?;
        writeln!(f, "|---|--:|--:|--:|")?;
        for row in rows::select(&self.args.rows) {
            let [apache, ours] = [Server::Apache, Server::Zabra].map(|server| {
                self.figure(server, row).map(|figure| row.measure.unit().format(figure))
            });
            let cells = [apache, ours, self.gain(row).map(ratio)].map(Option::unwrap_or_default);
            writeln!(f, "| {} | {} |", row.label, cells.join(" | "))?;
        }
        writeln!(f)?;
        self.write_conditions(f)
    }
}

fn ratio(gain: f64) -> String {
    significant(gain, 2) + "x"
}

/// Rounded, since runs differ by more than the digits that are dropped.
fn significant(figure: f64, digits: i32) -> String {
    let magnitude = if figure.is_normal() { figure.log10().floor() as i32 } else { 0 };
    match usize::try_from(digits - 1 - magnitude) {
        Ok(decimals) => format!("{figure:.decimals$}"),
        Err(_) => {
            let step = 10f64.powi(magnitude + 1 - digits);
            thousands(((figure / step).round() * step) as u64)
        }
    }
}

fn thousands(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        rest => format!("{},{:03}", thousands(rest), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        let formatted = [1_468_912.0, 1_004.9, 230.4, 0.27449, 0.0].map(|n| significant(n, 3));
        assert_eq!(formatted, ["1,470,000", "1,000", "230", "0.274", "0.00"]);
    }
}
