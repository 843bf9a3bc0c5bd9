//! What the observations add up to: which ensemble this is, who leads, and where each member stands.

use std::collections::BTreeSet;

use zabra_admin::{ClusterVersion, EnsembleId, MemberId, Membership, Role, State, Status};

use super::identity::{
    RecoveryRequest, find_recovery, history, identify, is_clearing, is_retained,
};
use super::{Claim, Goal, Member, Observed, Pod, Provenance, Workload};
use crate::Seconds;

pub struct View<'a> {
    pub goal: &'a Goal,
    pub now: Seconds,
    /// Known once the ensemble has been founded.
    pub id: Option<EnsembleId>,
    /// All that there is belongs to a deleted ensemble of the same name, and is on its way out.
    pub is_clearing: bool,
    pub leader: Option<Leader<'a>>,
    pub cluster_version: Option<ClusterVersion>,
    pub(super) recorded_id: Option<EnsembleId>,
    pub(super) recovery: Option<RecoveryRequest>,
    /// In order of id.
    pub seats: Vec<Seat<'a>>,
}

/// A leader that a quorum has just been heard to follow. Its membership is the truth.
#[derive(Clone, Copy)]
pub struct Leader<'a> {
    pub status: &'a Status,
    pub membership: &'a Membership,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// In the membership. Without a leader to say otherwise, every member is taken to be.
    Seated,
    /// Created to join, and not yet in the membership in its role.
    Joining,
    /// Removed from the membership. Its objects remain.
    Departed,
    /// Outside the membership, with another ensemble's data, which is not ours to delete.
    Stranger,
    /// Removed from the membership. Its PVC is kept, and its id is not reused.
    Retained,
    /// Only a terminating pod or claim is left, which keeps the id from being reused.
    Gone,
}

/// One `myid`.
pub struct Seat<'a> {
    pub id: MemberId,
    pub role: Role,
    pub standing: Standing,
    pub claim: Option<&'a Claim>,
    pub workload: Option<&'a Workload>,
    pub pod: Option<&'a Pod>,
    pub report: Option<&'a Status>,
    /// It and the leader agree that it is in step, and its pod is not on the way out.
    pub is_serving: bool,
    /// The leader counts on it, whatever else may be seen of it.
    pub is_followed: bool,
    /// It holds another ensemble's data.
    pub is_foreign: bool,
    /// It holds data of the ensemble id that a recovery has replaced.
    pub is_abandoned: bool,
    /// Its PVC is not the one that it last ran on, and the operator did not create it.
    pub is_restored: bool,
    /// Its StatefulSet has been scaled to zero for a recovery, and stays so.
    pub is_stopped: bool,
}

impl<'a> View<'a> {
    pub fn new(goal: &'a Goal, observed: &'a Observed) -> Self {
        static ABSENT: Member = Member { claim: None, workload: None, pod: None, report: None };

        let is_clearing = is_clearing(observed);
        let recovery = find_recovery(goal, observed);
        let id = identify(recovery, observed).filter(|_| !is_clearing);
        let leader = id.and_then(|id| find_leader(observed, id));
        let reports = observed.members.values().filter_map(|member| member.report.as_ref());
        let own =
            reports.filter(|it| it.membership.as_ref().is_some_and(|m| Some(m.ensemble) == id));
        let cluster_version = match leader {
            Some(leader) => Some(leader.status.cluster_version),
            None => own.map(|report| report.cluster_version).max().max(observed.recorded_version),
        };
        let mut view = Self {
            goal,
            now: observed.now,
            id,
            is_clearing,
            leader,
            cluster_version,
            recorded_id: observed.recorded_id,
            recovery,
            seats: Vec::new(),
        };
        let listed = leader.iter().flat_map(|leader| leader.membership.members.keys());
        let ids: BTreeSet<_> = observed.members.keys().chain(listed).collect();
        let seat = |id: &MemberId| view.seat(*id, observed.members.get(id).unwrap_or(&ABSENT));
        view.seats = ids.into_iter().map(seat).collect();
        view
    }

