//! What administrators do wrong, or at a bad moment. Checks invariants 11, 12 and 16.

use std::assert_matches;
use std::collections::BTreeMap;
use std::time::Duration;

use zabra_replica::startup::StartupError;
use zabra_store::{Area, RecoverError};
use zabra_zab::{ClusterVersion, MemberId, MemberSpec, Role};

use crate::admin::{MEMBERS_MAX, spec};
use crate::machine::{Machine, Release};
use crate::nemesis::LONGEST_FAULT;
use crate::random::{Draw, ms};
use crate::world::World;

impl World {
    /// Starts `victim` with one directory unmounted, or with another member's in its place. It
    /// must refuse and change nothing. Then the mistake is undone.
    pub fn mount_wrong_directory(&mut self, victim: MemberId, other: MemberId, downtime: Duration) {
        let power_lost = self.env.rng.bool();
        let machine = self.machines.get_mut(&victim).expect("the victim exists");
        machine.kill(&mut self.env, power_lost, downtime);
        let (machine, other) = (&self.machines[&victim], &self.machines[&other]);
        if !machine.storage.has_recorded_identity() {
            return;
        }
        let [kept, replaced] = self
            .env
            .rng
            .one_of(&[[Area::Journal, Area::Snapshots], [Area::Snapshots, Area::Journal]]);
        let disk = machine.storage.disk.copy(&[kept]);
        if other.id != victim && other.storage.has_recorded_identity() && self.env.rng.bool() {
            disk.copy_directory(replaced, &other.storage.disk);
        }
        assert_matches!(
            machine.try_start_on(&mut self.env, &disk),
            Err(StartupError::Recover(RecoverError::Layout(_))),
            "invariant 11: member {victim} starts without its {replaced:?} directory"
        );
        assert_eq!(disk.operations(), 0, "invariant 11: a refused start changed files");
        mark!("wrong_directory_refused");
    }

    /// Saves a copy of `victim`'s directories, or puts an earlier one back.
    pub fn restore_old_copy(&mut self, victim: MemberId, downtime: Duration) {
        let may_lose = self.env.auditor.ledger.membership().is_some()
            && self.has_intact_quorums(|id| id != victim);
        let storage = &mut self.machines.get_mut(&victim).expect("the victim exists").storage;
        if !storage.has_backup() || !may_lose {
            return storage.take_backup();
        }
        mark!("old_copy_restored");
        self.reinstall(victim, downtime);
        let storage = &mut self.machines.get_mut(&victim).expect("the victim exists").storage;
        storage.restore_backup(&mut self.env);
    }

    /// Stops some or all members, and moves their directories to new file systems.
    pub fn move_directories(&mut self, downtime: Duration) {
        if self.env.auditor.ledger.membership().is_none() {
            return;
        }
        let share = self.env.rng.one_of(&[0.5, 1.0]);
        for id in self.ids.clone() {
            if self.env.rng.chance(share) && self.machines[&id].storage.has_recorded_identity() {
                let downtime = self.env.rng.around(downtime);
                self.reinstall(id, downtime);
                let machine = self.machines.get_mut(&id).expect("the member exists");
                machine.storage.move_to_new_file_system(&mut self.env);
            }
        }
    }

    /// Restarts `victim` on a later release, without its pin, or on the earlier release.
    pub fn change_release(&mut self, victim: MemberId, downtime: Duration) {
        let may_roll_back = self.env.auditor.ledger.highest_version == ClusterVersion::FIRST;
        let release = match self.machines[&victim].release {
            Release::Previous => self.env.rng.one_of(&[Release::Pinned, Release::Latest]),
            Release::Pinned if may_roll_back && self.env.rng.bool() => {
                mark!("member_rolled_back");
                Release::Previous
            }
            Release::Pinned => Release::Latest,
            Release::Latest => return,
        };
        self.set_release(victim, release, downtime);
    }

    pub fn set_release(&mut self, id: MemberId, release: Release, downtime: Duration) {
        let machine = self.machines.get_mut(&id).expect("the member exists");
        if machine.release != release {
            machine.set_release(&mut self.env, release);
            machine.kill(&mut self.env, false, downtime);
        }
    }

