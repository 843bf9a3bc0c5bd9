//! What the parts of the simulation share, and the events by which they reach each other.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use zabra_zab::{DiskId, Limits, MemberId};

use crate::check::Auditor;
use crate::nemesis::Fault;
use crate::network::Network;
use crate::random::{Draw, ms};
use crate::scenario::Scenario;
use crate::schedule::Schedule;
use crate::{client, machine};

pub struct Env {
    pub rng: Rng,
    pub scenario: Scenario,
    pub schedule: Schedule<Event>,
    pub network: Network,
    pub auditor: Auditor,
    /// Faults are being injected.
    pub stormy: bool,
    /// The members whose release and settings allow the latest cluster version.
    pub upgraded: BTreeSet<MemberId>,
    /// The limits of members that start now.
    pub limits: Limits,
    /// The disks that faults have destroyed, or that have lost their vote by being copied.
    pub lost_disks: BTreeSet<DiskId>,
    /// The members that still lead by their own account, though a later epoch has committed.
    pub deposed: BTreeSet<MemberId>,
}

pub enum Event {
    Machine(MemberId, machine::Input),
    Client(usize, client::Input),
    /// The next fault is due.
    Fault,
    /// A member is at a delicate step, and gets this fault or any.
    Provoked(MemberId, Option<Fault>),
    /// The founders may need their grant again.
    Grant,
}

/// One connection from a client to a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Socket {
    pub client: usize,
    pub serial: usize,
}

impl Env {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let scenario = Scenario::draw(&mut rng);
        Self {
            rng,
            schedule: Schedule::new(),
            network: Network::new(scenario.weather),
            auditor: Auditor::new(&scenario),
            stormy: !scenario.is_overload(),
            upgraded: BTreeSet::new(),
            limits: scenario.limits,
            lost_disks: BTreeSet::new(),
            deposed: BTreeSet::new(),
            scenario,
        }
    }

    pub fn now(&self) -> Duration {
        self.schedule.now()
    }

    pub fn send_to_peer(&mut self, from: MemberId, to: MemberId, input: machine::Input) {
        if let Some(at) = self.network.arrival(&mut self.rng, self.schedule.now(), from, to) {
            self.schedule.at(at, Event::Machine(to, input));
        }
    }

    /// Sends on one direction of a client's connection, behind all that is `busy_until`.
    pub fn send_on_socket(&mut self, busy_until: &mut Duration, event: Event) {
        let delay = match self.stormy && self.rng.chance(0.002) {
            true => self.rng.any_scale(ms(8000)),
            false => self.rng.around(self.scenario.weather.latency),
        };
        *busy_until = (self.now() + delay).max(*busy_until);
        self.schedule.at(*busy_until, event);
    }

    pub fn provoke(&mut self, member: MemberId) {
        if self.stormy && self.rng.chance(self.scenario.provocation) {
            let delay = self.rng.any_scale(ms(50));
            self.schedule.after(delay, Event::Provoked(member, None));
        }
    }

    /// `leader` has just opened an epoch or changed the membership.
    pub fn depose(&mut self, leader: MemberId) {
        if self.stormy && self.rng.chance(self.scenario.deposition) {
            let delay = self.rng.any_scale(8 * (self.scenario.weather.latency + ms(1)));
            let fault = self.rng.one_of(&Fault::DEPOSING);
            self.schedule.after(delay, Event::Provoked(leader, Some(fault)));
        }
    }
}
