//! Random requests, valid and invalid, on so few paths that they often collide.

use std::fmt;

use fastrand::Rng;
use zabra_client::wire::*;

use super::SESSIONS;

pub enum Step {
    /// Requests that one session sends without waiting.
    Send(usize, Vec<Encoded>),
    /// The session logs in as a digest user.
    LogIn(usize, &'static str),
    /// The session closes, and a new one takes its place.
    Close(usize),
    /// The session moves to a new connection, and claims to have had these watches.
    Resume { session: usize, writes_missed: usize, watches: [Vec<String>; 5] },
}

pub struct Encoded {
    pub opcode: OpCode,
    pub body: Vec<u8>,
}

const LOGINS: [&str; 2] = ["ann:secret", "bob:hunter2"];

/// The last is the digest of the first login, and the four before it are invalid.
const IDS: [(&str, &str); 11] = [
    ("world", "anyone"),
    ("world", "anyone"),
    ("auth", ""),
    ("auth", ""),
    ("ip", "127.0.0.0/8"),
    ("ip", "10.0.0.1"),
    ("ip", "localhost"),
    ("world", "someone"),
    ("unheard-of", "x"),
    ("digest", "ann"),
    ("digest", "ann:7RJfAeIvrl4zdj6sS2fXrQHDvHM="),
];

const BAD_ENDINGS: [&str; 8] = ["/", "//a", "/.", "/../a", "/a\0", "/\u{1}", "/\u{1f600}", "/a/"];
const FOREIGN_PATHS: [&str; 5] = ["", "a", "a/b", "/zookeeper", "/zookeeper/quota"];

pub struct Generator {
    random: Rng,
    root: String,
    /// Paths that have existed, which is the only way to name a sequential node.
    created: Vec<String>,
    started: bool,
    /// Whether this seed uses ACLs, which soon leave much of its tree out of reach.
    restricts: bool,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            root: format!("/seed-{seed}"),
            created: Vec::new(),
            started: false,
            restricts: seed % 2 == 1,
        }
    }

    pub fn learn(&mut self, created: Vec<String>) {
        self.created.extend(created.into_iter().filter(|path| *path != self.root));
    }

    pub fn step(&mut self) -> Step {
        if !std::mem::replace(&mut self.started, true) {
            let root = Create::new(&self.root, b"", CreateMode::Persistent);
            return Step::Send(0, vec![Request::Create(root).into()]);
        }
        let session = self.random.usize(..SESSIONS);
        match self.random.u8(..100) {
            0..2 => Step::Close(session),
            2..5 => Step::LogIn(session, self.pick(&LOGINS)),
            5..8 => {
                // Apache tells a resuming client of changes to nodes that it may not read.
                // We do not, so only the last two kinds, which replay nothing, meet ACLs.
                let watches = std::array::from_fn(|kind| {
                    let count = if self.restricts && kind < 3 { 0 } else { self.random.usize(..3) };
                    (0..count).map(|_| self.valid_path()).collect()
                });
                Step::Resume { session, writes_missed: self.random.usize(..30), watches }
            }
            _ => {
                Step::Send(session, (0..self.random.usize(1..5)).map(|_| self.request()).collect())
            }
        }
    }

    fn request(&mut self) -> Encoded {
        let (path, mut buffer) = (&self.path(), Vec::new());
        let watch = self.random.bool();
        match self.random.u8(..100) {
            0..40 => self.write(false),
            40..48 => self.multi(OpCode::Multi, |generator| generator.write(true)),
            48..52 => self.multi(OpCode::MultiRead, Self::plain_read),
            52..58 if self.is_disposable(path) => {
                let (acl, version) = (self.acl(&mut buffer), self.version());
                Request::SetAcl { path, acl, version }.into()
            }
            58..66 => Request::Exists { path, watch }.into(),
            66..70 => Request::GetChildren { path, watch }.into(),
            70..74 => Request::GetChildren2 { path, watch }.into(),
            74..78 => Request::GetAcl { path }.into(),
            78..80 => Request::GetAllChildrenNumber { path: &self.valid_path() }.into(),
            80..82 => Request::GetEphemerals { prefix: &self.valid_path() }.into(),
            82..84 => Request::Sync { path: &self.valid_path() }.into(),
            84 => Request::WhoAmI.into(),
            85..94 => self.manage_watch(),
            _ => Request::GetData { path, watch }.into(),
        }
    }

    fn write(&mut self, in_multi: bool) -> Encoded {
        let (path, version, mut buffer) = (&self.path(), self.version(), Vec::new());
        let data = self.pick(&[None, Some(""), Some("x"), Some("longer")]).map(str::as_bytes);
        match self.random.u8(..10) {
            0..2 if *path != self.root => Request::Delete { path, version }.into(),
            2..4 if !path.starts_with("/zookeeper") => {
                Request::SetData { path, data, version }.into()
            }
            4 if in_multi => Request::Check { path, version }.into(),
            _ => {
                use CreateMode::*;
                let any_mode = self.pick(CreateMode::ALL);
                let mode = self.pick(&[Persistent, Persistent, any_mode]);
                let mut create = Create::new(path, b"", mode);
                if create.opcode == OpCode::Create2 && self.random.bool() {
                    create.opcode = OpCode::Create;
                }
                if mode.is_ttl() {
                    create.ttl_ms = self.pick(&[3_600_000, 3_600_000, 3_600_000, 0, 1 << 40]);
                } else if !in_multi && self.random.u8(..30) == 0 {
                    // In a multi, Apache cannot parse these and fails the request as a whole.
                    create.flags = self.pick(&[-1, 5, 7]);
                }
                Request::Create(Create { data, acl: self.acl(&mut buffer), ..create }).into()
            }
        }
    }

    fn plain_read(&mut self) -> Encoded {
        let (path, watch) = (&self.path(), false);
        self.pick(&[Request::GetData { path, watch }, Request::GetChildren { path, watch }]).into()
    }

    fn multi(&mut self, opcode: OpCode, mut item: impl FnMut(&mut Self) -> Encoded) -> Encoded {
        let items: Vec<_> = (0..self.random.usize(..4)).map(|_| item(self)).collect();
        let mut body = Vec::new();
        Ops::build(&mut body, items.iter().filter_map(|item| Op::from_request(item.request())));
        Encoded { opcode, body }
    }

    fn manage_watch(&mut self) -> Encoded {
        let path = &self.valid_path();
        let mode = self.pick(AddWatchMode::ALL);
        let kind = self.pick(WatcherType::ALL);
        match self.random.u8(..4) {
            0..2 => Request::AddWatch { path, mode }.into(),
            2 => Request::CheckWatches { path, kind }.into(),
            _ => Request::RemoveWatches { path, kind }.into(),
        }
    }

    /// Whether a seed can go on, and the next can start, whatever happens to this node.
    fn is_disposable(&self, path: &str) -> bool {
        path != self.root && !path.starts_with("/zookeeper")
    }

    fn valid_path(&mut self) -> String {
        if !self.created.is_empty() && self.random.u8(..3) == 0 {
            let recent = self.created.len().saturating_sub(10);
            return self.created[self.random.usize(recent..self.created.len())].clone();
        }
        let depth = self.pick(&[0, 1, 1, 1, 2, 2, 2, 3]);
        (0..depth).fold(self.root.clone(), |parent, _| parent + self.pick(&["/a", "/b", "/é"]))
    }

    fn path(&mut self) -> String {
        match self.random.u8(..40) {
            0..2 => self.valid_path() + self.pick(&BAD_ENDINGS),
            2 => self.pick(&FOREIGN_PATHS).to_owned(),
            _ => self.valid_path(),
        }
    }

    fn version(&mut self) -> i32 {
        self.pick(&[ANY_VERSION, ANY_VERSION, ANY_VERSION, 0, 0, 1, 2, -2])
    }

    fn acl<'a>(&mut self, buffer: &'a mut Vec<u8>) -> AclList<'a> {
        if !self.restricts || self.random.u8(..3) > 0 {
            return AclList::OPEN;
        }
        let entries = (0..self.pick(&[0, 1, 1, 1, 2, 2, 3])).map(|_| {
            let ((scheme, id), some) = (self.pick(&IDS), self.random.i32(0..=perms::ALL));
            AclRef { perms: self.pick(&[perms::ALL, some]), scheme, id }
        });
        AclList::build(buffer, entries)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }
}

impl Encoded {
    pub fn request(&self) -> Request<'_> {
        Request::decode(self.opcode, &self.body).expect("it was encoded from a request")
    }
}

impl From<Request<'_>> for Encoded {
    fn from(request: Request<'_>) -> Self {
        let mut body = Vec::new();
        request.encode(&mut body);
        Self { opcode: request.opcode(), body }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Send(session, requests) => {
                write!(f, "session {session} sends")?;
                requests.iter().try_for_each(|encoded| write!(f, "\n  {:?}", encoded.request()))
            }
            Self::LogIn(session, login) => write!(f, "session {session} logs in as {login}"),
            Self::Close(session) => write!(f, "session {session} closes"),
            Self::Resume { session, writes_missed, watches } => {
                write!(f, "session {session} resumes, {writes_missed} writes ago, with {watches:?}")
            }
        }
    }
}
