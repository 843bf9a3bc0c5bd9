//! The ZooBackups with `spec.keep` whose files share a directory, which each of their Jobs prunes.

use std::cmp::Reverse;

use k8s_openapi::jiff::civil::DateTime;
use k8s_openapi::jiff::tz::Offset;
use kube::ResourceExt;
use zabra_admin::{BackupReport, Pruning};

use super::backup::{Phase, needs_work};
use super::job;
use super::record::SavedState;
use crate::Seconds;
use crate::api::{BackupLocation, ZooBackup};

/// The time in the name that `zabra backup` gives a file, such as `2027-01-04T060000.412Z.zabra`.
pub fn parse_file_time(path: &str) -> Option<Seconds> {
    let (time, _) = path.rsplit('/').next()?.split_once('.')?;
    let time = DateTime::strptime("%Y-%m-%dT%H%M%S", time).ok()?;
    Some(Offset::UTC.to_timestamp(time).ok()?.as_second())
}

/// The ZooBackup that must finish before `backup` starts. Jobs that prune one directory run one at
/// a time, so that each file has its `status.path` before a later Job can remove it.
pub fn find_predecessor<'a>(backup: &ZooBackup, all: &'a [ZooBackup]) -> Option<&'a ZooBackup> {
    let get_order = |backup: &ZooBackup| (backup.creation_timestamp(), backup.name_any());
    list_others(backup, all).find(|other| {
        needs_work(other)
            && (Phase::of(other) == Phase::Running || get_order(other) < get_order(backup))
    })
}

/// The `--keep` for the `zabra` of release 0.1.0, which counts files and not intervals: the number
/// of files, the new one included, in the newest `keep` intervals that have any. An interval
/// without a ZooBackup is taken to have one file, since deleting a ZooBackup leaves its file.
pub fn count_files_to_keep(
    files: &[(&str, &ZooBackup)],
    keep: usize,
    interval: Seconds,
    now: Seconds,
) -> usize {
    let times = [now].into_iter().chain(files.iter().filter_map(|(name, _)| parse_file_time(name)));
    let interval_indexes: Vec<_> = times.map(|time| time / interval).collect();
    let intervals = interval_indexes.chunk_by(PartialEq::eq).take(keep);
    keep + intervals.map(|files| files.len() - 1).sum::<usize>()
}

/// The other `Succeeded` ZooBackups in `directory`, each with its file's name, newest first.
pub fn list_files<'a>(
    backup: &ZooBackup,
    all: &'a [ZooBackup],
    directory: &str,
) -> Vec<(&'a str, &'a ZooBackup)> {
    let succeeded = list_others(backup, all).filter(|other| Phase::of(other) == Phase::Succeeded);
    let files = succeeded.filter_map(|other| {
        Some((other.status.as_ref()?.path.as_ref()?.strip_prefix(directory)?, other))
    });
    let mut files: Vec<_> = files.collect();
    files.sort_by_key(|(name, _)| Reverse(*name));
    files
}

/// The ZooBackups whose files are gone, according to the `report` of the Job of `backup`.
pub fn find_pruned<'a>(
    backup: &ZooBackup,
    report: &BackupReport,
    all: &'a [ZooBackup],
) -> Vec<&'a ZooBackup> {
    let path = report.location.strip_prefix(&job::root_of(&backup.spec.to));
    let directory = path.and_then(|path| path.get(..=path.rfind('/')?));
    let (Some(directory), Some(keep)) = (directory, backup.spec.keep) else { return Vec::new() };
    let keep_count = SavedState::read(backup).and_then(|state| state.keep_count);
    let is_pruned = |index: usize, name: &str| match &report.pruning {
        Some(Pruning { oldest_kept, removed }) => {
            name < oldest_kept.as_str() || removed.iter().any(|removed| removed == name)
        }
        // Release 0.1.0 reports nothing, and keeps the newest files.
        None => index + 1 >= keep_count.unwrap_or(keep as usize),
    };
    let files = list_files(backup, all, directory).into_iter().enumerate();
    files.filter(|(index, (name, _))| is_pruned(*index, name)).map(|(_, (_, it))| it).collect()
}

/// The other ZooBackups that prune the same ensemble's files in the same PVC or bucket.
fn list_others<'a>(
    backup: &ZooBackup,
    all: &'a [ZooBackup],
) -> impl Iterator<Item = &'a ZooBackup> {
    let get_key = |backup: &ZooBackup| {
        let BackupLocation { claim, bucket, path } = backup.spec.to.clone();
        let bucket = bucket.map(|bucket| (bucket.name, bucket.endpoint));
        backup.spec.keep.map(|_| (backup.spec.ensemble.clone(), claim, bucket, path))
    };
    let (uid, key) = (backup.uid(), get_key(backup));
    all.iter().filter(move |other| other.uid() != uid && key.is_some() && get_key(other) == key)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transfer::testing::{make_backup, make_finished_backup, make_report};

    const DAY: Seconds = 86_400;

    fn format_name(day: u8, hour: u8) -> String {
        format!("1970-01-{day:02}T{hour:02}0000.000Z.zabra")
    }

    /// One backup on each of days 1 and 2, and two on day 3.
    fn make_history() -> Vec<ZooBackup> {
        let make = |(day, hour)| {
            make_finished_backup(
                &format!("{day}-{hour}"),
                &format!("zoo/{}", format_name(day, hour)),
            )
        };
        [(1, 0), (2, 0), (3, 0), (3, 1)].map(make).into()
    }

    fn find_pruned_names(pruning: Option<Pruning>, all: &[ZooBackup]) -> Vec<String> {
        let report = BackupReport { pruning, ..make_report(&format!("zoo/{}", format_name(3, 2))) };
        find_pruned(&make_backup("new"), &report, all).into_iter().map(|it| it.name_any()).collect()
    }

    #[test]
    fn burst_on_release_0_1_0_raises_keep_count_instead_of_shortening_history() {
        let history = make_history();
        let files = list_files(&make_backup("new"), &history, "zoo/");
        assert_eq!(count_files_to_keep(&files, 2, DAY, 2 * DAY + 7200), 4);
        assert_eq!(count_files_to_keep(&files, 2, DAY, 3 * DAY), 3);
    }

    #[test]
    fn files_without_zoobackups_on_release_0_1_0_are_kept() {
        assert_eq!(count_files_to_keep(&[], 28, DAY, 3 * DAY), 28);
    }

    #[test]
    fn backups_are_pruned_as_the_job_reports() {
        let pruning = Pruning { oldest_kept: format_name(2, 0), removed: vec![format_name(3, 1)] };
        assert_eq!(find_pruned_names(Some(pruning), &make_history()), ["3-1", "1-0"]);
    }

    #[test]
    fn backups_are_pruned_by_count_after_job_of_release_0_1_0() {
        assert_eq!(find_pruned_names(None, &make_history()), ["3-0", "2-0", "1-0"]);
    }

    #[test]
    fn backups_in_other_directory_or_pvc_are_not_pruned() {
        let mut history = make_history();
        history[0].spec.to.claim = Some("other".into());
        history[1] = make_finished_backup("2-0", &format!("other/{}", format_name(2, 0)));
        assert_eq!(find_pruned_names(None, &history), ["3-0"]);
    }

    #[test]
    fn backups_that_prune_one_directory_start_in_order() {
        let mut all = ["a", "b", "c"].map(make_backup);
        all[2].spec.keep = None;
        let predecessors = all.each_ref().map(|it| Some(find_predecessor(it, &all)?.name_any()));
        assert_eq!(predecessors, [None, Some("a".into()), None]);
    }
}
