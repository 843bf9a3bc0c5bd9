//! Corners of ZooKeeper's behaviour that random requests do not reach.

use std::assert_matches;

use zabra_auth::Users;
use zabra_tree::{Builder, Change, Internal, Lifetime, Meta, Session, Tree};
use zabra_wire::ErrorCode::*;
use zabra_wire::{
    AclList, AclRef, Create, CreateMode, EventType, Op, OpCode, Ops, Reply, Request, StrList, path,
    perms,
};
use zabra_zab::Zxid;

use crate::harness::{Leader, SESSION, anonymous, create, delete, load, logged_in, set};

fn leader_with(path: &str, meta: Meta) -> Leader {
    let mut builder = Builder::new(1);
    builder.put(path, None, AclList::OPEN, &meta).unwrap();
    Leader::with(builder.finish())
}

#[test]
fn the_sequence_counter_wraps_as_apache_documents() {
    let mut leader = leader_with("/q", Meta { children_created: i32::MAX, ..Meta::default() });
    let mut next = || leader.create_as("/q/", CreateMode::PersistentSequential).unwrap();
    assert_eq!([next(), next(), next()], ["/q/2147483647", "/q/-2147483648", "/q/-2147483647"]);
}

#[test]
fn versions_wrap_and_skip_the_wildcard() {
    for (before, after) in [(i32::MAX, i32::MIN), (-2, 0)] {
        let meta = Meta { version: before, aversion: before, ..Meta::default() };
        let mut leader = leader_with("/a", meta);
        for version in [before, after] {
            leader.prepare(Request::SetData { path: "/a", data: None, version });
            leader.prepare(Request::SetAcl { path: "/a", acl: AclList::OPEN, version });
        }
        assert_eq!(leader.drain(), [Ok(()); 4]);
        assert_eq!((leader.stat("/a").version, leader.stat("/a").aversion), (after + 1, after + 1));
    }
}

#[test]
fn a_ttl_needs_the_setting_its_opcode_and_a_value_in_range() {
    let mut leader = Leader::new();
    let ttl = |ttl_ms| Create { ttl_ms, ..Create::new("/t", b"", CreateMode::Ttl) };
    for bad in [
        ttl(0),
        ttl(Lifetime::TTL_MS_MAX + 1),
        Create { opcode: OpCode::Create2, ..ttl(Create::NO_TTL) },
        Create { flags: 0, ..ttl(5) },
        Create { flags: 7, ..ttl(5) },
    ] {
        assert_eq!(leader.write(Request::Create(bad)), Err(BadArguments), "{bad:?}");
    }
    assert_eq!(leader.write(Request::Create(ttl(Lifetime::TTL_MS_MAX))), Ok(()));
    leader.rules.extended_types = false;
    assert_eq!(leader.write(Request::Create(ttl(0))), Err(Unimplemented));
}

#[test]
fn an_unused_container_goes_only_if_still_unused_and_old_enough() {
    let mut leader = Leader::new();
    let paths = ["/idle", "/touched", "/used"];
    for path in paths {
        leader.create_as(path, CreateMode::Container).unwrap();
    }
    assert_eq!(leader.tree.unused_containers(leader.time_ms).count(), 0);
    leader.time_ms += 1;
    assert!(leader.tree.unused_containers(leader.time_ms).eq(paths));

    leader.prepare(set("/touched", ""));
    leader.prepare(create("/used/child", ""));
    for path in paths {
        leader.prepare_internal(Internal::ReapUnused {
            path: path.into(),
            before_ms: leader.time_ms,
        });
    }
    leader.drain();
    assert_eq!(paths.map(|path| leader.tree.stat(path).is_some()), [false, true, true]);
}

#[test]
fn a_pipelined_session_is_seen_as_it_will_be() {
    let mut leader = Leader::new();
    let moved = Session { owner: 10, timeout_ms: 6000, ..SESSION };
    let steps = [
        (Internal::OpenSession { id: 5, session: SESSION }, Some(SESSION)),
        (Internal::MoveSession { id: 5, owner: 10, timeout_ms: 6000 }, Some(moved)),
        (Internal::CloseSession { id: 5 }, None),
        (Internal::MoveSession { id: 5, owner: 11, timeout_ms: 6000 }, None),
    ];
    for (write, expected) in steps.clone() {
        leader.prepare_internal(write);
        assert_eq!(leader.pending.session(&leader.tree, 5), expected);
    }
    for (_, expected) in steps {
        leader.apply().unwrap();
        assert_eq!(leader.tree.session(5).copied(), expected);
        assert_eq!(leader.pending.session(&leader.tree, 5), None);
    }
}

#[test]
fn a_session_stays_global_once_it_has_had_an_ephemeral() {
    let mut leader = Leader::new();
    leader.internal(Internal::OpenSession { id: leader.session, session: SESSION });
    let homes = [CreateMode::Persistent, CreateMode::Ephemeral].map(|mode| {
        leader.create_as("/a", mode).unwrap();
        leader.write(delete("/a")).unwrap();
        leader.tree.session(leader.session).unwrap().local_to
    });
    assert_eq!(homes, [Some(3), None]);
}

