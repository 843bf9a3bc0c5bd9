//! Backups to a claim and to a real S3-compatible server, and ensembles that are founded on them.

use std::process::Command;

use anyhow::ensure;
use serde_json::{Value, json};
use zabra_e2e::kind::{
    Ensemble, Namespace, Run, Witness, each, eventually, image_for_clients, self_signed, text,
};

fn backup(name: &str, to: &Value) -> Value {
    json!({
        "apiVersion": "zabra.dev/v1alpha1",
        "kind": "ZooBackup",
        "metadata": {"name": name},
        "spec": {"ensemble": "zoo", "to": to},
    })
}

fn create_claim(namespace: &Namespace) {
    namespace.apply(&json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "backups"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }));
}

fn destroy(ensemble: &Ensemble<'_>) {
    ensemble.namespace.delete_with(&["--cascade=foreground"], [&*ensemble.object()]);
    ensemble.namespace.delete(["pvc,secret", "--selector=zabra.dev/ensemble=zoo"]);
}

/// Makes a bucket that only the keys in its Secret open. Returns its location over HTTP, and over
/// HTTPS under a private authority.
fn start_s3(namespace: &Namespace) -> [Value; 2] {
    let domain = format!("{}.pod.cluster.local", namespace.name);
    let (certificate, private_key) = self_signed(&format!("*.{domain}"));
    let (id, key) = ("test-id", "test-key");
    let identity = json!({
        "name": "backups",
        "credentials": [{"accessKey": id, "secretKey": key}],
        "actions": ["Admin", "Read", "List", "Write"],
    });
    let store = |name: &str, mut data: Value| {
        data["AWS_ACCESS_KEY_ID"] = json!(id);
        // As `kubectl create secret --from-file` leaves it.
        data["AWS_SECRET_ACCESS_KEY"] = json!(format!("{key}\n"));
        let metadata = json!({"name": name});
        namespace.apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}),
        );
    };
    let identities = json!({"identities": [identity]}).to_string();
    store("s3", json!({"s3.json": identities, "tls.crt": certificate, "tls.key": private_key}));
    store("s3-tls", json!({"ca.crt": certificate}));
    let server = "server -dir=/tmp -ip=127.0.0.1 -ip.bind=0.0.0.0 -master.volumeSizeLimitMB=64 \
                  -master.telemetry=false -s3 -s3.config=/keys/s3.json \
                  -s3.port.https=8443 -s3.cert.file=/keys/tls.crt -s3.key.file=/keys/tls.key";
    let container = json!({
        "image": image_for_clients("s3"),
        "args": server.split(' ').collect::<Vec<_>>(),
        "readinessProbe": {"tcpSocket": {"port": 8333}, "periodSeconds": 1},
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}, {"name": "keys", "mountPath": "/keys"}],
    });
    let volumes =
        json!([{"name": "tmp", "emptyDir": {}}, {"name": "keys", "secret": {"secretName": "s3"}}]);
    namespace.run_client("s3", container, volumes);
    let mut shell = namespace.kubectl(["exec", "--stdin", "s3", "--", "/weed", "shell"]);
    shell.attempt_with("s3.bucket.create -name backups\n").expect("the bucket is created");
    let address = text(&namespace.get("pod/s3").expect("it exists")["status"]["podIP"]);
    let host = format!("{}.{domain}", address.replace('.', "-"));
    [(format!("http://{host}:8333"), "s3"), (format!("https://{host}:8443"), "s3-tls")].map(
        |(url, secret)| json!({"bucket": {"name": "backups", "endpoint": url, "secretName": secret}}),
    )
}

