//! Opens a connection to a peer port, for a link or a probe.

use std::io;
use std::net::{IpAddr, SocketAddr};

use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;

use super::hello::{Answer, Hello};
use super::{Context, Stream, resolve};
use crate::tls::{self, certificate};

/// Connects to `host` and `port`, over TLS if peers use it, and sends `hello`.
pub async fn exchange_hello(
    context: &Context,
    host: &str,
    port: u16,
    hello: Hello,
) -> io::Result<(Stream, Answer)> {
    let socket = connect_socket(context, host, port).await?;
    context.tune(&socket)?;
    let mut stream: Stream = match context.credentials.peer_tls() {
        Some(tls) => {
            let stream = tls.connect(socket, host).await?;
            if tls::presented(stream.get_ref().1).is_some_and(certificate::names_backup) {
                return Err(io::Error::other(certificate::BackupOnly));
            }
            Box::new(stream)
        }
        None => Box::new(socket),
    };
    let answer = hello.send(&mut stream).await?;
    Ok((stream, answer))
}

async fn connect_socket(context: &Context, host: &str, port: u16) -> io::Result<TcpStream> {
    let sources = match &context.host {
        Some(own_host) if !context.certificates_name_hosts() => {
            resolve(own_host).await.unwrap_or_default()
        }
        _ => Vec::new(),
    };
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for target in resolve(host).await? {
        let connecting = socket_towards(target, &sources)?.connect(SocketAddr::new(target, port));
        let connected = timeout(context.failure_timeout, connecting).await;
        outcome = connected.unwrap_or_else(|elapsed| Err(elapsed.into()));
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// A version 1 peer checks the source address, so bind our listed address if this machine has it.
fn socket_towards(target: IpAddr, sources: &[IpAddr]) -> io::Result<TcpSocket> {
    let socket = if target.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    let mut usable = sources.iter().filter(|source| source.is_loopback() == target.is_loopback());
    usable.any(|source| socket.bind(SocketAddr::new(*source, 0)).is_ok());
    Ok(socket)
}
