//! ZooKeeper's tree in the plainest terms: a map from paths to nodes, and one request at a time.

use std::collections::BTreeMap;

use zabra_wire::ErrorCode::*;
use zabra_wire::{
    Acl, AclList, Create, ErrorCode, EventType, OpCode, Put, Request, Stat, multi, path, perms,
};

use crate::harness::{Event, Outcome};

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub data: Option<Vec<u8>>,
    pub acl: Vec<Acl>,
    pub stat: Stat,
    created: i32,
    container: bool,
    ttl_ms: Option<i64>,
    /// Children are listed in order of creation.
    birth: u64,
}

#[derive(Clone, Default)]
pub struct Model {
    pub nodes: BTreeMap<String, Node>,
    pub events: Vec<Event>,
    pub zxid: i64,
    pub time_ms: i64,
    pub session: i64,
    births: u64,
}

impl Model {
    pub fn new() -> Self {
        let mut model = Self::default();
        for (path, children) in
            [("/", 1), ("/zookeeper", 2), ("/zookeeper/config", 0), ("/zookeeper/quota", 0)]
        {
            let stat = Stat { cversion: -children, num_children: children, ..Stat::default() };
            let (data, acl) = (Some(Vec::new()), AclList::OPEN.to_vec());
            model.nodes.insert(path.into(), Node { data, acl, stat, ..Node::default() });
        }
        let config = model.node(path::CONFIG);
        (config.acl[0].perms, config.stat.aversion) = (perms::READ, -1);
        model
    }

    pub fn execute(&mut self, request: Request<'_>) -> Outcome {
        let mut out = Vec::new();
        match request {
            Request::Create(create) => self.create(create, &mut out)?,
            Request::Delete { path, version } => self.delete(path, version)?,
            Request::SetData { path, data, version } => {
                path::validate(path)?;
                expect(version, self.open(path, perms::WRITE)?.stat.version)?;
                let (mzxid, mtime) = (self.zxid, self.time_ms);
                let node = self.node(path);
                node.data = data.map(<[u8]>::to_vec);
                node.stat = Stat { mzxid, mtime, version: node.stat.version + 1, ..node.stat };
                node.stat.data_length = data.unwrap_or_default().len() as i32;
                out.put(&node.stat);
                self.fire(EventType::DataChanged, path);
            }
            Request::SetAcl { path, acl, version } => {
                path::validate(path)?;
                let acl = valid_acl(acl)?;
                expect(version, self.open(path, perms::ADMIN)?.stat.aversion)?;
                let node = self.node(path);
                (node.acl, node.stat.aversion) = (acl, node.stat.aversion + 1);
                out.put(&node.stat);
            }
            Request::Check { path, version } => {
                path::validate(path)?;
                expect(version, self.open(path, perms::READ)?.stat.version)?;
            }
            Request::Multi(ops) => {
                let before = self.clone();
                for (index, op) in ops.iter().enumerate() {
                    multi::put_success(&mut out, op.opcode());
                    match self.execute(op.into()) {
                        Ok(body) => out.extend(body),
                        Err(error) => {
                            (*self, out) = (before, Vec::new());
                            multi::put_aborted(&mut out, ops.iter().count(), index, error);
                            return Ok(out);
                        }
                    }
                }
                multi::put_end(&mut out);
            }
            Request::CloseSession => self.ephemerals().iter().for_each(|path| self.remove(path)),
            Request::Sync { path } => out.put_str(path),
            Request::Exists { path, .. } if path.contains('\0') => return Err(BadArguments),
            Request::Exists { path, .. } => out.put(&self.open(path, perms::READ)?.stat),
            Request::GetData { path, .. } => {
                let node = self.open(path, perms::READ)?;
                out.put_buffer(node.data.as_deref());
                out.put(&node.stat);
            }
            Request::GetAcl { path } => {
                let node = self.open(path, perms::READ | perms::ADMIN)?;
                out.put_list(node.acl.iter().map(Acl::borrowed));
                out.put(&node.stat);
            }
            Request::GetChildren2 { path, .. } => {
                let stat = self.open(path, perms::READ)?.stat;
                let mut children: Vec<_> =
                    self.nodes.iter().filter(|(at, _)| path::parent(at) == Some(path)).collect();
                children.sort_by_key(|(_, node)| node.birth);
                out.put_list(children.iter().map(|(at, _)| path::split(at).unwrap().1));
                out.put(&stat);
            }
            Request::GetAllChildrenNumber { path } => {
                self.open(path, perms::READ)?;
                let within = self.nodes.keys().filter(|at| path::is_within(at, path));
                out.put_i32(within.count() as i32 - 1);
            }
            other => panic!("the model has no {other:?}"),
        }
        Ok(out)
    }

