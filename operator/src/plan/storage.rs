//! Claims: keeping one under every member, at the size and class in the spec.

use zabra_admin::Role;

use super::{Action, Claim, Goal, Leader, NewClaim, Reason, Seat, Step, View};

/// Gives a member whose claim was deleted an empty one. The leader admits the new disk if the
/// others form a quorum; if they do not, an empty disk has no vote and can do no harm.
pub fn restore_claims(view: &View) -> Option<Step> {
    let seat = view.roster().find(|seat| seat.claim.is_none())?;
    Some(Step::act(
        Action::CreateClaims(vec![NewClaim { id: seat.id, role: seat.role, mark: view.id }]),
        Reason::Repairing,
        format!("member {} has lost its claim; creating an empty one", seat.id),
    ))
}

pub fn expand(view: &View) -> Option<Step> {
    let can_grow = |claim: &Claim| {
        claim.is_bound
            && claim.requested_bytes < view.goal.storage_bytes
            && misfit(view.goal, claim).is_none()
    };
    let Seat { id, .. } = view.members().find(|seat| seat.claim.is_some_and(can_grow))?;
    let message = format!("growing the volume of member {id}");
    Some(Step::act(Action::ExpandClaim(*id), Reason::Expanding, message))
}

/// Without a quorum no member can be replaced, so a class that once refused to grow a volume is
/// asked again. That only ever takes the place of a wait, so it holds up no recovery.
pub fn retry_growth(view: &View, step: Step) -> Step {
    if step.action.is_some() || step.reason != Reason::NoQuorum {
        return step;
    }
    let wanted = view.goal.storage_bytes;
    let was_refused = |claim: &Claim| {
        claim.refused_bytes == Some(wanted) && claim.requested_bytes < wanted && !claim.is_deleting
    };
    let refused = view.members().find(|seat| seat.claim.is_some_and(was_refused));
    Step { action: refused.map(|seat| Action::ExpandClaim(seat.id)), ..step }
}

pub fn await_growth(view: &View) -> Option<Step> {
    let is_growing = |claim: &Claim| claim.capacity_bytes < claim.requested_bytes;
    let Seat { id, .. } = view.members().find(|seat| seat.claim.is_some_and(is_growing))?;
    Some(Step::wait(Reason::Expanding, format!("waiting for the volume of member {id} to grow")))
}

/// Why a claim cannot be made to meet the spec, if it cannot.
pub fn misfit(goal: &Goal, claim: &Claim) -> Option<&'static str> {
    let has_wrong_class = match &goal.storage_class {
        Some(class) => claim.class.as_ref() != Some(class),
        None => claim.has_chosen_class,
    };
    let cannot_grow = !claim.is_bound || claim.refused_bytes == Some(goal.storage_bytes);
    if claim.is_deleting {
        Some("its claim is being deleted")
    } else if has_wrong_class {
        Some("its volume is of another storage class")
    } else if claim.requested_bytes > goal.storage_bytes {
        Some("its volume cannot shrink")
    } else if claim.requested_bytes < goal.storage_bytes && cannot_grow {
        Some("its volume cannot grow in place")
    } else {
        None
    }
}

/// Records on their claims that members belong to this ensemble. The mark keeps a second ensemble
/// from being founded over them, and tells a member that has left from one that has yet to join.
pub fn mark_claims(view: &View, leader: &Leader) -> Option<Step> {
    let ensemble = leader.membership.ensemble;
    let unmarked = view.members().filter(|seat| {
        leader.membership.members.contains_key(&seat.id)
            && !seat.is_foreign
            && seat.claim.is_some_and(|claim| claim.mark != Some(ensemble))
    });
    let is_founding = unmarked.clone().any(|seat| seat.claim.is_some_and(|c| c.grant.is_some()));
    let members: Vec<_> = unmarked.map(|seat| seat.id).collect();
    (!members.is_empty()).then(|| {
        Step::act(
            Action::MarkClaims { members, ensemble },
            if is_founding { Reason::Founding } else { Reason::Resizing },
            "recording the membership on the claims",
        )
    })
}

/// Whether most voters run on the PVCs that they had, so that a restored one is not needed.
pub fn has_unrestored_quorum(view: &View, leader: &Leader) -> bool {
    view.voters().filter(|seat| !seat.is_restored).count() >= leader.membership.quorum_size()
}

/// Accepts restored PVCs that the ensemble depends on, once their members serve. An observer has
/// no votes that it could have lost.
pub fn adopt_restored(view: &View, leader: &Leader) -> Option<Step> {
    let is_replaceable = has_unrestored_quorum(view, leader);
    let adopted = view
        .seated()
        .filter(|seat| seat.is_restored && (seat.role == Role::Observer || !is_replaceable));
    // Adopting some voters first would make a quorum of them, and have the rest replaced.
    let is_due = adopted.clone().all(|seat| seat.is_serving || seat.role == Role::Observer);
    let members: Vec<_> = adopted.filter(|seat| seat.is_serving).map(|seat| seat.id).collect();
    (is_due && !members.is_empty()).then(|| {
        let message = format!("accepting the restored PVCs of members {members:?}");
        Step::act(Action::AdoptClaims(members), Reason::Repairing, message)
    })
}

/// A clause for the condition of an ensemble without a quorum.
pub fn explain_restored(view: &View) -> Option<String> {
    let members: Vec<_> = view.voters().filter(|seat| seat.is_restored).map(|s| s.id).collect();
    (!members.is_empty()).then(|| {
        format!(
            "; members {members:?} run on restored PVCs, which vote only while every voter is up"
        )
    })
}
