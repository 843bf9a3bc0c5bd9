//! Carrying out membership changes, one committed step at a time.

use std::time::Duration;

use super::resize::{ListedChange, find_listed_change};
use super::{Leader, steps};
use crate::local::Local;
use crate::{Change, ChangeError, ClusterVersion, MemberId, Membership, Output, Role, profile};

/// In failure timeouts: how long a newcomer may stay unreachable, and how long it may take to
/// catch up.
const CONNECT_PATIENCE: u32 = 3;
const CATCH_UP_PATIENCE: u32 = 600;
/// In failure timeouts: the delay before a change that zoo.cfg asks for is tried again.
const RESIZE_RETRY_DELAY: u32 = 3;

pub(super) struct Reconfiguration {
    change: Change,
    /// The server lines ask for it, so nobody waits for the outcome.
    is_listed: bool,
    started_at: Duration,
    /// Only members that have answered this round count as up. After a pause of the leader's, the
    /// last word from a member can be far older than it seems.
    pub round: u64,
    /// When every newcomer was last connected.
    connected_at: Duration,
}

impl Reconfiguration {
    pub fn promotes(&self, id: MemberId) -> bool {
        self.change.joining.iter().any(|spec| spec.id == id && spec.role == Role::Voter)
    }
}

impl Leader {
    pub fn is_reconfiguring(&self) -> bool {
        self.reconfiguration.is_some()
    }

    pub fn reconfigure(&mut self, local: &mut Local, change: Change) -> Result<(), ChangeError> {
        self.begin_reconfiguration(local, change, false)
    }

    fn begin_reconfiguration(
        &mut self,
        local: &mut Local,
        mut change: Change,
        is_listed: bool,
    ) -> Result<(), ChangeError> {
        if !self.is_accepting(local) {
            return Err(ChangeError::NotLeader);
        }
        if self.is_reconfiguring() {
            return Err(ChangeError::InProgress);
        }
        // A standalone server that grows publishes its own address from then on.
        if self.membership.is_standalone() && !change.leaving.contains(&local.id()) {
            let is_named = change.joining.iter().any(|spec| spec.id == local.id());
            change.joining.extend(local.config.own_line().filter(|_| !is_named).cloned());
        }
        for spec in change.joining.iter_mut().filter(|spec| spec.address.is_wildcard()) {
            let published = self.membership.members.get(&spec.id).map(|m| &m.address.host);
            spec.address.host.clone_from(published.unwrap_or(&local.config.hostname));
        }
        steps::check(&self.membership, &change)?;
        let guests = change.joining.iter().filter(|s| !self.membership.members.contains_key(&s.id));
        local.set_guests(guests.cloned().collect());
        let (now, round) = (local.now, self.begin_round());
        self.reconfiguration =
            Some(Reconfiguration { change, is_listed, started_at: now, round, connected_at: now });
        self.invite_absent(local);
        Ok(())
    }

    /// A step waits for the one before to commit, and the first for the epoch to be established.
    /// Otherwise two leaders' steps could together change more than one vote.
    pub(super) fn advance_membership(&mut self, local: &mut Local, is_heartbeat: bool) {
        if !self.is_accepting(local) || !local.history.membership_is_settled() {
            return;
        }
        if is_heartbeat && !self.is_reconfiguring() {
            if let Some(membership) = self.apply_profiles(local) {
                return self.propose_membership(local, membership);
            }
            self.follow_server_lines(local);
        }
        let followers = self.links.iter().map(|(id, link)| (*id, link.disk));
        let mut members = followers.chain([(local.id(), local.disk)]);
        if !self.is_reconfiguring() && members.all(|(id, disk)| self.membership.admits(id, disk)) {
            return;
        }
        let healthy = self.healthy(local);
        let step = steps::readmit(&self.membership, &healthy)
            .or_else(|| self.next_requested_step(local, &healthy));
        if let Some(membership) = step {
            self.propose_membership(local, membership);
        }
    }

