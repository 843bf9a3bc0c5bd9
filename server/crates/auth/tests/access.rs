//! Logins and permissions, through the calls that the server makes.

use std::net::IpAddr;

use md5::{Digest, Md5};
use zabra_auth::*;
use zabra_wire::perms::{ADMIN, ALL, CREATE, DELETE, READ, WRITE};
use zabra_wire::{Acl, ErrorCode};

/// The example in Apache's administrator's guide, for the password `test`.
const SUPER_DIGEST: &str = "super:D/InIHSb7yEEbrWz8b9l71RjZJU=";

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn stranger() -> Caller {
    Caller::anonymous(ip("10.1.2.3"))
}

fn open() -> [Acl; 1] {
    [Acl::new(ALL, "world", "anyone")]
}

fn user(name: &str, passwords: &[&str], subtrees: &[&str]) -> User {
    User {
        name: name.into(),
        credentials: passwords.iter().map(|password| Credential::new(name, password)).collect(),
        subjects: vec![format!("CN={name}")],
        subtrees: subtrees.iter().map(|&p| Subtree { path: p.into(), ..<_>::default() }).collect(),
    }
}

struct Server {
    authenticator: Authenticator,
    users: Users,
}

impl Server {
    fn new(policy: Policy) -> Self {
        Self { authenticator: Authenticator::new(policy), users: Users::default() }
    }

    fn with(users: &[User]) -> Self {
        let mut server =
            Self::new(Policy { super_digest: Some(SUPER_DIGEST.into()), ..<_>::default() });
        server.set(users);
        server
    }

    /// Goes through a snapshot's encoding, which must lose nothing.
    fn set(&mut self, users: &[User]) {
        let directory = Directory { users: users.to_vec(), ..self.users.directory().clone() };
        directory.validate().unwrap();
        self.users.replace(directory);
        self.users = postcard::from_bytes(&postcard::to_vec(&self.users).unwrap()).unwrap();
    }

    fn digest(&self, credentials: &str) -> Result<Caller, LoginError> {
        let mut caller = stranger();
        self.authenticator.authenticate(
            &mut caller,
            "digest",
            credentials.as_bytes(),
            &self.users,
        )?;
        Ok(caller)
    }

    fn certificate(&self, subject: &str) -> Caller {
        self.connect_with(subject, generation::INITIAL).unwrap()
    }

    fn connect_with(&self, subject: &str, generation: &str) -> Result<Caller, LoginError> {
        let certificate =
            ClientCertificate { subject: subject.into(), generation: generation.into() };
        self.authenticator.connect(ip("::1"), Some(&certificate), &self.users)
    }

    fn with_jaas(policy: Policy, passwords: &[(&str, &str)]) -> Self {
        let server = Self::new(policy);
        let passwords = passwords.iter().map(|&(name, password)| (name.into(), password.into()));
        server.authenticator.set_jaas_users(&passwords.collect());
        server
    }

    fn sasl(&self, name: &str, password: &str) -> Result<Caller, LoginError> {
        self.sasl_without("", name, password)
    }

