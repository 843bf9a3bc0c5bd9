//! The simulation's share of `cargo test`. `make soak` runs many more seeds.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use zabra_sim::{run, run_all};

const SEEDS: u64 = 400;

/// The percentage of runs that each exemption from a liveness check may apply to. One that is not
/// listed may apply to none.
const EXEMPT_PERCENT_MAX: &[(&str, u64)] = &[
    ("exemption/MajorityOfDisksLost", 1),
    ("exemption/CopiesNeedEveryVoter", 13),
    ("exemption/BootstrapNeedsEveryVoter", 8),
    ("exemption/MembershipChangedAfterHealing", 1),
    ("exemption/ServerLinesCorrected", 4),
    ("exemption/EditFinishedForCopies", 1),
    ("exemption/ShortSessionExpiredInPartition", 1),
    ("exemption/PartitionSettledLate", 1),
];

/// Faults that ZooKeeper has had, by ticket, each with the marks of the branches that it concerns.
/// One run must reach all of a row's marks, in any order and on any member. That shows that the
/// checkers saw those branches, not that the run repeated the ticket's exact sequence.
const KNOWN_FAULTS: &[(&str, &[&str])] = &[
    ("ZOOKEEPER-4643", &["restart_with_epoch_before_history"]),
    ("ZOOKEEPER-4646, 4785", &["stop_before_first_proposal_synced", "fault/PowerLossEverywhere"]),
    ("ZOOKEEPER-3911", &["earlier_epoch_tail_committed"]),
    ("ZOOKEEPER-3023", &["earlier_epoch_commit_received"]),
    ("ZOOKEEPER-4394", &["earlier_epoch_proposal_received"]),
    ("ZOOKEEPER-4685", &["first_proposal_synced_with_next"]),
    ("ZOOKEEPER-4712", &["promise_queued_behind_proposals"]),
    ("ZOOKEEPER-2845", &["proposal_truncated"]),
    ("ZOOKEEPER-4925", &["leader_after_snapshot_install"]),
    ("ZOOKEEPER-2355, 5010", &["leader_message_lost", "ephemeral_removed_with_session"]),
    ("ZOOKEEPER-2307, 4269", &["disk_failed_during_promise"]),
    ("ZOOKEEPER-3145, 3125, 3306, 4846", &["restart_from_snapshot_saved_during/SessionClose"]),
    ("ZOOKEEPER-3145, 3125, 3306, 4846", &["restart_from_snapshot_saved_during/Delete"]),
    ("ZOOKEEPER-3145, 3125, 3306, 4846", &["restart_from_snapshot_saved_during/SetAcl"]),
    ("ZOOKEEPER-1863", &["read_between_pipelined_writes"]),
    ("ZOOKEEPER-2623", &["bare_check_rejected"]),
    ("ZOOKEEPER-1675", &["sync_on_deposed_leader"]),
    ("ZOOKEEPER-1277, 4883", &["zxid_counter_exhausted"]),
    ("ZOOKEEPER-4706, 4743", &["sequence_number_wrapped"]),
    ("ZOOKEEPER-4706, 4743", &["version_wrapped"]),
    ("ZOOKEEPER-4706, 4743", &["version_skipped_wildcard"]),
    ("ZOOKEEPER-4706, 4743", &["xid_wrapped"]),
    ("ZOOKEEPER-2201", &["snapshot_transfer_abandoned"]),
    ("ZOOKEEPER-1621, 2332", &["journal_disk_full"]),
    ("ZOOKEEPER-1621, 2332", &["snapshot_disk_full"]),
    ("ZOOKEEPER-2247", &["process_exit/DiskFailed"]),
    ("ZOOKEEPER-2247", &["stalled_leader_stepped_down"]),
    ("ZOOKEEPER-2325, 2574", &["file_removed", "files_quarantined"]),
    ("ZOOKEEPER-261", &["disk_destroyed/WipedDisk"]),
    ("Partial partitions", &["partial_partition_steady"]),
    ("Damage taken for a torn tail", &["disk_destroyed/CorruptDisk"]),
];

/// The marks of other branches that the seeds must reach.
const BRANCHES: &[&str] = &[
    "admin_change_completed",
    "admin_change_rejected",
    "client_ahead_of_member",
    "client_change_completed",
    "client_change_denied",
    "cluster_version_raised",
    "container_removed",
    "copies_counted_with_every_voter",
    "copy_admitted",
    "damage_repaired",
    "ensemble_id_mismatch",
    "ensemble_seen",
    "follower_message_lost",
    "history_diverged_earlier",
    "leader_timeout_premature",
    "leadership_transferred",
    "listed_change_started",
    "looking/LaterLeader",
    "looking/LeaderTimeout",
    "looking/NewEpochNeeded",
    "looking/QuorumTimeout",
    "looking/StorageIdRemoved",
    "looking/VoteRequested",
    "majority_healed",
    "member_rolled_back",
    "old_copy_restored",
    "outdated_member_rejected",
    "overload_passed",
    "process_exit/HandedOver",
    "read_only_write_rejected",
    "reconfig_interrupted",
    "recovery_lost_writes",
    "rival_bootstrap_ignored",
    "session_ended_or_moved",
    "session_expiry_reported",
    "snapshot_installed",
    "snapshot_rebuilt",
    "stale_sole_voter_did_not_bootstrap",
    "ttl_node_removed",
    "unfinished_restore_refused",
    "unlisted_member_recognised",
    "writes_throttled",
    "wrong_directory_refused",
];

/// Any change to the code reshuffles the runs, so the rarest branches may need further seeds.
#[test]
fn every_seed_keeps_the_invariants_and_the_rare_branches_are_reached() {
    let faults = KNOWN_FAULTS.iter().map(|(_, marks)| *marks);
    let mut missed: Vec<_> = faults.chain(BRANCHES.chunks(1)).collect();
    let (mut passed, mut exempt_runs) = (0, BTreeMap::<String, u64>::new());
    run_all(0..10 * SEEDS, None, |outcome| {
        let coverage = outcome.unwrap_or_else(|failure| panic!("{failure}")).coverage;
        missed.retain(|marks| !marks.iter().all(|mark| coverage.contains_key(*mark)));
        for exemption in coverage.into_keys().filter(|mark| mark.starts_with("exemption/")) {
            *exempt_runs.entry(exemption).or_default() += 1;
        }
        passed += 1;
        match passed >= SEEDS && missed.is_empty() {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    });
    assert!(missed.is_empty(), "no seed reached these: {missed:?}");
    for (exemption, run_count) in exempt_runs {
        let limit = EXEMPT_PERCENT_MAX.iter().find(|(name, _)| *name == exemption);
        let percent_max = limit.map_or(0, |(_, percent)| *percent);
        assert!(
            100 * run_count <= percent_max * passed,
            "{exemption}: {run_count} of {passed} runs"
        );
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        assert_eq!(run(seed, None).unwrap(), run(seed, None).unwrap());
    }
}
