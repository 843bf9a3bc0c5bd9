//! With no leader: founding an ensemble, or waiting for its quorum.
//!
//! Empty disks alone never justify founding. The founders' disk ids are recorded on their claims
//! before any member hears of them, so a disk that is empty because it was wiped is told from one
//! that never held anything.

use zabra_admin::{Founder, Role, State, Zxid};

use super::{
    Action, Claim, Founders, NewClaim, Reason, Seat, Step, View, copy, recovery, storage, versions,
};

pub fn without_leader(view: &View) -> Step {
    match view.id {
        Some(id) => recovery::recover(view, id)
            .or_else(|| copy::select_survivor(view, id))
            .unwrap_or_else(|| Step { action: introduce_newcomers(view), ..no_quorum(view) }),
        None => gather_founders(view).unwrap_or_else(|| found(view)),
    }
}

fn grant_of<'a>(seat: &Seat<'a>) -> Option<&'a Founders> {
    seat.claim?.grant.as_ref()
}

fn is_empty(seat: &Seat) -> bool {
    seat.state() == Some(State::Unfounded)
}

/// Until there is a grant, the founders follow the spec.
fn gather_founders(view: &View) -> Option<Step> {
    let may_hold_data =
        |seat: &Seat| grant_of(seat).is_some() || seat.report.is_some() && !is_empty(seat);
    if view.seats.iter().any(may_hold_data) {
        return None;
    }
    let count = view.voters().count();
    let is_unwanted =
        |claim: &Claim| count > view.goal.voters || storage::misfit(view.goal, claim).is_some();
    let unwanted = view.voters().filter(|seat| {
        seat.claim.is_some_and(|claim| is_unwanted(claim) && (is_empty(seat) || !claim.is_bound))
    });
    if let Some(Seat { id, .. }) = unwanted.last() {
        let message = format!("deleting member {id}, which is empty and does not fit the spec");
        return Some(Step::act(Action::Discard(*id), Reason::Founding, message));
    }
    let missing = view.free_ids().take(view.goal.voters.saturating_sub(count));
    let claims: Vec<_> = missing.map(|id| NewClaim { id, role: Role::Voter, mark: None }).collect();
    (!claims.is_empty())
        .then(|| Step::act(Action::CreateClaims(claims), Reason::Founding, "creating the members"))
}

fn found(view: &View) -> Step {
    if let Some(silent) = view.voters().find(|seat| seat.report.is_none()) {
        return Step::wait(Reason::Founding, silent.trouble());
    }
    let holds_data = |seat: &Seat| seat.report.is_some_and(|report| report.logged > Zxid::ZERO);
    if view.goal.needs_seed && !view.voters().any(holds_data) {
        let message = "no founder holds the data of spec.bootstrap: \
                       delete the ensemble and its claims, and apply it again";
        return Step::wait(Reason::BootstrapFailed, message);
    }
    let disks: Founders =
        view.voters().filter_map(|seat| Some((seat.id, seat.report?.disk))).collect();
    if view.voters().all(|seat| grant_of(seat) == Some(&disks)) {
        let founder = |(&id, &disk)| Founder { id, disk, address: view.goal.address(id) };
        let action = Action::Found {
            to: view.voters().filter(|seat| is_empty(seat)).map(|seat| seat.id).collect(),
            founders: disks.iter().map(founder).collect(),
        };
        return Step::act(action, Reason::Founding, "founding the ensemble");
    }
    // A grant was never used if most of its disks are intact and have no history.
    let is_unused = |grant: &Founders| {
        let intact = grant.iter().filter(|(id, disk)| disks.get(id) == Some(disk));
        intact.count() > grant.len() / 2
    };
    if view.voters().all(is_empty) && view.seats.iter().filter_map(grant_of).all(is_unused) {
        return Step::act(Action::Grant(disks), Reason::Founding, "choosing the founders");
    }
    no_quorum(view)
}

/// Members that slept through a join refuse the newcomer, whose vote they may now need.
fn introduce_newcomers(view: &View) -> Option<Action> {
    let ours = view.seated().filter(|seat| !seat.is_foreign);
    let known = ours.filter_map(|seat| Some((seat.id, seat.report?.membership.as_ref()?)));
    let (_, latest) = known.clone().max_by_key(|(_, membership)| membership.version)?;
    let behind =
        known.filter(|(_, theirs)| latest.voters().any(|id| !theirs.members.contains_key(&id)));
    let to: Vec<_> = behind.map(|(id, _)| id).collect();
    (!to.is_empty()).then(|| Action::Introduce { to, peers: latest.specs().collect() })
}

fn no_quorum(view: &View) -> Step {
    if view.voters().next().is_none() {
        let retained = view.retained().map(|seat| view.goal.names.claim(seat.id));
        let message = match &retained.collect::<Vec<_>>()[..] {
            [] => "every claim is gone; restore them, or recreate the ZooEnsemble to start empty"
                .to_owned(),
            names => format!(
                "only retained PVCs are left ({}); restore the members' PVCs, or delete these and \
                 recreate the ZooEnsemble to start empty",
                names.join(", ")
            ),
        };
        return Step::wait(Reason::NoQuorum, message);
    }
    let absent = view
        .voters()
        .filter(|seat| seat.is_foreign || matches!(seat.state(), None | Some(State::Unfounded)));
    let causes: String = absent.map(|seat| format!("; {}", seat.trouble())).collect();
    if view.is_available() {
        return Step::wait(
            Reason::AwaitingLeader,
            format!("waiting to hear from a leader{causes}"),
        );
    }
    let restored = storage::explain_restored(view).unwrap_or_default();
    let rollback = versions::explain_rollback(view).unwrap_or_default();
    Step::wait(Reason::NoQuorum, format!("no leader has a quorum{restored}{rollback}{causes}"))
}
