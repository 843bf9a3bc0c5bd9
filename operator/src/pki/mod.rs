//! The operator's certificate authorities, and the certificates that they issue.

mod authority;
mod identity;
pub mod pkcs12;

pub use authority::{Authorities, Authority, Profile};
pub use identity::{Certificate, Identity, certificates_in, only_certificates};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the PEM: {0}")]
    Pem(#[from] rustls::pki_types::pem::Error),
    #[error("the certificate is malformed")]
    Certificate,
    #[error("the key and certificate cannot be used: {0}")]
    Tls(#[from] rustls::Error),
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("the lifetime is out of range")]
    Lifetime(#[from] time::error::ComponentRange),
    #[error("cannot write a PKCS#12 store: {0}")]
    Store(#[from] p12_keystore::error::Error),
}

/// 128 random bits, in hex.
pub fn random_token() -> String {
    let mut bytes = [0; 16];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}
