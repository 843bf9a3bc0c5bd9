//! Key and trust stores for Java.

use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};

use super::{Error, Identity, certificates_in};

/// The password is random and lies beside the store, so stretching it would protect nothing.
const ITERATIONS: u32 = 2048;

pub fn key_store(identity: &Identity, password: &str) -> Result<Vec<u8>, Error> {
    let key = PrivateKey::from_der(identity.key_der()?.secret_der())?;
    let chain = PrivateKeyChain::new("client", key, certificates(&identity.chain)?);
    let mut store = KeyStore::new();
    store.add_entry("client", KeyStoreEntry::PrivateKeyChain(chain));
    write(&store, password)
}

pub fn trust_store(bundle: &str, password: &str) -> Result<Vec<u8>, Error> {
    let mut store = KeyStore::new();
    for (index, certificate) in certificates(bundle)?.into_iter().enumerate() {
        store.add_entry(&format!("ca-{index}"), KeyStoreEntry::Certificate(certificate));
    }
    write(&store, password)
}

fn certificates(pem: &str) -> Result<Vec<Certificate>, Error> {
    certificates_in(pem)?.iter().map(|der| Ok(Certificate::from_der(der)?)).collect()
}

fn write(store: &KeyStore, password: &str) -> Result<Vec<u8>, Error> {
    let writer = store.writer(password);
    Ok(writer.encryption_iterations(ITERATIONS).mac_iterations(ITERATIONS).write()?)
}
