//! Keys for TLS, made with keytool as ZooKeeper's own guide describes.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::Member;

const STORE_PASSWORD: &str = "test-only";

/// A key in a PKCS#12 store, and its self-signed certificate for this machine in PEM.
pub struct Identity {
    key_store: PathBuf,
    pub certificate: PathBuf,
}

impl Identity {
    /// Writes `stem` with the extensions `p12` and `pem`.
    pub fn create(stem: &Path, subject: &str) -> Result<Self> {
        let (key_store, certificate) = (stem.with_extension("p12"), stem.with_extension("pem"));
        let keytool = |arguments: &str, last: &OsStr| {
            let mut command = Command::new("keytool");
            command.args(arguments.split(' ')).arg(last);
            command.args(["-storepass", STORE_PASSWORD, "-keystore"]).arg(&key_store);
            let output = command.output().context("cannot run keytool")?;
            ensure!(output.status.success(), "keytool failed: {output:?}");
            Ok(())
        };
        let generate = "-genkeypair -keyalg EC -ext san=ip:127.0.0.1,dns:localhost -dname";
        keytool(generate, subject.as_ref())?;
        keytool("-exportcert -rfc -file", certificate.as_ref())?;
        Ok(Self { key_store, certificate })
    }

    /// The settings that present this identity and trust only `trusted`. The prefix is `ssl` or
    /// `ssl.quorum` for a server, and `zookeeper.ssl` for the Java client.
    pub fn settings(&self, prefix: &str, trusted: &Self) -> [String; 3] {
        [
            format!("{prefix}.keyStore.location={}", self.key_store.display()),
            format!("{prefix}.keyStore.password={STORE_PASSWORD}"),
            format!("{prefix}.trustStore.location={}", trusted.certificate.display()),
        ]
    }

    /// Opens `member`'s secure port, from its next start.
    pub fn serve_clients(&self, member: &Member, trusted: &Self) -> Result<()> {
        member.configure("serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory")?;
        member.configure(&format!("secureClientPort={}", member.secure_port))?;
        member.configure("secureClientPortAddress=127.0.0.1")?;
        self.settings("ssl", trusted).iter().try_for_each(|line| member.configure(line))
    }

    /// Puts the links between `member` and its peers under TLS, from its next start.
    pub fn serve_peers(&self, member: &Member) -> Result<()> {
        member.configure("sslQuorum=true")?;
        self.settings("ssl.quorum", self).iter().try_for_each(|line| member.configure(line))
    }
}
