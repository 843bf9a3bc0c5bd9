//! Whether the data that an ensemble serves came from the source in `spec.bootstrap`.
//!
//! The source is recorded on the PVC of every member, so it outlives the status, the ZooEnsemble
//! and the replacement of any member.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;
use zabra_admin::{Membership, RESTORE_EPOCH_ORIGIN, Zxid};

use crate::api::{Bootstrap, ZooEnsemble};
use crate::cluster::Kind;
use crate::names::annotation;
use crate::observe::Inventory;
use crate::plan::{Reason, Seat, Step, View};
use crate::render::Group;
use crate::transfer::pruning::parse_file_time;
use crate::{Seconds, revision_of};

/// Recorded for data that release 0.1.0 bootstrapped from a source that the spec no longer names.
const UNKNOWN_SOURCE: &str = "unknown";
/// The difference allowed between the clocks of a backup's Job and a restore's.
const CLOCK_SKEW_MAX: Seconds = 300;

#[derive(Debug, PartialEq, Eq)]
pub struct Origin {
    /// The value of [`annotation::BOOTSTRAP_SOURCE`] for every member's PVC.
    source_id: Option<String>,
    /// Why the data is not that of `spec.bootstrap`.
    mismatch: Option<&'static str>,
}

/// Identifies the data that `bootstrap` names, whatever credentials or options are used to read it.
pub fn compute_source_id(bootstrap: &Bootstrap) -> String {
    let backup = bootstrap.backup.as_ref().map(|backup| {
        json!([backup.claim, backup.bucket.as_ref().map(|bucket| &bucket.name), backup.path])
    });
    let volumes = bootstrap.apache.iter().flat_map(|apache| &apache.volumes);
    let mut pvc_names: Vec<_> = volumes.map(|volume| &volume.claim).collect();
    pvc_names.sort();
    revision_of(&json!([backup, pvc_names]))
}

/// The value of [`annotation::SEEDED`].
pub fn compute_seed_id(bootstrap: &Bootstrap, ensemble: &ZooEnsemble) -> String {
    revision_of(&json!([bootstrap, ensemble.uid()]))
}

impl Origin {
    pub fn observe(ensemble: &ZooEnsemble, inventory: &Inventory, view: &View) -> Self {
        let own = view.roster().filter(|seat| !seat.is_foreign);
        let pvcs: Vec<_> = own.filter_map(|seat| get_pvc(inventory, view, seat)).collect();
        Self::determine(ensemble, &pvcs, view.leader.map(|leader| leader.membership))
    }

    /// `pvcs` hold this ensemble's data, and `membership` is its leader's.
    fn determine(
        ensemble: &ZooEnsemble,
        pvcs: &[&DynamicObject],
        membership: Option<&Membership>,
    ) -> Self {
        let list_annotations = |key| pvcs.iter().filter_map(move |pvc| pvc.annotations().get(key));
        let recorded = list_annotations(annotation::BOOTSTRAP_SOURCE).next().cloned();
        let Some(membership) = membership else {
            return Self { source_id: recorded, mismatch: None };
        };
        let is_bootstrapped = membership.seed != Zxid::ZERO;
        let Some(bootstrap) = &ensemble.spec.bootstrap else {
            let source_id = recorded.or(is_bootstrapped.then(|| UNKNOWN_SOURCE.to_owned()));
            return Self { source_id, mismatch: None };
        };
        let (source_id, seed_id) =
            (compute_source_id(bootstrap), compute_seed_id(bootstrap, ensemble));
        let is_other_source = match &recorded {
            _ if list_annotations(annotation::SEEDED).any(|id| *id == seed_id) => false,
            Some(recorded) => *recorded != source_id,
            // Release 0.1.0 recorded no source, so the spec is believed unless it is contradicted.
            None => is_backup_newer(bootstrap, membership) || is_spec_changed(ensemble, pvcs),
        };
        let mismatch = match (is_bootstrapped, is_other_source) {
            (false, _) => Some("an ensemble that was created empty"),
            (true, true) => Some("an ensemble that was bootstrapped from another source"),
            (true, false) => None,
        };
        Self { source_id: if mismatch.is_some() { recorded } else { Some(source_id) }, mismatch }
    }

    /// Records the source on the PVCs among `objects`. A PVC with another ensemble's data keeps its
    /// own value, which a server-side apply without the annotation would remove.
    pub fn annotate_pvcs(&self, objects: &mut [Group], inventory: &Inventory, view: &View) {
        for seat in view.roster() {
            let Some(pvc) = get_pvc(inventory, view, seat) else { continue };
            let own = pvc.annotations().get(annotation::BOOTSTRAP_SOURCE);
            let source_id = if seat.is_foreign { own } else { self.source_id.as_ref() };
            let manifest = objects.iter_mut().flatten().find(|manifest| {
                manifest.kind == Kind::PersistentVolumeClaim && manifest.name() == pvc.name_any()
            });
            if let (Some(manifest), Some(source_id)) = (manifest, source_id) {
                manifest.annotate(annotation::BOOTSTRAP_SOURCE, source_id);
            }
        }
    }

    /// Replaces a step that is `Ready` if `spec.bootstrap` did not take effect.
    pub fn check_ready(&self, step: Step, ensemble_name: &str) -> Step {
        let Some(mismatch) = self.mismatch.filter(|_| step.reason == Reason::Ready) else {
            return step;
        };
        let message = format!(
            "spec.bootstrap was not applied: the PVCs hold the data of {mismatch}, and the members \
             serve that data unchanged. To keep it, remove spec.bootstrap. To load the source \
             instead, apply the manifest under a new name, or delete the ZooEnsemble and the PVCs \
             with the label zabra.dev/ensemble={ensemble_name} and apply it again"
        );
        Step::wait(Reason::BootstrapIgnored, message)
    }
}

fn get_pvc<'a>(inventory: &'a Inventory, view: &View, seat: &Seat) -> Option<&'a DynamicObject> {
    let names = &view.goal.names;
    inventory.get(Kind::PersistentVolumeClaim, &names.namespace, &names.claim(seat.id))
}

/// Whether the backup was taken after the ensemble was bootstrapped. Its directory is named for the
/// id of the ensemble that took it, and the epoch of a restored seed is the time of the restore.
fn is_backup_newer(bootstrap: &Bootstrap, membership: &Membership) -> bool {
    let Some(path) = bootstrap.backup.as_ref().and_then(|backup| backup.path.as_deref()) else {
        return false;
    };
    let restore_time = RESTORE_EPOCH_ORIGIN + Seconds::from(membership.seed.epoch());
    path.contains(&format!(".{}/", membership.ensemble))
        || parse_file_time(path).is_some_and(|time| time > restore_time + CLOCK_SKEW_MAX)
}

/// Whether a PVC was seeded for an earlier spec of this ZooEnsemble. [`annotation::SEEDED`] also
/// differs after a re-creation, as it depends on the UID, but then the PVC is the older object.
fn is_spec_changed(ensemble: &ZooEnsemble, pvcs: &[&DynamicObject]) -> bool {
    ensemble.metadata.generation > Some(1)
        && pvcs.iter().any(|pvc| {
            pvc.annotations().contains_key(annotation::SEEDED)
                && pvc.creation_timestamp() >= ensemble.creation_timestamp()
        })
}

#[cfg(test)]
mod tests;
