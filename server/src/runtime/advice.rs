//! Telling someone who runs an ensemble by hand why it does not do what their zoo.cfg says.

use std::time::Duration;

use zabra_admin::{Status, TlsStatus};
use zabra_zab::{ClusterVersion, Config, MemberSpec, Membership, Zxid};

use super::Handle;

/// Members that are started together have met by then.
const CHECK_INTERVAL: Duration = Duration::from_secs(3);

/// Logs each piece of advice once, when it starts to apply.
pub(super) async fn advise(handle: Handle) {
    let mut logged = None;
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let advice = handle
            .with_core(|core| find_advice(core.config(), &core.status(TlsStatus::default())))
            .await;
        if let Some(text) = advice.as_ref().filter(|_| advice != logged) {
            tracing::warn!("{text}");
        }
        logged = advice;
    }
}

fn find_advice(config: &Config, status: &Status) -> Option<String> {
    let Some(membership) = &status.membership else {
        return explain_missing_membership(config, status);
    };
    if config.is_copy && status.leader.is_none() {
        let mut voters: Vec<_> = membership.voters().chain(config.listed_voters()).collect();
        voters.sort_unstable();
        voters.dedup();
        return (voters.len() > 1).then(|| format!(
            "this member's data directory is a copy, and has no vote. Start a quorum of the other \
             voters, or all of {voters:?}"
        ));
    }
    let get_role = |spec: &MemberSpec| (spec.id, spec.role);
    if !config.listed.iter().map(get_role).eq(membership.specs().map(|spec| get_role(&spec))) {
        return explain_member_drift(config, status, membership);
    }
    explain_address_drift(config, membership)
}

fn explain_missing_membership(config: &Config, status: &Status) -> Option<String> {
    if let Some(block) = config.bootstrap_block {
        return Some(format!(
            "this member waits to copy the data from a leader, and will not bootstrap an ensemble: \
             {block}. List the ensemble's servers in zoo.cfg. If no quorum still has the data, \
             stop every member and use `zabra restore`, with an empty dataDir and dataLogDir on each"
        ));
    }
    let advice = if config.listed_voters().eq([config.id]) {
        // A sole voter is only listening for an existing ensemble.
        return None;
    } else if status.logged != Zxid::ZERO {
        "this member waits to found an ensemble with its data. Start every voter in zoo.cfg, each \
         with the same import or restore, or with an empty dataDir and dataLogDir"
    } else {
        "this member has no data yet, and waits to be admitted by a leader. If no member has data, \
         start every voter in zoo.cfg, or a majority that each have a file named `initialize` in \
         dataDir"
    };
    Some(advice.to_owned())
}

fn explain_member_drift(
    config: &Config,
    status: &Status,
    membership: &Membership,
) -> Option<String> {
    let listed: Vec<_> = config.listed.iter().map(|spec| spec.id).collect();
    let members: Vec<_> = membership.members.keys().collect();
    let remedy = if !members.contains(&&config.id) && status.leader.is_none() {
        "This member has been removed, and can be stopped".to_owned()
    } else if status.leader.is_none() {
        "Changing them needs a quorum of the present voters. If those are gone for good, copy the \
         data with `zabra export` and `zabra import`"
            .to_owned()
    } else if config.follows_listed && status.cluster_version == ClusterVersion::FIRST {
        "The ensemble will follow the server lines once every member is upgraded and none sets \
         clusterVersion=1"
            .to_owned()
    } else if config.follows_listed {
        "The ensemble changes once a quorum of its voters, and every added server, list the same \
         members and are running"
            .to_owned()
    } else if config.listed_version.is_some() {
        // The dynamic configuration file has been rewritten since it was read.
        return None;
    } else {
        let lines: Vec<_> = config.listed.iter().map(MemberSpec::to_string).collect();
        format!(
            "With reconfigEnabled=true the server lines do not change the ensemble. To make it \
             match them, run as the super-user: zabra reconfig -members '{}'",
            lines.join(",")
        )
    };
    Some(format!(
        "zoo.cfg lists other members than the ensemble has: {listed:?} and {members:?}. {remedy}"
    ))
}

fn explain_address_drift(config: &Config, membership: &Membership) -> Option<String> {
    let is_overridden = |listed: &&MemberSpec| {
        let stored = &membership.members[&listed.id].address;
        config.find_address_override(membership, listed.id).is_none()
            && !listed.address.is_wildcard()
            && (&stored.host, stored.peer_port) != (&listed.address.host, listed.address.peer_port)
    };
    let listed = config.listed.iter().find(is_overridden)?;
    let stored = membership.specs().find(|spec| spec.id == listed.id)?;
    Some(format!(
        "this member started with {listed}, but a later reconfiguration set {stored}, which applies"
    ))
}
