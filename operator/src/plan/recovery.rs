//! Rebuilding an ensemble without a quorum from one member, after stopping the others.

use zabra_admin::{EnsembleId, State, Status};

use super::identity::RecoveryRequest;
use super::{Action, Reason, Seat, Step, View};

pub fn recover(view: &View, id: EnsembleId) -> Option<Step> {
    let request = view.recovery.filter(|request| request.ensemble == id)?;
    let member = request.survivor;
    let (survivor, report) = match validate_request(view, request) {
        Ok(valid) => valid,
        Err(cause) => return Some(explain_rejection(view, request, &cause)),
    };
    if view.is_copy() && survivor.claim?.survivor_of != Some(id) {
        let message = format!("recovering the copy from member {member}, as spec.recovery asks");
        let action = Action::SelectSurvivor { member, original: id };
        return Some(Step::act(action, Reason::Recovering, message));
    }

    // A quorum of the others would otherwise go on serving the old ensemble id.
    let others = view.seated().filter(|seat| seat.id != member && !seat.is_foreign);
    let running = others.clone().filter(|seat| seat.workload.is_some() && !seat.is_stopped);
    let running: Vec<_> = running.map(|seat| seat.id).collect();
    if !running.is_empty() {
        let message = format!("stopping members {running:?}, to recover from member {member}");
        return Some(Step::act(Action::Stop(running), Reason::Recovering, message));
    }
    let may_run = |seat: &&Seat| {
        seat.workload.is_some_and(|workload| !workload.is_settled)
            || seat.pod.is_some_and(|pod| !pod.is_past_grace_period)
    };
    if let Some(Seat { id, .. }) = others.clone().find(may_run) {
        return Some(Step::wait(Reason::Recovering, format!("waiting for member {id} to stop")));
    }
    Some(Step::act(
        Action::RecoverAlone { member, disk: report.disk },
        Reason::Recovering,
        format!("rebuilding the ensemble from member {member} at zxid {}", report.logged),
    ))
}

/// The survivor and its report, or the predicate of a sentence that says why it is not used.
fn validate_request<'a>(
    view: &'a View,
    request: RecoveryRequest,
) -> Result<(&'a Seat<'a>, &'a Status), String> {
    let survivor = view.seated().find(|seat| seat.id == request.survivor && !seat.is_foreign);
    let Some((survivor, report, membership)) =
        survivor.and_then(|seat| Some((seat, seat.report?, seat.report?.membership.as_ref()?)))
    else {
        return Err("does not answer with this ensemble's data".to_owned());
    };
    if let Some(zxid) = request.zxid.filter(|zxid| *zxid != report.logged) {
        return Err(format!("is not at zxid {zxid}"));
    }
    let answering = view.seats.iter().filter_map(|seat| Some((seat.id, seat.report?.disk)));
    if report.state != State::Looking || membership.is_quorum(answering) && !view.is_copy() {
        return Err("has enough peers to form a quorum".to_owned());
    }
    Ok((survivor, report))
}

fn explain_rejection(view: &View, request: RecoveryRequest, cause: &str) -> Step {
    let member = request.survivor;
    if request.zxid.is_none() {
        let message = format!("waiting to recover the copy: member {member} {cause}");
        return Step::wait(Reason::Copied, message);
    }
    let mut message = format!("spec.recovery is not acted on: member {member} {cause}");
    if view.seats.iter().any(|seat| seat.is_stopped) {
        message += "; correct it, or remove it to start the stopped members again";
    }
    Step::wait(Reason::NoQuorum, message)
}
