//! Whether the first member's claim has its data, may be given it, or must make way for another.

use kube::ResourceExt;
use kube::api::DynamicObject;

use crate::Error;
use crate::cluster::parse;
use crate::names::annotation;
use crate::observe::facts;
use crate::plan::{Goal, misfit};

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It has its data, or has been a founder's. The rest is for the planner.
    Done,
    Fill,
    Recreate,
}

/// `job` is the name of the present attempt's Job, if that exists.
pub fn judge(
    goal: &Goal,
    object: &DynamicObject,
    seed: &str,
    job: Option<&str>,
) -> Result<Verdict, Error> {
    let claim = facts::claim(&parse(object)?);
    let note = |key| object.annotations().get(key).map(String::as_str);
    let was_founder = note(annotation::GRANT).or(note(annotation::ENSEMBLE_ID)).is_some();
    let fits = misfit(goal, &claim).is_none() && claim.requested_bytes == goal.storage_bytes;
    Ok(match note(annotation::SEED_JOB) {
        _ if claim.is_deleting => Verdict::Recreate,
        _ if was_founder || note(annotation::SEEDED) == Some(seed) => Verdict::Done,
        Some(made_for) if fits && Some(made_for) == job => Verdict::Fill,
        // One that was not made for a seed may hold anything.
        None if fits || claim.is_bound => Verdict::Fill,
        _ => Verdict::Recreate,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::names::Names;

    #[test]
    fn a_seed_claim_is_kept_once_filled_and_otherwise_follows_the_spec() {
        use annotation::{GRANT, SEED_JOB, SEEDED};
        let goal = Goal {
            names: Names {
                ensemble: "zoo".into(),
                namespace: "a".into(),
                cluster_domain: "b".into(),
            },
            voters: 3,
            observers: 0,
            revision: String::new(),
            client_port: 2181,
            storage_bytes: 2 << 30,
            storage_class: Some("fast".into()),
            retains_claims: true,
            pinned_version: None,
            restart_pause: 0,
            replace_after: None,
            paused: false,
            recovery: None,
            needs_seed: true,
        };
        for (notes, size, class, job, expected) in [
            (json!({ SEED_JOB: "job" }), "2Gi", "fast", Some("job"), Verdict::Fill),
            (json!({ SEED_JOB: "job" }), "1Gi", "fast", Some("job"), Verdict::Recreate),
            (json!({ SEED_JOB: "job" }), "2Gi", "typo", Some("job"), Verdict::Recreate),
            (json!({ SEED_JOB: "job" }), "2Gi", "fast", None, Verdict::Recreate),
            (json!({ SEED_JOB: "old" }), "2Gi", "fast", Some("job"), Verdict::Recreate),
            (json!({ SEED_JOB: "old", SEEDED: "seed" }), "2Gi", "fast", None, Verdict::Done),
            (json!({ SEED_JOB: "old", SEEDED: "other" }), "2Gi", "fast", None, Verdict::Recreate),
            (json!({ SEED_JOB: "old", GRANT: "" }), "1Gi", "fast", None, Verdict::Done),
            (json!({}), "1Gi", "typo", None, Verdict::Fill),
        ] {
            let claim = json!({
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": { "annotations": notes },
                "spec": { "storageClassName": class, "resources": { "requests": { "storage": size } } },
                "status": { "phase": "Bound" },
            });
            let verdict = judge(&goal, &serde_json::from_value(claim).unwrap(), "seed", job);
            assert_eq!(verdict.unwrap(), expected, "{notes} {size} {class} {job:?}");
        }
    }
}
