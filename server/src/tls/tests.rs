use std::time::Duration;

use rcgen::{DistinguishedName, DnType, KeyPair, SigningKey, date_time_ymd};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use super::testing::{Authority, Leaf, params};
use super::*;
use crate::credentials::{Accepted, Credentials};
use crate::settings::Settings;

fn settings(lines: &str) -> Settings {
    Settings::parse(&format!("dataDir=unused\nsecureClientPort=1\n{lines}")).unwrap()
}

fn load(lines: &str) -> Result<Tls, TlsError> {
    Tls::load(&settings(lines).security.client_tls.unwrap(), &[])
}

fn server(authority: &Authority, lines: &str) -> Arc<Credentials> {
    let stores = authority.settings("ssl", "server", &authority.issue(params("server", &[])));
    Credentials::load(&settings(&(stores + lines))).unwrap()
}

async fn sockets() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let dialled = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    (dialled, listener.accept().await.unwrap().0)
}

/// The subject that `server` sees when a client of `authority` presents `leaf`.
async fn log_in(server: &Credentials, authority: &Authority, leaf: &Leaf) -> Option<String> {
    let client = load(&authority.settings("ssl", "client", leaf)).unwrap();
    let (near, far) = sockets().await;
    match tokio::join!(client.connect(near, "server"), server.accept(far, true)).1 {
        Ok(Accepted::Tls { certificate, .. }) => certificate.map(|it| it.subject),
        _ => None,
    }
}

/// The same certificate without its version field, as older OpenSSL commands make them.
fn version_1(leaf: Leaf, signer: &KeyPair) -> Leaf {
    let tagged = |tag: u8, body: &[u8]| match (body.len() as u16).to_be_bytes() {
        [0, short @ ..128] => [&[tag, short], body].concat(),
        [0, long] => [&[tag, 0x81, long], body].concat(),
        [high, low] => [&[tag, 0x82, high, low], body].concat(),
    };
    let parsed = certificate::parse(&leaf.certificate).unwrap();
    let v3 = parsed.tbs_certificate.as_ref();
    let version_at = v3.windows(5).position(|w| w == [0xa0, 3, 2, 1, 2]).unwrap();
    let v1 = tagged(0x30, &v3[version_at + 5..]);
    let ecdsa_with_sha384 = tagged(0x30, &[6, 8, 0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 3]);
    let signature = tagged(3, &[vec![0], signer.sign(&v1).unwrap()].concat());
    let certificate = tagged(0x30, &[v1, ecdsa_with_sha384, signature].concat()).into();
    Leaf { certificate, ..leaf }
}

#[tokio::test]
async fn only_current_certificates_from_the_trusted_authority_log_in() {
    let (authority, impostor) = (Authority::new(), Authority::new());
    let mut expired = params("app", &[]);
    expired.not_after = date_time_ymd(2001, 1, 1);
    for protocol in ["TLSv1.2", "TLSv1.3"] {
        let server = server(&authority, &format!("ssl.enabledProtocols={protocol}"));
        for (issuer, params, expected) in [
            (&authority, params("app", &[]), Some("CN=app")),
            (&authority, expired.clone(), None),
            (&impostor, params("app", &[]), None),
        ] {
            let old_style = version_1(issuer.issue(params.clone()), issuer.issuer.key());
            for leaf in [issuer.issue(params), old_style] {
                assert_eq!(log_in(&server, &authority, &leaf).await.as_deref(), expected);
            }
        }
    }
}

#[tokio::test]
async fn a_certificate_in_the_trust_store_is_trusted_as_itself() {
    let (authority, other) = (Authority::new(), Authority::new());
    let (listed, sibling) = (other.issue(params("a", &[])), other.issue(params("b", &[])));
    let trust = authority.write("pinned", listed.pem());
    let server = server(&authority, &format!("ssl.trustStore.location={}", trust.display()));
    assert_eq!(log_in(&server, &authority, &listed).await.unwrap(), "CN=a");
    assert_eq!(log_in(&server, &authority, &sibling).await, None);
}

#[tokio::test]
async fn a_unified_port_takes_plaintext_and_tls() {
    let authority = Authority::new();
    let server = server(&authority, "client.portUnification=true");
    let (mut near, far) = sockets().await;
    near.write_all(b"ruok").await.unwrap();
    assert!(matches!(server.accept(far, false).await, Ok(Accepted::Plain(_))));

    let client = load(&authority.settings("ssl", "c", &authority.issue(params("c", &[])))).unwrap();
    let (near, far) = sockets().await;
    let accepted = tokio::join!(client.connect(near, "server"), server.accept(far, false)).1;
    assert!(matches!(accepted, Ok(Accepted::Tls { .. })));
}

#[tokio::test]
async fn changed_stores_are_loaded_unless_they_are_broken() {
    let (authority, successor) = (Authority::new(), Authority::new());
    let server = server(&authority, "");
    let until = async |condition: &dyn Fn() -> bool| {
        let wait = async {
            while !condition() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), wait).await.unwrap();
    };
    let before = server.tls_status();
    let renewed = authority.issue(params("server", &[]));

    let mismatched =
        Leaf { key: KeyPair::generate().unwrap(), certificate: renewed.certificate.clone() };
    authority.write("server", mismatched.pem());
    until(&|| server.is_stale()).await;
    assert_eq!(server.tls_status(), before);
    assert!(log_in(&server, &authority, &authority.issue(params("a", &[]))).await.is_some());

    authority.write("server.trust", successor.issuer.pem());
    authority.write("server", renewed.pem());
    until(&|| !server.is_stale()).await;
    let after = server.tls_status();
    assert_eq!(after.client_certificate, Some(certificate::fingerprint(&renewed.certificate)));
    assert_eq!(after.client_authorities, [certificate::fingerprint(successor.issuer.der())]);
    assert!(log_in(&server, &authority, &authority.issue(params("a", &[]))).await.is_none());
    assert!(log_in(&server, &authority, &successor.issue(params("a", &[]))).await.is_some());
}

