//! Turning a client's reconfig request into a membership change, with Apache's errors.

use std::collections::BTreeSet;

use zabra_wire::{ErrorCode, Reconfig};
use zabra_zab::{Change, ChangeError, MemberId, MemberSpec, Membership, Role, Zxid};

use crate::Settings;

pub(super) fn parse(
    request: &Reconfig<'_>,
    membership: &Membership,
    settings: &Settings,
) -> Result<Change, ErrorCode> {
    if !settings.reconfig_enabled {
        return Err(ErrorCode::ReconfigDisabled);
    }
    if !membership.has_server_lines() {
        return Err(ErrorCode::Unimplemented);
    }
    let if_version = (request.config_id != -1).then_some(Zxid(request.config_id as u64));
    if if_version.is_some_and(|version| version != membership.version) {
        return Err(ErrorCode::BadVersion);
    }
    let (joining, leaving): (Vec<MemberSpec>, Vec<MemberId>) = match items(request.new_members)? {
        whole if whole.is_empty() => (items(request.joining)?, items(request.leaving)?),
        whole => {
            let staying = |id: &MemberId| whole.iter().any(|spec: &MemberSpec| spec.id == *id);
            let leaving = membership.members.keys().copied().filter(|id| !staying(id)).collect();
            (whole, leaving)
        }
    };
    let mut voters: BTreeSet<_> = membership.voters().filter(|id| !leaving.contains(id)).collect();
    for spec in &joining {
        match spec.role {
            Role::Voter => voters.insert(spec.id),
            Role::Observer => voters.remove(&spec.id),
        };
    }
    if voters.len() < settings.voters_min {
        return Err(ErrorCode::BadArguments);
    }
    Ok(Change { joining, leaving, if_version })
}

fn items<T: std::str::FromStr>(list: Option<&str>) -> Result<Vec<T>, ErrorCode> {
    let items = list.unwrap_or_default().split(',').map(str::trim);
    let items = items.filter(|item| !item.is_empty() && !item.starts_with("version="));
    items.map(|item| item.parse().map_err(|_| ErrorCode::BadArguments)).collect()
}

pub(super) fn error_code(error: &ChangeError) -> ErrorCode {
    match error {
        ChangeError::NotLeader => ErrorCode::ConnectionLoss,
        ChangeError::InProgress => ErrorCode::ReconfigInProgress,
        ChangeError::StaleVersion { .. } => ErrorCode::BadVersion,
        ChangeError::NoVoters | ChangeError::SharedAddress(..) => ErrorCode::BadArguments,
        ChangeError::NotCaughtUp(_) | ChangeError::NoQuorum => ErrorCode::NewConfigNoQuorum,
    }
}
