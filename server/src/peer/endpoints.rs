//! Where each peer last answered, and which process answered there.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use zabra_zab::{Address, MemberId};

use super::hello::Incarnation;

/// A process that has answered at a member's listed address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Process {
    pub incarnation: Incarnation,
    pub is_version_1: bool,
}

struct Endpoint {
    host: String,
    /// Where the peer last answered, or was first listed.
    port: u16,
    process: Option<Process>,
}

#[derive(Default)]
pub struct Endpoints(Mutex<BTreeMap<MemberId, Endpoint>>);

impl Endpoints {
    /// Forgets the peers that `book` omits or lists at another host.
    pub fn update_hosts(&self, book: &BTreeMap<MemberId, Address>) {
        let mut endpoints = self.lock();
        endpoints.retain(|id, known| book.get(id).is_some_and(|listed| listed.host == known.host));
        for (id, Address { host, peer_port, .. }) in book {
            let create_endpoint =
                || Endpoint { host: host.clone(), port: *peer_port, process: None };
            endpoints.entry(*id).or_insert_with(create_endpoint);
        }
    }

    /// The ports to try, in order. A peer that has not heard of its new port still listens on the
    /// old one.
    pub fn list_ports(&self, peer: MemberId, listed: &Address) -> Vec<u16> {
        let last_port = self.lock().get(&peer).map(|endpoint| endpoint.port);
        let former_port = last_port.filter(|port| *port != listed.peer_port);
        [listed.peer_port].into_iter().chain(former_port).collect()
    }

    /// Has no effect if `peer` has been listed at another host since `host` was dialled.
    pub fn record_process(&self, peer: MemberId, host: &str, port: u16, process: Process) {
        if let Some(endpoint) = self.lock().get_mut(&peer).filter(|known| known.host == host) {
            (endpoint.port, endpoint.process) = (port, Some(process));
        }
    }

    pub fn get_process(&self, peer: MemberId) -> Option<Process> {
        self.lock().get(&peer)?.process
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<MemberId, Endpoint>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