    /// The next membership, if every member allows a later cluster version, or if an earlier
    /// release has published a wildcard address.
    fn apply_profiles(&self, local: &Local) -> Option<Membership> {
        let profiles = self.collect_profiles(local);
        let mut next = Membership::clone(&self.membership);
        profile::replace_wildcard_hosts(&mut next, &profiles, &local.config.hostname);
        let version = profile::find_common_version(&next, &profiles);
        if version > next.cluster_version {
            tracing::info!(name: "cluster_version_raised", "raising the cluster version from {} to {version}", next.cluster_version);
            next.cluster_version = version;
        }
        (next != *self.membership).then_some(next)
    }

    fn follow_server_lines(&mut self, local: &mut Local) {
        // Release 0.1.0 ignored the server lines, and a rollback could not undo a change.
        if local.now < self.next_resize_at
            || self.membership.cluster_version == ClusterVersion::FIRST
        {
            return;
        }
        let followers = self.links.iter().map(|(id, link)| (*id, link.disk));
        let disks = followers.chain([(local.id(), local.disk)]).collect();
        match find_listed_change(&self.membership, &self.collect_profiles(local), &disks) {
            None => local.set_guests(Vec::new()),
            // The added servers can say what they list only once they are connected.
            Some(ListedChange { added, is_confirmed: false, .. }) => local.set_guests(added),
            Some(ListedChange { change, .. }) => {
                let joining: Vec<_> = change.joining.iter().map(|spec| spec.id).collect();
                tracing::info!(name: "listed_change_started", ?joining, leaving = ?change.leaving, "applying the server lines that a quorum lists");
                if let Err(error) = self.begin_reconfiguration(local, change, true) {
                    self.postpone_resize(local, &error);
                }
            }
        }
    }

    fn postpone_resize(&mut self, local: &Local, error: &ChangeError) {
        tracing::warn!("cannot apply the server lines of zoo.cfg yet: {error}");
        self.next_resize_at = local.now + local.config.failure_timeout * RESIZE_RETRY_DELAY;
    }

    fn next_requested_step(
        &mut self,
        local: &mut Local,
        healthy: &steps::Healthy,
    ) -> Option<Membership> {
        let Reconfiguration { change, started_at, connected_at, .. } =
            self.reconfiguration.as_mut()?;
        let lagging: Vec<_> = steps::promotions(&self.membership, change)
            .filter(|id| !healthy.contains_key(id))
            .collect();
        let absent = lagging.iter().find(|id| !self.links.contains_key(id));
        if absent.is_none() {
            *connected_at = local.now;
        }
        let timeout = local.config.failure_timeout;
        let patient = local.now - *connected_at < timeout * CONNECT_PATIENCE
            && local.now - *started_at < timeout * CATCH_UP_PATIENCE;

        let outcome = match absent.or(lagging.first()) {
            Some(_) if patient => return None,
            Some(id) => Err(ChangeError::NotCaughtUp(*id)),
            None => match steps::towards(&self.membership, change, healthy, local.id()) {
                Ok(Some(step)) => return Some(step),
                Ok(None) => Ok(()),
                // A voter that is only a moment behind should not fail the change.
                Err(_) if local.now - *started_at < timeout => return None,
                Err(error) => Err(error),
            },
        };
        self.finish_reconfiguration(local, outcome);
        None
    }

    pub(super) fn finish_reconfiguration(
        &mut self,
        local: &mut Local,
        outcome: Result<(), ChangeError>,
    ) {
        let Some(reconfiguration) = self.reconfiguration.take() else { return };
        local.set_guests(Vec::new());
        match outcome {
            _ if !reconfiguration.is_listed => {
                local.outputs.push_back(Output::ChangeFinished(outcome))
            }
            Ok(()) | Err(ChangeError::NotLeader) => {}
            Err(error) => self.postpone_resize(local, &error),
        }
    }
}
