//! One reconcile of an ensemble's `spec.backup`.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::controller::Action;

use super::Context;
use super::backup::list_backups;
use super::report::Report;
use crate::Error;
use crate::api::ZooEnsemble;
use crate::cluster::{Kind, labelled, parse};
use crate::names::label;
use crate::observe::now;
use crate::transfer::schedule::Schedule;

const POLL_MAX: Duration = Duration::from_secs(60);

pub async fn reconcile(object: Arc<DynamicObject>, context: Arc<Context>) -> Result<Action, Error> {
    let (cluster, namespace) = (&context.cluster, object.namespace().unwrap_or_default());
    let labels = Report { context: &context, object: &object }.labels();
    // The ensemble's own reconcile reports a spec that does not parse.
    let ensemble = parse::<ZooEnsemble>(&object).ok();
    let Some(schedule) = ensemble.as_ref().and_then(Schedule::of) else {
        context.metrics.backup_overdue.remove(&labels);
        return Ok(Action::await_change());
    };
    let own = labelled(label::SCHEDULED_FOR, schedule.id);
    let mut earlier = list_backups(&context, &namespace, &own).await?;
    // The name ends in the time of the interval. The creationTimestamp changes in a restore.
    earlier.sort_by_key(|backup| Reverse(backup.name_any()));

    let now = now();
    let is_overdue = schedule.is_overdue(&earlier, now);
    context.metrics.backup_overdue.get_or_create(&labels).set(is_overdue.into());
    if let Some(due) = schedule.due(&earlier, now) {
        cluster.create(due.kind, &due.object).await?;
    }
    for name in schedule.expired(&earlier).map(ResourceExt::name_any).collect::<Vec<_>>() {
        cluster.delete(Kind::ZooBackup, &namespace, &name).await?;
    }
    let until_next = Duration::from_secs(schedule.until_next(now).unsigned_abs());
    Ok(Action::requeue(until_next.min(POLL_MAX)))
}