#[test]
fn a_pem_file_may_be_untidy_but_must_be_complete() {
    let authority = Authority::new();
    let leaf = authority.issue(params("server", &[]));
    let stores = authority.settings("ssl", "server", &leaf);
    let load = |contents: String| {
        authority.write("server", contents);
        load(&stores).map(|tls| tls.certificate().clone()).map_err(|error| error.cause.to_string())
    };
    let untidy = format!("\u{feff}Bag Attributes\n{}{}", authority.issuer.pem(), leaf.pem());
    assert_eq!(load(untidy.replace("\r\n", "\n").replace('\n', " \r\n")), Ok(leaf.certificate));
    assert_eq!(load(authority.issuer.pem()), Err(StoreError::NoKey.to_string()));
    assert_eq!(load(leaf.key.serialize_pem()), Err(StoreError::NoCertificateForKey.to_string()));
    let headers = "KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n";
    let sealed = leaf.key.serialize_pem().replacen("KEY-----\n", headers, 1);
    assert_eq!(load(sealed), Err(StoreError::OldEncryption.to_string()));
}

#[test]
fn a_trust_store_may_be_one_certificate_in_der() {
    let authority = Authority::new();
    let stores = authority.settings("ssl", "server", &authority.issue(params("server", &[])));
    authority.write("server.trust", authority.issuer.der());
    assert_eq!(load(&stores).unwrap().authorities(), [authority.issuer.der().clone()]);
}

#[test]
fn subjects_are_printed_as_java_prints_them() {
    let mut params = params("", &[]);
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CountryName, "DE");
    params.distinguished_name.push(DnType::OrganizationName, "Müller, Söhne + Co ");
    params.distinguished_name.push(DnType::CustomDnType(vec![2, 5, 4, 5]), "7");
    params.distinguished_name.push(DnType::CommonName, "#a=b");
    let subject = certificate::subject(&Authority::new().issue(params).certificate).unwrap();
    assert_eq!(subject, r"CN=\#a\=b,2.5.4.5=#0c0137,O=Müller\, Söhne \+ Co\ ,C=DE");
}

#[test]
fn the_common_name_counts_only_without_alternative_names_and_never_for_an_administrator() {
    let authority = Authority::new();
    let issue = |name, hosts| authority.issue(params(name, hosts)).certificate;
    assert!(certificate::names_host(&issue("zk1", &[]), "ZK1"));
    assert!(!certificate::names_host(&issue("zk1", &["zk2"]), "zk1"));
    assert!(certificate::names_host(&issue("", &["*.zk.svc", "::1"]), "a.zk.svc."));
    assert!(certificate::names_host(&issue("", &["*.zk.svc", "::1"]), "::1"));
    assert!(certificate::names_admin(&issue("", &[zabra_admin::ADMIN_NAME])));
    assert!(!certificate::names_admin(&issue(zabra_admin::ADMIN_NAME, &["*.zabra.invalid"])));
}

#[test]
fn a_half_written_or_damaged_store_never_gives_another_certificate() {
    use p12_keystore::{Certificate, KeyStoreEntry, PrivateKey, PrivateKeyChain};

    let authority = Authority::new();
    let leaf = authority.issue(params("server", &[]));
    let (key, der) = (leaf.key.serialize_der(), leaf.certificate.to_vec());

    let mut pkcs12 = p12_keystore::KeyStore::new();
    let chain = [Certificate::from_der(&der).unwrap()];
    let entry = PrivateKeyChain::new("id", PrivateKey::from_der(&key).unwrap(), chain);
    pkcs12.add_entry("key", KeyStoreEntry::PrivateKeyChain(entry));
    let pkcs12 =
        pkcs12.writer("secret").encryption_iterations(1).mac_iterations(1).write().unwrap();

    struct NoSalt;
    impl jks::common::RandomReader for NoSalt {
        fn read(&mut self, _: &mut [u8]) -> io::Result<()> {
            Ok(())
        }
    }
    let rng = Box::new(NoSalt);
    let (mut store, mut jks) =
        (jks::KeyStore::with_options(jks::KeyStoreOptions { rng, ..<_>::default() }), Vec::new());
    let entry = jks::PrivateKeyEntry {
        creation_time: std::time::UNIX_EPOCH,
        private_key: key,
        certificate_chain: vec![jks::Certificate { cert_type: "X.509".into(), content: der }],
    };
    store.set_private_key_entry("key", entry, b"secret").unwrap();
    store.store(&mut jks, b"secret").unwrap();

    let lines = authority.settings("ssl", "server", &leaf) + "ssl.keyStore.password=secret";
    let settings = settings(&lines).security.client_tls.unwrap();
    let load = |bytes: &[u8]| {
        authority.write("server", bytes);
        Tls::load(&settings, &[]).ok().map(|tls| tls.certificate().clone())
    };
    for whole in [pkcs12, jks] {
        assert_eq!(load(&whole).as_ref(), Some(&leaf.certificate));
        for at in 0..whole.len() {
            assert_eq!(load(&whole[..at]), None);
            let mut damaged = whole.clone();
            damaged[at] ^= 0x81;
            assert!(load(&damaged).is_none_or(|certificate| certificate == leaf.certificate));
        }
    }
}
