//! What a member reads from clients.

use std::net::Ipv4Addr;

use zabra::tls::certificate;
use zabra_auth::{Authenticator, Caller, Policy, SaslExchange, Users};
use zabra_wire::{
    Acl, AclList, AddWatchMode, Create, CreateMode, Op, Ops, Put, Reconfig, Request, Secret, frame,
    perms,
};

use crate::files::assert_sound;
use crate::member::{Member, SUPER_LOGIN, connect_request};
use crate::{SEPARATOR, Target, records};

/// A client's first bytes, framing included.
pub const HANDSHAKE: Target = Target {
    name: "handshake",
    run: |input| !Member::start().receive(input).is_empty(),
    examples: || vec![connect_request()],
};

/// A session's requests. Whatever they do, a snapshot of the result must load to the same tree.
pub const REQUESTS: Target = Target {
    name: "requests",
    run: |input| {
        let tree = session(input).tree();
        assert_sound(&tree);
        tree.nodes().any(|node| node.path == "/a")
    },
    examples: || vec![example_requests(), example_reconfig()],
};

/// A member that has served these records as requests.
pub fn session(requests: &[u8]) -> Member {
    let mut member = Member::start();
    member.receive(&connect_request());
    let mut frames = Vec::new();
    records(requests).for_each(|request| frames.put_buffer(Some(request)));
    member.receive(&frames);
    member
}

pub fn example_requests() -> Vec<u8> {
    let create = |path, data| Create::new(path, data, CreateMode::Persistent);
    let entries = [("auth", ""), ("ip", "127.0.0.0/8"), ("sasl", "a/b@c"), ("x509", "CN=a")];
    let entries = entries.map(|(scheme, id)| Acl::new(perms::ALL, scheme, id));
    let (mut acl, mut ops) = (Vec::new(), Vec::new());
    let limits = b"count=9,bytes=99=;byteHardLimit=50;countHardLimit=4";
    let requests = [
        Request::Auth { scheme: "digest", credential: Secret(b"a:b") },
        Request::AddWatch { path: "/", mode: AddWatchMode::PersistentRecursive },
        Request::Create(create("/a", b"data")),
        Request::Create(create("/zookeeper/quota/a", b"")),
        Request::Create(create("/zookeeper/quota/a/zookeeper_limits", limits)),
        Request::Create(create("/zookeeper/quota/a/zookeeper_stats", b"")),
        Request::Create(Create::new("/a/", b"", CreateMode::EphemeralSequential)),
        Request::GetData { path: "/a", watch: true },
        Request::Multi(Ops::build(
            &mut ops,
            [Op::Create(create("/a/b", b"")), Op::Delete { path: "/a/b", version: 0 }],
        )),
        Request::SetData { path: "/a", data: None, version: -1 },
        Request::SetAcl {
            path: "/a",
            acl: AclList::build(&mut acl, entries.iter().map(Acl::borrowed)),
            version: 0,
        },
    ];
    as_records(&requests)
}

fn example_reconfig() -> Vec<u8> {
    let joining = Some("server.1=localhost:3:4:participant;5,version=1");
    as_records(&[
        Request::Auth { scheme: "digest", credential: Secret(SUPER_LOGIN) },
        Request::Create(Create::new("/a", b"", CreateMode::Persistent)),
        Request::Reconfig(Reconfig {
            joining,
            leaving: Some("2"),
            new_members: None,
            config_id: -1,
        }),
    ])
}

fn as_records(requests: &[Request<'_>]) -> Vec<u8> {
    let payloads = requests.iter().map(|request| {
        let mut framed = Vec::new();
        frame::put_request(&mut framed, 1, request);
        framed.split_off(frame::PREFIX_LEN)
    });
    payloads.collect::<Vec<_>>().join(&SEPARATOR)
}

/// The answer to a DIGEST-MD5 challenge. Nobody knows the password, so nobody may log in.
pub const SASL: Target = Target {
    name: "sasl",
    run: |input| {
        let authenticator = Authenticator::new(Policy::default());
        authenticator.set_jaas_users(&[("a".into(), "unguessed".into())].into());
        let (mut caller, users) = (Caller::anonymous(Ipv4Addr::LOCALHOST.into()), Users::default());
        let mut exchange = SaslExchange::default();
        let mut round =
            |token| authenticator.sasl(&mut caller, &mut exchange, token, [0; 16], &users);
        round(b"").expect("an empty token opens the exchange");
        round(input).expect_err("a login needs the password")
            == zabra_auth::LoginError::WrongPassword
    },
    examples: || {
        let (nonce, uri) = ("0".repeat(32), "zookeeper/zk-sasl-md5");
        let fields = r#"username="a",nc=00000001,cnonce="\"",qop=auth,authzid=a,response=0"#;
        vec![format!(r#"nonce="{nonce}",digest-uri="{uri}",{fields}"#).into()]
    },
};

pub const CERTIFICATE: Target = Target {
    name: "certificate",
    run: |input| {
        let der = input.into();
        _ = (certificate::names_host(&der, "zk1"), certificate::names_admin(&der));
        certificate::subject(&der).is_some()
    },
    examples: || {
        let made = rcgen::generate_simple_self_signed(["zk1".to_owned(), "::1".to_owned()]);
        vec![made.expect("these names are valid").cert.der().to_vec()]
    },
};
