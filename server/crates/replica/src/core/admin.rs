//! Carrying out an administrator's requests.

use zabra_admin::{Refusal, Request, Status, TlsStatus};
use zabra_tree::Internal;
use zabra_zab::{ChangeError, Progress};

use super::{Core, Output};
use crate::state::Ticket;

/// Chosen by the caller, to match a request with its outcome.
pub type AdminId = u64;

/// What an administrator waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Awaited {
    Change,
    Resignation,
    Entry(Ticket),
}

impl Core {
    /// The outcome follows as [`Output::AdminDone`].
    pub fn handle_admin(&mut self, id: AdminId, request: Request) {
        match self.begin_admin(request) {
            Ok(Some(awaited)) => self.admins.push((id, awaited)),
            outcome => self.outputs.push_back(Output::AdminDone(id, outcome.map(drop))),
        }
        self.drain_node();
    }

    fn begin_admin(&mut self, request: Request) -> Result<Option<Awaited>, Refusal> {
        let require = |holds: bool, refusal: &str| {
            if holds { Ok(None) } else { Err(Refusal::Invalid(refusal.to_owned())) }
        };
        match request {
            Request::Status => Ok(None),
            Request::Found(_) if let Some(block) = self.node.config().bootstrap_block => {
                Err(Refusal::Invalid(format!("this member bootstraps no ensemble: {block}")))
            }
            Request::Reconfigure(_) if self.node.config().follows_listed => Err(Refusal::Invalid(
                "reconfiguration rejected: with reconfigEnabled=false the membership follows the \
                 server lines of zoo.cfg"
                    .to_owned(),
            )),
            Request::Found(founders) => require(
                self.node.grant(founders),
                "the grant does not name this disk, or zoo.cfg lacks founding=grant",
            ),
            Request::Introduce(peers) => {
                self.node.introduce(peers);
                Ok(None)
            }
            Request::RecoverAlone(disk) => require(
                self.node.recover_alone(disk),
                "the member runs on another disk, has no data, or has a leader",
            ),
            Request::Reconfigure(change) => match self.node.reconfigure(change) {
                Ok(()) => Ok(Some(Awaited::Change)),
                Err(error) => Err(refusal(error)),
            },
            Request::HandOver(_) if self.sequencer.is_none() => Err(Refusal::NotLeader),
            Request::HandOver(successor) => {
                require(self.node.hand_over(successor), "no such voter is connected")?;
                Ok(Some(Awaited::Resignation))
            }
            Request::SetDirectory(directory) => {
                directory.validate().map_err(|error| Refusal::Invalid(error.to_string()))?;
                let (ticket, write) =
                    (self.waiting.draw_tickets(1), Internal::SetDirectory(directory));
                match self.with_sequencer(|sequencer, desk| sequencer.append(desk, ticket, write)) {
                    Some(true) => Ok(Some(Awaited::Entry(ticket))),
                    _ => Err(Refusal::NotLeader),
                }
            }
        }
    }

    pub(super) fn finish_admin(&mut self, awaited: Awaited, outcome: &Result<(), Refusal>) {
        for (id, _) in self.admins.extract_if(.., |(_, other)| *other == awaited) {
            self.outputs.push_back(Output::AdminDone(id, outcome.clone()));
        }
    }

    pub(super) fn finish_admins_on_resigning(&mut self) {
        self.finish_admin(Awaited::Resignation, &Ok(()));
        for (id, _) in self.admins.drain(..) {
            self.outputs.push_back(Output::AdminDone(id, Err(Refusal::NotLeader)));
        }
    }

    pub fn status(&self, tls: TlsStatus) -> Status {
        let Progress {
            disk,
            state,
            leader,
            epoch,
            logged,
            applied,
            membership,
            changing,
            followers,
            strangers,
        } = self.node.progress();
        Status {
            id: self.shared.id,
            disk,
            release: env!("CARGO_PKG_VERSION").to_owned(),
            cluster_version: self.node.checkpoint().required_version(),
            supported_version: self.node.config().supported_version,
            state,
            leader,
            epoch,
            logged,
            applied,
            membership: membership.as_deref().cloned(),
            changing,
            followers,
            strangers,
            directory_revision: self.shared.read().tree.directory().directory().revision.clone(),
            tls,
        }
    }
}

pub(super) fn refusal(error: ChangeError) -> Refusal {
    match error {
        ChangeError::NotLeader => Refusal::NotLeader,
        error => Refusal::Change(error),
    }
}
