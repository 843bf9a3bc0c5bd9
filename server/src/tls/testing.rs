//! Certificates for tests.

use std::fs;
use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::CertificateDer;
use tempfile::TempDir;

/// A certificate authority, and a directory for the files that it issues.
pub struct Authority {
    pub issuer: CertifiedIssuer<'static, KeyPair>,
    directory: TempDir,
}

pub struct Leaf {
    pub key: KeyPair,
    pub certificate: CertificateDer<'static>,
}

pub fn params(common_name: &str, hosts: &[&str]) -> CertificateParams {
    let hosts: Vec<_> = hosts.iter().map(|host| host.to_string()).collect();
    let mut params = CertificateParams::new(hosts).unwrap();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

impl Authority {
    pub fn new() -> Self {
        let mut params = params("authority", &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(
            params,
            KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap(),
        )
        .unwrap();
        Self { issuer, directory: tempfile::tempdir().unwrap() }
    }

    pub fn issue(&self, params: CertificateParams) -> Leaf {
        let key = KeyPair::generate().unwrap();
        Leaf { certificate: params.signed_by(&key, &self.issuer).unwrap().into(), key }
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.directory.path().join(name);
        fs::write(&path, contents).unwrap();
        path
    }

    /// zoo.cfg lines that present `leaf` from the file `name`, and trust this authority.
    pub fn settings(&self, prefix: &str, name: &str, leaf: &Leaf) -> String {
        format!(
            "{prefix}.keyStore.location={}\n{prefix}.trustStore.location={}\n",
            self.write(name, leaf.pem()).display(),
            self.write(&format!("{name}.trust"), self.issuer.pem()).display(),
        )
    }
}

impl Leaf {
    pub fn pem(&self) -> String {
        let certificate = pem::Pem::new("CERTIFICATE", self.certificate.to_vec());
        self.key.serialize_pem() + &pem::encode(&certificate)
    }
}
