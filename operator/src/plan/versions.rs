//! Members that cannot run because of their image or settings, and the pinned cluster version.

use zabra_admin::ClusterVersion;

use super::{Pod, Reason, Seat, Step, View};

/// Whether a member is down for a cause that a replacement would share, so that its PVC is kept.
pub fn has_failed_update(view: &View, seat: &Seat) -> bool {
    find_older_version(view, seat).is_some() || fails_on_unproven_revision(view, seat)
}

/// The version that a member's server supports, if the cluster version is higher.
fn find_older_version(view: &View, seat: &Seat) -> Option<ClusterVersion> {
    let supported = seat.report?.supported_version;
    (Some(supported) < view.cluster_version).then_some(supported)
}

fn fails_on_unproven_revision(view: &View, seat: &Seat) -> bool {
    seat.pod.filter(|pod| pod.is_failing && !pod.is_past_grace_period).is_some_and(|pod| {
        let serving = view.members().filter(|other| other.is_serving);
        serving.flat_map(|other| other.pod).all(|other| other.revision != pod.revision)
    })
}

pub fn report_failed_update(view: &View) -> Option<Step> {
    let seat = view.members().find(|seat| has_failed_update(view, seat))?;
    let (id, current) = (seat.id, view.cluster_version?);
    if let Some(supported) = find_older_version(view, seat) {
        let message = format!(
            "the image of member {id} supports cluster version {supported}, but the ensemble is at \
             {current}, and the version never falls; set spec.image to a release that supports it"
        );
        return Some(Step::wait(Reason::IncompatibleVersion, message));
    }
    let message = format!(
        "the update has stopped at member {id}, which keeps its PVC; revert the spec{}; {}",
        explain_rollback(view).unwrap_or_default(),
        seat.trouble()
    );
    Some(Step::wait(Reason::UpdateFailed, message))
}

/// A clause for a condition. A server that exits cannot report which versions it supports.
pub fn explain_rollback(view: &View) -> Option<String> {
    let current = view.cluster_version.filter(|version| *version > ClusterVersion::FIRST)?;
    let answering = view.members().filter(|seat| seat.report.is_some()).flat_map(|seat| seat.pod);
    let is_proven = |pod: &Pod| answering.clone().any(|other| other.revision == pod.revision);
    let mut pods = view.members().flat_map(|seat| seat.pod);
    pods.any(|pod| pod.is_failing && !is_proven(pod)).then(|| {
        format!(
            "; the cluster version is {current}, so spec.image cannot be rolled back to a release \
             that supports only earlier versions"
        )
    })
}

pub fn check_pin(view: &View) -> Option<Step> {
    let (pinned, current) = view.goal.pinned_version.zip(view.cluster_version)?;
    (pinned < current).then(|| {
        let message = format!(
            "spec.clusterVersion is {pinned}, but the ensemble is at {current}, and the version \
             never falls; remove spec.clusterVersion or set it to {current}"
        );
        Step::wait(Reason::IncompatibleVersion, message)
    })
}
