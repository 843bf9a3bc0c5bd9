//! The bytes that reach the disk: they never change, and damage to them never causes a panic.

use fastrand::Rng;
use zabra_tree::{Chunks, Frozen, Internal, LoadError, Tree};
use zabra_wire::{AclList, AclRef, Create, CreateMode, ErrorCode, Op, Ops, Request, perms};
use zabra_zab::Zxid;

use crate::harness::{Leader, SESSION, create, delete, load, set};
use crate::managed::directory;

/// Written by format 1. Never regenerate these: a new format gets files of its own.
const LOG: &[u8] = include_bytes!("format-1.log");
const SNAPSHOT: &[u8] = include_bytes!("format-1.snapshot");

/// With one transaction of every kind prepared.
pub fn varied_leader() -> Leader {
    let (mut leader, mut buffer) = (Leader::new(), Vec::new());
    let entry = AclRef { perms: perms::READ, scheme: "ip", id: "10.0.0.0/8" };
    let acl = AclList::build(&mut buffer, [entry]);
    for id in [1, 2] {
        leader.prepare_internal(Internal::OpenSession { id, session: SESSION });
    }
    for &mode in CreateMode::ALL {
        let path = format!("/{mode:?}");
        let ttl_ms = if mode.is_ttl() { 500 } else { Create::NO_TTL };
        leader.prepare(Request::Create(Create { ttl_ms, ..Create::new(&path, b"data", mode) }));
    }
    let check = Op::Check { path: "/Ttl", version: 0 };
    let clear = Op::SetData { path: "/Ttl", data: None, version: 0 };
    for request in [
        set("/Persistent", "hi"),
        Request::SetAcl { path: "/Persistent", acl, version: 0 },
        Request::Multi(Ops::build(&mut Vec::new(), [check, clear])),
        Request::Multi(Ops::build(&mut Vec::new(), [check])),
        delete("/Ephemeral"),
        Request::Sync { path: "/" },
    ] {
        leader.prepare(request);
    }
    for write in [
        Internal::MoveSession { id: 1, owner: 3, timeout_ms: 5000 },
        Internal::CloseSession { id: 2 },
        directory("pw", Some(9)),
        Internal::Fail(ErrorCode::SessionExpired),
        Internal::Nothing,
    ] {
        leader.prepare_internal(write);
    }
    leader
}

fn replay(mut log: &[u8]) -> Option<Tree> {
    let (mut tree, mut zxid) = (Tree::new(1), Zxid::ZERO);
    while !log.is_empty() {
        zxid = zxid.next();
        let _reply = tree.apply(zxid, 1000, &mut log, None, |_| {}).ok()?;
    }
    Some(tree)
}

fn damaged(rng: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.u32(1..4) {
        let at = rng.usize(..bytes.len());
        match rng.u32(..3) {
            0 => bytes[at] = rng.u8(..),
            1 => bytes[at] = rng.u8(..10),
            _ => drop(bytes.remove(at)),
        }
    }
    bytes
}

#[test]
fn stored_bytes_are_those_of_format_1() {
    let mut leader = varied_leader();
    assert_eq!(leader.log, LOG);
    leader.drain();
    assert_eq!(leader.tree.freeze().chunks().collect::<Vec<_>>(), [SNAPSHOT]);
    assert_eq!(replay(LOG).unwrap().digest(), load(2, [SNAPSHOT.to_vec()]).unwrap().digest());
}

#[test]
fn damage_gives_an_error_or_a_tree_that_works() {
    let mut rng = Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..3000 {
        for tree in [replay(&damaged(&mut rng, LOG)), load(1, [damaged(&mut rng, SNAPSHOT)]).ok()] {
            let Some(tree) = tree else {
                refused += 1;
                continue;
            };
            let mut leader = Leader::with(tree);
            assert_eq!(leader.write(Request::CloseSession), Ok(()));
            assert_eq!(leader.tree.freeze().nodes().count(), leader.tree.node_count());
        }
    }
    assert!(refused > 0);
}

#[test]
fn no_part_of_a_snapshot_passes_for_the_whole() {
    for len in 0..SNAPSHOT.len() {
        assert!(load(1, [SNAPSHOT[..len].to_vec()]).is_err(), "{len} bytes");
    }
    assert_eq!(load(1, [SNAPSHOT.repeat(2)]).err(), Some(LoadError::OutOfPlace));
    assert_eq!(load(1, [vec![0, 2, 0]]).err(), Some(LoadError::Format(2)));

    let mut leader = Leader::new();
    for n in 0..10_000 {
        leader.write(create(&format!("/{n}"), &"x".repeat(100))).unwrap();
    }
    let mut chunks: Vec<_> = leader.tree.freeze().chunks().collect();
    assert_eq!(load(1, chunks.clone()).map(|tree| tree.digest()), Ok(leader.tree.digest()));
    chunks.remove(2);
    assert_eq!(load(1, chunks).err(), Some(LoadError::Incomplete));
}

#[test]
fn a_snapshot_cannot_hold_one_name_twice() {
    let mut leader = Leader::new();
    assert_eq!(
        [create("/twin-1", ""), create("/twin-2", "")].map(|w| leader.write(w)),
        [Ok(()); 2]
    );
    let mut chunk = leader.tree.freeze().chunks().next().unwrap();
    let at = chunk.windows(6).position(|name| name == b"twin-2").unwrap();
    chunk[at + 5] = b'1';
    let twice = LoadError::Node { name: "twin-1".into(), cause: ErrorCode::NodeExists };
    assert_eq!(load(1, [chunk]).err(), Some(twice));
}

const _: () = {
    const fn crosses_threads<T: Send + Sync + 'static>() {}
    crosses_threads::<(Tree, Frozen, Chunks)>();
};
