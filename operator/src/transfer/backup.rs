//! The objects that take one backup, and what users are told of it.

use kube::ResourceExt;
use serde_json::json;
use zabra_admin::{
    ADMIN_NAME, BACKUP_INTERVAL_VARIABLE, BACKUP_NAME, BackupReport, ClusterVersion, EnsembleId,
    Membership, Role,
};

use super::job::{self, Access, Job};
use super::{Outcome, pruning};
use crate::Seconds;
use crate::api::{ZooBackup, ZooBackupStatus, ZooEnsemble};
use crate::cluster::{Kind, secret_data};
use crate::pki::{self, Authority, Profile};
use crate::render::{Blueprint, Manifest, owner_reference};
use crate::status::{self, READY};

const CREDENTIALS_DIRECTORY: &str = "/credentials";
const IDENTITY_FILE: &str = "admin.pem";
const TRUST_FILE: &str = "ca.crt";
/// Leaves room for a suffix in a name that is used as a label.
const NAME_BYTES_MAX: usize = 54;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    /// It succeeded, and a later backup has removed its file.
    Pruned,
}

impl Phase {
    pub fn of(backup: &ZooBackup) -> Self {
        let ready = backup.status.as_ref().and_then(|s| status::find(&s.conditions, READY));
        let is_named =
            |phase: &Self| ready.is_some_and(|ready| ready.reason == format!("{phase:?}"));
        [Self::Running, Self::Succeeded, Self::Failed, Self::Pruned]
            .into_iter()
            .find(is_named)
            .unwrap_or(Self::Pending)
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Pruned)
    }
}

/// One that is deleted in the foreground outlasts its Job, and must not get another.
pub fn needs_work(backup: &ZooBackup) -> bool {
    !Phase::of(backup).is_final() && backup.metadata.deletion_timestamp.is_none()
}

/// Of both the Job and its Secret.
pub fn job_name(backup: &ZooBackup) -> String {
    let (name, uid) = (backup.name_any().replace('.', "-"), backup.uid().unwrap_or_default());
    format!("{name:.NAME_BYTES_MAX$}-{uid:.8}")
}

/// The parameters of a Job that depend on the ensemble and on the earlier backups.
#[derive(Debug)]
pub struct JobOptions {
    /// The DNS name in the Job's certificate.
    certificate_name: &'static str,
    /// Within the PVC or bucket, with a final slash.
    directory: String,
    /// The value of `--keep`.
    pub keep_count: Option<usize>,
    /// The ensemble's `spec.backup.every`.
    interval: Option<Seconds>,
}

impl JobOptions {
    /// `all` lists the namespace's ZooBackups. `version` is the lowest that the voters support.
    pub fn new(
        backup: &ZooBackup,
        all: &[ZooBackup],
        ensemble: &ZooEnsemble,
        ensemble_id: EnsembleId,
        version: ClusterVersion,
        now: Seconds,
    ) -> Self {
        // With the id in it, an empty ensemble of the same name cannot push out the old one's backups.
        let namespace = ensemble.namespace().unwrap_or_default();
        let own = format!("{}.{namespace}.{ensemble_id}", ensemble.name_any());
        let spec = &backup.spec;
        let parts = [spec.to.path.as_deref(), Some(&own), spec.keep.map(|_| "scheduled")];
        let directory: String =
            parts.into_iter().flatten().map(|part| format!("{part}/")).collect();

        let is_first_version = version == ClusterVersion::FIRST;
        let interval = ensemble.spec.backup.as_ref().map(|backup| backup.every.seconds().max(1));
        let keep_count = spec.keep.map(|keep| match interval.filter(|_| is_first_version) {
            Some(interval) => {
                let files = pruning::list_files(backup, all, &directory);
                pruning::count_files_to_keep(&files, keep as usize, interval, now)
            }
            None => keep as usize,
        });
        let certificate_name = if is_first_version { ADMIN_NAME } else { BACKUP_NAME };
        Self { certificate_name, directory, keep_count, interval }
    }
}

