//! `zabra bench`: loads any ZooKeeper-compatible server, and checks what it answers.
//!
//! The generator often shares its cores with the servers, so it runs on one thread, allocates
//! nothing per request, and makes one write and one read of the clock per batch of replies.

mod args;
mod fixture;
mod meter;
mod pace;
mod pipeline;
mod recipes;
mod report;
mod traffic;

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use tokio::task::{JoinSet, LocalSet};

pub use self::args::Args;
use self::args::Workload;
use self::fixture::Fixture;
use self::report::Report;

pub fn run(args: Args) -> Result<()> {
    args.validate()?;
    let json = args.json;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let report = LocalSet::new().block_on(&runtime, bench(args))?;
    if json {
        println!("{}", serde_json::to_string(&report)?);
    } else {
        println!("{report}");
    }
    Ok(())
}

async fn bench(args: Args) -> Result<Report> {
    let fixture = Rc::new(Fixture::claim(args).await?);
    let report = tokio::select! {
        report = measure(&fixture) => report,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    let released = fixture.release().await;
    let released = released.with_context(|| format!("cannot remove {}", fixture.root()));
    match (report, released) {
        (Err(error), Err(leftover)) => bail!("{error:#}; {leftover:#}"),
        (report, released) => released.and(report),
    }
}

async fn measure(fixture: &Rc<Fixture>) -> Result<Report> {
    fixture.populate().await.context("cannot create the keys")?;
    let meter = match fixture.args.workload {
        Workload::Sessions => recipes::sessions(fixture).await?,
        Workload::Watch => recipes::watch(fixture, false).await?,
        Workload::RecursiveWatch => recipes::watch(fixture, true).await?,
        Workload::Lock => recipes::lock(fixture).await?,
        _ => pipeline::run(fixture).await?,
    };
    Ok(Report::new(&fixture.args, &meter))
}

/// Runs each job as a task of its own, until all have ended or one has failed.
async fn join_all<T: 'static>(
    jobs: impl IntoIterator<Item = impl Future<Output = Result<T>> + 'static>,
) -> Result<Vec<T>> {
    let mut tasks = JoinSet::new();
    for job in jobs {
        tasks.spawn_local(job);
    }
    let mut results = Vec::new();
    while let Some(result) = tasks.join_next().await {
        results.push(result??);
    }
    Ok(results)
}
