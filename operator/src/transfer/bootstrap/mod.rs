//! Putting existing data on the first member's claim, before any member runs.
//!
//! The other founders copy the data from the first, and the planner founds nothing until one of
//! them shows it.

mod apache;
mod claim;
mod origin;

use std::ops::ControlFlow::{self, Break, Continue};

use kube::ResourceExt;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use serde_json::json;
use zabra_admin::{MemberId, Role};

use self::claim::{Verdict, judge};
pub use self::origin::Origin;
use self::origin::{compute_seed_id, compute_source_id};
use super::Outcome;
use super::job::{Access, Job};
use crate::api::Bootstrap;
use crate::cluster::{Cluster, Kind, Source, labelled};
use crate::names::{annotation, label};
use crate::plan::{NewClaim, Reason, Step, View};
use crate::render::{Blueprint, Manifest, owner_reference};
use crate::{Error, revision_of};

const FIRST_MEMBER: MemberId = 1;
const TARGET_DIRECTORY: &str = "/data";
const COPYING: &str = "copying the data to the first member";
const STARTING_OVER: &str = "starting over with a new claim for the first member";

pub struct Seeding<'a> {
    cluster: &'a Cluster,
    blueprint: &'a Blueprint<'a>,
    bootstrap: &'a Bootstrap,
    /// Starts the names of the Jobs, so that a corrected spec gets new ones.
    prefix: String,
    /// Names the data that is wanted, whichever image copies it.
    seed: String,
}

impl<'a> Seeding<'a> {
    /// `None` if there is no bootstrap, or the time for one has passed.
    pub fn due(cluster: &'a Cluster, blueprint: &'a Blueprint<'a>, view: &View) -> Option<Self> {
        let bootstrap = blueprint.spec.bootstrap.as_ref()?;
        let has_members = view.seats.iter().any(|seat| seat.workload.is_some());
        let revision =
            revision_of(&json!([bootstrap, blueprint.revision, blueprint.ensemble.uid()]));
        let prefix = format!("{}-{}", blueprint.names.ensemble, &revision[..6]);
        let seed = compute_seed_id(bootstrap, blueprint.ensemble);
        let is_due = view.id.is_none() && !view.is_clearing && !has_members && !view.goal.paused;
        is_due.then_some(Self { cluster, blueprint, bootstrap, prefix, seed })
    }

    /// Starts whatever can start, and says what it waits for. `None` once the data is in place.
    pub async fn advance(&self) -> Result<Option<Step>, Error> {
        let name = format!("{}-bootstrap", self.prefix);
        let mut wanted =
            self.blueprint.claim(&NewClaim { id: FIRST_MEMBER, role: Role::Voter, mark: None });
        wanted.annotate(annotation::SEED_JOB, &name);
        let claims = self.cluster.api(wanted.kind, wanted.namespace());
        let claim = claims.get_opt(wanted.name()).await?;
        let outcome = Outcome::of(self.cluster, self.blueprint.namespace(), &name).await?;
        if let Some(claim) = &claim {
            if !wanted.may_replace(claim) {
                let message = format!("claim {} exists, and is not this ensemble's", wanted.name());
                return Ok(Some(failed(message)));
            }
            let job = (outcome != Outcome::Absent).then_some(&*name);
            match judge(&self.blueprint.goal(), claim, &self.seed, job)? {
                Verdict::Done => return Ok(None),
                Verdict::Recreate => return self.discard(claim, &name).await.map(Some),
                Verdict::Fill => {}
            }
        }

        if let Some(apache) = &self.bootstrap.apache
            && let Some(step) = self.yield_to(apache).await?
        {
            return Ok(Some(step));
        }

        let step = match (outcome, claim) {
            (Outcome::Succeeded(_), Some(claim)) => {
                // The Job is soon deleted, and another image would give it another name.
                let notes = json!({
                    annotation::SEEDED: self.seed,
                    annotation::BOOTSTRAP_SOURCE: compute_source_id(self.bootstrap),
                });
                let patch = json!({ "metadata": { "uid": claim.uid(), "annotations": notes } });
                claims.patch(wanted.name(), &PatchParams::default(), &Patch::Merge(patch)).await?;
                return Ok(None);
            }
            (Outcome::Succeeded(_) | Outcome::Failed(_), None) => {
                self.delete_jobs(|job| job == name).await?;
                waiting(STARTING_OVER)
            }
            (Outcome::Running(_), None) => {
                self.cluster.create(wanted.kind, &wanted.object).await?;
                waiting(COPYING)
            }
            (Outcome::Running(None), _) => waiting(COPYING),
            (Outcome::Running(Some(trouble)), _) => waiting(format!("Job {name}: {trouble}")),
            (Outcome::Failed(error), _) => failed(format!("Job {name}: {error}")),
            (Outcome::Absent, _) => {
                // One that is still pending could otherwise write data that the spec no longer names.
                self.delete_jobs(|job| !job.starts_with(&self.prefix)).await?;
                match self.source().await? {
                    Continue(job) => self.start(job, &name, &wanted).await?,
                    Break(step) => step,
                }
            }
        };
        Ok(Some(step))
    }

