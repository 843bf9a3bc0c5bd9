//! Listening sockets.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::time::Duration;
use std::{fmt, io};

use socket2::{Domain, Socket, Type};
use tokio::net::TcpStream;
use tokio::task::{AbortHandle, JoinSet};

pub const BACKLOG: i32 = 4096;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// Where to listen, and the setting that says so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListenAddress {
    /// A name or an IP address. With none, every address of both IP versions.
    pub host: Option<String>,
    pub port: u16,
    pub setting: &'static str,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address} ({}): {cause}", address.setting)]
pub struct ListenError {
    pub address: ListenAddress,
    pub cause: io::Error,
}

impl ListenAddress {
    pub fn new(host: Option<&str>, port: u16, setting: &'static str) -> Self {
        // Java reads either wildcard as both.
        let host = host.map(|host| host.trim_matches(['[', ']']));
        let host = host.filter(|host| !matches!(*host, "0.0.0.0" | "::"));
        Self { host: host.map(str::to_owned), port, setting }
    }

    /// A listener on the current runtime.
    pub fn bind(&self) -> Result<Listener, ListenError> {
        let address = self.clone();
        match self.try_bind().and_then(tokio::net::TcpListener::from_std) {
            Ok(socket) => Ok(Listener { socket, address }),
            Err(cause) => Err(ListenError { address, cause }),
        }
    }

    fn try_bind(&self) -> io::Result<TcpListener> {
        let (socket, address) = match &self.host {
            Some(host) => {
                let resolved = (host.as_str(), self.port).to_socket_addrs()?;
                // Like Java, prefer IPv4 for a name such as `localhost` that has both.
                let address = resolved.min_by_key(SocketAddr::is_ipv6);
                let address = address.ok_or(io::ErrorKind::AddrNotAvailable)?;
                (Socket::new(Domain::for_address(address), Type::STREAM, None)?, address)
            }
            None => match Socket::new(Domain::IPV6, Type::STREAM, None) {
                Ok(socket) => {
                    socket.set_only_v6(false)?;
                    (socket, (Ipv6Addr::UNSPECIFIED, self.port).into())
                }
                // The kernel has no IPv6.
                Err(_) => (
                    Socket::new(Domain::IPV4, Type::STREAM, None)?,
                    (Ipv4Addr::UNSPECIFIED, self.port).into(),
                ),
            },
        };
        socket.set_reuse_address(true)?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        Ok(socket.into())
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.as_deref().unwrap_or("0.0.0.0") {
            host if host.contains(':') => write!(f, "[{host}]:{}", self.port),
            host => write!(f, "{host}:{}", self.port),
        }
    }
}

pub struct Listener {
    socket: tokio::net::TcpListener,
    pub address: ListenAddress,
}

impl Listener {
    /// The next connection. Errors pass, such as having no descriptor left, so they are waited out.
    pub async fn accept(&self) -> (TcpStream, SocketAddr) {
        loop {
            match self.socket.accept().await {
                Ok(accepted) => return accepted,
                Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
            }
        }
    }

    /// Follows a reconfiguration to `port`, or stays where it is if that cannot be had.
    pub fn move_to(&mut self, port: u16) {
        if port == self.address.port {
            return;
        }
        let address = ListenAddress { port, setting: "reconfig", ..self.address.clone() };
        match address.bind() {
            Ok(moved) => {
                tracing::info!(from = %self.address, to = %address, "moved to a reconfigured port");
                *self = moved;
            }
            Err(error) => tracing::error!("staying on {}: {error}", self.address),
        }
    }
}

/// Tasks that serve callers whom we do not know yet. When there are too many the oldest is
/// dropped, so that idle connections cannot keep a real caller out.
pub struct Strangers<T> {
    tasks: JoinSet<T>,
    oldest_first: VecDeque<AbortHandle>,
}

impl<T: Send + 'static> Strangers<T> {
    pub const LIMIT: usize = 128;

    pub fn spawn(&mut self, task: impl Future<Output = T> + Send + 'static) {
        self.oldest_first.retain(|task| !task.is_finished());
        if self.oldest_first.len() == Self::LIMIT {
            self.oldest_first.pop_front().iter().for_each(AbortHandle::abort);
        }
        self.oldest_first.push_back(self.tasks.spawn(task));
    }

    /// The result of the next task to finish. Cancel-safe, and pending while there are none.
    pub async fn next(&mut self) -> T {
        while let Some(joined) = self.tasks.join_next().await {
            if let Ok(result) = joined {
                return result;
            }
        }
        std::future::pending().await
    }
}

impl<T> Default for Strangers<T> {
    fn default() -> Self {
        Self { tasks: JoinSet::new(), oldest_first: VecDeque::new() }
    }
}
