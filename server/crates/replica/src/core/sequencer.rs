//! The leader's work for one epoch: turning requests into entries, and keeping sessions' time.

use std::collections::VecDeque;
use std::time::Duration;

use subtle::ConstantTimeEq;
use zabra_auth::Caller;
use zabra_tree::{Context, Internal, Pending, Session, Tree};
use zabra_wire::{ErrorCode, Request, path, perms};
use zabra_zab::{ChangeError, MemberId, Node, Zxid};

use super::expiry::Expiry;
use super::reconfig;
use super::upstream::{Renewed, Upstream};
use crate::mail::{Opening, Tenure};
use crate::request::Lookahead;
use crate::state::{NO_TICKET, Ticket, begin_entry};
use crate::{Counters, Limit, Now, Settings, Shared, State, request};

/// Many small nodes can share one very long path. Those past this wait for the next sweep.
const REAP_PATH_BYTES_MAX: usize = 8 << 20;

pub(super) struct Sequencer {
    pending: Pending,
    expiry: Expiry,
    /// Renewals, each with the round that must be confirmed before it is answered.
    unconfirmed: VecDeque<(u64, MemberId, Renewed)>,
    /// The client's request behind the membership change in progress.
    reconfig: Option<Ticket>,
    next_reap_at: Duration,
    now: Now,
}

/// What the sequencer works on.
pub(super) struct Desk<'a> {
    node: &'a mut Node,
    tree: &'a Tree,
    settings: &'a Settings,
    counters: &'a mut Counters,
}

impl<'a> Desk<'a> {
    pub fn new(
        node: &'a mut Node,
        state: &'a State,
        shared: &'a Shared,
        counters: &'a mut Counters,
    ) -> Self {
        Self { node, tree: &state.tree, settings: &shared.settings, counters }
    }

    fn report(&mut self, limit: zabra_tree::Limit, caller: &Caller) {
        let client = caller.address();
        match limit {
            zabra_tree::Limit::Memory => self.counters.refuse(Limit::Memory, client),
            zabra_tree::Limit::HardQuota { path } => self.counters.refuse_over_quota(&path, client),
            zabra_tree::Limit::SoftQuota { path } => {
                tracing::warn!(%client, path, "a subtree has passed its soft quota");
            }
        }
    }
}

impl Sequencer {
    /// Every session starts afresh: an earlier leader may have just renewed it.
    pub fn new(now: Now, tree: &Tree, settings: &Settings) -> Self {
        let mut expiry = Expiry::new(now.monotonic);
        tree.sessions().for_each(|(id, session)| expiry.renew(id, session.timeout_ms));
        Self {
            pending: Pending::default(),
            expiry,
            unconfirmed: VecDeque::new(),
            reconfig: None,
            next_reap_at: now.monotonic + settings.reap_interval,
            now,
        }
    }

    pub fn handle_time(&mut self, now: Now) {
        self.now = now;
        self.expiry.handle_time(now.monotonic);
    }

    pub fn handle_applied(&mut self, zxid: Zxid) {
        self.pending.retire(zxid);
    }

    pub fn handle(&mut self, desk: &mut Desk<'_>, from: MemberId, upstream: Upstream<'_>) {
        match upstream {
            Upstream::Open { ticket, tenure, opening } => {
                self.open(desk, from, ticket, tenure, opening)
            }
            Upstream::Writes { ticket, tenure, caller, frames } => {
                self.write(desk, ticket, tenure, &caller, frames);
            }
            Upstream::Reconfig { ticket, tenure, caller, payload } => {
                match self.reconfigure(desk, tenure, &caller, payload) {
                    Ok(()) => self.reconfig = Some(ticket),
                    Err(error) => _ = self.append(desk, ticket, Internal::Fail(error)),
                }
            }
            Upstream::Renew { ticket, tenures } => self.renew(desk, from, ticket, &tenures),
        }
    }

    /// Returns false if the epoch is closing.
    pub fn append(&mut self, desk: &mut Desk<'_>, ticket: Ticket, internal: Internal) -> bool {
        desk.node.append(|zxid, out| {
            begin_entry(out, ticket, self.now.wall_ms);
            self.pending.prepare_internal(desk.tree, zxid, self.now.wall_ms, internal, out);
        })
    }

    fn session(&self, tree: &Tree, tenure: Tenure) -> Result<Session, ErrorCode> {
        let session =
            self.pending.session(tree, tenure.session).ok_or(ErrorCode::SessionExpired)?;
        if session.owner == tenure.owner { Ok(session) } else { Err(ErrorCode::SessionMoved) }
    }

    fn open(
        &mut self,
        desk: &mut Desk<'_>,
        from: MemberId,
        ticket: Ticket,
        tenure: Tenure,
        opening: Opening,
    ) {
        let Tenure { session: id, owner } = tenure;
        let Opening { resume, password, timeout_ms } = opening;
        let internal = match self.pending.session(desk.tree, id) {
            None if !resume => {
                let local_to = desk.settings.local_sessions.then_some(from);
                Internal::OpenSession {
                    id,
                    session: Session { timeout_ms, password, owner, local_to },
                }
            }
            Some(session)
                if resume
                    && bool::from(session.password.ct_eq(&password))
                    && session.local_to.is_none_or(|home| home == from) =>
            {
                Internal::MoveSession { id, owner, timeout_ms }
            }
            _ => Internal::Fail(ErrorCode::SessionExpired),
        };
        if !matches!(internal, Internal::Fail(_)) {
            self.expiry.renew(id, timeout_ms);
        }
        self.append(desk, ticket, internal);
    }

