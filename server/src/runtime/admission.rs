//! Accepting clients, within the limits on connections, and sharing them among the workers.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use zabra_replica::{Limit, Mode};
use zabra_zab::{Address, MemberId};

use super::client::Client;
use super::reports::Reports;
use super::{Handle, SharedCounters};
use crate::credentials::Credentials;
use crate::inspect::Inspector;
use crate::listen::{ListenError, Listener};
use crate::settings::Settings;

/// Joining takes a few milliseconds, and a client that is turned away sleeps for up to a second.
const JOIN_PATIENCE: Duration = Duration::from_millis(250);
const JOIN_POLL: Duration = Duration::from_millis(2);

pub(super) struct Door {
    pub settings: Settings,
    pub handle: Handle,
    pub credentials: Arc<Credentials>,
    pub inspector: Arc<Inspector<Reports>>,
    pub counters: SharedCounters,
    pub addresses: watch::Receiver<BTreeMap<MemberId, Address>>,
    pub census: Mutex<Census>,
}

#[derive(Default)]
pub(super) struct Census {
    by_address: HashMap<IpAddr, usize>,
    total: usize,
}

impl Door {
    /// Listens on the client ports, on the current runtime.
    pub fn open(self) -> Result<(), ListenError> {
        let door = Arc::new(self);
        let ports = &door.settings.ports;
        for (address, secure) in [(&ports.client, false), (&ports.secure_client, true)] {
            let Some(address) = address else { continue };
            tokio::spawn(door.clone().accept(address.bind()?, secure));
            tracing::info!(%address, secure, "listening for clients");
        }
        Ok(())
    }

    async fn accept(self: Arc<Self>, mut listener: Listener, on_secure_port: bool) {
        let mut addresses = self.addresses.clone();
        let moves = self.settings.ensemble.reconfig_enabled && !on_secure_port;
        _ = tokio::time::timeout(JOIN_PATIENCE, self.joined()).await;
        for site in self.handle.sites.iter().cycle() {
            let (socket, address) = tokio::select! {
                accepted = listener.accept() => accepted,
                Ok(()) = addresses.changed(), if moves => {
                    self.plain_port().into_iter().for_each(|port| listener.move_to(port));
                    continue;
                }
            };
            let address = SocketAddr::new(address.ip().to_canonical(), address.port());
            let Ok(socket) = socket.into_std() else { continue };
            if let Err(limit) = self.enter(address.ip()) {
                let mut counters = self.counters.lock();
                counters.handle_time(site.clock.monotonic());
                counters.refuse(limit, address);
                continue;
            }
            let (credentials, inspector) = (self.credentials.clone(), self.inspector.clone());
            let client =
                Client { site: site.clone(), credentials, inspector, address, on_secure_port };
            let door = self.clone();
            site.runtime.spawn(async move {
                client.serve(socket).await;
                door.leave(address.ip());
            });
        }
    }

    /// The client port in this member's line of the membership, unless that is the secure one.
    fn plain_port(&self) -> Option<u16> {
        let port = self.addresses.borrow().get(&self.settings.ensemble.id)?.client.as_ref()?.port;
        let secure = self.settings.ports.secure_client.as_ref();
        secure.is_none_or(|secure| secure.port != port).then_some(port)
    }

    async fn joined(&self) {
        while self.handle.with_core(|core| core.mode()).await == Mode::Closed {
            tokio::time::sleep(JOIN_POLL).await;
        }
    }

    fn enter(&self, address: IpAddr) -> Result<(), Limit> {
        let mut census = self.census.lock().expect("a thread panicked");
        let from_address = census.by_address.get(&address).copied().unwrap_or(0);
        if self.settings.limits.max_connections.is_some_and(|max| census.total >= max) {
            return Err(Limit::Connections);
        }
        if self.settings.limits.max_connections_per_address.is_some_and(|max| from_address >= max) {
            return Err(Limit::ConnectionsPerAddress);
        }
        census.total += 1;
        census.by_address.insert(address, from_address + 1);
        Ok(())
    }

    fn leave(&self, address: IpAddr) {
        let mut census = self.census.lock().expect("a thread panicked");
        census.total -= 1;
        if let Some(count @ 2..) = census.by_address.remove(&address) {
            census.by_address.insert(address, count - 1);
        }
    }
}
