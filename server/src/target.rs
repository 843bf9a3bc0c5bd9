//! Which servers to talk to, and as whom.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::value_parser;
use rustls::AlertDescription::CertificateRequired;
use zabra_client::{Client, ConnectError, ConnectString, ConnectionError, Events, Options};

use crate::settings::file;
use crate::tls::ClientFiles;

const LOCAL: &str = "127.0.0.1:2181";
/// By name, as certificates seldom list the loopback address.
const LOCAL_TLS: &str = "localhost:2281";

pub const CERTIFICATE_ADVICE: &str = "the server wants a client certificate (see --tls-cert)";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Target {
    /// host:port,host:port[/chroot] [default: 127.0.0.1:2181, or localhost:2281 with TLS]
    #[arg(long, env = "ZABRA_SERVER", value_name = "SERVERS")]
    pub server: Option<ConnectString>,

    /// How long to wait for a server
    #[arg(long, env = "ZABRA_TIMEOUT", default_value_t = 5, value_name = "SECONDS")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    timeout: u16,

    /// Log in with the digest scheme
    #[arg(long, env = "ZABRA_AUTH", hide_env_values = true, value_name = "USER[:PASSWORD]")]
    auth: Option<String>,

    /// Read the password of --auth from this file
    #[arg(long, env = "ZABRA_PASSWORD_FILE", value_name = "FILE", requires = "auth")]
    password_file: Option<PathBuf>,

    #[command(flatten)]
    tls: ClientFiles,
}

/// A [`Target`] whose files have been read.
#[derive(Clone)]
pub struct Endpoint {
    pub servers: ConnectString,
    pub options: Options,
    pub credential: Option<String>,
}

impl Target {
    pub fn load(&self) -> Result<Endpoint> {
        let tls = self.tls.load()?;
        let servers = match &self.server {
            Some(servers) => servers.clone(),
            None => if tls.is_some() { LOCAL_TLS } else { LOCAL }.parse()?,
        };
        let patience = Duration::from_secs(self.timeout.into());
        let options = Options { tls, patience, ..Options::default() };
        let credential = self.auth.as_deref().map(|auth| self.credential(auth)).transpose()?;
        Ok(Endpoint { servers, options, credential })
    }

    fn credential(&self, auth: &str) -> Result<String> {
        match (&self.password_file, auth.contains(':')) {
            (None, true) => Ok(auth.to_owned()),
            (Some(path), false) => {
                let password = file::read_text(path).with_context(|| path.display().to_string())?;
                // Servers take any digest login, so these slips would show only as denied requests.
                let password = password.trim_end();
                anyhow::ensure!(!password.is_empty(), "{} is empty", path.display());
                Ok(format!("{auth}:{password}"))
            }
            _ => anyhow::bail!("give either --auth USER:PASSWORD, or --auth USER --password-file"),
        }
    }
}

impl Endpoint {
    /// Opens a session and logs in.
    pub async fn connect(&self) -> Result<(Client, Events)> {
        let connected = self.options.clone().connect_to(self.servers.clone()).await;
        let (client, events) = connected.map_err(explain)?;
        if let Some(credential) = &self.credential {
            client.add_auth("digest", credential.as_bytes()).await.context("cannot log in")?;
        }
        Ok((client, events))
    }

    /// Ends a session, and returns whether a server confirmed that. If not, it will expire.
    pub async fn close(&self, client: &Client) -> bool {
        matches!(tokio::time::timeout(self.options.patience, client.close()).await, Ok(Ok(())))
    }
}

/// The protocol gives a server no way to say why it turns a client away.
fn explain(error: ConnectError) -> anyhow::Error {
    let advice = match &error {
        ConnectError::Unreachable { cause: ConnectionError::Closed, .. } => {
            "no quorum (see `zabra status`), too many connections, or a port that wants TLS"
        }
        ConnectError::Unreachable { cause: ConnectionError::Frame(_), .. } => {
            "not a client port, or one that wants TLS"
        }
        ConnectError::Unreachable { cause: ConnectionError::Io(cause), .. }
            if wants_certificate(cause) =>
        {
            CERTIFICATE_ADVICE
        }
        _ => return error.into(),
    };
    anyhow::Error::new(error).context(advice)
}

pub fn wants_certificate(error: &io::Error) -> bool {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    matches!(cause, Some(rustls::Error::AlertReceived(CertificateRequired)))
}
