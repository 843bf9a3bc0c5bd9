//! Which ZooBackup a schedule calls for, and which earlier ones have had their day.
//!
//! A backup is named for its interval, so the operator needs no memory to take each once. Files
//! are removed by the Job that has just verified a newer one, and their records when that Job ends.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::backup::Phase;
use super::record::SavedState;
use crate::Seconds;
use crate::api::{BackupSchedule, ZooBackup, ZooBackupSpec, ZooEnsemble};
use crate::cluster::Kind;
use crate::names::{annotation, label};
use crate::render::Manifest;
use crate::status::{self, READY};

const FAILURES_KEPT: usize = 3;

pub struct Schedule<'a> {
    ensemble: &'a ZooEnsemble,
    spec: &'a BackupSchedule,
    /// The ensemble's, which labels its scheduled backups.
    pub id: &'a str,
}

impl<'a> Schedule<'a> {
    pub fn of(ensemble: &'a ZooEnsemble) -> Option<Self> {
        let id = ensemble.status.as_ref()?.ensemble_id.as_deref()?;
        Some(Self { ensemble, spec: ensemble.spec.backup.as_ref()?, id })
    }

    /// It has no owner: the record of a backup matters most once its ensemble is gone.
    pub fn due(&self, earlier: &[ZooBackup], now: Seconds) -> Option<Manifest> {
        let start = Timestamp::from_second(now - now % self.interval()).ok()?;
        let ensemble = self.ensemble.name_any();
        let name = format!("{ensemble}-{:.4}-{}", self.id, start.strftime("%Y%m%d-%H%M%S"));
        let stands_in_way =
            |other: &ZooBackup| other.name_any() == name || !Phase::of(other).is_final();
        let is_leaving = self.ensemble.metadata.deletion_timestamp.is_some();
        if self.ensemble.spec.paused || is_leaving || earlier.iter().any(stands_in_way) {
            return None;
        }
        let (to, keep) = (self.spec.to.clone(), Some(self.spec.keep));
        let spec = ZooBackupSpec { ensemble: ensemble.as_str().into(), to, keep };
        let namespace = self.ensemble.namespace()?;
        let mut manifest =
            Manifest::new(Kind::ZooBackup, &namespace, &name, json!({ "spec": spec }));
        manifest.object.labels_mut().insert(label::SCHEDULED_FOR.into(), self.id.into());
        let state = SavedState { name, ..SavedState::default() };
        manifest.annotate(annotation::BACKUP_STATE, state.encode());
        Some(manifest)
    }

    /// All but the newest failed backups. `earlier` comes newest first.
    pub fn expired<'b>(&self, earlier: &'b [ZooBackup]) -> impl Iterator<Item = &'b ZooBackup> {
        in_phase(earlier, Phase::Failed).skip(FAILURES_KEPT)
    }

    /// Whether two intervals have passed without a good backup.
    pub fn is_overdue(&self, earlier: &[ZooBackup], now: Seconds) -> bool {
        let is_recent = |backup: &ZooBackup| {
            // A re-created ZooBackup has a new creationTimestamp, but keeps its condition.
            let ready = backup.status.as_ref().and_then(|it| status::find(&it.conditions, READY));
            let time = ready.map(|it| it.last_transition_time.clone());
            let time = time.into_iter().chain(backup.creation_timestamp()).min();
            now - time.map_or(0, |time| time.0.as_second()) < 2 * self.interval()
        };
        match in_phase(earlier, Phase::Succeeded).next() {
            Some(good) => !is_recent(good),
            None => {
                earlier.iter().any(|first| Phase::of(first) == Phase::Failed || !is_recent(first))
            }
        }
    }

    pub fn until_next(&self, now: Seconds) -> Seconds {
        self.interval() - now % self.interval()
    }

    fn interval(&self) -> Seconds {
        self.spec.every.seconds().max(1)
    }
}

