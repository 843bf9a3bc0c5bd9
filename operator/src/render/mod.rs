//! Turns the spec and the roster into the objects that should exist.

mod blueprint;
mod certificates;
mod manifest;
mod member;
mod network;
mod settings;

pub use blueprint::{Blueprint, InvalidSpec, dropped_field};
pub use certificates::{Certificates, is_copied_member_secret};
pub use manifest::{Manifest, owner_reference};

use crate::cluster::Kind;
use crate::observe::Snapshot;
use crate::pki;
use crate::plan::{Seat, View};

/// Objects to write in order. A failure stops its own group, whose later objects would otherwise
/// mount something that is missing or is not ours.
pub type Group = Vec<Manifest>;

pub fn objects(
    blueprint: &Blueprint,
    snapshot: &Snapshot,
    view: &View,
    certificates: &Certificates,
    connect_string: Option<&str>,
) -> Result<Vec<Group>, pki::Error> {
    let shared = [
        Some(blueprint.authority_secret(&certificates.renewed)),
        Some(blueprint.client_service()),
        Some(blueprint.disruption_budget(view)),
        blueprint.network_policy(),
        connect_string.map(|hosts| blueprint.connection(hosts, certificates.for_clients())),
    ];
    // Every name resolves before any member learns of it, so that no failed lookup is cached.
    let services = view.roster().map(|seat| blueprint.member_service(seat));
    let mut groups: Vec<Group> =
        shared.into_iter().flatten().chain(services).map(|object| vec![object]).collect();

    for seat in view.roster().filter(|seat| seat.claim.is_some()) {
        // Before the pod exists: a claim that changes under the scheduler sets it back by seconds.
        // A restored PVC keeps the UID that it came with until the planner adopts it.
        if !seat.is_restored {
            groups.push(vec![blueprint.claim_metadata(seat, &snapshot.inventory)]);
        }
        let held = snapshot
            .inventory
            .secret(blueprint.namespace(), &blueprint.names.member_secret(seat.id));
        if let Some(secret) = certificates.member_secret(blueprint, seat, held.as_ref())? {
            groups.push(
                [secret].into_iter().chain(runtime(blueprint, snapshot, view, seat)).collect(),
            );
        }
    }
    Ok(groups)
}

/// A member keeps its old settings and template until the planner updates it, unless the settings
/// were written for another PVC or namespace.
fn runtime(blueprint: &Blueprint, snapshot: &Snapshot, view: &View, seat: &Seat) -> Vec<Manifest> {
    let name = blueprint.names.member(seat.id);
    if seat.workload.is_none_or(|workload| workload.revision == blueprint.revision) {
        vec![blueprint.settings(view, seat), blueprint.stateful_set(view, seat)]
    } else if seat.is_restored
        || view.is_copy()
        || snapshot.inventory.get(Kind::ConfigMap, blueprint.namespace(), &name).is_none()
    {
        vec![blueprint.settings(view, seat)]
    } else {
        Vec::new()
    }
}
