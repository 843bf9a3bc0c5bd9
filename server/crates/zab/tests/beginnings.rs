//! Rare ways for an ensemble to begin, which the simulator reaches only once in thousands of seeds.

use std::assert_matches;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use zabra_zab::{
    Change, ClusterVersion, Config, DiskId, EnsembleId, Epoch, Founding, Limits, Member, MemberId,
    MemberSpec, Membership, Node, Output, Payload, Proposal, Recovered, State, Transfer, Zxid,
};

const TURN: Duration = Duration::from_millis(10);
/// So that messages can overtake a sync.
const TURNS_PER_SYNC: u32 = 10;

fn spec(id: MemberId) -> MemberSpec {
    format!("server.{id}=host{id}:2888:3888").parse().unwrap()
}

/// Three listed voters, on a network that loses nothing.
#[derive(Default)]
struct Ensemble {
    nodes: BTreeMap<MemberId, Node>,
    unsynced: BTreeMap<MemberId, u64>,
    /// The peers that each would dial and accept.
    books: BTreeMap<MemberId, Vec<MemberId>>,
    turns: u32,
}

impl Ensemble {
    fn start(&mut self, id: MemberId, founding: Founding, recovered: Recovered) {
        // History then travels one proposal at a time.
        let limits = Limits { window_bytes: 1, ..Limits::default() };
        let config = Config { founding, limits, ..Config::new(id, [1, 2, 3].map(spec).into()) };
        self.nodes.insert(id, Node::new(config, recovered, id + u64::from(self.turns)));
        self.unsynced.insert(id, 0);
    }

    fn node(&mut self, id: MemberId) -> &mut Node {
        self.nodes.get_mut(&id).unwrap()
    }

    fn run(&mut self, turns: u32) {
        for _ in 0..turns {
            self.turns += 1;
            Vec::from_iter(self.nodes.keys().copied()).into_iter().for_each(|id| self.turn(id));
        }
    }

    fn turn(&mut self, id: MemberId) {
        let (node, unsynced) =
            (self.nodes.get_mut(&id).unwrap(), self.unsynced.get_mut(&id).unwrap());
        node.handle_time(TURN * self.turns);
        if self.turns.is_multiple_of(TURNS_PER_SYNC) {
            node.handle_stored(std::mem::take(unsynced));
        }
        while node.poll_committed().is_some() {}
        node.flush();
        let mut messages = Vec::new();
        while let Some(output) = node.poll_output() {
            match output {
                Output::Send(to, envelope) => messages.push((to, envelope)),
                Output::Addresses(book) => _ = self.books.insert(id, book.into_keys().collect()),
                Output::Store(_) => *unsynced += 1,
                Output::SnapshotWanted(to) => node.send_snapshot(to, Box::new(std::iter::empty())),
                Output::Snapshot(Transfer::End(at)) => node.handle_installed(Some(at)),
                _ => {}
            }
        }
        for (to, envelope) in messages {
            self.nodes.entry(to).and_modify(|node| node.handle_message(id, envelope));
        }
    }

    fn assert_all_vote(&self) {
        for (id, node) in &self.nodes {
            let state = node.state();
            assert_matches!(state, State::Leading | State::Following, "member {id}");
        }
    }
}

/// The first proposal of an ensemble, in which member 3 has no vote yet.
fn founding(ensemble: u64, epoch: Epoch, ids: &[MemberId]) -> Proposal {
    let member = |&id| {
        let MemberSpec { role, address, .. } = spec(id);
        (id, Member { role, address, disk: (id != 3).then_some(DiskId(id)), pinned: false })
    };
    let zxid = Zxid::new(epoch, 0);
    let payload = Payload::Membership(Arc::new(Membership {
        ensemble: EnsembleId(ensemble),
        seed: Zxid::ZERO,
        version: zxid,
        members: ids.iter().map(member).collect(),
        retired: BTreeSet::new(),
        cluster_version: ClusterVersion::LATEST,
    }));
    Proposal { prev: Zxid::ZERO, zxid, payload }
}

#[test]
fn a_founding_that_survives_only_on_a_latecomer_is_completed() {
    let mut ensemble = Ensemble::default();
    for (id, tail) in [(1, vec![]), (2, vec![]), (3, vec![founding(1, 1, &[1, 2, 3])])] {
        let recovered =
            Recovered { disk: Some(DiskId(id)), promised: 1, tail, ..Recovered::default() };
        ensemble.start(id, Founding::Initialize, recovered);
    }
    ensemble.run(1000);
    ensemble.assert_all_vote();
}

#[test]
fn empty_members_join_a_recovered_ensemble_whether_they_start_before_or_after() {
    let mut ensemble = Ensemble::default();
    (1..=3).for_each(|id| ensemble.start(id, Founding::AllListed, Recovered::default()));
    ensemble.run(200);
    ensemble.assert_all_vote();
    ensemble.nodes.retain(|id, _| *id == 1);
    ensemble.run(200);

    ensemble.start(2, Founding::AllListed, Recovered::default());
    ensemble.run(200);
    let disk = ensemble.node(1).progress().disk;
    assert!(ensemble.node(1).recover_alone(disk));
    ensemble.run(200);
    ensemble.start(3, Founding::AllListed, Recovered::default());
    let change = Change { joining: vec![spec(2), spec(3)], ..Change::default() };
    ensemble.node(1).reconfigure(change).unwrap();
    ensemble.run(1000);
    ensemble.assert_all_vote();
}

#[test]
fn an_empty_member_learns_of_its_peers_even_after_hearing_a_stranger() {
    let mut ensemble = Ensemble::default();
    ensemble.start(3, Founding::AllListed, Recovered::default());
    for (id, proposal) in [(1, founding(1, 9, &[1, 2, 3])), (2, founding(2, 1, &[2, 3, 7]))] {
        let recovered = Recovered { tail: vec![proposal], ..Recovered::default() };
        ensemble.start(id, Founding::AllListed, recovered);
        ensemble.run(50);
    }
    assert_eq!(ensemble.books[&3], [1, 2, 3, 7]);
}
