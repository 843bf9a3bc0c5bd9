//! Issuing and renewing, judged by rustls's own verifier.

use std::collections::BTreeSet;
use std::time::Duration;

use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::UnixTime;
use serde_json::json;
use zabra_admin::TlsStatus;
use zabra_operator::Seconds;
use zabra_operator::cluster::Kind;
use zabra_operator::pki::{Authorities, Certificate, Identity, Profile, certificates_in};
use zabra_operator::render::Certificates;

use crate::fixture::{Fixture, HOME};

const HOST: &str = "zoo-1.home.svc.cluster.local";
const DAY: Seconds = 86_400;

fn vouches(bundle: &str, pem: &str, host: &str, now: Seconds) -> bool {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates_in(bundle).unwrap());
    let verifier =
        WebPkiServerVerifier::builder_with_provider(roots.into(), default_provider().into());
    let (leaf, host) = (&certificates_in(pem).unwrap()[0], host.try_into().unwrap());
    let now = UnixTime::since_unix_epoch(Duration::from_secs(now as u64));
    verifier.build().unwrap().verify_server_cert(leaf, &[], &host, &[], now).is_ok()
}

fn peer_files(fixture: &Fixture) -> [String; 2] {
    ["peer-ca.crt", "peer.pem"].map(|file| fixture.text("zoo-1-tls", file))
}

#[test]
fn members_a_month_apart_trust_each_other_through_thirty_years() {
    let mut fixture = Fixture::new(json!({}));
    let mut issuers = BTreeSet::new();
    for _ in 0..360 {
        let [old_trust, old_leaf] = peer_files(&fixture);
        fixture.now += 30 * DAY;
        fixture.settle();
        let [trust, leaf] = peer_files(&fixture);
        assert!(vouches(&trust, &old_leaf, HOST, fixture.now));
        assert!(vouches(&old_trust, &leaf, HOST, fixture.now));
        assert!(certificates_in(&trust).unwrap().len() <= 2);
        issuers.insert(Certificate::parse(&leaf).unwrap().issuer);
    }
    assert_eq!(issuers.len(), 5);
}

#[test]
fn everything_is_issued_again_after_it_has_all_expired() {
    let mut fixture = Fixture::new(json!({}));
    fixture.now += 4000 * DAY;
    fixture.settle();
    let [trust, leaf] = peer_files(&fixture);
    assert!(vouches(&trust, &leaf, HOST, fixture.now));
    assert_eq!(certificates_in(&trust).unwrap().len(), 1);
}

#[test]
fn a_new_authority_signs_once_members_trust_it_or_time_runs_short() {
    let lagging = TlsStatus { peer_authorities: vec!["another".into()], ..TlsStatus::default() };
    let issuer = |authorities: &Authorities| {
        authorities.peers.issue(&Profile::user("a", 60), 0).unwrap().leaf.issuer
    };
    let renewing = Authorities::generate(1200, 0).unwrap().renewed(1200, &[], 800).unwrap();
    let has_switched = |loaded: &[&TlsStatus], now| {
        issuer(&renewing.renewed(1200, loaded, now).unwrap()) != issuer(&renewing)
    };
    assert!(!has_switched(&[], 899));
    assert!(has_switched(&[], 900));
    assert!(!has_switched(&[&lagging], 1099));
    assert!(has_switched(&[&lagging], 1100));
}

#[test]
fn a_change_of_lifetime_takes_effect() {
    let mut fixture = Fixture::new(json!({}));
    fixture.change(json!({ "tls": { "certificateLifetime": "1h", "authorityLifetime": "12h" } }));
    fixture.now += 3600;
    fixture.settle();
    let lifetime = |secret, key| Certificate::parse(&fixture.text(secret, key)).unwrap().lifetime();
    assert_eq!(lifetime("zoo-1-tls", "peer.pem"), 3600);
    assert_eq!(lifetime("zoo-ca", "peers.pem"), 12 * 3600);
}

#[test]
fn peers_know_a_member_by_either_name_after_the_cluster_domain_changes() {
    let mut fixture = Fixture::new(json!({}));
    fixture.options.cluster_domain = "cluster.example".into();
    fixture.settle();
    let [trust, leaf] = peer_files(&fixture);
    for host in [HOST, "zoo-1.home.svc.cluster.example"] {
        assert!(vouches(&trust, &leaf, host, fixture.now), "{host}");
    }
}

#[test]
fn clients_can_use_any_service_name_and_their_authority_vouches_for_no_peer() {
    let fixture = Fixture::new(json!({}));
    let published = fixture.get(Kind::ConfigMap, "zoo");
    let trust = published["data"]["ca.crt"].as_str().unwrap();
    let served = fixture.text("zoo-1-tls", "client.pem");
    for host in [HOST, "zoo", "zoo.home.svc", "zoo-1.home", "localhost"] {
        assert!(vouches(trust, &served, host, fixture.now), "{host}");
    }
    assert!(!vouches(&peer_files(&fixture)[0], &served, HOST, fixture.now));
}

