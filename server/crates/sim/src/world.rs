//! One run: a storm of faults, then a healed majority that must make progress, then a healed whole
//! that must agree.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use zabra_zab::{ClusterVersion, Founding, Limits, MemberId, MemberSpec, State};

use crate::client::{Client, PATHS};
use crate::env::{Env, Event};
use crate::machine::{Input, Machine};
use crate::nemesis::LONGEST_FAULT;
use crate::random::{Draw, ms};
use crate::recorder::{self, Exemption};

/// How long healed members get for each thing that is demanded of them.
const PATIENCE: Duration = ms(40_000);
const FOREVER: Duration = Duration::from_secs(1 << 20);

pub struct World {
    pub env: Env,
    pub machines: BTreeMap<MemberId, Machine>,
    /// The keys of `machines`.
    pub ids: Vec<MemberId>,
    pub clients: Vec<Client>,
    /// The server lines that the administrator wrote last.
    pub listed: Vec<MemberSpec>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut env = Env::new(seed);
        tracing::trace!(scenario = ?env.scenario, "drawn");
        let clients = (0..env.scenario.load.clients).map(|i| Client::new(&mut env, i)).collect();
        let mut world =
            Self { env, machines: BTreeMap::new(), ids: Vec::new(), clients, listed: Vec::new() };
        world.set_up_founders();
        world
    }

    pub fn add(&mut self, machine: Machine) {
        self.ids.push(machine.id);
        self.machines.insert(machine.id, machine);
    }

    /// The member that leads in the latest epoch, by its own account.
    pub fn leader(&self) -> Option<MemberId> {
        let statuses = self.machines.values().filter_map(Machine::status);
        let leaders = statuses.filter(|status| status.state == State::Leading);
        leaders.max_by_key(|status| status.epoch).map(|status| status.id)
    }

    pub fn run(&mut self) {
        if self.env.scenario.is_overload() {
            self.overload();
        } else {
            self.env.schedule.after(Duration::ZERO, Event::Fault);
            self.run_for(self.env.scenario.duration);
            self.calm_down();
            // Only the operator recovers an ensemble, and it does not resize by server lines.
            let may_recover = !self.env.scenario.follows_listed && self.env.rng.chance(0.06);
            if !(may_recover && self.recover_alone()) && !self.heal_majority() {
                if !self.has_quorums_with_copies() {
                    // A change can shrink the membership around a disk that has just been lost.
                    return mark!("exemption", Exemption::MajorityOfDisksLost);
                }
                mark!("exemption", Exemption::CopiesNeedEveryVoter);
            }
            self.heal_all();
            if self.env.scenario.founding != Founding::Grant && self.env.rng.chance(0.05) {
                self.wipe_with_stale_server_lines();
                self.demand_progress("an ensemble with a reinstalled member");
            }
            if self.env.rng.chance(0.3) {
                self.partition_partly();
            }
        }
        self.converge();
    }

    fn overload(&mut self) {
        self.demand_progress("a new ensemble");
        let epoch = self.env.auditor.ledger.committed().epoch();
        self.run_for(self.env.scenario.duration);
        let auditor = &self.env.auditor;
        assert_eq!(
            auditor.ledger.committed().epoch(),
            epoch,
            "invariant 8: an election under load"
        );
        assert_eq!(auditor.expiries, 0, "invariant 8: an expiry under load");
        mark!("overload_passed");
    }

    /// No new faults begin, those of disks and links end, and epochs get their real length.
    fn calm_down(&mut self) {
        tracing::debug!("the storm is over");
        self.env.stormy = false;
        self.env.network.heal();
        self.env.limits.counter = Limits::default().counter;
        for machine in self.machines.values_mut() {
            machine.storage.disk.restart();
            machine.set_limits(self.env.limits);
        }
    }

    /// Whether a quorum would be left if copied directories kept their votes.
    fn has_quorums_with_copies(&self) -> bool {
        self.env.auditor.ledger.possible_memberships().all(|membership| {
            let copies = membership.voters().filter(|id| self.machines[id].storage.is_copy);
            let with_data: BTreeSet<_> = self.intact_voters(membership).chain(copies).collect();
            with_data.len() >= membership.quorum_size()
        })
    }

    /// Keeps just a quorum running and connected, and demands that it serves writes.
    fn heal_majority(&mut self) -> bool {
        let mut healed = BTreeSet::new();
        let memberships: Vec<_> = self.env.auditor.ledger.possible_memberships().cloned().collect();
        for membership in &memberships {
            let mut voters: Vec<_> = self.intact_voters(membership).collect();
            self.env.rng.shuffle(&mut voters);
            voters.sort_by_key(|id| !healed.contains(id));
            let Some(quorum) = voters.get(..membership.quorum_size()) else { return false };
            healed.extend(quorum);
        }
        if self.env.auditor.ledger.membership().is_none() {
            mark!("exemption", Exemption::BootstrapNeedsEveryVoter);
            return true;
        }
        tracing::debug!(name: "majority_healed", ?healed, "only a majority is healed");
        for id in self.ids.clone().into_iter().filter(|id| !healed.contains(id)) {
            let machine = self.machines.get_mut(&id).expect("the member exists");
            match self.env.rng.u8(..5) {
                0 => self.hold_down(id),
                3 => machine.storage.stalled_until = FOREVER,
                4 => machine.storage.fill(0, FOREVER),
                way => self.cut_off(&[id], [way == 1, way == 2], FOREVER),
            }
        }
        let healed: Vec<_> = healed.into_iter().collect();
        let from = self.env.now();
        self.demand("a healed majority serves no writes", |world| {
            if !world.has_intact_quorums(|id| healed.contains(&id)) {
                mark!("exemption", Exemption::MembershipChangedAfterHealing);
                return true;
            }
            world.clients.iter().any(|client| client.answered_write_from > from)
        });
        self.has_intact_quorums(|_| true)
    }

    fn heal_all(&mut self) {
        tracing::debug!("all are healed");
        self.env.network.heal();
        for id in self.ids.clone() {
            if self.machines[&id].storage.is_foreign() {
                self.replace_disk(id);
            }
            let machine = self.machines.get_mut(&id).expect("the member exists");
            machine.held_down = false;
            (machine.storage.stalled_until, machine.storage.full_until) = Default::default();
            machine.handle(&mut self.env, Input::Start);
        }
        self.upgrade_all();
        self.demand_progress("a healed ensemble");
        if self.env.scenario.follows_listed {
            self.finish_resize();
        }
        self.demand("the cluster version does not rise", |world| {
            let membership = world.env.auditor.ledger.membership();
            membership.is_some_and(|current| current.cluster_version == ClusterVersion::LATEST)
        });
    }

    /// Does what a member's log asks for, if it refuses to start, or if it has no data and lists
    /// no server that is still a member.
    fn correct_server_lines(&mut self) {
        let Some(membership) = self.env.auditor.ledger.membership().cloned() else { return };
        for id in self.ids.clone() {
            let machine = self.machines.get_mut(&id).expect("the member exists");
            let lists_voter =
                machine.listed.iter().any(|spec| spec.id != id && membership.is_voter(spec.id));
            let is_stranded = !lists_voter
                && membership.members.contains_key(&id)
                && membership.voters().any(|voter| voter != id)
                && machine.status().is_some_and(|status| status.state == State::Unfounded);
            if std::mem::take(&mut machine.is_misconfigured) || is_stranded {
                mark!("exemption", Exemption::ServerLinesCorrected);
                self.reinstall(id, Duration::ZERO);
            }
        }
    }

    /// Cuts some links of a minority for good. One leader must emerge, serve every client, and then
    /// stay, with no session expiring. Until then a client may lose its session on a cut member.
    fn partition_partly(&mut self) {
        self.run_for(LONGEST_FAULT);
        let Some(membership) = self.env.auditor.ledger.membership().cloned() else { return };
        let mut voters: Vec<_> = self.intact_voters(&membership).collect();
        self.env.rng.shuffle(&mut voters);
        let mut is_cut = false;
        for &victim in voters.iter().skip(membership.quorum_size()) {
            for &other in self.ids.iter().filter(|id| **id != victim) {
                for (from, to) in [(victim, other), (other, victim)] {
                    if self.env.rng.chance(0.4) {
                        self.env.network.cut(from, to, FOREVER);
                        is_cut = true;
                    }
                }
            }
        }
        if !is_cut {
            return;
        }
        self.demand_progress("a partial partition");
        self.demand("no leader lasts with its sessions in a partial partition", Self::is_steady);
        self.demand_progress("the leader of a partial partition");
        mark!("partial_partition_steady");
        self.env.network.heal();
    }

    /// Runs for longer than any session's timeout. Returns whether the leader stayed, and every
    /// client had a session throughout.
    fn is_steady(&mut self) -> bool {
        let epoch = self.env.auditor.ledger.committed().epoch();
        let sessions: Vec<_> =
            self.clients.iter().map(|c| (c.session_id(), c.is_impatient())).collect();
        self.run_for(LONGEST_FAULT);
        let lost: Vec<_> =
            sessions.iter().filter(|(id, _)| !self.env.auditor.is_open(*id)).collect();
        let is_steady = epoch == self.env.auditor.ledger.committed().epoch()
            && self.leader().is_some()
            && lost.iter().all(|(_, has_short_timeout)| *has_short_timeout);
        match is_steady {
            true if lost.is_empty() => {}
            true => mark!("exemption", Exemption::ShortSessionExpiredInPartition),
            false => mark!("exemption", Exemption::PartitionSettledLate),
        }
        is_steady
    }

    fn demand_progress(&mut self, subject: &str) {
        let from = self.env.now();
        self.demand(&format!("{subject} does not serve every client"), |world| {
            world.clients.iter().all(|client| client.answered_write_from > from)
        });
    }

    /// The clients vanish. Their sessions and spent containers must go, and every member must end
    /// up ready, with its vote, and with the same tree.
    fn converge(&mut self) {
        for client in &mut self.clients {
            client.sever();
            client.absent_until = FOREVER;
        }
        self.demand("sessions or containers linger, or a member stays behind", |world| {
            let auditor = &world.env.auditor;
            let mut members =
                auditor.ledger.membership().into_iter().flat_map(|m| m.members.keys());
            let is_done = |id| {
                world.machines[id].status().is_some_and(|status| {
                    status.state.is_ready() && status.applied == auditor.ledger.committed()
                })
            };
            let is_spent = |path| auditor.model.is_spent(path, auditor.ledger.committed());
            auditor.tree().sessions().len() == 0
                && !PATHS.into_iter().any(is_spent)
                && members.all(is_done)
        });
        self.machines.values().for_each(|machine| machine.compare_tree(&self.env));
    }

    pub fn demand(&mut self, complaint: &str, mut is_met: impl FnMut(&mut Self) -> bool) {
        let mut deadline = self.env.now() + PATIENCE;
        while !is_met(self) {
            if self.env.now() >= deadline && self.finish_edit_for_copies() {
                mark!("exemption", Exemption::EditFinishedForCopies);
                deadline += PATIENCE;
            }
            assert!(self.env.now() < deadline, "liveness: {complaint}{}", self.describe());
            self.correct_server_lines();
            self.run_for(ms(200));
        }
    }

    fn describe(&self) -> String {
        let describe = |machine: &Machine| match machine.status() {
            None => format!("\n  {} is down", machine.id),
            Some(s) => format!(
                "\n  {} is {:?} under {:?}, promised {}, logged {:?}, applied {:?}, disk {}, copy {}",
                s.id,
                s.state,
                s.leader,
                s.epoch,
                s.logged,
                s.applied,
                s.disk,
                machine.storage.is_copy
            ),
        };
        self.machines.values().map(describe).collect()
    }

    pub fn run_for(&mut self, duration: Duration) {
        let limit = self.env.now() + duration;
        while let Some(event) = self.env.schedule.next_before(limit) {
            let member = if let Event::Machine(id, _) = event { Some(id) } else { None };
            recorder::set_context(self.env.now(), member);
            match event {
                Event::Machine(id, input) => {
                    // A guest's address is known before its machine exists.
                    if let Some(machine) = self.machines.get_mut(&id) {
                        machine.handle(&mut self.env, input);
                    }
                }
                Event::Client(index, input) => {
                    self.clients[index].handle(&mut self.env, &self.ids, input);
                }
                Event::Fault if self.env.stormy => {
                    self.inject_any();
                    let gap = self.env.rng.around(self.env.scenario.fault_gap);
                    self.env.schedule.after(gap, Event::Fault);
                }
                Event::Provoked(member, fault) if self.env.stormy => self.inject(member, fault),
                Event::Fault | Event::Provoked(..) => {}
                Event::Grant => self.grant(),
            }
        }
        recorder::set_context(limit, None);
    }
}