#[test]
fn an_ensemble_that_is_deleted_with_its_claims_returns_from_a_bucket() {
    let namespace = Namespace::new("bucket");
    let [plain, mut location] = start_s3(&namespace);
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let witness = Witness::new(&namespace);
    eventually("a node is written", || witness.create(&ensemble.target(), "/precious", "kept"));

    namespace.apply(&backup("before", &plain));
    namespace.wait_ready("zoobackup/before");
    let status = namespace.get("zoobackup/before").expect("it exists")["status"].take();
    assert!(status["znodes"] == 5 && text(&status["sha256"]).len() == 64, "{status}");
    destroy(&ensemble);

    location["path"] = json!("no/such.zabra");
    namespace.apply(&Ensemble::manifest(
        "zoo",
        json!({"replicas": 3, "bootstrap": {"backup": location}}),
    ));
    ensemble.wait_until_not("Ready", "cannot read s3://backups/no/such.zabra");
    assert!(ensemble.pods().is_empty());

    ensemble.change(json!({"bootstrap": {"backup": {"path": status["path"]}}}));
    for id in ensemble.settle().into_keys() {
        let read = || witness.get(&ensemble.member(id), "/precious");
        assert_eq!(eventually("the node is back", read), "kept");
    }
}

#[test]
fn a_secret_left_by_an_earlier_job_does_not_fail_a_backup() {
    let namespace = Namespace::new("stale-secret");
    create_claim(&namespace);
    namespace.apply(&backup("again", &json!({"claim": "backups"})));
    let uid = text(&namespace.get("zoobackup/again").expect("it exists")["metadata"]["uid"]);
    let stale = ["--from-literal=admin.pem=expired", "--from-literal=ca.crt=expired"];
    let name = format!("again-{uid:.8}");
    namespace.kubectl(["create", "secret", "generic", &name]).args(stale).run();

    Ensemble::create(&namespace, json!({"replicas": 1}));
    namespace.wait_ready("zoobackup/again");
}

#[test]
fn a_schedule_keeps_its_newest_backups_on_a_claim() {
    let namespace = Namespace::new("schedule");
    create_claim(&namespace);
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1}));
    let witness = Witness::new(&namespace);
    eventually("a node is written", || witness.create(&ensemble.target(), "/precious", "kept"));
    let to = json!({"claim": "backups", "path": "often"});
    ensemble.change(json!({"backup": {"every": "10s", "keep": 1, "to": to}}));

    let paths = || {
        let backups = namespace.get("zoobackups").expect("they can be listed")["items"].take();
        each(&backups).map(|backup| text(&backup["status"]["path"])).collect::<Vec<_>>()
    };
    let first = eventually("a backup is taken", || {
        paths().into_iter().find(|path| !path.is_empty()).ok_or(anyhow::anyhow!("none yet"))
    });
    assert!(first.starts_with("often/zoo."), "{first}");
    eventually("a later one has replaced it", || {
        ensure!(!paths().contains(&first));
        Ok(())
    });
    ensemble.change(json!({"backup": null}));
    let last = eventually("none is under way", || {
        let mut paths = paths();
        ensure!(!paths.contains(&String::new()));
        Ok(paths.pop().expect("the last good one stays"))
    });
    destroy(&ensemble);

    let from = |path: &str| json!({"replicas": 1, "bootstrap": {"backup": {"claim": "backups", "path": path}}});
    namespace.apply(&Ensemble::manifest("zoo", from(&first)));
    ensemble.wait_until_not("Ready", "No such file");
    ensemble.change(from(&last));
    ensemble.settle();
    assert_eq!(
        eventually("the node is back", || witness.get(&ensemble.target(), "/precious")),
        "kept"
    );
}

/// Applies a ZooBackup to the PVC `backups`, waits for it, and returns its `status.path`.
fn take_backup(namespace: &Namespace, name: &str, keep: Option<u32>) -> String {
    let mut manifest = backup(name, &json!({"claim": "backups"}));
    if let Some(keep) = keep {
        manifest["spec"]["keep"] = json!(keep);
    }
    namespace.apply(&manifest);
    let object = format!("zoobackup/{name}");
    namespace.wait_ready(&object);
    text(&namespace.get(&object).expect("it exists")["status"]["path"])
}

