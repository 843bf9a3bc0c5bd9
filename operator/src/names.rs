//! The names, labels and ports of what the operator creates. Running ensembles depend on every
//! one of them, so none may change between releases.

use zabra_admin::{Address, ClientAddress, MemberId, Role};

/// The field manager, the Lease, and the `app.kubernetes.io/name` of the operator's pods.
pub const OPERATOR: &str = "zabra-operator";
pub const CONTAINER: &str = "zabra";

pub mod port {
    pub const CLIENT: u16 = 2181;
    pub const SECURE_CLIENT: u16 = 2281;
    pub const PEER: u16 = 2888;
    /// Only ever printed in `/zookeeper/config`.
    pub const ELECTION: u16 = 3888;
    pub const HTTP: u16 = 8080;
}

pub mod label {
    pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
    pub const ENSEMBLE: &str = "zabra.dev/ensemble";
    pub const MEMBER: &str = "zabra.dev/member";
    pub const ROLE: &str = "zabra.dev/role";
    pub const USER: &str = "zabra.dev/user";
    /// On objects that name the ensemble's namespace, and that the operator can render again.
    pub const EXCLUDE_FROM_BACKUP: &str = "velero.io/exclude-from-backup";
    /// On Jobs and their pods: the ensemble that they back up or bootstrap.
    pub const JOB_FOR: &str = "zabra.dev/job-for";
    /// On ZooBackups: the id of the ensemble whose schedule called for them.
    pub const SCHEDULED_FOR: &str = "zabra.dev/scheduled-for";
}

pub mod annotation {
    /// On StatefulSets and pods: names the parts of the spec that take a restart.
    pub const REVISION: &str = "zabra.dev/revision";
    /// On StatefulSets and PVCs: the image, if it was the operator's choice.
    pub const DEFAULT_IMAGE: &str = "zabra.dev/default-image";
    /// On pods: changed to make the kubelet refresh the mounted certificates at once.
    pub const CERTIFICATES: &str = "zabra.dev/certificates";
    /// On claims: the disks that may found the ensemble, as `id=disk,...`.
    pub const GRANT: &str = "zabra.dev/founders";
    /// On claims: the ensemble that this member has been a part of.
    pub const ENSEMBLE_ID: &str = "zabra.dev/ensemble-id";
    /// On claims: when the operator last asked the leader to admit this member.
    pub const JOINED_AT: &str = "zabra.dev/joined-at";
    /// On claims: the storage class was named in the spec, and was not the cluster's default.
    pub const CHOSEN_CLASS: &str = "zabra.dev/chosen-class";
    /// On claims: the size in bytes to which its class would not grow the claim.
    pub const REFUSED_SIZE: &str = "zabra.dev/refused-size";
    /// On PVCs and StatefulSets: the UID of the PVC. A restored PVC has another UID.
    pub const PVC_UID: &str = "zabra.dev/pvc-uid";
    /// On PVCs: it was restored, and the ensemble has since accepted its data.
    pub const RESTORED: &str = "zabra.dev/restored";
    /// On PVCs: its member has been removed, and the operator neither mounts nor deletes it.
    pub const RETAINED: &str = "zabra.dev/retained";
    /// On the PVC from which a copy becomes independent: the id of the original ensemble.
    pub const SURVIVOR_OF: &str = "zabra.dev/survivor-of";
    /// On a claim that was created for `spec.bootstrap`: the Job that was to fill it.
    pub const SEED_JOB: &str = "zabra.dev/seed-job";
    /// On claims: names the `spec.bootstrap` whose data it was given.
    pub const SEEDED: &str = "zabra.dev/seeded";
    /// On PVCs: identifies the source from which the ensemble was bootstrapped.
    pub const BOOTSTRAP_SOURCE: &str = "zabra.dev/bootstrap-source";
    /// On ZooBackups: the state that must survive a re-creation without `status`, as JSON.
    pub const BACKUP_STATE: &str = "zabra.dev/backup-state";
    /// On users' Secrets: the `spec.rotation` for which the credential was made.
    pub const ROTATION: &str = "zabra.dev/rotation";
    /// On users' Secrets: when the credential was last rotated.
    pub const ROTATED_AT: &str = "zabra.dev/rotated-at";
    /// On users' Secrets: the certificate generation that still logs in during the overlap.
    pub const PREVIOUS_GENERATION: &str = "zabra.dev/previous-generation";
    /// On users' Secrets: whether the operator made the password up.
    pub const GENERATED: &str = "zabra.dev/generated";
}

pub fn role_label(role: Role) -> &'static str {
    match role {
        Role::Voter => "voter",
        Role::Observer => "observer",
    }
}

/// The names that belong to one ensemble.
#[derive(Clone, Debug)]
pub struct Names {
    pub ensemble: String,
    pub namespace: String,
    pub cluster_domain: String,
}

impl Names {
    /// A member's StatefulSet, Service and ConfigMap.
    pub fn member(&self, id: MemberId) -> String {
        format!("{}-{id}", self.ensemble)
    }

    pub fn pod(&self, id: MemberId) -> String {
        format!("{}-0", self.member(id))
    }

    /// Not `data-E-N`, which the Apache ensemble that ours replaces may be using.
    pub fn claim(&self, id: MemberId) -> String {
        format!("{}-data", self.member(id))
    }

    pub fn member_secret(&self, id: MemberId) -> String {
        format!("{}-tls", self.member(id))
    }

    pub fn authority_secret(&self) -> String {
        format!("{}-ca", self.ensemble)
    }

    /// Every name by which pods can reach a Service, the full one last.
    pub fn service_hosts(&self, service: &str) -> [String; 4] {
        let Self { namespace, cluster_domain, .. } = self;
        [
            service.to_owned(),
            format!("{service}.{namespace}"),
            format!("{service}.{namespace}.svc"),
            format!("{service}.{namespace}.svc.{cluster_domain}"),
        ]
    }

    pub fn host(&self, id: MemberId) -> String {
        let [.., full] = self.service_hosts(&self.member(id));
        full
    }

    /// Whether `host` is the Service of member `id` in this namespace, under any cluster domain.
    pub fn is_member_host(&self, id: MemberId, host: &str) -> bool {
        let [.., service, _] = self.service_hosts(&self.member(id));
        host.starts_with(&format!("{service}."))
    }

    pub fn address(&self, id: MemberId, client_port: u16) -> Address {
        Address {
            host: self.host(id),
            peer_port: port::PEER,
            election_port: port::ELECTION,
            client: Some(ClientAddress { host: "0.0.0.0".to_owned(), port: client_port }),
        }
    }
}
