//! The Secrets that hold the authorities and each member's certificates.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;
use zabra_admin::MemberId;

use super::{Blueprint, Manifest};
use crate::Seconds;
use crate::cluster::{Kind, secret_data, secret_text};
use crate::names::{Names, label};
use crate::observe::Snapshot;
use crate::pki::{self, Authorities, Identity, Profile};
use crate::plan::Seat;

/// The files in a member's Secret. All are always there, whatever the member's settings.
pub mod file {
    pub const PEER: &str = "peer.pem";
    pub const PEER_TRUST: &str = "peer-ca.crt";
    pub const CLIENT: &str = "client.pem";
    /// Who vouches for clients.
    pub const CLIENT_TRUST: &str = "client-ca.crt";
    /// Who vouches for the member, to its clients.
    pub const SERVER_TRUST: &str = "ca.crt";
}

pub struct Certificates<'a> {
    /// The authorities as they should now be stored.
    pub renewed: Authorities,
    /// The authorities as they are stored. Only these sign, since a write may yet fail.
    pub stored: Option<&'a Authorities>,
    /// The user's own certificate, or why it cannot be served.
    supplied: Option<Result<Identity, String>>,
    /// What clients should trust.
    server_trust: Option<String>,
    now: Seconds,
}

impl<'a> Certificates<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Result<Self, pki::Error> {
        let (tls, now) = (&snapshot.ensemble.spec.tls, snapshot.observed.now);
        let lifetime = tls.authority_lifetime.seconds();
        let reports = snapshot.observed.members.values().filter_map(|m| m.report.as_ref());
        let loaded: Vec<_> = reports.map(|report| &report.tls).collect();
        let stored = snapshot.authorities.as_ref();
        let renewed = match stored {
            Some(authorities) => authorities.renewed(lifetime, &loaded, now)?,
            None => Authorities::generate(lifetime, now)?,
        };

        let secret = snapshot.tls_secret.as_ref();
        let supplied = tls.secret_name.as_deref().map(|name| {
            read_supplied(secret).map_err(|why| format!("Secret {name} is not served: {why}"))
        });
        let (supplied, theirs) = match supplied {
            Some(Ok((identity, trust))) => (Some(Ok(identity)), trust),
            // While the last good certificate is served in its stead, its authority stays trusted.
            Some(Err(why)) => (Some(Err(why)), held_trust(snapshot).unwrap_or_default()),
            None => (None, Vec::new()),
        };
        let server_trust = stored.map(|stored| {
            let ours = stored.clients.bundle();
            let theirs: String = theirs.into_iter().filter(|pem| !ours.contains(pem)).collect();
            ours + &theirs
        });
        Ok(Self { renewed, stored, supplied, server_trust, now })
    }

    pub fn for_clients(&self) -> Option<&str> {
        self.server_trust.as_deref()
    }

    /// What is wrong with `spec.tls.secretName`.
    pub fn fault(&self) -> Option<&String> {
        self.supplied.as_ref()?.as_ref().err()
    }

    pub(super) fn member_secret(
        &self,
        blueprint: &Blueprint,
        seat: &Seat,
        held: Option<&Secret>,
    ) -> Result<Option<Manifest>, pki::Error> {
        let (Some(authorities), Some(server_trust)) = (self.stored, self.for_clients()) else {
            return Ok(None);
        };
        let names = blueprint.names;
        let held_identity = |file| Identity::from_combined(secret_text(held?, file)?);
        let lifetime = blueprint.spec.tls.certificate_lifetime.seconds();

        let peer = held_identity(file::PEER);
        let profile = Profile::hosts(peer_hosts(names, seat.id, peer.as_ref()), lifetime);
        let peer = authorities.peers.keep_or_issue(peer, &profile, self.now)?;
        let client = match (&self.supplied, held_identity(file::CLIENT)) {
            (Some(Ok(supplied)), _) => supplied.clone(),
            // A Secret that is missing for a moment must not cut the clients off.
            (Some(Err(_)), Some(held)) => held,
            (_, held) => {
                let services = [names.member(seat.id), names.ensemble.clone()];
                let hosts = services.iter().flat_map(|service| names.service_hosts(service));
                let profile = Profile::hosts(hosts.chain(["localhost".to_owned()]), lifetime);
                authorities.clients.keep_or_issue(held, &profile, self.now)?
            }
        };
        // An issuer that others share would sign a user's subject for any of them.
        let client_trust = if blueprint.spec.tls.trust_secret_authority {
            server_trust.to_owned()
        } else {
            authorities.clients.bundle()
        };
        let data = secret_data([
            (file::PEER, peer.combined()),
            (file::PEER_TRUST, authorities.peers.bundle()),
            (file::CLIENT, client.combined()),
            (file::CLIENT_TRUST, client_trust),
            (file::SERVER_TRUST, server_trust.to_owned()),
        ]);
        let name = names.member_secret(seat.id);
        let manifest =
            blueprint.owned(Kind::Secret, &name, Some(seat.key()), json!({ "data": data }));
        Ok(Some(Manifest {
            mounted_by: seat.pod.map(|_| names.pod(seat.id)),
            ..manifest.exclude_from_backup()
        }))
    }
}

impl Blueprint<'_> {
    pub(super) fn authority_secret(&self, authorities: &Authorities) -> Manifest {
        let body = json!({ "data": secret_data(authorities.entries()) });
        self.retain(self.owned(Kind::Secret, &self.names.authority_secret(), None, body))
    }
}

/// Whether `secret` is a member's, with a peer certificate for another namespace's member. A pod
/// that mounts it could authenticate to the original ensemble as that member.
pub fn is_copied_member_secret(names: &Names, secret: &Secret) -> bool {
    let id = secret.labels().get(label::MEMBER).and_then(|id| id.parse().ok());
    let Some(id) = id.filter(|id| secret.name_any() == names.member_secret(*id)) else {
        return false;
    };
    let peer = secret_text(secret, file::PEER).and_then(Identity::from_combined);
    peer.is_some_and(|peer| !peer.leaf.hosts.iter().any(|host| names.is_member_host(id, host)))
}

/// Names under an earlier cluster domain stay, since peers check the one that the membership lists,
/// and it takes a quorum to change that.
fn peer_hosts(names: &Names, id: MemberId, held: Option<&Identity>) -> BTreeSet<String> {
    let earlier = held.iter().flat_map(|identity| identity.leaf.hosts.clone());
    earlier.filter(|host| names.is_member_host(id, host)).chain([names.host(id)]).collect()
}

/// The certificate to serve, and those of its authorities.
fn read_supplied(secret: Option<&Secret>) -> Result<(Identity, Vec<String>), String> {
    let secret = secret.ok_or("it does not exist")?;
    let text = |key| secret_text(secret, key).ok_or_else(|| format!("it has no {key} in PEM"));
    let identity = Identity::parse(text("tls.crt")?, text("tls.key")?);
    let trust = pki::only_certificates(secret_text(secret, "ca.crt").unwrap_or_default());
    Ok((
        identity.map_err(|error| error.to_string())?,
        trust.map_err(|error| format!("in its ca.crt, {error}"))?,
    ))
}

fn held_trust(snapshot: &Snapshot) -> Option<Vec<String>> {
    let Snapshot { names, inventory, observed, .. } = snapshot;
    let mut members = observed.members.keys();
    let secret =
        members.find_map(|id| inventory.secret(&names.namespace, &names.member_secret(*id)))?;
    pki::only_certificates(secret_text(&secret, file::SERVER_TRUST)?).ok()
}