/// Waits until the namespace has exactly `count` ZooBackups, all `Ready`, and returns them.
fn wait_for_backups(namespace: &Namespace, count: usize) -> Vec<Value> {
    eventually(&format!("{count} backups are Ready"), || {
        let backups: Vec<_> = each(&namespace.get("zoobackups")?["items"]).cloned().collect();
        let is_ready = |backup: &Value| backup["status"]["conditions"][0]["status"] == "True";
        ensure!(backups.len() == count && backups.iter().all(is_ready), "{backups:?}");
        Ok(backups)
    })
}

fn wait_for_reason(namespace: &Namespace, name: &str, reason: &str) {
    eventually(&format!("ZooBackup {name} is {reason}"), || {
        let status = namespace.get(&format!("zoobackup/{name}"))?["status"].take();
        ensure!(status["conditions"][0]["reason"] == reason, "{status}");
        Ok(())
    });
}

/// One member, with a schedule whose first interval outlasts the test.
fn create_scheduled_ensemble(namespace: &Namespace) -> Ensemble<'_> {
    create_claim(namespace);
    let schedule = json!({"every": "999999h", "keep": 1, "to": {"claim": "backups"}});
    Ensemble::create(namespace, json!({"replicas": 1, "backup": schedule}))
}

fn make_bootstrap(path: &str) -> Value {
    json!({"backup": {"claim": "backups", "path": path}})
}

#[test]
fn backups_recreated_without_status_do_not_run_again() {
    let namespace = Namespace::new("recreated-backups");
    let ensemble = create_scheduled_ensemble(&namespace);
    wait_for_backups(&namespace, 1);
    take_backup(&namespace, "before-upgrade", None);
    // Release 0.1.0 wrote only the status.
    namespace.kubectl(["annotate", "zoobackups", "--all", "zabra.dev/backup-state-"]).run();
    let originals = eventually("the outcomes are saved in annotations", || {
        let backups = wait_for_backups(&namespace, 2);
        let get_state = |it: &Value| text(&it["metadata"]["annotations"]["zabra.dev/backup-state"]);
        ensure!(backups.iter().all(|backup| get_state(backup).contains("Succeeded")));
        Ok(backups)
    });

    // Otherwise the schedule would replace the ZooBackup of the current interval itself.
    ensemble.change(json!({"paused": true}));
    ensemble.wait_until_not("Ready", "Paused");
    namespace.delete_with(&["--cascade=foreground"], ["zoobackups", "--selector=!unused"]);
    let recreate = |original: &Value, metadata: Value| {
        let mut manifest = backup("", &Value::Null);
        (manifest["metadata"], manifest["spec"]) = (metadata, original["spec"].clone());
        let mut create = namespace.kubectl(["create", "--filename=-"]);
        create.attempt_with(&manifest.to_string()).expect("the API server accepts the object");
    };
    for original in &originals {
        let [name, labels, annotations] =
            ["name", "labels", "annotations"].map(|key| &original["metadata"][key]);
        recreate(original, json!({"name": name, "labels": labels, "annotations": annotations}));
    }
    let list_statuses =
        |backups: &[Value]| backups.iter().map(|it| it["status"].clone()).collect::<Vec<_>>();
    assert_eq!(list_statuses(&wait_for_backups(&namespace, 2)), list_statuses(&originals));

    // As from a Velero backup that was made under release 0.1.0.
    let velero_labels = json!({"velero.io/restore-name": "drill"});
    for (name, labels) in
        [("manual", &velero_labels), ("scheduled", &originals[1]["metadata"]["labels"])]
    {
        recreate(&originals[1], json!({"name": name, "labels": labels}));
        wait_for_reason(&namespace, name, "Failed");
    }
    assert_eq!(namespace.get("jobs").expect("they can be listed")["items"], json!([]));
}

