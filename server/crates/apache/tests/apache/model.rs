//! A server that makes random writes to a few paths, and goes on writing during its snapshots.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use simd_adler32::adler32;
use tempfile::TempDir;
use zabra_apache::{Directory, Error, Loaded};
use zabra_tree::{Lifetime, Meta, Tree};
use zabra_wire::{Acl, Put, path};
use zabra_zab::Zxid;

const SESSION: i64 = 0x0100_0a3f_1c2d_0000;
const PADDING_BYTES: usize = 600;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    data: Option<Vec<u8>>,
    acl: Vec<Acl>,
    meta: Meta,
}

pub type Contents = BTreeMap<String, Node>;

pub fn load(directory: &Path) -> Result<Loaded, Error> {
    Directory::open(directory, None)?.load(1, &|_| {})
}

/// Without `/zookeeper`, which the model lacks.
pub fn contents(tree: &Tree) -> Contents {
    let frozen = tree.freeze();
    let nodes = frozen.nodes().filter(|node| !node.path.starts_with("/zookeeper"));
    let own = nodes
        .map(|n| (n.path, Node { data: n.data.map(Vec::from), acl: n.acl.to_vec(), meta: n.meta }));
    own.collect()
}

pub struct Server {
    rng: fastrand::Rng,
    directory: TempDir,
    zxid: Zxid,
    nodes: Contents,
    /// An ACL's id is its position.
    acls: Vec<Vec<Acl>>,
    /// The first zxid and the bytes of the open log.
    log: Option<(Zxid, Vec<u8>)>,
}

