use serde_json::{Value, json};

use super::*;

const BACKUP: &str = "old.apps.00000000000000bb/2027-01-04T060000.412Z.zabra";
const OLDER_BACKUP: &str = "old.apps.00000000000000bb/2027-01-03T060000.412Z.zabra";

/// An ensemble's PVCs and membership, and the ZooEnsemble that currently names them.
struct Scenario {
    ensemble: ZooEnsemble,
    pvcs: Vec<DynamicObject>,
    seed: Zxid,
}

impl Scenario {
    fn create_empty() -> Self {
        let metadata =
            json!({ "uid": "first", "generation": 1, "creationTimestamp": "2027-01-05T00:00:00Z" });
        let ensemble = json!({ "metadata": metadata, "spec": { "replicas": 3 } });
        let ensemble = serde_json::from_value(ensemble).unwrap();
        Self { ensemble, pvcs: vec![make_pvc(); 3], seed: Zxid::ZERO }
    }

    /// As release 0.1.0 left it: only the first PVC has an annotation.
    fn create_restored() -> Self {
        let mut scenario = Self::create_empty();
        scenario.ensemble.spec.bootstrap = make_bootstrap(BACKUP);
        let seed_id = compute_seed_id(&make_bootstrap(BACKUP).unwrap(), &scenario.ensemble);
        scenario.pvcs[0].annotations_mut().insert(annotation::SEEDED.into(), seed_id);
        let restore_time = parse_file_time(BACKUP).unwrap() + 3600;
        scenario.seed = Zxid::new((restore_time - RESTORE_EPOCH_ORIGIN).try_into().unwrap(), 0);
        scenario
    }

    fn set_bootstrap(&mut self, bootstrap: Option<Bootstrap>) {
        self.ensemble.spec.bootstrap = bootstrap;
        *self.ensemble.metadata.generation.as_mut().unwrap() += 1;
    }

    fn recreate_ensemble(&mut self) {
        let metadata = json!({ "uid": "second", "generation": 1, "creationTimestamp": "2027-02-01T00:00:00Z" });
        self.ensemble.metadata = serde_json::from_value(metadata).unwrap();
    }

    /// Annotates the PVCs, and returns the reason of the `Ready` condition.
    fn reconcile(&mut self) -> Reason {
        let membership = serde_json::from_value(json!({
            "ensemble": zabra_admin::EnsembleId(0xaa), "seed": self.seed, "version": Zxid::ZERO,
            "members": {}, "retired": [],
        }));
        let pvcs: Vec<_> = self.pvcs.iter().collect();
        let origin = Origin::determine(&self.ensemble, &pvcs, Some(&membership.unwrap()));
        for pvc in &mut self.pvcs {
            let entry =
                origin.source_id.clone().map(|id| (annotation::BOOTSTRAP_SOURCE.into(), id));
            pvc.annotations_mut().extend(entry);
        }
        origin.check_ready(Step::wait(Reason::Ready, ""), "zoo").reason
    }
}

fn make_pvc() -> DynamicObject {
    let metadata = json!({ "creationTimestamp": "2027-01-05T00:00:01Z" });
    serde_json::from_value(json!({ "metadata": metadata })).unwrap()
}

fn make_bootstrap(path: &str) -> Option<Bootstrap> {
    serde_json::from_value(json!({ "backup": { "claim": "backups", "path": path } })).unwrap()
}

#[test]
fn bootstrap_over_ensemble_created_empty_is_not_ready_until_removed() {
    let mut scenario = Scenario::create_empty();
    assert_eq!(scenario.reconcile(), Reason::Ready);
    scenario.set_bootstrap(make_bootstrap(BACKUP));
    assert_eq!(scenario.reconcile(), Reason::BootstrapIgnored);
    scenario.recreate_ensemble();
    assert_eq!(scenario.reconcile(), Reason::BootstrapIgnored);
    scenario.set_bootstrap(None);
    assert_eq!(scenario.reconcile(), Reason::Ready);
}

