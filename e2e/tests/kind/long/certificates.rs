//! Certificates that renew, expire and identify clients.

use anyhow::{Context, ensure};
use serde_json::json;
use zabra_e2e::kind::{
    Ensemble, Namespace, Target, Witness, Workload, add_user, change_user, eventually, operator,
    self_signed, text, wait_for_refusal,
};

/// The ensemble over TLS, trusting what its ConfigMap says now.
fn over_tls(ensemble: &Ensemble<'_>) -> Target {
    let published = ensemble.namespace.get("configmap/zoo").expect("it exists");
    Target { authorities: Some(text(&published["data"]["ca.crt"])), ..ensemble.service(2281) }
}

#[test]
fn leaves_and_the_authority_renew_without_a_restart() {
    let namespace = Namespace::new("renewal");
    let tls =
        json!({"clients": "Optional", "certificateLifetime": "2m", "authorityLifetime": "4m"});
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3, "tls": tls}));
    let before = ensemble.pods();
    let first = over_tls(&ensemble);
    let workload = Workload::start(&namespace, first.clone());
    let witness = &workload.witness;

    let leaf = || namespace.secret("zoo-1-tls")["peer.pem"].clone();
    let first_leaf = leaf();
    eventually("a leaf is renewed", || (leaf() != first_leaf).then_some(()).context("not yet"));
    eventually("a second authority is published", || {
        ensure!(over_tls(&ensemble).authorities != first.authorities);
        Ok(())
    });
    for id in before.keys() {
        let member = ensemble.member(*id).connect_string;
        eventually(&format!("member {id} serves under the second authority"), || {
            let stale = Target { connect_string: member.clone(), ..first.clone() };
            ensure!(witness.word(&stale, "ruok").is_err(), "the first still vouches for it");
            witness.word(&Target { connect_string: member.clone(), ..over_tls(&ensemble) }, "ruok")
        });
    }

    assert_eq!(ensemble.settle(), before);
    workload.wait_for_writes();
    let report = workload.report();
    assert_eq!((report.disconnections, report.ephemeral_lost), (0, false));
    workload.redirect(over_tls(&ensemble)).assert_undisturbed(&ensemble);
}

#[test]
fn an_ensemble_whose_certificates_all_expired_recovers() {
    let namespace = Namespace::exclusive("expired");
    let tls =
        json!({"clients": "Optional", "certificateLifetime": "1m", "authorityLifetime": "2m"});
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3, "tls": tls}));
    let workload = Workload::on(&ensemble);

    let stopped = operator::stop();
    let target = over_tls(&ensemble);
    wait_for_refusal("an expired certificate", "expired", || {
        workload.witness.word(&target, "ruok")
    });
    // Open connections outlast their certificates, so make the members open new ones.
    namespace.delete(["pods", "--selector=zabra.dev/ensemble"]);

    drop(stopped);
    ensemble.settle();
    workload.assert_no_write_lost(&ensemble);
}

#[test]
fn a_user_logs_in_with_its_certificate_while_the_ensemble_checks_them() {
    let namespace = Namespace::new("client-certificates");
    let tls = json!({"clients": "Required", "clientCertificates": "Required"});
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1, "tls": tls}));
    let spec = json!({"authentication": "Certificate", "paths": [{"path": "/app"}]});
    let user = add_user(&namespace, &ensemble, "app", spec);
    let witness = Witness::new(&namespace);

    assert_eq!(user.login, None);
    eventually("the user writes", || witness.create(&user, "/node", "data"));
    let nameless = Target { identity: None, ..user.clone() };
    wait_for_refusal("a client without one", "CertificateRequired", || {
        witness.get(&nameless, "/node")
    });

    ensemble.change(json!({"tls": {"clientCertificates": "Ignored"}}));
    ensemble.settle();
    wait_for_refusal("the certificate", "permission denied", || witness.get(&user, "/node"));

    ensemble.change(json!({"tls": {"clientCertificates": null}}));
    ensemble.settle();
    eventually("the user reads", || witness.get(&user, "/node"));

    let by_password = change_user(&namespace, "app", json!({"authentication": null}));
    assert_eq!(by_password.identity, None);
    eventually("the user reads without a certificate", || witness.get(&by_password, "/node"));
    wait_for_refusal("the certificate", "cannot connect", || witness.get(&user, "/node"));
}

