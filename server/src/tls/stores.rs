//! Key stores and trust stores, in PEM, PKCS#12 or JKS.

use std::io;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN, digest};
use jks::common::{WHITENER_MESSAGE, password_bytes};
use p12_keystore::Pkcs12Archive;
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::certificate;
use crate::settings::{Password, Store, file};

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const DER_SEQUENCE: u8 = 0x30;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("cannot read its password file: {0}")]
    ReadPassword(io::Error),
    #[error("not valid PEM: {0}")]
    Pem(#[from] pem::PemError),
    #[error("wrong password, or damaged: {0}")]
    Locked(String),
    #[error("its key is encrypted in OpenSSL's old way; convert it with `openssl pkcs8 -topk8`")]
    OldEncryption,
    #[error("it holds no private key")]
    NoKey,
    #[error("the private key is unusable: {0}")]
    BadKey(String),
    #[error("it holds no certificate for its private key")]
    NoCertificateForKey,
    #[error("it holds no certificate to trust")]
    NoAuthority,
    #[error("a certificate is malformed: {0}")]
    BadCertificate(String),
}

/// What a store holds. One file may serve as both kinds of store.
#[derive(Default)]
pub struct Contents {
    pub key: Option<PrivateKeyDer<'static>>,
    /// The key's certificate and those that issued it.
    pub chain: Vec<CertificateDer<'static>>,
    pub trusted: Vec<CertificateDer<'static>>,
}

pub fn read(store: &Store) -> Result<Contents, StoreError> {
    let password = match &store.password {
        Password::Text(text) => text.clone(),
        Password::File(path) => {
            let text = file::read_text(path).map_err(StoreError::ReadPassword)?;
            text.trim_end_matches(['\r', '\n']).to_owned()
        }
    };
    let bytes = file::read_bytes(&store.path)?;
    match bytes[..] {
        [a, b, c, d, ..] if [a, b, c, d] == JKS_MAGIC => from_jks(&bytes, &password),
        // What `keytool -exportcert` writes unless it is given -rfc.
        [DER_SEQUENCE, ..] if certificate::parse(&bytes[..].into()).is_some() => {
            let chain = vec![CertificateDer::from(bytes)];
            Ok(Contents { key: None, trusted: chain.clone(), chain })
        }
        [DER_SEQUENCE, ..] => from_pkcs12(&bytes, &password),
        _ => from_pem(&file::decode(&bytes), &password),
    }
}

fn from_pem(text: &str, password: &str) -> Result<Contents, StoreError> {
    let mut contents = Contents::default();
    for section in pem::parse_many(text)? {
        match section.tag() {
            "CERTIFICATE" => contents.chain.push(section.into_contents().into()),
            "ENCRYPTED PRIVATE KEY" => {
                let sealed = EncryptedPrivateKeyInfoRef::try_from(section.contents());
                let plain = sealed.and_then(|sealed| sealed.decrypt(password)).map_err(locked)?;
                contents.key = Some(private_key(plain.as_bytes())?);
            }
            _ if section.headers().get("DEK-Info").is_some() => {
                return Err(StoreError::OldEncryption);
            }
            tag if tag.ends_with("PRIVATE KEY") => {
                contents.key = Some(private_key(section.contents())?);
            }
            _ => {}
        }
    }
    contents.trusted.clone_from(&contents.chain);
    Ok(contents)
}

fn from_pkcs12(bytes: &[u8], password: &str) -> Result<Contents, StoreError> {
    let Pkcs12Archive { keys, certs, .. } =
        Pkcs12Archive::from_pkcs12(bytes, password).map_err(locked)?;
    let key = keys.first().map(|bag| private_key(bag.key.as_der())).transpose()?;
    let mut contents = Contents { key, ..Contents::default() };
    for bag in certs {
        let certificate = CertificateDer::from(bag.cert.as_der().to_vec());
        // As in Java, a key's own certificate is trusted, but not the chain above it.
        if bag.trusted || bag.local_key_id.is_some() || keys.is_empty() {
            contents.trusted.push(certificate.clone());
        }
        if !bag.trusted {
            contents.chain.push(certificate);
        }
    }
    Ok(contents)
}

fn from_jks(bytes: &[u8], password: &str) -> Result<Contents, StoreError> {
    // The library allocates by lengths in the file before it checks this seal, so a damaged file
    // could end the process.
    let (body, seal) = bytes.split_at(bytes.len().saturating_sub(SHA1_OUTPUT_LEN));
    let sealed = [&password_bytes(password.as_bytes()), WHITENER_MESSAGE, body].concat();
    if digest(&SHA1_FOR_LEGACY_USE_ONLY, &sealed).as_ref() != seal {
        return Err(locked("its checksum does not match"));
    }
    let mut store = jks::KeyStore::with_options(jks::KeyStoreOptions {
        ordered_aliases: true,
        case_exact_aliases: true,
        ..Default::default()
    });
    store.load(bytes, password.as_bytes()).map_err(locked)?;
    let mut contents = Contents::default();
    for alias in store.aliases() {
        if let Ok(entry) = store.get_trusted_certificate_entry(&alias) {
            contents.trusted.push(entry.certificate.content.into());
            continue;
        }
        let entry = store.get_private_key_entry(&alias, password.as_bytes()).map_err(locked)?;
        let chain: Vec<_> = entry.certificate_chain.into_iter().map(|c| c.content.into()).collect();
        contents.trusted.extend(chain.first().cloned());
        if contents.key.is_none() {
            (contents.key, contents.chain) = (Some(private_key(&entry.private_key)?), chain);
        }
    }
    Ok(contents)
}

fn private_key(der: &[u8]) -> Result<PrivateKeyDer<'static>, StoreError> {
    PrivateKeyDer::try_from(der.to_vec()).map_err(|reason| StoreError::BadKey(reason.into()))
}

fn locked(error: impl ToString) -> StoreError {
    StoreError::Locked(error.to_string())
}