    /// The members whose objects are kept in place.
    pub fn roster(&self) -> impl Iterator<Item = &Seat<'a>> + Clone {
        let has_left = |seat: &Seat| {
            matches!(seat.standing, Standing::Departed | Standing::Retained | Standing::Gone)
        };
        self.seats.iter().filter(move |seat| !has_left(seat))
    }

    /// The members that are in the ensemble or on their way in.
    pub fn members(&self) -> impl Iterator<Item = &Seat<'a>> + Clone {
        self.roster().filter(|seat| seat.standing != Standing::Stranger)
    }

    pub fn seated(&self) -> impl Iterator<Item = &Seat<'a>> + Clone {
        self.seats.iter().filter(|seat| seat.standing == Standing::Seated)
    }

    pub fn voters(&self) -> impl Iterator<Item = &Seat<'a>> + Clone {
        self.seated().filter(|seat| seat.role == Role::Voter)
    }

    pub fn retained(&self) -> impl Iterator<Item = &Seat<'a>> {
        self.seats.iter().filter(|seat| seat.standing == Standing::Retained)
    }

    /// Whether the members hold data that was copied from another namespace or ensemble name.
    /// Their membership lists the original's addresses, so they can never form a quorum. A sole
    /// voter can, and only needs its address changed.
    pub fn is_copy(&self) -> bool {
        let is_foreign_host = |(id, member): (&MemberId, &zabra_admin::Member)| {
            !self.goal.names.is_member_host(*id, &member.address.host)
        };
        let own = self.seated().filter(|seat| !seat.is_foreign);
        let mut memberships = own.filter_map(|seat| seat.report?.membership.as_ref());
        self.leader.is_none()
            && memberships.any(|m| m.voters().count() > 1 && m.members.iter().all(is_foreign_host))
    }

    /// Whether a quorum serves. An election takes less time than a readiness probe, and members may
    /// serve without the operator reaching them, so failing a leader the kubelets are believed.
    pub fn is_available(&self) -> bool {
        let voters = self.voters().filter(|seat| seat.claim.is_some_and(|c| c.mark.is_some()));
        let ready = voters.clone().filter(|seat| seat.has_healthy_pod());
        // The pods of a dead node stay ready for a while, but their survivors do not.
        let is_left_alone = |seat: &Seat| seat.state() == Some(State::Looking) && seat.is_out();
        self.leader.is_some()
            || ready.count() > voters.clone().count() / 2 && !voters.clone().any(is_left_alone)
    }

    /// The voters that must stay up: all but one, and both of two. A sole voter blocks no drain.
    pub fn min_available(&self) -> usize {
        let needed = match self.members().filter(|seat| seat.role == Role::Voter).count() {
            2 => 2,
            voters => voters.saturating_sub(1),
        };
        // The budget counts every ready pod with a voter's label, even one that has no vote.
        let lingering = self.seats.iter().filter(|seat| {
            seat.role == Role::Voter
                && !matches!(seat.standing, Standing::Seated | Standing::Joining)
                && seat.has_healthy_pod()
        });
        needed + lingering.count()
    }

    pub fn free_ids(&self) -> impl Iterator<Item = MemberId> {
        (1..).filter(|id| self.seats.iter().all(|seat| seat.id != *id))
    }

    fn seat(&self, id: MemberId, member: &'a Member) -> Seat<'a> {
        let Member { claim, workload, pod, report } = member;
        let listed = self.leader.and_then(|leader| leader.membership.members.get(&id));
        let labelled = claim.as_ref().map(|c| c.role).or(workload.as_ref().map(|w| w.role));
        let listed_role = listed.map(|member| member.role);
        let role = if listed_role == Some(Role::Voter) { listed_role } else { labelled };
        let role = role.or(listed_role).unwrap_or(Role::Voter);

        let history = history(member);
        let is_foreign = history.is_some() && history != self.id;
        let is_abandoned = is_foreign && history == self.recovery.map(|it| it.ensemble);
        let is_stopped = self.leader.is_none()
            && self.recovery.is_some_and(|it| Some(it.ensemble) == self.id && it.survivor != id)
            && workload.as_ref().is_some_and(|workload| workload.replicas == 0);
        let is_restored = claim.as_ref().is_some_and(|Claim { provenance, .. }| {
            let recorded = provenance.recorded_uid.as_ref();
            let recorded = recorded.or_else(|| workload.as_ref()?.pvc_uid.as_ref());
            recorded.is_some_and(|uid| *uid != provenance.uid && uid != Provenance::PENDING_UID)
        });
        let kept_claim = claim.as_ref().filter(|claim| !claim.is_deleting);
        let is_retired = |leader: Leader| {
            report.as_ref().is_some_and(|report| leader.membership.retired.contains(&report.disk))
        };
        let standing = match (self.leader, listed_role, kept_claim) {
            _ if self.is_clearing => Standing::Gone,
            (_, Some(listed), _) if listed == role => Standing::Seated,
            (_, Some(_), _) => Standing::Joining,
            _ if is_retained(member) => Standing::Retained,
            (_, None, None) if workload.is_none() => Standing::Gone,
            _ if is_abandoned => Standing::Departed,
            (None, ..) => Standing::Seated,
            (_, None, None) => Standing::Departed,
            _ if is_foreign => Standing::Stranger,
            (Some(leader), None, Some(claim)) if claim.mark.is_some() || is_retired(leader) => {
                Standing::Departed
            }
            _ => Standing::Joining,
        };

        let is_followed = self.leader.is_some_and(|Leader { status, .. }| {
            status.id == id || status.followers.iter().any(|f| f.id == id && f.caught_up)
        });
        let is_serving = is_followed
            && pod.as_ref().is_some_and(|pod| !pod.is_terminating)
            && report
                .as_ref()
                .zip(self.leader)
                .is_some_and(|(report, leader)| leader.leads(report));
        Seat {
            id,
            role,
            standing,
            claim: claim.as_ref(),
            workload: workload.as_ref(),
            pod: pod.as_ref(),
            report: report.as_ref(),
            is_serving,
            is_followed,
            is_foreign,
            is_abandoned,
            is_restored,
            is_stopped,
        }
    }
}

