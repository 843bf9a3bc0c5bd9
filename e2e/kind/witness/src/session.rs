//! Reaching a [`Target`].

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio::time::timeout;
use zabra_client::{Client, ConnectString, Events, Options, Tls, four_letter_word};
use zabra_witness::Target;

/// Short, so that a dial to a pod that has gone costs little of the session's timeout.
const PATIENCE: Duration = Duration::from_secs(5);

pub async fn open(target: &Target) -> Result<(Client, Events)> {
    let options = Options { patience: PATIENCE, tls: tls(target)?, ..Options::default() };
    let (client, events) = options.connect(&target.connect_string).await?;
    if let Some(login) = &target.login {
        client.add_auth("digest", login.as_bytes()).await?;
    }
    Ok((client, events))
}

/// Runs `job` in a session of its own.
pub async fn once<T>(target: &Target, job: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
    let (client, _) = open(target).await?;
    let outcome = job(&client).await;
    // A session that cannot be closed expires.
    let _ = client.close().await;
    outcome
}

/// Sends a four-letter word to the first host.
pub async fn word(target: &Target, word: &str) -> Result<String> {
    let hosts = target.connect_string.parse::<ConnectString>()?.hosts;
    Ok(timeout(PATIENCE, four_letter_word(&hosts[0], tls(target)?.as_ref(), word)).await??)
}

fn tls(target: &Target) -> Result<Option<Tls>> {
    let Some(authorities) = &target.authorities else { return Ok(None) };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(authorities)?);
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let config = match &target.identity {
        Some(pem) => {
            let key = PrivateKeyDer::from_pem_slice(pem.as_bytes())?;
            builder.with_client_auth_cert(certificates(pem)?, key)?
        }
        None => builder.with_no_client_auth(),
    };
    Ok(Some(Arc::new(config)))
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    Ok(CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>()?)
}
