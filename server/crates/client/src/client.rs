//! The calls that a session can make.

use tokio::sync::{mpsc, oneshot, watch};
use zabra_wire::{
    Acl, AclList, AddWatchMode, Create, CreateMode, ErrorCode, Id, Op, Ops, Reconfig, Reply,
    Request, Secret, Stat, WatcherType,
};

use crate::call::Answer;
use crate::connect_string::Chroot;
use crate::driver::Submission;
use crate::{Call, Host, MultiError, Outcome, Response, Session};

/// A handle to a session, cheap to clone. Null data is read as empty.
///
/// Dropping the last handle and call closes the socket and leaves the session to expire or be
/// resumed, as a crash would. [`Client::close`] ends it at once.
#[derive(Clone)]
pub struct Client {
    pub(crate) submit: mpsc::UnboundedSender<Submission>,
    pub(crate) chroot: Chroot,
    pub(crate) status: watch::Receiver<(Host, Session)>,
}

/// The conversion for a call whose reply has the given shape.
macro_rules! expect {
    ($chroot:pat, $reply:pat => $value:expr) => {
        |answer, $chroot| match answer?.reply()? {
            $reply => Ok($value),
            _ => Err(ErrorCode::Marshalling),
        }
    };
    ($reply:pat => $value:expr) => {
        expect!(_, $reply => $value)
    };
}

impl Client {
    pub fn session(&self) -> Session {
        self.status.borrow().1.clone()
    }

    /// The server that most recently granted the session.
    pub fn host(&self) -> Host {
        self.status.borrow().0.clone()
    }

    /// The same session, seeing the whole tree. Events keep the chroot of the original.
    pub fn without_chroot(&self) -> Self {
        Self { chroot: Chroot::new(zabra_wire::path::ROOT), ..self.clone() }
    }

    /// Sends any request as it is, without the chroot.
    pub fn request(&self, request: &Request<'_>) -> Call<Response> {
        self.call(request, |answer, _| answer)
    }

    /// Creates a node that is open to all, and returns its final path.
    pub fn create(&self, path: &str, data: &[u8], mode: CreateMode) -> Call<(String, Stat)> {
        self.create_with(Create::new(path, data, mode))
    }

    /// Creates a node with an ACL or a TTL. Start from [`Create::new`].
    pub fn create_with(&self, create: Create<'_>) -> Call<(String, Stat)> {
        let path = &self.chroot.to_server(create.path);
        self.call(
            &Request::Create(Create { path, ..create }),
            expect!(chroot, Reply::Created(path, stat) => (chroot.to_client(path), stat)),
        )
    }

    pub fn delete(&self, path: &str, version: i32) -> Call<()> {
        self.command(&Request::Delete { path: &self.chroot.to_server(path), version })
    }

    pub fn exists(&self, path: &str) -> Call<Option<Stat>> {
        self.read_stat(path, false)
    }

    /// As [`Self::exists`], and sets a watch whether or not the node exists.
    pub fn watch_exists(&self, path: &str) -> Call<Option<Stat>> {
        self.read_stat(path, true)
    }

    pub fn get_data(&self, path: &str) -> Call<(Vec<u8>, Stat)> {
        self.data(&Request::GetData { path: &self.chroot.to_server(path), watch: false })
    }

    pub fn watch_data(&self, path: &str) -> Call<(Vec<u8>, Stat)> {
        self.data(&Request::GetData { path: &self.chroot.to_server(path), watch: true })
    }

    pub fn set_data(&self, path: &str, data: &[u8], version: i32) -> Call<Stat> {
        let path = &self.chroot.to_server(path);
        self.call(
            &Request::SetData { path, data: Some(data), version },
            expect!(Reply::Stat(stat) => stat),
        )
    }

    /// The children's names, sorted.
    pub fn get_children(&self, path: &str) -> Call<(Vec<String>, Stat)> {
        self.read_children(path, false)
    }

    pub fn watch_children(&self, path: &str) -> Call<(Vec<String>, Stat)> {
        self.read_children(path, true)
    }

    pub fn count_descendants(&self, path: &str) -> Call<i32> {
        self.call(
            &Request::GetAllChildrenNumber { path: &self.chroot.to_server(path) },
            expect!(Reply::Number(count) => count),
        )
    }

    /// This session's ephemeral nodes whose paths start with `prefix`, sorted.
    pub fn get_ephemerals(&self, prefix: &str) -> Call<Vec<String>> {
        self.call(
            &Request::GetEphemerals { prefix: &self.chroot.to_server(prefix) },
            expect!(chroot, Reply::Names(paths) => sorted(paths.iter().map(|p| chroot.to_client(p)))),
        )
    }

    pub fn get_acl(&self, path: &str) -> Call<(Vec<Acl>, Stat)> {
        self.call(
            &Request::GetAcl { path: &self.chroot.to_server(path) },
            expect!(Reply::Acl(acl, stat) => (acl.to_vec(), stat)),
        )
    }

    pub fn set_acl(&self, path: &str, acl: &[Acl], version: i32) -> Call<Stat> {
        let mut buffer = Vec::new();
        let acl = AclList::build(&mut buffer, acl.iter().map(Acl::borrowed));
        self.call(
            &Request::SetAcl { path: &self.chroot.to_server(path), acl, version },
            expect!(Reply::Stat(stat) => stat),
        )
    }

    /// Makes later reads see every write that was acknowledged to anyone before this call.
    pub fn sync(&self, path: &str) -> Call<()> {
        self.command(&Request::Sync { path: &self.chroot.to_server(path) })
    }

