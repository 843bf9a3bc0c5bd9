//! The faults, and the limit on them: a quorum of disks always survives.

use std::time::Duration;

use zabra_admin::Request;
use zabra_zab::{MemberId, Membership};

use crate::machine::Input;
use crate::random::{Draw, ms};
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Kill,
    PowerLoss,
    PowerLossEverywhere,
    CrashAtDiskOperation,
    Terminate,
    Pause,
    ClockJump,
    Isolate,
    /// Isolates the leader, and only its followers notice.
    Usurp,
    IsolateOneWay,
    CutPair,
    Split,
    Clog,
    ConnectionReset,
    FailedSync,
    FullDisk,
    StalledDisk,
    WipedDisk,
    CorruptDisk,
    ForeignDisk,
    /// Damages a file of a member that keeps running.
    BitRot,
    WrongDirectory,
    RestoreOldCopy,
    MoveDirectories,
    /// Only scenarios of an upgrade have this one.
    ChangeRelease,
    SeverClient,
    ClientVanishes,
    Reconfigure,
    HandOver,
}

impl Fault {
    /// Those that leave a leader with proposals that nobody else has.
    pub const DEPOSING: [Self; 5] =
        [Self::Isolate, Self::IsolateOneWay, Self::Split, Self::PowerLoss, Self::StalledDisk];

    /// Reconfiguration has the most ways to go wrong, so it is drawn the most.
    pub const ALL: [Self; 31] = [
        Self::Kill,
        Self::PowerLoss,
        Self::PowerLossEverywhere,
        Self::CrashAtDiskOperation,
        Self::Terminate,
        Self::Pause,
        Self::ClockJump,
        Self::Isolate,
        Self::Usurp,
        Self::IsolateOneWay,
        Self::CutPair,
        Self::Split,
        Self::Clog,
        Self::ConnectionReset,
        Self::FailedSync,
        Self::FullDisk,
        Self::StalledDisk,
        Self::WipedDisk,
        Self::CorruptDisk,
        Self::ForeignDisk,
        Self::BitRot,
        Self::WrongDirectory,
        Self::RestoreOldCopy,
        Self::RestoreOldCopy,
        Self::MoveDirectories,
        Self::SeverClient,
        Self::ClientVanishes,
        Self::Reconfigure,
        Self::Reconfigure,
        Self::Reconfigure,
        Self::HandOver,
    ];
}

/// Long enough for the longest session to expire, and for a stalled disk to be given up.
pub const LONGEST_FAULT: Duration = ms(8000);

impl World {
    /// Strikes the leader, or anyone.
    pub fn inject_any(&mut self) {
        let leader = self.leader().filter(|_| self.env.rng.chance(0.4));
        let victim = leader.unwrap_or_else(|| self.env.rng.one_of(&self.ids));
        self.inject(victim, None);
    }

