//! What users are told. A status holds nothing that changes while the ensemble is at rest.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use zabra_admin::{Member, Role, State};

use crate::api::{MemberRole, MemberStatus, ZooEnsemble, ZooEnsembleStatus, ZooUserStatus};
use crate::names::{label, role_label};
use crate::plan::{Reason, Seat, Step, View};
use crate::users::Account;

pub const READY: &str = "Ready";
pub const AVAILABLE: &str = "Available";
const ANONYMOUS_EXPOSURE: &str = "AnonymousExposure";
const REVOCATION_UNSUPPORTED: &str = "RevocationUnsupported";

/// Events take no more.
const MAX_MESSAGE_BYTES: usize = 1024;

/// The members as `/zookeeper/config` lists them, or as it last did. A copy's clients are never
/// given the original's addresses.
pub fn connect_string(ensemble: &ZooEnsemble, view: &View) -> Option<String> {
    let names = &view.goal.names;
    if view.is_copy() {
        let [.., service] = names.service_hosts(&names.ensemble);
        return Some(format!("{service}:{}", view.goal.client_port));
    }
    let Some(leader) = view.leader else {
        return ensemble.status.as_ref()?.connect_string.clone();
    };
    let hosts = leader.membership.members.iter().filter_map(|(id, Member { address, .. })| {
        let is_own = names.is_member_host(*id, &address.host);
        let host = if is_own { address.host.clone() } else { names.host(*id) };
        Some(format!("{host}:{}", address.client.as_ref()?.port))
    });
    let hosts: Vec<_> = hosts.collect();
    Some(hosts.join(","))
}

pub fn of_ensemble(ensemble: &ZooEnsemble, view: &View, step: &Step) -> ZooEnsembleStatus {
    let generation = ensemble.metadata.generation;
    let mut conditions = ensemble.status.clone().unwrap_or_default().conditions;
    set_ready(&mut conditions, generation, step);
    let (voters, is_available) = (view.voters().count(), view.is_available());
    let serving = view.voters().filter(|seat| seat.is_serving).count();
    let (reason, message) = match view.id {
        _ if view.leader.is_some() => ("Quorum", format!("{serving} of {voters} voters serve")),
        _ if is_available => ("Quorum", "most voters' pods are ready".to_owned()),
        Some(_) => ("NoQuorum", "no leader has a quorum".to_owned()),
        None => ("Founding", "the ensemble is not founded yet".to_owned()),
    };
    set(&mut conditions, generation, AVAILABLE, is_available, reason, &message);
    let exposure = ensemble.spec.exposes_anonymous_access().then_some((
        "AuthenticationNotRequired",
        "anyone who reaches the NodePort or LoadBalancer Service can read and write; set \
         spec.auth.anonymous to Deny, or accept that with spec.service.allowAnonymous",
    ));
    set_warning(&mut conditions, generation, ANONYMOUS_EXPOSURE, exposure);

    let count = |role, counts: fn(&Seat) -> bool| {
        view.members().filter(|seat| seat.role == role && counts(seat)).count() as i32
    };
    let name = &view.goal.names.ensemble;
    ZooEnsembleStatus {
        observed_generation: generation,
        conditions,
        replicas: count(Role::Voter, |_| true),
        ready_replicas: count(Role::Voter, |seat| seat.is_ready()),
        ready_observers: count(Role::Observer, |seat| seat.is_ready()),
        selector: format!("{}={name},{}={}", label::ENSEMBLE, label::ROLE, role_label(Role::Voter)),
        ensemble_id: view.id.map(|id| id.to_string()),
        cluster_version: view.cluster_version.map(|version| version.0),
        leader: view.leader.map(|leader| leader.status.id),
        connect_string: connect_string(ensemble, view),
        members: view.roster().map(|seat| of_member(view, seat)).collect(),
        retained_claims: view.retained().map(|seat| view.goal.names.claim(seat.id)).collect(),
    }
}

