//! A certificate chain with its key.

use ::pem::{EncodeConfig, LineEnding, Pem, encode_config};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::extensions::GeneralName;
use zabra_admin::generation;

use super::Error;
use crate::{Seconds, sha256};

/// Certificates start this long before they are issued, for the sake of slow clocks.
pub(super) const BACKDATING: Seconds = 300;

#[derive(Clone)]
pub struct Identity {
    pub chain: String,
    pub key: String,
    pub leaf: Certificate,
}

/// What the operator needs to know of a certificate.
#[derive(Clone)]
pub struct Certificate {
    pub fingerprint: String,
    pub subject: String,
    pub issuer: String,
    pub hosts: Vec<String>,
    /// A user's generation. Certificates that release 0.1.0 issued have [`generation::INITIAL`].
    pub generation: String,
    pub issued: Seconds,
    pub expires: Seconds,
}

impl Identity {
    /// Fails unless the key belongs to the first certificate.
    pub fn parse(chain: &str, key: &str) -> Result<Self, Error> {
        let (chain, key) = (tidy(chain), tidy(key));
        let identity = Self { leaf: Certificate::parse(&chain)?, chain, key };
        CertifiedKey::from_der(identity.chain_der()?, identity.key_der()?, &default_provider())?;
        Ok(identity)
    }

    /// The key and the chain in one file, so that a member never loads one without the other.
    pub fn combined(&self) -> String {
        format!("{}{}", self.key, self.chain)
    }

    pub fn from_combined(pem: &str) -> Option<Self> {
        let (key, chain) = pem.split_at(pem.find("-----BEGIN CERTIFICATE-----")?);
        Self::parse(chain, key).ok()
    }

    pub fn chain_der(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        certificates_in(&self.chain)
    }

    pub fn key_der(&self) -> Result<PrivateKeyDer<'static>, Error> {
        Ok(PrivateKeyDer::from_pem_slice(self.key.as_bytes())?)
    }
}

impl Certificate {
    pub fn parse(pem: &str) -> Result<Self, Error> {
        let der = CertificateDer::from_pem_slice(pem.as_bytes())?;
        let (_, x509) = x509_parser::parse_x509_certificate(&der).or(Err(Error::Certificate))?;
        let alternatives = x509.subject_alternative_name().or(Err(Error::Certificate))?;
        let names = alternatives.iter().flat_map(|names| &names.value.general_names);
        let uris = names.clone().filter_map(|name| match name {
            GeneralName::URI(uri) => Some(*uri),
            _ => None,
        });
        let hosts = names.filter_map(|name| match name {
            GeneralName::DNSName(host) => Some((*host).to_owned()),
            _ => None,
        });
        Ok(Self {
            fingerprint: sha256(&der),
            subject: x509.subject().to_string(),
            issuer: x509.issuer().to_string(),
            hosts: hosts.collect(),
            generation: generation::find_in_uris(uris).to_owned(),
            issued: x509.validity().not_before.timestamp() + BACKDATING,
            expires: x509.validity().not_after.timestamp(),
        })
    }

    pub fn lifetime(&self) -> Seconds {
        self.expires - self.issued
    }

    /// Whether it was issued for `lifetime`, and more than a third of that is left.
    pub fn is_fresh(&self, lifetime: Seconds, now: Seconds) -> bool {
        self.lifetime() == lifetime && self.expires - now > lifetime / 3
    }
}

/// Fails unless there is at least one.
pub fn certificates_in(pem: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let certificates: Vec<_> =
        CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>()?;
    if certificates.is_empty() {
        return Err(pem::Error::NoItemsFound.into());
    }
    Ok(certificates)
}

/// The certificates in a file, each checked and encoded anew, so that nothing else is passed on.
pub fn only_certificates(file: &str) -> Result<Vec<String>, Error> {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    CertificateDer::pem_slice_iter(tidy(file).as_bytes())
        .map(|der| {
            let der = der?;
            match x509_parser::parse_x509_certificate(&der) {
                Ok(([], _)) => Ok(encode_config(&Pem::new("CERTIFICATE", der.to_vec()), config)),
                _ => Err(Error::Certificate),
            }
        })
        .collect()
}

/// PEM as an editor may have saved it, made fit to be joined to more.
fn tidy(pem: &str) -> String {
    let lines = pem.trim_start_matches('\u{feff}').lines().map(str::trim);
    lines.filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
}