    pub fn ephemerals(&self) -> Vec<String> {
        self.paths(|node| node.stat.ephemeral_owner == self.session)
    }

    pub fn reapable(&self) -> Vec<String> {
        self.paths(|node| {
            let expired = node.ttl_ms.is_some_and(|ttl| self.time_ms - node.stat.mtime > ttl);
            node.stat.num_children == 0 && (expired || node.container && node.created > 0)
        })
    }

    pub fn reap(&mut self, path: &str) {
        if self.reapable().iter().any(|due| due == path) {
            self.remove(path);
        }
    }

    fn create(&mut self, create: Create<'_>, out: &mut Vec<u8>) -> Result<(), ErrorCode> {
        let mode = create.mode().ok_or(BadArguments)?;
        let parent_path = parent(create.path)?;
        let acl = valid_acl(create.acl)?;
        let parent = self.open(parent_path, perms::CREATE)?;
        let suffix =
            if mode.is_sequential() { format!("{:010}", parent.created) } else { "".into() };
        let path = format!("{}{suffix}", create.path);
        path::validate(&path)?;
        if self.nodes.contains_key(&path) {
            return Err(NodeExists);
        }
        if parent.stat.ephemeral_owner != 0 {
            return Err(NoChildrenForEphemerals);
        }

        let stat = Stat {
            czxid: self.zxid,
            mzxid: self.zxid,
            pzxid: self.zxid,
            ctime: self.time_ms,
            mtime: self.time_ms,
            ephemeral_owner: if mode.is_ephemeral() { self.session } else { 0 },
            data_length: create.data.unwrap_or_default().len() as i32,
            ..Stat::default()
        };
        self.births += 1;
        let node = Node {
            data: create.data.map(<[u8]>::to_vec),
            acl,
            stat,
            created: 0,
            container: mode.is_container(),
            ttl_ms: mode.is_ttl().then_some(create.ttl_ms),
            birth: self.births,
        };
        self.nodes.insert(path.clone(), node);
        self.fire(EventType::Created, &path);
        self.node(parent_path).created += 1;
        self.children_changed(parent_path, 1);
        out.put_str(&path);
        if create.opcode != OpCode::Create {
            out.put(&stat);
        }
        Ok(())
    }

    fn delete(&mut self, path: &str, version: i32) -> Result<(), ErrorCode> {
        if ["/", "/zookeeper", "/zookeeper/config", "/zookeeper/quota"].contains(&path) {
            return Err(BadArguments);
        }
        self.open(parent(path)?, perms::DELETE)?;
        let stat = self.nodes.get(path).ok_or(NoNode)?.stat;
        expect(version, stat.version)?;
        if stat.num_children > 0 {
            return Err(NotEmpty);
        }
        self.remove(path);
        Ok(())
    }

    fn remove(&mut self, path: &str) {
        self.fire(EventType::Deleted, path);
        self.nodes.remove(path);
        self.children_changed(path::parent(path).unwrap(), -1);
    }

    fn children_changed(&mut self, path: &str, change: i32) {
        let pzxid = self.zxid;
        let stat = &mut self.node(path).stat;
        let (cversion, num_children) = (stat.cversion + 1, stat.num_children + change);
        *stat = Stat { pzxid, cversion, num_children, ..*stat };
        self.fire(EventType::ChildrenChanged, path);
    }

    fn fire(&mut self, event: EventType, path: &str) {
        self.events.push((event, path.into(), self.nodes[path].acl.clone()));
    }

    fn open(&self, path: &str, needed: i32) -> Result<&Node, ErrorCode> {
        let node = self.nodes.get(path).ok_or(NoNode)?;
        node.acl.iter().any(|entry| entry.perms & needed != 0).then_some(node).ok_or(NoAuth)
    }

    fn node(&mut self, path: &str) -> &mut Node {
        self.nodes.get_mut(path).unwrap()
    }

    fn paths(&self, wanted: impl Fn(&Node) -> bool) -> Vec<String> {
        self.nodes.iter().filter(|(_, node)| wanted(node)).map(|(path, _)| path.clone()).collect()
    }
}

fn parent(path: &str) -> Result<&str, ErrorCode> {
    Ok(path::split(path).filter(|_| !path.contains('\0')).ok_or(BadArguments)?.0)
}

fn valid_acl(acl: AclList<'_>) -> Result<Vec<Acl>, ErrorCode> {
    if acl.is_empty() { Err(InvalidAcl) } else { Ok(acl.to_vec()) }
}

fn expect(expected: i32, actual: i32) -> Result<(), ErrorCode> {
    if [-1, actual].contains(&expected) { Ok(()) } else { Err(BadVersion) }
}
