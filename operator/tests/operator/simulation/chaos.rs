//! Seeded runs. `ZABRA_SEEDS=FIRST..END` chooses others than the usual ones.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::panic;

use zabra_admin::{MemberId, Role};
use zabra_operator::Seconds;
use zabra_operator::plan::{Action, Reason, View, plan};

use super::operator::Lifespan;
use super::world::{BAD, World};

const SEEDS: Range<u64> = 0..300;
const TICKS: usize = 600;
/// How many ticks a cache may lag by.
const MAX_LAG: usize = 20;

#[test]
fn every_run_keeps_the_invariants_and_converges() {
    let seeds = std::env::var("ZABRA_SEEDS").map_or(SEEDS, |range| {
        let (first, end) = range.split_once("..").expect("FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let failed: Vec<_> =
        seeds.filter(|seed| panic::catch_unwind(|| run(*seed)).is_err()).take(3).collect();
    assert_eq!(failed, [0_u64; 0], "these seeds failed");
}

struct Run {
    world: World,
    history: VecDeque<World>,
    /// A step that an operator planned before it stalled and lost the Lease, and what it saw.
    stalled: Option<(Action, World)>,
}

fn run(seed: u64) {
    let mut world = World::new(seed, 3);
    world.goal.voters = world.rng.choice([1, 3, 5]).unwrap();
    world.can_expand = world.rng.bool();
    let [fault_odds, edit_odds, crash_odds] = [60, 120, 6].map(|most| world.rng.u32(1..most));
    let mut run = Run { world, history: VecDeque::new(), stalled: None };
    for _ in 0..TICKS {
        if run.one_in(fault_odds + 2) {
            run.inject_fault();
        }
        if run.one_in(edit_odds + 2) {
            run.edit_spec();
        }
        run.world.tick();
        run.operate(crash_odds);
    }

    let world = &mut run.world;
    world.goal.revision = world.goal.revision.replace(BAD, "fixed");
    world.goal.storage_class.take_if(|class| class == BAD);
    world.goal.paused = false;
    world.run_until(Reason::Ready);
    world.run_for(50);
    world.run_until(Reason::Ready);
    assert_converged(world);
    assert_eq!(world.run_for(20), [], "an ensemble at rest is left alone");
}

impl Run {
    fn one_in(&mut self, odds: u32) -> bool {
        self.world.rng.u32(..odds) == 0
    }

    fn operate(&mut self, crash_odds: u32) {
        self.history.push_front(self.world.clone());
        self.history.truncate(MAX_LAG);
        if self.one_in(15) {
            if let Some((action, seen)) = self.stalled.take() {
                self.world.perform(&action, &seen, &mut Lifespan(usize::MAX));
            }
            self.stalled = self.world.plan().action.map(|action| (action, self.world.clone()));
        }

        let cache = &self.history[self.world.rng.usize(..self.history.len())];
        let peek = plan(&View::new(&cache.goal, &self.world.observe_through(cache)));
        if peek.reason != Reason::Ready {
            let crashes = self.one_in(crash_odds);
            let life = if crashes { Lifespan(self.world.rng.usize(1..4)) } else { Lifespan::LONG };
            self.world.reconcile(life);
        }
    }

    fn edit_spec(&mut self) {
        let World { goal, rng, .. } = &mut self.world;
        match rng.u32(..12) {
            0..4 => goal.voters = rng.choice([1, 3, 5, 7]).unwrap(),
            4 => goal.observers = rng.usize(..3),
            5 | 6 => goal.revision = format!("good-{}", rng.u32(..3)),
            7 => goal.revision = format!("{BAD}-{}", rng.u32(..2)),
            8 => goal.storage_bytes = rng.u64(9..13),
            9 => {
                goal.storage_class =
                    rng.choice([None, Some("fast"), Some(BAD)]).unwrap().map(Into::into)
            }
            10 => {
                goal.client_port = rng.choice([2181, 2281]).unwrap();
                goal.revision = format!("port-{}", goal.client_port);
            }
            _ => (goal.paused, goal.restart_pause) = (rng.u32(..4) == 0, rng.i64(0..30)),
        }
    }

    fn inject_fault(&mut self) {
        let Some(id) = self.world.rng.choice(self.world.claims.keys().copied()) else { return };
        let may_destroy = self.has_a_disk_to_spare();
        let world = &mut self.world;
        match world.rng.u32(..12) {
            0 | 1 => world.servers.stop(id),
            2 | 3 => world.delete_pod(id),
            4 if world.budget_allows(id) => world.delete_pod(id),
            5 => world.delete_workload(id),
            6 => world.workloads.get_mut(&id).into_iter().for_each(|set| set.change().replicas = 0),
            7 => drop(world.hidden.insert(id, world.now + world.rng.i64(5..200))),
            8 => {
                let period = world.rng.i64(5..900);
                world.strand(id, period);
            }
            9..12 if may_destroy && world.servers.lists(id) => self.destroy(id),
            _ => {}
        }
    }

    /// No operator can save an ensemble that loses most of its disks.
    fn has_a_disk_to_spare(&self) -> bool {
        let world = &self.world;
        let voters = world.servers.voters();
        let is_sound =
            |id: &MemberId| world.servers.serves(*id) && !world.claims[id].facts.is_deleting;
        voters.len() >= 3 && voters.iter().all(is_sound)
    }

    fn destroy(&mut self, id: MemberId) {
        // Together with a removal that is already on its way, this would be a second loss.
        self.stalled = None;
        match self.world.rng.u32(..4) {
            3 => self.world.restore_claim(id, self.world.servers.disks[&id].clone()),
            0 => self.world.wipe(id),
            1 => self.world.claims.get_mut(&id).unwrap().change().is_deleting = true,
            _ => self.world.strand(id, Seconds::MAX),
        }
    }
}

fn assert_converged(world: &World) {
    let goal = &world.goal;
    let members = &world.servers.membership.as_ref().unwrap().members;
    for role in [Role::Voter, Role::Observer] {
        assert_eq!(members.values().filter(|member| member.role == role).count(), goal.count(role));
    }
    for (id, member) in members {
        let claim = &world.claims[id].facts;
        assert!(world.servers.serves(*id));
        assert_eq!(claim.provenance.recorded_uid.as_ref(), Some(&claim.provenance.uid));
        assert_eq!(member.address, goal.address(*id));
        assert_eq!(world.pods[id].facts.revision, goal.revision);
        assert_eq!((claim.capacity_bytes, &claim.class), (goal.storage_bytes, &goal.storage_class));
    }
    let claims =
        world.claims.iter().filter(|(_, it)| !it.facts.is_deleting && !it.facts.is_retained);
    let kept: BTreeSet<_> = claims.map(|(id, _)| id).chain(world.workloads.keys()).collect();
    assert_eq!(kept, members.keys().collect(), "nothing is left over");
}
