//! A naive tree that remembers every version of itself. It shares no code with the real one: it
//! runs the clients' requests in the order of the log, and says what each reply must be.

use std::collections::BTreeMap;

use zabra_wire::{ANY_VERSION, CreateMode, ErrorCode, EventType, Stat};
use zabra_zab::Zxid;

pub type SessionId = i64;

/// Stands for a node's data: the number of the request that wrote it.
pub type Tag = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Login {
    User,
    Super,
}

impl Login {
    /// The name and the password.
    pub fn credential(self) -> (&'static str, &'static str) {
        match self {
            Self::User => ("user", "one"),
            Self::Super => ("super", "two"),
        }
    }
}

/// Who asks for a write.
#[derive(Clone, Copy, Debug)]
pub struct Author {
    pub session: SessionId,
    pub login: Option<Login>,
}

impl Author {
    pub const UNRESTRICTED: Self = Self { session: 0, login: Some(Login::Super) };
}

/// Anyone may read any node. One that is `guarded` takes changes only from the login that set its
/// ACL.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Create { path: String, data: Tag, mode: CreateMode },
    Set { path: String, data: Tag, version: i32 },
    SetAcl { path: String, tag: Tag, guarded: bool, version: i32 },
    Delete { path: String, version: i32 },
    Check { path: String, version: i32 },
}

impl Write {
    pub fn path(&self) -> &str {
        let (Self::Create { path, .. }
        | Self::Set { path, .. }
        | Self::SetAcl { path, .. }
        | Self::Delete { path, .. }
        | Self::Check { path, .. }) = self;
        path
    }
}

/// The part of a node that the model predicts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub data: Tag,
    pub mark: Mark,
    /// Absent from an imported node.
    pub mode: Option<CreateMode>,
    guard: Option<Login>,
    children_created: i32,
}

impl Node {
    /// A node of imported data, whose counters all stand at `count`.
    pub fn imported(data: Tag, count: i32) -> Self {
        let mark = Mark { version: count, acl_version: count, ..Mark::default() };
        Self { data, mark, children_created: count, ..Self::default() }
    }

    fn admit(&self, author: Author) -> Result<&Self, ErrorCode> {
        let permitted =
            self.guard.is_none() || [self.guard, Some(Login::Super)].contains(&author.login);
        if permitted { Ok(self) } else { Err(ErrorCode::NoAuth) }
    }
}

/// The fields of a `Stat` that tell one state of a node from another.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mark {
    created: Zxid,
    pub modified: Zxid,
    pub version: i32,
    pub acl_version: i32,
    owner: SessionId,
}

impl From<Stat> for Mark {
    fn from(stat: Stat) -> Self {
        let (created, modified) = (Zxid(stat.czxid as u64), Zxid(stat.mzxid as u64));
        let (version, acl_version) = (stat.version, stat.aversion);
        Self { created, modified, version, acl_version, owner: stat.ephemeral_owner }
    }
}

/// What one successful write reports.
#[derive(Clone, Debug, PartialEq)]
pub enum Done {
    Created(String, Mark),
    Set(Mark),
    Nothing,
}

pub type Outcome = Result<Vec<Done>, ErrorCode>;

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub zxid: Zxid,
    pub kind: EventType,
    pub path: String,
}

#[derive(Default)]
pub struct Model {
    /// Each path's states, oldest first.
    nodes: BTreeMap<String, Vec<(Zxid, Option<Node>)>>,
    changes: Vec<Change>,
}

impl Model {
    pub fn import(&mut self, path: &str, node: Node) {
        self.record(Zxid::ZERO, path, Some(node));
    }

    pub fn node(&self, path: &str, at: Zxid) -> Option<&Node> {
        state_at(self.nodes.get(path)?, at)
    }

    /// Their whole paths, in order.
    pub fn children<'a>(&'a self, path: &'a str, at: Zxid) -> impl Iterator<Item = &'a str> {
        let below = self.nodes.range([path, "/"].concat()..[path, "0"].concat());
        let present = below.filter(move |(_, states)| state_at(states, at).is_some());
        present.map(|(child, _)| child.as_str()).filter(move |child| parent(child) == path)
    }

    /// Whether `path` is a container that has had children, and has none left.
    pub fn is_spent(&self, path: &str, at: Zxid) -> bool {
        let used =
            |node: &Node| node.mode == Some(CreateMode::Container) && node.children_created != 0;
        self.node(path, at).is_some_and(used) && self.children(path, at).next().is_none()
    }

    pub fn changes_after(&self, zxid: Zxid) -> &[Change] {
        &self.changes[self.changes.partition_point(|change| change.zxid <= zxid)..]
    }

    pub fn changes_at(&self, zxid: Zxid) -> &[Change] {
        let from = self.changes_after(Zxid(zxid.0 - 1));
        &from[..from.partition_point(|change| change.zxid == zxid)]
    }

    /// A model of all that `writes` depend on, as it was just before `zxid`.
    pub fn excerpt(&self, zxid: Zxid, writes: &[Write]) -> Self {
        let before = Zxid(zxid.0 - 1);
        let mut excerpt = Self::default();
        for path in writes.iter().map(Write::path) {
            // A multi deletes at most one child with each write, so further ones change nothing.
            let children = self.children(path, before).take(writes.len());
            for path in children.chain([path, parent(path)]) {
                excerpt.record(before, path, self.node(path, before).cloned());
            }
        }
        excerpt
    }

