//! The objects that the operator created for an ensemble and its users.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::de::DeserializeOwned;
use zabra_admin::MemberId;

use crate::Error;
use crate::cluster::{Kind, parse};
use crate::names::{Names, label};
use crate::pki::Authorities;

#[derive(Default)]
pub struct Inventory(Vec<(Kind, Arc<DynamicObject>)>);

impl Inventory {
    pub fn extend(&mut self, kind: Kind, objects: impl IntoIterator<Item = Arc<DynamicObject>>) {
        self.0.extend(objects.into_iter().map(|object| (kind, object)));
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &DynamicObject> {
        self.0.iter().filter(move |(other, _)| *other == kind).map(|(_, object)| &**object)
    }

    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<&DynamicObject> {
        self.all(kind).find(|DynamicObject { metadata, .. }| {
            metadata.namespace.as_deref() == Some(namespace)
                && metadata.name.as_deref() == Some(name)
        })
    }

    pub fn secret(&self, namespace: &str, name: &str) -> Option<Secret> {
        parse(self.get(Kind::Secret, namespace, name)?).ok()
    }

    /// A Secret that cannot be read is an error, since new authorities would be written over it.
    pub fn authorities(&self, names: &Names) -> Result<Option<Authorities>, Error> {
        let name = names.authority_secret();
        let Some(secret) = self.get(Kind::Secret, &names.namespace, &name) else { return Ok(None) };
        Authorities::load(&parse(secret)?).map(Some).ok_or(Error::Authorities(name))
    }

    pub fn contains_uid(&self, uid: &str) -> bool {
        self.0.iter().any(|(_, object)| object.metadata.uid.as_deref() == Some(uid))
    }

    /// Each member's object of one kind. Others that carry a member's label are not its own.
    pub(super) fn of_members<K: DeserializeOwned>(
        &self,
        kind: Kind,
        name_of: impl Fn(MemberId) -> String,
    ) -> Result<BTreeMap<MemberId, K>, Error> {
        self.all(kind)
            .filter_map(|object| Some((object.labels().get(label::MEMBER)?.parse().ok()?, object)))
            .filter(|(id, object)| object.name_any() == name_of(*id))
            .map(|(id, object)| Ok((id, parse(object)?)))
            .collect()
    }
}
