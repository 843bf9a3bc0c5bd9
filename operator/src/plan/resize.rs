//! Adding, removing and replacing members, one membership change at a time.
//!
//! A replacement is a resize: the new member joins first, so the old one's data is deleted only
//! when there is a copy to spare, and a newcomer that cannot start costs nothing.

use zabra_admin::{MemberId, MemberSpec, Role, State};

use super::{Action, Leader, NewClaim, Reason, Seat, Standing, Step, View, storage, versions};

pub fn discard_departed(view: &View) -> Option<Step> {
    let seat = view.seats.iter().find(|seat| {
        seat.standing == Standing::Departed
            || seat.standing == Standing::Retained && seat.workload.is_some()
    })?;
    let action = delete_member(view, seat);
    let mut message = format!("deleting member {}, which has left the ensemble", seat.id);
    if action == Action::Retain(seat.id) {
        message += &format!(", and keeping PVC {}", view.goal.names.claim(seat.id));
    }
    Some(Step::act(action, Reason::Resizing, message))
}

/// Keeps a PVC that may hold the only copy of some writes.
fn delete_member(view: &View, seat: &Seat) -> Action {
    // A leader on restored PVCs may have a membership from before this member was added.
    let may_be_later = seat.standing == Standing::Departed
        && view.leader.is_some_and(|leader| !storage::has_unrestored_quorum(view, &leader));
    let is_unique =
        if seat.is_abandoned { view.goal.retains_claims } else { seat.is_restored || may_be_later };
    let is_kept = seat.claim.is_some_and(|it| it.is_retained || is_unique && !it.is_deleting);
    if is_kept { Action::Retain(seat.id) } else { Action::Discard(seat.id) }
}

/// The member of `role` that the next newcomer replaces, and why.
pub fn find_replaced(view: &View, role: Role) -> Option<(MemberId, &'static str)> {
    let seated = view.seated().filter(|seat| seat.role == role);
    let seat = seated.max_by_key(|seat| rank_for_removal(view, seat))?;
    Some((seat.id, defect(view, seat)?))
}

/// The least dependable goes first, so that it is never the one that is left.
fn rank_for_removal(view: &View, seat: &Seat) -> impl Ord + use<> {
    let is_defective = defect(view, seat).is_some();
    (is_dead(view, seat), seat.is_losing_claim(), is_defective, seat.is_out(), seat.id)
}

pub fn resize(view: &View, leader: &Leader, role: Role) -> Option<Step> {
    let (seated, joining): (Vec<&Seat>, Vec<&Seat>) = view
        .members()
        .filter(|seat| seat.role == role)
        .partition(|seat| seat.standing == Standing::Seated);
    let wanted = view.goal.count(role);
    let replaced = find_replaced(view, role);
    let (reason, purpose) = match replaced {
        Some((id, why)) => (Reason::Replacing, format!("replacing member {id}, as {why}")),
        None => (Reason::Resizing, format!("resizing to {}={wanted}", field(role))),
    };
    let explain =
        |step: Step| Step { reason, message: format!("{purpose}: {}", step.message), ..step };
    let room = if seated.len() > wanted {
        0
    } else {
        wanted + usize::from(replaced.is_some()) - seated.len()
    };

    let surplus = joining.iter().max_by_key(|seat| (seat.report.is_none(), seat.id));
    let defective = joining.iter().find(|seat| defect(view, seat).is_some());
    if let Some(seat) = defective.or(surplus.filter(|_| joining.len() > room)) {
        return Some(drop_newcomer(view, leader, seat));
    }
    if seated.len() > wanted {
        let leaving = seated.into_iter().max_by_key(|seat| rank_for_removal(view, seat))?;
        return Some(explain(remove(view, leader, leaving)));
    }
    if joining.len() < room {
        let ids = view.free_ids().take(room - joining.len());
        let claims = ids.map(|id| NewClaim { id, role, mark: None }).collect();
        return Some(explain(Step::act(Action::CreateClaims(claims), reason, "creating members")));
    }

    let (up, down): (Vec<&Seat>, Vec<&Seat>) =
        joining.iter().partition(|seat| seat.report.is_some());
    // Two voters are frailer than one, so that size is entered only with the way out in sight.
    let needed = if role == Role::Voter && seated.len() == 1 { room.min(2) } else { 1 };
    Some(match up.first() {
        Some(seat) if up.len() >= needed => {
            let message = format!("adding member {}", seat.id);
            explain(Step::act(join(view, leader, seat), reason, message))
        }
        _ => explain(Step::wait(reason, down.first()?.trouble())),
    })
}