    /// Applies all of `writes`, or none.
    pub fn write(&mut self, zxid: Zxid, author: Author, writes: &[Write]) -> Outcome {
        let before = self.changes.len();
        let outcome: Outcome = writes.iter().map(|write| self.step(zxid, author, write)).collect();
        if outcome.is_err() {
            for change in self.changes.drain(before..) {
                let states = self.nodes.entry(change.path).or_default();
                states.pop_if(|(at, _)| *at == zxid);
            }
        }
        outcome
    }

    pub fn close_session(&mut self, zxid: Zxid, session: SessionId) {
        let owned = self.nodes.iter().filter(|(_, states)| {
            state_at(states, zxid).is_some_and(|node| node.mark.owner == session)
        });
        for path in owned.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            mark!("ephemeral_removed_with_session");
            self.delete(zxid, &path);
        }
    }

    fn step(&mut self, zxid: Zxid, author: Author, write: &Write) -> Result<Done, ErrorCode> {
        match *write {
            Write::Create { ref path, data, mode } => self.create(zxid, author, path, data, mode),
            Write::Set { ref path, data, version } => {
                let node = self.find(path, zxid)?.admit(author)?;
                let version = next_version(expect(version, node.mark.version)?);
                let mark = Mark { modified: zxid, version, ..node.mark };
                self.put(zxid, EventType::DataChanged, path, Some(Node { data, mark, ..*node }));
                Ok(Done::Set(mark))
            }
            Write::SetAcl { ref path, guarded, version, .. } => {
                let guard =
                    guarded.then(|| author.login.ok_or(ErrorCode::InvalidAcl)).transpose()?;
                let node = self.find(path, zxid)?.admit(author)?;
                let acl_version = next_version(expect(version, node.mark.acl_version)?);
                let mark = Mark { acl_version, ..node.mark };
                // It fires no watch, and is never in a multi that could be rolled back.
                self.record(zxid, path, Some(Node { guard, mark, ..*node }));
                Ok(Done::Set(mark))
            }
            Write::Delete { ref path, version } => {
                self.open_parent(path, zxid, author)?;
                expect(version, self.find(path, zxid)?.mark.version)?;
                if self.children(path, zxid).next().is_some() {
                    return Err(ErrorCode::NotEmpty);
                }
                self.delete(zxid, path);
                Ok(Done::Nothing)
            }
            Write::Check { ref path, version } => {
                expect(version, self.find(path, zxid)?.mark.version).map(|_| Done::Nothing)
            }
        }
    }

    fn create(
        &mut self,
        zxid: Zxid,
        author: Author,
        path: &str,
        data: Tag,
        mode: CreateMode,
    ) -> Result<Done, ErrorCode> {
        let parent_path = parent(path);
        let mut parent = self.open_parent(path, zxid, author)?;
        let path = match mode.is_sequential() {
            true => format!("{path}{:010}", parent.children_created),
            false => path.to_owned(),
        };
        if self.node(&path, zxid).is_some() {
            return Err(ErrorCode::NodeExists);
        }
        if parent.mark.owner != 0 {
            return Err(ErrorCode::NoChildrenForEphemerals);
        }
        if mode.is_sequential() && parent.children_created == i32::MIN {
            mark!("sequence_number_wrapped");
        }
        let owner = if mode.is_ephemeral() { author.session } else { 0 };
        let mark = Mark { created: zxid, modified: zxid, owner, ..Mark::default() };
        let node = Node { data, mark, mode: Some(mode), ..Node::default() };
        self.put(zxid, EventType::Created, &path, Some(node));
        parent.children_created = parent.children_created.wrapping_add(1);
        self.put(zxid, EventType::ChildrenChanged, parent_path, Some(parent));
        Ok(Done::Created(path, mark))
    }

    fn delete(&mut self, zxid: Zxid, path: &str) {
        self.put(zxid, EventType::Deleted, path, None);
        let unchanged = self.node(parent(path), zxid).cloned();
        self.put(zxid, EventType::ChildrenChanged, parent(path), unchanged);
    }

    fn find(&self, path: &str, at: Zxid) -> Result<&Node, ErrorCode> {
        self.node(path, at).ok_or(ErrorCode::NoNode)
    }

    fn open_parent(&self, path: &str, at: Zxid, author: Author) -> Result<Node, ErrorCode> {
        match parent(path) {
            "" => Ok(Node::default()),
            parent => self.find(parent, at)?.admit(author).cloned(),
        }
    }

    fn put(&mut self, zxid: Zxid, kind: EventType, path: &str, node: Option<Node>) {
        self.record(zxid, path, node);
        self.changes.push(Change { zxid, kind, path: path.to_owned() });
    }

    fn record(&mut self, zxid: Zxid, path: &str, node: Option<Node>) {
        self.nodes.entry(path.to_owned()).or_default().push((zxid, node));
    }
}

fn expect(wanted: i32, version: i32) -> Result<i32, ErrorCode> {
    if wanted == ANY_VERSION || wanted == version {
        Ok(version)
    } else {
        Err(ErrorCode::BadVersion)
    }
}

fn next_version(version: i32) -> i32 {
    match version {
        i32::MAX => {
            mark!("version_wrapped");
            i32::MIN
        }
        -2 => {
            mark!("version_skipped_wildcard");
            0
        }
        _ => version + 1,
    }
}

fn state_at(states: &[(Zxid, Option<Node>)], at: Zxid) -> Option<&Node> {
    states[..states.partition_point(|(zxid, _)| *zxid <= at)].last()?.1.as_ref()
}

/// The root is the empty string, and is not modelled.
fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}
