//! Choosing which of an Apache ensemble's volumes to import.
//!
//! They may be in different zones, where no one pod could mount them all. So each is checked by a
//! Job of its own, and then the most advanced is imported.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};

use k8s_openapi::api::core::v1::Pod;
use kube::core::{Expression, Selector};
use zabra_admin::{ALLOW_MINORITY_VARIABLE, ImportReport};

use super::{Seeding, failed, waiting};
use crate::Error;
use crate::api::{ApacheEnsemble, ApacheVolume};
use crate::cluster::{Kind, Source, parse};
use crate::names::label;
use crate::plan::Step;
use crate::transfer::Outcome;
use crate::transfer::job::{Access, Job};

const APACHE_DIRECTORY: &str = "/apache";
const APACHE_LOG_DIRECTORY: &str = "/apache-log";

impl Seeding<'_> {
    pub(super) async fn import_from(
        &self,
        apache: &ApacheEnsemble,
    ) -> Result<ControlFlow<Step, Job>, Error> {
        Ok(choose(apache, &self.check(apache).await?).map_continue(|volume| import(apache, volume)))
    }

    /// Says what to wait for if Apache runs. It may have been started again, and so whatever the
    /// Jobs have read is stale.
    pub(super) async fn yield_to(&self, apache: &ApacheEnsemble) -> Result<Option<Step>, Error> {
        let Some(pod) = self.user_of(apache).await? else { return Ok(None) };
        self.delete_jobs(|_| true).await?;
        Ok(Some(waiting(format!("waiting for Apache's pod {pod} to stop"))))
    }

    async fn check(&self, apache: &ApacheEnsemble) -> Result<Vec<Outcome<ImportReport>>, Error> {
        let mut outcomes = Vec::new();
        for (index, volume) in apache.volumes.iter().enumerate() {
            let name = format!("{}-check-{index}", self.prefix);
            let outcome = Outcome::of(self.cluster, self.blueprint.namespace(), &name).await?;
            if outcome == Outcome::Absent {
                let job = import(apache, volume).flag("check").reporting();
                self.create_job(job, &name).await?;
            }
            outcomes.push(outcome.parsed());
        }
        Ok(outcomes)
    }

    /// A pod that may still be writing to one of the volumes.
    async fn user_of(&self, apache: &ApacheEnsemble) -> Result<Option<String>, Error> {
        let claims = apache.volumes.iter().flat_map(|v| [Some(&v.claim), v.log_claim.as_ref()]);
        let claims: Vec<&str> = claims.flatten().map(|claim| &**claim).collect();
        let others = Selector::from(Expression::DoesNotExist(label::JOB_FOR.into()));
        let namespace = Some(self.blueprint.namespace());
        for pod in self.cluster.list(Source::Live, Kind::Pod, namespace, &others).await? {
            let Pod { metadata, spec, status } = parse(&pod)?;
            let phase = status.and_then(|status| status.phase).unwrap_or_default();
            let volumes = spec.and_then(|spec| spec.volumes).unwrap_or_default();
            let mounted = volumes.iter().filter_map(|v| v.persistent_volume_claim.as_ref());
            let mut writable = mounted.filter(|source| source.read_only != Some(true));
            if !["Succeeded", "Failed"].contains(&&*phase)
                && writable.any(|source| claims.contains(&&*source.claim_name))
            {
                return Ok(metadata.name);
            }
        }
        Ok(None)
    }
}

fn import(apache: &ApacheEnsemble, volume: &ApacheVolume) -> Job {
    // Each Job reads one volume, so it is `choose` that requires a majority.
    let mut job = Job::new("import").set_variable(ALLOW_MINORITY_VARIABLE, "true");
    if apache.allow_digest_mismatch == Some(true) {
        job = job.flag("allow-digest-mismatch");
    }
    let job = job.option("from", APACHE_DIRECTORY);
    let job = job.claim(APACHE_DIRECTORY, &volume.claim, Access::Read);
    match &volume.log_claim {
        Some(claim) => job.option("log-dir", APACHE_LOG_DIRECTORY).claim(
            APACHE_LOG_DIRECTORY,
            claim,
            Access::Read,
        ),
        None => job,
    }
}

