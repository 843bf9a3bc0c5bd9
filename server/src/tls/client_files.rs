//! TLS for the commands that are clients of an ensemble.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;
use rustls::sign::SingleCertAndKey;

use super::trust::Trust;
use super::{StoreError, TlsError, identity, open};
use crate::settings::{Password, Store};

#[derive(Clone, clap::Args)]
pub struct ClientFiles {
    /// Use TLS, and trust the certificates in this PEM, PKCS#12 or JKS file
    #[arg(long, env = "ZABRA_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,

    /// Present the certificate in this file
    #[arg(long, env = "ZABRA_TLS_CERT", value_name = "FILE", requires = "tls_ca")]
    tls_cert: Option<PathBuf>,

    /// The certificate's key, if it is in a file of its own
    #[arg(long, env = "ZABRA_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Read the password of those files from this one
    #[arg(long, env = "ZABRA_TLS_PASSWORD_FILE", value_name = "FILE", requires = "tls_ca")]
    tls_password_file: Option<PathBuf>,
}

impl ClientFiles {
    /// `None` means a connection without TLS.
    pub fn load(&self) -> Result<Option<Arc<ClientConfig>>, TlsError> {
        let Some(authorities) = &self.tls_ca else { return Ok(None) };
        let provider = Arc::new(aws_lc_rs::default_provider());
        let trust = open(&self.store(authorities), |it| Trust::new(it.trusted, &provider))?;
        let builder = Arc::new(trust).client_config();
        let Some(own) = &self.tls_cert else {
            return Ok(Some(builder.with_no_client_auth().into()));
        };
        let read_key = |path| open(&self.store(path), |it| it.key.ok_or(StoreError::NoKey));
        let key = self.tls_key.as_deref().map(read_key).transpose()?;
        let own = open(&self.store(own), |mut contents| {
            contents.key = key.or(contents.key);
            identity(contents, &provider)
        })?;
        Ok(Some(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own))).into()))
    }

    fn store(&self, path: &Path) -> Store {
        let file = self.tls_password_file.clone();
        Store {
            path: path.into(),
            password: file.map_or(Password::Text("".into()), Password::File),
        }
    }
}
