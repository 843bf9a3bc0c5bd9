//! Reduces Kubernetes objects to the facts that the planner uses.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ContainerStatus, PersistentVolumeClaim, Pod, PodCondition};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::{Resource, ResourceExt};
use zabra_admin::{ClusterVersion, MemberId, Role};

use super::Inventory;
use crate::api::{ZooEnsemble, bytes_of};
use crate::cluster::Kind;
use crate::names::{CONTAINER, Names, annotation, label, role_label};
use crate::plan::{self, Claim, Founders, Observed, Provenance, Workload};
use crate::{Error, Seconds};

pub fn gather(
    ensemble: &ZooEnsemble,
    names: &Names,
    inventory: &Inventory,
    pods: &BTreeMap<MemberId, Pod>,
    now: Seconds,
) -> Result<Observed, Error> {
    let recorded_id = ensemble.status.as_ref().and_then(|s| s.ensemble_id.as_ref()?.parse().ok());
    let recorded_version =
        ensemble.status.as_ref().and_then(|s| s.cluster_version).map(ClusterVersion);
    let mut observed = Observed { now, recorded_id, recorded_version, members: BTreeMap::new() };
    for (id, object) in inventory.of_members(Kind::PersistentVolumeClaim, |id| names.claim(id))? {
        let mut claim = claim(&object);
        // The garbage collector may not have reached it yet.
        claim.is_deleting |= recorded_id.is_none() && is_predecessors(&object, ensemble);
        observed.members.entry(id).or_default().claim = Some(claim);
    }
    for (id, object) in inventory.of_members(Kind::StatefulSet, |id| names.member(id))? {
        observed.members.entry(id).or_default().workload = Some(workload(&object));
    }
    for (id, object) in pods {
        observed.members.entry(*id).or_default().pod = Some(pod(object, now));
    }
    Ok(observed)
}

/// Whether a claim is owned by a deleted ensemble of the same name.
fn is_predecessors(claim: &PersistentVolumeClaim, ensemble: &ZooEnsemble) -> bool {
    matches!(claim.owner_references(), [owner] if owner.kind == ZooEnsemble::kind(&())
        && owner.name == ensemble.name_any()
        && Some(&owner.uid) != ensemble.metadata.uid.as_ref())
}

pub fn format_grant(founders: &Founders) -> String {
    let pairs: Vec<_> = founders.iter().map(|(id, disk)| format!("{id}={disk}")).collect();
    pairs.join(",")
}

/// A damaged grant names no founders, so it still forbids founding.
pub fn parse_grant(text: &str) -> Founders {
    let founder = |pair: &str| {
        let (id, disk) = pair.split_once('=')?;
        Some((id.parse().ok()?, disk.parse().ok()?))
    };
    text.split(',').map(founder).collect::<Option<_>>().unwrap_or_default()
}

fn role(object: &impl ResourceExt) -> Role {
    let is_observer =
        object.labels().get(label::ROLE).is_some_and(|r| r == role_label(Role::Observer));
    if is_observer { Role::Observer } else { Role::Voter }
}

fn revision(object: &impl ResourceExt) -> String {
    object.annotations().get(annotation::REVISION).cloned().unwrap_or_default()
}

pub fn claim(claim: &PersistentVolumeClaim) -> Claim {
    let (spec, status, notes) = (claim.spec.as_ref(), claim.status.as_ref(), claim.annotations());
    let bytes = |list: Option<&BTreeMap<String, Quantity>>| bytes_of(&list?.get("storage")?.0);
    let requested_bytes =
        bytes(spec.and_then(|spec| spec.resources.as_ref()?.requests.as_ref())).unwrap_or_default();
    Claim {
        role: role(claim),
        is_bound: status.and_then(|status| status.phase.as_deref()) == Some("Bound"),
        is_deleting: claim.metadata.deletion_timestamp.is_some(),
        requested_bytes,
        capacity_bytes: bytes(status.and_then(|s| s.capacity.as_ref())).unwrap_or(requested_bytes),
        refused_bytes: notes.get(annotation::REFUSED_SIZE).and_then(|size| size.parse().ok()),
        class: spec.and_then(|spec| spec.storage_class_name.clone()),
        has_chosen_class: notes.contains_key(annotation::CHOSEN_CLASS),
        grant: notes.get(annotation::GRANT).map(|grant| parse_grant(grant)),
        mark: notes.get(annotation::ENSEMBLE_ID).and_then(|id| id.parse().ok()),
        provenance: Provenance {
            uid: claim.uid().unwrap_or_default(),
            recorded_uid: notes.get(annotation::PVC_UID).cloned(),
            is_adopted: notes.contains_key(annotation::RESTORED),
        },
        is_retained: notes.contains_key(annotation::RETAINED),
        survivor_of: notes.get(annotation::SURVIVOR_OF).and_then(|id| id.parse().ok()),
    }
}

