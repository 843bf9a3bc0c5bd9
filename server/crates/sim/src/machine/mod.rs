//! One member's host. It stands in for the server's runtime: everything that it drives, from
//! sessions down to recovery, is the code that ships.

mod frontend;
mod process;
mod storage;

use std::time::Duration;

use zabra_admin::{Request, Status};
use zabra_replica::Settings;
use zabra_replica::startup::StartupError;
use zabra_store::SimulatedDisk;
use zabra_tree::Rules;
use zabra_zab::{ClusterVersion, Config, Envelope, Founding, Limits, MemberId, MemberSpec, Role};

pub use self::frontend::Traffic;
use self::process::{Exit, Process, Signal};
pub use self::storage::Storage;
use crate::admin::spec;
use crate::client;
use crate::env::{Env, Event, Socket};
use crate::random::{Draw, ms};

pub struct Machine {
    pub id: MemberId,
    /// The server lines of its zoo.cfg.
    pub listed: Vec<MemberSpec>,
    pub founding: Founding,
    pub release: Release,
    pub storage: Storage,
    /// Its zoo.cfg kept the last process from starting.
    pub is_misconfigured: bool,
    /// Nothing starts the process again.
    pub held_down: bool,
    /// How far its wall clock is from the truth.
    pub skew_ms: i64,
    process: Option<Process>,
    /// Counts the processes that have run here.
    life: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// It supports only the first cluster version.
    Previous,
    /// The latest release, with `clusterVersion=1`.
    Pinned,
    Latest,
}

pub enum Input {
    Start,
    Peer(MemberId, Envelope),
    PeerClosed(MemberId),
    Admin(Request),
    Socket(Socket, Traffic),
    /// From the process of that life to itself.
    Signal(u64, Signal),
}

impl Machine {
    pub fn new(env: &mut Env, id: MemberId, listed: Vec<MemberSpec>, founding: Founding) -> Self {
        let delay = if env.stormy { env.rng.any_scale(ms(2000)) } else { Duration::ZERO };
        env.schedule.after(delay, Event::Machine(id, Input::Start));
        let storage = Storage::new(env, id);
        let release = match env.scenario.is_upgrade && env.stormy {
            true => env.rng.one_of(&[Release::Previous, Release::Previous, Release::Pinned]),
            false => Release::Latest,
        };
        let mut machine = Self {
            id,
            listed,
            founding,
            release,
            storage,
            is_misconfigured: false,
            held_down: false,
            skew_ms: 0,
            process: None,
            life: 0,
        };
        machine.set_release(env, release);
        machine
    }

    /// Takes effect at the next start.
    pub fn set_release(&mut self, env: &mut Env, release: Release) {
        self.release = release;
        env.upgraded.extend((release == Release::Latest).then_some(self.id));
    }

    pub fn set_limits(&mut self, limits: Limits) {
        self.process.iter_mut().for_each(|process| process.set_limits(limits));
    }

    pub fn status(&self) -> Option<Status> {
        self.process.as_ref().map(Process::status)
    }

    pub fn compare_tree(&self, env: &Env) {
        self.process.iter().for_each(|process| process.compare_tree(env));
    }

    pub fn handle(&mut self, env: &mut Env, input: Input) {
        let Some(process) = &mut self.process else {
            return match input {
                Input::Start if !self.held_down => self.start(env),
                Input::Socket(socket, Traffic::Connect) => {
                    let refused = Event::Client(socket.client, client::Input::Hangup(socket));
                    env.schedule.after(ms(1), refused);
                }
                _ => {}
            };
        };
        process.skew_ms = self.skew_ms;
        let outcome = process.handle(env, &mut self.storage, input);
        // The `initialize` file goes as soon as a membership has committed.
        if process.is_founded && self.founding == Founding::Initialize {
            self.founding = Founding::AllListed;
        }
        if let Err(exit) = outcome {
            self.exit(env, exit);
        }
    }

    fn build_config(&self, env: &Env) -> Config {
        let mut listed = self.listed.clone();
        for own in
            listed.iter_mut().filter(|spec| spec.id == self.id && env.scenario.lists_wildcard)
        {
            "0.0.0.0".clone_into(&mut own.address.host);
        }
        Config {
            founding: self.founding,
            follows_listed: env.scenario.follows_listed,
            hostname: spec(self.id, Role::Voter).address.host,
            supported_version: match self.release {
                Release::Previous => ClusterVersion::FIRST,
                Release::Pinned | Release::Latest => ClusterVersion::LATEST,
            },
            pinned_version: (self.release == Release::Pinned).then_some(ClusterVersion::FIRST),
            limits: env.limits,
            ..Config::new(self.id, listed)
        }
    }

    /// Opens `disk` as this member would, and stops again.
    pub fn try_start_on(&self, env: &mut Env, disk: &SimulatedDisk) -> Result<(), StartupError> {
        let config = self.build_config(env);
        Storage::open(env, disk, config).map(drop)
    }

    fn start(&mut self, env: &mut Env) {
        self.life += 1;
        tracing::debug!("starting");
        let config = self.build_config(env);
        let outcome = self.storage.recover(env, config);
        self.is_misconfigured = matches!(outcome, Err(Exit::Misconfigured));
        match outcome {
            Ok((config, recovery, recovered)) => {
                let settings = settings(env, &self.storage);
                let opened = (recovery, recovered);
                self.process = Some(Process::new(env, config, settings, self.life, opened));
            }
            Err(exit) => self.exit(env, exit),
        }
    }

    fn exit(&mut self, env: &mut Env, exit: Exit) {
        mark!("process_exit", exit);
        let (power_lost, downtime) = (env.rng.bool(), env.rng.any_scale(ms(3000)));
        self.kill(env, power_lost, downtime);
    }

    /// After a loss of power, nobody is told that the connections are gone.
    pub fn kill(&mut self, env: &mut Env, power_lost: bool, downtime: Duration) {
        if let Some(process) = self.process.take().filter(|_| !power_lost) {
            process.hang_up(env);
        }
        self.storage.stop(power_lost);
        env.deposed.remove(&self.id);
        env.schedule.after(downtime, Event::Machine(self.id, Input::Start));
    }

    /// As on SIGSTOP, or in a suspended virtual machine.
    pub fn pause(&mut self, until: Duration) {
        self.process.iter_mut().for_each(|process| process.paused_until = until);
    }

    /// As on SIGTERM.
    pub fn terminate(&mut self, env: &mut Env) {
        self.handle(env, Input::Signal(self.life, Signal::Terminate));
    }
}

fn settings(env: &Env, storage: &Storage) -> Settings {
    Settings {
        rules: Rules { extended_types: true, ..Rules::default() },
        session_timeouts_ms: 500..=40_000,
        // The checkers know nothing of another ensemble's tree.
        read_only_mode: env.scenario.read_only_mode && !storage.is_foreign(),
        reconfig_enabled: !env.scenario.follows_listed,
        scrub_interval: env.scenario.scrub_interval,
        voters_min: 1,
        reap_interval: ms(300),
        snapshot_log_bytes: env.scenario.snapshot_log_bytes,
        ..Settings::default()
    }
}
