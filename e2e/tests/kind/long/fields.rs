//! Fields of an ensemble that are set, changed and unset.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::ensure;
use serde_json::{Value, json};
use zabra_e2e::kind::{Ensemble, Namespace, TAG, Witness, Workload, each, eventually};

#[test]
fn settings_and_the_pod_follow_the_spec() {
    let namespace = Namespace::new("fields");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1}));
    let workload = Workload::on(&ensemble);
    let witness = &workload.witness;
    let read = |object: &str, pointer: &str| {
        namespace.get(object).ok().and_then(|it| it.pointer(pointer).cloned()).unwrap_or_default()
    };

    let (default_image, next_image) = (format!("zabra:{TAG}"), format!("zabra:{TAG}-next"));
    for number in [Some(200), Some(300), None] {
        let image = number.map(|n| if n == 200 { &default_image } else { &next_image });
        let (value, memory) = (number.map(|n| n.to_string()), number.map(|n| format!("{n}Mi")));
        let set = |fields: Value| number.map(|_| fields);
        ensemble.change(json!({
            "image": image,
            "config": set(json!({"maxClientCnxns": value})),
            "resources": set(json!({"limits": {"memory": memory}})),
            "commonLabels": set(json!({"team": value})),
            "podTemplate": set(json!({"metadata": {"annotations": {"note": value}}})),
            "service": set(json!({"type": "NodePort", "allowAnonymous": true, "annotations": {"note": value}})),
        }));
        assert_eq!(&ensemble.settle()[&1].image, image.unwrap_or(&default_image));

        let conf = eventually("it answers", || witness.word(&ensemble.target(), "conf"));
        assert!(conf.contains(&format!("maxClientCnxns={}\n", number.unwrap_or(2000))), "{conf}");
        let limit = eventually("it has metrics", || ensemble.metric(1, "zabra_memory_limit_bytes"));
        assert_eq!(limit, f64::from(number.unwrap_or(512) << 20));
        for object in ["pod/zoo-1-0", "pvc/zoo-1-data", "service/zoo-1", "secret/zoo-ca"] {
            assert_eq!(read(object, "/metadata/labels/team"), json!(value), "{object}");
        }
        for object in ["pod/zoo-1-0", "service/zoo"] {
            assert_eq!(read(object, "/metadata/annotations/note"), json!(value), "{object}");
        }
        assert_eq!(read("service/zoo", "/spec/type"), number.map_or("ClusterIP", |_| "NodePort"));
    }

    // The defaults are those that real applications need.
    let answer = |word| eventually("it answers", || witness.word(&ensemble.target(), word));
    assert_eq!(["ruok", "isro"].map(answer), ["imok", "rw"]);
    for (word, line) in
        [("srvr", "Mode: "), ("mntr", "zk_server_state"), ("conf", "maxSessionTimeout=600000\n")]
    {
        assert!(answer(word).contains(line), "{word}");
    }
    workload.assert_undisturbed(&ensemble);
}

#[test]
fn the_network_policy_and_lifetimes_follow_the_spec_without_a_restart() {
    let namespace = Namespace::new("live-fields");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1}));
    let workload = Workload::on(&ensemble);
    let mut authorities = namespace.secret("zoo-ca");

    for hours in [Some(200), Some(300), None] {
        let lifetime = hours.map(|hours| format!("{hours}h"));
        let listed = hours.map(|hours| [format!("team-{hours}")]);
        ensemble.change(json!({
            "tls": {"certificateLifetime": lifetime, "authorityLifetime": lifetime},
            "networkPolicy": {"clientNamespaces": listed, "metricsNamespaces": listed},
        }));
        ensemble.settle();

        eventually("the member uses a certificate of that lifetime", || {
            let series = r#"zabra_certificate_expiry_timestamp_seconds{port="peer"}"#;
            let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64();
            let hours_left = (ensemble.metric(1, series)? - now) / 3600.0;
            ensure!(hours_left.round() == f64::from(hours.unwrap_or(8760)), "{hours_left}");
            Ok(())
        });
        let renewed = namespace.secret("zoo-ca");
        assert!(renewed != authorities, "the successors are as they were");
        assert_eq!(renewed.contains_key("peers-next.pem"), hours.is_some());
        authorities = renewed;

        let policy = namespace.get("networkpolicy/zoo").expect("it exists");
        let admitted = |rule: usize| -> Vec<_> {
            let selector = &policy["spec"]["ingress"][rule]["from"][0]["namespaceSelector"];
            let names = each(&selector["matchExpressions"][0]["values"]).flat_map(Value::as_str);
            names.filter(|name| *name != namespace.name).collect()
        };
        let expected = match &listed {
            Some([team]) => [vec![&**team], vec![&**team]],
            None => [vec![], vec!["monitoring"]],
        };
        assert_eq!([admitted(0), admitted(2)], expected);
    }

    for enabled in [Some(false), None] {
        ensemble.change(json!({"networkPolicy": {"enabled": enabled}}));
        ensemble.settle();
        assert_eq!(namespace.get("networkpolicy/zoo").is_ok(), enabled.is_none());
    }
    assert_eq!(workload.assert_undisturbed(&ensemble).disconnections, 0);
}

#[test]
fn the_published_port_follows_the_tls_mode() {
    let namespace = Namespace::new("tls-modes");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1}));
    let witness = Witness::new(&namespace);

    for (mode, port) in [(Some("Required"), 2281), (Some("Optional"), 2181), (None, 2181)] {
        ensemble.change(json!({"tls": {"clients": mode}}));
        ensemble.settle();
        let published = namespace.get("configmap/zoo").expect("it exists");
        let mut target = ensemble.target();
        target.authorities = mode.and(published["data"]["ca.crt"].as_str()).map(str::to_owned);
        let config = eventually("it serves", || witness.get(&target, "/zookeeper/config"));
        let host = target.connect_string.strip_suffix(&format!(":{port}")).expect("it is the port");
        let listed = format!("server.1={host}:2888:3888:participant;0.0.0.0:{port}\n");
        assert!(config.starts_with(&listed), "{config}");
    }
}
