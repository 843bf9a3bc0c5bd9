//! Decides the one next step towards the spec. It does no I/O and remembers nothing.

mod copy;
mod facts;
mod founding;
mod identity;
mod recovery;
mod resize;
mod roll;
mod step;
mod storage;
mod versions;
mod view;

pub use facts::{Claim, Founders, Goal, Member, Observed, Pod, Provenance, Recovery, Workload};
pub use resize::find_replaced;
pub use step::{Action, NewClaim, Reason, Step};
pub use storage::misfit;
pub use view::{Leader, Seat, Standing, View};
use zabra_admin::{Role, State};

use crate::Seconds;

/// How long a member may be unready before that is worth a warning.
const STARTING_TIME: Seconds = 30;

pub fn plan(view: &View) -> Step {
    if view.goal.paused {
        return Step::wait(Reason::Paused, "spec.paused is set");
    }
    if view.is_clearing {
        return Step::wait(Reason::Founding, "waiting for the claims of a deleted ensemble to go");
    }
    // Storage comes first: a full or missing volume may be why there is no quorum.
    let repair = storage::restore_claims(view).or_else(|| storage::expand(view));
    if let Some(step) = repair.or_else(|| roll::rescale(view)) {
        return step;
    }
    match &view.leader {
        None => roll::update_broken(view)
            .unwrap_or_else(|| storage::retry_growth(view, founding::without_leader(view))),
        Some(leader) => with_leader(view, leader),
    }
}

fn with_leader(view: &View, leader: &Leader) -> Step {
    if leader.status.changing {
        return Step::wait(Reason::Resizing, "a membership change is in progress");
    }
    if let Some(step) = copy::readdress(view, leader) {
        return step;
    }
    // A concern that has to wait holds up none of the others.
    let (actions, waits): (Vec<_>, Vec<_>) = [
        storage::mark_claims(view, leader),
        // Adoption comes second, since it hides that the leader's membership was restored.
        resize::discard_departed(view),
        storage::adopt_restored(view, leader),
        copy::clear_survivor(view),
        versions::report_failed_update(view),
        roll::update_broken(view),
        resize::resize(view, leader, Role::Voter),
        resize::resize(view, leader, Role::Observer),
        resize::readdress(view, leader),
        roll::update_serving(view, leader),
        await_members(view),
        storage::await_growth(view),
        versions::check_pin(view),
    ]
    .into_iter()
    .flatten()
    .partition(|step| step.action.is_some());

    let next = actions.into_iter().next();
    match next.or_else(|| Some(introduce_wiped(view, leader, waits.into_iter().next()?))) {
        Some(step) => step,
        None => Step::wait(Reason::Ready, "every member serves"),
    }
}

fn await_members(view: &View) -> Option<Step> {
    let seat = view.roster().find(|seat| !seat.is_ready() || seat.is_foreign)?;
    let is_new = |pod: &Pod| !pod.is_ready && view.now - pod.since < STARTING_TIME;
    let reason = if seat.is_foreign {
        Reason::ForeignData
    } else if seat.pod.is_some_and(is_new) {
        Reason::Starting
    } else {
        Reason::MemberDown
    };
    Some(Step::wait(reason, seat.trouble()))
}

/// A member that lost its disk knows only the peers in its zoo.cfg, which may be out of date.
fn introduce_wiped(view: &View, leader: &Leader, wait: Step) -> Step {
    let wiped = view.seated().filter(|seat| seat.state() == Some(State::Unfounded));
    let to: Vec<_> = wiped.map(|seat| seat.id).collect();
    if to.is_empty() {
        return wait;
    }
    let peers = leader.membership.specs().collect();
    Step { action: Some(Action::Introduce { to, peers }), ..wait }
}
