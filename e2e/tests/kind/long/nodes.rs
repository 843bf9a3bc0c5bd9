//! Faults of the cluster. Volumes here are pinned to their node, so a lost node's member is lost.

use anyhow::{Context, ensure};
use serde_json::json;
use zabra_e2e::kind::{Ensemble, Namespace, Run, Workload, dns, eventually, kubectl};

#[test]
fn a_drain_takes_one_member_which_is_then_replaced() {
    let namespace = Namespace::exclusive("drain");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let workload = Workload::on(&ensemble);
    let (leader, follower, pods) = (ensemble.leader(), ensemble.follower(), ensemble.pods());
    assert_ne!(pods[&leader].node, pods[&follower].node, "members spread over hosts");
    let drain = |id: u64, timeout: &str| {
        let members = "--pod-selector=zabra.dev/ensemble";
        kubectl().args(["drain", &pods[&id].node.0, members, "--timeout", timeout]).attempt()
    };

    let _first = pods[&leader].node.cordon();
    drain(leader, "2m").expect("the budget allows one");
    let second = pods[&follower].node.cordon();
    let refusal = drain(follower, "3s").expect_err("the budget allows no second");
    assert!(refusal.to_string().contains("disruption budget"), "{refusal}");
    drop(second);

    ensemble.change(json!({"replaceAfter": "20s"}));
    assert!(ensemble.settle().values().all(|pod| pod.node != pods[&leader].node));
    workload.assert_undisturbed(&ensemble);
}

#[test]
fn the_member_on_a_dead_node_is_replaced_and_its_pod_is_not_forced() {
    let namespace = Namespace::exclusive("dead-node");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3, "replaceAfter": "30s"}));
    let workload = Workload::on(&ensemble);
    let leader = ensemble.leader();
    let doomed = ensemble.pods()[&leader].clone();

    let frozen = doomed.node.freeze();
    workload.wait_for_writes();
    eventually("three others are the voters", || {
        let (status, hosts) = (ensemble.status(), ensemble.target().connect_string);
        let replaced = status["readyReplicas"] == 3 && !hosts.contains(&format!("zoo-{leader}."));
        ensure!(replaced, "{status}");
        Ok(())
    });
    assert_eq!(ensemble.pods()[&leader].uid, doomed.uid);

    drop(frozen);
    ensemble.settle();
    workload.assert_undisturbed(&ensemble);
}

#[test]
fn a_member_that_starts_without_dns_joins_without_another_restart() {
    let namespace = Namespace::exclusive("no-dns");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 3}));
    let (leader, follower) = (ensemble.leader(), ensemble.follower());
    let workload = Workload::start(&namespace, ensemble.member(leader));

    let outage = dns::stop();
    ensemble.kill(follower);
    let waiting = eventually("the member fails to find its peers", || {
        let pods = ensemble.pods();
        let pod = pods.get(&follower).context("it has no pod")?;
        let log = namespace.kubectl(["logs", &pod.name]).attempt()?;
        ensure!(log.contains("cannot reach member"), "{log}");
        Ok(ensemble.pods())
    });
    workload.wait_for_writes();

    drop(outage);
    assert_eq!(ensemble.settle(), waiting);
    workload.assert_undisturbed(&ensemble);
}
