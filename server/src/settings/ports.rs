//! The addresses that a member listens on.

use zabra_zab::MemberSpec;

use super::properties::Properties;
use super::{Ensemble, Result};
use crate::listen::ListenAddress;

#[derive(Clone, Debug)]
pub struct Ports {
    pub client: Option<ListenAddress>,
    /// The plain client port takes TLS as well.
    pub client_unified: bool,
    pub secure_client: Option<ListenAddress>,
    /// Absent when there are no server lines.
    pub peer: Option<ListenAddress>,
    peer_on_all: bool,
    pub http: Option<ListenAddress>,
    /// The HTTP port was not chosen, so another member on this machine may have it.
    pub http_is_default: bool,
    /// `admin.enableServer=true` is set, which opens the settings and the clients' addresses to
    /// anonymous callers on other hosts.
    pub http_is_explicit: bool,
    /// `admin.snapshot.enabled`: the super-user may take backups over HTTP.
    pub http_backups_enabled: bool,
    /// A second port for `/metrics`, where Apache's Prometheus provider would listen.
    pub metrics: Option<ListenAddress>,
}

impl Ports {
    pub(super) fn read(config: &mut Properties, ensemble: &Ensemble) -> Result<Self> {
        let own = ensemble.own_line();
        let client_host = config.get("clientPortAddress").map(|entry| entry.value.clone());
        let mut client = listener(config, "clientPort", "clientPortAddress", None)?;
        let mut secure_client =
            listener(config, "secureClientPort", "secureClientPortAddress", None)?;

        // The server line advertises one port, which may be either of the two.
        if let Some(listed) = own.and_then(|own| own.address.client.as_ref()) {
            let from_line = ListenAddress::new(Some(&listed.host), listed.port, "server.N");
            let configured =
                client.iter_mut().chain(&mut secure_client).find(|it| it.port == listed.port);
            if let Some(configured) = configured {
                if configured.host.is_none() && from_line.host.is_some() {
                    *configured = from_line;
                }
            } else if let Some(ListenAddress { port, .. }) = client {
                return Err(config.place.error(format!(
                    "clientPort is {port}, but this member's server line says {}",
                    listed.port
                )));
            } else {
                let host = from_line.host.or(client_host);
                client = Some(ListenAddress::new(host.as_deref(), listed.port, "server.N"));
            }
        }
        if client.is_none() && secure_client.is_none() && !ensemble.is_leaving() {
            return Err(config.missing("clientPort"));
        }

        let peer_on_all = config.flag("quorumListenOnAllIPs", false)?;

        let http_enabled =
            config.take("admin.enableServer").map(|entry| entry.flag()).transpose()?;
        let http_host = config.text("admin.serverAddress");
        let http_port = config.number("admin.serverPort", 0..=u16::MAX)?;
        let http =
            ListenAddress::new(http_host.as_deref(), http_port.unwrap_or(8080), "admin.serverPort");

        let provider = config.text("metricsProvider.className");
        let prometheus =
            provider.is_some_and(|class| class.ends_with(".PrometheusMetricsProvider"));
        let metrics =
            listener(config, "metricsProvider.httpPort", "metricsProvider.httpHost", Some(7000))?;

        Ok(Self {
            client,
            client_unified: config.flag("client.portUnification", false)?,
            secure_client,
            peer: own.map(|own| build_peer_address(own, peer_on_all)),
            peer_on_all,
            http: http_enabled.unwrap_or(true).then_some(http),
            http_is_default: http_port.is_none(),
            http_is_explicit: http_enabled == Some(true),
            http_backups_enabled: config.flag("admin.snapshot.enabled", true)?,
            metrics: metrics.filter(|_| prometheus),
        })
    }

    /// For a member that is leaving, whose line only the stored membership has.
    pub fn set_peer_address(&mut self, own: &MemberSpec) {
        self.peer = Some(build_peer_address(own, self.peer_on_all));
    }
}

fn build_peer_address(MemberSpec { address, .. }: &MemberSpec, on_all: bool) -> ListenAddress {
    let setting = if on_all { "server.N" } else { "server.N, without quorumListenOnAllIPs" };
    ListenAddress::new((!on_all).then_some(&address.host), address.peer_port, setting)
}

/// Port zero is Apache's way to have no listener.
fn listener(
    config: &mut Properties,
    port_key: &'static str,
    host_key: &str,
    default: Option<u16>,
) -> Result<Option<ListenAddress>> {
    let host = config.text(host_key);
    let port = config.number(port_key, 0..=u16::MAX)?.or(default).filter(|&port| port != 0);
    Ok(port.map(|port| ListenAddress::new(host.as_deref(), port, port_key)))
}
