//! Joins the watches to the reconcilers.

mod backup;
mod copied_secrets;
mod ensemble;
mod report;
mod retention;
mod schedule;
mod stray_user;
mod work;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use kube::api::DynamicObject;
use kube::runtime::Controller;
use kube::runtime::controller::{Action, Config};
use kube::runtime::events::{Recorder, Reporter};
use kube::runtime::reflector::ObjectRef;
use kube::{Client, ResourceExt};

use crate::apply::Ledger;
use crate::cluster::{Cluster, Kind, is_going_away};
use crate::metrics::{EnsembleLabels, Metrics};
use crate::names::{Names, OPERATOR, label};
use crate::options::Options;
use crate::{Error, users};

/// Members raise no Kubernetes event when the leader changes, so they are polled.
const POLL_AT_REST: Duration = Duration::from_secs(5);
const POLL_WHILE_CHANGING: Duration = Duration::from_millis(500);
const DEBOUNCE: Duration = Duration::from_millis(25);

struct Context {
    cluster: Cluster,
    options: Options,
    metrics: Arc<Metrics>,
    recorder: Recorder,
    ledgers: Mutex<HashMap<EnsembleLabels, Arc<Ledger>>>,
}

impl Context {
    fn names(&self, namespace: &str, ensemble: &str) -> Names {
        Names {
            ensemble: ensemble.to_owned(),
            namespace: namespace.to_owned(),
            cluster_domain: self.options.cluster_domain.clone(),
        }
    }

    fn ledger(&self, ensemble: &EnsembleLabels) -> Arc<Ledger> {
        let mut ledgers = self.ledgers.lock().expect("nothing panics while holding the ledgers");
        ledgers.entry(ensemble.clone()).or_default().clone()
    }

    fn forget(&self, ensemble: &ObjectRef<DynamicObject>) {
        let labels = EnsembleLabels {
            ensemble_namespace: ensemble.namespace.clone().unwrap_or_default(),
            ensemble: ensemble.name.clone(),
        };
        self.ledgers.lock().expect("nothing panics while holding the ledgers").remove(&labels);
        self.metrics.forget(&labels);
    }
}

/// Reconciles until it is dropped.
pub async fn run(client: Client, options: Options, metrics: Arc<Metrics>) {
    let mut cluster = Cluster::new(client.clone(), options.watched_namespace());
    let changes = cluster.watch(Kind::ZooEnsemble);
    let cache = cluster.cache(Kind::ZooEnsemble).clone();
    let mut ensembles = Controller::for_stream_with(changes, cache, Kind::ZooEnsemble.resource())
        .with_config(Config::default().debounce(DEBOUNCE));
    for kind in Kind::PARTS {
        ensembles = ensembles.watches_stream_with(cluster.watch(kind), owner_of, kind.resource());
    }
    let ensembles = ensembles.watches_stream_with(
        cluster.watch(Kind::ZooUser),
        |user| users::ensemble_of(&user),
        Kind::ZooUser.resource(),
    );
    let controller_of = |kind: Kind| {
        Controller::new_with(cluster.api_in(kind, None), Default::default(), kind.resource())
    };
    let [strays, backups, schedules] =
        [Kind::ZooUser, Kind::ZooBackup, Kind::ZooEnsemble].map(controller_of);

    let reporter =
        Reporter { controller: OPERATOR.into(), instance: Some(options.identity.clone()) };
    let recorder = Recorder::new(client, reporter);
    let context =
        Arc::new(Context { cluster, options, metrics, recorder, ledgers: Mutex::default() });
    let ensembles =
        ensembles.run(ensemble::reconcile, retry, context.clone()).for_each(async |outcome| {
            if let Err(kube::runtime::controller::Error::ObjectNotFound(ensemble)) = outcome {
                context.forget(&ensemble);
                copied_secrets::delete_copied_secrets(&context, &ensemble).await;
            }
        });
    let strays = strays.run(stray_user::reconcile, retry, context.clone()).for_each(async |_| ());
    let backups = backups.run(backup::reconcile, retry, context.clone()).for_each(async |_| ());
    let schedules =
        schedules.run(schedule::reconcile, retry, context.clone()).for_each(async |_| ());
    tokio::join!(ensembles, strays, backups, schedules);
}

fn owner_of(part: DynamicObject) -> Option<ObjectRef<DynamicObject>> {
    Some(Kind::ZooEnsemble.reference(&part.namespace()?, part.labels().get(label::ENSEMBLE)?))
}

fn retry(object: Arc<DynamicObject>, error: &Error, context: Arc<Context>) -> Action {
    if matches!(error, Error::Kubernetes(error) if is_going_away(error)) {
        return Action::requeue(POLL_AT_REST);
    }
    tracing::warn!(namespace = object.namespace(), name = object.name_any(), %error, "cannot reconcile");
    context.metrics.reconcile_failures.inc();
    Action::requeue(POLL_AT_REST)
}