/// A certificate that lasts little longer than the Job can, and then the Job.
pub fn manifests(
    backup: &ZooBackup,
    blueprint: &Blueprint,
    membership: &Membership,
    options: &JobOptions,
    peers: &Authority,
    now: Seconds,
) -> Result<[Manifest; 2], pki::Error> {
    let name = job_name(backup);
    let profile = Profile::hosts([options.certificate_name.to_owned()], 2 * job::DEADLINE_SECONDS);
    let files =
        [(IDENTITY_FILE, peers.issue(&profile, now)?.combined()), (TRUST_FILE, peers.bundle())];
    let body = json!({ "data": secret_data(files) });
    let mut secret = Manifest::new(Kind::Secret, blueprint.namespace(), &name, body);
    secret.object.labels_mut().insert(job::VELERO_EXCLUDE_LABEL.into(), "true".into());

    let voters = membership.members.values().filter(|member| member.role == Role::Voter);
    let voters = voters.map(|voter| format!("{}:{}", voter.address.host, voter.address.peer_port));
    let mut job = Job::new("backup")
        .option("from", voters.collect::<Vec<_>>().join(","))
        .secret(CREDENTIALS_DIRECTORY, &name)
        .option("tls-ca", format!("{CREDENTIALS_DIRECTORY}/{TRUST_FILE}"))
        .option("tls-cert", format!("{CREDENTIALS_DIRECTORY}/{IDENTITY_FILE}"))
        .location("to", &backup.spec.to, &options.directory, Access::Write)
        .reporting();
    if let Some(keep_count) = options.keep_count {
        job = job.option("keep", keep_count);
        if let Some(interval) = options.interval {
            job = job.set_variable(BACKUP_INTERVAL_VARIABLE, interval.to_string());
        }
    }
    Ok([secret, job.manifest(blueprint, &name)].map(|mut manifest| {
        manifest.object.metadata.owner_references = Some(owner_reference(backup));
        manifest
    }))
}

/// `waiting` says why there is no Job yet.
pub fn status(
    backup: &ZooBackup,
    outcome: Outcome<BackupReport>,
    waiting: &str,
) -> ZooBackupStatus {
    let mut status = backup.status.clone().unwrap_or_default();
    let (phase, message) = match outcome {
        Outcome::Absent => (Phase::Pending, waiting.to_owned()),
        Outcome::Running(trouble) => {
            (Phase::Running, trouble.unwrap_or("taking the backup".into()))
        }
        Outcome::Failed(error) => (Phase::Failed, error),
        Outcome::Succeeded(BackupReport { location, zxid, znodes, bytes, sha256, .. }) => {
            status.path = location.strip_prefix(&job::root_of(&backup.spec.to)).map(str::to_owned);
            (status.zxid, status.sha256) = (Some(zxid.to_string()), Some(sha256));
            (status.znodes, status.bytes) = (Some(znodes as i64), Some(bytes as i64));
            (Phase::Succeeded, "the backup is stored and verified".to_owned())
        }
    };
    set_phase(backup, status, phase, &message)
}

/// The status of `backup` after the Job of the ZooBackup `successor` has removed its file.
pub fn make_pruned_status(backup: &ZooBackup, successor: &str) -> ZooBackupStatus {
    let message = format!("the file has been removed under spec.keep of ZooBackup {successor}");
    set_phase(backup, backup.status.clone().unwrap_or_default(), Phase::Pruned, &message)
}

fn set_phase(
    backup: &ZooBackup,
    mut status: ZooBackupStatus,
    phase: Phase,
    message: &str,
) -> ZooBackupStatus {
    let (generation, reason) = (backup.metadata.generation, format!("{phase:?}"));
    let is_ready = phase == Phase::Succeeded;
    status::set(&mut status.conditions, generation, READY, is_ready, &reason, message);
    status
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transfer::testing::{make_backup, make_finished_backup};

    /// For a backup with `keep: 2` that follows two others in the same interval.
    fn make_options(version: ClusterVersion) -> JobOptions {
        let schedule = json!({ "every": "24h", "to": { "claim": "backups" } });
        let ensemble = json!({
            "metadata": { "name": "zoo", "namespace": "apps" },
            "spec": { "replicas": 3, "backup": schedule },
        });
        let earlier = ["01", "02"].map(|hour| {
            let name = format!("1970-01-01T{hour}0000.000Z.zabra");
            make_finished_backup(hour, &format!("zoo.apps.00000000000000aa/scheduled/{name}"))
        });
        let ensemble = serde_json::from_value(ensemble).unwrap();
        JobOptions::new(&make_backup("new"), &earlier, &ensemble, EnsembleId(0xaa), version, 9000)
    }

    #[test]
    fn job_gets_backup_only_certificate_and_interval_when_members_support_them() {
        let options = make_options(ClusterVersion::LATEST);
        assert_eq!(options.certificate_name, BACKUP_NAME);
        assert_eq!((options.keep_count, options.interval), (Some(2), Some(86_400)));
    }

    #[test]
    fn job_for_release_0_1_0_gets_admin_certificate_and_raised_keep_count() {
        let options = make_options(ClusterVersion::FIRST);
        assert_eq!((options.certificate_name, options.keep_count), (ADMIN_NAME, Some(4)));
    }

    #[test]
    fn pruned_backup_is_final_and_not_ready() {
        let mut backup = make_finished_backup("first", "zoo/a.zabra");
        let pruned = make_pruned_status(&backup, "second");
        assert!(!status::is_true(&pruned.conditions[0]));
        backup.status = Some(pruned);
        assert_eq!((Phase::of(&backup), needs_work(&backup)), (Phase::Pruned, false));
    }
}