    fn write(
        &mut self,
        desk: &mut Desk<'_>,
        mut ticket: Ticket,
        tenure: Tenure,
        caller: &Caller,
        mut frames: &[u8],
    ) {
        // Nothing follows a closeSession, so the session is the same for all of them.
        let standing = self.session(desk.tree, tenure).map(drop);
        let mut lookahead = Lookahead::for_writes();
        loop {
            lookahead.advance(desk.tree, frames);
            let Some(payload) = request::take_frame(&mut frames) else { return };
            let request = request::parse(payload).map_or(Err(ErrorCode::Marshalling), |(_, r)| r);
            let appended = match standing.and(request) {
                Err(error) => self.append(desk, ticket, Internal::Fail(error)),
                Ok(Request::Create(create))
                    if desk.settings.refuse_ephemerals
                        && create.mode().is_some_and(|mode| mode.is_ephemeral()) =>
                {
                    self.append(desk, ticket, Internal::Fail(ErrorCode::EphemeralOnLocalSession))
                }
                Ok(request) => {
                    if matches!(request, Request::CloseSession) {
                        self.expiry.forget(tenure.session);
                    }
                    desk.node.append(|zxid, out| {
                        let time_ms = self.now.wall_ms;
                        let context = Context { zxid, time_ms, session: tenure.session, caller };
                        begin_entry(out, ticket, time_ms);
                        self.pending.prepare(
                            desk.tree,
                            &desk.settings.rules,
                            &context,
                            &request,
                            out,
                        );
                    })
                }
            };
            if !appended {
                return;
            }
            if let Some(limit) = self.pending.take_limit() {
                desk.report(limit, caller);
            }
            ticket += 1;
        }
    }

    fn renew(&mut self, desk: &mut Desk<'_>, from: MemberId, ticket: Ticket, tenures: &[Tenure]) {
        let mut refused = Vec::new();
        for (index, tenure) in tenures.iter().enumerate() {
            match self.session(desk.tree, *tenure) {
                Ok(session) => self.expiry.renew(tenure.session, session.timeout_ms),
                Err(_) => refused.push(index),
            }
        }
        if let Some(round) = desk.node.begin_round() {
            self.unconfirmed.push_back((round, from, Renewed { ticket, refused }));
        }
    }

    /// The next renewal that no later leader can have preceded.
    pub fn poll_renewed(&mut self, node: &Node) -> Option<(MemberId, Renewed)> {
        let confirmed = |(round, ..): &mut (u64, _, _)| Some(*round) <= node.confirmed_round();
        self.unconfirmed.pop_front_if(confirmed).map(|(_, member, renewed)| (member, renewed))
    }

    fn reconfigure(
        &mut self,
        desk: &mut Desk<'_>,
        tenure: Tenure,
        caller: &Caller,
        payload: &[u8],
    ) -> Result<(), ErrorCode> {
        self.session(desk.tree, tenure)?;
        let Some((_, Ok(Request::Reconfig(request)))) = request::parse(payload) else {
            return Err(ErrorCode::Marshalling);
        };
        let membership = desk.node.checkpoint().membership.as_ref().ok_or(ErrorCode::System)?;
        let change = reconfig::parse(&request, membership, desk.settings)?;
        let acl = desk.tree.acl(path::CONFIG).ok_or(ErrorCode::NoNode)?;
        if !desk.tree.directory().permits(caller, path::CONFIG, acl, perms::WRITE) {
            return Err(ErrorCode::NoAuth);
        }
        desk.node.reconfigure(change).map_err(|error| reconfig::error_code(&error))
    }

    pub fn handle_change_finished(
        &mut self,
        desk: &mut Desk<'_>,
        outcome: &Result<(), ChangeError>,
    ) {
        if let Some(ticket) = self.reconfig.take() {
            let internal = match outcome {
                Ok(()) => Internal::Nothing,
                Err(error) => Internal::Fail(reconfig::error_code(error)),
            };
            self.append(desk, ticket, internal);
        }
    }

    /// Ends the sessions and removes the nodes whose time is up. Returns how many sessions.
    pub fn sweep(&mut self, desk: &mut Desk<'_>) -> u64 {
        let mut expired = 0;
        for id in self.expiry.take_expired() {
            if self.append(desk, NO_TICKET, Internal::CloseSession { id }) {
                tracing::info!(session = format_args!("{id:#x}"), "a session expired");
                expired += 1;
            }
        }
        if self.now.monotonic >= self.next_reap_at {
            self.next_reap_at = self.now.monotonic + desk.settings.reap_interval;
            let (tree, now_ms) = (desk.tree, self.now.wall_ms);
            let due = tree.reapable(now_ms).map(|path| (path.len(), Internal::Reap { path }));
            let unused = desk.settings.unused_container_lifetime.into_iter().flat_map(|lifetime| {
                let before_ms = now_ms.saturating_sub(lifetime.as_millis() as i64);
                let unused = tree.unused_containers(before_ms);
                unused.map(move |path| (path.len(), Internal::ReapUnused { path, before_ms }))
            });
            let mut path_bytes = 0;
            for (path_len, removal) in due.chain(unused).take(desk.settings.reap_count_max) {
                self.append(desk, NO_TICKET, removal);
                path_bytes += path_len;
                if path_bytes >= REAP_PATH_BYTES_MAX {
                    break;
                }
            }
        }
        expired
    }
}
