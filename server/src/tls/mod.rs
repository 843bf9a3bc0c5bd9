//! TLS for clients and peers, from the stores that zoo.cfg names.

pub mod certificate;
mod client_files;
pub mod stores;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod trust;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

pub use client_files::ClientFiles;
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::{NoClientAuth, NoServerSessionStorage};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CommonState, ServerConfig};
pub use stores::StoreError;
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};
use trust::Trust;

use crate::settings::{self, ClientAuth, Store};

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct TlsError {
    pub path: PathBuf,
    pub cause: StoreError,
}

/// One reading of a key store and its trust store.
pub struct Tls {
    identity: Arc<CertifiedKey>,
    trust: Option<Arc<Trust>>,
    acceptor: TlsAcceptor,
    /// Absent without a trust store.
    connector: Option<TlsConnector>,
    verify_hosts: bool,
}

impl Tls {
    /// `protocols` are the ALPN names to accept from callers that offer any.
    pub fn load(settings: &settings::Tls, protocols: &[&[u8]]) -> Result<Self, TlsError> {
        let provider = Arc::new(CryptoProvider {
            cipher_suites: settings.cipher_suites.clone(),
            ..aws_lc_rs::default_provider()
        });
        let identity = Arc::new(open(&settings.key_store, |store| identity(store, &provider))?);
        let trust = settings.trust_store.as_ref().map(|store| {
            let mut trust = open(store, |store| Trust::new(store.trusted, &provider))?;
            trust.needs_certificate = settings.client_auth == ClientAuth::Need;
            // A peer's host need not be a name that rustls takes, so `connect` checks it.
            trust.checks_name = false;
            Ok(Arc::new(trust))
        });
        let trust = trust.transpose()?;
        let resolver = Arc::new(SingleCertAndKey::from(identity.clone()));

        // Sessions are not resumed, so that every connection faces today's trust store and date.
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("the settings leave at least one cipher suite")
            .with_client_cert_verifier(trust.clone().map_or(Arc::new(NoClientAuth), |t| t))
            .with_cert_resolver(resolver.clone());
        server.session_storage = Arc::new(NoServerSessionStorage {});
        server.send_tls13_tickets = 0;
        server.alpn_protocols = protocols.iter().map(|name| name.to_vec()).collect();

        let connector = trust.clone().map(|trust| {
            let mut client = trust.client_config().with_client_cert_resolver(resolver);
            client.resumption = Resumption::disabled();
            Arc::new(client).into()
        });
        let (acceptor, verify_hosts) = (Arc::new(server).into(), settings.verify_hosts);
        Ok(Self { identity, trust, acceptor, connector, verify_hosts })
    }

    pub async fn accept(&self, socket: TcpStream) -> io::Result<server::TlsStream<TcpStream>> {
        self.acceptor.accept(socket).await
    }

    /// Opens TLS to a peer that is listed under `host`.
    pub async fn connect(
        &self,
        socket: TcpStream,
        host: &str,
    ) -> io::Result<client::TlsStream<TcpStream>> {
        let connector = self.connector.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let name = match ServerName::try_from(host.to_owned()) {
            Ok(name) => name,
            Err(_) => socket.peer_addr()?.ip().into(),
        };
        let stream = connector.connect(name, socket).await?;
        let leaf = presented(stream.get_ref().1);
        if self.verify_hosts && !leaf.is_some_and(|leaf| certificate::names_host(leaf, host)) {
            return Err(io::Error::other(format!("its certificate is not for {host}")));
        }
        Ok(stream)
    }

    pub fn verifies_hosts(&self) -> bool {
        self.verify_hosts
    }

    pub fn certificate(&self) -> &CertificateDer<'static> {
        &self.identity.cert[0]
    }

    pub fn authorities(&self) -> &[CertificateDer<'static>] {
        self.trust.as_ref().map_or(&[], |trust| trust.certificates())
    }

    /// When our certificate ends, in seconds since 1970.
    pub fn expiry(&self) -> i64 {
        certificate::parse(self.certificate()).map_or(0, |c| c.validity().not_after.timestamp())
    }
}

/// The verified certificate of the other end.
pub fn presented(connection: &CommonState) -> Option<&CertificateDer<'static>> {
    connection.peer_certificates()?.first()
}

fn open<T>(
    store: &Store,
    build: impl FnOnce(stores::Contents) -> Result<T, StoreError>,
) -> Result<T, TlsError> {
    stores::read(store)
        .and_then(build)
        .map_err(|cause| TlsError { path: store.path.clone(), cause })
}

/// rustls's own pairing of key and certificate cannot read version 1 certificates.
fn identity(
    store: stores::Contents,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, StoreError> {
    let key = provider.key_provider.load_private_key(store.key.ok_or(StoreError::NoKey)?);
    let key = key.map_err(|error| StoreError::BadKey(error.to_string()))?;
    let public = key.public_key();
    let is_ours = |der: &CertificateDer<'_>| {
        certificate::parse(der).is_some_and(|c| Some(c.public_key().raw) == public.as_deref())
    };
    let mut chain = store.chain;
    let leaf = chain.iter().position(is_ours).ok_or(StoreError::NoCertificateForKey)?;
    chain[..=leaf].rotate_right(1);
    drop(public);
    Ok(CertifiedKey::new(chain, key))
}
