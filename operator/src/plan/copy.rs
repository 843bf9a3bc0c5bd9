//! Making a copy of an ensemble, such as a namespace that was restored under another name,
//! independent of the original.
//!
//! The copied membership lists the original's addresses. The copy is recovered from the member with
//! the longest log, which gives it a new ensemble id, and no member is ever sent those addresses.

use std::cmp::Reverse;

use zabra_admin::{EnsembleId, MemberSpec, Role};

use super::{Action, Claim, Leader, Reason, Seat, Step, View};

/// Any majority of the voters holds every committed write, and the longest log among them does.
pub fn select_survivor(view: &View, original: EnsembleId) -> Option<Step> {
    if !view.is_copy() {
        return None;
    }
    let own = view.voters().filter(|seat| !seat.is_foreign);
    let holders = own.filter_map(|seat| Some((seat.report?, seat.report?.membership.as_ref()?)));
    let latest = holders.clone().max_by_key(|(report, _)| (report.logged, Reverse(report.id)));
    let cause = match (view.voters().find(|seat| seat.report.is_none()), latest) {
        (Some(unreachable), _) => unreachable.trouble(),
        (None, None) => "no voter holds data".to_owned(),
        (None, Some((report, membership))) => {
            let is_voter = |id| membership.voters().any(|voter| voter == id);
            let count = holders.filter(|(report, _)| is_voter(report.id)).count();
            if count >= membership.quorum_size() {
                let member = report.id;
                let message = format!(
                    "making the copy of ensemble {original} independent, from member {member}"
                );
                let action = Action::SelectSurvivor { member, original };
                return Some(Step::act(action, Reason::Recovering, message));
            }
            format!("only {count} of its {} voters hold data", membership.voters().count())
        }
    };
    let message = format!(
        "the PVCs are a copy of ensemble {original}, which has other addresses. The copy becomes \
         independent once every voter answers and most hold data, or when spec.recovery names a \
         member: {cause}"
    );
    Some(Step::wait(Reason::Copied, message))
}

/// A sole voter, or a survivor that runs release 0.1.0, leads under the original's address. That
/// is corrected before a newcomer is told of it.
pub fn readdress(view: &View, leader: &Leader) -> Option<Step> {
    let id = leader.status.id;
    let host = &leader.membership.members.get(&id)?.address.host;
    if view.goal.names.is_member_host(id, host) {
        return None;
    }
    let member = MemberSpec { id, role: Role::Voter, address: view.goal.address(id) };
    let version = leader.membership.version;
    let action = Action::Join { leader: id, member, peers: Vec::new(), version };
    let message = format!("replacing the copied address {host} of member {id}");
    Some(Step::act(action, Reason::Recovering, message))
}

/// The record identifies the new ensemble id until the status has it, and the abandoned PVCs until
/// they are retained or gone.
pub fn clear_survivor(view: &View) -> Option<Step> {
    let is_selected = |claim: &Claim| claim.survivor_of.is_some();
    let survivor = view.seats.iter().find(|seat| seat.claim.is_some_and(is_selected))?;
    let is_pending = |seat: &Seat| seat.is_abandoned && seat.claim.is_some_and(|c| !c.is_retained);
    (view.recorded_id == view.id && !view.seats.iter().any(is_pending)).then(|| {
        let message = "completing the recovery of the copy";
        Step::act(Action::ClearSurvivor(survivor.id), Reason::Recovering, message)
    })
}
