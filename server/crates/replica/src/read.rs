//! Answering a read, which a worker does unless the read waits behind a write.

use zabra_auth::Caller;
use zabra_wire::{ErrorCode, Request, frame};

use crate::State;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct WatchKinds: u8 {
        const DATA = 1;
        const CHILDREN = 2;
        const PERSISTENT = 4;
        const RECURSIVE = 8;
    }
}

/// Who asks.
#[derive(Clone, Copy)]
pub(crate) struct Client<'a> {
    pub session: i64,
    pub caller: &'a Caller,
}

/// Appends the reply, and returns the watch that the read sets. See [`Tree::read`] for
/// `effort_bytes`.
///
/// [`Tree::read`]: zabra_tree::Tree::read
pub(crate) fn answer<'a>(
    state: &State,
    client: Client<'_>,
    xid: i32,
    request: &Request<'a>,
    out: &mut Vec<u8>,
    effort_bytes: &mut usize,
) -> Option<(WatchKinds, &'a str)> {
    let reply = frame::begin_reply(out, xid, state.zxid.to_wire());
    let outcome = match request {
        Request::Ping => Ok(()),
        _ => state.tree.read(client.session, client.caller, request, out, effort_bytes),
    };
    reply.end(out, outcome);
    match (*request, outcome) {
        (Request::Exists { path, watch: true }, Ok(()) | Err(ErrorCode::NoNode))
        | (Request::GetData { path, watch: true }, Ok(())) => Some((WatchKinds::DATA, path)),
        (Request::GetChildren { path, watch: true }, Ok(()))
        | (Request::GetChildren2 { path, watch: true }, Ok(())) => {
            Some((WatchKinds::CHILDREN, path))
        }
        _ => None,
    }
}
