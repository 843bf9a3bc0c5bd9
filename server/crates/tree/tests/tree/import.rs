//! Trees made outside the log.

use zabra_tree::{Builder, Lifetime, Meta};
use zabra_wire::ErrorCode::*;
use zabra_wire::{Acl, AclList, CreateMode};

use crate::harness::{Leader, SESSION};
use crate::stored::varied_leader;

fn ephemeral(session: i64) -> Meta {
    Meta::new(1, 1, Lifetime::Ephemeral { session })
}

#[test]
fn walking_one_tree_builds_an_equal_one() {
    let mut leader = varied_leader();
    leader.drain();
    let frozen = leader.tree.freeze();
    let (mut builder, mut buffer) = (Builder::new(2), Vec::new());
    for node in frozen.nodes() {
        let acl = AclList::build(&mut buffer, node.acl.iter().map(Acl::borrowed));
        builder.put(&node.path, node.data, acl, &node.meta).unwrap();
    }
    frozen.sessions().for_each(|(id, &session)| builder.put_session(id, session));
    let copy = builder.finish();
    assert!(copy.freeze().nodes().eq(frozen.nodes()));
    assert!(copy.sessions().eq(frozen.sessions()));
}

#[test]
fn finishing_drops_orphans_and_counts_quotas() {
    let mut builder = Builder::new(1);
    for (path, meta) in [
        ("/zookeeper/quota/a", Meta::default()),
        ("/zookeeper/quota/a/zookeeper_stats", Meta::default()),
        ("/a", Meta::default()),
        ("/a/kept", ephemeral(1)),
        ("/a/orphan", ephemeral(2)),
    ] {
        builder.put(path, Some(b"12"), AclList::OPEN, &meta).unwrap();
    }
    builder.put_session(1, SESSION);
    let leader = Leader::with(builder.finish());
    assert_eq!(leader.text("/a/orphan"), Err(NoNode));
    assert_eq!(leader.text("/zookeeper/quota/a/zookeeper_stats").unwrap(), "count=2,bytes=4");

    let mut builder = Builder::from(leader.tree);
    builder.remove_all_sessions();
    assert_eq!(builder.finish().ephemeral_count(), 0);
}

#[test]
fn edits_that_would_break_the_tree_are_refused() {
    let mut leader = Leader::new();
    for path in ["/a", "/a/b"] {
        leader.create_as(path, CreateMode::Persistent).unwrap();
    }
    let mut builder = Builder::from(leader.tree);
    let mut put = |path, meta| builder.put(path, None, AclList::OPEN, &meta);
    assert_eq!(put("/x/y", Meta::default()), Err(NoNode));
    assert_eq!(put("/a/", Meta::default()), Err(BadArguments));
    assert_eq!(put("/a", ephemeral(1)), Err(NoChildrenForEphemerals));
    assert_eq!(put("/zookeeper/quota", ephemeral(1)), Err(BadArguments));
    assert_eq!(builder.remove("/zookeeper"), Err(BadArguments));

    assert_eq!(builder.remove("/a"), Ok(()));
    assert_eq!(builder.tree().node_count(), 4);
}
