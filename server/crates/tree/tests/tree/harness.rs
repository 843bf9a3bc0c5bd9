//! A tree with a leader's pipeline in front of it.

use std::collections::VecDeque;

use zabra_auth::{Authenticator, Caller, Policy, Users};
use zabra_tree::{Change, Context, Internal, LoadError, Loader, Pending, Rules, Session, Tree};
use zabra_wire::{
    ANY_VERSION, Acl, Create, CreateMode, ErrorCode, EventType, OpCode, Reply, Request, Stat,
};
use zabra_zab::Zxid;

pub const SESSION: Session =
    Session { timeout_ms: 4000, password: [7; 16], owner: 9, local_to: Some(3) };

pub type Outcome = Result<Vec<u8>, ErrorCode>;
pub type Event = (EventType, String, Vec<Acl>);

pub struct Leader {
    pub tree: Tree,
    pub pending: Pending,
    pub rules: Rules,
    pub caller: Caller,
    pub session: i64,
    pub zxid: Zxid,
    pub time_ms: i64,
    /// Those of the last transaction applied.
    pub events: Vec<Event>,
    /// The transactions that are not yet applied, end to end, and the zxid and time of each.
    pub log: Vec<u8>,
    stamps: VecDeque<(Zxid, i64)>,
}

impl Leader {
    pub fn new() -> Self {
        Self::with(Tree::new(1))
    }

    pub fn with(tree: Tree) -> Self {
        Self {
            tree,
            pending: Pending::default(),
            rules: Rules { extended_types: true, ..Rules::default() },
            caller: anonymous(),
            session: 1,
            zxid: Zxid::ZERO,
            time_ms: 1000,
            events: Vec::new(),
            log: Vec::new(),
            stamps: VecDeque::new(),
        }
    }

    pub fn prepare(&mut self, request: Request<'_>) {
        let (zxid, time_ms) = self.stamp();
        let context = Context { zxid, time_ms, session: self.session, caller: &self.caller };
        self.pending.prepare(&self.tree, &self.rules, &context, &request, &mut self.log);
    }

    pub fn prepare_internal(&mut self, write: Internal) {
        let (zxid, time_ms) = self.stamp();
        self.pending.prepare_internal(&self.tree, zxid, time_ms, write, &mut self.log);
    }

    /// Applies the oldest prepared transaction.
    pub fn apply(&mut self) -> Outcome {
        let (zxid, time_ms) = self.stamps.pop_front().expect("a prepared transaction");
        let (mut rest, mut reply) = (&self.log[..], Vec::new());
        self.events.clear();
        let result = self.tree.apply(zxid, time_ms, &mut rest, Some(&mut reply), |change| {
            if let Change::Node { event, path, acl } = change {
                self.events.push((event, path.to_owned(), acl.to_vec()));
            }
        });
        self.log.drain(..self.log.len() - rest.len());
        self.pending.retire(zxid);
        result.expect("a prepared transaction applies").map(|()| reply)
    }

    /// Applies every prepared transaction.
    pub fn drain(&mut self) -> Vec<Result<(), ErrorCode>> {
        (0..self.stamps.len()).map(|_| self.apply().map(drop)).collect()
    }

    pub fn write(&mut self, request: Request<'_>) -> Result<(), ErrorCode> {
        self.prepare(request);
        self.apply().map(drop)
    }

    pub fn internal(&mut self, write: Internal) {
        self.prepare_internal(write);
        assert_eq!(self.apply(), Ok(Vec::new()));
    }

    /// Returns the final path.
    pub fn create_as(&mut self, path: &str, mode: CreateMode) -> Result<String, ErrorCode> {
        self.prepare(Request::Create(Create::new(path, b"", mode)));
        match Reply::decode(OpCode::Create, &self.apply()?) {
            Ok(Reply::Path(path)) => Ok(path.to_owned()),
            other => panic!("{other:?}"),
        }
    }

    pub fn read(&self, request: Request<'_>) -> Outcome {
        let mut reply = Vec::new();
        let result = self.tree.read(self.session, &self.caller, &request, &mut reply, &mut 0);
        if !matches!(request, Request::GetEphemerals { .. }) {
            let fixed_bytes = size_of::<i32>() + Stat::LEN;
            assert!(reply.len() <= self.tree.reply_bytes(&request) + fixed_bytes, "{request:?}");
        }
        assert!(result.is_ok() || reply.is_empty(), "a failed read wrote a body");
        result.map(|()| reply)
    }

    pub fn text(&self, path: &str) -> Result<String, ErrorCode> {
        match Reply::decode(OpCode::GetData, &self.read(Request::GetData { path, watch: false })?) {
            Ok(Reply::Data(Some(data), _)) => Ok(String::from_utf8_lossy(data).into()),
            other => panic!("{other:?}"),
        }
    }

    pub fn stat(&self, path: &str) -> Stat {
        self.tree.stat(path).expect("the node exists")
    }

    fn stamp(&mut self) -> (Zxid, i64) {
        self.zxid = self.zxid.next();
        self.stamps.push_back((self.zxid, self.time_ms));
        (self.zxid, self.time_ms)
    }
}

pub fn create<'a>(path: &'a str, data: &'a str) -> Request<'a> {
    Request::Create(Create::new(path, data.as_bytes(), CreateMode::Persistent))
}

pub fn set<'a>(path: &'a str, data: &'a str) -> Request<'a> {
    Request::SetData { path, data: Some(data.as_bytes()), version: ANY_VERSION }
}

pub fn delete(path: &str) -> Request<'_> {
    Request::Delete { path, version: ANY_VERSION }
}

pub fn anonymous() -> Caller {
    Caller::anonymous([127, 0, 0, 1].into())
}

pub fn logged_in(credentials: &str, users: &Users) -> Caller {
    let mut caller = anonymous();
    let authenticator = Authenticator::new(Policy::default());
    authenticator.authenticate(&mut caller, "digest", credentials.as_bytes(), users).unwrap();
    caller
}

pub fn load(seed: u64, chunks: impl IntoIterator<Item = Vec<u8>>) -> Result<Tree, LoadError> {
    let mut loader = Loader::new(seed);
    chunks.into_iter().try_for_each(|chunk| loader.load(&chunk))?;
    loader.finish()
}