fn workload(set: &StatefulSet) -> Workload {
    let seen = set.status.as_ref().and_then(|status| status.observed_generation);
    Workload {
        role: role(set),
        revision: revision(set),
        replicas: set.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1),
        is_settled: seen == set.metadata.generation,
        pvc_uid: set.annotations().get(annotation::PVC_UID).cloned(),
    }
}

fn pod(pod: &Pod, now: Seconds) -> plan::Pod {
    let ready = condition(pod, "Ready");
    let since = ready.and_then(|ready| ready.last_transition_time.as_ref());
    let since = since.or(pod.metadata.creation_timestamp.as_ref());
    // The API server sets this to the end of the grace period.
    let deadline = pod.metadata.deletion_timestamp.as_ref();
    plan::Pod {
        revision: revision(pod),
        running_since: running_since(pod),
        is_ready: ready.is_some_and(|ready| ready.status == "True"),
        since: since.map_or(0, |time| time.0.as_second()),
        is_terminating: deadline.is_some(),
        is_past_grace_period: deadline.is_some_and(|time| time.0.as_second() < now),
        is_failing: describe_container_failure(pod).is_some() || is_restarting(pod),
        trouble: trouble(pod),
    }
}

/// Where to dial, unless the pod is known not to be listening: a dead address costs a timeout.
pub fn server_ip(pod: &Pod) -> Option<IpAddr> {
    running_since(pod)?;
    pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()
}

/// When a kubelet stops reporting, its pods are marked unready and its last word on their
/// containers stays. A readiness gate that is closed looks the same.
pub fn is_on_silent_node(pod: &Pod) -> bool {
    let holds = |name| condition(pod, name).is_some_and(|condition| condition.status == "True");
    holds("ContainersReady") && !holds("Ready")
}

fn running_since(pod: &Pod) -> Option<Seconds> {
    let started = server(pod)?.state.as_ref()?.running.as_ref()?.started_at.as_ref()?;
    pod.metadata.deletion_timestamp.is_none().then(|| started.0.as_second())
}

fn trouble(pod: &Pod) -> Option<String> {
    if let Some(scheduled) = condition(pod, "PodScheduled").filter(|c| c.status == "False") {
        return Some(format!("its pod cannot be scheduled: {}", scheduled.message.as_ref()?));
    }
    describe_container_failure(pod)
}

/// A server that exits at every start is briefly running after each restart. It never passes
/// its startup probe.
fn is_restarting(pod: &Pod) -> bool {
    let exit = server(pod).and_then(|it| it.last_state.as_ref()?.terminated.as_ref());
    let has_started = server(pod).is_some_and(|server| server.started == Some(true));
    exit.is_some() && !has_started
}

fn describe_container_failure(pod: &Pod) -> Option<String> {
    let server = server(pod)?;
    let state = server.state.as_ref().filter(|state| state.running.is_none())?;
    let exit =
        state.terminated.as_ref().or_else(|| server.last_state.as_ref()?.terminated.as_ref());
    match exit {
        Some(exit) => {
            let last_words = exit.message.as_ref().and_then(|log| log.lines().next_back());
            Some(format!("its server stopped: {}", last_words.or(exit.reason.as_deref())?))
        }
        None => {
            let reason = state.waiting.as_ref()?.reason.as_ref()?;
            (!matches!(reason.as_str(), "ContainerCreating" | "PodInitializing"))
                .then(|| format!("its container waits: {reason}"))
        }
    }
}

fn condition<'a>(pod: &'a Pod, name: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == name)
}

fn server(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|c| c.name == CONTAINER)
}