    /// Leaves a field out of the response, whose proof is right for the fields that remain.
    fn sasl_without(&self, absent: &str, name: &str, password: &str) -> Result<Caller, LoginError> {
        let (mut caller, mut exchange) = (stranger(), SaslExchange::default());
        let mut round = |token: &[u8]| {
            self.authenticator.sasl(&mut caller, &mut exchange, token, [7; 16], &self.users)
        };
        let challenge = String::from_utf8(round(b"")?).unwrap();
        let fields = [
            ("nonce", challenge.split('"').nth(3).unwrap()),
            ("nc", "00000001"),
            ("cnonce", "c"),
            ("digest-uri", "zookeeper/zk-sasl-md5"),
        ];
        let [nonce, count, cnonce, uri] =
            fields.map(|(field, value)| if field == absent { "" } else { value });
        let md5 = |text: &[u8]| hex::encode(Md5::digest(text));
        let secret = Md5::digest(format!("{name}:zk-sasl-md5:{password}"));
        let a1 = md5(&[&secret[..], format!(":{nonce}:{cnonce}").as_bytes()].concat());
        let a2 = md5(format!("AUTHENTICATE:{uri}").as_bytes());
        let proof = md5(format!("{a1}:{nonce}:{count}:{cnonce}:auth:{a2}").as_bytes());
        let fields = fields.into_iter().chain([("username", name), ("response", &proof)]);
        let present = fields.filter(|(field, _)| *field != absent);
        let response: String =
            present.map(|(field, value)| format!(r#"{field}="{value}","#)).collect();
        assert!(round(response.as_bytes())?.starts_with(b"rspauth="));
        assert_eq!(round(response.as_bytes()), Err(LoginError::MalformedSasl), "a replay");
        Ok(caller)
    }
}

#[test]
fn ip_entries_match_by_prefix() {
    for (entry, address, expected) in [
        ("10.1.2.3", "10.1.2.3", true),
        ("10.1.2.3", "::ffff:10.1.2.3", true),
        ("10.1.0.0/16", "10.1.255.1", true),
        ("10.1.0.0/16", "10.2.0.1", false),
        ("0.0.0.0/0", "192.0.2.1", true),
        ("0.0.0.0/0", "::1", false),
        ("::/0", "fd00::1", true),
        ("fd00::/8", "fe00::1", false),
    ] {
        let (caller, acl) = (Caller::anonymous(ip(address)), [Acl::new(READ, "ip", entry)]);
        assert_eq!(
            Users::default().permits(&caller, "/a", &acl, READ),
            expected,
            "{entry} {address}"
        );
    }
}

#[test]
fn malformed_acls_are_refused() {
    assert_eq!(stranger().resolve_acl(&[]), Err(InvalidAcl::Empty));
    assert_eq!(stranger().resolve_acl(&[Acl::new(ALL, "auth", "")]), Err(InvalidAcl::NotLoggedIn));
    for (scheme, id) in [
        ("world", "someone"),
        ("digest", "bob"),
        ("digest", "a:b:c"),
        ("ip", "10.0.0.0/33"),
        ("ip", "example.com"),
        ("sasl", "a@b@c"),
        ("x509", "bob"),
        ("super", ""),
    ] {
        assert_eq!(stranger().resolve_acl(&[Acl::new(ALL, scheme, id)]), Err(InvalidAcl::BadId));
    }
}

#[test]
fn auth_entries_become_the_callers_logins_within_a_limit() {
    let server = Server::new(Policy::default());
    let auth = Acl::new(READ, "auth", "");
    let requested = [auth.clone(), open()[0].clone(), auth];
    let resolved = server.digest("super:test").unwrap().resolve_acl(&requested).unwrap();
    assert_eq!(*resolved, [Acl::new(READ, "digest", SUPER_DIGEST), open()[0].clone()]);

    let long_name = server.digest(&"x".repeat(10_000)).unwrap();
    let many: Vec<_> = (0..1000).map(|perms| Acl::new(perms, "auth", "")).collect();
    assert_eq!(long_name.resolve_acl(&many), Err(InvalidAcl::TooLarge));
}

#[test]
fn a_caller_stays_small() {
    let Server { authenticator, users } = Server::new(Policy::default());
    let mut caller = stranger();
    let mut add =
        |n: usize| authenticator.authenticate(&mut caller, "digest", &n.to_be_bytes(), &users);
    assert_eq!((0..MAX_LOGINS).try_for_each(&mut add), Ok(()));
    assert_eq!(add(0), Ok(()));
    assert_eq!(add(MAX_LOGINS), Err(LoginError::TooManyLogins));
    let huge = Server::with(&[]).digest(&"x".repeat(MAX_LOGIN_BYTES));
    assert_eq!(huge, Err(LoginError::TooManyLogins));
}

#[test]
fn hashes_are_shown_only_to_those_who_administer_the_node() {
    let server = Server::new(Policy::default());
    let acl = [Acl::new(ADMIN, "digest", SUPER_DIGEST), Acl::new(READ, "world", "anyone")];
    let owner = server.digest("super:test").unwrap();
    assert_eq!(server.users.visible_acl(&stranger(), "/a", &acl)[0].id.id, "super:x");
    assert_eq!(*server.users.visible_acl(&owner, "/a", &acl), acl);
    assert_eq!(owner.who_am_i(), [("ip", "10.1.2.3".into()), ("digest", "super".into())]);
    assert!(!format!("{owner:?}").contains("D/InIH"));
}

#[test]
fn a_subtree_keeps_others_out_whatever_its_acls_say() {
    let server = Server::with(&[user("solr", &["s"], &["/apps/solr"]), user("flink", &["f"], &[])]);
    let may = |caller: &Caller, path, needed| server.users.permits(caller, path, &open(), needed);
    for outsider in [stranger(), server.digest("flink:f").unwrap(), server.digest("x:y").unwrap()] {
        assert!(!may(&outsider, "/apps/solr", DELETE));
        assert!(!may(&outsider, "/apps/solr/a/b", READ));
        assert!(!server.users.reaches(&outsider, "/apps/solr/missing", READ));
        assert!(may(&outsider, "/apps/solr2", WRITE) && may(&outsider, "/apps", READ));
    }
    let logins =
        [server.digest("solr:s"), server.sasl("solr", "s"), Ok(server.certificate("CN=solr"))];
    for owner in logins.map(Result::unwrap) {
        assert!(may(&owner, "/apps/solr/a/b", WRITE));
        assert!(server.users.permits(
            &owner,
            "/apps/solr",
            &user("solr", &[], &[]).root_acl(),
            ADMIN
        ));
        assert!(!server.users.permits(&owner, "/apps/solr/a", &[Acl::new(ALL, "sasl", "x")], READ));
        assert!(may(&owner, "/zookeeper/quota/apps/solr/zookeeper_limits", READ));
        assert!(!may(&owner, "/zookeeper/quota/apps/solr/zookeeper_limits", WRITE));
    }
    assert!(may(&server.digest("super:test").unwrap(), "/apps/solr/a", WRITE));
}

#[test]
fn a_grant_opens_the_root_and_whatever_the_acls_allow_below() {
    let mut solr = user("solr", &["s"], &["/solr"]);
    solr.subtrees[0].grants = vec![
        Grant { user: None, permissions: READ },
        Grant { user: Some("flink".into()), permissions: CREATE },
    ];
    let private = solr.root_acl();
    let server = Server::with(&[solr, user("flink", &["f"], &[])]);
    let (users, flink) = (&server.users, server.digest("flink:f").unwrap());
    assert!(users.permits(&stranger(), "/solr", &private, READ));
    assert!(users.permits(&stranger(), "/solr/state", &open(), READ));
    assert!(!users.permits(&stranger(), "/solr/secret", &private, READ));
    assert!(!users.permits(&stranger(), "/solr/new", &private, CREATE));
    assert!(users.permits(&flink, "/solr/new", &private, CREATE));
    assert!(!users.permits(&flink, "/solr/secret/new", &private, CREATE));
    assert!(!users.permits(&flink, "/solr/state", &open(), WRITE));
}

#[test]
fn a_rotated_password_stops_logging_in_but_its_acls_still_match() {
    let mut server = Server::with(&[user("app", &["old"], &[])]);
    let before = [server.digest("app:old").unwrap(), server.sasl("app", "old").unwrap()];
    let acl = before[0].resolve_acl(&[Acl::new(ALL, "auth", "")]).unwrap().into_owned();

    server.set(&[user("app", &["new", "old"], &[])]);
    assert!(!before.iter().any(|caller| server.users.has_revoked(caller)));

    server.set(&[user("app", &["new"], &[])]);
    assert!(before.iter().all(|caller| server.users.has_revoked(caller)));
    assert_eq!(server.digest("app:old"), Err(LoginError::WrongPassword));
    assert_eq!(server.sasl("app", "old"), Err(LoginError::WrongPassword));
    assert!(server.users.permits(&server.digest("app:new").unwrap(), "/a", &acl, WRITE));
}

#[test]
fn rotated_certificate_loses_its_connection_but_its_acls_still_match() {
    const SUBJECT: &str = "CN=app,O=zabra.dev";
    let accepting = |generations: &[&str]| {
        let generations: Vec<_> = generations.iter().map(|it| (*it).to_owned()).collect();
        [User {
            subjects: generation::list_entries(SUBJECT, &generations),
            ..user("app", &[], &[])
        }]
    };
    let mut server = Server::with(&accepting(&["a1"]));
    let before = server.connect_with(SUBJECT, "a1").unwrap();
    let acl = before.resolve_acl(&[Acl::new(ALL, "auth", "")]).unwrap().into_owned();

    server.set(&accepting(&["b2", "a1"]));
    assert!(!server.users.has_revoked(&before));
    server.set(&accepting(&["b2"]));
    assert!(server.users.has_revoked(&before));
    for generation in ["a1", generation::INITIAL] {
        assert_eq!(server.connect_with(SUBJECT, generation), Err(LoginError::RevokedCertificate));
    }

    // The leader gets the caller in the encoding of release 0.1.0, without the generation.
    let encoded = postcard::to_vec(&server.connect_with(SUBJECT, "b2").unwrap()).unwrap();
    assert_eq!(encoded, postcard::to_vec(&before).unwrap());
    assert!(server.users.permits(&postcard::from_bytes(&encoded).unwrap(), "/a", &acl, WRITE));
}

#[test]
fn a_deleted_user_is_shut_out_and_its_data_stays_private_until_claimed() {
    let mut server = Server::with(&[user("app", &["p"], &["/a/b"])]);
    let callers = [
        server.digest("app:p").unwrap(),
        server.sasl("app", "p").unwrap(),
        server.certificate("CN=app"),
    ];
    server.set(&[]);
    assert!(callers.iter().all(|caller| server.users.has_revoked(caller)));
    assert_eq!(server.digest("app:p"), Err(LoginError::WrongPassword));
    assert!(!server.users.reaches(&stranger(), "/a/b/c", READ));

    server.set(&[user("heir", &["h"], &["/a"])]);
    assert!(server.users.reaches(&server.digest("heir:h").unwrap(), "/a/b/c", READ));
    server.set(&[user("heir", &["h"], &[])]);
    assert!(server.users.reaches(&stranger(), "/a/b/c", READ));
}

#[test]
fn denying_anonymous_clients_admits_only_known_users() {
    let mut server = Server::with(&[user("app", &["p"], &[])]);
    server.users.replace(Directory { deny_anonymous: true, ..server.users.directory().clone() });
    let admits = |caller: Caller| server.authenticator.admits(&caller, &server.users);
    assert!(!admits(stranger()));
    assert!(!admits(server.digest("anyone:anything").unwrap()));
    assert!(!admits(server.certificate("CN=other")));
    assert!(admits(server.digest("app:p").unwrap()));
    assert!(admits(server.certificate("CN=app")));
    assert!(admits(server.digest("super:test").unwrap()));
}

#[test]
fn jaas_users_satisfy_required_sasl_and_only_they_can_be_its_super_user() {
    let policy = Policy {
        required_schemes: ["sasl".into()].into(),
        sasl_super_users: ["root".into()].into(),
        allow_sasl_failures: true,
        ..Policy::default()
    };
    let mut server = Server::with_jaas(policy, &[("root", "r")]);
    let root = server.sasl("root", "r").unwrap();
    assert!(root.is_super() && server.authenticator.admits(&root, &server.users));
    assert!(!server.authenticator.admits(&server.digest("root:r").unwrap(), &server.users));
    assert_eq!(server.sasl("root", "x"), Err(LoginError::WrongPassword));
    assert_eq!(server.authenticator.sasl_failure_code(), Some(ErrorCode::SessionClosedRequireAuth));

    server.set(&[user("root", &["chosen"], &[])]);
    assert!(!server.sasl("root", "chosen").unwrap().is_super());
}

#[test]
fn a_sasl_response_that_lacks_any_field_is_refused() {
    let mut server = Server::with_jaas(Policy::default(), &[("jaas", "p")]);
    server.set(&[user("managed", &["p"], &[])]);
    for name in ["jaas", "managed"] {
        assert!(server.sasl(name, "p").is_ok());
        for absent in ["username", "nonce", "nc", "cnonce", "digest-uri", "response"] {
            assert!(server.sasl_without(absent, name, "p").is_err(), "{name} without {absent}");
        }
    }
}

#[test]
fn a_sasl_name_without_its_host_or_realm_is_somebody_else() {
    const WHOLE: &str = "zk/host@REALM";
    let acl = [Acl::new(ALL, "sasl", WHOLE)];
    for part in ["zk@REALM", "zk/@REALM", "zk/host", "zk"] {
        let policy = Policy { sasl_super_users: [WHOLE.into()].into(), ..Policy::default() };
        let server = Server::with_jaas(policy, &[(WHOLE, "whole"), (part, "part")]);
        assert!(server.sasl(WHOLE, "whole").unwrap().is_super());
        assert_eq!(server.sasl(part, "whole"), Err(LoginError::WrongPassword));
        let caller = server.sasl(part, "part").unwrap();
        assert!(!caller.is_super() && !server.users.permits(&caller, "/a", &acl, READ), "{part}");
    }
}

#[test]
fn kerberos_is_refused_by_name() {
    let Server { authenticator, users } = Server::new(Policy::default());
    let token = [0x60, 0x82, 0x02, 0x4b];
    let reply = authenticator.sasl(&mut stranger(), &mut <_>::default(), &token, [0; 16], &users);
    assert_eq!(reply, Err(LoginError::Kerberos));
}

#[test]
fn a_directory_cannot_give_one_thing_to_two_users() {
    let check = |users: &[User]| Directory { users: users.to_vec(), ..<_>::default() }.validate();
    let twice = DirectoryError::ClaimedTwice { kind: "path", value: "/x".into() };
    assert_eq!(check(&[user("a", &[], &["/x"]), user("b", &[], &["/x"])]), Err(twice));
    assert_eq!(check(&[user("a:b", &[], &[])]), Err(DirectoryError::Name("a:b".into())));
    for path in ["/", "/zookeeper/quota", "x", "/x/"] {
        assert_eq!(check(&[user("a", &[], &[path])]), Err(DirectoryError::Path(path.into())));
    }
}
