//! What an administrator does: founding, reconfiguration, recovery, and setting up machines.

use std::time::Duration;

use zabra_admin::Request;
use zabra_zab::{Change, Founder, Founding, MemberId, MemberSpec, Role, State, Zxid};

use crate::env::Event;
use crate::machine::{Input, Machine, Release};
use crate::nemesis::LONGEST_FAULT;
use crate::random::{Draw, ms};
use crate::world::World;

pub const MEMBERS_MAX: MemberId = 7;
const STALE_VERSION: Zxid = Zxid::new(0, 1);

pub fn spec(id: MemberId, role: Role) -> MemberSpec {
    let line = format!("server.{id}=member-{id}:2888:3888:{role};2181");
    line.parse().expect("a valid server line")
}

/// `change` was reported done, with these members.
pub fn check_change(change: &Change, members: impl Iterator<Item = MemberSpec>) {
    let members: Vec<_> = members.collect();
    assert!(
        change.joining.iter().all(|spec| members.contains(spec))
            && members.iter().all(|spec| !change.leaving.contains(&spec.id))
            && change.if_version != Some(STALE_VERSION),
        "invariant 7: {change:?} was reported done, with {members:?}"
    );
}

impl World {
    pub fn set_up_founders(&mut self) {
        let scenario = self.env.scenario.clone();
        let role = |id| if id <= scenario.voters { Role::Voter } else { Role::Observer };
        let ids = 1..=scenario.voters + scenario.observers;
        let listed: Vec<_> = ids.clone().map(|id| spec(id, role(id))).collect();
        let seeded = self.env.rng.u64(1..=scenario.voters);
        for id in ids {
            let mut machine = Machine::new(&mut self.env, id, listed.clone(), scenario.founding);
            if scenario.seed.is_some() && (id == seeded || self.env.rng.bool()) {
                machine.storage.plant_seed(&mut self.env);
            }
            self.add(machine);
        }
        self.listed = listed;
        if scenario.founding == Founding::Grant {
            self.env.schedule.after(Duration::ZERO, Event::Grant);
        }
    }

    /// Repeats the grant until the ensemble exists, since a restart forgets it.
    pub fn grant(&mut self) {
        if self.env.auditor.ledger.membership().is_some() {
            return;
        }
        self.env.schedule.after(ms(300), Event::Grant);
        let founder = |machine: &Machine| {
            let status = machine.status()?;
            let address = spec(machine.id, Role::Voter).address;
            Some(Founder { id: machine.id, disk: status.disk, address })
        };
        let founders: Option<Vec<_>> = self.machines.values().map(founder).collect();
        for machine in self.machines.values_mut() {
            let Some(founders) = founders.clone() else { return };
            machine.handle(&mut self.env, Input::Admin(Request::Found(founders)));
        }
    }

    /// Adds, removes, promotes or demotes up to three members, through the leader or a client.
    pub fn reconfigure(&mut self) {
        let Some(leader) = self.leader() else { return };
        let Some(membership) = self.env.auditor.ledger.membership().cloned() else { return };
        let if_version =
            self.env.rng.one_of(&[None, None, Some(membership.version), Some(STALE_VERSION)]);
        let mut change = Change { if_version, ..Change::default() };
        let mut ids: Vec<_> = (1..=MEMBERS_MAX.min(self.ids.len() as u64 + 1)).collect();
        self.env.rng.shuffle(&mut ids);
        ids.truncate(self.env.rng.one_of(&[1, 1, 2, 3]));
        for id in ids {
            let role = membership.members.get(&id).map(|member| member.role);
            match (role, self.env.rng.chance(0.75)) {
                (Some(Role::Voter), true) | (Some(Role::Observer), false) => {
                    change.leaving.push(id)
                }
                (_, true) => change.joining.push(spec(id, Role::Voter)),
                (_, false) => change.joining.push(spec(id, Role::Observer)),
            }
            if !self.machines.contains_key(&id) {
                let (listed, founding) = self.fresh_settings(id);
                let machine = Machine::new(&mut self.env, id, listed, founding);
                self.add(machine);
            }
        }
        tracing::trace!(leader, ?change, "reconfiguring");
        if self.env.rng.chance(0.3) {
            // Only the first client logs in as the super-user.
            let client = usize::from(self.env.rng.chance(0.1));
            return self.clients[client].reconfigure(&mut self.env, change);
        }
        self.ask(leader, Request::Reconfigure(change));
    }

    fn ask(&mut self, member: MemberId, request: Request) {
        self.env.schedule.after(Duration::ZERO, Event::Machine(member, Input::Admin(request)));
    }

