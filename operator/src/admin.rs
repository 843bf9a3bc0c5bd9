//! The client of the members' administrative API.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use zabra_admin::{ADMIN_NAME, ALPN, MAX_LINE_BYTES, MemberId, Refusal, Reply, Request, Status};

use crate::Seconds;
use crate::names::Names;
use crate::pki::{self, Authority, Profile};

/// A change that takes longer carries on in the leader, which reports it as `changing`.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(15);
const CREDENTIAL_LIFETIME: Seconds = 3600;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its server is not running")]
    NotRunning,
    #[error("it does not answer")]
    Timeout,
    #[error("it cannot be reached: {0}")]
    Io(#[from] io::Error),
    #[error("its answer cannot be read: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// Calls the members of one ensemble. It dials pods by address, so it never waits on DNS; their
/// certificates prove which member answered.
pub struct Admin {
    connector: TlsConnector,
    names: Names,
    addresses: BTreeMap<MemberId, SocketAddr>,
}

impl Admin {
    pub fn new(
        peers: &Authority,
        names: Names,
        addresses: BTreeMap<MemberId, SocketAddr>,
        now: Seconds,
    ) -> Result<Self, pki::Error> {
        let profile = Profile::hosts([ADMIN_NAME.to_owned()], CREDENTIAL_LIFETIME);
        let identity = peers.issue(&profile, now)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(pki::certificates_in(&peers.bundle())?);
        let mut config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_client_auth_cert(identity.chain_der()?, identity.key_der()?)?;
        config.alpn_protocols = vec![ALPN.to_vec()];
        Ok(Self { connector: Arc::new(config).into(), names, addresses })
    }

    pub async fn status(&self, id: MemberId, patience: Duration) -> Result<Status, Error> {
        timeout(patience, self.exchange(id, &Request::Status)).await.map_err(|_| Error::Timeout)?
    }

    pub async fn call(&self, id: MemberId, request: &Request) -> Result<Status, Error> {
        timeout(CHANGE_TIMEOUT, self.exchange(id, request)).await.map_err(|_| Error::Timeout)?
    }

    async fn exchange(&self, id: MemberId, request: &Request) -> Result<Status, Error> {
        let socket = TcpStream::connect(self.addresses.get(&id).ok_or(Error::NotRunning)?).await?;
        socket.set_nodelay(true)?;
        let host = ServerName::try_from(self.names.host(id)).map_err(io::Error::other)?;
        let mut stream = self.connector.connect(host, socket).await?;

        let mut line = serde_json::to_vec(request)?;
        line.push(b'\n');
        stream.write_all(&line).await?;
        stream.flush().await?;

        line.clear();
        let mut reader = BufReader::new((&mut stream).take(MAX_LINE_BYTES as u64));
        reader.read_until(b'\n', &mut line).await?;
        // The answer stands even if the member is gone before our goodbye.
        stream.shutdown().await.ok();
        Ok(serde_json::from_slice::<Reply>(&line)??)
    }
}