fn in_phase(backups: &[ZooBackup], phase: Phase) -> impl Iterator<Item = &ZooBackup> {
    backups.iter().filter(move |backup| Phase::of(backup) == phase)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transfer::backup::needs_work;
    use crate::transfer::record::get_final_status;

    const DAY: Seconds = 86_400;

    fn ensemble() -> ZooEnsemble {
        let backup = json!({ "every": "24h", "keep": 2, "to": { "claim": "backups" } });
        let mut ensemble = ZooEnsemble::new(
            "zoo",
            serde_json::from_value(json!({ "replicas": 3, "backup": backup })).unwrap(),
        );
        ensemble.metadata.namespace = Some("apps".into());
        ensemble.status.get_or_insert_default().ensemble_id = Some("00aa00bb00cc00dd".into());
        ensemble
    }

    fn taken(schedule: &Schedule, day: Seconds, phase: Phase) -> ZooBackup {
        let mut object = json!(schedule.due(&[], day * DAY).unwrap().object);
        let time = Timestamp::from_second(day * DAY).unwrap().to_string();
        object["metadata"]["creationTimestamp"] = json!(time);
        object["status"] = json!({ "conditions": [{
            "type": "Ready", "status": "False", "reason": format!("{phase:?}"), "message": "",
            "lastTransitionTime": time,
        }]});
        serde_json::from_value(object).unwrap()
    }

    #[test]
    fn each_interval_has_one_backup_and_none_overlap() {
        let ensemble = ensemble();
        let schedule = Schedule::of(&ensemble).unwrap();
        let done = [taken(&schedule, 1, Phase::Succeeded)];
        assert!(schedule.due(&done, 2 * DAY - 1).is_none());
        assert_eq!(schedule.due(&done, 2 * DAY + 5).unwrap().name(), "zoo-00aa-19700103-000000");
        assert!(schedule.due(&[taken(&schedule, 1, Phase::Running)], 2 * DAY).is_none());
    }

    #[test]
    fn backup_created_by_schedule_is_not_taken_for_recreated_one() {
        let ensemble = ensemble();
        let due = Schedule::of(&ensemble).unwrap().due(&[], DAY).unwrap();
        assert_eq!(get_final_status(&serde_json::from_value(json!(due.object)).unwrap()), None);
    }

    #[test]
    fn recreated_old_backup_does_not_hide_overdue_schedule() {
        let ensemble = ensemble();
        let schedule = Schedule::of(&ensemble).unwrap();
        let mut old = taken(&schedule, 1, Phase::Succeeded);
        old.metadata.creation_timestamp = taken(&schedule, 7, Phase::Pending).creation_timestamp();
        assert!(schedule.is_overdue(&[old], 7 * DAY));
    }

    #[test]
    fn nothing_starts_for_an_object_that_is_being_deleted() {
        let mut ensemble = ensemble();
        let mut running = taken(&Schedule::of(&ensemble).unwrap(), 1, Phase::Running);
        assert!(needs_work(&running));

        running.metadata.deletion_timestamp = running.creation_timestamp();
        ensemble.metadata.deletion_timestamp = running.creation_timestamp();
        assert!(!needs_work(&running));
        assert!(Schedule::of(&ensemble).unwrap().due(&[], 2 * DAY).is_none());
    }

    #[test]
    fn failures_are_overdue_and_displace_no_good_backup() {
        let ensemble = ensemble();
        let schedule = Schedule::of(&ensemble).unwrap();
        let phase = |day| if day > 3 { Phase::Failed } else { Phase::Succeeded };
        let history: Vec<_> = (1..=7).rev().map(|day| taken(&schedule, day, phase(day))).collect();
        let expired: Vec<_> = schedule.expired(&history).map(ResourceExt::name_any).collect();
        assert_eq!(expired, [history[3].name_any()]);
        assert!(schedule.is_overdue(&history, 7 * DAY));
        assert!(!schedule.is_overdue(&history[4..], 4 * DAY));
    }
}
