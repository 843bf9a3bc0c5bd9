//! Kubernetes objects, as the watches' caches or the API server have them.
//!
//! Objects are kept untyped until they are used, so one that is malformed spoils no list.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::ByteString;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, PostParams};
use kube::core::{Expression, Selector, SelectorExt};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde::de::DeserializeOwned;

use crate::api::{ZooBackup, ZooEnsemble, ZooUser};
use crate::names::{OPERATOR, label};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    ZooEnsemble,
    ZooUser,
    ZooBackup,
    Job,
    Pod,
    PersistentVolumeClaim,
    StatefulSet,
    Service,
    ConfigMap,
    Secret,
    PodDisruptionBudget,
    NetworkPolicy,
}

impl Kind {
    /// What an ensemble is made of.
    pub const PARTS: [Self; 8] = [
        Self::Pod,
        Self::PersistentVolumeClaim,
        Self::StatefulSet,
        Self::Service,
        Self::ConfigMap,
        Self::Secret,
        Self::PodDisruptionBudget,
        Self::NetworkPolicy,
    ];

    pub fn resource(self) -> ApiResource {
        match self {
            Self::ZooEnsemble => ApiResource::erase::<ZooEnsemble>(&()),
            Self::ZooUser => ApiResource::erase::<ZooUser>(&()),
            Self::ZooBackup => ApiResource::erase::<ZooBackup>(&()),
            Self::Job => ApiResource::erase::<Job>(&()),
            Self::Pod => ApiResource::erase::<Pod>(&()),
            Self::PersistentVolumeClaim => ApiResource::erase::<PersistentVolumeClaim>(&()),
            Self::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            Self::Secret => ApiResource::erase::<Secret>(&()),
            Self::PodDisruptionBudget => ApiResource::erase::<PodDisruptionBudget>(&()),
            Self::NetworkPolicy => ApiResource::erase::<NetworkPolicy>(&()),
        }
    }

    pub fn reference(self, namespace: &str, name: &str) -> ObjectRef<DynamicObject> {
        ObjectRef::new_with(name, self.resource()).within(namespace)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// May lag without bound. It is good only for noticing that there is something to do.
    Cache,
    Live,
}

/// Each object that changes. The cache of its kind is fed for as long as this is polled.
pub type Changes = BoxStream<'static, watcher::Result<DynamicObject>>;

pub struct Cluster {
    pub client: Client,
    /// The only namespace that the operator may see.
    scope: Option<String>,
    caches: HashMap<Kind, Store<DynamicObject>>,
}

impl Cluster {
    pub fn new(client: Client, scope: Option<&str>) -> Self {
        Self { client, scope: scope.map(str::to_owned), caches: HashMap::new() }
    }

    /// Starts to cache a kind: every custom resource, or the objects that the operator created.
    pub fn watch(&mut self, kind: Kind) -> Changes {
        let mut config = watcher::Config::default();
        if Kind::PARTS.contains(&kind) {
            config = config.labels(&format!("{}={OPERATOR}", label::MANAGED_BY));
        }
        let writer = Writer::new(kind.resource());
        self.caches.insert(kind, writer.as_reader());
        watcher(self.api_in(kind, None), config)
            .default_backoff()
            .inspect_err(move |error| tracing::warn!(?kind, %error, "a watch failed"))
            .modify(|object| object.metadata.managed_fields = None)
            .reflect(writer)
            .touched_objects()
            .boxed()
    }

    pub fn cache(&self, kind: Kind) -> &Store<DynamicObject> {
        &self.caches[&kind]
    }

    pub fn api(&self, kind: Kind, namespace: &str) -> Api<DynamicObject> {
        self.api_in(kind, Some(namespace))
    }

    /// For one namespace, or for all that the operator watches.
    pub fn api_in(&self, kind: Kind, namespace: Option<&str>) -> Api<DynamicObject> {
        let (client, resource) = (self.client.clone(), kind.resource());
        match namespace.or(self.scope.as_deref()) {
            Some(namespace) => Api::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        }
    }

    pub async fn get(
        &self,
        source: Source,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> kube::Result<Option<Arc<DynamicObject>>> {
        Ok(match source {
            Source::Cache => self.cache(kind).get(&kind.reference(namespace, name)),
            Source::Live => self.api(kind, namespace).get_opt(name).await?.map(Arc::new),
        })
    }

    /// Lists one namespace, or all that the operator watches.
    pub async fn list(
        &self,
        source: Source,
        kind: Kind,
        namespace: Option<&str>,
        selector: &Selector,
    ) -> kube::Result<Vec<Arc<DynamicObject>>> {
        Ok(match source {
            Source::Cache => self.cache(kind).state_filter(|object| {
                (namespace.is_none() || object.metadata.namespace.as_deref() == namespace)
                    && selector.matches(object.labels())
            }),
            Source::Live => {
                let params = ListParams::default().labels_from(selector);
                let list = self.api_in(kind, namespace).list(&params).await?;
                list.into_iter().map(Arc::new).collect()
            }
        })
    }

    /// Creates an object that is never changed, unless an earlier reconcile did.
    pub async fn create(&self, kind: Kind, object: &DynamicObject) -> kube::Result<()> {
        let api = self.api_in(kind, object.metadata.namespace.as_deref());
        match api.create(&PostParams::default(), object).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            created => created.map(drop),
        }
    }

    /// Deletes whatever has this name, if anything does.
    pub async fn delete(&self, kind: Kind, namespace: &str, name: &str) -> kube::Result<()> {
        match self.api(kind, namespace).delete(name, &DeleteParams::background()).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            deleted => deleted.map(drop),
        }
    }
}

pub fn labelled(key: &str, value: &str) -> Selector {
    Expression::Equal(key.into(), value.into()).into()
}

pub fn parse<K: DeserializeOwned>(object: &DynamicObject) -> serde_json::Result<K> {
    serde_json::from_value(serde_json::to_value(object)?)
}

/// The value of a Secret's key, if it is there and is text.
pub fn secret_text<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok()
}

pub fn secret_data(
    entries: impl IntoIterator<Item = (impl Into<String>, impl Into<Vec<u8>>)>,
) -> BTreeMap<String, ByteString> {
    entries.into_iter().map(|(key, value)| (key.into(), ByteString(value.into()))).collect()
}

/// Whether a request failed only because its object or its namespace is being deleted.
pub fn is_going_away(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else { return false };
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    status.is_not_found() || causes.any(|cause| cause.reason == "NamespaceTerminating")
}

/// The API server's own words, where it had any.
pub fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        error => error.to_string(),
    }
}
