//! Random requests, prepared far ahead of being applied, must act as they would one at a time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;
use zabra_tree::{Frozen, Internal};
use zabra_wire::{
    AclList, AclRef, Create, CreateMode, ErrorCode, Op, OpCode, Ops, Request, path, perms,
};

use crate::harness::{Leader, load};
use crate::model::Model;

#[test]
fn pipelined_writes_match_the_model() {
    let mut errors = BTreeSet::new();
    for seed in 0..40 {
        errors.extend(Run::new(seed).play(1500));
    }
    use ErrorCode::*;
    let all = [
        BadArguments,
        NoNode,
        NoAuth,
        BadVersion,
        NoChildrenForEphemerals,
        NodeExists,
        NotEmpty,
        InvalidAcl,
    ];
    assert_eq!(errors, all.map(ErrorCode::code).into());
}

enum Write {
    Request(OpCode, Vec<u8>),
    Reap(String),
}

struct Run {
    seed: u64,
    rng: Rng,
    leader: Leader,
    model: Model,
    /// With the session and the time of each.
    unapplied: VecDeque<(Write, i64, i64)>,
    /// Paths that were recently asked for, so that requests meet in the pipeline.
    recent: Vec<String>,
    errors: BTreeSet<i32>,
}

impl Run {
    fn new(seed: u64) -> Self {
        Self {
            seed,
            rng: Rng::with_seed(seed),
            leader: Leader::new(),
            model: Model::new(),
            unapplied: VecDeque::new(),
            recent: vec!["/a".into(); 8],
            errors: BTreeSet::new(),
        }
    }

    fn play(mut self, steps: usize) -> BTreeSet<i32> {
        let depth = self.rng.usize(1..60);
        let mut frozen = (self.leader.tree.freeze(), self.model.clone());
        for _ in 0..steps {
            self.prepare();
            for _ in self.rng.usize(depth / 2..=depth)..self.unapplied.len() {
                self.apply();
            }
            self.read();
            if self.rng.u32(..200) == 0 {
                self.check_frozen(&frozen.0, &frozen.1);
                frozen = (self.leader.tree.freeze(), self.model.clone());
            }
            if self.rng.u32(..500) == 0 {
                self.drain();
                let chunks = self.leader.tree.freeze().chunks();
                self.leader.tree = load(self.rng.u64(..), chunks).unwrap();
            }
        }
        self.drain();
        let tree = &self.leader.tree;
        self.check_frozen(&tree.freeze(), &self.model);
        let reloaded = load(0, tree.freeze().chunks()).unwrap();
        assert_eq!(reloaded.memory_bytes(), tree.memory_bytes(), "seed {}", self.seed);
        self.errors
    }

    fn prepare(&mut self) {
        self.leader.session = self.rng.i64(1..4);
        self.leader.time_ms += self.rng.i64(0..3);
        let write = match self.rng.u32(..100) {
            0..8 => {
                let due: Vec<_> = self.leader.tree.reapable(self.leader.time_ms).collect();
                Write::Reap(self.rng.choice(due).unwrap_or_else(|| self.path()))
            }
            8..10 => Write::Request(OpCode::CloseSession, Vec::new()),
            10 => encode(Request::Sync { path: &self.path() }),
            11..16 => {
                let (path, acl, version) = (self.path(), self.acl(), self.version());
                encode(Request::SetAcl { path: &path, acl: AclList::parse(&acl).unwrap(), version })
            }
            16..36 => {
                let items: Vec<_> = (0..self.rng.u32(..4)).map(|_| self.item(true)).collect();
                let ops = items.iter().map(|item| Op::from_request(decode(item)).unwrap());
                encode(Request::Multi(Ops::build(&mut Vec::new(), ops)))
            }
            _ => self.item(false),
        };
        match &write {
            Write::Reap(path) => {
                self.leader.prepare_internal(Internal::Reap { path: path.clone() })
            }
            request => self.leader.prepare(decode(request)),
        }
        self.unapplied.push_back((write, self.leader.session, self.leader.time_ms));
    }

    fn drain(&mut self) {
        while !self.unapplied.is_empty() {
            self.apply();
        }
    }

    fn apply(&mut self) {
        let (write, session, time_ms) = self.unapplied.pop_front().unwrap();
        let model = &mut self.model;
        (model.zxid, model.session, model.time_ms) = (model.zxid + 1, session, time_ms);
        model.events.clear();
        let expected = match &write {
            Write::Reap(path) => {
                model.reap(path);
                Ok(Vec::new())
            }
            request => model.execute(decode(request)),
        };
        let place = format!("seed {}, zxid {}", self.seed, model.zxid);
        assert_eq!(self.leader.apply(), expected, "{place}");
        self.errors.extend(expected.err().map(ErrorCode::code));

        if let Write::Request(OpCode::CloseSession, _) = write {
            // The order of a session's ephemerals is not defined.
            self.leader.events.as_chunks_mut::<2>().0.sort_by(|a, b| a[0].1.cmp(&b[0].1));
        }
        assert_eq!(self.leader.events, model.events, "{place}");
        let tree = &self.leader.tree;
        assert_eq!(sorted(tree.ephemerals(session)), model.ephemerals(), "{place}");
        assert_eq!(sorted(tree.reapable(time_ms)), model.reapable(), "{place}");
        assert_eq!(tree.node_count(), model.nodes.len(), "{place}");
    }

