//! How a Job has fared, from its own status and the last words of its pods.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerState, Pod};
use kube::ResourceExt;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::cluster::{Cluster, Kind, Source, labelled, parse};

const JOB_UID: &str = "batch.kubernetes.io/controller-uid";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome<T = String> {
    Absent,
    /// With what holds it up, if anything does.
    Running(Option<String>),
    Succeeded(T),
    Failed(String),
}

impl Outcome {
    pub async fn of(cluster: &Cluster, namespace: &str, job: &str) -> Result<Self, Error> {
        let Some(job) = cluster.get(Source::Live, Kind::Job, namespace, job).await? else {
            return Ok(Self::Absent);
        };
        let own = labelled(JOB_UID, &job.uid().unwrap_or_default());
        let pods = cluster.list(Source::Live, Kind::Pod, Some(namespace), &own).await?;
        let mut pods = pods.iter().map(|pod| parse(pod)).collect::<Result<Vec<Pod>, _>>()?;
        pods.sort_by_key(|pod| std::cmp::Reverse(pod.creation_timestamp()));
        Ok(Self::judge(&parse(&job)?, &pods))
    }

    /// The pods come newest first.
    fn judge(job: &Job, pods: &[Pod]) -> Self {
        let ends = || pods.iter().filter_map(|pod| state_of(pod)?.terminated.as_ref());
        if let Some(success) = ends().find(|end| end.exit_code == 0) {
            return Self::Succeeded(success.message.clone().unwrap_or_default());
        }
        let error = ends().find_map(|end| end.message.as_deref().or(end.reason.as_deref()));
        let error = error.map(error_in);
        let conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let mut ended = conditions.filter(|condition| condition.status == "True");
        match ended.find(|condition| ["Failed", "Complete"].contains(&&*condition.type_)) {
            Some(end) if end.type_ == "Complete" => Self::Succeeded(String::new()),
            Some(end) => Self::Failed(error.or(end.message.clone()).unwrap_or_default()),
            None => Self::Running(error.or_else(|| obstacle(pods.first()?))),
        }
    }

    /// Reads the command's `--report`.
    pub fn parsed<T: DeserializeOwned>(self) -> Outcome<T> {
        match self {
            Self::Absent => Outcome::Absent,
            Self::Running(trouble) => Outcome::Running(trouble),
            Self::Failed(error) => Outcome::Failed(error),
            Self::Succeeded(report) => serde_json::from_str(&report).map_or_else(
                |_| Outcome::Failed("the Job ended, and its pod's report is gone".to_owned()),
                Outcome::Succeeded,
            ),
        }
    }
}

/// The command's error, as one line and without the lines of progress before it.
pub fn error_in(log: &str) -> String {
    let after_progress = log.split_once("\nzabra: ").map(|(_, error)| error);
    let error = after_progress.or(log.strip_prefix("zabra: ")).unwrap_or(log);
    error.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn state_of(pod: &Pod) -> Option<&ContainerState> {
    pod.status.as_ref()?.container_statuses.as_ref()?.first()?.state.as_ref()
}

/// Why a pod has not started, such as a missing claim or Secret.
fn obstacle(pod: &Pod) -> Option<String> {
    let waiting = state_of(pod).and_then(|state| state.waiting.as_ref()?.message.clone());
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    waiting.or_else(|| conditions.iter().find(|c| c.type_ == "PodScheduled")?.message.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_whole_error_is_found_with_or_without_progress() {
        for progress in ["", "reading a.zabra: 5 MiB\n"] {
            let log = format!("{progress}zabra: cannot read a.zabra:\n  it is gone\n");
            assert_eq!(error_in(&log), "cannot read a.zabra: it is gone");
        }
    }
}
