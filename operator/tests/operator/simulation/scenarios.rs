//! Failures that users of other operators have met, and the order in which changes are made.

use zabra_admin::MemberId;
use zabra_operator::Seconds;
use zabra_operator::plan::{Action, Reason, Recovery, View};

use super::world::{BAD, TICK, World};

pub fn running(voters: usize) -> World {
    let mut world = World::new(7, voters);
    world.run_until(Reason::Ready);
    world
}

/// The actions that a member or its clients would notice.
fn disturbances(actions: &[Action]) -> Vec<String> {
    let describe = |action: &Action| match action {
        Action::Evict(id) => Some(format!("evict {id}")),
        Action::DeletePod(id) => Some(format!("delete {id}")),
        Action::HandOver { successor, .. } => Some(format!("lead {successor}")),
        Action::Join { member, .. } => Some(format!("add {}", member.id)),
        Action::Remove { member, .. } => Some(format!("remove {member}")),
        Action::Discard(id) => Some(format!("discard {id}")),
        Action::Retain(id) => Some(format!("retain {id}")),
        _ => None,
    };
    actions.iter().filter_map(describe).collect()
}

pub fn settle(world: &mut World) -> Vec<String> {
    disturbances(&world.run_until(Reason::Ready))
}

fn bad_pods(world: &World) -> Vec<MemberId> {
    world.pods.iter().filter(|(_, pod)| pod.facts.revision == BAD).map(|(id, _)| *id).collect()
}

#[test]
fn an_upgrade_takes_observers_then_followers_and_hands_over_once() {
    let mut world = running(3);
    world.goal.observers = 1;
    settle(&mut world);
    world.goal.revision = "second".into();
    assert_eq!(settle(&mut world), ["evict 4", "evict 2", "evict 3", "lead 2", "evict 1"]);
}

#[test]
fn an_upgrade_starts_with_the_member_that_is_broken() {
    let mut world = running(3);
    world.strand(3, 100);
    world.run_for(10);
    world.goal.revision = "second".into();
    assert_eq!(settle(&mut world), ["delete 3", "evict 2", "lead 2", "evict 1"]);
}

#[test]
fn an_upgrade_waits_out_the_pause_between_members() {
    let mut world = running(3);
    world.run_for(200);
    (world.goal.revision, world.goal.restart_pause) = ("second".into(), 100 * TICK);
    assert_eq!(disturbances(&world.run_for(100)), ["evict 2"]);
    assert!(world.plan().message.contains("spec.restartPause"));
}

#[test]
fn a_bad_image_reaches_one_member_even_when_another_fails_and_reverting_heals() {
    let mut world = running(5);
    world.goal.replace_after = None;
    world.goal.revision = BAD.into();
    world.run_for(100);
    world.strand(4, 300);
    world.run_for(200);
    assert_eq!(bad_pods(&world), [2]);
    world.goal.revision = "first".into();
    assert_eq!(settle(&mut world), ["delete 2"]);
}

#[test]
fn a_first_manifest_that_cannot_start_can_be_corrected() {
    let mut world = World::new(7, 5);
    (world.goal.revision, world.goal.storage_class) = (BAD.into(), Some(BAD.into()));
    world.run_for(50);
    (world.goal.revision, world.goal.storage_class, world.goal.voters) = ("first".into(), None, 3);
    settle(&mut world);
    assert_eq!(world.servers.voters().len(), 3);
}

#[test]
fn a_member_that_the_operator_cannot_reach_is_neither_restarted_nor_replaced() {
    let mut world = running(3);
    world.hidden.insert(2, Seconds::MAX);
    world.goal.revision = "second".into();
    assert_eq!(world.run_for(500), []);
}

#[test]
fn a_resize_restarts_nobody_and_keeps_the_lowest_ids() {
    let mut world = running(5);
    world.servers.hand_over(1, 5);
    world.goal.voters = 3;
    assert_eq!(settle(&mut world), ["lead 1", "remove 5", "discard 5", "remove 4", "discard 4"]);
    world.run_for(20);
    world.goal.voters = 5;
    let mut steps = settle(&mut world);
    steps.sort();
    assert_eq!(steps, ["add 4", "add 5"]);
}

