//! Logins and TLS, with files from the tools that people use: openssl and keytool.

mod logins;
mod secrets;
mod stores;
pub mod users;

use std::path::Path;

use tokio::process::Command;

use crate::support::*;

/// `authority NAME` makes a CA, and `issue CA NAME [HOST]` a certificate from it.
const FUNCTIONS: &str = r#"
    key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    authority() { openssl req -x509 $key -subj "/CN=$1" -keyout $1.key -out $1.crt; }
    issue() {
        openssl req -x509 $key -subj "/CN=$2" -keyout $2.key -out $2.crt -CA $1.crt -CAkey $1.key \
            -addext basicConstraints=CA:false -addext subjectAltName=${3:-IP:127.0.0.1}
        cat $2.key $2.crt >$2.pem
    }
"#;

async fn make_certificates(directory: &Path, script: &str) -> Result<()> {
    shell(directory, &format!("{FUNCTIONS}{script}")).await.map(drop)
}

fn use_stores(member: &Member, prefix: &str, key_store: &Path, trust_store: &Path) -> Result<()> {
    member.configure(&format!("{prefix}.keyStore.location={}", key_store.display()))?;
    member.configure(&format!("{prefix}.trustStore.location={}", trust_store.display()))
}

/// Runs shell commands in `directory`, and returns what they print.
async fn shell(directory: &Path, script: &str) -> Result<String> {
    run(Command::new("sh").args(["-ec", script]).current_dir(directory)).await
}

async fn logged(member: &Member, text: &str) -> Result<()> {
    eventually(text, async || member.log().contains(text).then_some(()).context("it is not logged"))
        .await
}
