//! Deciding whether to trust a certificate.
//!
//! rustls decides, but for two kinds that Java accepts and it cannot: a certificate that is itself
//! in the trust store, and an X.509 version 1 certificate issued by one that is.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WantsClientCert, verify_server_cert_signed_by_trust_anchor};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, DistinguishedName, Error,
    RootCertStore, SignatureScheme,
};
use x509_parser::prelude::{X509Certificate, X509Version};

use super::certificate;
use super::stores::StoreError;

#[derive(Debug)]
pub struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    roots: Arc<RootCertStore>,
    standard: Arc<dyn ClientCertVerifier>,
    provider: Arc<CryptoProvider>,
    /// A client without a certificate is refused.
    pub needs_certificate: bool,
    /// A server's certificate must be for the name that was dialled.
    pub checks_name: bool,
}

impl Trust {
    pub fn new(
        certificates: Vec<CertificateDer<'static>>,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self, StoreError> {
        let mut roots = RootCertStore::empty();
        for certificate in &certificates {
            roots
                .add(certificate.clone())
                .map_err(|e| StoreError::BadCertificate(e.to_string()))?;
        }
        let roots = Arc::new(roots);
        let standard = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        Ok(Self {
            certificates,
            roots,
            standard: standard.build().map_err(|_| StoreError::NoAuthority)?,
            provider: provider.clone(),
            needs_certificate: true,
            checks_name: true,
        })
    }

    pub fn certificates(&self) -> &[CertificateDer<'static>] {
        &self.certificates
    }

    /// The beginning of the settings for dialling servers that this trusts.
    pub fn client_config(self: Arc<Self>) -> ConfigBuilder<ClientConfig, WantsClientCert> {
        ClientConfig::builder_with_provider(self.provider.clone())
            .with_safe_default_protocol_versions()
            .expect("the settings leave at least one cipher suite")
            .dangerous()
            .with_custom_certificate_verifier(self)
    }

    fn algorithms(&self) -> &WebPkiSupportedAlgorithms {
        &self.provider.signature_verification_algorithms
    }

    fn verify(
        &self,
        der: &CertificateDer<'_>,
        now: UnixTime,
        standard: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let leaf = certificate::parse(der).ok_or(CertificateError::BadEncoding)?;
        if !self.certificates.iter().any(|trusted| trusted == der) {
            if leaf.version() != X509Version::V1 {
                return standard();
            }
            let mut issuers = self.certificates.iter().filter_map(certificate::parse);
            if !issuers.any(|issuer| issued(&issuer, &leaf)) {
                return Err(CertificateError::UnknownIssuer.into());
            }
        }
        match now.as_secs() as i64 {
            now if now < leaf.validity().not_before.timestamp() => {
                Err(CertificateError::NotValidYet.into())
            }
            now if now > leaf.validity().not_after.timestamp() => {
                Err(CertificateError::Expired.into())
            }
            _ => Ok(()),
        }
    }
}

/// Name constraints are not evaluated here, so an issuer that has them does not count.
fn issued(issuer: &X509Certificate<'_>, leaf: &X509Certificate<'_>) -> bool {
    issuer.subject() == leaf.issuer()
        && matches!(issuer.name_constraints(), Ok(None))
        && leaf.verify_signature(Some(issuer.public_key())).is_ok()
}

/// The methods that rustls asks of both kinds of verifier.
macro_rules! handshake_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            der: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let leaf = certificate::parse(der).ok_or(CertificateError::BadEncoding)?;
            if leaf.version() != X509Version::V1 {
                return crypto::verify_tls12_signature(message, der, signed, self.algorithms());
            }
            let (key, signature) = (&leaf.public_key().subject_public_key.data, signed.signature());
            let schemes = self.algorithms().mapping.iter();
            schemes
                .filter(|(scheme, _)| *scheme == signed.scheme)
                .flat_map(|(_, algorithms)| *algorithms)
                .any(|algorithm| algorithm.verify_signature(key, message, signature).is_ok())
                .then(HandshakeSignatureValid::assertion)
                .ok_or(CertificateError::BadSignature.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            der: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let leaf = certificate::parse(der).ok_or(CertificateError::BadEncoding)?;
            let key = leaf.public_key().raw.into();
            crypto::verify_tls13_signature_with_raw_key(message, &key, signed, self.algorithms())
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms().supported_schemes()
        }
    };
}

impl ClientCertVerifier for Trust {
    fn client_auth_mandatory(&self) -> bool {
        self.needs_certificate
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.standard.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.verify(leaf, now, || self.standard.verify_client_cert(leaf, chain, now).map(drop))?;
        Ok(ClientCertVerified::assertion())
    }

    handshake_signatures!();
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verify(leaf, now, || {
            let (leaf, algorithms) = (ParsedCertificate::try_from(leaf)?, self.algorithms().all);
            verify_server_cert_signed_by_trust_anchor(&leaf, &self.roots, chain, now, algorithms)
        })?;
        if self.checks_name && !certificate::names_host(leaf, &name.to_str()) {
            return Err(CertificateError::NotValidForName.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    handshake_signatures!();
}
