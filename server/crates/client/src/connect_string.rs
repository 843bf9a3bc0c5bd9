//! Connect strings: `host:port,host:port/chroot`.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;

use zabra_wire::path::{self, PathError};

const DEFAULT_PORT: u16 = 2181;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConnectString {
    pub hosts: Vec<Host>,
    /// The node that the client sees as its root.
    pub chroot: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// A DNS name or an IP address, without brackets.
    pub name: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConnectStringError {
    #[error("{0:?} is not host, host:port or [IPv6 address]:port")]
    Host(String),
    #[error("the chroot is invalid: {0}")]
    Chroot(PathError),
}

impl FromStr for ConnectString {
    type Err = ConnectStringError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let (hosts, chroot) = text.find('/').map_or((text, path::ROOT), |at| text.split_at(at));
        path::validate(chroot).map_err(ConnectStringError::Chroot)?;
        let hosts = hosts.split(',').map(|host| host.trim().parse()).collect::<Result<_, _>>()?;
        Ok(Self { hosts, chroot: chroot.to_owned() })
    }
}

impl FromStr for Host {
    type Err = ConnectStringError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (name, suffix) = match text.strip_prefix('[') {
                Some(bracketed) => bracketed.split_once(']')?,
                None => text.split_at(text.find(':').unwrap_or(text.len())),
            };
            let port = match suffix {
                "" => DEFAULT_PORT,
                _ => suffix.strip_prefix(':')?.parse().ok()?,
            };
            (!name.is_empty()).then(|| Self { name: name.to_owned(), port })
        };
        parse().ok_or_else(|| ConnectStringError::Host(text.to_owned()))
    }
}

impl From<SocketAddr> for Host {
    fn from(address: SocketAddr) -> Self {
        Self { name: address.ip().to_string(), port: address.port() }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, port } = self;
        if name.contains(':') { write!(f, "[{name}]:{port}") } else { write!(f, "{name}:{port}") }
    }
}

/// Translates between the paths that the caller sees and those on the server.
#[derive(Clone, Debug)]
pub(crate) struct Chroot(Arc<str>);

impl Chroot {
    pub fn new(root: &str) -> Self {
        Self(root.trim_end_matches('/').into())
    }

    /// A relative path stays relative, for the server to refuse: joined to the chroot, it would
    /// name one of the chroot's siblings.
    pub fn to_server(&self, path: &str) -> String {
        match path {
            path::ROOT if !self.0.is_empty() => self.0.to_string(),
            _ if path.starts_with('/') => [&self.0, path].concat(),
            _ => path.to_owned(),
        }
    }

    pub fn to_client(&self, path: &str) -> String {
        match path.strip_prefix(&*self.0) {
            Some("") => path::ROOT,
            Some(below) if below.starts_with('/') => below,
            _ => path,
        }
        .to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_take_the_default_port_and_ipv6_brackets() {
        let parsed: ConnectString = " a, b:1 ,[::1]:2,[::2]/app/x\n".parse().unwrap();
        let hosts: Vec<_> = parsed.hosts.iter().map(Host::to_string).collect();
        assert_eq!(hosts, ["a:2181", "b:1", "[::1]:2", "[::2]:2181"]);
        assert_eq!(parsed.chroot, "/app/x");
    }

    #[test]
    fn malformed_strings_are_refused() {
        for text in ["", "/app", "a,", "a:", "a:70000", "::1", "[::1", "[::1]2", "a/x/", "a/.."] {
            assert!(text.parse::<ConnectString>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_chroot_translates_both_ways_and_cannot_be_left() {
        for (root, client, server) in [
            ("/", "/", "/"),
            ("/", "/a", "/a"),
            ("/app", "/", "/app"),
            ("/app", "/a", "/app/a"),
            ("/app", "le", "le"),
        ] {
            assert_eq!(Chroot::new(root).to_server(client), server);
            assert_eq!(Chroot::new(root).to_client(server), client);
        }
        assert_eq!(Chroot::new("/app").to_client("/apple"), "/apple");
    }
}
