//! Quotas, the memory limit, and requests that would expand without bound.

use zabra_auth::Users;
use zabra_tree::{Internal, Limit, MULTI_READ_BYTES_MAX};
use zabra_wire::ErrorCode::*;
use zabra_wire::{AclList, AclRef, Create, CreateMode, Op, OpCode, Ops, Reply, Request, perms};

use crate::harness::{Leader, SESSION, create, delete, logged_in, set};

const STATS: &str = "/zookeeper/quota/a/zookeeper_stats";

/// As `zkCli.sh setquota` does it.
fn set_quota(leader: &mut Leader, path: &str, limits: &str) {
    let mirror = format!("/zookeeper/quota{path}");
    leader.write(create(&mirror, "")).unwrap();
    leader.write(create(&format!("{mirror}/zookeeper_limits"), limits)).unwrap();
    leader.write(create(&format!("{mirror}/zookeeper_stats"), "count=0,bytes=0")).unwrap();
}

fn leader_with_quota(limits: &str) -> Leader {
    let mut leader = Leader::new();
    leader.rules.enforce_quota = true;
    leader.write(create("/a", "123")).unwrap();
    set_quota(&mut leader, "/a", limits);
    leader
}

#[test]
fn usage_follows_every_write_and_leaves_the_stat_alone() {
    let mut leader = leader_with_quota("count=100,bytes=100");
    assert_eq!(leader.text(STATS).unwrap(), "count=1,bytes=3");
    leader.create_as("/a/e", CreateMode::Ephemeral).unwrap();
    for (write, usage) in [
        (set("/a/e", "12345"), "count=2,bytes=8"),
        (create("/a/b", "1"), "count=3,bytes=9"),
        (create("/ab", "1"), "count=3,bytes=9"),
        (Request::CloseSession, "count=2,bytes=4"),
        (delete("/a/b"), "count=1,bytes=3"),
    ] {
        leader.write(write).unwrap();
        assert_eq!(leader.text(STATS).unwrap(), usage);
    }
    assert_eq!(leader.stat(STATS).version, 0);
}

#[test]
fn only_the_nearest_quota_counts_a_node() {
    let mut leader = leader_with_quota("count=100,bytes=100");
    set_quota(&mut leader, "/a/b", "count=100,bytes=100");
    leader.write(create("/a/b", "12")).unwrap();
    assert_eq!(leader.text(STATS).unwrap(), "count=1,bytes=3");
    assert_eq!(leader.text("/zookeeper/quota/a/b/zookeeper_stats").unwrap(), "count=1,bytes=2");
}

#[test]
fn pipelining_cannot_pass_a_hard_quota() {
    let mut leader = leader_with_quota("count=-1,bytes=-1=;byteHardLimit=5;countHardLimit=2");
    let (writes, expected): (Vec<_>, Vec<_>) = [
        (create("/a/1", ""), Ok(())),
        (create("/a/2", ""), Err(QuotaExceeded)),
        (delete("/a/1"), Ok(())),
        (create("/a/2", "12"), Ok(())),
        (set("/a", "1234"), Err(QuotaExceeded)),
        (set("/a", "321"), Ok(())),
    ]
    .into_iter()
    .unzip();
    writes.into_iter().for_each(|write| leader.prepare(write));
    assert_eq!(leader.drain(), expected);
    assert_eq!(leader.pending.take_limit(), Some(Limit::HardQuota { path: "/a".into() }));

    leader.rules.enforce_quota = false;
    assert_eq!(leader.write(create("/a/3", "")), Ok(()));
}

#[test]
fn a_failed_write_spends_no_quota() {
    let mut leader = leader_with_quota("count=-1,bytes=-1=;byteHardLimit=5");
    leader.prepare(Request::SetData { path: "/a", data: Some(b"12345"), version: 9 });
    leader.prepare(create("/a/1", "12"));
    assert_eq!(leader.drain(), [Err(BadVersion), Ok(())]);
}