    /// Chooses other members, and gives their server lines to some or all of the machines.
    pub fn edit_server_lines(&mut self) {
        let Some(membership) = self.env.auditor.ledger.membership().cloned() else { return };
        let mut roles: BTreeMap<_, _> = membership.specs().map(|s| (s.id, s.role)).collect();
        for _ in 0..self.env.rng.one_of(&[0, 1, 1, 2, 3]) {
            let id = self.env.rng.u64(1..=MEMBERS_MAX.min(self.ids.len() as u64 + 1));
            match self.env.rng.one_of(&[
                None,
                None,
                Some(Role::Voter),
                Some(Role::Voter),
                Some(Role::Observer),
            ]) {
                Some(role) => roles.insert(id, role),
                None => roles.remove(&id),
            };
        }
        // Empty servers that list only each other are a new ensemble, and no server can tell.
        let keeps_data = |id| {
            roles.get(&id) == Some(&Role::Voter)
                && self.machines[&id].storage.holds_history(&self.env)
        };
        if !self.intact_voters(&membership).any(keeps_data) {
            return;
        }
        let listed: Vec<_> = roles.into_iter().map(|(id, role)| spec(id, role)).collect();
        for new in
            listed.iter().filter(|spec| !self.machines.contains_key(&spec.id)).collect::<Vec<_>>()
        {
            let founding = self.env.scenario.founding;
            let machine = Machine::new(&mut self.env, new.id, listed.clone(), founding);
            self.add(machine);
        }
        let share = self.env.rng.one_of(&[0.5, 1.0, 1.0]);
        for id in self.ids.clone() {
            if self.env.rng.chance(share) {
                let downtime = self.env.rng.any_scale(ms(2000));
                self.set_server_lines(id, &listed, downtime);
            }
        }
        self.listed = listed;
    }

    fn set_server_lines(&mut self, id: MemberId, listed: &[MemberSpec], downtime: Duration) {
        let machine = self.machines.get_mut(&id).expect("the member exists");
        let membership = machine.status().and_then(|status| status.membership);
        let can_start = listed.iter().any(|spec| spec.id == id)
            || membership.is_some_and(|membership| membership.members.contains_key(&id));
        if can_start && machine.listed != listed {
            machine.listed = listed.to_vec();
            machine.kill(&mut self.env, false, downtime);
        }
    }

    /// Copies wait for every listed voter, which a half-finished edit can leave unknown to them.
    /// Returns whether there are copies, and a member whose server lines were then updated.
    pub fn finish_edit_for_copies(&mut self) -> bool {
        let get_lines =
            |world: &Self| Vec::from_iter(world.machines.values().map(|m| m.listed.clone()));
        let (before, listed) = (get_lines(self), self.listed.clone());
        if self.env.scenario.follows_listed && self.machines.values().any(|m| m.storage.is_copy) {
            for id in self.ids.clone() {
                self.set_server_lines(id, &listed, Duration::ZERO);
            }
        }
        get_lines(self) != before
    }

    /// Gives every member the latest server lines. The membership must follow.
    pub fn finish_resize(&mut self) {
        let listed = self.listed.clone();
        self.demand("the membership does not follow the server lines", |world| {
            for id in world.ids.clone() {
                world.set_server_lines(id, &listed, Duration::ZERO);
            }
            let membership = world.env.auditor.ledger.membership();
            membership.is_some_and(|membership| membership.specs().eq(listed.iter().cloned()))
        });
    }

    /// Wipes a voter and starts it with the zoo.cfg from when it was alone: first beside the
    /// ensemble, and then cut off from it. It must not bootstrap another.
    pub fn wipe_with_stale_server_lines(&mut self) {
        self.run_for(LONGEST_FAULT);
        let Some(membership) = self.env.auditor.ledger.membership().cloned() else { return };
        let victim = self.env.rng.one_of(&membership.voters().collect::<Vec<_>>());
        if !self.has_intact_quorums(|id| id != victim) {
            return;
        }
        self.replace_disk(victim);
        let machine = self.machines.get_mut(&victim).expect("the victim exists");
        machine.listed = vec![spec(victim, Role::Voter)];
        // The ledger rejects the first proposal of a second ensemble.
        self.run_for(ms(5000));
        let until = self.env.now() + ms(5000);
        self.cut_off(&[victim], [true, true], until);
        let machine = self.machines.get_mut(&victim).expect("the victim exists");
        machine.kill(&mut self.env, true, Duration::ZERO);
        self.run_for(ms(5000));
        self.reinstall(victim, Duration::ZERO);
        mark!("stale_sole_voter_did_not_bootstrap");
    }
}
