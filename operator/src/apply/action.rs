//! Carries out the planner's actions.

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Api, EvictParams, PostParams};
use serde_json::{Value, json};
use zabra_admin::{Change, MemberId, Request};

use super::{Error, Writer, delete_params};
use crate::cluster::Kind;
use crate::names::{OPERATOR, annotation};
use crate::observe::facts::format_grant;
use crate::plan::{Action, NewClaim, Seat, View};
use crate::render::Blueprint;

const CLAIM: Kind = Kind::PersistentVolumeClaim;
/// How the API server refuses for a class. Quotas, limits and policies use the same status code.
const CLASS_CANNOT_GROW: &str = "only dynamically provisioned pvc can be resized";

impl Writer<'_> {
    pub async fn perform(
        &self,
        action: &Action,
        blueprint: &Blueprint<'_>,
        view: &View<'_>,
    ) -> Result<(), Error> {
        let names = blueprint.names;
        match action.clone() {
            Action::CreateClaims(claims) => self.create_claims(blueprint, &claims).await,
            Action::ExpandClaim(id) => self.expand_claim(blueprint, id).await,
            Action::Grant(founders) => {
                let notes = json!({ annotation::GRANT: format_grant(&founders) });
                self.annotate_claims(founders.into_keys().collect(), notes).await
            }
            Action::MarkClaims { members, ensemble } => {
                let notes = json!({ annotation::ENSEMBLE_ID: ensemble.to_string(), annotation::GRANT: null });
                self.annotate_claims(members, notes).await
            }
            Action::Found { to, founders } => self.tell(&to, Request::Found(founders)).await,
            Action::Introduce { to, peers } => self.tell(&to, Request::Introduce(peers)).await,
            Action::Join { leader, member, peers, version } => {
                // Changing the claim fails any deletion of it that was planned before this join.
                let notes = json!({ annotation::JOINED_AT: view.now.to_string() });
                self.annotate_claims(vec![member.id], notes).await?;
                self.tell(&[member.id], Request::Introduce(peers)).await?;
                let change =
                    Change { joining: vec![member], leaving: vec![], if_version: Some(version) };
                self.tell(&[leader], Request::Reconfigure(change)).await
            }
            Action::Remove { leader, member, version } => {
                let change =
                    Change { joining: vec![], leaving: vec![member], if_version: Some(version) };
                self.tell(&[leader], Request::Reconfigure(change)).await
            }
            Action::HandOver { leader, successor } => {
                self.tell(&[leader], Request::HandOver(Some(successor))).await
            }
            Action::RecoverAlone { member, disk } => {
                self.tell(&[member], Request::RecoverAlone(disk)).await
            }
            Action::Discard(id) => {
                // The claim goes first, as it is what guards against a join that was not seen.
                self.delete(CLAIM, &names.claim(id)).await?;
                self.delete_workload(id).await
            }
            Action::Retain(id) => {
                let annotations = json!({ annotation::RETAINED: "true" });
                let metadata = json!({ "annotations": annotations, "ownerReferences": null });
                self.patch_restored_claim(blueprint, view, id, metadata).await?;
                self.delete_workload(id).await
            }
            Action::AdoptClaims(members) => {
                for id in members {
                    let uid = self.observed(CLAIM, &names.claim(id))?.uid();
                    let annotations =
                        json!({ annotation::PVC_UID: uid, annotation::RESTORED: "true" });
                    let metadata = json!({ "annotations": annotations });
                    self.patch_restored_claim(blueprint, view, id, metadata).await?;
                }
                Ok(())
            }
            Action::SelectSurvivor { member, original } => {
                // The record comes last: until it is written, this step is planned again.
                let selected = view.seats.iter().filter(|seat| {
                    seat.id != member && seat.claim.is_some_and(|it| it.survivor_of.is_some())
                });
                let cleared = json!({ annotation::SURVIVOR_OF: null });
                self.annotate_claims(selected.map(|seat| seat.id).collect(), cleared).await?;
                self.delete(Kind::Pod, &names.pod(member)).await?;
                let annotations = json!({ annotation::SURVIVOR_OF: original.to_string() });
                self.annotate_claims(vec![member], annotations).await
            }
            Action::ClearSurvivor(id) => {
                self.annotate_claims(vec![id], json!({ annotation::SURVIVOR_OF: null })).await
            }
            Action::Update(id) => {
                for seat in view.roster().filter(|seat| seat.id == id) {
                    self.ensure(&blueprint.settings(view, seat)).await?;
                    self.ensure(&blueprint.stateful_set(view, seat)).await?;
                }
                Ok(())
            }
            Action::Rescale(id) => self.scale_members(&[id], 1).await,
            Action::Stop(members) => self.scale_members(&members, 0).await,
            Action::Evict(id) => self.evict(&names.pod(id)).await,
            Action::DeletePod(id) => self.delete(Kind::Pod, &names.pod(id)).await,
        }
    }

    /// The StatefulSet goes last: for as long as it is left, the step is planned again.
    async fn delete_workload(&self, id: MemberId) -> Result<(), Error> {
        let names = &self.snapshot.names;
        self.delete(Kind::Service, &names.member(id)).await?;
        self.delete(Kind::ConfigMap, &names.member(id)).await?;
        self.delete(Kind::Secret, &names.member_secret(id)).await?;
        self.delete(Kind::StatefulSet, &names.member(id)).await
    }

    async fn scale_members(&self, members: &[MemberId], replicas: i32) -> Result<(), Error> {
        for id in members {
            let patch = json!({ "spec": { "replicas": replicas } });
            self.patch(Kind::StatefulSet, &self.snapshot.names.member(*id), patch).await?;
        }
        Ok(())
    }

    /// Patches the metadata of a PVC that may lack the labels by which it is listed.
    async fn patch_restored_claim(
        &self,
        blueprint: &Blueprint<'_>,
        view: &View<'_>,
        id: MemberId,
        mut metadata: Value,
    ) -> Result<(), Error> {
        let member = view.seats.iter().find(|seat| seat.id == id).map(Seat::key);
        metadata["labels"] = json!(blueprint.identity(member));
        self.patch(CLAIM, &blueprint.names.claim(id), json!({ "metadata": metadata })).await
    }

    async fn tell(&self, members: &[MemberId], request: Request) -> Result<(), Error> {
        try_join_all(members.iter().map(|id| self.call(*id, &request))).await.map(drop)
    }

    async fn create_claims(
        &self,
        blueprint: &Blueprint<'_>,
        claims: &[NewClaim],
    ) -> Result<(), Error> {
        let params = PostParams { field_manager: Some(OPERATOR.into()), ..PostParams::default() };
        for manifest in claims.iter().map(|claim| blueprint.claim(claim)) {
            match self.api(CLAIM).create(&params, &manifest.object).await {
                Ok(_) => {}
                Err(kube::Error::Api(status)) if status.is_already_exists() => {
                    return Err(Error::NotOurs { kind: CLAIM, name: manifest.name().to_owned() });
                }
                Err(error) => return Err(Error::writing(CLAIM, manifest.name())(error)),
            }
        }
        Ok(())
    }

    /// The API server knows whether the class can grow volumes, and forbids the patch if not.
    async fn expand_claim(&self, blueprint: &Blueprint<'_>, id: MemberId) -> Result<(), Error> {
        let size = &blueprint.spec.storage.size;
        let patch = json!({ "spec": { "resources": { "requests": { "storage": size } } } });
        match self.patch(CLAIM, &blueprint.names.claim(id), patch).await {
            Err(Error::Write { source, .. }) if is_class_refusal(&source) => {
                let notes = json!({ annotation::REFUSED_SIZE: size.bytes().to_string() });
                self.annotate_claims(vec![id], notes).await
            }
            outcome => outcome,
        }
    }

    /// One at a time and in order, so that of two operators only one gets past the first.
    async fn annotate_claims(&self, members: Vec<MemberId>, notes: Value) -> Result<(), Error> {
        for id in members {
            let patch = json!({ "metadata": { "annotations": notes } });
            self.patch(CLAIM, &self.snapshot.names.claim(id), patch).await?;
        }
        Ok(())
    }

    async fn evict(&self, pod: &str) -> Result<(), Error> {
        let delete_options = Some(delete_params(self.observed(Kind::Pod, pod)?, false));
        let params = EvictParams { delete_options, ..EvictParams::default() };
        let namespace = &self.snapshot.names.namespace;
        let pods = Api::<Pod>::namespaced(self.cluster.client.clone(), namespace);
        pods.evict(pod, &params).await.map(drop).map_err(Error::writing(Kind::Pod, pod))
    }
}

fn is_class_refusal(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.message.contains(CLASS_CANNOT_GROW))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_by_the_class_calls_for_a_replacement() {
        let refusal = |why: &str| {
            let message = format!("persistentvolumeclaims \"zoo-1-data\" is forbidden: {why}");
            let status = json!({ "code": 403, "reason": "Forbidden", "message": message });
            kube::Error::Api(serde_json::from_value(status).unwrap())
        };
        assert!(is_class_refusal(&refusal(
            "only dynamically provisioned pvc can be resized and the storageclass that \
             provisions the pvc must support resize"
        )));
        assert!(!is_class_refusal(&refusal("exceeded quota: storage")));
    }
}
