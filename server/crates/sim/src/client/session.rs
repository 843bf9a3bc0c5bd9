//! A client's session, and the checks on each reply that it receives.

use std::time::Duration;

use zabra_wire::{ErrorCode, Reply, Request, SetWatches, StrList};
use zabra_zab::{Change, MemberSpec, Zxid};

use super::Pending;
use super::workload::{self, Call};
use crate::admin::check_change;
use crate::check::model::{Login, Mark, SessionId};
use crate::check::watches::{Kind, Watches};
use crate::check::{Auditor, find_tag};

#[derive(Default)]
pub struct Session {
    /// Zero until a member has opened it.
    pub id: SessionId,
    pub password: Vec<u8>,
    pub timeout: Duration,
    /// A member without a quorum granted it, for as long as the connection lasts.
    pub is_read_only: bool,
    /// The latest state that it has been shown.
    pub seen: Zxid,
    pub watches: Watches,
}

impl Session {
    pub fn encode_watches(&self, send: impl FnOnce(&Request)) {
        let [mut data, mut exist, mut child] = Default::default();
        send(&Request::SetWatches(SetWatches {
            relative_zxid: self.seen.to_wire(),
            data: StrList::build(&mut data, self.watches.paths(Kind::Data)),
            exist: StrList::build(&mut exist, self.watches.paths(Kind::Exist)),
            child: StrList::build(&mut child, self.watches.paths(Kind::Children)),
            ..SetWatches::default()
        }));
    }

    pub(super) fn check_reply(
        &mut self,
        auditor: &mut Auditor,
        &Pending { ref call, floor, login, .. }: &Pending,
        zxid: Zxid,
        reply: Result<Reply, ErrorCode>,
    ) {
        match call {
            // Apache's clients ignore the zxids of these.
            Call::Ping => return,
            Call::LogIn(_) => return assert!(reply.is_ok(), "a login gave {reply:?}"),
            _ => {}
        }
        assert!(zxid <= auditor.ledger.committed(), "invariant 1: {zxid:?} is shown too early");
        assert!(zxid >= self.seen, "invariant 3: time went back from {:?} to {zxid:?}", self.seen);
        match call {
            Call::Write(..) | Call::Sync | Call::Reconfig(_) if self.is_read_only => {
                mark!("read_only_write_rejected");
                assert_eq!(
                    reply,
                    Err(ErrorCode::NotReadOnly),
                    "invariant 1: {call:?} needs a quorum"
                );
            }
            Call::Write(tag, _) => {
                assert!(zxid > self.seen, "invariant 3: an earlier reply showed write {zxid:?}");
                assert!(zxid > floor, "invariant 2: a write made after {floor:?} took {zxid:?}");
                auditor.answered(*tag, zxid, &workload::outcome(reply));
            }
            Call::Sync => assert!(
                zxid >= floor && reply.is_ok(),
                "invariant 2: a sync made after {floor:?} gave {reply:?} at {zxid:?}"
            ),
            Call::Reconfig(change) => check_reconfig(change, login, reply),
            Call::BareCheck => {
                mark!("bare_check_rejected");
                assert_eq!(reply, Err(ErrorCode::Unimplemented), "a bare check was served");
            }
            Call::SetWatches => self.watches.restored(&auditor.model, zxid),
            Call::WatchAll => self.watches.set_recursive(zxid),
            _ => {}
        }
        self.seen = zxid;
        // A closing session is not told about its own ephemerals.
        if !matches!(call, Call::Close) {
            self.watches.reply(&auditor.model, zxid);
        }
        self.check_read(auditor, call, reply);
    }

    fn check_read(&mut self, auditor: &Auditor, call: &Call, reply: Result<Reply, ErrorCode>) {
        let (Call::GetData { path, watch }
        | Call::Exists { path, watch }
        | Call::GetChildren { path, watch }) = *call
        else {
            return;
        };
        let node = auditor.model.node(path, self.seen);
        let (is_right, kind) = match (reply, node) {
            (Err(ErrorCode::NoNode), None) => {
                (true, matches!(call, Call::Exists { .. }).then_some(Kind::Exist))
            }
            (Ok(Reply::Data(data, stat)), Some(node)) => {
                let found = (data.and_then(find_tag), Mark::from(stat));
                (found == (Some(node.data), node.mark), Some(Kind::Data))
            }
            (Ok(Reply::Stat(stat)), Some(node)) => {
                (Mark::from(stat) == node.mark, Some(Kind::Data))
            }
            (Ok(Reply::Names(names)), Some(_)) => {
                let mut names: Vec<_> = names.iter().collect();
                names.sort_unstable();
                let children = auditor.model.children(path, self.seen);
                (children.map(|child| &child[path.len() + 1..]).eq(names), Some(Kind::Children))
            }
            _ => (false, None),
        };
        assert!(is_right, "invariant 3: {call:?} at {:?} gave {reply:?}, not {node:?}", self.seen);
        if let Some(kind) = kind.filter(|_| watch) {
            self.watches.set(kind, path, self.seen);
        }
    }
}

fn check_reconfig(change: &Change, login: Option<Login>, reply: Result<Reply, ErrorCode>) {
    use ErrorCode::{BadArguments, BadVersion, NewConfigNoQuorum, NoAuth, ReconfigInProgress};
    match (reply, login == Some(Login::Super)) {
        (Ok(Reply::Data(Some(config), _)), true) => {
            mark!("client_change_completed");
            let config = String::from_utf8_lossy(config);
            let members = config.lines().filter_map(|line| line.parse::<MemberSpec>().ok());
            check_change(change, members);
        }
        (Err(NoAuth), false) => mark!("client_change_denied"),
        (Err(BadVersion | BadArguments), _)
        | (Err(ReconfigInProgress | NewConfigNoQuorum), true) => {}
        _ => panic!("invariant 7: {change:?} by {login:?} gave {reply:?}"),
    }
}
