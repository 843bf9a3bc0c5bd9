//! One reconcile of one ensemble.
//!
//! The caches only tell whether there is anything to do. If there is, everything is read again
//! from the API server and decided afresh, so no write rests on the word of a cache.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::controller::Action;

use super::report::{Report, write_status};
use super::work::Work;
use super::{Context, POLL_AT_REST, POLL_WHILE_CHANGING, retention};
use crate::apply::{self, Writer};
use crate::cluster::{Kind, Source, parse};
use crate::names::Names;
use crate::observe::observe;
use crate::plan::{Reason, Step, View};
use crate::render::Blueprint;
use crate::transfer::bootstrap::Seeding;
use crate::{Error, status};

/// Writing objects outdates a snapshot, so it is taken again before the step. The last round goes
/// ahead regardless, lest something that keeps changing our objects should stall the ensemble.
const ROUNDS: [Round; 5] = [Round::Peek, Round::Write, Round::Write, Round::Write, Round::Last];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Round {
    Peek,
    Write,
    Last,
}

pub async fn reconcile(
    ensemble: Arc<DynamicObject>,
    context: Arc<Context>,
) -> Result<Action, Error> {
    let started = Instant::now();
    let names = context.names(&ensemble.namespace().unwrap_or_default(), &ensemble.name_any());
    let mut delay = None;
    for round in ROUNDS {
        delay = attempt(&context, &names, round).await?;
        if delay.is_some() {
            break;
        }
    }
    context.metrics.reconcile_duration.observe(started.elapsed().as_secs_f64());
    Ok(Action::requeue(delay.unwrap_or(POLL_WHILE_CHANGING)))
}

/// Returns the time until the next reconcile, or `None` to go another round.
async fn attempt(
    context: &Context,
    names: &Names,
    round: Round,
) -> Result<Option<Duration>, Error> {
    let source = if round == Round::Peek { Source::Cache } else { Source::Live };
    let cluster = &context.cluster;
    let object = cluster.get(source, Kind::ZooEnsemble, &names.namespace, &names.ensemble).await?;
    let Some(object) = object.filter(|object| object.metadata.deletion_timestamp.is_none()) else {
        return Ok(Some(POLL_AT_REST));
    };
    let report = Report { context, object: &object };
    for release in retention::due(cluster, &object, names).await? {
        if round == Round::Peek {
            return Ok(None);
        }
        if let Err(error) = release.perform(cluster, &names.namespace).await {
            return halt(&report, round, Reason::WriteFailed, Error::from(error)).await;
        }
    }
    let ensemble = match parse(&object) {
        Ok(ensemble) => ensemble,
        Err(error) => return halt(&report, round, Reason::InvalidSpec, error).await,
    };
    let snapshot = match observe(cluster, source, ensemble, names.clone()).await {
        Ok(snapshot) => snapshot,
        Err(error) => return halt(&report, round, Reason::ReconcileFailed, error).await,
    };
    let blueprint =
        match Blueprint::new(&snapshot.ensemble, names, &snapshot.inventory, &context.options) {
            Ok(blueprint) => blueprint,
            Err(error) => return halt(&report, round, Reason::InvalidSpec, error).await,
        };
    let goal = blueprint.goal();
    let view = View::new(&goal, &snapshot.observed);
    if let Some(seeding) = Seeding::due(cluster, &blueprint, &view) {
        if round == Round::Peek {
            return Ok(None);
        }
        let failure = |error: Error| Some(Step::wait(Reason::WriteFailed, error.to_string()));
        if let Some(step) = seeding.advance().await.unwrap_or_else(failure) {
            let status = status::of_ensemble(&snapshot.ensemble, &view, &step);
            report.measure(&status);
            report.publish(&status, &step).await?;
            return Ok(Some(poll_after(&step)));
        }
    }
    let ledger = context.ledger(&report.labels());
    let work = match Work::new(&snapshot, &blueprint, &view, &ledger) {
        Ok(work) => work,
        Err(error) => return halt(&report, round, Reason::ReconcileFailed, error).await,
    };
    if round == Round::Peek {
        report.measure(&work.status(&work.step));
        return Ok(work.is_done().then(|| poll_after(&work.step)));
    }

    ledger.forget_all_but(&snapshot.inventory);
    let writer = Writer { cluster, snapshot: &snapshot, ledger: &ledger };
    let mut synced = work.sync(&writer).await;
    if synced.has_written && round != Round::Last {
        return Ok(None);
    }
    let mut outcome = Ok(());
    if let Some(action) = &work.step.action {
        outcome = writer.perform(action, &blueprint, &view).await;
    }
    let has_acted = work.step.action.is_some() && outcome.is_ok();
    let step = match outcome.err().or(synced.failure.take()) {
        Some(error) => hindered(context, &work.step, &error),
        None => work.step.clone(),
    };

    let is_news = report.publish(&work.status(&step), &step).await?;
    for (account, status) in work.user_statuses(&synced).collect::<Vec<_>>() {
        write_status(context, Kind::ZooUser, &account.user.metadata, &status).await?;
    }
    Ok(Some(if has_acted && is_news { Duration::ZERO } else { poll_after(&step) }))
}

/// The step as users see it when a write has failed.
fn hindered(context: &Context, step: &Step, error: &apply::Error) -> Step {
    if error.is_passing() && step.reason != Reason::Ready {
        return Step::wait(step.reason, format!("{}: {error}", step.message));
    }
    context.metrics.reconcile_failures.inc();
    Step::wait(Reason::WriteFailed, error.to_string())
}

/// Ends a reconcile that can go no further, and says why in the `Ready` condition.
async fn halt(
    report: &Report<'_>,
    round: Round,
    reason: Reason,
    why: impl ToString,
) -> Result<Option<Duration>, Error> {
    let step = Step::wait(reason, why.to_string());
    let status = status::of_halted(report.previous(), report.object.metadata.generation, &step);
    if round == Round::Peek && status != report.previous() {
        return Ok(None);
    }
    if reason != Reason::InvalidSpec {
        report.context.metrics.reconcile_failures.inc();
    }
    report.measure(&status);
    report.publish(&status, &step).await?;
    Ok(Some(POLL_AT_REST))
}

fn poll_after(step: &Step) -> Duration {
    match step.reason {
        Reason::Ready
        | Reason::Paused
        | Reason::InvalidSpec
        | Reason::WriteFailed
        | Reason::BootstrapIgnored
        | Reason::BootstrapFailed => POLL_AT_REST,
        _ => POLL_WHILE_CHANGING,
    }
}
