//! No crash loses what was confirmed, or is mistaken for corruption.

use std::assert_matches;

use fastrand::Rng;
use zabra_store::{SimulatedDisk, WriteError, check_identity};

use crate::model::{Member, Model};

const STEPS: usize = 25;

/// Restarts a member that has just died, and checks that it lost at most its last step.
fn restart(disk: &SimulatedDisk, dead: Member, rng: &mut Rng, context: &str) -> Member {
    let reboot = |rng: &mut Rng| if rng.bool() { disk.lose_power() } else { disk.restart() };
    reboot(rng);
    if rng.bool() {
        disk.crash_after(rng.u64(..5));
        drop(Member::start(disk));
        reboot(rng);
    }
    let start = || Member::start(disk).unwrap_or_else(|error| panic!("{context}: {error}"));
    let member = start();
    assert!([dead.stored, dead.attempted].contains(&member.stored), "{context}");
    if rng.bool() {
        return member;
    }
    disk.lose_power();
    let again = start();
    assert_eq!(again.stored, member.stored, "{context}: recovery reported what was not durable");
    again
}

#[test]
fn a_crash_at_any_operation_loses_nothing_confirmed() {
    for seed in 0..40 {
        for operation in 0.. {
            let (disk, mut rng) = (SimulatedDisk::new(seed ^ operation), Rng::with_seed(seed));
            let mut member = Member::start(&disk).unwrap();
            disk.crash_after(operation);
            if member.run(&mut rng, STEPS).is_ok() {
                break;
            }
            let context = format!("seed {seed}, operation {operation}");
            let mut member = restart(&disk, member, &mut rng, &context);
            member.run(&mut rng, 5).unwrap();
            restart(&disk, member, &mut rng, &context);
        }
    }
}

#[test]
fn repeated_crashes_failed_syncs_and_full_disks_lose_nothing_confirmed() {
    for seed in 0..200 {
        let (disk, mut rng) = (SimulatedDisk::new(seed), Rng::with_seed(seed));
        let mut member = Member::start(&disk).unwrap();
        for life in 0..15 {
            match rng.u8(..3) {
                0 => disk.fail_next_sync(),
                1 => disk.set_room_bytes(Some(rng.usize(..600))),
                _ => disk.crash_after(rng.u64(..40)),
            }
            drop(member.run(&mut rng, STEPS));
            member = restart(&disk, member, &mut rng, &format!("seed {seed}, life {life}"));
            disk.set_room_bytes(None);
            member.run(&mut rng, 2).unwrap();
        }
    }
}

#[test]
fn a_failed_sync_is_fatal_and_is_never_tried_again() {
    let (disk, mut rng) = (SimulatedDisk::new(1), Rng::with_seed(1));
    let mut member = Member::start(&disk).unwrap();
    member.write_and_seal(&mut rng).unwrap();
    disk.fail_next_sync();
    assert_matches!(member.write_and_seal(&mut rng), Err(WriteError::Fatal(_)));
    let operations = disk.operations();
    assert_matches!(member.write_and_seal(&mut rng), Err(WriteError::Fatal(_)));
    assert_eq!(disk.operations(), operations);
}

#[test]
fn a_new_directory_is_empty_and_stays_so_until_the_first_append() {
    let disk = SimulatedDisk::new(1);
    assert_eq!(Member::start(&disk).unwrap().stored, Model::default());
    assert_eq!(disk.files(), []);
}

#[test]
fn crash_during_first_append_without_identity_files_is_not_a_missing_directory() {
    for operation in 0.. {
        let disk = SimulatedDisk::new(operation);
        let mut member = Member::start(&disk).unwrap();
        disk.crash_after(operation);
        let is_finished = member.write_and_seal(&mut Rng::with_seed(1)).is_ok();
        disk.restart();
        assert_matches!(check_identity(&disk, None, 1), Ok(_), "operation {operation}");
        if is_finished {
            break;
        }
    }
}
