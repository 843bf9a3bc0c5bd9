//! Everything that one snapshot calls for.

use zabra_admin::{MemberId, Request};

use crate::api::{ZooEnsembleStatus, ZooUserStatus};
use crate::apply::{self, Ledger, Writer};
use crate::cluster::Kind;
use crate::observe::Snapshot;
use crate::plan::{Reason, Step, View, plan};
use crate::render::{self, Blueprint, Certificates, Group};
use crate::transfer::bootstrap::Origin;
use crate::users::{self, Account, Users};
use crate::{pki, status};

pub struct Work<'a> {
    snapshot: &'a Snapshot,
    view: &'a View<'a>,
    ledger: &'a Ledger,
    pub step: Step,
    objects: Vec<Group>,
    users: Users<'a>,
}

/// How the writing of objects went.
#[derive(Default)]
pub struct Synced {
    /// Something was written, so the snapshot is out of date.
    pub has_written: bool,
    pub failure: Option<apply::Error>,
    /// In the order of the accounts.
    user_failures: Vec<Option<String>>,
}

impl<'a> Work<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        blueprint: &Blueprint,
        view: &'a View<'a>,
        ledger: &'a Ledger,
    ) -> Result<Self, pki::Error> {
        let certificates = Certificates::new(snapshot)?;
        let hosts = status::connect_string(&snapshot.ensemble, view);
        let mut objects =
            render::objects(blueprint, snapshot, view, &certificates, hosts.as_deref())?;
        let origin = Origin::observe(&snapshot.ensemble, &snapshot.inventory, view);
        origin.annotate_pvcs(&mut objects, &snapshot.inventory, view);
        let users = users::resolve(snapshot, &certificates, hosts.as_deref());
        let mut work = Self { snapshot, view, ledger, step: plan(view), objects, users };
        if work.step.reason == Reason::Ready {
            if let Some(fault) = certificates.fault() {
                work.step = Step::wait(Reason::InvalidSpec, fault);
            } else if !work.is_directory_in_force() {
                work.step = Step::wait(Reason::Updating, "telling the members of the users");
            }
        }
        work.step = origin.check_ready(work.step, &snapshot.names.ensemble);
        Ok(work)
    }

    /// Whether there is nothing at all to write.
    pub fn is_done(&self) -> bool {
        let secrets = self.users.accounts.iter().flat_map(|account| &account.secret);
        let mut objects = self.objects.iter().flatten().chain(secrets);
        let is_synced = self.view.goal.paused
            || objects.all(|object| self.ledger.is_applied(object, &self.snapshot.inventory))
                && !self.has_unwanted_policy()
                && self.leader_to_inform().is_none();
        is_synced
            && self.step.action.is_none()
            && self.snapshot.ensemble.status.as_ref() == Some(&self.status(&self.step))
            && self.user_statuses(&Synced::default()).next().is_none()
    }

    pub fn status(&self, step: &Step) -> ZooEnsembleStatus {
        status::of_ensemble(&self.snapshot.ensemble, self.view, step)
    }

    /// The users whose status has changed.
    pub fn user_statuses(
        &self,
        synced: &Synced,
    ) -> impl Iterator<Item = (&Account<'a>, ZooUserStatus)> {
        self.users.accounts.iter().enumerate().filter_map(|(index, account)| {
            let is_written = account
                .secret
                .as_ref()
                .is_some_and(|secret| self.ledger.is_applied(secret, &self.snapshot.inventory));
            let failure = synced.user_failures.get(index).and_then(Option::as_deref);
            let status =
                status::of_user(account, is_written && self.is_directory_in_force(), failure);
            (account.user.status.as_ref() != Some(&status)).then_some((account, status))
        })
    }

    /// Brings the objects and the users into line. One failure does not keep the rest from it.
    pub async fn sync(&self, writer: &Writer<'_>) -> Synced {
        let mut synced = Synced::default();
        if self.view.goal.paused {
            return synced;
        }
        for group in &self.objects {
            for object in group {
                if !synced.note(writer.ensure(object).await) {
                    break;
                }
            }
        }
        if self.has_unwanted_policy() {
            let name = &self.snapshot.names.ensemble;
            synced.note(writer.delete(Kind::NetworkPolicy, name).await.map(|()| true));
        }

        let mut has_new_secrets = false;
        for Account { secret, .. } in &self.users.accounts {
            let outcome = match secret {
                Some(secret) => writer.ensure(secret).await,
                None => Ok(false),
            };
            has_new_secrets |= matches!(outcome, Ok(true));
            synced.user_failures.push(outcome.err().map(|error| error.to_string()));
        }
        synced.has_written |= has_new_secrets;
        // The directory was made from the Secrets as they were.
        if let Some(leader) = self.leader_to_inform().filter(|_| !has_new_secrets) {
            let request = Request::SetDirectory(self.users.directory.clone());
            synced.note(writer.call(leader, &request).await.map(|_| true));
        }
        synced
    }

    fn has_unwanted_policy(&self) -> bool {
        !self.snapshot.ensemble.spec.network_policy.enabled
            && self.snapshot.inventory.all(Kind::NetworkPolicy).next().is_some()
    }

    fn leader_to_inform(&self) -> Option<MemberId> {
        let leader = self.view.leader?.status;
        (leader.directory_revision != self.users.directory.revision).then_some(leader.id)
    }

    fn is_directory_in_force(&self) -> bool {
        let mut reports = self.view.members().filter(|seat| seat.is_serving).flat_map(|s| s.report);
        self.view.leader.is_some()
            && reports.all(|report| report.directory_revision == self.users.directory.revision)
    }
}

impl Synced {
    /// Says whether the write succeeded, and keeps the first failure.
    fn note(&mut self, outcome: Result<bool, apply::Error>) -> bool {
        self.has_written |= matches!(outcome, Ok(true));
        let Err(error) = outcome else { return true };
        self.failure.get_or_insert(error);
        false
    }
}