impl Leader<'_> {
    fn leads(&self, report: &Status) -> bool {
        report.state.is_ready()
            && report.epoch == self.status.epoch
            && report.membership.as_ref().map(|m| m.ensemble) == Some(self.membership.ensemble)
            && self.membership.admits(report.id, report.disk)
    }
}

impl Seat<'_> {
    /// What its objects are labelled with.
    pub fn key(&self) -> (MemberId, Role) {
        (self.id, self.role)
    }

    pub fn state(&self) -> Option<State> {
        self.report.map(|report| report.state)
    }

    /// It serves, and Kubernetes knows that it does.
    pub fn is_ready(&self) -> bool {
        self.is_serving && self.pod.is_some_and(|pod| pod.is_ready)
    }

    /// Nobody says that it serves: not the member, the leader or the kubelet. One that merely does
    /// not answer the operator is not out.
    pub fn is_out(&self) -> bool {
        !self.is_followed
            && !self.state().is_some_and(State::is_ready)
            && !self.pod.is_some_and(|pod| pod.is_ready)
    }

    /// As a disruption budget counts it, whatever the member or the leader may say.
    fn has_healthy_pod(&self) -> bool {
        self.pod.is_some_and(|pod| pod.is_ready && !pod.is_terminating)
    }

    pub fn is_out_for(&self, period: Seconds, now: Seconds) -> bool {
        self.is_out() && self.pod.is_some_and(|pod| now - pod.since >= period)
    }

    pub fn is_losing_claim(&self) -> bool {
        self.claim.is_some_and(|claim| claim.is_deleting)
    }

    /// Why it is not ready, as a sentence.
    pub fn trouble(&self) -> String {
        let cause = match (self.pod, self.state()) {
            _ if self.is_foreign => "it holds another ensemble's data; deleting its claim drops it",
            _ if self.is_stopped => "it is stopped for a recovery",
            (None, _) => "it has no pod; its StatefulSet's events may say why",
            (Some(pod), _) if pod.is_terminating => "its pod is terminating",
            (Some(pod), None) => pod.trouble.as_deref().unwrap_or("its pod is starting"),
            (_, Some(State::Unfounded)) => "it holds no data yet",
            (_, Some(State::Looking)) => "it has no leader",
            _ if self.is_serving => "its pod is not ready yet",
            _ => "it is catching up",
        };
        format!("member {} is not ready: {cause}", self.id)
    }
}

fn find_leader(observed: &Observed, id: EnsembleId) -> Option<Leader<'_>> {
    let reports = observed.members.values().filter_map(|member| member.report.as_ref());
    let claimants = reports.clone().filter(|report| report.state == State::Leading);
    claimants
        .filter_map(|status| Some(Leader { status, membership: status.membership.as_ref()? }))
        .filter(|leader| leader.membership.ensemble == id)
        .filter(|leader| {
            let led = reports.clone().filter(|report| leader.leads(report));
            leader.membership.is_quorum(led.map(|report| (report.id, report.disk)))
        })
        .max_by_key(|leader| leader.status.epoch)
}