#[test]
fn rotated_certificate_stops_after_the_overlap_and_recreating_the_user_does_not_revive_it() {
    let namespace = Namespace::new("revocation");
    let ensemble =
        Ensemble::create(&namespace, json!({"replicas": 1, "tls": {"clients": "Required"}}));
    let spec = json!({"authentication": "Certificate", "paths": [{"path": "/app"}]});
    let leaked = add_user(&namespace, &ensemble, "app", spec.clone());
    let session = Workload::start(&namespace, leaked.clone());
    let logs_in = |who: &Target| eventually("it logs in", || session.witness.create(who, "/a", ""));
    let is_refused = |who: &Target| {
        wait_for_refusal("the certificate", "cannot connect", || session.witness.get(who, "/a"));
    };

    let rotated = change_user(&namespace, "app", json!({"rotation": 1}));
    logs_in(&rotated);
    logs_in(&leaked);
    assert_eq!(session.report().disconnections, 0);
    change_user(&namespace, "app", json!({"passwordOverlap": "0s"}));
    is_refused(&leaked);
    logs_in(&rotated);
    eventually("its open connection is closed", || {
        ensure!(session.report().disconnections > 0);
        Ok(())
    });

    namespace.delete_with(&["--cascade=foreground"], ["zoouser/app"]);
    logs_in(&add_user(&namespace, &ensemble, "app", spec));
    is_refused(&leaked);
    is_refused(&rotated);
}

#[test]
fn a_subject_logs_in_while_it_is_listed_and_its_authority_is_trusted() {
    let namespace = Namespace::new("subjects");
    let (certificate, key) = store_self_signed(&namespace);
    let tls = json!({"clients": "Required", "secretName": "mine"});
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1, "tls": tls}));
    let spec = json!({"subjects": ["CN=zoo"], "paths": [{"path": "/app"}]});
    let by_password = add_user(&namespace, &ensemble, "app", spec);
    let workload = Workload::start(&namespace, by_password.clone());
    let witness = &workload.witness;
    eventually("a node is written", || witness.create(&by_password, "/node", ""));
    let identity = Some(format!("{certificate}{key}"));
    let by_subject = Target { identity, login: None, ..by_password.clone() };
    let read = || witness.get(&by_subject, "/node");

    wait_for_refusal("a stranger's certificate", "cannot connect", read);
    ensemble.change(json!({"tls": {"trustSecretAuthority": true}}));
    eventually("the subject logs in", read);

    for subjects in [json!(["CN=other"]), json!(null)] {
        change_user(&namespace, "app", json!({"subjects": subjects}));
        wait_for_refusal("a subject that is not listed", "permission denied", read);
        change_user(&namespace, "app", json!({"subjects": ["CN=zoo"]}));
        eventually("the subject logs in", read);
    }

    ensemble.change(json!({"tls": {"trustSecretAuthority": null}}));
    wait_for_refusal("a stranger's certificate", "cannot connect", read);

    ensemble.change(json!({"tls": {"secretName": null}}));
    let trusting_mine = Target { authorities: Some(certificate), ..by_password };
    wait_for_refusal("the operator's certificate", "UnknownIssuer", || {
        witness.get(&trusting_mine, "/node")
    });
    assert_eq!(workload.assert_undisturbed(&ensemble).disconnections, 0);
}

#[test]
fn a_certificate_from_the_users_secret_is_served_and_replaced_without_a_restart() {
    let namespace = Namespace::new("own-certificate");
    let (first, _) = store_self_signed(&namespace);
    let tls = json!({"clients": "Required", "secretName": "mine"});
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3, "tls": tls}));
    let before = ensemble.pods();
    let trusting = |authority| Target { authorities: Some(authority), ..ensemble.target() };
    let workload = Workload::start(&namespace, trusting(first));

    let second = trusting(store_self_signed(&namespace).0);
    let report = workload.redirect(second).assert_undisturbed(&ensemble);
    assert_eq!(report.disconnections, 0);
    assert_eq!(ensemble.pods(), before);
}

/// Writes a new certificate to the Secret `mine` as cert-manager would, and returns it and its key.
fn store_self_signed(namespace: &Namespace) -> (String, String) {
    let (certificate, key) = self_signed(&format!("*.{}.svc.cluster.local", namespace.name));
    namespace.apply(&json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "mine"},
        "type": "kubernetes.io/tls",
        "stringData": {"tls.crt": certificate, "tls.key": key, "ca.crt": certificate},
    }));
    (certificate, key)
}