impl Server {
    /// Each of its three epochs logs some writes, then a snapshot's, then some more.
    pub fn with_history(seed: u64) -> Self {
        let open = vec![Acl::new(31, "world", "anyone")];
        let root = Node { data: Some(Vec::new()), acl: open.clone(), ..Node::default() };
        let mut server = Self {
            rng: fastrand::Rng::with_seed(seed),
            directory: TempDir::new().unwrap(),
            zxid: Zxid::ZERO,
            nodes: [(path::ROOT.to_owned(), root)].into(),
            acls: vec![open],
            log: None,
        };
        for epoch in 1..=3 {
            server.zxid = Zxid::new(epoch, 0);
            server.append(-10, &30_000_i32.to_be_bytes());
            server.write_log(40);
            server.snapshot();
            server.write_log(1);
            server.write_log(8);
        }
        server
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn state(&self) -> (Zxid, Contents) {
        (self.zxid, self.nodes.clone())
    }

    /// Oldest first.
    pub fn files(&self, kind: &str) -> Vec<PathBuf> {
        let all = fs::read_dir(self.path()).unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> = all.filter(|file| file.file_stem().unwrap() == kind).collect();
        files.sort();
        files
    }

    fn write_log(&mut self, writes: usize) {
        (0..writes).for_each(|_| self.write());
        let (first, mut bytes) = self.log.take().unwrap();
        bytes.extend([0; PADDING_BYTES]);
        fs::write(self.path().join(format!("log.{:x}", first.0)), bytes).unwrap();
    }

    fn write(&mut self) {
        let path = loop {
            let names = (0..self.rng.usize(1..=3)).map(|_| ["/a", "/b"][self.rng.usize(..2)]);
            let path: String = names.collect();
            let parent = self.nodes.get(path::parent(&path).unwrap());
            if parent.is_some_and(|parent| !is_ephemeral(parent)) {
                break path;
            }
        };
        let (zxid, mut body) = (self.zxid.next().to_wire(), Vec::new());
        let data = self.rng.bool().then(|| zxid.to_string().into_bytes());
        let acl = vec![Acl::new(31, "ip", format!("10.0.0.{}", self.rng.u8(..)))];
        self.acls.push(acl.clone());
        body.put_str(&path);
        let is_leaf = self.children(&path).is_empty();
        let kind = match (self.nodes.get_mut(&path), self.rng.u8(..12)) {
            (None, _) => self.create(&path, data, acl, &mut body),
            (Some(_), 0) => return self.fail_multi(&body),
            (Some(_), 1) => return self.reopen_session(),
            (Some(_), 2..9) if is_leaf => {
                self.delete(&path);
                2
            }
            (Some(node), 2..5 | 9) => {
                (node.acl, node.meta.aversion) = (acl, node.meta.aversion + 1);
                body.put_list(&node.acl);
                body.put_i32(node.meta.aversion);
                7
            }
            (Some(node), _) => {
                let version = node.meta.version + 1;
                (node.data, node.meta) =
                    (data, Meta { mzxid: zxid, mtime: zxid, version, ..node.meta });
                body.put_buffer(node.data.as_deref());
                body.put_i32(version);
                5
            }
        };
        self.append(kind, &body);
    }

    fn create(
        &mut self,
        path: &str,
        data: Option<Vec<u8>>,
        acl: Vec<Acl>,
        body: &mut Vec<u8>,
    ) -> i32 {
        let zxid = self.zxid.next().to_wire();
        let (kind, lifetime) = match self.rng.u8(..6) {
            0 => (15, Lifetime::Ephemeral { session: SESSION }),
            1 => (19, Lifetime::Container),
            2 => (21, Lifetime::Ttl { ms: 5000 }),
            _ => (1, Lifetime::Persistent),
        };
        let parent = &mut self.nodes.get_mut(path::parent(path).unwrap()).unwrap().meta;
        (parent.pzxid, parent.children_created) = (zxid, parent.children_created + 1);
        body.put_buffer(data.as_deref());
        body.put_list(&acl);
        if kind <= 15 {
            body.put_bool(kind == 15);
        }
        body.put_i32(parent.children_created);
        if let Lifetime::Ttl { ms } = lifetime {
            body.put_i64(ms);
        }
        self.nodes
            .insert(path.to_owned(), Node { data, acl, meta: Meta::new(zxid, zxid, lifetime) });
        kind
    }

    fn delete(&mut self, path: &str) {
        self.nodes.remove(path);
        self.nodes.get_mut(path::parent(path).unwrap()).unwrap().meta.pzxid =
            self.zxid.next().to_wire();
    }

    fn fail_multi(&mut self, delete: &[u8]) {
        let mut body = Vec::new();
        body.put_i32(2);
        for (kind, part) in [(2, delete), (-1, &(-101_i32).to_be_bytes())] {
            body.put_i32(kind);
            body.put_bytes(part);
        }
        self.append(14, &body);
    }

    fn reopen_session(&mut self) {
        let owned = self.nodes.iter().filter(|(_, node)| is_ephemeral(node));
        let owned: Vec<_> = owned.map(|(path, _)| path.clone()).collect();
        owned.iter().for_each(|path| self.delete(path));
        let mut body = Vec::new();
        body.put_list(&owned);
        self.append(-11, &body);
        self.append(-10, &30_000_i32.to_be_bytes());
    }

    fn append(&mut self, kind: i32, body: &[u8]) {
        self.zxid = self.zxid.next();
        let mut payload = Vec::new();
        payload.put_i64(SESSION);
        payload.put_i32(1);
        // The time is the zxid again.
        [self.zxid.to_wire(); 2].into_iter().for_each(|field| payload.put_i64(field));
        payload.put_i32(kind);
        payload.extend(body);
        let (_, log) = self.log.get_or_insert_with(|| (self.zxid, header(b"ZKLG")));
        log.put_i64(adler32(&&payload[..]).into());
        log.put_bytes(&payload);
        log.push(b'B');
    }

    fn snapshot(&mut self) {
        let (file, mut out) = (format!("snapshot.{:x}", self.zxid.0), header(b"ZKSN"));
        out.put_i32(1);
        out.put_i64(SESSION);
        out.put_i32(30_000);
        out.put_i32(self.acls.len() as i32);
        for (id, acl) in (0..).zip(&self.acls) {
            out.put_i64(id);
            out.put_list(acl);
        }
        self.put_subtree(&mut out, path::ROOT);
        out.put_str("/");
        out.put_i64(adler32(&&out[..]).into());
        out.put_str("/");
        fs::write(self.path().join(file), out).unwrap();
    }

    fn put_subtree(&mut self, out: &mut Vec<u8>, path: &str) {
        (0..self.rng.usize(..25)).for_each(|_| self.write());
        let Some(Node { data, acl, meta }) = self.nodes.get(path) else { return };
        out.put_str(path.trim_end_matches('/'));
        out.put_buffer(data.as_deref());
        let acl = self.acls.iter().position(|known| known == acl).unwrap() as i64;
        for field in [acl, meta.czxid, meta.mzxid, meta.ctime, meta.mtime] {
            out.put_i64(field);
        }
        for field in [meta.version, meta.children_created, meta.aversion] {
            out.put_i32(field);
        }
        out.put_i64(match meta.lifetime {
            Lifetime::Persistent => 0,
            Lifetime::Ephemeral { session } => session,
            Lifetime::Container => i64::MIN,
            Lifetime::Ttl { ms } => 0xff << 56 | ms,
        });
        out.put_i64(meta.pzxid);
        self.children(path).iter().for_each(|child| self.put_subtree(out, child));
    }

    fn children(&self, parent: &str) -> Vec<String> {
        self.nodes.keys().filter(|path| path::parent(path) == Some(parent)).cloned().collect()
    }
}

fn is_ephemeral(node: &Node) -> bool {
    matches!(node.meta.lifetime, Lifetime::Ephemeral { .. })
}

fn header(magic: &[u8; 4]) -> Vec<u8> {
    [&magic[..], &2_i32.to_be_bytes(), &[0; 8]].concat()
}
