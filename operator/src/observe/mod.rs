//! Gathers everything that a reconcile decides from: Kubernetes objects first, then each member's
//! own account of itself, so that the accounts are never the older of the two.

pub mod facts;
mod inventory;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use futures::{StreamExt, stream};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, Secret};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::core::{Expression, Selector};
use zabra_admin::MemberId;

pub use self::inventory::Inventory;
use crate::admin::{self, Admin};
use crate::api::{Auth, ZooEnsemble, ZooUser};
use crate::cluster::{Cluster, Kind, Source, parse};
use crate::names::{Names, OPERATOR, annotation, label, port};
use crate::pki::Authorities;
use crate::plan::Observed;
use crate::users::{self, Refusal};
use crate::{Error, Seconds};

/// How many users' Secrets are read at once.
const CONCURRENT_READS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(2);
/// A member on a silent node is still asked, as only the kubelet may be gone. But each step of its
/// replacement takes several looks, and none should wait long for it.
const PATIENCE_WITH_SILENT_NODE: Duration = Duration::from_millis(300);

pub struct Snapshot {
    pub ensemble: ZooEnsemble,
    pub names: Names,
    pub inventory: Inventory,
    pub users: Vec<UserInput>,
    /// The Secret that `spec.tls.secretName` names.
    pub tls_secret: Option<Secret>,
    pub authorities: Option<Authorities>,
    /// Absent until there are authorities to issue its credential.
    pub admin: Option<Admin>,
    pub observed: Observed,
}

pub struct UserInput {
    pub user: ZooUser,
    /// What the operator last wrote for it.
    pub secret: Option<Secret>,
    /// What `spec.passwordFrom` names. It is not read for a user that is not admitted.
    pub supplied_password: Option<Result<String, Refusal>>,
}

pub fn now() -> Seconds {
    Timestamp::now().as_second()
}

pub async fn observe(
    cluster: &Cluster,
    source: Source,
    ensemble: ZooEnsemble,
    names: Names,
) -> Result<Snapshot, Error> {
    let namespace = names.namespace.as_str();
    let mut inventory = Inventory::default();
    let ours = managed(Expression::Equal(label::ENSEMBLE.into(), names.ensemble.clone()));
    let lists = Kind::PARTS.map(|kind| cluster.list(source, kind, Some(namespace), &ours));
    for (kind, objects) in Kind::PARTS.into_iter().zip(try_join_all(lists).await?) {
        inventory.extend(kind, objects);
    }
    add_unlabelled_claims(cluster, &names, &mut inventory).await?;
    let users = observe_users(cluster, source, &ensemble.spec.auth, &names, &mut inventory).await?;
    let tls_secret =
        read_secret(cluster, namespace, ensemble.spec.tls.secret_name.as_deref()).await?;
    let authorities = inventory.authorities(&names)?;

    let pods: BTreeMap<_, Pod> = inventory.of_members(Kind::Pod, |id| names.pod(id))?;
    let mut observed = facts::gather(&ensemble, &names, &inventory, &pods, now())?;
    let addresses: BTreeMap<_, _> = pods
        .iter()
        .filter_map(|(id, pod)| Some((*id, SocketAddr::new(facts::server_ip(pod)?, port::PEER))))
        .collect();
    let admin = authorities
        .as_ref()
        .map(|ca| Admin::new(&ca.peers, names.clone(), addresses, observed.now))
        .transpose()?;
    if let Some(admin) = &admin {
        ask_members(admin, &pods, &mut observed).await;
    }
    Ok(Snapshot { ensemble, names, inventory, users, tls_secret, authorities, admin, observed })
}