    fn read(&mut self) {
        let (path, watch) = (&*self.path(), false);
        let request = match self.rng.u32(..6) {
            0 => Request::Exists { path, watch },
            1 => Request::GetData { path, watch },
            2 => Request::GetAcl { path },
            3 => Request::GetAllChildrenNumber { path },
            4 => Request::GetChildren2 { path, watch },
            _ => Request::GetChildren2 { path: path::ROOT, watch },
        };
        assert_eq!(self.leader.read(request), self.model.execute(request), "seed {}", self.seed);
    }

    fn check_frozen(&self, frozen: &Frozen, model: &Model) {
        let loaded = load(self.seed, frozen.chunks()).unwrap();
        assert_eq!(loaded.digest(), frozen.digest(), "seed {}", self.seed);
        let actual: BTreeMap<_, _> = frozen
            .nodes()
            .map(|node| (node.path.clone(), (node.data, &node.acl[..], loaded.stat(&node.path))))
            .collect();
        let expected = model.nodes.iter().map(|(path, node)| {
            (path.clone(), (node.data.as_deref(), &node.acl[..], Some(node.stat)))
        });
        assert_eq!(actual, expected.collect(), "seed {}", self.seed);
    }

    /// A request that could be part of a multi.
    fn item(&mut self, in_multi: bool) -> Write {
        let (mut path, data, version) = (self.path(), self.data(), self.version());
        let data = data.as_deref();
        match self.rng.u32(..10) {
            0 if in_multi => encode(Request::Check { path: &path, version }),
            0..3 => encode(Request::SetData { path: &path, data, version }),
            3..5 => encode(Request::Delete { path: &path, version }),
            _ => {
                if self.rng.bool() {
                    path = path::join(&path, &self.rng.char('a'..='c').to_string());
                    self.remember(&path);
                }
                let (mode, acl) = (*self.rng.choice(CreateMode::ALL).unwrap(), self.acl());
                let mut create = Create { data, ..Create::new(&path, b"", mode) };
                create.acl = AclList::parse(&acl).unwrap();
                create.ttl_ms = self.rng.i64(1..200);
                if create.opcode == OpCode::Create2 && self.rng.bool() {
                    create.opcode = OpCode::Create;
                }
                encode(Request::Create(create))
            }
        }
    }

    fn path(&mut self) -> String {
        let path = match self.rng.u32(..20) {
            0 => {
                let odd = ["/", "a", "a/b", "/a/", "//a", "/a/.", "/a\0", "/a\u{1}", "/zookeeper"];
                return self.rng.choice(odd).unwrap().into();
            }
            1..8 => return self.rng.choice(&self.recent).unwrap().clone(),
            8..12 => format!("/{}", self.rng.char('a'..='h')),
            _ => self.rng.choice(self.model.nodes.keys()).unwrap().clone(),
        };
        self.remember(&path);
        path
    }

    fn remember(&mut self, path: &str) {
        let slot = self.rng.usize(..self.recent.len());
        self.recent[slot] = path.into();
    }

    /// Of sizes on both sides of the largest that a page holds inline.
    fn data(&mut self) -> Option<Vec<u8>> {
        let len = self.rng.choice([0..1, 0..20, 0..20, 100..101, 480..520, 0..2000]).unwrap();
        let data = (0..self.rng.usize(len)).map(|_| self.rng.u8(..)).collect();
        (self.rng.u32(..10) > 0).then_some(data)
    }

    fn version(&mut self) -> i32 {
        self.rng.i32(-6..2).max(-1)
    }

    /// Always with the right to change it, so that no node stays shut for good.
    fn acl(&mut self) -> Vec<u8> {
        let perms = if self.rng.u32(..6) == 0 { self.rng.i32(0..16) } else { perms::ALL };
        let entry = AclRef { perms: perms | perms::ADMIN, scheme: "world", id: "anyone" };
        let mut encoded = Vec::new();
        AclList::build(&mut encoded, (self.rng.u32(..40) > 0).then_some(entry));
        encoded
    }
}

fn encode(request: Request<'_>) -> Write {
    let mut body = Vec::new();
    request.encode(&mut body);
    Write::Request(request.opcode(), body)
}

fn decode(write: &Write) -> Request<'_> {
    let Write::Request(opcode, body) = write else { panic!("not a client's request") };
    Request::decode(*opcode, body).unwrap()
}

fn sorted(paths: impl Iterator<Item = String>) -> Vec<String> {
    paths.collect::<BTreeSet<_>>().into_iter().collect()
}
