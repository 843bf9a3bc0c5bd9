//! The names of the backups in a directory, and which of them to remove.

use std::num::{NonZeroU32, NonZeroUsize};

use chrono::{DateTime, NaiveDateTime, Utc};
use zabra_admin::Pruning;

/// These sort by age.
const NAME: &str = "%Y-%m-%dT%H%M%S%.3fZ.zabra";
/// Backups that are usually fewer seconds apart than this follow no schedule.
const INFERRED_INTERVAL_MIN: i64 = 10;
/// A report must fit in the 4,096 bytes of a container's termination message.
const REPORTED_NAMES_MAX: usize = 64;

pub fn name_at(time: DateTime<Utc>) -> String {
    time.format(NAME).to_string()
}

pub fn newest(names: Vec<String>) -> Option<String> {
    names.into_iter().filter(|name| parse_time(name).is_some()).max()
}

fn parse_time(name: &str) -> Option<i64> {
    Some(NaiveDateTime::parse_from_str(name, NAME).ok()?.and_utc().timestamp())
}

/// Keeps the newest `keep` backups, and the first backup of each of the newest `keep` intervals that
/// have one. A burst therefore displaces no earlier interval, and at most `2 * keep` files remain.
#[derive(Clone, Copy)]
pub struct Policy {
    pub keep: NonZeroUsize,
    /// In seconds. If it is absent, it is inferred from the backups' times.
    pub interval: Option<NonZeroU32>,
}

impl Policy {
    /// Returns the names to remove, oldest first, and their summary for the report.
    ///
    /// `fresh` has just been verified, and stays whatever the clocks said. Files that were named
    /// otherwise are not ours to remove.
    pub fn select_surplus(self, names: Vec<String>, fresh: &str) -> (Vec<String>, Pruning) {
        let dated = names.into_iter().filter_map(|name| Some((parse_time(&name)?, name)));
        let mut backups: Vec<_> = dated.collect();
        backups.sort();
        let (times, names): (Vec<_>, Vec<_>) = backups.into_iter().unzip();

        let keep = self.keep.get();
        let newest = names.iter().rev().filter(|name| *name != fresh).take(keep - 1);
        let firsts = self.find_interval_starts(&times).into_iter().rev().take(keep);
        let others = newest.chain(firsts.map(|index| &names[index])).map(String::as_str);
        let kept: Vec<_> = others.chain([fresh]).collect();

        let surplus: Vec<_> =
            names.iter().filter(|it| !kept.contains(&it.as_str())).cloned().collect();
        let oldest_kept = kept.into_iter().min().unwrap_or(fresh).to_owned();
        let later = surplus.iter().rev().take_while(|name| **name > oldest_kept);
        let removed = later.take(REPORTED_NAMES_MAX).cloned().collect();
        (surplus, Pruning { oldest_kept, removed })
    }

    /// The index in the ascending `times` of the first backup of each interval.
    fn find_interval_starts(self, times: &[i64]) -> Vec<usize> {
        // A third allows for a schedule's jitter, and converges when the schedule is shortened.
        let gap_min = self.infer_interval(times) / 3;
        let is_in_same_interval = |first: i64, time: i64| match self.interval {
            Some(interval) => first / i64::from(interval.get()) == time / i64::from(interval.get()),
            None => time - first < gap_min,
        };
        let mut starts: Vec<usize> = (0..times.len()).collect();
        starts.dedup_by(|index, first| is_in_same_interval(times[*first], times[*index]));
        starts
    }

    /// The median of the `keep` longest gaps, which neither a burst nor a few outages change. Zero
    /// if the backups follow no schedule.
    fn infer_interval(self, times: &[i64]) -> i64 {
        let mut gaps: Vec<_> =
            times.array_windows().map(|[earlier, later]| later - earlier).collect();
        gaps.sort();
        let longest = &gaps[gaps.len().saturating_sub(self.keep.get())..];
        let median = longest.get(longest.len() / 2).copied();
        median.filter(|gap| *gap >= INFERRED_INTERVAL_MIN).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3600;
    const DAY: i64 = 24 * HOUR;

    fn format_name(time: i64) -> String {
        name_at(DateTime::from_timestamp(time, 0).unwrap())
    }

    fn make_policy(keep: usize, interval: Option<i64>) -> Policy {
        let interval = interval.and_then(|seconds| NonZeroU32::new(seconds as u32));
        Policy { keep: NonZeroUsize::new(keep).unwrap(), interval }
    }

    /// Takes a backup at each of `times`, and returns the times of those that remain.
    fn run_backups(policy: Policy, times: impl IntoIterator<Item = i64>) -> Vec<i64> {
        let mut names = Vec::new();
        for fresh in times.into_iter().map(format_name) {
            names.push(fresh.clone());
            let (surplus, _) = policy.select_surplus(names.clone(), &fresh);
            names.retain(|name| !surplus.contains(name));
            assert!(names.contains(&fresh) && names.len() <= 2 * policy.keep.get(), "{names:?}");
        }
        names.iter().map(|name| parse_time(name).unwrap()).collect()
    }

    #[test]
    fn regular_schedule_with_jitter_keeps_exactly_the_newest() {
        let times: Vec<_> = (1..30).map(|day| day * DAY + day % 3 * 900).collect();
        for (keep, interval) in [(1, None), (2, None), (7, None), (7, Some(DAY))] {
            let remaining = run_backups(make_policy(keep, interval), times.clone());
            assert_eq!(remaining, times[times.len() - keep..], "keep {keep}, {interval:?}");
        }
    }

    #[test]
    fn burst_displaces_no_earlier_interval() {
        for (keep, interval) in [(2, None), (3, None), (7, None), (7, Some(DAY))] {
            let daily: Vec<_> = (1..=keep as i64).map(|day| day * DAY).collect();
            let burst = (1..=100).map(|minute| keep as i64 * DAY + minute * 60);
            let remaining =
                run_backups(make_policy(keep, interval), daily.iter().copied().chain(burst));
            assert_eq!(remaining[..keep], daily, "keep {keep}, {interval:?}");
        }
    }

    #[test]
    fn burst_after_outage_displaces_one_interval() {
        for interval in [None, Some(DAY)] {
            let times = (1..=7).map(|day| day * DAY).chain((0..100).map(|index| 50 * DAY + index));
            let remaining = run_backups(make_policy(7, interval), times);
            assert_eq!(remaining[..7], [2, 3, 4, 5, 6, 7, 50].map(|day| day * DAY), "{interval:?}");
        }
    }

    #[test]
    fn shortened_schedule_returns_to_keep_files() {
        let hourly = (1..200).map(|hour| 7 * DAY + hour * HOUR);
        let remaining =
            run_backups(make_policy(7, None), (1..=7).map(|day| day * DAY).chain(hourly));
        assert_eq!(remaining.len(), 7);
    }

    #[test]
    fn the_fresh_backup_and_strange_files_are_never_surplus() {
        let [a, b, c, d] = [DAY, 2 * DAY, 2 * DAY + 1, 2 * DAY + 2].map(format_name);
        assert_eq!(a, "1970-01-02T000000.000Z.zabra");
        let names = [&d, "before-upgrade.zabra", &a, &c, &b].map(str::to_owned).to_vec();
        let select = |fresh| make_policy(1, Some(DAY)).select_surplus(names.clone(), fresh);
        assert_eq!(select(&a).0, [c.clone(), d.clone()]);
        let pruning = Pruning { oldest_kept: b, removed: vec![c.clone()] };
        assert_eq!(select(&d), (vec![a.clone(), c], pruning));
    }
}