/// A member's pod mounts any PVC of the right name, such as one that was created from a volume
/// snapshot without our labels. It is observed with the labels of its StatefulSet.
async fn add_unlabelled_claims(
    cluster: &Cluster,
    names: &Names,
    inventory: &mut Inventory,
) -> Result<(), Error> {
    const PVC: Kind = Kind::PersistentVolumeClaim;
    let sets: BTreeMap<_, StatefulSet> =
        inventory.of_members(Kind::StatefulSet, |id| names.member(id))?;
    for (id, set) in sets {
        let name = names.claim(id);
        if set.annotations().contains_key(annotation::PVC_UID)
            && inventory.get(PVC, &names.namespace, &name).is_none()
            && let Some(claim) = cluster.get(Source::Live, PVC, &names.namespace, &name).await?
        {
            let mut claim = Arc::unwrap_or_clone(claim);
            claim.labels_mut().extend(set.labels().clone());
            inventory.extend(PVC, [claim.into()]);
        }
    }
    Ok(())
}

async fn ask_members(admin: &Admin, pods: &BTreeMap<MemberId, Pod>, observed: &mut Observed) {
    let calls = observed.members.iter_mut().map(|(id, member)| async move {
        let is_silent = pods.get(id).is_some_and(facts::is_on_silent_node);
        let patience = if is_silent { PATIENCE_WITH_SILENT_NODE } else { PATIENCE };
        match (admin.status(*id, patience).await, &mut member.pod) {
            (Ok(report), _) => member.report = Some(report),
            (Err(admin::Error::NotRunning), _) | (Err(_), None) => {}
            (Err(error), Some(pod)) => pod.trouble = Some(error.to_string()),
        }
    });
    join_all(calls).await;
}

async fn observe_users(
    cluster: &Cluster,
    source: Source,
    auth: &Auth,
    names: &Names,
    inventory: &mut Inventory,
) -> Result<Vec<UserInput>, Error> {
    let all = cluster.list(source, Kind::ZooUser, None, &Selector::default()).await?;
    let reference = Kind::ZooEnsemble.reference(&names.namespace, &names.ensemble);
    let mut users: Vec<ZooUser> = all
        .iter()
        .filter(|user| user.metadata.deletion_timestamp.is_none())
        .filter(|user| users::ensemble_of(user).as_ref() == Some(&reference))
        .filter_map(|user| parse(user).ok())
        .collect();
    if users.is_empty() {
        return Ok(Vec::new());
    }
    let selector = managed(Expression::Exists(label::USER.into()));
    inventory.extend(Kind::Secret, cluster.list(source, Kind::Secret, None, &selector).await?);

    let inventory = &*inventory;
    users.sort_by_key(users::seniority);
    let verdicts = users::admit(auth, &names.namespace, &users.iter().collect::<Vec<_>>());
    let inputs = users.into_iter().zip(verdicts).map(|(user, (holdings, _))| async move {
        let (namespace, name) = (user.namespace().unwrap_or_default(), user.name_any());
        let secret = inventory.secret(&namespace, &name);
        let secret = secret.filter(|secret| secret.labels().get(label::USER) == Some(&name));
        let mut supplied_password = None;
        if let Some(source) = user.spec.password_from.as_ref().filter(|_| holdings.is_some()) {
            let read = read_secret(cluster, &namespace, Some(&source.name)).await;
            supplied_password = Some(users::supplied_password(source, read));
        }
        UserInput { user, secret, supplied_password }
    });
    let inputs: Vec<_> = inputs.collect();
    Ok(stream::iter(inputs).buffered(CONCURRENT_READS).collect().await)
}

fn managed(and: Expression) -> Selector {
    [Expression::Equal(label::MANAGED_BY.into(), OPERATOR.into()), and].into_iter().collect()
}

/// Other people's Secrets are polled, since caching them all would cost memory without bound.
async fn read_secret(
    cluster: &Cluster,
    namespace: &str,
    name: Option<&str>,
) -> Result<Option<Secret>, Error> {
    let Some(name) = name else { return Ok(None) };
    let secret = cluster.get(Source::Live, Kind::Secret, namespace, name).await?;
    Ok(secret.as_deref().map(parse).transpose()?)
}