    /// Loses every member but one, which may lag, and rebuilds the ensemble from it as the runbook
    /// says. Returns false if none has data to do that with.
    pub fn recover_alone(&mut self) -> bool {
        let has_data = |id: &MemberId| {
            let machine = &self.machines[id];
            machine.storage.is_sound() && machine.status().is_some_and(|s| s.membership.is_some())
        };
        let mut others = self.ids.clone();
        self.env.rng.shuffle(&mut others);
        let Some(at) = others.iter().position(has_data) else { return false };
        let survivor = others.swap_remove(at);
        self.upgrade_all();
        tracing::debug!(survivor, "all but one member are lost");
        others.iter().for_each(|id| self.hold_down(*id));
        self.run_for(LONGEST_FAULT);
        self.clients.iter_mut().for_each(|client| client.restart(&mut self.env));
        let voters =
            Vec::from_iter(self.env.auditor.ledger.membership().iter().flat_map(|m| m.voters()));
        // One of them may be back already, with an empty disk.
        let early =
            others.iter().copied().find(|id| voters.contains(id) && voters.contains(&survivor));
        let early = early.filter(|_| self.env.rng.bool());
        early.into_iter().for_each(|id| self.replace_disk(id));

        self.env.auditor.ledger.survivor = Some(survivor);
        if self.env.rng.bool() {
            let delay = self.env.rng.any_scale(ms(400));
            self.ask_to_recover(survivor, delay);
            let machine = self.machines.get_mut(&survivor).expect("the member exists");
            machine.kill(&mut self.env, true, Duration::ZERO);
        }
        self.demand("a survivor does not recover", |world| {
            world.ask_to_recover(survivor, ms(1000));
            world.leader().is_some()
        });

        // It loses its disk again if it copied the survivor while that still led the old ensemble.
        let ensemble_of = |id| Some(self.machines[&id].status()?.membership?.ensemble);
        let spared =
            early.filter(|id| ensemble_of(*id).is_none_or(|e| Some(e) == ensemble_of(survivor)));
        for &id in others.iter().filter(|id| Some(**id) != spared) {
            self.replace_disk(id);
        }
        let joining: Vec<_> = others.iter().take(2).map(|id| spec(*id, Role::Voter)).collect();
        self.demand("a recovered ensemble does not grow back", |world| {
            let membership = world.env.auditor.ledger.membership().expect("it was founded");
            let has_grown = joining.iter().all(|spec| membership.voters().any(|id| id == spec.id));
            if let Some(leader) = world.leader().filter(|_| !has_grown) {
                let change = Change { joining: joining.clone(), ..Change::default() };
                world.ask(leader, Request::Reconfigure(change));
            }
            has_grown
        });
        true
    }

    fn ask_to_recover(&mut self, survivor: MemberId, patience: Duration) {
        let status = self.machines[&survivor].status().filter(|s| s.state == State::Looking);
        status
            .into_iter()
            .for_each(|status| self.ask(survivor, Request::RecoverAlone(status.disk)));
        self.run_for(patience);
    }

    pub fn upgrade_all(&mut self) {
        for id in self.ids.clone() {
            self.set_release(id, Release::Latest, Duration::ZERO);
        }
    }

    pub fn hold_down(&mut self, id: MemberId) {
        let machine = self.machines.get_mut(&id).expect("the member exists");
        machine.held_down = true;
        machine.kill(&mut self.env, true, Duration::ZERO);
    }

    /// Starts a member again, on an empty disk.
    pub fn replace_disk(&mut self, id: MemberId) {
        self.reinstall(id, Duration::ZERO);
        let machine = self.machines.get_mut(&id).expect("the member exists");
        machine.storage.wipe(&mut self.env);
        machine.held_down = false;
    }

    /// Stops a member whose disk is being replaced, and gives it a zoo.cfg that is up to date.
    pub fn reinstall(&mut self, id: MemberId, downtime: Duration) {
        let settings = self.fresh_settings(id);
        let machine = self.machines.get_mut(&id).expect("the member exists");
        (machine.listed, machine.founding) = settings;
        let power_lost = self.env.rng.bool();
        machine.kill(&mut self.env, power_lost, downtime);
    }

    fn fresh_settings(&self, id: MemberId) -> (Vec<MemberSpec>, Founding) {
        let membership = self.env.auditor.ledger.membership();
        let mut listed: Vec<_> = membership.iter().flat_map(|m| m.specs()).collect();
        if !listed.iter().any(|spec| spec.id == id) {
            listed.push(spec(id, Role::Voter));
        }
        match self.env.scenario.founding {
            Founding::Grant => (listed, Founding::Grant),
            Founding::AllListed | Founding::Initialize => (listed, Founding::AllListed),
        }
    }
}
