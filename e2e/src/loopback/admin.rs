//! The admin protocol on the peer port, through the `openssl` command.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use super::{Member, within};

/// A self-signed certificate for 127.0.0.1 and its key, in one PEM file.
pub struct PeerCertificate {
    pub path: PathBuf,
}

impl PeerCertificate {
    /// `dns_name` decides which protocols the holder may use, besides that of the members.
    pub async fn create(path: PathBuf, dns_name: &str) -> Result<Self> {
        let mut command = Command::new("openssl");
        command.args("req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(' '));
        command.args(["-keyout", "-", "-subj", &format!("/CN={dns_name}"), "-addext"]);
        command.arg(format!("subjectAltName=IP:127.0.0.1,DNS:{dns_name}"));
        let output = command.output().await.context("cannot run openssl")?;
        ensure!(output.status.success(), "openssl req failed: {output:?}");
        std::fs::write(&path, output.stdout)?;
        Ok(Self { path })
    }

    /// Makes `member` present this certificate to its peers, from its next start.
    pub fn enable_quorum_tls(&self, member: &Member, trust_store: &Path) -> Result<()> {
        member.configure("sslQuorum=true")?;
        member.configure(&format!("ssl.quorum.keyStore.location={}", self.path.display()))?;
        member.configure(&format!("ssl.quorum.trustStore.location={}", trust_store.display()))
    }

    /// Sends one line of JSON to `member`, and returns the line that it answers.
    pub async fn send_request(&self, member: &Member, request: &str) -> Result<String> {
        let mut command = Command::new("openssl");
        command.args(["s_client", "-quiet", "-alpn", "zabra-admin/1", "-cert"]).arg(&self.path);
        command.args(["-connect", &format!("127.0.0.1:{}", member.peer_port)]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.kill_on_drop(true).spawn().context("cannot run openssl")?;
        let stdin = child.stdin.as_mut().context("openssl has no stdin")?;
        stdin.write_all(format!("{request}\n").as_bytes()).await?;
        let mut lines =
            BufReader::new(child.stdout.take().context("openssl has no stdout")?).lines();
        let reply = within("the admin reply", lines.next_line()).await??;
        reply.with_context(|| format!("member {} closed the admin connection", member.id))
    }

    /// The admin `Status` of `member`, as JSON, since its fields differ between releases.
    pub async fn get_status(&self, member: &Member) -> Result<Value> {
        let reply: Value = serde_json::from_str(&self.send_request(member, "\"Status\"").await?)?;
        reply.get("Ok").cloned().with_context(|| format!("member {} answered {reply}", member.id))
    }
}
