//! What happens to a disk behind its member's back.

use std::sync::Arc;
use std::time::Duration;

use zabra_replica::Recovery;
use zabra_store::{Area, Disk, SimulatedDisk, check_identity, record_identity, recover};
use zabra_zab::{DiskId, EnsembleId, Membership, Payload, Proposal, Record, Zxid};

use super::{Condition, Contents, Storage};
use crate::env::Env;
use crate::random::Draw;

/// A copy of both directories, and what it must be found to hold.
pub(super) struct Backup {
    disk: SimulatedDisk,
    attempted: Contents,
    durable: Contents,
}

impl Storage {
    pub fn fill(&mut self, room_bytes: usize, until: Duration) {
        self.disk.set_room_bytes(Some(room_bytes));
        self.full_until = until;
    }

    pub fn wipe(&mut self, env: &mut Env) {
        env.lost_disks.extend(self.ids());
        *self = Self::new(env, self.id);
    }

    /// Puts in the disk of another ensemble at the same addresses, with an earlier or later epoch.
    pub fn swap(&mut self, env: &mut Env, like: &Membership) {
        self.wipe(env);
        self.condition = Condition::Foreign;
        let zxid = Zxid::new(env.rng.one_of(&[1, 60_000_000]), 0);
        let mut membership =
            Membership { ensemble: EnsembleId(env.rng.u64(..)), version: zxid, ..like.clone() };
        for disk in membership.members.values_mut().filter_map(|member| member.disk.as_mut()) {
            *disk = DiskId(env.rng.u64(..));
        }
        let disk = membership.members.get(&self.id).and_then(|member| member.disk);
        let payload = Payload::Membership(Arc::new(membership));
        let records = [
            Record::Disk(disk.unwrap_or(DiskId(1))),
            Record::Proposal(Proposal { prev: Zxid::ZERO, zxid, payload }),
            Record::Committed(zxid),
        ];
        let (identity, _) = check_identity(&self.disk, None, env.rng.u64(..)).expect("a new disk");
        record_identity(&self.disk, &identity).expect("a new disk");
        let (mut journal, _) =
            recover(Arc::new(self.disk.clone()), &mut Recovery::new(0)).expect("a new disk");
        journal.append(&records).expect("a new disk");
    }

    /// Damage to an unsealed last frame looks like a torn write, which is a documented limit.
    pub fn can_be_corrupted(&self) -> bool {
        self.sealed && self.is_sound() && !self.is_copy
    }

    /// Changes a byte of a file or removes one, whether or not the member is running.
    pub fn corrupt(&mut self, env: &mut Env) {
        env.lost_disks.extend(self.ids());
        self.condition = Condition::Tampered;
        if self.threads.is_none() {
            self.disk.lose_power();
        }
        let files = self.disk.files();
        let newest = files.iter().rfind(|(_, name, _)| name.starts_with("snapshot"));
        let newest = newest.filter(|_| env.rng.chance(0.3)).cloned();
        let (area, name, length) = newest.unwrap_or_else(|| env.rng.one_of(&files));
        if length == 0 || env.rng.chance(0.3) {
            mark!("file_removed");
            self.disk.restart();
            self.disk.remove(area, &name).expect("a listed file");
            self.disk.sync(area).expect("no crash is pending");
        } else {
            self.disk
                .tamper(area, &name, |bytes| bytes[env.rng.usize(..length)] ^= env.rng.u8(1..));
        }
    }

    pub fn has_backup(&self) -> bool {
        self.backup.is_some()
    }

    pub fn take_backup(&mut self) {
        if self.has_recorded_identity() {
            let (disk, attempted, durable) =
                (self.disk.copy(&Area::ALL), self.attempted, self.durable);
            self.backup = Some(Backup { disk, attempted, durable });
        }
    }

    pub fn restore_backup(&mut self, env: &mut Env) {
        let Backup { disk, attempted, durable } = self.backup.take().expect("a backup was taken");
        self.wipe(env);
        (self.disk, self.attempted, self.durable) = (disk, attempted, durable);
        self.is_copy = true;
        env.lost_disks.extend(self.ids());
    }

    /// No data is lost, but the member cannot know that.
    pub fn move_to_new_file_system(&mut self, env: &mut Env) {
        self.disk = self.disk.copy(&Area::ALL);
        (self.is_copy, self.was_admitted) = (true, false);
        env.lost_disks.extend(self.ids());
    }
}
