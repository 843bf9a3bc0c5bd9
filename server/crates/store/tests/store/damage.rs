//! Damage is harmless or reported. It never passes for a shorter history.

use std::assert_matches;
use std::sync::Arc;

use fastrand::Rng;
use zabra_store::{
    Area, Corruption, Damage, Disk, RecoverError, Restore, RestoreError, SimulatedDisk, inspect,
    recover, save_snapshot, set_aside, verify,
};
use zabra_zab::{Checkpoint, Proposal, Zxid};

use crate::model::{Member, Model, used_store};

/// Starts from a damaged disk. Only the last commit record may be lost unnoticed.
fn corruption(disk: &SimulatedDisk, expected: &Model, context: &str) -> Option<Corruption> {
    match Member::start(disk) {
        Ok(member) => {
            let found = Model { committed: expected.committed, ..member.stored };
            assert_eq!(&found, expected, "{context}");
            None
        }
        Err(RecoverError::Corrupt(corruption)) => Some(corruption),
        Err(error) => panic!("{context}: {error}"),
    }
}

fn names(disk: &SimulatedDisk, prefix: &str) -> Vec<(Area, String)> {
    let files = disk.files().into_iter().map(|(area, name, _)| (area, name));
    files.filter(|(_, name)| name.starts_with(prefix)).collect()
}

#[test]
fn a_changed_byte_is_harmless_or_its_file_is_named() {
    let mut reported = 0;
    for seed in 0..12 {
        for (area, name, length) in used_store(seed).0.files() {
            for at in (0..length).step_by(7) {
                let (disk, model) = used_store(seed);
                disk.tamper(area, &name, |bytes| bytes[at] ^= 1);
                if let Some(found) = corruption(&disk, &model, &format!("{seed} {name} {at}")) {
                    assert_eq!(found.path, disk.path(area).join(&name));
                    reported += 1;
                }
            }
        }
    }
    assert!(reported > 100);
}

#[test]
fn the_loss_of_any_file_or_kind_of_file_is_harmless_or_reported() {
    for seed in 0..100 {
        let files = names(&used_store(seed).0, "").into_iter().map(|(_, name)| name);
        for prefix in files.chain(["segment".into(), "snapshot".into()]) {
            let (disk, model) = used_store(seed);
            names(&disk, &prefix).iter().for_each(|(area, name)| disk.remove(*area, name).unwrap());
            let found = corruption(&disk, &model, &format!("seed {seed} without {prefix}"));
            assert!(found.is_some() || prefix != "segment");
        }
    }
}

#[test]
fn an_older_snapshot_stands_in_only_if_the_journal_leads_to_the_newer() {
    for from_leader in [false, true] {
        let (disk, mut rng) = (SimulatedDisk::new(1), Rng::with_seed(1));
        let mut member = Member::start(&disk).unwrap();
        member.write_and_seal(&mut rng).unwrap();
        member.snapshot().unwrap();
        member.write_and_seal(&mut rng).unwrap();
        if from_leader { member.install(&mut rng) } else { member.snapshot() }.unwrap();
        let (area, newest) = names(&disk, "snapshot").pop().unwrap();
        disk.tamper(area, &newest, |bytes| bytes.truncate(bytes.len() - 1));
        assert_eq!(corruption(&disk, &member.stored, "").is_some(), from_leader);
    }
}

#[test]
fn setting_aside_ends_in_an_empty_store_wherever_it_is_interrupted() {
    for seed in 0..20 {
        for operation in 0.. {
            let (disk, model) = used_store(seed);
            let file_count = disk.files().len();
            disk.crash_after(operation);
            let finished = set_aside(&disk).is_ok();
            disk.lose_power();
            let found = Member::start(&disk).map(|member| member.stored);
            if !found.as_ref().is_ok_and(|found| *found == Model::default()) {
                assert!(!finished && found.ok().is_none_or(|found| found == model));
                set_aside(&disk).unwrap();
            }
            assert_eq!(Member::start(&disk).unwrap().stored, Model::default());
            assert_eq!(disk.files().len(), file_count);
            if finished {
                break;
            }
        }
    }
}

#[test]
fn repeated_quarantine_keeps_every_earlier_file() {
    let (disk, _) = used_store(1);
    for _ in 0..3 {
        let quarantined: Vec<_> =
            disk.files().into_iter().filter(|file| file.1.ends_with(".damaged")).collect();
        let file_count = disk.files().len();
        set_aside(&disk).unwrap();
        assert_eq!(disk.files().len(), file_count);
        assert!(quarantined.iter().all(|file| disk.files().contains(file)));
        Member::start(&disk).unwrap().write_and_seal(&mut Rng::with_seed(1)).unwrap();
    }
}

#[test]
fn verify_reports_every_changed_byte_that_recovery_would() {
    let mut reported = 0;
    for seed in 0..6 {
        verify(&used_store(seed).0).unwrap();
        for (area, name, length) in used_store(seed).0.files() {
            for at in (0..length).step_by(11) {
                let (disk, model) = used_store(seed);
                disk.tamper(area, &name, |bytes| bytes[at] ^= 1);
                let operations = disk.operations();
                let is_reported = verify(&disk).is_err();
                assert_eq!(disk.operations(), operations);
                assert!(
                    is_reported || corruption(&disk, &model, &name).is_none(),
                    "{seed} {name} {at}"
                );
                reported += u32::from(is_reported);
            }
        }
    }
    assert!(reported > 50);
}

/// Accepts snapshots whose chunks all say "good".
struct Picky;

impl Restore for Picky {
    fn reset(&mut self) {}

    fn load(&mut self, chunk: &[u8]) -> Result<(), RestoreError> {
        if chunk == b"good" { Ok(()) } else { Err("unknown chunk".into()) }
    }

    fn loaded(&mut self, _: &Checkpoint) -> Result<(), RestoreError> {
        Ok(())
    }

    fn replay(&mut self, _: &Proposal) -> Result<(), RestoreError> {
        Ok(())
    }
}

fn seed_store(zxid: Zxid, chunk: &str) -> SimulatedDisk {
    let disk = SimulatedDisk::new(1);
    save_snapshot(&disk, &Checkpoint { zxid, membership: None }, [chunk]).unwrap();
    disk
}

#[test]
fn a_seed_needs_no_journal_and_a_damaged_one_is_never_taken_for_empty() {
    for zxid in [Zxid::ZERO, Zxid::new(7, 1)] {
        let disk = seed_store(zxid, "good");
        let operations = disk.operations();
        assert_eq!(inspect(&disk, &mut Picky).unwrap().committed.zxid, zxid);
        assert_eq!(disk.operations(), operations);
        let (area, name) = names(&disk, "snapshot").pop().unwrap();
        disk.tamper(area, &name, Vec::clear);
        let found = inspect(&disk, &mut Picky);
        assert_matches!(found, Err(RecoverError::Corrupt(c)) if c.damage == Damage::At(0));
    }
}

#[test]
fn intact_data_that_cannot_be_loaded_is_not_corruption() {
    let found = recover(Arc::new(seed_store(Zxid(1), "from a later release")), &mut Picky);
    assert_matches!(found.err(), Some(RecoverError::Rejected { .. }));
}
