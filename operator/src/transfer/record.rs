//! The state of a ZooBackup that must survive its re-creation.
//!
//! The API server drops `status` when an object is created, and so does a restore by Velero. The
//! final status is therefore also kept in an annotation.

use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::Outcome;
use super::backup::{self, Phase};
use crate::api::{ZooBackup, ZooBackupStatus};
use crate::names::{annotation, label};

/// Velero sets this label on every object that it restores.
const VELERO_RESTORE_LABEL: &str = "velero.io/restore-name";

/// The value of [`annotation::BACKUP_STATE`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedState {
    /// The ZooBackup's name. A manifest that is copied under another name is a new request.
    pub name: String,
    /// The ZooBackup's UID, from its first reconcile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// The `--keep` of its Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_count: Option<usize>,
    /// Its status, once that is final.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<ZooBackupStatus>,
}

impl SavedState {
    pub fn read(backup: &ZooBackup) -> Option<Self> {
        let text = backup.annotations().get(annotation::BACKUP_STATE)?;
        serde_json::from_str(text).ok().filter(|state: &Self| state.name == backup.name_any())
    }

    /// The state to save for the current `backup.status`.
    pub fn capture(backup: &ZooBackup) -> Self {
        Self {
            name: backup.name_any(),
            uid: backup.uid(),
            keep_count: Self::read(backup).and_then(|state| state.keep_count),
            status: backup.status.clone().filter(|_| Phase::of(backup).is_final()),
        }
    }

    /// Compares the encodings, in which times have only whole seconds.
    pub fn is_saved_in(&self, backup: &ZooBackup) -> bool {
        backup.annotations().get(annotation::BACKUP_STATE) == Some(&self.encode())
    }

    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("SavedState has only string keys")
    }
}

/// Whether `backup` needs a Job, a status or an update of its [`SavedState`].
pub fn needs_reconcile(backup: &ZooBackup) -> bool {
    let is_saved = SavedState::capture(backup).is_saved_in(backup);
    backup.metadata.deletion_timestamp.is_none() && !(Phase::of(backup).is_final() && is_saved)
}

/// The status of a ZooBackup that must not get a Job, or `None` if it may get one.
pub fn get_final_status(backup: &ZooBackup) -> Option<ZooBackupStatus> {
    if Phase::of(backup).is_final() {
        return backup.status.clone();
    }
    let saved = SavedState::read(backup);
    let is_recreated = match &saved {
        Some(SavedState { status: Some(status), .. }) => return Some(status.clone()),
        Some(SavedState { uid: Some(uid), .. }) => Some(uid) != backup.metadata.uid.as_ref(),
        _ if backup.labels().contains_key(VELERO_RESTORE_LABEL) => true,
        Some(_) => false,
        // The schedule annotates each ZooBackup that it creates. Release 0.1.0 did not.
        None => backup.status.is_none() && backup.labels().contains_key(label::SCHEDULED_FOR),
    };
    let message = "this ZooBackup was re-created without a saved outcome and is not run again; \
                   any file that it wrote is still in spec.to. To take a backup now, create a \
                   ZooBackup with a new name and without the labels and annotations of this one";
    is_recreated.then(|| backup::status(backup, Outcome::Failed(message.to_owned()), ""))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::transfer::testing::{make_backup, make_finished_backup};

    fn save_state(backup: &mut ZooBackup) {
        let state = SavedState::capture(backup).encode();
        backup.annotations_mut().insert(annotation::BACKUP_STATE.into(), state);
    }

    fn recreate(mut backup: ZooBackup) -> ZooBackup {
        (backup.metadata.uid, backup.status) = (Some("recreated".into()), None);
        backup
    }

    fn get_final_phase(mut backup: ZooBackup) -> Option<Phase> {
        backup.status = Some(get_final_status(&backup)?);
        Some(Phase::of(&backup))
    }

    #[test]
    fn finished_backup_recreated_without_status_gets_its_status_back() {
        // Release 0.1.0 left a status and no annotation.
        let mut backup = make_finished_backup("first", "zoo/a.zabra");
        assert!(needs_reconcile(&backup));
        save_state(&mut backup);
        assert!(!needs_reconcile(&backup));

        let recreated = recreate(backup.clone());
        assert!(needs_reconcile(&recreated));
        assert_eq!(json!(get_final_status(&recreated)), json!(backup.status));
    }

    #[test]
    fn unfinished_backup_runs_only_under_its_original_uid() {
        let mut backup = make_backup("first");
        assert_eq!(get_final_phase(backup.clone()), None);
        save_state(&mut backup);
        assert_eq!(get_final_phase(backup.clone()), None);
        assert_eq!(get_final_phase(recreate(backup)), Some(Phase::Failed));
    }

    #[test]
    fn scheduled_or_velero_restored_backup_without_annotation_does_not_run() {
        for key in [label::SCHEDULED_FOR, VELERO_RESTORE_LABEL] {
            let mut backup = make_finished_backup("first", "zoo/a.zabra");
            backup.labels_mut().insert(key.into(), "any".into());
            assert_eq!(get_final_phase(recreate(backup)), Some(Phase::Failed), "{key}");
        }
    }

    #[test]
    fn scheduled_backup_running_during_operator_upgrade_continues() {
        let mut backup = make_backup("first");
        backup.labels_mut().insert(label::SCHEDULED_FOR.into(), "any".into());
        backup.status = Some(backup::status(&backup, Outcome::Running(None), ""));
        assert_eq!(get_final_phase(backup), None);
    }

    #[test]
    fn manifest_copied_under_new_name_runs() {
        let mut backup = make_finished_backup("first", "zoo/a.zabra");
        save_state(&mut backup);
        backup.metadata.name = Some("second".into());
        assert_eq!(get_final_phase(recreate(backup)), None);
    }
}
