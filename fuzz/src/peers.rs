//! What a member reads on its peer port.

use tokio::sync::mpsc;
use zabra::peer::hello::{Hello, VersionRange};
use zabra::peer::{self, admin};
use zabra_admin::{Change, Credential, Directory, Grant, Quota, Request, Subtree, User};
use zabra_zab::{ClusterVersion, Envelope};

use crate::Target;
use crate::files::assert_sound;
use crate::member::Member;
use crate::socket::converse;

const EXAMPLE_HELLO: Hello = Hello {
    versions: VersionRange::SUPPORTED,
    is_probe: false,
    port: 2888,
    from: 1,
    to: 2,
    incarnation: 3,
};

/// The opening of a connection, as each of its ends reads it.
pub const PEER_HELLO: Target = Target {
    name: "peer-hello",
    run: |input| {
        let (hello, _) = converse(input, async |socket| Hello::receive(socket).await);
        let (verdict, _) = converse(input, async |socket| EXAMPLE_HELLO.send(socket).await);
        if let Ok(hello) = hello {
            _ = hello.versions.negotiate_version();
            let (_, sent) = converse(b"", async |socket| hello.send(socket).await);
            let (echo, _) = converse(&sent, async |socket| Hello::receive(socket).await);
            // Version 1 has no flags and no port.
            let version_1 = Hello { is_probe: false, port: 0, ..hello };
            assert_eq!(echo.ok(), Some(if hello.is_version_1() { version_1 } else { hello }));
        }
        hello.is_ok() || verdict.is_ok()
    },
    examples: || {
        let version_1 = Hello { versions: VersionRange::VERSION_1, ..EXAMPLE_HELLO };
        let encode_exchange = |hello: Hello| {
            let (_, sent) = converse(b"", async |socket| hello.send(socket).await);
            let (_, answer) = converse(b"", async |socket| hello.send_answer(socket, Ok(4)).await);
            [sent, answer]
        };
        [EXAMPLE_HELLO, version_1].map(encode_exchange).concat()
    },
};

pub const PEER_MESSAGE: Target = Target {
    name: "peer-message",
    run: |input| {
        let check_round_trip = |version| {
            _ = peer::frame::take::<Envelope>(input, version);
            let Ok(envelope) = Envelope::decode(input, version) else { return false };
            let mut framed = Vec::new();
            peer::frame::put(&mut framed, &envelope).expect("what was decoded can be encoded");
            assert_eq!(peer::frame::take(&framed, version), Ok(Some((envelope, framed.len()))));
            true
        };
        [ClusterVersion::FIRST, ClusterVersion::LATEST].map(check_round_trip).contains(&true)
    },
    examples: || vec![vec![0; 64]],
};

/// An administrator's requests, carried out by a whole member.
pub const ADMIN: Target = Target {
    name: "admin",
    run: |input| {
        let mut member = Member::start();
        let (_, replies) = converse(input, async |socket| {
            let (caller, mut calls) = mpsc::channel(1);
            tokio::join!(admin::serve(socket, caller), async {
                while let Some((request, reply_to)) = calls.recv().await {
                    if let Some(reply) = member.administer(request) {
                        _ = reply_to.send(reply);
                    }
                }
            })
        });
        assert_sound(&member.tree());
        replies.starts_with(br#"{"Ok""#)
    },
    examples: || {
        let member = || "server.2=a:1:2".parse().expect("a server line");
        let subtree = Subtree {
            path: "/a/b".into(),
            quota: Quota { nodes: Some(1), bytes: None },
            grants: vec![Grant { user: None, permissions: 1 }],
        };
        let user = User {
            name: "a".into(),
            credentials: vec![Credential::new("a", "b")],
            subjects: vec!["CN=a".into()],
            subtrees: vec![subtree],
        };
        let requests = [
            Request::SetDirectory(Directory { users: vec![user], ..Directory::default() }),
            Request::Introduce(vec![member()]),
            Request::Reconfigure(Change {
                joining: vec![member()],
                leaving: vec![3],
                if_version: None,
            }),
            Request::HandOver(Some(2)),
        ];
        let line = |request| serde_json::to_string(&request).expect("a request is JSON") + "\n";
        vec![requests.map(line).concat().into()]
    },
};