    /// The command that reads the data, or the reason that there is none yet.
    async fn source(&self) -> Result<ControlFlow<Step, Job>, Error> {
        Ok(match (&self.bootstrap.backup, &self.bootstrap.apache) {
            (Some(backup), _) => {
                let path = backup.path.as_deref().unwrap_or_default();
                Continue(Job::new("restore").location("from", backup, path, Access::Read))
            }
            (_, Some(apache)) => self.import_from(apache).await?,
            _ => Break(Step::wait(Reason::InvalidSpec, "spec.bootstrap names no source")),
        })
    }

    /// The Job comes first, so a claim that is found without its Job is left from an earlier try.
    async fn start(&self, job: Job, name: &str, claim: &Manifest) -> Result<Step, Error> {
        let job =
            job.option("to", TARGET_DIRECTORY).claim(TARGET_DIRECTORY, claim.name(), Access::Write);
        self.create_job(job, name).await?;
        self.cluster.create(claim.kind, &claim.object).await?;
        Ok(waiting(COPYING))
    }

    /// The Jobs go too, as their pods would keep the claim.
    async fn discard(&self, claim: &DynamicObject, name: &str) -> Result<Step, Error> {
        self.delete_jobs(|job| job == name || !job.starts_with(&self.prefix)).await?;
        if claim.metadata.deletion_timestamp.is_none() {
            let unchanged =
                Preconditions { uid: claim.uid(), resource_version: claim.resource_version() };
            let params = DeleteParams::background().preconditions(unchanged);
            let api = self.cluster.api(Kind::PersistentVolumeClaim, self.blueprint.namespace());
            api.delete(&claim.name_any(), &params).await?;
        }
        Ok(waiting(STARTING_OVER))
    }

    async fn delete_jobs(&self, is_unwanted: impl Fn(&str) -> bool) -> Result<(), Error> {
        let (names, uid) = (self.blueprint.names, self.blueprint.ensemble.uid());
        let ours = labelled(label::JOB_FOR, &names.ensemble);
        let api = self.cluster.api(Kind::Job, &names.namespace);
        for job in self.cluster.list(Source::Live, Kind::Job, Some(&names.namespace), &ours).await?
        {
            let is_own =
                job.owner_references().iter().any(|owner| Some(&owner.uid) == uid.as_ref());
            if is_own && is_unwanted(&job.name_any()) {
                api.delete(&job.name_any(), &DeleteParams::background()).await?;
            }
        }
        Ok(())
    }

    async fn create_job(&self, job: Job, name: &str) -> kube::Result<()> {
        let mut manifest = job.manifest(self.blueprint, name);
        manifest.object.metadata.owner_references = Some(owner_reference(self.blueprint.ensemble));
        self.cluster.create(manifest.kind, &manifest.object).await
    }
}

fn waiting(message: impl Into<String>) -> Step {
    Step::wait(Reason::Bootstrapping, message)
}

fn failed(message: String) -> Step {
    Step::wait(Reason::BootstrapFailed, message)
}
