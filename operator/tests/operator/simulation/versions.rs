//! Upgrades and rollbacks between release 0.1.0 and this one.

use zabra_admin::ClusterVersion;
use zabra_operator::plan::{Action, Reason};

use super::scenarios::{running, settle};
use super::world::{RELEASED, World};

fn roll_to(world: &mut World, revision: &str) -> Option<ClusterVersion> {
    world.goal.revision = revision.into();
    settle(world);
    world.run_for(10);
    world.recorded_version
}

#[test]
fn pinned_ensemble_rolls_back_and_rises_once_unpinned() {
    let mut world = World::new(7, 3);
    assert_eq!(roll_to(&mut world, RELEASED), Some(ClusterVersion::FIRST));
    world.goal.pinned_version = Some(ClusterVersion::FIRST);
    for revision in ["pinned", RELEASED, "pinned"] {
        assert_eq!(roll_to(&mut world, revision), Some(ClusterVersion::FIRST));
    }
    world.goal.pinned_version = None;
    assert_eq!(roll_to(&mut world, "unpinned"), Some(ClusterVersion::LATEST));
}

#[test]
fn rollback_after_the_version_has_risen_is_explained_and_replaces_no_pvc() {
    for (voters, reason) in [(3, Reason::UpdateFailed), (1, Reason::NoQuorum)] {
        let mut world = running(voters);
        world.run_for(10);
        world.goal.revision = RELEASED.into();
        let mut actions = world.run_for(1000);
        let step = world.plan();
        assert_eq!(step.reason, reason);
        assert!(step.message.contains("the cluster version is 2"), "{step:?}");

        world.goal.revision = "first".into();
        actions.extend(world.run_until(Reason::Ready));
        assert!(!actions.iter().any(|it| matches!(it, Action::CreateClaims(_))), "{actions:?}");
    }
}

#[test]
fn empty_member_on_an_older_image_is_reported_and_not_replaced() {
    let mut world = running(3);
    world.run_for(10);
    world.goal.revision = RELEASED.into();
    world.run_until(Reason::UpdateFailed);
    world.wipe(2);
    assert!(!world.run_for(500).iter().any(|it| matches!(it, Action::CreateClaims(_))));
    assert_eq!(world.plan().reason, Reason::IncompatibleVersion);
}

#[test]
fn pin_below_the_cluster_version_is_reported() {
    let mut world = running(3);
    world.run_for(10);
    world.goal.pinned_version = Some(ClusterVersion::FIRST);
    assert_eq!(world.run_until(Reason::IncompatibleVersion), []);
}