/// Every acknowledged write is on a majority, so the furthest of any majority has them all.
fn choose<'a>(
    apache: &'a ApacheEnsemble,
    checks: &[Outcome<ImportReport>],
) -> ControlFlow<Step, &'a ApacheVolume> {
    let (mut readable, mut troubles, mut running_count) = (Vec::new(), String::new(), 0);
    let (mut member_ids, mut voter_count) = (BTreeSet::new(), 0);
    for (volume, check) in apache.volumes.iter().zip(checks) {
        let pvc = &*volume.claim;
        match check {
            Outcome::Succeeded(report) => {
                readable.push((report, volume));
                match report.member_id {
                    Some(id) if !member_ids.insert(id) => {
                        troubles += &format!("; claim {pvc}: another volume also has myid {id}");
                    }
                    Some(id) if !report.voter_ids.is_empty() && !report.voter_ids.contains(&id) => {
                        troubles += &format!("; claim {pvc}: myid {id} is not a voter");
                    }
                    _ => voter_count += 1,
                }
            }
            Outcome::Failed(trouble) | Outcome::Running(Some(trouble)) => {
                troubles += &format!("; claim {pvc}: {trouble}");
            }
            Outcome::Absent | Outcome::Running(None) => {}
        }
        running_count += usize::from(matches!(check, Outcome::Absent | Outcome::Running(_)));
    }
    let best = readable.iter().max_by_key(|(report, _)| (report.zxid, !report.has_digest_mismatch));
    let listed_count = best.map_or(0, |(report, _)| report.voter_ids.len());
    if listed_count > apache.voters as usize {
        troubles += &format!("; Apache's /zookeeper/config lists {listed_count} voters");
    }
    let majority = listed_count.max(apache.voters as usize) / 2 + 1;
    let allows_minority = apache.allow_minority == Some(true);
    let required_count = if allows_minority { 1 } else { majority };
    let is_sufficient = voter_count >= majority || allows_minority && running_count == 0;
    // A volume that matches its digest may still turn up.
    let is_awaited = |report: &ImportReport| report.has_digest_mismatch && running_count > 0;
    match best {
        Some((report, volume)) if is_sufficient && !is_awaited(report) => Continue(volume),
        _ if voter_count + running_count < required_count => Break(failed(format!(
            "fewer than {required_count} of Apache's volumes are readable{troubles}. Correct \
             spec.bootstrap.apache.volumes, or see its fields allowMinority and allowDigestMismatch"
        ))),
        _ => Break(waiting(format!("checking Apache's volumes{troubles}"))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use zabra_admin::Zxid;

    use super::*;
    use crate::plan::Reason;

    fn make_report(counter: u32) -> ImportReport {
        // All that release 0.1.0 reports.
        serde_json::from_value(json!({ "zxid": Zxid::new(1, counter), "znodes": 9 })).unwrap()
    }

    fn choose_pvc(
        allow_minority: Option<bool>,
        checks: [Outcome<ImportReport>; 3],
    ) -> ControlFlow<Reason, char> {
        let volumes = ["a", "b", "c"].map(|name| json!({ "claim": name }));
        let apache = json!({ "voters": 3, "volumes": volumes, "allowMinority": allow_minority });
        choose(&serde_json::from_value(apache).unwrap(), &checks)
            .map_continue(|volume| volume.claim.parse().unwrap())
            .map_break(|step| step.reason)
    }

    #[test]
    fn the_furthest_of_a_majority_is_chosen_and_a_minority_never_is() {
        let at = |counter| Outcome::Succeeded(make_report(counter));
        let (damaged, running) = (|| Outcome::Failed("damaged".into()), || Outcome::Running(None));
        let chosen = |checks| choose_pvc(None, checks);
        assert_eq!(chosen([at(3), at(8), running()]), Continue('b'));
        assert_eq!(chosen([at(8), damaged(), at(3)]), Continue('a'));
        assert_eq!(chosen([at(8), damaged(), running()]), Break(Reason::Bootstrapping));
        assert_eq!(chosen([at(8), damaged(), damaged()]), Break(Reason::BootstrapFailed));
    }

    #[test]
    fn allow_minority_accepts_one_volume_after_all_checks_have_ended() {
        let failure = Outcome::Failed("damaged".into());
        let choose = |last| {
            choose_pvc(Some(true), [Outcome::Succeeded(make_report(8)), failure.clone(), last])
        };
        assert_eq!(choose(Outcome::Running(None)), Break(Reason::Bootstrapping));
        assert_eq!(choose(failure.clone()), Continue('a'));
    }

    #[test]
    fn duplicate_member_observer_or_understated_voters_make_no_majority() {
        for (member_ids, voter_count) in [([1, 1], 3), ([1, 4], 3), ([1, 2], 5)] {
            let [first, second] = member_ids.map(|id| {
                let (member_id, voter_ids) = (Some(id), (1..=voter_count).collect());
                Outcome::Succeeded(ImportReport { member_id, voter_ids, ..make_report(8) })
            });
            let chosen = choose_pvc(None, [first, second, Outcome::Failed("damaged".into())]);
            assert_eq!(chosen, Break(Reason::BootstrapFailed), "{member_ids:?} of {voter_count}");
        }
    }

    #[test]
    fn volume_that_matches_its_digest_is_preferred_at_equal_zxid() {
        let mismatch =
            Outcome::Succeeded(ImportReport { has_digest_mismatch: true, ..make_report(8) });
        let choose = |first| choose_pvc(None, [first, mismatch.clone(), mismatch.clone()]);
        assert_eq!(choose(Outcome::Running(None)), Break(Reason::Bootstrapping));
        assert_eq!(choose(Outcome::Succeeded(make_report(8))), Continue('a'));
    }
}