#[test]
fn a_supplied_certificate_is_served_as_saved_and_outlasts_a_bad_update() {
    let mut fixture = Fixture::new(json!({}));
    let theirs = Authorities::generate(DAY, fixture.now).unwrap().clients;
    let issue = || theirs.issue(&Profile::hosts(["zk.example".into()], DAY), fixture.now).unwrap();
    let (Identity { chain, key, .. }, other) = (issue(), issue());
    let as_saved = |pem: &str| format!("\u{feff}{}", pem.trim_end().replace('\n', " \r\n"));
    let is_served = |fixture: &Fixture| {
        let [trust, leaf] = ["ca.crt", "client.pem"].map(|key| fixture.text("zoo-1-tls", key));
        Identity::from_combined(&leaf).is_some()
            && vouches(&trust, &leaf, "zk.example", fixture.now)
    };

    let authority = as_saved(&theirs.bundle());
    fixture.supply(&[
        ("tls.crt", &as_saved(&chain)),
        ("tls.key", &as_saved(&key)),
        ("ca.crt", &authority),
    ]);
    fixture.change(json!({ "tls": { "clients": "Required", "secretName": "mine" } }));
    assert!(is_served(&fixture));

    fixture.supply(&[("tls.crt", &chain), ("tls.key", &other.key)]);
    fixture.settle();
    assert!(is_served(&fixture));
    let published = fixture.get(Kind::ConfigMap, "zoo");
    assert_eq!(published["data"]["ca.crt"], fixture.text("zoo-1-tls", "ca.crt"));
    let fault = fixture.with_blueprint(|it, _| Certificates::new(it).unwrap().fault().cloned());
    assert!(fault.unwrap().unwrap().starts_with("Secret mine is not served"));

    fixture.change(json!({ "tls": { "clients": "Required" } }));
    assert!(!is_served(&fixture));
}

/// An ensemble that serves a certificate of another authority, with this made of its `ca.crt`.
fn with_supplied(trust: impl Fn(String, &Identity) -> String) -> (Fixture, Identity) {
    let mut fixture = Fixture::new(json!({}));
    let theirs = Authorities::generate(DAY, fixture.now).unwrap().clients;
    let leaf = theirs.issue(&Profile::hosts(["zk.example".into()], DAY), fixture.now).unwrap();
    let trust = trust(theirs.bundle(), &leaf);
    fixture.supply(&[("tls.crt", &leaf.chain), ("tls.key", &leaf.key), ("ca.crt", &trust)]);
    fixture.change(json!({ "tls": { "clients": "Required", "secretName": "mine" } }));
    fixture.add_user(HOME, "app", json!({}));
    (fixture, leaf)
}

#[test]
fn a_supplied_authority_vouches_for_clients_only_on_request() {
    let (mut fixture, leaf) = with_supplied(|bundle, _| bundle);
    let trusts = |fixture: &Fixture, secret, key| {
        vouches(&fixture.text(secret, key), &leaf.chain, "zk.example", fixture.now)
    };
    assert!(trusts(&fixture, "app", "ca.crt"));
    assert!(!trusts(&fixture, "zoo-1-tls", "client-ca.crt"));
    fixture.ensemble.spec.tls.trust_secret_authority = true;
    fixture.settle();
    assert!(trusts(&fixture, "zoo-1-tls", "client-ca.crt"));
}

#[test]
fn nothing_but_certificates_is_passed_on_from_a_supplied_authority() {
    let (fixture, leaf) = with_supplied(|bundle, leaf| format!("note\n{0}{bundle}{0}", leaf.key));
    let trust = fixture.text("app", "ca.crt");
    assert!(vouches(&trust, &leaf.chain, "zk.example", fixture.now));
    assert!(!trust.contains("PRIVATE KEY") && !trust.contains("note\n-"), "{trust}");
    assert_eq!(fixture.get(Kind::ConfigMap, "zoo")["data"]["ca.crt"], trust);
}

#[test]
fn a_malformed_supplied_authority_is_reported_and_stops_nothing() {
    let damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    let (fixture, _) = with_supplied(|bundle, _| bundle + damaged);
    let fault = fixture.with_blueprint(|it, _| Certificates::new(it).unwrap().fault().cloned());
    assert!(fault.unwrap().unwrap().ends_with("in its ca.crt, the certificate is malformed"));
    assert_eq!(certificates_in(&fixture.text("app", "ca.crt")).unwrap().len(), 1);
}

#[test]
fn damaged_authorities_are_not_taken_for_absent() {
    for key in ["peers.pem", "clients.pem", "peers-next.pem"] {
        let mut fixture = Fixture::new(json!({}));
        let names = fixture.goal().unwrap().names;
        fixture.edit_secret("zoo-ca", key, "damaged");
        let error = fixture.inventory().authorities(&names).err().unwrap();
        assert!(error.to_string().starts_with("Secret zoo-ca holds no usable"), "{error}");
    }
}