    pub fn inject(&mut self, victim: MemberId, fault: Option<Fault>) {
        let env = &mut self.env;
        let fault = fault.unwrap_or_else(|| env.rng.one_of(&env.scenario.faults));
        let length = match env.rng.bool() {
            true => env.rng.any_scale(LONGEST_FAULT),
            false => env.rng.around(ms(1200)),
        };
        let (until, other) = (env.now() + length, env.rng.one_of(&self.ids));
        let client = env.rng.usize(..self.clients.len());
        tracing::debug!(name: "fault", kind = ?fault, victim, other, ?length, "fault");
        let machine = self.machines.get_mut(&victim).expect("the victim exists");
        match fault {
            Fault::Kill => machine.kill(env, false, length),
            Fault::PowerLoss => machine.kill(env, true, length),
            Fault::PowerLossEverywhere => {
                for machine in self.machines.values_mut() {
                    let downtime = env.rng.around(length / 2);
                    machine.kill(env, true, downtime);
                }
            }
            Fault::CrashAtDiskOperation => machine.storage.disk.crash_after(env.rng.u64(..12)),
            Fault::Terminate => machine.terminate(env),
            Fault::Pause => machine.pause(until),
            Fault::ClockJump => machine.skew_ms = env.rng.i64(-100_000_000..100_000_000),
            Fault::Isolate => {
                if env.rng.bool() {
                    self.reset_connections(victim);
                }
                self.cut_off(&[victim], [true, true], until);
            }
            Fault::Usurp => {
                let Some(leader) = self.leader() else { return };
                self.reset_connections(leader);
                self.cut_off(&[leader], [true, true], until);
            }
            Fault::IsolateOneWay => {
                let outwards = env.rng.bool();
                self.cut_off(&[victim], [outwards, !outwards], until);
            }
            Fault::CutPair => {
                env.network.cut(victim, other, until);
                if env.rng.bool() {
                    env.network.cut(other, victim, until);
                }
            }
            Fault::Split => self.cut_off(&[victim, other], [true, true], until),
            Fault::Clog => {
                let (from, to) = env.rng.one_of(&[(victim, other), (other, victim)]);
                env.network.clog(from, to, until);
            }
            Fault::ConnectionReset => env.send_to_peer(victim, other, Input::PeerClosed(victim)),
            Fault::FailedSync => machine.storage.disk.fail_next_sync(),
            Fault::FullDisk => machine.storage.fill(env.rng.usize(..300), until),
            Fault::StalledDisk => machine.storage.stalled_until = until,
            Fault::WipedDisk | Fault::CorruptDisk | Fault::ForeignDisk | Fault::BitRot => {
                self.destroy_disk(victim, fault, length / 4);
            }
            Fault::WrongDirectory => self.mount_wrong_directory(victim, other, length),
            Fault::RestoreOldCopy => self.restore_old_copy(victim, length / 4),
            // It stops service until every voter is back, so it must not dominate a run.
            Fault::MoveDirectories if env.rng.chance(0.2) => self.move_directories(length / 4),
            Fault::MoveDirectories => {}
            Fault::ChangeRelease => self.change_release(victim, length / 4),
            Fault::SeverClient => self.clients[client].sever(),
            Fault::ClientVanishes => {
                self.clients[client].sever();
                self.clients[client].absent_until = until;
            }
            Fault::Reconfigure if env.scenario.follows_listed => self.edit_server_lines(),
            Fault::Reconfigure => self.reconfigure(),
            Fault::HandOver => {
                let successor = env.rng.bool().then_some(other);
                machine.handle(env, Input::Admin(Request::HandOver(successor)));
            }
        }
    }

    /// Only the others see the reset, so they elect while `victim` may still lead.
    fn reset_connections(&mut self, victim: MemberId) {
        for peer in &self.ids {
            self.env.send_to_peer(victim, *peer, Input::PeerClosed(victim));
        }
    }

    /// Drops the traffic out of `group`, into it, or both.
    pub fn cut_off(&mut self, group: &[MemberId], [outwards, inwards]: [bool; 2], until: Duration) {
        for &inside in group {
            for &outside in self.ids.iter().filter(|id| !group.contains(id)) {
                if outwards {
                    self.env.network.cut(inside, outside, until);
                }
                if inwards {
                    self.env.network.cut(outside, inside, until);
                }
            }
        }
    }

    fn destroy_disk(&mut self, victim: MemberId, fault: Fault, downtime: Duration) {
        let Some(committed) = self.env.auditor.ledger.membership().cloned() else { return };
        if !self.has_intact_quorums(|id| id != victim)
            || (matches!(fault, Fault::CorruptDisk | Fault::BitRot)
                && !self.machines[&victim].storage.can_be_corrupted())
        {
            return;
        }
        mark!("disk_destroyed", fault);
        if fault != Fault::BitRot {
            self.reinstall(victim, downtime);
        }
        let (env, machine) = (&mut self.env, self.machines.get_mut(&victim));
        let storage = &mut machine.expect("the victim exists").storage;
        match fault {
            Fault::CorruptDisk | Fault::BitRot => storage.corrupt(env),
            Fault::ForeignDisk => storage.swap(env, &committed),
            _ => storage.wipe(env),
        }
    }

    /// Whether those `among` the members make a quorum, whichever membership comes to count.
    pub fn has_intact_quorums(&self, among: impl Fn(MemberId) -> bool) -> bool {
        self.env.auditor.ledger.possible_memberships().all(|membership| {
            self.intact_voters(membership).filter(|id| among(*id)).count()
                >= membership.quorum_size()
        })
    }

    /// The voters whose disks have not been destroyed.
    pub fn intact_voters(&self, membership: &Membership) -> impl Iterator<Item = MemberId> {
        let disks = membership.members.iter().filter_map(|(id, member)| Some((*id, member.disk?)));
        disks.filter(|(_, disk)| !self.env.lost_disks.contains(disk)).map(|(id, _)| id)
    }
}
