//! Asking the members for a backup, as an administrator.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use zabra_admin::{BACKUP_ALPN, BackupReply};
use zabra_client::Host;

use super::{HTTP_PATH, HTTP_UPGRADE};
use crate::target::Endpoint;

/// Once a member has begun to send.
const SILENCE_MAX: Duration = Duration::from_secs(30);
const HEAD_BYTES_MAX: u64 = 16 << 10;

pub type Download = Box<dyn BufRead>;

enum Proof<'a> {
    /// For the peer port.
    Certificate(&'a ClientConfig),
    /// For the HTTP port.
    Login(&'a str),
}

/// The snapshot of whichever member leads.
pub fn from_leader(members: &Endpoint) -> Result<Download> {
    let proof = match (&members.options.tls, &members.credential) {
        (Some(tls), _) => Proof::Certificate(tls),
        (None, Some(login)) => Proof::Login(login),
        (None, None) => bail!(
            "a backup is for administrators: give --auth with the login of zoo.cfg's superDigest, \
             or an administrator's certificate"
        ),
    };
    let mut refusals = String::new();
    for host in &members.servers.hosts {
        match ask(host, &proof, members.options.patience) {
            Ok(download) => return Ok(download),
            Err(error) => refusals += &format!("\n  {host}: {error:#}"),
        }
    }
    bail!("no member gave a backup:{refusals}")
}

fn ask(host: &Host, proof: &Proof<'_>, patience: Duration) -> Result<Download> {
    let socket = connect(host, patience)?;
    let timeouts = socket.try_clone()?;
    timeouts.set_read_timeout(Some(patience))?;
    let mut download: Download = match *proof {
        Proof::Certificate(config) => {
            let mut config = config.clone();
            config.alpn_protocols = vec![BACKUP_ALPN.to_vec()];
            let name = ServerName::try_from(host.name.clone())?;
            let connection = ClientConnection::new(config.into(), name)?;
            Box::new(BufReader::new(StreamOwned::new(connection, socket)))
        }
        Proof::Login(login) => upgrade(socket, host, login)?,
    };
    read_consent(&mut download)?;
    timeouts.set_read_timeout(Some(SILENCE_MAX))?;
    Ok(download)
}

fn connect(host: &Host, patience: Duration) -> Result<TcpStream> {
    let mut last = Err(anyhow!("it has no address"));
    for address in (host.name.as_str(), host.port).to_socket_addrs()? {
        last = TcpStream::connect_timeout(&address, patience).map_err(Into::into);
        if last.is_ok() {
            break;
        }
    }
    last
}

fn upgrade(mut socket: TcpStream, host: &Host, login: &str) -> Result<Download> {
    ensure!(!login.contains(char::is_control), "the login holds a control character");
    let request = format!(
        "GET {HTTP_PATH} HTTP/1.1\r\nHost: {host}\r\nAuthorization: digest {login}\r\n\
         Connection: upgrade\r\nUpgrade: {HTTP_UPGRADE}\r\n\r\n"
    );
    socket.write_all(request.as_bytes())?;
    let mut download = BufReader::new(socket);
    read_upgrade(&mut download)?;
    Ok(Box::new(download))
}

/// Reads the head of an HTTP response, which must switch protocols.
pub fn read_upgrade(source: impl BufRead) -> Result<()> {
    let mut head = source.take(HEAD_BYTES_MAX);
    match read_line(&mut head).unwrap_or_default().split(' ').nth(1) {
        Some("101") => {}
        Some("401" | "403") => bail!("it has no superDigest, or the login is not that one"),
        Some("429") => bail!("too many logins from this address have failed; retry in 5 seconds"),
        Some("501") => bail!("it has admin.snapshot.enabled=false; set that to true"),
        _ => bail!("this is not the HTTP port of a Zabra member"),
    }
    while !read_line(&mut head)?.trim().is_empty() {}
    Ok(())
}

/// Reads the line that comes before the snapshot.
pub fn read_consent(source: impl BufRead) -> Result<()> {
    let reply = read_line(&mut source.take(HEAD_BYTES_MAX))?;
    Ok(serde_json::from_str::<BackupReply>(&reply).context("its answer is not Zabra's")??)
}

fn read_line(source: &mut impl BufRead) -> Result<String> {
    let mut line = String::new();
    source.read_line(&mut line).context("it did not answer as it would an administrator")?;
    ensure!(line.ends_with('\n'), "it closed the connection");
    Ok(line)
}
