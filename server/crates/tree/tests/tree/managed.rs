//! What a directory of users does to the tree.

use zabra_auth::{Credential, Directory, Quota, Subtree, User};
use zabra_tree::Internal;
use zabra_wire::ErrorCode::*;
use zabra_wire::{AclList, AclRef, Create, CreateMode, Request, perms};

use crate::harness::{Leader, anonymous, create, delete, load, logged_in, set};

const LIMITS: &str = "/zookeeper/quota/apps/solr/zookeeper_limits";

pub fn directory(password: &str, nodes: Option<u64>) -> Internal {
    let quota = Quota { nodes, bytes: None };
    let user = User {
        name: "solr".into(),
        credentials: vec![Credential::new("solr", password)],
        subtrees: vec![Subtree { path: "/apps/solr".into(), quota, grants: Vec::new() }],
        ..User::default()
    };
    Internal::SetDirectory(Directory { users: vec![user], ..Directory::default() })
}

fn log_in(leader: &mut Leader, credentials: &str) {
    leader.caller = logged_in(credentials, leader.pending.users(&leader.tree));
}

#[test]
fn a_subtree_is_created_and_shut_before_the_directory_is_applied() {
    let mut leader = Leader::new();
    leader.prepare_internal(directory("pw", None));
    log_in(&mut leader, "solr:pw");
    leader.prepare(create("/apps/solr/open", ""));
    leader.caller = anonymous();
    for write in [set("/apps/solr/open", ""), set("/apps/solr/missing", ""), delete("/apps/solr")] {
        leader.prepare(write);
    }
    assert_eq!(leader.drain(), [Ok(()), Ok(()), Err(NoAuth), Err(NoAuth), Err(NoAuth)]);
    assert_eq!(leader.text("/apps/solr/open"), Err(NoAuth));
    assert_eq!(leader.text("/apps/solr/missing"), Err(NoAuth));
    assert_eq!(leader.text("/apps"), Ok("".into()));
}

#[test]
fn an_adopted_subtree_keeps_its_acl_through_a_rotation_and_a_snapshot() {
    let (mut leader, mut buffer) = (Leader::new(), Vec::new());
    let acl = AclList::build(&mut buffer, [AclRef { perms: perms::ALL, scheme: "auth", id: "" }]);
    log_in(&mut leader, "solr:old");
    leader.write(create("/apps", "")).unwrap();
    let root = Create { acl, ..Create::new("/apps/solr", b"kept", CreateMode::Persistent) };
    leader.write(Request::Create(root)).unwrap();
    let before = leader.tree.acl("/apps/solr").cloned();

    leader.internal(directory("old", None));
    leader.internal(directory("new", None));
    leader.tree = load(2, leader.tree.freeze().chunks()).unwrap();
    assert_eq!(leader.text("/apps/solr"), Err(NoAuth));
    log_in(&mut leader, "solr:new");
    assert_eq!(leader.text("/apps/solr"), Ok("kept".into()));
    assert_eq!(leader.tree.acl("/apps/solr").cloned(), before);
}

#[test]
fn a_managed_quota_holds_until_the_directory_changes_it() {
    let mut leader = Leader::new();
    leader.internal(directory("pw", Some(2)));
    log_in(&mut leader, "solr:pw");
    assert_eq!(leader.text(LIMITS).unwrap(), "count=-1,bytes=-1=;countHardLimit=2");
    assert_eq!(leader.write(delete(LIMITS)), Err(NoAuth));
    assert_eq!(leader.write(create("/apps/solr/1", "")), Ok(()));
    assert_eq!(leader.write(create("/apps/solr/2", "")), Err(QuotaExceeded));

    leader.internal(directory("pw", Some(3)));
    assert_eq!(leader.write(create("/apps/solr/2", "")), Ok(()));
    assert_eq!(leader.write(create("/apps/solr/3", "")), Err(QuotaExceeded));

    leader.internal(directory("pw", None));
    assert_eq!(leader.write(create("/apps/solr/3", "")), Ok(()));
    assert_eq!(leader.text(LIMITS), Err(NoNode));
}

#[test]
fn an_ephemeral_in_the_way_does_not_void_a_quota() {
    let mut leader = Leader::new();
    leader.create_as("/zookeeper/quota/apps", CreateMode::Ephemeral).unwrap();
    leader.internal(directory("pw", Some(1)));
    leader.write(Request::CloseSession).unwrap();
    log_in(&mut leader, "solr:pw");
    assert_eq!(leader.write(create("/apps/solr/1", "")), Err(QuotaExceeded));
}

#[test]
fn deleting_a_user_keeps_its_data() {
    let mut leader = Leader::new();
    leader.internal(directory("pw", Some(5)));
    leader.internal(Internal::SetDirectory(Directory::default()));
    assert!(leader.tree.stat("/apps/solr").is_some());
    assert!(leader.tree.stat(LIMITS).is_none());
}
