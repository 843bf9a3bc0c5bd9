//! Explains the ZooUsers that no ensemble's reconcile looks after.

use std::sync::Arc;

use kube::api::DynamicObject;
use kube::runtime::controller::Action;

use super::report::write_status;
use super::{Context, POLL_AT_REST};
use crate::api::{ZooUser, ZooUserStatus};
use crate::cluster::{Kind, parse};
use crate::{Error, status, users};

pub async fn reconcile(user: Arc<DynamicObject>, context: Arc<Context>) -> Result<Action, Error> {
    let ensembles = context.cluster.cache(Kind::ZooEnsemble);
    ensembles.wait_until_ready().await.ok();
    let has_ensemble = users::ensemble_of(&user).and_then(|key| ensembles.get(&key)).is_some();
    let (reason, message) = match parse::<ZooUser>(&user) {
        Ok(_) if has_ensemble => return Ok(Action::requeue(POLL_AT_REST)),
        Ok(_) => ("NoEnsemble", "spec.ensemble names no ensemble that the operator watches".into()),
        Err(error) => ("InvalidSpec", error.to_string()),
    };
    let previous: ZooUserStatus =
        serde_json::from_value(user.data["status"].clone()).unwrap_or_default();
    let (mut next, generation) = (previous.clone(), user.metadata.generation);
    status::set(&mut next.conditions, generation, status::READY, false, reason, &message);
    if next != previous {
        write_status(&context, Kind::ZooUser, &user.metadata, &next).await?;
    }
    Ok(Action::requeue(POLL_AT_REST))
}
