//! Restored PVCs, copies in another namespace, and the PVCs that a recovery leaves behind.

use zabra_admin::{MemberId, Role};
use zabra_operator::Seconds;
use zabra_operator::plan::{Action, Reason, Recovery, View, find_replaced};

use super::operator::Lifespan;
use super::scenarios::{running, settle};
use super::world::World;

fn list_retained(world: &World) -> Vec<MemberId> {
    let retained = world.claims.iter().filter(|(_, claim)| claim.facts.is_retained);
    retained.map(|(id, _)| *id).collect()
}

fn restore_in_place(world: &mut World, id: MemberId) {
    world.restore_claim(id, world.servers.disks[&id].clone());
}

fn request_recovery(world: &mut World, survivor: MemberId) {
    let (ensemble, report) = (world.recorded_id.unwrap(), world.servers.report(survivor).unwrap());
    world.goal.recovery = Some(Recovery { ensemble, survivor, zxid: report.logged });
}

/// Five voters, of which 1 and 2 run, and 3 to 5 are on unreachable nodes.
fn lose_quorum() -> World {
    let mut world = running(5);
    (3..=5).for_each(|id| world.strand(id, Seconds::MAX));
    world.run_until(Reason::NoQuorum);
    world
}

#[track_caller]
fn assert_independent(copy: &World, original: &World) {
    let members = &copy.servers.membership.as_ref().unwrap().members;
    assert_eq!(members.len(), copy.goal.voters);
    assert!(members.iter().all(|(id, member)| member.address == copy.goal.address(*id)));
    assert!(copy.recorded_id.is_some() && copy.recorded_id != original.recorded_id);
    assert!(copy.claims.values().all(|claim| claim.facts.survivor_of.is_none()));
}

#[test]
fn restored_pvc_with_quorum_of_others_is_replaced_and_retained() {
    let mut world = running(3);
    world.goal.retains_claims = false;
    restore_in_place(&mut world, 2);
    assert_eq!(settle(&mut world), ["add 4", "remove 2", "retain 2"]);
    assert!(!world.claims[&2].facts.is_deleting && !world.workloads.contains_key(&2));
}

#[test]
fn pvcs_of_members_added_after_a_restored_snapshot_are_retained() {
    let mut world = running(1);
    let (disk, membership) = (world.servers.disks[&1].clone(), world.servers.membership.clone());
    world.goal.voters = 3;
    settle(&mut world);
    [2, 3].into_iter().for_each(|id| world.strand(id, Seconds::MAX));
    world.restore_claim(1, disk);
    world.servers.membership = membership;
    world.run_for(300);
    assert_eq!(list_retained(&world), [2, 3]);
    assert!(world.claims.values().all(|claim| !claim.facts.is_deleting));
}

#[test]
fn swapped_pvc_without_annotations_is_replaced() {
    let mut world = running(3);
    restore_in_place(&mut world, 3);
    let claim = world.claims.get_mut(&3).unwrap().change();
    (claim.provenance.recorded_uid, claim.mark) = (None, None);
    assert_eq!(settle(&mut world), ["add 4", "remove 3", "retain 3"]);
}

#[test]
fn pvcs_of_release_0_1_0_without_recorded_uids_are_left_alone() {
    let mut world = running(3);
    world.claims.values_mut().for_each(|claim| claim.change().provenance.recorded_uid = None);
    world.workloads.values_mut().for_each(|workload| workload.change().pvc_uid = None);
    assert_eq!(world.run_for(50), []);
}

#[test]
fn restored_pvc_without_quorum_is_reported_and_kept() {
    let mut world = running(3);
    restore_in_place(&mut world, 1);
    [2, 3].into_iter().for_each(|id| world.strand(id, Seconds::MAX));
    assert_eq!(world.run_for(300), []);
    assert!(world.plan().message.contains("members [1] run on restored PVCs"));
}

#[test]
fn namespace_restored_under_its_own_name_starts_on_its_pvcs() {
    for voters in [1, 3] {
        let original = running(voters);
        let mut restored = original.restore_namespace("default");
        assert_eq!(settle(&mut restored), [""; 0]);
        assert_eq!(restored.recorded_id, original.recorded_id);
        assert!(restored.claims.values().all(|claim| claim.facts.provenance.is_adopted));
    }
}

