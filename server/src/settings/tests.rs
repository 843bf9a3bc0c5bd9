use std::fs;

use tempfile::TempDir;
use zabra_zab::Role;

use super::*;

const THREE: &str =
    "server.1=a:2888:3888\nserver.2=b:2888:3888\nserver.3=[fd00::3]:2888:3888:observer\n";

/// A data directory, and settings that point to it.
struct Member(TempDir);

impl Member {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::write(&path, contents).unwrap();
        path
    }

    fn config(&self, lines: &str) -> String {
        format!("dataDir={}\nclientPort=2181\n{lines}", self.0.path().display())
    }

    fn parse(&self, lines: &str) -> Result<Settings> {
        Settings::parse(&self.config(lines))
    }
}

#[test]
fn a_file_as_editors_save_it_means_the_same() {
    let member = Member::new();
    member.write("myid", "2");
    let clean = member.config(&format!("# Zürich\ntickTime=2000\nreconfigEnabled=true\n{THREE}"));
    let load =
        |bytes: Vec<u8>| format!("{:?}", Settings::load(&member.write("zoo.cfg", bytes)).unwrap());
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = clean.chars().map(|c| c as u8).collect();
    let texts = [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', " \t\n  "),
        clean.replace('=', " = "),
        clean.replace(":2888", "\\:2888"),
        clean.trim_end().to_owned(),
    ];
    for variant in texts.map(String::into_bytes).into_iter().chain([utf16, latin1]) {
        assert_eq!(load(variant), load(clean.clone().into_bytes()));
    }
    for myid in ["2\n", "\u{feff} 2 \r\n"] {
        member.write("myid", myid);
        assert_eq!(member.parse(THREE).unwrap().ensemble.id, 2);
    }
}

#[test]
fn the_defaults_are_apaches() {
    let settings = Member::new().parse("").unwrap();
    assert!(settings.ensemble.is_standalone() && settings.storage.force_sync);
    assert_eq!(settings.sessions.min_timeout, Duration::from_secs(6));
    assert_eq!(settings.sessions.max_timeout, Duration::from_secs(60));
    assert_eq!(settings.limits.max_request_bytes, 0xfffff);
    assert_eq!(settings.limits.max_connections_per_address, Some(60));
    assert_eq!(settings.nodes.unused_container_lifetime, Some(Duration::from_secs(300)));
    assert_eq!(settings.word_whitelist, ["srvr".to_owned()].into());
    assert_eq!(settings.ports.http.unwrap().to_string(), "0.0.0.0:8080");
    assert_eq!(Settings::local().unwrap().ports.client.unwrap().to_string(), "127.0.0.1:2181");
}

#[test]
fn server_lines_come_from_the_dynamic_file() {
    let member = Member::new();
    let lines = THREE.replace("observer", "observer;[fd00::3]:2182");
    let dynamic = member.write("zoo.cfg.dynamic", format!("{lines}version=100000000"));
    let config = member.config(&format!("myid=3\ndynamicConfigFile={}", dynamic.display()));
    let settings = Settings::parse(&config.replace("clientPort=2181", "")).unwrap();
    assert_eq!(settings.ensemble.members.len(), 3);
    assert_eq!(settings.ensemble.own_line().unwrap().role, Role::Observer);
    assert_eq!(settings.ports.client.unwrap().to_string(), "[fd00::3]:2182");
    assert_eq!(settings.ports.peer.unwrap().to_string(), "[fd00::3]:2888");
}

#[test]
fn a_server_line_may_advertise_the_tls_port_without_opening_a_plain_one() {
    let tls = "secureClientPort=2281\nssl.keyStore.location=k\nssl.clientAuth=none\n";
    let lines = format!("{tls}clientPort=0\nserver.4=a:1:2;2281\nquorumListenOnAllIPs=true");
    let Settings { ports, ensemble, .. } = Member::new().parse(&lines).unwrap();
    assert_eq!((ports.client, ports.peer.unwrap().host, ensemble.id), (None, None, 4));
}

#[test]
fn client_listener_binds_the_most_specific_configured_address() {
    let tls = "secureClientPort=2281\nssl.keyStore.location=k\nssl.clientAuth=none\nclientPort=0";
    for (lines, client_part, expected) in [
        ("", "127.0.0.1:2181", "127.0.0.1:2181"),
        ("clientPortAddress=0.0.0.0", "127.0.0.1:2181", "127.0.0.1:2181"),
        ("clientPortAddress=127.0.0.2", "2181", "127.0.0.2:2181"),
        ("clientPortAddress=127.0.0.2\nclientPort=", "2181", "127.0.0.2:2181"),
        ("", "2181", "0.0.0.0:2181"),
        (tls, "127.0.0.1:2281", "127.0.0.1:2281"),
    ] {
        let lines = format!("{lines}\nserver.1=a:1:2;{client_part}");
        let ports = Member::new().parse(&lines).unwrap().ports;
        assert_eq!(ports.client.xor(ports.secure_client).unwrap().to_string(), expected, "{lines}");
    }
}

#[test]
fn an_id_must_be_known_and_consistent() {
    let member = Member::new();
    let error = |lines: &str| member.parse(&format!("{THREE}{lines}")).unwrap_err().to_string();
    assert!(error("").contains("myid: this file is missing"));
    assert!(error("myid=4").contains("myid is 4, but there is no server.4 line"));
    member.write("myid", "replace this text with the instance's id");
    assert!(error("").contains("must hold only the N"));
    assert_eq!(member.parse("").unwrap().ensemble.id, 1);
    member.write("myid", "1");
    assert!(error("myid=2").contains("this says 1, but zoo.cfg says myid=2"));
}