#[test]
fn burst_of_backups_keeps_first_of_interval_and_marks_pruned_record() {
    let namespace = Namespace::new("backup-burst");
    create_scheduled_ensemble(&namespace);
    let scheduled = wait_for_backups(&namespace, 1).remove(0);
    take_backup(&namespace, "first", Some(1));
    take_backup(&namespace, "second", Some(1));
    wait_for_reason(&namespace, "first", "Pruned");
    wait_for_reason(&namespace, &text(&scheduled["metadata"]["name"]), "Succeeded");

    let bootstrap = make_bootstrap(&text(&scheduled["status"]["path"]));
    namespace
        .apply(&Ensemble::manifest("restored", json!({"replicas": 1, "bootstrap": bootstrap})));
    Ensemble::named(&namespace, "restored").settle();
}

#[test]
fn backup_job_certificate_names_only_the_backup_role() {
    let namespace = Namespace::new("backup-certificate");
    Ensemble::create(&namespace, json!({"replicas": 1}));
    // The Job waits for its PVC, so its Secret stays.
    namespace.apply(&backup("waiting", &json!({"claim": "backups"})));
    wait_for_reason(&namespace, "waiting", "Running");
    let uid = text(&namespace.get("zoobackup/waiting").expect("it exists")["metadata"]["uid"]);
    let identity = &namespace.secret(&format!("waiting-{uid:.8}"))["admin.pem"];
    let mut openssl = Command::new("openssl");
    let names = openssl.args(["x509", "-noout", "-ext", "subjectAltName"]).attempt_with(identity);
    let names = names.expect("it is a certificate");
    assert!(names.contains(zabra_admin::BACKUP_NAME), "{names}");
    assert!(!names.contains(zabra_admin::ADMIN_NAME), "{names}");

    create_claim(&namespace);
    namespace.wait_ready("zoobackup/waiting");
}

#[test]
fn bootstrap_over_other_data_is_not_ready_and_restored_ensemble_stays_ready() {
    let namespace = Namespace::new("bootstrap-origin");
    create_claim(&namespace);
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1}));
    let witness = Witness::new(&namespace);
    let bootstrap = make_bootstrap(&take_backup(&namespace, "early", None));
    eventually("a node is written", || witness.create(&ensemble.target(), "/late", "kept"));
    let apply = |size: &str| {
        let spec = json!({"replicas": 1, "bootstrap": bootstrap, "storage": {"size": size}});
        namespace.apply(&Ensemble::manifest("zoo", spec));
    };
    let delete_keeping_pvcs =
        || namespace.delete_with(&["--cascade=foreground"], [&*ensemble.object()]);

    ensemble.change(json!({"bootstrap": bootstrap}));
    ensemble.wait_until_not("Ready", "BootstrapIgnored");
    delete_keeping_pvcs();
    namespace.apply(&Ensemble::manifest("zoo", json!({"replicas": 1, "bootstrap": bootstrap})));
    ensemble.wait_until_not("Ready", "BootstrapIgnored");
    assert_eq!(eventually("nothing is lost", || witness.get(&ensemble.target(), "/late")), "kept");

    destroy(&ensemble);
    apply("2Gi");
    ensemble.settle();
    // A smaller size replaces the member, and with it the PVC that was seeded.
    apply("1Gi");
    assert!(!ensemble.settle().contains_key(&1));
    delete_keeping_pvcs();
    apply("1Gi");
    ensemble.settle();
    ensemble.change(json!({"bootstrap": make_bootstrap("other.zabra")}));
    ensemble.wait_until_not("Ready", "bootstrapped from another source");

    // Release 0.1.0 recorded no source.
    delete_keeping_pvcs();
    namespace.kubectl(["annotate", "pvc", "--all", "zabra.dev/bootstrap-source-"]).run();
    apply("1Gi");
    ensemble.settle();
}
