//! Running out of room, and not using more of it for ever.

use std::assert_matches;

use fastrand::Rng;
use zabra_store::{SimulatedDisk, WriteError};

use crate::model::{Member, used_store};

#[test]
fn a_full_disk_needs_no_repair_once_there_is_room() {
    for seed in 0..300 {
        let (disk, mut rng) = (used_store(seed).0, Rng::with_seed(!seed));
        let mut member = Member::start(&disk).unwrap();
        disk.set_room_bytes(Some(rng.usize(..1500)));
        for _ in 0..3 {
            assert_matches!(member.run(&mut rng, 500), Err(WriteError::Full(_)), "seed {seed}");
        }
        let files = disk.files();
        assert!(!files.iter().any(|(_, n, _)| n.starts_with("snapshot") && n.ends_with("partial")));
        disk.set_room_bytes(None);
        member.write_and_seal(&mut rng).unwrap();
        disk.lose_power();
        assert_eq!(Member::start(&disk).unwrap().stored, member.stored, "seed {seed}");
    }
}

#[test]
fn purging_bounds_the_files_under_endless_writes() {
    let (disk, mut rng) = (SimulatedDisk::new(1), Rng::with_seed(1));
    let mut member = Member::start(&disk).unwrap();
    for _ in 0..100 {
        (0..3).for_each(|_| member.write_and_seal(&mut rng).unwrap());
        member.snapshot().unwrap();
        member.purge(2).unwrap();
        assert!(disk.files().len() <= 10, "{:?}", disk.files());
    }
    assert_eq!(Member::start(&disk).unwrap().stored, member.stored);
}