#[test]
fn copy_in_another_namespace_becomes_independent_from_the_longest_log() {
    let mut original = running(3);
    let outdated = original.servers.disks[&1].clone();
    original.goal.observers = 1;
    settle(&mut original);
    original.goal.observers = 0;
    settle(&mut original);
    original.run_for(20);

    let mut copy = original.restore_namespace("copy");
    copy.servers.disks.insert(1, outdated);
    let actions = copy.run_until(Reason::Ready);
    assert!(actions.iter().any(|it| matches!(it, Action::RecoverAlone { member: 2, .. })));
    assert_independent(&copy, &original);
    assert_eq!(list_retained(&copy), [1, 3]);
}

#[test]
fn copy_converges_when_the_operator_crashes_between_writes() {
    let original = running(3);
    for seed in 0..200 {
        let mut copy = original.restore_namespace("copy");
        copy.rng.seed(seed);
        copy.goal.retains_claims = copy.rng.bool();
        for _ in 0..100 {
            let write_count = copy.rng.usize(1..4);
            copy.reconcile(Lifespan(write_count));
            copy.tick();
        }
        settle(&mut copy);
        assert_independent(&copy, &original);
        assert_eq!(list_retained(&copy).len(), if copy.goal.retains_claims { 2 } else { 0 });
    }
}

#[test]
fn copy_with_an_absent_voter_waits_for_spec_recovery() {
    let original = running(3);
    let mut copy = original.restore_namespace("copy");
    copy.strand(3, Seconds::MAX);
    assert_eq!(copy.run_for(200), []);
    let step = copy.plan();
    assert!(step.reason == Reason::Copied && step.message.contains("spec.recovery"), "{step:?}");

    request_recovery(&mut copy, 2);
    settle(&mut copy);
    assert_independent(&copy, &original);
}

#[test]
fn copy_of_a_sole_voter_takes_its_own_address_before_it_grows() {
    let mut copy = running(1).restore_namespace("copy");
    copy.goal.voters = 3;
    assert_eq!(settle(&mut copy)[0], "add 1");
    assert_eq!(copy.servers.membership.unwrap().members[&1].address, copy.goal.address(1));
}

#[test]
fn recovery_under_retain_stops_the_others_and_keeps_their_pvcs() {
    let mut world = lose_quorum();
    request_recovery(&mut world, 1);
    assert_eq!(world.run_until(Reason::Ready)[0], Action::Stop(vec![2, 3, 4, 5]));
    assert_eq!(world.servers.voters(), [1, 6, 7, 8, 9]);

    // They stay without spec.recovery, and do not outvote the survivor once the status is lost.
    (world.goal.recovery, world.goal.voters) = (None, 1);
    settle(&mut world);
    let recovered_id = world.recorded_id.take();
    assert_eq!(world.run_for(50), []);
    assert_eq!((world.recorded_id, world.plan().reason), (recovered_id, Reason::Ready));
    assert_eq!(list_retained(&world), [2, 3, 4, 5]);
    assert_eq!(world.workloads.keys().collect::<Vec<_>>(), [&1]);
}

#[test]
fn recovery_under_delete_deletes_the_other_pvcs() {
    let mut world = lose_quorum();
    world.goal.retains_claims = false;
    request_recovery(&mut world, 1);
    assert!(settle(&mut world).contains(&"discard 2".to_owned()));
    assert!(list_retained(&world).is_empty());
}

#[test]
fn withdrawn_recovery_starts_the_stopped_members_again() {
    let mut world = lose_quorum();
    request_recovery(&mut world, 1);
    world.run_for(1);
    assert_eq!(world.workloads[&2].facts.replicas, 0);
    world.goal.recovery = None;
    world.run_for(50);
    assert!(world.servers.is_up(2));
}

#[test]
fn retained_pvcs_alone_prevent_an_empty_bootstrap() {
    let mut world = running(3);
    restore_in_place(&mut world, 2);
    settle(&mut world);
    [1, 3, 4].into_iter().for_each(|id| world.delete_workload(id));
    world.claims.retain(|_, claim| claim.facts.is_retained);
    world.recorded_id = None;
    assert_eq!(world.run_for(50), []);
    assert!(world.plan().message.contains("only retained PVCs are left (zoo-2-data)"));
}

#[test]
fn replaced_member_is_the_one_that_leaves() {
    let mut world = running(3);
    world.goal.storage_bytes = 5;
    let replaced = {
        let observed = world.observe();
        let view = View::new(&world.goal, &observed);
        find_replaced(&view, Role::Voter).unwrap().0
    };
    assert_eq!(settle(&mut world)[..2], ["add 4".to_owned(), format!("remove {replaced}")]);
}
