//! Founding an ensemble and changing its size.

use anyhow::ensure;
use serde_json::json;
use zabra_e2e::kind::{
    Ensemble, Namespace, ROOT, Run, Workload, assert_none_restarted, each, eventually, operator,
    text,
};

#[test]
fn main_job_keeps_every_write_through_scaling_a_crash_and_a_cold_start() {
    let namespace = Namespace::exclusive("main-job");
    namespace.kubectl(["apply", "--filename", &format!("{ROOT}/examples/ensemble.yaml")]).run();
    let ensemble = Ensemble::named(&namespace, "demo");
    let three = ensemble.settle();
    assert_status_describes(&ensemble, 3);
    let identity = ensemble.status()["ensembleId"].take();
    let workload = Workload::on(&ensemble);

    ensemble.scale(5);
    assert_none_restarted(&three, &ensemble.settle());
    assert_status_describes(&ensemble, 5);
    workload.assert_sessions_lasted();

    ensemble.kill(ensemble.leader());
    let five = ensemble.settle();
    workload.assert_sessions_lasted();

    ensemble.scale(3);
    assert_none_restarted(&ensemble.settle(), &five);
    assert_status_describes(&ensemble, 3);
    eventually("the objects of those that left are gone", || {
        ensure!(each(&ensemble.list("statefulsets,pvc")?).count() == 2 * 3);
        Ok(())
    });
    workload.assert_sessions_lasted();

    let stopped = operator::stop();
    namespace.delete(["pods", "--selector=zabra.dev/ensemble=demo"]);
    ensemble.wait_for_pods();
    workload.assert_no_write_lost(&ensemble);

    drop(stopped);
    // A new generation, so that the status is the restarted operator's.
    ensemble.change(json!({"restartPause": "1s"}));
    ensemble.settle();
    assert_eq!(ensemble.status()["ensembleId"], identity);
}

#[test]
fn one_member_grows_to_three_and_back_with_its_data() {
    let namespace = Namespace::new("one-to-three");
    let ensemble = Ensemble::create(&namespace, json!({"replicas": 1}));
    let one = ensemble.pods();
    let workload = Workload::start(&namespace, ensemble.service(2181));

    ensemble.scale(3);
    let three = ensemble.settle();
    assert_none_restarted(&one, &three);
    assert_status_describes(&ensemble, 3);
    workload.assert_undisturbed(&ensemble);

    let workload = Workload::start(&namespace, ensemble.service(2181));
    ensemble.scale(1);
    assert_none_restarted(&ensemble.settle(), &three);
    workload.assert_undisturbed(&ensemble);
}

#[track_caller]
fn assert_status_describes(ensemble: &Ensemble<'_>, voters: usize) {
    eventually(&format!("status describes {voters} voters"), || {
        let status = ensemble.status();
        let with_role = |role| each(&status["members"]).filter(move |m| m["role"] == role);
        ensure!(status["readyReplicas"] == voters, "{status}");
        ensure!(with_role("Leader").map(|m| &m["id"]).eq([&status["leader"]]), "{status}");
        ensure!(with_role("Follower").count() == voters - 1, "{status}");
        ensure!(text(&status["connectString"]).split(',').count() == voters, "{status}");
        Ok(())
    });
}
