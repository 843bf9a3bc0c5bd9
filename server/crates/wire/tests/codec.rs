//! The codec against fixed bytes, against itself, and against input that lies.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zabra_wire::path::{self, PathError};
use zabra_wire::*;

/// Raw material, from which a record of every kind is built.
#[derive(Clone, Debug)]
struct Fields {
    path: String,
    data: Option<Vec<u8>>,
    names: Vec<String>,
    small: i32,
    large: i64,
    flag: bool,
}

prop_compose! {
    fn fields()(
        path in ".{0,12}",
        data in proptest::option::of(proptest::collection::vec(any::<u8>(), 0..8)),
        names in proptest::collection::vec(".{0,4}", 0..3),
        (small, large, flag) in any::<(i32, i64, bool)>(),
    ) -> Fields {
        Fields { path, data, names, small, large, flag }
    }
}

impl Fields {
    fn acl<'a>(&'a self, buffer: &'a mut Vec<u8>) -> AclList<'a> {
        let entry = |id: &'a String| AclRef { perms: self.small, scheme: &self.path, id };
        AclList::build(buffer, self.names.iter().map(entry))
    }

    fn names<'a>(&'a self, buffer: &'a mut Vec<u8>) -> StrList<'a> {
        StrList::build(buffer, self.names.iter().map(String::as_str))
    }

