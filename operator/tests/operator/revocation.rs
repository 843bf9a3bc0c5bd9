//! Which of a user's certificates log in, by the servers' own check of the operator's directory.

use std::net::Ipv4Addr;

use serde_json::json;
use zabra_auth::{Authenticator, ClientCertificate, Policy, Users};
use zabra_operator::cluster::Kind;
use zabra_operator::pki::{Certificate, Profile};

use crate::fixture::{Fixture, HOME};

const HOUR: i64 = 3600;

fn add_certificate_user(fixture: &mut Fixture) -> String {
    fixture.add_user(
        HOME,
        "app",
        json!({ "authentication": "Certificate", "passwordOverlap": "1h" }),
    );
    fixture.text("app", "tls.crt")
}

fn create_fixture() -> Fixture {
    let tls =
        json!({ "clients": "Required", "certificateLifetime": "30h", "authorityLifetime": "60h" });
    Fixture::new(json!({ "tls": tls }))
}

/// Returns the certificate in the user's Secret afterwards.
fn advance(fixture: &mut Fixture, seconds: i64) -> String {
    fixture.now += seconds;
    fixture.settle();
    fixture.text("app", "tls.crt")
}

fn rotate(fixture: &mut Fixture) -> String {
    fixture.users[0].spec.rotation += 1;
    advance(fixture, 0)
}

fn logs_in(fixture: &Fixture, pem: &str) -> bool {
    let mut users = Users::default();
    fixture.directory.validate().unwrap();
    users.replace(fixture.directory.clone());
    let generation = Certificate::parse(pem).unwrap().generation;
    let certificate = ClientCertificate { subject: Profile::subject_of("app"), generation };
    let authenticator = Authenticator::new(Policy::default());
    authenticator.connect(Ipv4Addr::LOCALHOST.into(), Some(&certificate), &users).is_ok()
}

#[test]
fn rotated_certificate_stops_after_the_overlap_and_is_never_revived() {
    let mut fixture = create_fixture();
    let leaked = add_certificate_user(&mut fixture);
    let current = rotate(&mut fixture);
    advance(&mut fixture, HOUR - 1);
    assert!(logs_in(&fixture, &leaked) && logs_in(&fixture, &current));
    advance(&mut fixture, 1);
    assert!(!logs_in(&fixture, &leaked) && logs_in(&fixture, &current));

    fixture.users[0].spec.password_overlap = "24h".into();
    fixture.users[0].spec.rotation = 0;
    fixture.settle();
    assert!(!logs_in(&fixture, &leaked));

    fixture.users.clear();
    fixture.objects.retain(|object| (object.kind, object.name()) != (Kind::Secret, "app"));
    fixture.settle();
    assert!(!logs_in(&fixture, &leaked));
    let recreated = add_certificate_user(&mut fixture);
    assert_eq!(
        [&leaked, &current, &recreated].map(|it| logs_in(&fixture, it)),
        [false, false, true]
    );
}

#[test]
fn renewal_and_ca_rotation_leave_the_directory_unchanged() {
    let mut fixture = create_fixture();
    let first = add_certificate_user(&mut fixture);
    let directory = fixture.directory.clone();
    let renewed = (0..60).map(|_| advance(&mut fixture, HOUR)).collect::<Vec<_>>().pop().unwrap();
    let get_issuer = |pem: &str| Certificate::parse(pem).unwrap().issuer;
    assert_ne!(get_issuer(&renewed), get_issuer(&first));
    assert!(fixture.directory == directory && logs_in(&fixture, &renewed));
}

#[test]
fn certificate_of_release_0_1_0_keeps_the_revision_and_works_until_rotated() {
    let mut fixture = create_fixture();
    add_certificate_user(&mut fixture);
    let authorities = fixture.with_blueprint(|it, _| it.authorities.clone()).unwrap().unwrap();
    let released =
        authorities.clients.issue(&Profile::user("app", 30 * HOUR), fixture.now).unwrap();
    fixture.edit_secret("app", "tls.crt", &released.chain);
    fixture.edit_secret("app", "tls.key", &released.key);
    assert_eq!(advance(&mut fixture, 0), released.chain);
    assert_ne!(advance(&mut fixture, 21 * HOUR), released.chain);
    assert_eq!(fixture.directory.users[0].subjects, ["CN=app,O=zabra.dev"]);

    rotate(&mut fixture);
    assert!(logs_in(&fixture, &released.chain));
    advance(&mut fixture, HOUR);
    assert!(!logs_in(&fixture, &released.chain));
}
