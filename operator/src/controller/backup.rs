//! One reconcile of a ZooBackup.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::core::Selector;
use kube::runtime::controller::Action;
use serde_json::json;
use zabra_admin::BackupReport;

use super::report::write_status;
use super::{Context, POLL_AT_REST};
use crate::Error;
use crate::api::{ZooBackup, ZooBackupStatus};
use crate::cluster::{Kind, Source, parse};
use crate::names::{annotation, label};
use crate::observe::{now, observe};
use crate::plan::View;
use crate::render::Blueprint;
use crate::transfer::backup::{self, JobOptions, Phase};
use crate::transfer::record::{self, SavedState};
use crate::transfer::{Outcome, pruning};

const POLL_WHILE_RUNNING: Duration = Duration::from_secs(1);

pub async fn reconcile(object: Arc<DynamicObject>, context: Arc<Context>) -> Result<Action, Error> {
    let (cluster, namespace) = (&context.cluster, object.namespace().unwrap_or_default());
    if !record::needs_reconcile(&parse(&object)?) {
        return Ok(Action::await_change());
    }
    let live = cluster.get(Source::Live, Kind::ZooBackup, &namespace, &object.name_any()).await?;
    let live: Option<ZooBackup> = live.as_deref().map(parse).transpose()?;
    let Some(mut backup) = live.filter(record::needs_reconcile) else {
        return Ok(Action::await_change());
    };

    let status = match record::get_final_status(&backup) {
        Some(status) => status,
        None => advance_job(&context, &mut backup).await?,
    };
    let previous = backup.status.replace(status);
    // Saved before the status, so that no finished ZooBackup is without the annotation.
    let state = SavedState::capture(&backup);
    save_state(&context, &mut backup, &state).await?;
    let phase = Phase::of(&backup);
    if backup.status != previous {
        if phase.is_final() {
            cluster.delete(Kind::Secret, &namespace, &backup::job_name(&backup)).await?;
        }
        tracing::info!(namespace, backup = backup.name_any(), ?phase, "a backup's status changed");
        write_status(&context, Kind::ZooBackup, &backup.metadata, &backup.status).await?;
    }
    Ok(Action::requeue(if phase == Phase::Running { POLL_WHILE_RUNNING } else { POLL_AT_REST }))
}

/// The ZooBackups in `namespace` that match `selector`, without those that do not parse.
pub(super) async fn list_backups(
    context: &Context,
    namespace: &str,
    selector: &Selector,
) -> Result<Vec<ZooBackup>, Error> {
    let all =
        context.cluster.list(Source::Live, Kind::ZooBackup, Some(namespace), selector).await?;
    Ok(all.iter().filter_map(|backup| parse(backup).ok()).collect())
}

/// Starts the Job of `backup` or reads its outcome, and returns the resulting status.
async fn advance_job(context: &Context, backup: &mut ZooBackup) -> Result<ZooBackupStatus, Error> {
    let namespace = backup.namespace().unwrap_or_default();
    let outcome = Outcome::of(&context.cluster, &namespace, &backup::job_name(backup)).await?;
    let (outcome, mut waiting) = (outcome.parsed(), String::new());
    match &outcome {
        Outcome::Absent => {
            waiting = start(context, backup).await.unwrap_or_else(|error| error.to_string());
        }
        Outcome::Succeeded(report) => update_pruned_backups(context, backup, report).await?,
        Outcome::Running(_) | Outcome::Failed(_) => {}
    }
    Ok(backup::status(backup, outcome, &waiting))
}

/// Creates the Job if the ensemble can give a backup, and says what is awaited.
async fn start(context: &Context, backup: &mut ZooBackup) -> Result<String, Error> {
    let cluster = &context.cluster;
    let names = context.names(&backup.namespace().unwrap_or_default(), &backup.spec.ensemble);
    let object = cluster.get(Source::Live, Kind::ZooEnsemble, &names.namespace, &names.ensemble);
    let Some(object) = object.await? else {
        return Ok("spec.ensemble names no ensemble in this namespace".to_owned());
    };
    let all = list_backups(context, &names.namespace, &Selector::default()).await?;
    if let Some(predecessor) = pruning::find_predecessor(backup, &all) {
        return Ok(format!("waiting for ZooBackup {} to finish", predecessor.name_any()));
    }
    let snapshot = observe(cluster, Source::Live, parse(&object)?, names.clone()).await?;
    let blueprint =
        Blueprint::new(&snapshot.ensemble, &names, &snapshot.inventory, &context.options);
    let Ok(blueprint) = blueprint else { return Ok("the ensemble's spec is invalid".to_owned()) };
    let goal = blueprint.goal();
    let view = View::new(&goal, &snapshot.observed);
    let (Some(leader), Some(authorities)) = (view.leader, &snapshot.authorities) else {
        return Ok("waiting for the ensemble to have a leader".to_owned());
    };
    let versions = view.voters().filter_map(|seat| Some(seat.report?.supported_version));
    let version = versions.min().unwrap_or(leader.status.supported_version);
    let ensemble_id = leader.membership.ensemble;
    let options = JobOptions::new(backup, &all, &snapshot.ensemble, ensemble_id, version, now());
    let state = SavedState { keep_count: options.keep_count, ..SavedState::capture(backup) };
    save_state(context, backup, &state).await?;

    // A Secret may be left from a Job that ended unseen, and its certificate may have expired.
    cluster.delete(Kind::Secret, &names.namespace, &backup::job_name(backup)).await?;
    let peers = &authorities.peers;
    for manifest in
        backup::manifests(backup, &blueprint, leader.membership, &options, peers, now())?
    {
        cluster.create(manifest.kind, &manifest.object).await?;
    }
    Ok("starting the Job".to_owned())
}

/// Of the ZooBackups whose files the Job of `backup` removed, deletes the scheduled ones and marks
/// the others `Pruned`. A GitOps tool would re-create those, and they would run again.
async fn update_pruned_backups(
    context: &Context,
    backup: &ZooBackup,
    report: &BackupReport,
) -> Result<(), Error> {
    let namespace = backup.namespace().unwrap_or_default();
    let all = list_backups(context, &namespace, &Selector::default()).await?;
    for pruned in pruning::find_pruned(backup, report, &all) {
        if pruned.labels().contains_key(label::SCHEDULED_FOR) {
            context.cluster.delete(Kind::ZooBackup, &namespace, &pruned.name_any()).await?;
        } else {
            let status = backup::make_pruned_status(pruned, &backup.name_any());
            write_status(context, Kind::ZooBackup, &pruned.metadata, &status).await?;
        }
    }
    Ok(())
}

async fn save_state(
    context: &Context,
    backup: &mut ZooBackup,
    state: &SavedState,
) -> Result<(), Error> {
    if !state.is_saved_in(backup) {
        let annotations = json!({ annotation::BACKUP_STATE: state.encode() });
        let patch = json!({ "metadata": { "uid": backup.uid(), "annotations": annotations } });
        let api = context.cluster.api_in(Kind::ZooBackup, backup.metadata.namespace.as_deref());
        let patched = api.patch(&state.name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        backup.metadata = patched.metadata;
    }
    Ok(())
}
