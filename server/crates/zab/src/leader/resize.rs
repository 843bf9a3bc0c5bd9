//! Following the server lines of zoo.cfg, which is how Apache ZooKeeper is resized when
//! `reconfigEnabled=false`.

use std::collections::BTreeMap;

use crate::profile::{Profile, find_routable_line};
use crate::{Change, DiskId, MemberId, MemberSpec, Membership, Role};

/// A set of members that a quorum of the voters lists, and that differs from the membership.
pub(super) struct ListedChange {
    pub change: Change,
    /// The servers that `change` adds.
    pub added: Vec<MemberSpec>,
    /// Each of `added` is connected, and lists the same set.
    pub is_confirmed: bool,
}

/// `profiles` and `disks` describe the leader and the members that are connected to it.
pub(super) fn find_listed_change(
    current: &Membership,
    profiles: &BTreeMap<MemberId, &Profile>,
    disks: &BTreeMap<MemberId, DiskId>,
) -> Option<ListedChange> {
    let requests: BTreeMap<MemberId, BTreeMap<MemberId, Role>> = profiles
        .iter()
        .filter_map(|(id, profile)| Some((*id, profile.requested_roles()?)))
        .collect();
    let roles = requests.values().find(|roles| {
        let requesters = requests.iter().filter(|(_, other)| other == roles);
        current.is_quorum(requesters.map(|(id, _)| (*id, disks[id])))
    })?;
    let mut requesters = profiles.clone();
    requesters.retain(|id, _| requests.get(id) == Some(roles));

    let mut change = Change::default();
    let mut added = Vec::new();
    for (&id, &role) in roles {
        match current.members.get(&id) {
            Some(member) if member.role == role => {}
            Some(member) => {
                change.joining.push(MemberSpec { id, role, address: member.address.clone() });
            }
            None => {
                let mut lines = requesters.values().flat_map(|profile| &profile.listed);
                let line = find_routable_line(id, &requesters);
                added.push(line.or_else(|| lines.find(|spec| spec.id == id))?.clone());
            }
        }
    }
    change.joining.extend(added.iter().cloned());
    change.leaving.extend(current.members.keys().filter(|id| !roles.contains_key(id)));
    let is_confirmed = added.iter().all(|spec| requesters.contains_key(&spec.id));
    (change != Change::default()).then_some(ListedChange { change, added, is_confirmed })
}
