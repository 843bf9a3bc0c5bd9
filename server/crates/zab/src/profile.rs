//! What a member tells its peers about its release, its zoo.cfg and its data directory.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{ClusterVersion, Config, MemberId, MemberSpec, Membership, Role};

/// Sent with every notice and with every request to follow. A member of version 1 sends none,
/// which is read as the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Profile {
    pub supported_version: ClusterVersion,
    /// The cluster version may rise this far: `supported_version`, unless a setting pins it lower.
    pub allowed_version: ClusterVersion,
    /// The server lines of zoo.cfg.
    pub listed: Vec<MemberSpec>,
    /// `listed` is the membership that this member asks for.
    pub follows_listed: bool,
    /// The data directory is a copy, and has not been readmitted.
    pub is_copy: bool,
}

impl Profile {
    pub fn new(config: &Config) -> Self {
        let supported_version = config.supported_version;
        Self {
            supported_version,
            allowed_version: config
                .pinned_version
                .unwrap_or(supported_version)
                .min(supported_version),
            listed: config.listed.clone(),
            follows_listed: config.follows_listed,
            is_copy: config.is_copy,
        }
    }

    /// The members and roles that this member asks for. Addresses may differ between files.
    pub fn requested_roles(&self) -> Option<BTreeMap<MemberId, Role>> {
        self.follows_listed.then(|| self.listed.iter().map(|spec| (spec.id, spec.role)).collect())
    }
}

/// The highest cluster version that every member allows. A member without a profile may run any
/// release, so it allows only the first.
pub(crate) fn find_common_version(
    membership: &Membership,
    profiles: &BTreeMap<MemberId, &Profile>,
) -> ClusterVersion {
    let allowed = |id| profiles.get(id).map_or(ClusterVersion::FIRST, |p| p.allowed_version);
    membership.members.keys().map(allowed).min().unwrap_or_default()
}

/// The first server line for `id` that names a host rather than a wildcard address.
pub(crate) fn find_routable_line<'a>(
    id: MemberId,
    profiles: &BTreeMap<MemberId, &'a Profile>,
) -> Option<&'a MemberSpec> {
    let mut lines = profiles.values().flat_map(|profile| &profile.listed);
    lines.find(|spec| spec.id == id && !spec.address.is_wildcard())
}

/// In a container a member lists itself as `0.0.0.0`, which clients must not read from
/// `/zookeeper/config`. Uses the host that another member lists for it, or else `hostname`.
pub(crate) fn replace_wildcard_hosts(
    membership: &mut Membership,
    profiles: &BTreeMap<MemberId, &Profile>,
    hostname: &str,
) {
    for (id, member) in &mut membership.members {
        if member.address.is_wildcard() {
            let listed = find_routable_line(*id, profiles).map(|spec| spec.address.host.as_str());
            listed.unwrap_or(hostname).clone_into(&mut member.address.host);
        }
    }
}