/// Brings `/zookeeper/config` into line with the port that a restarted member listens on.
pub fn readdress(view: &View, leader: &Leader) -> Option<Step> {
    let seat = view.seated().find(|seat| {
        seat.is_serving
            && seat.pod.is_some_and(|pod| pod.revision == view.goal.revision)
            && leader.membership.members[&seat.id].address != view.goal.address(seat.id)
    })?;
    let message = format!("publishing the new address of member {}", seat.id);
    Some(Step::act(join(view, leader, seat), Reason::Updating, message))
}

/// Why a member should be replaced, if it should.
fn defect(view: &View, seat: &Seat) -> Option<&'static str> {
    if seat.is_foreign && !seat.is_losing_claim() {
        return None;
    }
    let misfit = seat.claim.and_then(|claim| storage::misfit(view.goal, claim));
    // It may have lost votes and acknowledged writes since the snapshot that it was restored from.
    let is_restored = seat.is_restored
        && seat.role == Role::Voter
        && view.leader.is_some_and(|leader| storage::has_unrestored_quorum(view, &leader));
    misfit
        .or(is_restored.then_some("its PVC was restored or swapped"))
        .or(is_dead(view, seat).then_some("it has been down for longer than spec.replaceAfter"))
}

fn is_dead(view: &View, seat: &Seat) -> bool {
    let is_on_its_way = match seat.standing {
        Standing::Joining => seat.report.is_some(),
        _ => seat.state() == Some(State::Synchronising),
    };
    let is_overdue = view.goal.replace_after.is_some_and(|limit| seat.is_out_for(limit, view.now));
    is_overdue && !is_on_its_way && !seat.is_foreign && !versions::has_failed_update(view, seat)
}

fn join(view: &View, leader: &Leader, seat: &Seat) -> Action {
    Action::Join {
        leader: leader.status.id,
        member: MemberSpec { id: seat.id, role: seat.role, address: view.goal.address(seat.id) },
        peers: leader.membership.specs().collect(),
        version: leader.membership.version,
    }
}

fn leave(leader: &Leader, seat: &Seat) -> Action {
    Action::Remove { leader: leader.status.id, member: seat.id, version: leader.membership.version }
}

fn drop_newcomer(view: &View, leader: &Leader, seat: &Seat) -> Step {
    // A voter that is listed only as an observer has to leave the membership all the same.
    let is_listed = leader.membership.members.contains_key(&seat.id);
    let action = if is_listed { leave(leader, seat) } else { delete_member(view, seat) };
    Step::act(action, Reason::Resizing, format!("dropping member {}, which never joined", seat.id))
}

fn remove(view: &View, leader: &Leader, seat: &Seat) -> Step {
    let id = seat.id;
    let others = view.voters().filter(|other| other.id != id);
    // The quorum never leans on a voter that is out. Any other goes only if the rest are sound.
    if seat.role == Role::Voter
        && !seat.is_out()
        && let Some(unsound) = others.clone().find(|other| !other.is_serving)
    {
        let message = format!("{}, so member {id} is not yet removed", unsound.trouble());
        return Step::wait(Reason::Resizing, message);
    }
    match others.min_by_key(|other| (defect(view, other).is_some(), other.id)) {
        Some(successor) if id == leader.status.id => {
            Step::hand_over(id, successor.id, Reason::Resizing)
        }
        _ => Step::act(leave(leader, seat), Reason::Resizing, format!("removing member {id}")),
    }
}

fn field(role: Role) -> &'static str {
    match role {
        Role::Voter => "spec.replicas",
        Role::Observer => "spec.observers",
    }
}