#[test]
fn source_is_remembered_after_member_replacement_and_recreation() {
    let mut scenario = Scenario::create_restored();
    for index in 0..3 {
        assert_eq!(scenario.reconcile(), Reason::Ready);
        scenario.pvcs[index] = make_pvc();
    }
    scenario.recreate_ensemble();
    for (bootstrap, expected) in [
        (make_bootstrap(OLDER_BACKUP), Reason::BootstrapIgnored),
        (None, Reason::Ready),
        (make_bootstrap(BACKUP), Reason::Ready),
    ] {
        scenario.set_bootstrap(bootstrap);
        assert_eq!(scenario.reconcile(), expected);
    }
}

#[test]
fn ensemble_of_release_0_1_0_stays_ready_without_any_matching_annotation() {
    let mut replaced = Scenario::create_restored();
    replaced.pvcs[0] = make_pvc();
    let mut recreated = Scenario::create_restored();
    recreated.recreate_ensemble();
    for mut scenario in [replaced, recreated] {
        scenario.ensemble.metadata.generation = Some(5);
        assert_eq!(scenario.reconcile(), Reason::Ready);
    }
}

#[test]
fn source_changed_under_release_0_1_0_is_not_ready_until_reverted() {
    let mut scenario = Scenario::create_restored();
    scenario.set_bootstrap(make_bootstrap(OLDER_BACKUP));
    assert_eq!(scenario.reconcile(), Reason::BootstrapIgnored);
    scenario.set_bootstrap(make_bootstrap(BACKUP));
    assert_eq!(scenario.reconcile(), Reason::Ready);
}

#[test]
fn backup_newer_than_retained_pvcs_of_release_0_1_0_is_not_ready() {
    for path in ["zoo.apps.00000000000000aa/own.zabra", "other/2027-01-20T000000.000Z.zabra"] {
        let mut scenario = Scenario::create_restored();
        scenario.recreate_ensemble();
        scenario.ensemble.spec.bootstrap = make_bootstrap(path);
        assert_eq!(scenario.reconcile(), Reason::BootstrapIgnored, "{path}");
    }
}

#[test]
fn bootstrap_added_to_restored_ensemble_with_unknown_source_is_not_ready() {
    let mut scenario = Scenario::create_restored();
    scenario.pvcs[0] = make_pvc();
    scenario.set_bootstrap(None);
    assert_eq!(scenario.reconcile(), Reason::Ready);
    scenario.set_bootstrap(make_bootstrap(OLDER_BACKUP));
    assert_eq!(scenario.reconcile(), Reason::BootstrapIgnored);
}

#[test]
fn source_id_ignores_credentials_options_and_volume_order() {
    let compute = |bootstrap: Value| compute_source_id(&serde_json::from_value(bootstrap).unwrap());
    let [first, second] = ["old-keys", "new-keys"].map(|secret| {
        compute(
            json!({ "backup": { "bucket": { "name": "b", "secretName": secret }, "path": "p" } }),
        )
    });
    assert_eq!(first, second);
    let [a, b] = ["a", "b"].map(|name| json!({ "claim": name }));
    assert_eq!(
        compute(json!({ "apache": { "voters": 3, "volumes": [a, b] } })),
        compute(json!({ "apache": { "voters": 3, "volumes": [b, a], "allowMinority": true } })),
    );
}

#[test]
fn seed_id_of_apache_source_equals_that_of_release_0_1_0() {
    let bootstrap = json!({ "apache": { "voters": 1, "volumes": [{ "claim": "a" }] } });
    let ensemble = Scenario::create_empty().ensemble;
    assert_eq!(
        compute_seed_id(&serde_json::from_value(bootstrap.clone()).unwrap(), &ensemble),
        revision_of(&json!([bootstrap, "first"])),
    );
}