#[test]
fn a_bad_setting_is_named_with_its_line() {
    for (lines, expected) in [
        ("tickTime=2s", "zoo.cfg:3: tickTime is \"2s\", but must be a whole number from 1 to"),
        ("clientPort=70000", "zoo.cfg:3: clientPort is \"70000\""),
        ("clientPort=\nclientport=1", "zoo.cfg:4: clientPort is not set, but \"clientport\" is"),
        ("dataDir=\"/data\"", "without quotes or a comment"),
        ("dataLogDir=/log # fast", "without quotes or a comment"),
        ("reconfigEnabled=on", "must be true or false"),
        ("minSessionTimeout=90000", "is above maxSessionTimeout"),
        ("heartbeatMs=900", "at least three times"),
        ("server.1=a:2888", "zoo.cfg:3: \"server.1=a:2888\": expected server.ID="),
        ("server.1=a:1:2\nserver.2=A:1:3", "the same host and port as server.1"),
        ("server.1=a:1:2\nserver.01=b:1:2", "two lines for member 1"),
        ("server.1=a:1:2;2182", "clientPort is 2181, but this member's server line says 2182"),
        ("server.1=a:1:2:observer", "none can vote"),
        ("dynamicConfigFile=/missing", "/missing: No such file"),
        ("secureClientPort=2281", "ssl.keyStore.location is not set"),
        ("ssl.keyStore.type=BCFKS", "must be PEM or PKCS12 or JKS"),
        ("ssl.enabledProtocols=TLSv1.1", "TLSv1.2 or TLSv1.3"),
        ("ssl.ciphersuites=TLS_RSA_WITH_NULL_MD5", "TLS_AES_128_GCM_SHA256"),
        ("enforce.auth.enabled=true", "enforce.auth.schemes is not set"),
        ("authProvider.1=com.example.Ldap", "cannot load Java classes"),
        ("quorum.auth.enableSasl=true", "not supported: authenticate peers with sslQuorum"),
        ("ssl.quorum.crl=true", "ssl.quorum.crl is not supported"),
        ("group.1=1:2", "a quorum is a majority"),
        ("sslQuorom=true", "the nearest is sslQuorum"),
        ("zookeeper.sessionRequireClientSASLAuth=true", "nearest is sessionRequireClientSASLAuth"),
    ] {
        let error = Member::new().parse(lines).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains('\n'), "{lines}: {error}");
    }
}

#[test]
fn a_key_that_means_nothing_gets_one_warning() {
    for (line, expected) in [
        ("maxClientCnxn=5", "maxClientCnxn is not a known setting; the nearest is maxClientCnxns"),
        ("serverCnxnFactory=x.NettyServerCnxnFactory", "serverCnxnFactory has no effect in Zabra"),
        ("quorum.auth.enableSasl=false", "quorum.auth.enableSasl has no effect in Zabra"),
        ("forceSync=false", "forceSync has no effect unless it is exactly no"),
        ("skipACL=true", "skipACL has no effect unless it is exactly yes"),
    ] {
        let settings = Member::new().parse(line).unwrap();
        assert_eq!(settings.warnings, [format!("zoo.cfg:3: {expected}")]);
        assert!(settings.storage.force_sync && !settings.security.policy.skip_acls);
    }
}

#[test]
fn secrets_are_never_repeated() {
    let member = Member::new();
    let tls = "secureClientPort=1\nssl.clientAuth=none\nssl.keyStore.location=k\n";
    let settings = member.parse(&format!("{tls}ssl.keyStore.password=hunter2\npassword=hunter2"));
    assert!(!format!("{:?}", settings.unwrap()).contains("hunter2"));
    for key in ["DigestAuthenticationProvider.superDigest", "ssl.keystore.password"] {
        let error = member.parse(&format!("{key}=super:hunter2")).unwrap_err();
        assert!(!error.to_string().contains("hunter2"));
    }
}

#[test]
fn the_manual_lists_every_key() {
    let manual = include_str!("../../../docs/settings.md");
    let mut config = Properties::parse(Path::new(""), LOCAL_CONFIG).unwrap();
    Settings::read(&mut config, JvmFlags::default()).unwrap();
    for key in config.known.into_iter().chain(foreign::refused_keys().map(str::to_owned)) {
        let end = if key.ends_with('.') { "" } else { "`" };
        let forms = [key.replace("ssl.quorum.", "ssl."), key];
        assert!(forms.iter().any(|key| manual.contains(&format!("`{key}{end}"))), "{forms:?}");
    }
}

#[test]
fn a_mangled_file_is_read_or_refused_in_one_line() {
    let clean =
        Member::new().config(&format!("myid=1\ntickTime=0x10\nssl.clientAuth=want\n{THREE}"));
    let noise: Vec<char> = "\\u=:#!;[].-0129 \t\r\n\0\u{85}é".chars().collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut text: Vec<char> = clean.chars().collect();
        for _ in 0..random.usize(1..4) {
            text.insert(random.usize(..text.len()), noise[random.usize(..noise.len())]);
        }
        let text = String::from_iter(text);
        let said =
            Settings::parse(&text).map_or_else(|error| vec![error.to_string()], |s| s.warnings);
        assert!(!said.concat().contains(['\n', '\r']), "{text:?} gives {said:?}");
    }
}