#[test]
fn one_voter_stays_alone_until_both_newcomers_are_up() {
    let mut world = running(1);
    world.goal.voters = 3;
    world.strand(3, 100 * TICK);
    world.run_for(90);
    assert_eq!(world.servers.voters(), [1]);
    settle(&mut world);
    assert_eq!(world.servers.voters(), [1, 2, 3]);
}

#[test]
fn a_member_that_slept_through_a_join_is_told_of_the_newcomers() {
    let mut world = running(3);
    world.strand(3, 100 * TICK);
    world.goal.voters = 5;
    world.run_for(90);
    [1, 2, 4].into_iter().for_each(|id| world.strand(id, Seconds::MAX));
    let Some(Action::Introduce { to, peers }) = world.run_for(50).pop() else {
        panic!("no introduction")
    };
    assert_eq!((to, peers.len()), (vec![3], 5));
}

#[test]
fn shrinking_during_an_outage_deletes_nothing() {
    let mut world = running(3);
    world.strand(2, Seconds::MAX);
    world.strand(3, Seconds::MAX);
    world.goal.voters = 1;
    assert_eq!(world.run_for(500), []);
    assert_eq!(world.plan().reason, Reason::NoQuorum);
}

#[test]
fn shrinking_drops_a_dead_member_before_a_live_one() {
    let mut world = running(5);
    world.strand(2, Seconds::MAX);
    world.run_for(10);
    world.goal.voters = 3;
    settle(&mut world);
    assert_eq!(world.servers.voters(), [1, 3, 4]);
}

#[test]
fn a_dead_member_is_replaced_after_the_set_time_and_its_successor_joins_first() {
    let mut world = running(3);
    world.strand(2, Seconds::MAX);
    assert_eq!(world.run_for(100), []);
    assert_eq!(settle(&mut world), ["add 4", "remove 2", "discard 2"]);
}

#[test]
fn volumes_grow_in_place_even_without_a_quorum() {
    let mut world = running(3);
    world.can_expand = true;
    world.strand(1, Seconds::MAX);
    world.strand(2, Seconds::MAX);
    world.goal.storage_bytes = 20;
    assert_eq!(world.run_for(20), [1, 2, 3].map(Action::ExpandClaim));
}

#[test]
fn a_sole_voter_moves_to_a_larger_volume_with_its_data() {
    let mut world = running(1);
    world.goal.storage_bytes = 20;
    assert_eq!(settle(&mut world), ["add 2", "lead 2", "remove 1", "discard 1"]);
}

#[test]
fn wiped_volumes_never_found_an_empty_ensemble_even_with_no_status() {
    let mut world = running(3);
    (1..=3).for_each(|id| world.wipe(id));
    world.recorded_id = None;
    assert_eq!(world.run_for(100), []);
    assert_eq!(world.plan().reason, Reason::NoQuorum);
}

#[test]
fn deleted_claims_never_found_an_empty_ensemble() {
    let mut world = running(3);
    for id in 1..=3 {
        world.claims.get_mut(&id).unwrap().change().is_deleting = true;
        world.delete_pod(id);
    }
    world.run_for(100);
    assert_eq!(world.plan().reason, Reason::NoQuorum);
}

#[test]
fn a_founder_that_is_wiped_before_founding_gets_a_new_grant() {
    let mut world = World::new(7, 3);
    while !matches!(world.run_for(1)[..], [Action::Grant(_)]) {}
    world.wipe(2);
    settle(&mut world);
    assert_eq!(world.servers.voters(), [1, 2, 3]);
}

#[test]
fn a_recreated_ensemble_finds_its_data() {
    let mut world = running(3);
    let id = world.recorded_id.take();
    (1..=3).for_each(|id| world.delete_workload(id));
    assert_eq!(settle(&mut world), [""; 0]);
    assert_eq!(world.recorded_id, id);
}

#[test]
fn recovery_needs_the_exact_point_in_history_and_happens_once() {
    let mut world = running(3);
    world.wipe(1);
    world.strand(2, Seconds::MAX);
    world.run_until(Reason::NoQuorum);
    let (ensemble, zxid) = (world.recorded_id.unwrap(), world.servers.report(3).unwrap().logged);

    world.goal.recovery = Some(Recovery { ensemble, survivor: 3, zxid: zxid.next() });
    assert_eq!(world.run_for(50), []);
    assert!(world.plan().message.contains("is not at zxid"));

    world.goal.recovery = Some(Recovery { ensemble, survivor: 3, zxid });
    settle(&mut world);
    assert_ne!(world.recorded_id, Some(ensemble));
    assert_eq!(world.servers.voters().len(), 3);

    let others = world.servers.voters().into_iter().filter(|id| *id != 3);
    others.for_each(|id| world.strand(id, Seconds::MAX));
    assert_eq!(world.run_for(200), []);
}