    fn each_request(&self, mut visit: impl FnMut(Request<'_>)) {
        let [acl, names, writes, reads] = &mut [const { Vec::new() }; 4];
        let (acl, names) = (self.acl(acl), self.names(names));
        let (path, data) = (self.path.as_str(), self.data.as_deref());
        let (version, watch, secret) = (self.small, self.flag, Secret(path.as_bytes()));
        let create =
            |opcode, ttl_ms| Op::Create(Create { opcode, path, data, acl, flags: version, ttl_ms });
        let write_ops = [
            create(OpCode::Create, Create::NO_TTL),
            create(OpCode::Create2, Create::NO_TTL),
            create(OpCode::CreateContainer, Create::NO_TTL),
            create(OpCode::CreateTtl, self.large),
            Op::Delete { path, version },
            Op::SetData { path, data, version },
            Op::Check { path, version },
        ];
        let writes = Ops::build(writes, write_ops);
        assert!(writes.iter().eq(write_ops));
        let watches =
            SetWatches { relative_zxid: self.large, exist: names, ..SetWatches::default() };
        let others = [
            Request::Exists { path, watch },
            Request::GetData { path, watch },
            Request::GetAcl { path },
            Request::SetAcl { path, acl, version },
            Request::GetChildren { path, watch },
            Request::GetChildren2 { path, watch },
            Request::Sync { path },
            Request::Ping,
            Request::Multi(writes),
            Request::MultiRead(Ops::build(reads, [Op::GetData { path }, Op::GetChildren { path }])),
            Request::Reconfig(Reconfig {
                joining: watch.then_some(path),
                leaving: Some(""),
                new_members: None,
                config_id: self.large,
            }),
            Request::CheckWatches { path, kind: WatcherType::Any },
            Request::RemoveWatches { path, kind: WatcherType::Persistent },
            Request::Auth { scheme: path, credential: secret },
            Request::SetWatches(watches),
            Request::SetWatches(SetWatches { recursive: names, ..watches }),
            Request::Sasl { token: secret },
            Request::GetEphemerals { prefix: path },
            Request::GetAllChildrenNumber { path },
            Request::AddWatch { path, mode: AddWatchMode::PersistentRecursive },
            Request::WhoAmI,
            Request::CloseSession,
        ];
        write_ops.map(Request::from).into_iter().chain(others).for_each(&mut visit);
    }
}

fn encoded(request: &Request<'_>) -> Vec<u8> {
    let mut body = Vec::new();
    request.encode(&mut body);
    body
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn requests_survive_a_round_trip_and_no_prefix_decodes(fields in fields()) {
        fields.each_request(|request| {
            let body = encoded(&request);
            assert_eq!(Request::decode(request.opcode(), &body), Ok(request));
            for end in 0..body.len() {
                assert!(Request::decode(request.opcode(), &body[..end]).is_err(), "{request:?}");
            }
        });
    }

    #[test]
    fn replies_survive_a_round_trip(fields in fields(), stat in any::<[u8; Stat::LEN]>()) {
        let [acl, names, identities] = &mut [const { Vec::new() }; 3];
        let (acl, names) = (fields.acl(acl), fields.names(names));
        let (path, data) = (fields.path.as_str(), fields.data.as_deref());
        let identities = List::build(identities, [ClientInfo { scheme: "digest", user: path }]);
        let stat = Reader::new(&stat).read().unwrap();
        for (opcode, reply) in [
            (OpCode::Delete, Reply::Empty),
            (OpCode::Create, Reply::Path(path)),
            (OpCode::CreateTtl, Reply::Created(path, stat)),
            (OpCode::Exists, Reply::Stat(stat)),
            (OpCode::GetData, Reply::Data(data, stat)),
            (OpCode::GetAcl, Reply::Acl(acl, stat)),
            (OpCode::GetChildren, Reply::Names(names)),
            (OpCode::GetChildren2, Reply::Children(names, stat)),
            (OpCode::AddWatch, Reply::Number(fields.small)),
            (OpCode::Sasl, Reply::Token(data)),
            (OpCode::WhoAmI, Reply::Identities(identities)),
        ] {
            let mut body = Vec::new();
            body.put(&reply);
            prop_assert_eq!(Reply::decode(opcode, &body), Ok(reply));
        }
    }

    /// Whatever damaged bytes decode to must be a request in its own right.
    #[test]
    fn damage_is_refused_or_understood(
        fields in fields(),
        at in any::<prop::sample::Index>(),
        lie in prop_oneof![Just(i32::MAX), Just(i32::MIN), -2..120, any::<i32>()],
    ) {
        fields.each_request(|request| {
            let mut body = encoded(&request);
            let at = at.index(body.len() + 1);
            body.splice(at..body.len().min(at + 4), lie.to_be_bytes());
            for &opcode in OpCode::ALL {
                let _either_way = Reply::decode(opcode, &body);
                if let Ok(decoded) = Request::decode(opcode, &body) {
                    assert_eq!(Request::decode(decoded.opcode(), &encoded(&decoded)), Ok(decoded));
                }
            }
        });
    }
}

#[test]
fn a_create_has_apaches_layout() {
    let mut bytes = Vec::new();
    let create = Create::new("/a", b"hi", CreateMode::Ephemeral);
    frame::put_request(&mut bytes, 9, &Request::Create(create));
    let expected: &[&[u8]] = &[
        b"\0\0\0\x33\0\0\0\x09\0\0\0\x0f",
        b"\0\0\0\x02/a\0\0\0\x02hi",
        b"\0\0\0\x01\0\0\0\x1f\0\0\0\x05world\0\0\0\x06anyone",
        b"\0\0\0\x01",
    ];
    assert_eq!(bytes, expected.concat());
    assert_eq!(AclList::OPEN.to_vec(), [Acl { perms: perms::ALL, id: Id::anyone() }]);
}

#[test]
fn a_failed_reply_loses_its_body_and_leaves_earlier_frames_alone() {
    let mut out = Vec::new();
    frame::put_empty_reply(&mut out, 1, 5, Ok(()));
    let reply = frame::begin_reply(&mut out, 2, 6);
    out.put_str("discarded");
    reply.end(&mut out, Err(ErrorCode::NoNode));

    let (first, rest) = frame::split(&out, 16).unwrap().unwrap();
    let (second, rest) = frame::split(rest, 16).unwrap().unwrap();
    assert_eq!(Reader::new(first).read(), Ok(ReplyHeader { xid: 1, zxid: 5, error: None }));
    let error = Some(ErrorCode::NoNode);
    assert_eq!(Reader::new(second).read(), Ok(ReplyHeader { xid: 2, zxid: 6, error }));
    assert!(rest.is_empty());
}

#[test]
fn a_frame_is_judged_by_its_prefix_alone() {
    assert_eq!(frame::split(b"\0\0\0", 8), Ok(None));
    assert_eq!(frame::split(b"\0\0\0\x08short", 8), Ok(None));
    assert!(frame::split(b"\0\0\0\x09", 8).is_err());
    assert!(frame::split(b"\xff\xff\xff\xff", 8).is_err());
}

#[test]
fn the_read_only_byte_is_optional() {
    for read_only in [None, Some(false), Some(true)] {
        let password = b"secret";
        let request =
            ConnectRequest { last_zxid_seen: 1, timeout_ms: 2, session_id: 3, password, read_only };
        let response = ConnectResponse::expired(&request);
        let (mut asked, mut answered) = (Vec::new(), Vec::new());
        asked.put(&request);
        answered.put(&response);
        assert_eq!(Reader::new(&asked).read(), Ok(request));
        assert_eq!(Reader::new(&answered).read(), Ok(response));
        assert_eq!(answered.len(), 36 + usize::from(read_only.is_some()));
    }
}

#[test]
fn secrets_stay_out_of_debug_output() {
    let auth = Request::Auth { scheme: "digest", credential: Secret(&[77]) };
    let granted =
        ConnectResponse { timeout_ms: 1, session_id: 1, password: &[77], read_only: None };
    assert!(!format!("{auth:?} {granted:?}").contains("77"));
}

#[test]
fn a_multi_refuses_reads_and_nesting() {
    let mut reads = Vec::new();
    Ops::build(&mut reads, [Op::GetData { path: "/" }]);
    assert_eq!(Request::decode(OpCode::Multi, &reads), Err(DecodeError::UnknownCode(4)));

    let nested = b"\0\0\0\x0e\0\0\0\0\0".repeat(100_000);
    assert_eq!(Request::decode(OpCode::Multi, &nested), Err(DecodeError::UnknownCode(14)));
    assert_eq!(Reply::decode(OpCode::Multi, &nested), Err(DecodeError::UnknownCode(14)));
}

#[test]
fn an_aborted_multi_marks_the_items_on_each_side_of_the_failure() {
    let mut body = Vec::new();
    multi::put_aborted(&mut body, 3, 1, ErrorCode::BadVersion);
    let Ok(Reply::Multi(results)) = Reply::decode(OpCode::Multi, &body) else { panic!() };
    let expected = [None, Some(ErrorCode::BadVersion), Some(ErrorCode::RuntimeInconsistency)];
    assert!(results.iter().eq(expected.map(Err)));
}

#[test]
fn paths_follow_apaches_rules() {
    for valid in ["/", "/a", "/a/b.c", "/...", "/ ", "/\u{a0}\u{d7ff}\u{f900}\u{ffef}"] {
        assert_eq!(path::validate(valid), Ok(()), "{valid:?}");
    }
    for (invalid, error) in [
        ("", PathError::Relative),
        ("a/b", PathError::Relative),
        ("/a/", PathError::EmptyName),
        ("//a", PathError::EmptyName),
        ("/a/.", PathError::DotName),
        ("/../a", PathError::DotName),
    ] {
        assert_eq!(path::validate(invalid), Err(error), "{invalid:?}");
    }
    for c in "\0\u{1f}\u{7f}\u{9f}\u{e000}\u{f8ff}\u{fff0}\u{1f600}".chars() {
        assert_eq!(path::validate(&format!("/a{c}")), Err(PathError::Character(c)));
    }
    assert!(path::validate(Reader::new(b"\0\0\0\x02/\xe9").path().unwrap()).is_err());
}

#[test]
fn paths_split_and_nest() {
    assert!(path::ancestors("/a/b").eq(["/a/b", "/a", "/"]));
    assert_eq!(path::split("/a"), Some(("/", "a")));
    assert_eq!([path::join("/", "a"), path::join("/a", "b")], ["/a", "/a/b"]);
    assert!(path::is_within("/a", "/a") && path::is_within("/a/b", "/a"));
    assert!(path::is_within("/a", "/") && !path::is_within("/ab", "/a"));
}
