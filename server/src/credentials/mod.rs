//! The certificates and passwords that a member holds, kept in step with their files.

pub mod jaas;
mod watched;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;
use watched::Watched;
use zabra_admin::TlsStatus;
use zabra_auth::{Authenticator, ClientCertificate};

use crate::settings::{self, Founding, Jaas, Password, Security, Settings};
use crate::tls::{self, Tls, certificate};

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The first byte from a TLS client. No frame within our limits starts with it, nor any word.
const TLS_HANDSHAKE: u8 = 0x16;

pub struct Credentials {
    authenticator: Arc<Authenticator>,
    /// The number of JAAS users.
    jaas: Option<Watched<usize>>,
    client_tls: Option<Watched<Tls>>,
    peer_tls: Option<Watched<Tls>>,
    client_port_unified: bool,
}

/// A client's connection, ready for its first frame.
pub enum Accepted {
    Plain(TcpStream),
    Tls {
        stream: Box<TlsStream<TcpStream>>,
        /// The client's verified certificate, if it sent one.
        certificate: Option<ClientCertificate>,
    },
}

impl Credentials {
    /// Reads the files, and follows them on a thread of its own for as long as the value lives.
    pub fn load(settings: &Settings) -> anyhow::Result<Arc<Self>> {
        let Security { policy, jaas, client_tls, peer_tls, .. } = settings.security.clone();
        let authenticator = Arc::new(Authenticator::new(policy));
        let jaas = jaas.map(|jaas| {
            let authenticator = authenticator.clone();
            Watched::new("JAAS users", vec![jaas.path.clone()], move || {
                let users = jaas::read(&jaas)?;
                authenticator.set_jaas_users(&users);
                Ok(users.len())
            })
        });
        let credentials = Arc::new(Self {
            jaas: jaas.transpose()?,
            client_tls: watch_tls("certificates for clients", client_tls, &[])?,
            peer_tls: watch_tls(
                "certificates for peers",
                peer_tls,
                &[zabra_admin::ALPN, zabra_admin::BACKUP_ALPN],
            )?,
            client_port_unified: settings.ports.client_unified,
            authenticator,
        });
        if credentials.count_jaas_users() == 0 {
            warn_about_missing_sasl_users(settings);
        }
        if credentials.jaas.is_some() || credentials.all_tls().next().is_some() {
            let weak = Arc::downgrade(&credentials);
            std::thread::Builder::new().name("credentials".into()).spawn(move || {
                while weak.upgrade().map(|credentials| credentials.refresh()).is_some() {
                    std::thread::sleep(RELOAD_INTERVAL);
                }
            })?;
        }
        Ok(credentials)
    }

    pub fn authenticator(&self) -> &Arc<Authenticator> {
        &self.authenticator
    }

    pub fn count_jaas_users(&self) -> usize {
        self.jaas.as_ref().map_or(0, |user_count| *user_count.get())
    }

    /// Takes a new client through TLS if its port calls for that, within a deadline.
    pub async fn accept(&self, socket: TcpStream, on_secure_port: bool) -> io::Result<Accepted> {
        let takes_tls = on_secure_port || self.client_port_unified;
        let Some(tls) = self.client_tls.as_ref().filter(|_| takes_tls) else {
            return Ok(Accepted::Plain(socket));
        };
        let handshake = async {
            let mut first = [TLS_HANDSHAKE];
            if !on_secure_port && (socket.peek(&mut first).await? == 0 || first != [TLS_HANDSHAKE])
            {
                return Ok(Accepted::Plain(socket));
            }
            let stream = Box::new(tls.get().accept(socket).await?);
            let certificate =
                tls::presented(stream.get_ref().1).and_then(certificate::identify_client);
            Ok(Accepted::Tls { stream, certificate })
        };
        // Boxed, or every connection's task would be as large as a handshake.
        Box::pin(tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake)).await?
    }

    pub fn peer_tls(&self) -> Option<Arc<Tls>> {
        self.peer_tls.as_ref().map(Watched::get)
    }

    pub fn tls_status(&self) -> TlsStatus {
        let fingerprints = |tls: &Option<Watched<Tls>>| match tls.as_ref().map(Watched::get) {
            Some(tls) => (
                Some(certificate::fingerprint(tls.certificate())),
                tls.authorities().iter().map(certificate::fingerprint).collect(),
            ),
            None => (None, Vec::new()),
        };
        let (peer_certificate, peer_authorities) = fingerprints(&self.peer_tls);
        let (client_certificate, client_authorities) = fingerprints(&self.client_tls);
        TlsStatus { peer_certificate, peer_authorities, client_certificate, client_authorities }
    }

    /// For "client" and "peer", when that certificate ends, in seconds since 1970.
    pub fn expiries(&self) -> impl Iterator<Item = (&'static str, i64)> {
        self.all_tls().map(|(port, tls)| (port, tls.get().expiry()))
    }

    /// Whether a changed file could not be loaded.
    pub fn is_stale(&self) -> bool {
        self.jaas.iter().any(Watched::is_stale) || self.all_tls().any(|(_, tls)| tls.is_stale())
    }

    fn refresh(&self) {
        self.jaas.iter().for_each(Watched::refresh);
        self.all_tls().for_each(|(_, tls)| tls.refresh());
    }

    fn all_tls(&self) -> impl Iterator<Item = (&'static str, &Watched<Tls>)> {
        let both = [("client", &self.client_tls), ("peer", &self.peer_tls)];
        both.into_iter().filter_map(|(port, tls)| Some((port, tls.as_ref()?)))
    }
}

/// For a member with no JAAS user. Under the operator, users are replicated through the log.
fn warn_about_missing_sasl_users(Settings { security, ensemble, .. }: &Settings) {
    let demand = match &security.sasl_provider_key {
        _ if ensemble.founding == Founding::Grant => return,
        _ if security.policy.required_schemes.contains("sasl") => "SASL is required".to_owned(),
        Some(key) => format!("{key} names the SASL provider"),
        None => return,
    };
    let cause = match &security.jaas {
        Some(Jaas { path, section }) => format!(
            "section {section} of the JAAS file {} has no user_NAME option; add one",
            path.display()
        ),
        None => "there is no JAAS file; set java.security.auth.login.config".to_owned(),
    };
    tracing::warn!("{demand}, but no SASL user can log in: {cause}");
}

fn watch_tls(
    what: &'static str,
    settings: Option<settings::Tls>,
    protocols: &'static [&[u8]],
) -> anyhow::Result<Option<Watched<Tls>>> {
    let Some(settings) = settings else { return Ok(None) };
    let mut paths = Vec::new();
    for store in settings.trust_store.iter().chain([&settings.key_store]) {
        paths.push(store.path.clone());
        if let Password::File(path) = &store.password {
            paths.push(path.clone());
        }
    }
    Watched::new(what, paths, move || Ok(Tls::load(&settings, protocols)?)).map(Some)
}
