//! ZooBackups for unit tests.

use serde_json::json;
use zabra_admin::{BackupReport, Zxid};

use super::{Outcome, backup};
use crate::api::ZooBackup;

pub fn make_backup(name: &str) -> ZooBackup {
    let spec = json!({ "ensemble": "zoo", "to": { "claim": "backups" }, "keep": 2 });
    let metadata = json!({ "name": name, "uid": name });
    serde_json::from_value(json!({ "metadata": metadata, "spec": spec })).unwrap()
}

pub fn make_report(path: &str) -> BackupReport {
    BackupReport {
        location: format!("/backups/{path}"),
        zxid: Zxid::new(1, 1),
        znodes: 4,
        bytes: 100,
        sha256: "00".into(),
        pruning: None,
    }
}

pub fn make_finished_backup(name: &str, path: &str) -> ZooBackup {
    let mut backup = make_backup(name);
    backup.status = Some(backup::status(&backup, Outcome::Succeeded(make_report(path)), ""));
    backup
}
