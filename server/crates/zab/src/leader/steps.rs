//! Choosing the next membership. Each differs from the last by at most one vote, so that any
//! quorum of the one meets any quorum of the other.

use std::collections::BTreeMap;

use crate::{Change, ChangeError, DiskId, Member, MemberId, Membership, Role};

/// The members that are connected and keep up, the leader included.
pub(super) type Healthy = BTreeMap<MemberId, DiskId>;

/// Refuses a change whose end result could not work.
pub(super) fn check(current: &Membership, change: &Change) -> Result<(), ChangeError> {
    if change.if_version.is_some_and(|version| version != current.version) {
        return Err(ChangeError::StaleVersion { current: current.version });
    }
    let mut specs: BTreeMap<_, _> = current.specs().map(|spec| (spec.id, spec)).collect();
    specs.retain(|id, _| !change.leaving.contains(id));
    specs.extend(change.joining.iter().map(|spec| (spec.id, spec.clone())));
    if !specs.values().any(|spec| spec.role == Role::Voter) {
        return Err(ChangeError::NoVoters);
    }
    let mut owners = BTreeMap::new();
    for spec in specs.values() {
        if let Some(other) = owners.insert((&spec.address.host, spec.address.peer_port), spec.id) {
            return Err(ChangeError::SharedAddress(other, spec.id));
        }
    }
    Ok(())
}

/// The members that `change` has yet to give a vote.
pub(super) fn promotions<'a>(
    current: &'a Membership,
    change: &'a Change,
) -> impl Iterator<Item = MemberId> + 'a {
    let voters = change.joining.iter().filter(|spec| spec.role == Role::Voter);
    voters.map(|spec| spec.id).filter(|id| !current.voters().any(|voter| voter == *id))
}

/// The next step of `change`, or `None` if it is complete. Those to be promoted must be healthy.
pub(super) fn towards(
    current: &Membership,
    change: &Change,
    healthy: &Healthy,
    leader: MemberId,
) -> Result<Option<Membership>, ChangeError> {
    let remaining = std::iter::successors(step(current, change, healthy, leader), |membership| {
        step(membership, change, healthy, leader)
    });
    // Better not to begin than to stop halfway.
    let steps: Vec<_> = remaining.collect();
    if !steps.iter().all(|step| step.is_quorum(healthy.iter().map(|(id, disk)| (*id, *disk)))) {
        return Err(ChangeError::NoQuorum);
    }
    Ok(steps.into_iter().next())
}

fn step(
    current: &Membership,
    change: &Change,
    healthy: &Healthy,
    leader: MemberId,
) -> Option<Membership> {
    let wanted_role = |id: MemberId| match change.joining.iter().rfind(|spec| spec.id == id) {
        Some(spec) => Some(spec.role),
        None if change.leaving.contains(&id) => None,
        None => current.members.get(&id).map(|member| member.role),
    };
    let promoted = promotions(current, change).find(|id| wanted_role(*id) == Some(Role::Voter));
    // Votes are added before any is removed. Those that are down go first and the leader last.
    let demoted = current
        .voters()
        .filter(|id| promoted.is_none() && wanted_role(*id) != Some(Role::Voter))
        .min_by_key(|id| (*id == leader, healthy.contains_key(id)));

    let mut next = current.clone();
    for spec in &change.joining {
        let address = spec.address.clone();
        if let Some(member) = next.members.get_mut(&spec.id) {
            member.pinned |= member.address != address;
            member.address = address;
        } else if spec.role == Role::Observer || promoted == Some(spec.id) {
            let member = Member { role: Role::Observer, address, disk: None, pinned: true };
            next.members.insert(spec.id, member);
        }
    }
    if let Some(member) = promoted.and_then(|id| next.members.get_mut(&id)) {
        member.role = Role::Voter;
        member.disk = promoted.and_then(|id| healthy.get(&id)).copied();
    }
    if let Some(member) = demoted.and_then(|id| next.members.get_mut(&id)) {
        member.role = Role::Observer;
        next.retired.extend(member.disk.take());
    }
    next.members.retain(|id, member| member.role == Role::Voter || wanted_role(*id).is_some());
    (next != *current).then_some(next)
}

/// The next step towards giving a voter on a new disk its vote back. The old disk loses its vote
/// in a step of its own: it may still be running somewhere.
pub(super) fn readmit(current: &Membership, healthy: &Healthy) -> Option<Membership> {
    let (id, disk) = current.voters().find_map(|id| {
        let disk = *healthy.get(&id)?;
        (!current.votes(id, disk)).then_some((id, disk))
    })?;
    let mut next = current.clone();
    let member = next.members.get_mut(&id)?;
    match member.disk.take() {
        Some(former) => next.retired.extend([former]),
        None => member.disk = Some(disk),
    }
    Some(next)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::{ClusterVersion, EnsembleId, MemberSpec, Zxid};

    fn spec(id: MemberId) -> MemberSpec {
        format!("server.{id}=host{id}:2888:3888").parse().unwrap()
    }

    fn voters(ids: &[MemberId]) -> Membership {
        let member = |id: MemberId| Member {
            role: Role::Voter,
            address: spec(id).address,
            disk: Some(DiskId(id)),
            pinned: false,
        };
        Membership {
            ensemble: EnsembleId(1),
            seed: Zxid::ZERO,
            version: Zxid::new(1, 0),
            members: ids.iter().map(|id| (*id, member(*id))).collect(),
            retired: BTreeSet::new(),
            cluster_version: ClusterVersion::LATEST,
        }
    }

    fn healthy(ids: &[MemberId]) -> Healthy {
        ids.iter().map(|id| (*id, DiskId(*id))).collect()
    }

    #[test]
    fn voters_are_added_one_by_one_and_the_leader_leaves_last() {
        let change =
            Change { joining: vec![spec(4), spec(5)], leaving: vec![1, 2], if_version: None };
        let healthy = healthy(&[1, 2, 3, 4, 5]);
        let path = std::iter::successors(Some(voters(&[1, 2, 3])), |current| {
            towards(current, &change, &healthy, 1).unwrap()
        });
        let path: Vec<Vec<_>> = path.map(|step| step.members.into_keys().collect()).collect();
        let expected: [&[MemberId]; 5] =
            [&[1, 2, 3], &[1, 2, 3, 4], &[1, 2, 3, 4, 5], &[1, 3, 4, 5], &[3, 4, 5]];
        assert_eq!(path, expected);
    }

    #[test]
    fn a_change_that_would_strand_the_ensemble_is_not_begun() {
        let change = Change { leaving: vec![2, 3], ..Change::default() };
        let step = towards(&voters(&[1, 2, 3, 4, 5]), &change, &healthy(&[1, 2, 3]), 1);
        assert_eq!(step, Err(ChangeError::NoQuorum));
    }

    #[test]
    fn a_new_disk_votes_only_after_the_old_one_is_retired() {
        let mut healthy = healthy(&[1, 2]);
        healthy.insert(3, DiskId(33));
        let first = readmit(&voters(&[1, 2, 3]), &healthy).unwrap();
        assert_eq!((first.members[&3].disk, first.quorum_size()), (None, 2));
        assert!(first.retired.contains(&DiskId(3)));
        let second = readmit(&first, &healthy).unwrap();
        assert!(second.votes(3, DiskId(33)));
        assert_eq!(readmit(&second, &healthy), None);
    }
}
