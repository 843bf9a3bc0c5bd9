//! Which ensemble the observed members belong to.

use zabra_admin::{EnsembleId, MemberId, Membership, Zxid};

use super::{Goal, Member, Observed};

/// A recovery that `spec.recovery` asks for, or that makes a copy independent.
#[derive(Clone, Copy)]
pub struct RecoveryRequest {
    pub ensemble: EnsembleId,
    pub survivor: MemberId,
    /// `None` if the planner chose the survivor.
    pub zxid: Option<Zxid>,
}

/// `spec.recovery` may be left over from an earlier ensemble id, and then yields to a copy's.
pub fn find_recovery(goal: &Goal, observed: &Observed) -> Option<RecoveryRequest> {
    let selected = observed.members.iter().find_map(|(id, member)| {
        let ensemble = member.claim.as_ref()?.survivor_of?;
        Some(RecoveryRequest { ensemble, survivor: *id, zxid: None })
    });
    let specified = goal.recovery.map(|recovery| RecoveryRequest {
        ensemble: recovery.ensemble,
        survivor: recovery.survivor,
        zxid: Some(recovery.zxid),
    });
    let is_current = |specified: &RecoveryRequest| {
        selected.is_none_or(|it| it.ensemble == specified.ensemble)
            || observed.recorded_id == Some(specified.ensemble)
    };
    specified.filter(is_current).or(selected)
}

/// The ensemble whose data a member holds, or last held.
pub fn history(member: &Member) -> Option<EnsembleId> {
    reported_membership(member).map(|membership| membership.ensemble).or_else(|| mark(member))
}

fn reported_membership(member: &Member) -> Option<&Membership> {
    member.report.as_ref()?.membership.as_ref()
}

fn mark(member: &Member) -> Option<EnsembleId> {
    member.claim.as_ref()?.mark
}

pub fn is_retained(member: &Member) -> bool {
    member.claim.as_ref().is_some_and(|claim| claim.is_retained)
}

pub fn is_clearing(observed: &Observed) -> bool {
    let is_granted = |member: &Member| member.claim.as_ref().is_some_and(|c| c.grant.is_some());
    let holders = observed.members.values().filter(|m| history(m).is_some() || is_granted(m));
    let is_deleting = |member: &Member| member.claim.as_ref().is_none_or(|claim| claim.is_deleting);
    observed.recorded_id.is_none()
        && holders.clone().any(is_deleting)
        && holders.filter(|member| !is_retained(member)).all(is_deleting)
}

pub fn identify(recovery: Option<RecoveryRequest>, observed: &Observed) -> Option<EnsembleId> {
    let recovered = recovery.and_then(|recovery| {
        let survivor = observed.members.get(&recovery.survivor).filter(|m| !is_retained(m))?;
        let alone = reported_membership(survivor).filter(|m| m.members.len() == 1);
        alone.map(|m| m.ensemble).or_else(|| mark(survivor)).filter(|id| *id != recovery.ensemble)
    });
    let find_commonest = |retained: bool| {
        let members = observed.members.values().filter(|m| is_retained(m) == retained);
        let ids = members.filter_map(history);
        ids.clone().max_by_key(|id| ids.clone().filter(|other| other == id).count())
    };
    // Retained PVCs never outvote the members', but they do prevent an empty bootstrap.
    recovered
        .or(observed.recorded_id)
        .or_else(|| find_commonest(false))
        .or_else(|| find_commonest(true))
}