    /// Applies all of the writes, or none.
    pub fn multi(&self, ops: &[Op<'_>]) -> Call<Vec<Outcome>, MultiError> {
        self.call(&Request::Multi(self.encode_ops(&mut Vec::new(), ops)), |answer, chroot| {
            let results = outcomes(answer, chroot)?;
            match results.iter().enumerate().find_map(|(n, r)| Some((n, (*r.as_ref().err()?)?))) {
                Some((index, error)) => Err(MultiError::Aborted { index, error }),
                None => Ok(results.into_iter().flatten().collect()),
            }
        })
    }

    /// Makes all of the reads at one moment. Each succeeds or fails alone.
    pub fn multi_read(&self, ops: &[Op<'_>]) -> Call<Vec<Result<Outcome, ErrorCode>>> {
        self.call(&Request::MultiRead(self.encode_ops(&mut Vec::new(), ops)), |answer, chroot| {
            let results = outcomes(answer, chroot)?.into_iter();
            Ok(results.map(|r| r.map_err(|e| e.unwrap_or(ErrorCode::Marshalling))).collect())
        })
    }

    pub fn add_watch(&self, path: &str, mode: AddWatchMode) -> Call<()> {
        self.command(&Request::AddWatch { path: &self.chroot.to_server(path), mode })
    }

    pub fn check_watches(&self, path: &str, kind: WatcherType) -> Call<()> {
        self.command(&Request::CheckWatches { path: &self.chroot.to_server(path), kind })
    }

    pub fn remove_watches(&self, path: &str, kind: WatcherType) -> Call<()> {
        self.command(&Request::RemoveWatches { path: &self.chroot.to_server(path), kind })
    }

    /// Logs in for the rest of the session. For `digest`, the credential is `user:password`.
    pub fn add_auth(&self, scheme: &str, credential: &[u8]) -> Call<()> {
        self.command(&Request::Auth { scheme, credential: Secret(credential) })
    }

    /// One round of a SASL exchange, which holds only for the present connection.
    pub fn sasl(&self, token: &[u8]) -> Call<Vec<u8>> {
        self.call(
            &Request::Sasl { token: Secret(token) },
            expect!(Reply::Token(token) => token.unwrap_or_default().to_vec()),
        )
    }

    pub fn who_am_i(&self) -> Call<Vec<Id>> {
        self.call(
            &Request::WhoAmI,
            expect!(Reply::Identities(ids) => ids.iter().map(|i| Id::new(i.scheme, i.user)).collect()),
        )
    }

    /// The text of `/zookeeper/config`, whatever the chroot.
    pub fn get_config(&self) -> Call<(Vec<u8>, Stat)> {
        self.data(&Request::GetData { path: zabra_wire::path::CONFIG, watch: false })
    }

    /// Changes the membership, and returns the new text of `/zookeeper/config`.
    pub fn reconfig(&self, change: Reconfig<'_>) -> Call<(Vec<u8>, Stat)> {
        self.data(&Request::Reconfig(change))
    }

    /// Ends the session, which deletes its ephemeral nodes.
    pub fn close(&self) -> Call<()> {
        self.command(&Request::CloseSession)
    }

    fn read_stat(&self, path: &str, watch: bool) -> Call<Option<Stat>> {
        let request = Request::Exists { path: &self.chroot.to_server(path), watch };
        self.call(&request, |answer, _| {
            match answer.as_ref().map_err(|e| *e).and_then(Response::reply) {
                Ok(Reply::Stat(stat)) => Ok(Some(stat)),
                Ok(_) => Err(ErrorCode::Marshalling),
                Err(ErrorCode::NoNode) => Ok(None),
                Err(error) => Err(error),
            }
        })
    }

    fn read_children(&self, path: &str, watch: bool) -> Call<(Vec<String>, Stat)> {
        self.call(
            &Request::GetChildren2 { path: &self.chroot.to_server(path), watch },
            expect!(Reply::Children(names, stat) => (sorted(names.iter().map(str::to_owned)), stat)),
        )
    }

    fn data(&self, request: &Request<'_>) -> Call<(Vec<u8>, Stat)> {
        self.call(
            request,
            expect!(Reply::Data(data, stat) => (data.unwrap_or_default().to_vec(), stat)),
        )
    }

    fn command(&self, request: &Request<'_>) -> Call<()> {
        self.call(request, |answer, _| answer.map(drop))
    }

    fn encode_ops<'a>(&self, buffer: &'a mut Vec<u8>, ops: &[Op<'_>]) -> Ops<'a> {
        let paths: Vec<_> = ops.iter().map(|op| self.chroot.to_server(op.path())).collect();
        Ops::build(buffer, ops.iter().zip(&paths).map(|(op, path)| op.with_path(path)))
    }

    fn call<T, E>(
        &self,
        request: &Request<'_>,
        convert: fn(Answer, &Chroot) -> Result<T, E>,
    ) -> Call<T, E> {
        let mut body = Vec::new();
        request.encode(&mut body);
        let (respond, answer) = oneshot::channel();
        // If the session is over, `respond` is dropped here and the call reports as much.
        let _ = self.submit.send(Submission { opcode: request.opcode(), body, respond });
        Call { answer, client: self.clone(), convert }
    }
}

fn outcomes(
    answer: Answer,
    chroot: &Chroot,
) -> Result<Vec<Result<Outcome, Option<ErrorCode>>>, ErrorCode> {
    match answer?.reply()? {
        Reply::Multi(results) => Ok(results.iter().map(|r| Outcome::of(r, chroot)).collect()),
        _ => Err(ErrorCode::Marshalling),
    }
}

fn sorted(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut names: Vec<_> = names.collect();
    names.sort_unstable();
    names
}