/// Keeps all that was known, but says why nothing is being done.
pub fn of_halted(
    mut status: ZooEnsembleStatus,
    generation: Option<i64>,
    step: &Step,
) -> ZooEnsembleStatus {
    set_ready(&mut status.conditions, generation, step);
    ZooEnsembleStatus { observed_generation: generation, ..status }
}

fn of_member(view: &View, seat: &Seat) -> MemberStatus {
    let role = match seat.state() {
        None => MemberRole::Unreachable,
        Some(State::Unfounded) => MemberRole::Unfounded,
        Some(State::Looking) => MemberRole::Looking,
        Some(State::Synchronising) => MemberRole::Synchronising,
        Some(State::Following) => MemberRole::Follower,
        Some(State::Observing) => MemberRole::Observer,
        Some(State::Leading) => MemberRole::Leader,
    };
    MemberStatus {
        id: seat.id,
        name: view.goal.names.member(seat.id),
        role,
        release: seat.report.map(|report| report.release.clone()),
        supported_version: seat.report.map(|report| report.supported_version.0),
        zxid: seat.report.filter(|_| role == MemberRole::Looking).map(|r| r.logged.to_string()),
    }
}

/// `failure` is why its Secret could not be written.
pub fn of_user(account: &Account, is_in_force: bool, failure: Option<&str>) -> ZooUserStatus {
    let generation = account.user.metadata.generation;
    let mut conditions = account.user.status.clone().unwrap_or_default().conditions;
    // Another user's change, or an election, does not unmake one that was ready.
    let was_ready =
        find(&conditions, READY).is_some_and(|c| is_true(c) && c.observed_generation == generation);
    let (reason, message) = match (&account.refusal, failure) {
        (Some(refusal), _) => (refusal.reason(), refusal.to_string()),
        (None, Some(failure)) => ("WriteFailed", failure.to_owned()),
        _ if is_in_force || was_ready => (READY, "the members know this user".to_owned()),
        _ => ("Pending", "waiting for the ensemble to take the change".to_owned()),
    };
    set(&mut conditions, generation, READY, reason == READY, reason, &message);
    if let Some(is_unsupported) = account.is_revocation_unsupported {
        let warning = is_unsupported.then_some((
            "OutdatedServers",
            "members of release 0.1.0 accept this user's rotated certificates until they expire; \
             upgrade the ensemble's spec.image",
        ));
        set_warning(&mut conditions, generation, REVOCATION_UNSUPPORTED, warning);
    }
    ZooUserStatus { conditions, accepted: account.holdings.clone() }
}

fn set_ready(conditions: &mut Vec<Condition>, generation: Option<i64>, step: &Step) {
    let (holds, reason) = (step.reason == Reason::Ready, format!("{:?}", step.reason));
    set(conditions, generation, READY, holds, &reason, &step.message);
}

/// Sets a condition that is present only while it is true, from its reason and message.
fn set_warning(
    conditions: &mut Vec<Condition>,
    generation: Option<i64>,
    name: &str,
    warning: Option<(&str, &str)>,
) {
    match warning {
        Some((reason, message)) => set(conditions, generation, name, true, reason, message),
        None => conditions.retain(|condition| condition.type_ != name),
    }
}

pub fn set(
    conditions: &mut Vec<Condition>,
    generation: Option<i64>,
    name: &str,
    holds: bool,
    reason: &str,
    message: &str,
) {
    // Messages quote servers' logs and users' text, and are logged in turn.
    let message = message.replace(char::is_control, " ");
    let unchanged = find(conditions, name).filter(|old| is_true(old) == holds);
    let condition = Condition {
        type_: name.to_owned(),
        status: if holds { "True" } else { "False" }.to_owned(),
        reason: reason.to_owned(),
        message: message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned(),
        observed_generation: generation,
        last_transition_time: unchanged
            .map_or_else(|| Time(Timestamp::now()), |old| old.last_transition_time.clone()),
    };
    match conditions.iter_mut().find(|old| old.type_ == name) {
        Some(old) => *old = condition,
        None => conditions.push(condition),
    }
}

pub fn find<'a>(conditions: &'a [Condition], name: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == name)
}

pub fn is_true(condition: &Condition) -> bool {
    condition.status == "True"
}
