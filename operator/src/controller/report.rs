//! Publishing statuses, events, log lines and gauges.

use kube::api::{DynamicObject, ObjectMeta, Patch, PatchParams};
use kube::runtime::events::{Event, EventType};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde_json::json;

use super::Context;
use crate::api::ZooEnsembleStatus;
use crate::cluster::{Kind, explain, is_going_away};
use crate::metrics::EnsembleLabels;
use crate::names::OPERATOR;
use crate::plan::Step;
use crate::status::{AVAILABLE, READY, find, is_true};

/// Reports on one ensemble, even if its spec cannot be parsed.
pub struct Report<'a> {
    pub context: &'a Context,
    pub object: &'a DynamicObject,
}

impl Report<'_> {
    pub fn labels(&self) -> EnsembleLabels {
        EnsembleLabels {
            ensemble_namespace: self.object.namespace().unwrap_or_default(),
            ensemble: self.object.name_any(),
        }
    }

    pub fn previous(&self) -> ZooEnsembleStatus {
        serde_json::from_value(self.object.data["status"].clone()).unwrap_or_default()
    }

    pub fn measure(&self, status: &ZooEnsembleStatus) {
        let metrics = &self.context.metrics;
        for (gauges, name) in [(&metrics.ready, READY), (&metrics.available, AVAILABLE)] {
            let holds = find(&status.conditions, name).is_some_and(is_true);
            gauges.get_or_create(&self.labels()).set(holds.into());
        }
    }

    /// Writes the status if it has changed, and says whether the step is news.
    pub async fn publish(&self, status: &ZooEnsembleStatus, step: &Step) -> kube::Result<bool> {
        let previous = self.previous();
        if *status != previous {
            write_status(self.context, Kind::ZooEnsemble, &self.object.metadata, status).await?;
        }
        let told = find(&previous.conditions, READY).map(|ready| &ready.message);
        let Some(ready) = find(&status.conditions, READY).filter(|c| Some(&c.message) != told)
        else {
            return Ok(false);
        };

        let EnsembleLabels { ensemble_namespace: namespace, ensemble } = self.labels();
        tracing::info!(namespace, ensemble, reason = ready.reason, "{}", ready.message);
        let event = Event {
            type_: if step.reason.is_warning() { EventType::Warning } else { EventType::Normal },
            reason: ready.reason.clone(),
            note: Some(ready.message.clone()),
            // The recorder folds events of one reason and action into the first, note and all.
            action: ready.message[..ready.message.floor_char_boundary(128)].to_owned(),
            secondary: None,
        };
        let regarding = self.object.object_ref(&Kind::ZooEnsemble.resource());
        if let Err(error) = self.context.recorder.publish(&event, &regarding).await
            && !is_going_away(&error)
        {
            let error = explain(&error);
            tracing::warn!(namespace, ensemble, %error, "cannot record an event");
        }
        Ok(true)
    }
}

/// The UID keeps a status from landing on a new object of the same name.
pub async fn write_status(
    context: &Context,
    kind: Kind,
    metadata: &ObjectMeta,
    status: &impl Serialize,
) -> kube::Result<()> {
    let name = metadata.name.as_deref().unwrap_or_default();
    let mut object = DynamicObject::new(name, &kind.resource()).data(json!({ "status": status }));
    object.metadata.uid = metadata.uid.clone();
    let api = context.cluster.api_in(kind, metadata.namespace.as_deref());
    api.patch_status(name, &PatchParams::apply(OPERATOR).force(), &Patch::Apply(object)).await?;
    Ok(())
}
