//! The membership that a candidate is elected by, and opens its epoch with.

use std::collections::{BTreeMap, BTreeSet};

use crate::local::Local;
use crate::message::Roster;
use crate::{
    Address, ClusterVersion, DiskId, EnsembleId, Founding, Member, MemberId, MemberSpec,
    Membership, Role, Zxid,
};

/// The logged membership, with what zoo.cfg may change in it.
pub(crate) fn current(local: &Local) -> Option<Membership> {
    let mut membership = Membership::clone(local.history.membership()?);
    // A standalone server is given its myid only when it is about to grow.
    let is_own_copy = local.config.is_copy && !membership.has_server_lines();
    if membership.is_standalone()
        && let Some(sole) = membership.members.first_entry()
        && (sole.get().disk == Some(local.disk) || is_own_copy)
    {
        let member = sole.remove();
        membership.members.insert(local.id(), member);
    }
    let logged = membership.clone();
    for (id, member) in &mut membership.members {
        if let Some(address) = local.config.find_address_override(&logged, *id) {
            let host = if address.is_wildcard() { &member.address.host } else { &address.host };
            member.address = Address { host: host.clone(), ..address.clone() };
        }
    }
    hide_standalone_address(local, &mut membership);
    Some(membership)
}

/// A standalone server with one server line publishes no configuration either. Clients would
/// adopt its address, which in Apache's Docker image is `localhost`.
fn hide_standalone_address(local: &Local, membership: &mut Membership) {
    if local.config.is_standalone
        && membership.members.len() == 1
        && let Some(own) = membership.members.get_mut(&local.id())
    {
        own.address.peer_port = 0;
        own.pinned = false;
    }
}

/// Whom this member would found an ensemble with, if it is a founder.
pub(crate) fn roster(local: &Local) -> Option<Roster> {
    let may_bootstrap =
        local.config.bootstrap_block.is_none() && local.history.membership().is_none();
    let specs = founding_specs(local).filter(|_| may_bootstrap)?;
    let voters = specs.iter().filter(|spec| spec.role == Role::Voter).map(|spec| spec.id);
    let voters: BTreeSet<_> = voters.collect();
    voters.contains(&local.id()).then(|| Roster {
        voters: voters.into_iter().collect(),
        majority_suffices: local.config.founding == Founding::Initialize,
    })
}

fn founding_specs(local: &Local) -> Option<Vec<MemberSpec>> {
    if local.config.founding != Founding::Grant {
        return Some(local.config.listed.clone());
    }
    let founders = local.grant.as_ref()?.iter();
    let specs =
        founders.map(|f| MemberSpec { id: f.id, role: Role::Voter, address: f.address.clone() });
    Some(specs.collect())
}

/// The first membership, if the unfounded `peers` are enough to found an ensemble with.
pub(crate) fn founding<'a>(
    local: &mut Local,
    peers: impl Iterator<Item = (MemberId, DiskId, &'a Roster)>,
) -> Option<Membership> {
    let own = roster(local)?;
    let granted = |id, disk| match &local.grant {
        Some(grant) => grant.iter().any(|founder| founder.id == id && founder.disk == disk),
        None => true,
    };
    let mut present: BTreeMap<_, _> = peers
        .map(|(id, disk, roster)| (id, disk, roster.clone()))
        .chain([(local.id(), local.disk, own.clone())])
        .filter(|(id, disk, roster)| roster.voters == own.voters && granted(*id, *disk))
        .map(|(id, disk, roster)| (id, (disk, roster.majority_suffices)))
        .collect();
    if present.len() < own.voters.len() {
        present.retain(|_, (_, majority_suffices)| *majority_suffices);
        // An absent voter may hold an ensemble's data, so it is given time to say so.
        let unopposed = local.now >= local.config.failure_timeout && local.book.heard.is_empty();
        if !own.majority_suffices || !unopposed || present.len() <= own.voters.len() / 2 {
            return None;
        }
    }
    // An ensemble that has grown by `reconfig` may still count this member among its voters.
    let is_unlisted_peer_possible =
        own.voters.len() == 1 && local.config.founding == Founding::AllListed;
    if is_unlisted_peer_possible && local.now < local.config.listen_period() {
        return None;
    }
    let pinned = local.grant.is_some();
    let members = founding_specs(local)?.into_iter().map(|MemberSpec { id, role, address }| {
        (id, Member { role, address, disk: present.get(&id).map(|(disk, _)| *disk), pinned })
    });
    let mut membership = Membership {
        ensemble: EnsembleId(local.rng.u64(..)),
        seed: local.history.last(),
        version: Zxid::ZERO,
        members: members.collect(),
        retired: BTreeSet::new(),
        cluster_version: ClusterVersion::FIRST,
    };
    hide_standalone_address(local, &mut membership);
    Some(membership)
}

/// A new ensemble of this member alone. Its former peers become strangers, so that a quorum of
/// them can never overwrite it or be overwritten.
pub(crate) fn alone(local: &mut Local) -> Option<Membership> {
    let mut membership = current(local)?;
    // The data may have been restored at another address than the one that it records.
    let listed = local.config.own_line().map(|own| &own.address);
    let stored = membership.members.get(&local.id()).map(|own| &own.address);
    let address = listed.filter(|own| !own.is_wildcard()).or(stored).or(listed)?.clone();
    let pinned = membership.members.get(&local.id()).is_some_and(|member| member.pinned);
    let member = Member { role: Role::Voter, address, disk: Some(local.disk), pinned };
    membership.ensemble = EnsembleId(local.rng.u64(..));
    membership.members = BTreeMap::from([(local.id(), member)]);
    membership.retired.clear();
    Some(membership)
}