#[test]
fn another_ensembles_data_is_reported_and_never_deleted() {
    let mut world = running(3);
    world.servers.stop(3);
    world.servers.disks.get_mut(&3).unwrap().history.as_mut().unwrap().ensemble.0 ^= 1;
    assert_eq!(world.run_for(500), []);
    assert_eq!(world.plan().reason, Reason::ForeignData);
}

#[test]
fn shrinking_never_leaves_the_member_whose_claim_is_being_deleted() {
    let mut world = running(3);
    world.claims.get_mut(&1).unwrap().change().is_deleting = true;
    (world.goal.voters, world.goal.storage_bytes) = (1, 5);
    assert_eq!(settle(&mut world)[..2], ["lead 2", "remove 1"]);
}

#[test]
fn a_member_that_only_its_peers_can_hear_is_not_restarted_during_an_election() {
    let mut world = running(3);
    world.strand(1, Seconds::MAX);
    world.strand(2, 20 * TICK);
    world.hidden.insert(2, Seconds::MAX);
    world.run_for(20);
    while !world.servers.is_up(2) {
        world.tick();
    }
    world.delete_pod(1);
    world.goal.revision = "second".into();
    assert_eq!(disturbances(&world.run_for(100)), [""; 0]);
}

#[test]
fn a_member_that_is_briefly_away_is_kept_while_anothers_claim_is_being_deleted() {
    let mut world = running(3);
    world.strand(3, 40 * TICK);
    world.run_for(10);
    world.claims.get_mut(&1).unwrap().change().is_deleting = true;
    (world.goal.voters, world.goal.storage_bytes) = (1, 5);
    assert_eq!(settle(&mut world)[..2], ["lead 2", "remove 1"]);
}

#[test]
fn an_ensemble_that_the_operator_cannot_reach_is_not_called_lost() {
    let mut world = running(3);
    world.hidden.extend([1, 2, 3].map(|id| (id, Seconds::MAX)));
    assert_eq!(world.run_for(200), []);
    assert_eq!(world.plan().reason, Reason::AwaitingLeader);
}

#[test]
fn a_bootstrap_whose_data_is_missing_never_founds_an_empty_ensemble() {
    let mut world = World::new(1, 3);
    world.goal.needs_seed = true;
    world.run_until(Reason::BootstrapFailed);
    assert_eq!(world.run_for(200), []);
    assert_eq!(world.recorded_id, None);
}

#[test]
fn an_ensemble_that_is_recreated_while_its_claims_are_being_deleted_starts_afresh() {
    let mut world = running(3);
    let old = world.recorded_id.take();
    world.workloads.clear();
    world.claims.values_mut().for_each(|claim| claim.change().is_deleting = true);
    assert_eq!(world.run_for(20), []);
    assert!(world.recorded_id.is_none() && world.workloads.is_empty());

    (1..=3).for_each(|id| world.delete_pod(id));
    world.servers.membership = None;
    settle(&mut world);
    assert!(world.recorded_id.is_some() && world.recorded_id != old);
}

#[test]
fn the_budget_counts_a_departed_voter_for_as_long_as_its_pod_is_ready() {
    let mut world = running(5);
    world.goal.voters = 3;
    while !matches!(world.run_for(1)[..], [Action::Remove { .. }]) {}
    let budget = |world: &World| View::new(&world.goal, &world.observe()).min_available();
    assert_eq!((world.servers.voters().len(), budget(&world)), (4, 4));
    world.delete_pod(5);
    assert_eq!(budget(&world), 3);
}

#[test]
fn a_class_that_refused_to_grow_a_volume_is_asked_again_while_there_is_no_quorum() {
    let mut world = running(3);
    world.strand(1, Seconds::MAX);
    world.strand(2, Seconds::MAX);
    world.goal.storage_bytes = 20;
    world.run_for(20);
    assert_eq!(world.plan().reason, Reason::NoQuorum);
    world.can_expand = true;
    assert_eq!(world.run_for(20), [1, 2, 3].map(Action::ExpandClaim));
}
