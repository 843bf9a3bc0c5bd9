//! The handshake, and the requests by which a client says who it is.

use std::sync::Arc;

use zabra_auth::LoginError;
use zabra_wire::{
    ClientInfo, ConnectRequest, ConnectResponse, ErrorCode, Put, Reader, ReplyHeader, frame,
};

use super::connection::{Phase, Wait};
use super::lease::Lease;
use super::turn::Turn;
use crate::mail::{Opening, Requests, Tenure};
use crate::{Limit, Mode};

/// Apache answers logins outside its request pipeline, with this zxid.
const LOGIN_ZXID: i64 = 0;

impl Turn<'_> {
    pub(super) fn greet(&mut self, payload: &[u8]) {
        let Ok(request) = Reader::new(payload).read::<ConnectRequest<'_>>() else {
            return self.refuse(Limit::Handshake);
        };
        // Closing without a word sends the client to another member with its session intact.
        let resume = request.session_id != 0;
        if request.last_zxid_seen > self.state.zxid.to_wire() {
            tracing::debug!(name: "client_ahead_of_member", "a client has seen a later zxid");
            return self.connection.close("the client has seen later history");
        }
        let read_only = match self.common.mode {
            Mode::Open => false,
            Mode::ReadOnly if request.read_only == Some(true) && !resume => true,
            Mode::ReadOnly | Mode::Closed => return self.connection.close("there is no quorum"),
        };

        let timeouts = &self.common.shared.settings.session_timeouts_ms;
        let timeout_ms = request.timeout_ms.clamp(*timeouts.start(), *timeouts.end());
        let random = u128::from_be_bytes((self.common.entropy)());
        let (session, password) = match request.password.try_into() {
            _ if !resume => (self.session_id(random as u64), (self.common.entropy)()),
            Ok(password) => (request.session_id, password),
            Err(_) => {
                frame::put(&mut self.connection.output, &ConnectResponse::expired(&request));
                return self.connection.enter(Phase::Closing, self.now);
            }
        };
        self.connection.tenure = Tenure { session, owner: (random >> 64) as u64 };
        self.connection.timeout_ms = timeout_ms;

        if read_only {
            let response = ConnectResponse {
                timeout_ms,
                session_id: session,
                password: &password,
                read_only: Some(true),
            };
            frame::put(&mut self.connection.output, &response);
            return self.connection.enter(Phase::ReadOnly, self.now);
        }
        let opening = Opening { resume, password, timeout_ms: timeout_ms as u32 };
        self.connection.lease = Some(Lease::new(timeout_ms, self.now));
        self.connection.enter(
            Phase::Opening { opening, read_only: request.read_only.map(|_| false) },
            self.now,
        );
        self.submit_alone(Requests::Open(opening), payload.len());
    }

    /// As in Apache, the top byte is the member's id. There, 0xff would mark a TTL node.
    fn session_id(&self, random: u64) -> i64 {
        (self.common.shared.id.min(0xfe) << 56 | random >> 8 | 1) as i64
    }

    pub(super) fn authenticate(
        &mut self,
        xid: i32,
        scheme: &str,
        credential: &[u8],
    ) -> Result<(), Wait> {
        self.require_quiet()?;
        let caller = Arc::make_mut(&mut self.connection.caller);
        let users = self.state.tree.directory();
        match self.common.shared.authenticator.authenticate(caller, scheme, credential, users) {
            Ok(()) => frame::put_empty_reply(&mut self.connection.output, xid, LOGIN_ZXID, Ok(())),
            Err(cause) => {
                let error = ErrorCode::AuthFailed;
                frame::put_empty_reply(&mut self.connection.output, xid, LOGIN_ZXID, Err(error));
                self.fail_login(&cause, Some(error));
            }
        }
        Ok(())
    }

    pub(super) fn sasl(&mut self, xid: i32, token: &[u8]) -> Result<(), Wait> {
        self.require_quiet()?;
        let randomness = (self.common.entropy)();
        let authenticator = &self.common.shared.authenticator;
        let caller = Arc::make_mut(&mut self.connection.caller);
        let users = self.state.tree.directory();
        match authenticator.sasl(caller, &mut self.connection.sasl, token, randomness, users) {
            Ok(token) => self.put_token(xid, Some(&token), None),
            Err(cause) => {
                let error = authenticator.sasl_failure_code();
                self.put_token(xid, None, error);
                self.fail_login(&cause, error);
            }
        }
        Ok(())
    }

    /// Without an `error`, the client may carry on as it was.
    fn fail_login(&mut self, cause: &LoginError, error: Option<ErrorCode>) {
        self.common.counters.fail_login(self.connection.address, cause);
        if error.is_some() {
            self.connection.enter(Phase::Closing, self.now);
        }
    }

    /// Unlike other replies, this has its body even after an error: the Java client reads it
    /// without looking at the header.
    fn put_token(&mut self, xid: i32, token: Option<&[u8]>, error: Option<ErrorCode>) {
        let output = &mut self.connection.output;
        let reply = frame::begin(output);
        output.put(&ReplyHeader { xid, zxid: LOGIN_ZXID, error });
        output.put_buffer(token);
        reply.end(output);
    }

    pub(super) fn who_am_i(&mut self, xid: i32) -> Result<(), Wait> {
        self.require_quiet()?;
        let identities = self.connection.caller.who_am_i();
        let output = &mut self.connection.output;
        let reply = frame::begin_reply(output, xid, self.state.zxid.to_wire());
        output.put_list(identities.iter().map(|(scheme, user)| ClientInfo { scheme, user }));
        reply.end(output, Ok(()));
        Ok(())
    }
}