#[test]
fn the_auth_scheme_names_each_caller_in_turn() {
    let (mut leader, mut buffer) = (Leader::new(), Vec::new());
    let acl = AclList::build(&mut buffer, [AclRef { perms: perms::ALL, scheme: "auth", id: "" }]);
    let mine =
        |path| Request::Create(Create { acl, ..Create::new(path, b"", CreateMode::Persistent) });
    for (user, path) in [("ann:1", "/ann"), ("bob:2", "/bob")] {
        leader.caller = logged_in(user, &Users::default());
        leader.write(mine(path)).unwrap();
    }
    assert_eq!((leader.text("/ann"), leader.text("/bob")), (Err(NoAuth), Ok("".into())));

    leader.caller = anonymous();
    assert_eq!(leader.write(mine("/nobody")), Err(InvalidAcl));
}

#[test]
fn ephemerals_are_listed_by_plain_prefix() {
    let mut leader = Leader::new();
    for path in ["/ab", "/ac", "/b"] {
        leader.create_as(path, CreateMode::Ephemeral).unwrap();
    }
    for (prefix, count) in [("/", 3), (" ", 3), ("/a", 2), ("/c", 0)] {
        let body = leader.read(Request::GetEphemerals { prefix }).unwrap();
        let reply = Reply::decode(OpCode::GetEphemerals, &body);
        assert_matches!(reply, Ok(Reply::Names(names)) if names.len() == count, "{prefix}");
    }
}

#[test]
fn a_long_listing_is_never_stale_even_while_a_snapshot_shares_it() {
    let mut leader = Leader::new();
    leader.write(create("/dir", "")).unwrap();
    let mut names = Vec::<String>::new();
    for step in 0..100 {
        let _frozen = (step % 2 == 0).then(|| leader.tree.freeze());
        if step % 3 == 2 {
            leader.write(delete(&path::join("/dir", &names.remove(step % names.len())))).unwrap();
        } else {
            leader.write(create(&format!("/dir/{step}"), "")).unwrap();
            names.push(step.to_string());
        }
        let body = leader.read(Request::GetChildren { path: "/dir", watch: false }).unwrap();
        assert!(StrList::parse(&body).unwrap().iter().eq(&names), "step {step}");
    }
}

#[test]
fn the_items_of_a_multi_read_fail_independently() {
    let ops = [Op::GetData { path: "/missing" }, Op::GetChildren { path: "/zookeeper" }];
    let body = Leader::new().read(Request::MultiRead(Ops::build(&mut Vec::new(), ops))).unwrap();
    let Ok(Reply::Multi(results)) = Reply::decode(OpCode::MultiRead, &body) else { panic!() };
    let results: Vec<_> = results.iter().map(|result| result.map(|(opcode, _)| opcode)).collect();
    assert_eq!(results, [Err(Some(NoNode)), Ok(OpCode::GetChildren)]);
}

#[test]
fn the_config_node_changes_only_with_its_text() {
    let (mut tree, mut events) = (Tree::new(1), Vec::new());
    for (zxid, text) in [(1, "a"), (2, "a"), (3, "b")] {
        tree.set_config(Zxid(zxid), text, |change| {
            let Change::Node { event, path: path::CONFIG, .. } = change else { panic!() };
            events.push((zxid, event));
        });
    }
    assert_eq!(events, [(1, EventType::DataChanged), (3, EventType::DataChanged)]);
    assert_eq!(tree.stat(path::CONFIG).map(|stat| (stat.mzxid, stat.version)), Some((3, -1)));
}

#[test]
fn depth_needs_no_stack() {
    const DEPTH: usize = 2000;
    let small_stack = std::thread::Builder::new().stack_size(96 << 10);
    let test = small_stack.spawn(|| {
        let (mut leader, deepest) = (Leader::new(), "/d".repeat(DEPTH));
        (1..=DEPTH).for_each(|depth| leader.write(create(&deepest[..2 * depth], "")).unwrap());
        let count = leader.read(Request::GetAllChildrenNumber { path: "/d" });
        assert_eq!(count, Ok((DEPTH as i32 - 1).to_be_bytes().into()));
        assert_eq!(load(2, leader.tree.freeze().chunks()).unwrap().digest(), leader.tree.digest());
    });
    test.unwrap().join().unwrap();
}

#[test]
fn closing_a_session_is_one_small_transaction_that_later_writes_see() {
    let mut leader = Leader::new();
    leader.write(create("/dir", "")).unwrap();
    for _ in 0..40_000 {
        leader.create_as("/dir/", CreateMode::EphemeralSequential).unwrap();
    }
    leader.prepare(Request::CloseSession);
    assert!(leader.log.len() < 16);
    leader.prepare(delete("/dir"));
    assert_eq!(leader.drain(), [Ok(()); 2]);
    assert_eq!(leader.tree.memory_bytes(), Tree::new(1).memory_bytes());
}

#[test]
fn the_digest_ignores_the_order_of_siblings_and_nothing_else() {
    let build = |seed, nodes: [(&str, &str); 2], session: Option<Session>| {
        let mut builder = Builder::new(seed);
        for (path, data) in nodes {
            builder.put(path, Some(data.as_bytes()), AclList::OPEN, &Meta::default()).unwrap();
        }
        session.into_iter().for_each(|session| builder.put_session(1, session));
        builder.finish().digest()
    };
    let digest = build(1, [("/a", "1"), ("/b", "2")], None);
    assert_eq!(digest, build(2, [("/b", "2"), ("/a", "1")], None));
    assert_ne!(digest, build(1, [("/a", "2"), ("/b", "1")], None));
    assert_ne!(digest, build(1, [("/a", "1"), ("/a/b", "2")], None));
    assert_ne!(digest, build(1, [("/a", "1"), ("/b", "2")], Some(SESSION)));
}
