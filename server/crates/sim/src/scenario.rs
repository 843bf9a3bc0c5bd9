//! Everything about a run that is fixed at its start. Even the rates of faults come from the seed.

use std::time::Duration;

use fastrand::Rng;
use zabra_replica::State;
use zabra_tree::{Builder, Meta};
use zabra_wire::AclList;
use zabra_zab::{Founding, Limits, MemberId, Zxid};

use crate::check::model::{Model, Node, Tag};
use crate::check::tagged_data;
use crate::nemesis::Fault;
use crate::network::Weather;
use crate::random::{Draw, ms};

pub const TTL_MS: i64 = 700;
/// Some disks are slower than the scenario's by this factor.
pub const SLOW_DISK_FACTOR: u32 = 4;

/// The imported nodes, with versions and sequence counters that are about to wrap.
const IMPORTED: [(&str, i32); 3] = [("/a", i32::MAX - 2), ("/b", -4), ("/queue", i32::MAX - 2)];
const IMPORTED_DATA: Tag = Tag::MAX;

#[derive(Clone, Debug)]
pub struct Scenario {
    pub duration: Duration,
    pub voters: MemberId,
    pub observers: MemberId,
    pub founding: Founding,
    /// The zxid of the imported data that some founders hold.
    pub seed: Option<Zxid>,
    /// The ensemble is resized by editing server lines, rather than by `reconfig`.
    pub follows_listed: bool,
    /// Each member lists itself as `0.0.0.0`.
    pub lists_wildcard: bool,
    /// Members start on the previous release, or with the cluster version pinned.
    pub is_upgrade: bool,
    pub scrub_interval: Duration,
    pub workers: usize,
    pub read_only_mode: bool,
    pub limits: Limits,
    pub snapshot_log_bytes: usize,
    pub segment_bytes: u64,
    pub snapshots_retained: usize,
    pub sync_latency: Duration,
    pub weather: Weather,
    pub load: Load,
    /// With none, the run is an overload test: nothing may be elected twice, or expire.
    pub faults: Vec<Fault>,
    pub fault_gap: Duration,
    /// The chance that a promise, a membership or a snapshot draws a fault on its member.
    pub provocation: f64,
    /// The chance that a leader is struck just after it proposes a membership.
    pub deposition: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub clients: usize,
    /// The most requests that a client has in flight.
    pub window: usize,
    pub think_time: Duration,
    pub padding_bytes: usize,
}

impl Scenario {
    pub fn draw(rng: &mut Rng) -> Self {
        let founding = rng.one_of(&[Founding::AllListed, Founding::Initialize, Founding::Grant]);
        // A majority could found without the seed, which would make its holder a stranger.
        let seeded = founding != Founding::Initialize && rng.chance(0.2);
        let history_bytes = rng.one_of(&[0, 2 << 10, 16 << 10, 8 << 20]);
        let (sync_latency, latency) = (rng.any_scale(ms(40)), rng.any_scale(ms(20)));
        let least_window_bytes = 200 * (1 + (sync_latency + latency).as_millis() as usize);
        let share = rng.one_of(&[0.2, 0.5, 0.9]);
        let mut faults: Vec<_> = Fault::ALL.into_iter().filter(|_| rng.chance(share)).collect();
        faults.push(rng.one_of(&Fault::ALL));
        let is_upgrade = rng.chance(0.2);
        faults.extend([Fault::ChangeRelease; 2].into_iter().filter(|_| is_upgrade));
        let scenario = Self {
            duration: ms(rng.u64(5_000..25_000)),
            voters: rng.one_of(&[1, 2, 3, 3, 3, 3, 3, 4, 5, 5]),
            observers: u64::from(founding != Founding::Grant && rng.chance(0.2)),
            founding,
            seed: seeded.then(|| Zxid::new(rng.one_of(&[0, 3, 1 << 30]), rng.u32(1..))),
            follows_listed: founding == Founding::AllListed && rng.bool(),
            lists_wildcard: rng.chance(0.1),
            is_upgrade,
            scrub_interval: ms(rng.one_of(&[1000, 5000, 3_600_000])),
            workers: rng.usize(1..=2),
            read_only_mode: rng.chance(0.4),
            limits: Limits {
                history_bytes,
                history_bytes_max: history_bytes + rng.one_of(&[8 << 10, 256 << 20]),
                window_bytes: rng.one_of(&[least_window_bytes, least_window_bytes, 8 << 20]),
                unstored_bytes: rng.one_of(&[200, 32 << 20]),
                counter: if rng.chance(0.15) {
                    rng.u32(10..200)
                } else {
                    Limits::default().counter
                },
            },
            snapshot_log_bytes: rng.one_of(&[2 << 10, 16 << 10, 64 << 20]),
            segment_bytes: rng.one_of(&[512, 8 << 10]),
            snapshots_retained: rng.usize(1..=3),
            sync_latency,
            weather: Weather {
                latency,
                loss: rng.one_of(&[0.0, 0.0, 0.001, 0.02]),
                stragglers: rng.one_of(&[0.0, 0.0, 0.001, 0.02]),
            },
            load: Load {
                clients: rng.usize(2..=5),
                window: rng.one_of(&[1, 4, 12]),
                think_time: ms(rng.one_of(&[40, 150, 500])),
                padding_bytes: rng.one_of(&[0, 0, 300]),
            },
            faults,
            fault_gap: ms(rng.one_of(&[150, 500, 1500])),
            provocation: rng.one_of(&[0.0, 0.05, 0.3]),
            deposition: rng.one_of(&[0.0, 0.0, 0.4, 0.8]),
        };
        if rng.chance(0.02) { scenario.overloaded() } else { scenario }
    }

    /// Clients ask for far more than the disks can take.
    fn overloaded(self) -> Self {
        Self {
            duration: ms(3000),
            founding: Founding::AllListed,
            limits: Limits {
                window_bytes: 256 << 10,
                unstored_bytes: 256 << 10,
                ..Limits::default()
            },
            snapshot_log_bytes: 1 << 20,
            segment_bytes: 1 << 20,
            weather: Weather { loss: 0.0, stragglers: 0.0, ..self.weather },
            load: Load { clients: 4, window: 32, think_time: ms(5), padding_bytes: 8 << 10 },
            faults: Vec::new(),
            scrub_interval: ms(3_600_000),
            ..self
        }
    }

    pub fn is_overload(&self) -> bool {
        self.faults.is_empty()
    }

    /// The state that the ensemble is founded on.
    pub fn first_state(&self) -> State {
        let Some(zxid) = self.seed else { return State::new(0) };
        let mut builder = Builder::new(0);
        let data = tagged_data(IMPORTED_DATA, 0);
        for (path, count) in IMPORTED {
            let meta = Meta {
                version: count,
                aversion: count,
                children_created: count,
                ..Meta::default()
            };
            builder.put(path, Some(&data), AclList::OPEN, &meta).expect("a valid path");
        }
        State { tree: builder.finish(), zxid }
    }

    /// The same, as the checkers see it.
    pub fn first_model(&self) -> Model {
        let mut model = Model::default();
        for (path, count) in IMPORTED.into_iter().filter(|_| self.seed.is_some()) {
            model.import(path, Node::imported(IMPORTED_DATA, count));
        }
        model
    }
}