#[test]
fn a_soft_quota_is_reported_when_crossed() {
    let mut leader = leader_with_quota("count=2,bytes=-1");
    let limits = ["/a/1", "/a/2", "/a/3"].map(|path| {
        leader.write(create(path, "")).unwrap();
        leader.pending.take_limit()
    });
    assert_eq!(limits, [None, Some(Limit::SoftQuota { path: "/a".into() }), None]);
}

#[test]
fn nonsense_in_quota_nodes_stops_nothing() {
    let mut leader = leader_with_quota("count=x,,=;countHardLimit=");
    let extreme = format!("count={},bytes={}", i64::MAX, i64::MIN);
    for usage in ["", "=", "count=\u{e9}", &extreme] {
        leader.write(set(STATS, usage)).unwrap();
        assert_eq!([create("/a/1", "1"), delete("/a/1")].map(|w| leader.write(w)), [Ok(()); 2]);
    }
    for name in ["zookeeper_limits", "zookeeper_stats"] {
        assert_eq!(leader.write(create(&format!("/zookeeper/quota/{name}"), "")), Ok(()));
    }
}

#[test]
fn a_full_tree_refuses_growth_and_takes_the_rest() {
    let (mut leader, value) = (Leader::new(), "x".repeat(1000));
    let limit = leader.tree.memory_bytes() + 2500;
    leader.rules.memory_limit = Some(limit as u64);
    ["/1", "/2", "/3"].into_iter().for_each(|path| leader.prepare(create(path, &value)));
    assert_eq!(leader.drain(), [Ok(()), Ok(()), Err(System)]);
    assert_eq!(leader.pending.take_limit(), Some(Limit::Memory));
    assert!(leader.tree.memory_bytes() <= limit);

    leader.rules.memory_limit = Some(1);
    leader.internal(Internal::OpenSession { id: 1, session: SESSION });
    assert_eq!(leader.write(set("/1", &"x".repeat(1001))), Err(System));
    assert_eq!([set("/1", &value), delete("/2")].map(|write| leader.write(write)), [Ok(()); 2]);
}

#[test]
fn an_ephemeral_counts_with_its_whole_path() {
    let (mut leader, parent) = (Leader::new(), format!("/{}", "p".repeat(10_000)));
    leader.write(create(&parent, "")).unwrap();
    let before = leader.tree.memory_bytes();
    leader.rules.memory_limit = Some(before as u64 + 50_000);
    let mut add = |mode| leader.create_as(&format!("{parent}/"), mode).map(drop);
    let outcomes = [(); 3].map(|()| add(CreateMode::EphemeralSequential));
    assert_eq!(outcomes, [Ok(()), Ok(()), Err(System)]);
    leader.write(Request::CloseSession).unwrap();
    assert_eq!(leader.tree.memory_bytes(), before);
}

#[test]
fn a_multi_read_cannot_multiply_a_large_node() {
    let mut leader = Leader::new();
    leader.write(create("/a", &"x".repeat(1 << 20))).unwrap();
    let ops = vec![Op::GetData { path: "/a" }; MULTI_READ_BYTES_MAX >> 20];
    let reply = leader.read(Request::MultiRead(Ops::build(&mut Vec::new(), ops)));
    assert_eq!(reply.map(drop), Err(BadArguments));
}

#[test]
fn a_multi_cannot_multiply_a_long_login() {
    let (mut leader, mut buffer) = (Leader::new(), Vec::new());
    leader.caller = logged_in(&format!("{}:pw", "u".repeat(10_000)), &Users::default());
    let acl = AclList::build(&mut buffer, [AclRef { perms: perms::ALL, scheme: "auth", id: "" }]);
    let op = Op::Create(Create { acl, ..Create::new("/", b"", CreateMode::PersistentSequential) });
    leader.prepare(Request::Multi(Ops::build(&mut Vec::new(), vec![op; 1000])));
    let body = leader.apply().unwrap();
    let Ok(Reply::Multi(results)) = Reply::decode(OpCode::Multi, &body) else { panic!() };
    assert!(results.iter().any(|result| result == Err(Some(InvalidAcl))));
}
