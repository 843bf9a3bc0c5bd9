//! Server-side apply, done only when the object or what is wanted of it has changed.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard};

use kube::ResourceExt;
use kube::api::{DynamicObject, Patch, PatchParams};
use serde_json::json;

use super::{Error, Writer};
use crate::cluster::Kind;
use crate::names::{OPERATOR, annotation};
use crate::observe::Inventory;
use crate::render::Manifest;

/// A version that no Secret has. The API server compares versions only if the object exists, so an
/// apply with this one creates it or conflicts. A plain create would do the same, but the fields
/// that it set could never be dropped by a later apply.
const ONLY_IF_ABSENT: &str = "1";

/// For each object, by UID, a hash of what was last applied and of the object that resulted.
///
/// Comparing fields instead would be fooled by defaults and by admission webhooks. Losing the
/// ledger costs one apply of each object, which changes nothing.
#[derive(Default)]
pub struct Ledger {
    entries: Mutex<HashMap<String, u64>>,
    hasher: RandomState,
}

impl Ledger {
    pub fn is_applied(&self, manifest: &Manifest, inventory: &Inventory) -> bool {
        let existing = inventory.get(manifest.kind, manifest.namespace(), manifest.name());
        existing
            .and_then(|object| Some((object.uid()?, self.hash(manifest, object))))
            .is_some_and(|(uid, hash)| self.entries().get(&uid) == Some(&hash))
    }

    pub fn forget_all_but(&self, inventory: &Inventory) {
        self.entries().retain(|uid, _| inventory.contains_uid(uid));
    }

    fn record(&self, manifest: &Manifest, result: &DynamicObject) {
        self.entries().extend(result.uid().map(|uid| (uid, self.hash(manifest, result))));
    }

    fn hash(&self, manifest: &Manifest, object: &DynamicObject) -> u64 {
        // The generation ignores changes of status, but not every kind has one.
        let generation = object.metadata.generation;
        let version = object.resource_version().filter(|_| generation.is_none());
        let wanted = json!(manifest.object).to_string();
        self.hasher.hash_one((wanted, generation, version, object.labels(), object.annotations()))
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<String, u64>> {
        self.entries.lock().expect("nothing panics while holding the ledger")
    }
}

impl Writer<'_> {
    /// Applies an object if it needs it, and says whether it did.
    pub async fn ensure(&self, manifest: &Manifest) -> Result<bool, Error> {
        if self.ledger.is_applied(manifest, &self.snapshot.inventory) {
            return Ok(false);
        }
        let (kind, name) = (manifest.kind, manifest.name());
        let api = self.cluster.api(kind, manifest.namespace());
        // The inventory lists only our own objects, so it cannot show that a name is free.
        let existing = api.get_opt(name).await.map_err(Error::writing(kind, name))?;
        if existing.as_ref().is_some_and(|existing| !manifest.may_replace(existing)) {
            return Err(Error::NotOurs { kind, name: name.to_owned() });
        }
        let object = guarded(manifest, &self.snapshot.inventory, existing.as_ref())?;
        let params = PatchParams::apply(OPERATOR).force();
        let result = api.patch(name, &params, &Patch::Apply(&object)).await;
        let result = result.map_err(Error::writing(kind, name))?;
        self.ledger.record(manifest, &result);

        if existing.is_none_or(|old| old.resource_version() != result.resource_version()) {
            tracing::debug!(?kind, name, "applied");
            if let Some(pod) = &manifest.mounted_by {
                self.refresh_mounts(pod, result.resource_version()).await;
            }
        }
        Ok(true)
    }

    /// Any change to a pod makes its kubelet look at the mounts now, and not within the minute.
    async fn refresh_mounts(&self, pod: &str, version: Option<String>) {
        let patch = json!({ "metadata": { "annotations": { annotation::CERTIFICATES: version } } });
        if let Err(error) = self.merge(Kind::Pod, pod, patch).await {
            tracing::debug!(%error, "the kubelet will refresh the mounts in its own time");
        }
    }
}

/// A Secret is made from the one that was observed, so it may replace no other: keys would be lost.
fn guarded(
    manifest: &Manifest,
    inventory: &Inventory,
    existing: Option<&DynamicObject>,
) -> Result<DynamicObject, Error> {
    let (kind, name) = (manifest.kind, manifest.name());
    let mut object = manifest.object.clone();
    if kind == Kind::Secret {
        let observed = inventory.get(kind, manifest.namespace(), name);
        let version = observed.and_then(ResourceExt::resource_version);
        if version != existing.and_then(ResourceExt::resource_version) {
            return Err(Error::Changed { kind, name: name.to_owned() });
        }
        object.metadata.resource_version = version.or_else(|| Some(ONLY_IF_ABSENT.into()));
    }
    Ok(object)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_replaces_only_the_version_that_it_was_made_from() {
        let manifest = Manifest::new(Kind::Secret, "home", "zoo-ca", json!({}));
        let at = |version: &str| {
            let mut object = manifest.object.clone();
            object.metadata.resource_version = Some(version.into());
            object
        };
        let condition = |observed: Option<&str>, existing: Option<&str>| {
            let mut inventory = Inventory::default();
            inventory.extend(Kind::Secret, observed.map(|version| at(version).into()));
            let object = guarded(&manifest, &inventory, existing.map(at).as_ref());
            object.ok().map(|object| object.resource_version())
        };
        assert_eq!(condition(None, None), Some(Some(ONLY_IF_ABSENT.into())));
        assert_eq!(condition(Some("7"), Some("7")), Some(Some("7".into())));
        assert_eq!(condition(Some("7"), Some("8")), None);
        assert_eq!(condition(None, Some("7")), None);
    }
}
