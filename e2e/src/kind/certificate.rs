//! Certificates from an authority that is not the operator's.

use std::process::Command;

use super::Run;

/// A certificate for this host with the subject `CN=zoo`, and its key.
pub fn self_signed(host: &str) -> (String, String) {
    let pem = Command::new("openssl")
        .args("req -x509 -newkey rsa:2048 -nodes -keyout /dev/stdout -subj /CN=zoo".split(' '))
        .args(["-addext", "basicConstraints=CA:FALSE", "-addext"])
        .arg(format!("subjectAltName=DNS:{host}"))
        .run();
    let (key, certificate) = pem.split_at(pem.find("-----BEGIN CERT").expect("it follows the key"));
    (certificate.to_owned(), key.to_owned())
}
