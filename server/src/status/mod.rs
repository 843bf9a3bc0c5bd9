//! `zabra status`: each member's state, and what that means for the ensemble.

mod health;
pub mod probe;
pub mod roster;
mod survey;

use anyhow::{Result, ensure};
use serde_json::json;

pub use self::health::Health;
pub use self::probe::{Mode, Report};
pub use self::survey::{Row, Survey, Surveyor, transactions_between};
use crate::shell::{self, Exit, Output};
use crate::target::Target;

#[derive(clap::Args)]
pub struct Args {
    /// Print the result as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<()> {
    let mut surveyor = Surveyor::new(args.target.load()?);
    let survey = shell::runtime()?.block_on(async {
        let survey = surveyor.survey().await;
        surveyor.close().await;
        survey
    });
    let health = survey.health();
    let json = || {
        json!({
            "members": survey.rows,
            "voters": survey.voters,
            "cluster_version": survey.find_cluster_version(),
            "has_quorum": health.has_quorum(),
            "tolerated_failures": health.tolerated_failures(),
            "notes": survey.notes().collect::<Vec<_>>(),
        })
    };
    let summary = [String::new(), health.to_string()].into_iter();
    let summary = summary.chain(survey.describe_cluster_version()).chain(survey.notes());
    Output { json: args.json, text: true }
        .print(json, table(&survey).into_iter().chain(summary))?;

    ensure!(health.has_quorum() == Some(true), Exit::Unavailable);
    ensure!(survey.is_whole(), Exit::Degraded);
    Ok(())
}

fn table(survey: &Survey) -> Vec<String> {
    let mut rows = vec![Row::HEADINGS.map(str::to_owned)];
    rows.extend(survey.rows.iter().map(Row::cells));
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let line = |row: &[String; Row::HEADINGS.len()]| {
        let cells = row.iter().enumerate().map(|(n, cell)| format!("{cell:0$}  ", width(n)));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
