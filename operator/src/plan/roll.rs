//! Rolling changes: broken members first, then observers and followers, and the leader last.
//!
//! A member is given the new template only when its turn comes, so a bad one reaches one pod.

use zabra_admin::{Role, State};

use super::{Action, Leader, Reason, Seat, Standing, Step, View};
use crate::Seconds;

/// After this long without a quorum, a member is no longer expected to come back as it is.
const PATIENCE: Seconds = 120;

pub fn rescale(view: &View) -> Option<Step> {
    let seat = view
        .roster()
        .find(|seat| !seat.is_stopped && seat.workload.is_some_and(|w| w.replicas != 1))?;
    let message = format!("scaling the StatefulSet of member {} back to one pod", seat.id);
    Some(Step::act(Action::Rescale(seat.id), Reason::Repairing, message))
}

/// Updates a member that the quorum does not count on. It never waits.
pub fn update_broken(view: &View) -> Option<Step> {
    view.roster().filter(|seat| is_outdated(view, seat)).find_map(|seat| {
        let is_free = runs_current(view, seat) || seat.standing != Standing::Seated;
        let is_due = is_free || is_expendable(view, seat) && may_risk_revision(view, seat);
        is_due.then(|| advance(view, seat, Action::DeletePod(seat.id))).flatten()
    })
}

pub fn update_serving(view: &View, leader: &Leader) -> Option<Step> {
    // Finishing with a member whose template has changed keeps the change to one at a time.
    let order = |seat: &&Seat| {
        let is_leader = seat.id == leader.status.id;
        (!has_current_template(view, seat), is_leader, seat.role == Role::Voter, seat.id)
    };
    let seat = view.seated().filter(|seat| is_outdated(view, seat)).min_by_key(order)?;
    let id = seat.id;
    let wait = |why: &str| {
        Some(Step::wait(Reason::Updating, format!("waiting to update member {id}: {why}")))
    };

    if let Some(unready) = view.members().find(|member| !member.is_ready()) {
        return wait(&unready.trouble());
    }
    if view.voters().count() == 2 || view.members().any(Seat::is_losing_claim) {
        return wait("the membership is changing");
    }
    let pods = view.members().filter_map(|member| member.pod);
    if pods.map(|pod| (view.now - pod.since).max(0)).any(|up| up < view.goal.restart_pause) {
        return wait("spec.restartPause has not passed");
    }
    let others = view.voters().filter(|other| other.id != id);
    if id == leader.status.id
        && let Some(successor) = others.min_by_key(|other| (is_outdated(view, other), other.id))
    {
        return Some(Step::hand_over(id, successor.id, Reason::Updating));
    }
    advance(view, seat, Action::Evict(id)).or_else(|| wait("its StatefulSet is being updated"))
}

/// The next thing to do for a member whose turn it is.
fn advance(view: &View, seat: &Seat, restart: Action) -> Option<Step> {
    let id = seat.id;
    if !has_current_template(view, seat) {
        let message = format!("updating member {id}");
        return Some(Step::act(Action::Update(id), Reason::Updating, message));
    }
    // A claim that is being deleted lasts only as long as the pod that uses it.
    let can_restart =
        seat.workload?.is_settled && !seat.pod?.is_terminating && !seat.is_losing_claim();
    can_restart.then(|| Step::act(restart, Reason::Updating, format!("restarting member {id}")))
}

fn has_current_template(view: &View, seat: &Seat) -> bool {
    seat.workload.is_some_and(|workload| workload.revision == view.goal.revision)
}

fn runs_current(view: &View, seat: &Seat) -> bool {
    seat.pod.is_some_and(|pod| pod.revision == view.goal.revision)
}

fn is_outdated(view: &View, seat: &Seat) -> bool {
    seat.workload.is_some()
        && (!has_current_template(view, seat) || seat.pod.is_some() && !runs_current(view, seat))
}

/// Whether stopping a member takes nothing from the quorum, or from an election that may make one.
fn is_expendable(view: &View, seat: &Seat) -> bool {
    // One that does not answer the operator may still be heard by its peers.
    let uptime = |seat: &Seat| Some(view.now - seat.pod?.running_since?);
    let is_candidate = view.leader.is_none()
        && seat.role == Role::Voter
        && uptime(seat).is_some()
        && seat.state() != Some(State::Unfounded);
    let is_deadlocked = || {
        view.voters()
            .all(|voter| voter.is_out_for(PATIENCE, view.now) && uptime(voter) >= Some(PATIENCE))
    };
    seat.is_out() && (!is_candidate || is_deadlocked())
}

/// A member that is down may be about to return. It is not given a revision that has so far only
/// been seen to fail.
fn may_risk_revision(view: &View, seat: &Seat) -> bool {
    let works = |seat: &Seat| match view.leader {
        Some(_) => seat.is_serving,
        None => seat.report.is_some(),
    };
    let is_proven = view.roster().any(|other| runs_current(view, other) && works(other));
    let is_on_trial = view.seated().any(|other| has_current_template(view, other) && !works(other));
    let is_hopeless = view.leader.is_none() && seat.is_out_for(PATIENCE, view.now);
    has_current_template(view, seat) || is_proven || !is_on_trial || is_hopeless
}
