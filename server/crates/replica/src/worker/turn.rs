//! Handling the requests that one connection has sent.
//!
//! A read is answered here if nothing of the connection's is with the core. Otherwise it goes to
//! the core as well, which answers it in its place among the writes.

use std::time::Duration;

use zabra_wire::{ErrorCode, Request, frame};

use super::Common;
use super::connection::{Connection, OUTPUT_BYTES_PAUSE, Phase, Wait};
use crate::mail::{Pipeline, Receipt, Requests, Run, Work};
use crate::read::{self, Client, WatchKinds};
use crate::request::Lookahead;
use crate::{Limit, State, request};

const HANDSHAKE_BYTES_MAX: usize = 4 << 10;
/// Bounds on the requests that are with the core, and on their replies.
const CONNECTION_IN_FLIGHT_BYTES: usize = 2 << 20;
pub(super) const WORKER_IN_FLIGHT_BYTES: usize = 16 << 20;
const REQUEST_OVERHEAD_BYTES: usize = 128;

pub(super) struct Turn<'a> {
    pub now: Duration,
    pub state: &'a State,
    pub common: &'a mut Common,
    pub connection: &'a mut Connection,
    pipeline: Pipeline,
    /// What has been taken for the next submission.
    receipt: Receipt,
    /// How much input is left, as a hint for the pipeline's size.
    input_bytes: usize,
}

impl<'a> Turn<'a> {
    pub fn new(
        now: Duration,
        state: &'a State,
        common: &'a mut Common,
        connection: &'a mut Connection,
    ) -> Self {
        Self {
            now,
            state,
            common,
            connection,
            pipeline: Pipeline::default(),
            receipt: Receipt::default(),
            input_bytes: 0,
        }
    }

    /// Handles what it can of the earlier input and `received`, and keeps the rest.
    pub fn run(mut self, received: &[u8]) {
        let mut input = std::mem::take(&mut self.connection.input);
        let unsent_bytes = self.connection.unsent().len();
        if input.is_empty() {
            let rest = self.handle_frames(received);
            input.extend_from_slice(rest);
        } else {
            input.extend_from_slice(received);
            let handled = input.len() - self.handle_frames(&input).len();
            input.drain(..handled);
        }
        self.connection.input = input;
        self.common.grown_bytes += self.connection.unsent().len().saturating_sub(unsent_bytes);
        self.submit_pipeline();
    }

    fn handle_frames<'i>(&mut self, mut input: &'i [u8]) -> &'i [u8] {
        let (in_flight, mut handled) = (self.connection.in_flight.requests, 0);
        let mut lookahead = Lookahead::for_reads();
        while self.connection.takes_requests() {
            lookahead.advance(&self.state.tree, input);
            let greeting = matches!(self.connection.phase, Phase::Handshake);
            let limit = if greeting {
                HANDSHAKE_BYTES_MAX
            } else {
                self.common.shared.settings.request_bytes_max
            };
            let (payload, rest) = match frame::split(input, limit) {
                Ok(Some(split)) => split,
                Ok(None) => break,
                Err(_) => {
                    self.refuse(if greeting { Limit::Handshake } else { Limit::RequestSize });
                    break;
                }
            };
            self.input_bytes = input.len();
            let outcome = if greeting {
                self.require_room().map(|()| self.greet(payload))
            } else {
                self.handle(&input[..input.len() - rest.len()], payload)
            };
            if let Err(wait) = outcome {
                self.connection.wait = Some(wait);
                match wait {
                    Wait::Room => self.common.waiting_for_room.push_back(self.connection.id),
                    Wait::Ration => self.common.waiting_for_ration.push_back(self.connection.id),
                    _ => {}
                }
                break;
            }
            handled += 1;
            input = rest;
        }
        self.count(handled, handled - (self.connection.in_flight.requests - in_flight));
        input
    }

    fn count(&mut self, received: u32, answered: u32) {
        self.common.counters.traffic.received += u64::from(received);
        self.connection.stats.traffic.received += u64::from(received);
        if answered > 0 {
            self.common.counters.traffic.count_answers(answered, Duration::ZERO);
            self.connection.stats.count_answers(answered, Duration::ZERO, self.now);
        }
    }

    #[inline]
    fn handle(&mut self, whole: &[u8], payload: &[u8]) -> Result<(), Wait> {
        if self.connection.unsent().len() >= OUTPUT_BYTES_PAUSE {
            return Err(Wait::Output);
        }
        let Some((xid, request)) = request::parse(payload) else {
            self.connection.close("a request has no header");
            return Ok(());
        };
        let request = match request {
            Ok(request) => request,
            Err(ErrorCode::Unimplemented) => return self.dismiss(xid, ErrorCode::Unimplemented),
            Err(error) => return self.reply_alone(xid, Err(error)),
        };
        self.connection.stats.last_request = Some((request.opcode(), xid));

        let (authenticator, users) =
            (&self.common.shared.authenticator, self.state.tree.directory());
        let read_only = matches!(self.connection.phase, Phase::ReadOnly);
        match request {
            Request::Auth { scheme, credential } => self.authenticate(xid, scheme, credential.0),
            Request::Sasl { token } => self.sasl(xid, token.0),
            _ if !authenticator.admits(&self.connection.caller, users) => {
                self.dismiss(xid, ErrorCode::SessionClosedRequireAuth)
            }
            Request::Ping
            | Request::Exists { .. }
            | Request::GetData { .. }
            | Request::GetAcl { .. }
            | Request::GetChildren { .. }
            | Request::GetChildren2 { .. }
            | Request::MultiRead(_) => self.read(xid, &request, whole),
            Request::GetEphemerals { .. } | Request::GetAllChildrenNumber { .. } => {
                self.search(xid, &request)
            }
            Request::WhoAmI => self.who_am_i(xid),
            Request::SetWatches(watches) => self.set_watches(xid, &watches),
            Request::AddWatch { path, mode } => self.add_watch(xid, path, mode),
            Request::CheckWatches { path, kind } => self.check_watches(xid, path, kind, false),
            Request::RemoveWatches { path, kind } => self.check_watches(xid, path, kind, true),
            Request::CloseSession if read_only => {
                self.reply_alone(xid, Ok(()))?;
                self.connection.enter(Phase::Closing, self.now);
                Ok(())
            }
            _ if read_only => self.reply_alone(xid, Err(ErrorCode::NotReadOnly)),
            Request::Reconfig(_) => {
                self.require_quiet()?;
                self.submit_alone(Requests::Reconfig(payload.to_vec()), whole.len());
                Ok(())
            }
            Request::CloseSession => {
                self.write(whole)?;
                self.connection.enter(Phase::Ending, self.now);
                Ok(())
            }
            Request::Create(_)
            | Request::Delete { .. }
            | Request::SetData { .. }
            | Request::SetAcl { .. }
            | Request::Check { .. }
            | Request::Multi(_)
            | Request::Sync { .. } => self.write(whole),
        }
    }

    #[inline]
    fn read(&mut self, xid: i32, request: &Request<'_>, whole: &[u8]) -> Result<(), Wait> {
        self.common.require_ration(|| self.state.tree.reply_bytes(request))?;
        if !self.admit_read(xid, request)? {
            return Ok(());
        }
        if self.connection.in_flight.requests > 0 {
            self.require_room()?;
            let reply_bytes = self.state.tree.reply_bytes(request);
            self.common.count_reply(reply_bytes);
            self.enqueue(
                false,
                whole,
                reply_bytes.max(self.connection.in_flight.largest_write_bytes),
            );
            return Ok(());
        }
        self.answer(xid, request);
        Ok(())
    }

    /// A read whose cost is known only afterwards, so that no room could be taken for it.
    fn search(&mut self, xid: i32, request: &Request<'_>) -> Result<(), Wait> {
        self.require_quiet()?;
        self.common.require_ration(|| usize::MAX)?;
        self.answer(xid, request);
        Ok(())
    }

    #[inline]
    fn answer(&mut self, xid: i32, request: &Request<'_>) {
        let Connection { tenure, caller, output, .. } = self.connection;
        let (client, start) = (Client { session: tenure.session, caller }, output.len());
        let effort_bytes = &mut self.common.effort_bytes;
        let watch = read::answer(self.state, client, xid, request, output, effort_bytes);
        self.common.count_reply(output.len() - start);
        if let Some((kinds, path)) = watch {
            self.watch(path, kinds);
        }
    }

    #[inline]
    fn write(&mut self, whole: &[u8]) -> Result<(), Wait> {
        self.require_room()?;
        let largest = &mut self.connection.in_flight.largest_write_bytes;
        *largest = whole.len().max(*largest);
        self.enqueue(true, whole, 0);
        Ok(())
    }

    fn require_room(&self) -> Result<(), Wait> {
        if self.connection.in_flight.weight_bytes >= CONNECTION_IN_FLIGHT_BYTES {
            return Err(Wait::Answers);
        }
        if self.common.in_flight_bytes >= WORKER_IN_FLIGHT_BYTES { Err(Wait::Room) } else { Ok(()) }
    }

    /// For requests that only a worker can answer, or that change who the client is.
    pub fn require_quiet(&self) -> Result<(), Wait> {
        if self.connection.in_flight.requests == 0 { Ok(()) } else { Err(Wait::Quiet) }
    }

    #[inline]
    fn enqueue(&mut self, is_write: bool, whole: &[u8], reply_bytes: usize) {
        let Pipeline { order, writes, reads } = &mut self.pipeline;
        let frames = if is_write { writes } else { reads };
        if frames.is_empty() {
            frames.reserve(self.input_bytes.min(whole.len() * 64));
        }
        frames.extend_from_slice(whole);
        order.push(is_write);
        self.take_room(whole.len(), reply_bytes);
    }

    fn take_room(&mut self, request_bytes: usize, reply_bytes: usize) {
        let weight_bytes = request_bytes + reply_bytes + REQUEST_OVERHEAD_BYTES;
        self.connection.in_flight.requests += 1;
        self.connection.in_flight.weight_bytes += weight_bytes;
        self.common.in_flight_bytes += weight_bytes;
        self.receipt.requests += 1;
        self.receipt.weight_bytes += weight_bytes;
        self.receipt.reply_bytes += reply_bytes;
    }

    fn submit_pipeline(&mut self) {
        if !self.pipeline.order.is_empty() {
            let pipeline = std::mem::take(&mut self.pipeline);
            self.submit(Requests::Pipeline(pipeline));
        }
    }

    /// Submits a request that nothing may follow until it has been answered.
    pub fn submit_alone(&mut self, request: Requests, bytes: usize) {
        self.take_room(bytes, 0);
        self.submit(request);
        self.connection.wait = Some(Wait::Quiet);
    }

    fn submit(&mut self, requests: Requests) {
        let receipt = Receipt { received_at: self.now, ..std::mem::take(&mut self.receipt) };
        self.common.awaited_reply_bytes += receipt.reply_bytes;
        self.common.grown_bytes += receipt.reply_bytes;
        self.common.submit(Work::Run(Run {
            connection: self.connection.id,
            tenure: self.connection.tenure,
            caller: self.connection.caller.clone(),
            receipt,
            requests,
        }));
    }

    pub fn reply_alone(&mut self, xid: i32, outcome: Result<(), ErrorCode>) -> Result<(), Wait> {
        self.require_quiet()?;
        frame::put_empty_reply(
            &mut self.connection.output,
            xid,
            self.state.zxid.to_wire(),
            outcome,
        );
        Ok(())
    }

    /// Answers with `error`, and then closes.
    pub fn dismiss(&mut self, xid: i32, error: ErrorCode) -> Result<(), Wait> {
        self.reply_alone(xid, Err(error))?;
        self.connection.enter(Phase::Closing, self.now);
        Ok(())
    }

    pub fn refuse(&mut self, limit: Limit) {
        self.connection.refuse(limit, &mut self.common.counters);
    }

    pub fn watch(&mut self, path: &str, kinds: WatchKinds) {
        self.common.watch(self.connection, path, kinds);
    }
}
