//! Apache's `server.N=host:2888:3888:participant;2181` lines.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{MemberId, Role};

/// Where a member listens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub peer_port: u16,
    /// Nothing listens here. It is kept because clients expect it in `/zookeeper/config`.
    pub election_port: u16,
    pub client: Option<ClientAddress>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientAddress {
    /// `0.0.0.0` if the line gave only a port.
    pub host: String,
    pub port: u16,
}

/// One server line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberSpec {
    pub id: MemberId,
    pub role: Role,
    pub address: Address,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ServerLineError {
    #[error("expected server.ID=host:port:port[:participant|observer][;[host:]port]")]
    Shape,
    #[error("{0:?} is not a member id")]
    Id(String),
    #[error("{0:?} is not a host name or an IP address")]
    Host(String),
    #[error("{0:?} is not a port")]
    Port(String),
    #[error("{0:?} is neither participant nor observer")]
    Role(String),
    #[error("a member has one address; remove the alternatives after |")]
    SeveralAddresses,
}

impl Address {
    /// Whether `host` is `0.0.0.0` or `::`, on which a member can listen but not be reached.
    pub fn is_wildcard(&self) -> bool {
        self.host.parse().is_ok_and(|address: IpAddr| address.is_unspecified())
    }
}

impl FromStr for MemberSpec {
    type Err = ServerLineError;

    fn from_str(line: &str) -> Result<Self, Self::Err> {
        let (key, value) = line.split_once('=').ok_or(ServerLineError::Shape)?;
        let id = key.trim().strip_prefix("server.").ok_or(ServerLineError::Shape)?;
        let id = id.parse().map_err(|_| ServerLineError::Id(id.to_owned()))?;
        if value.contains('|') {
            return Err(ServerLineError::SeveralAddresses);
        }
        let (peer, client) = match value.split_once(';') {
            Some((peer, client)) => (peer, Some(client.trim().parse()?)),
            None => (value, None),
        };
        let (host, rest) = split_host(peer.trim())?;
        let (peer_port, election_port, role) = match rest.split(':').collect::<Vec<_>>()[..] {
            [peer, election] => (port(peer)?, port(election)?, Role::Voter),
            [peer, election, role] => (port(peer)?, port(election)?, role.trim().parse()?),
            _ => return Err(ServerLineError::Shape),
        };
        Ok(Self { id, role, address: Address { host, peer_port, election_port, client } })
    }
}

impl FromStr for ClientAddress {
    type Err = ServerLineError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, rest) =
            if text.contains(':') { split_host(text)? } else { ("0.0.0.0".to_owned(), text) };
        Ok(Self { host, port: port(rest)? })
    }
}

impl FromStr for Role {
    type Err = ServerLineError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "participant" => Ok(Self::Voter),
            "observer" => Ok(Self::Observer),
            _ => Err(ServerLineError::Role(text.to_owned())),
        }
    }
}

fn split_host(text: &str) -> Result<(String, &str), ServerLineError> {
    let (host, rest) = match text.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once("]:"),
        None => text.split_once(':'),
    }
    .ok_or(ServerLineError::Shape)?;
    // The host is written back into `/zookeeper/config`, where it must not start a new line.
    let plain = |c: char| c.is_ascii_alphanumeric() || ".-_:%".contains(c);
    if host.is_empty() || host.len() > 255 || !host.chars().all(plain) {
        return Err(ServerLineError::Host(host.to_owned()));
    }
    Ok((host.to_owned(), rest))
}

fn port(text: &str) -> Result<u16, ServerLineError> {
    text.trim().parse().map_err(|_| ServerLineError::Port(text.to_owned()))
}

fn write_endpoint(f: &mut fmt::Formatter<'_>, host: &str, port: u16) -> fmt::Result {
    if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
}

impl fmt::Display for MemberSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, peer_port, election_port, client } = &self.address;
        write!(f, "server.{}=", self.id)?;
        write_endpoint(f, host, *peer_port)?;
        write!(f, ":{election_port}:{}", self.role)?;
        client.iter().try_for_each(|client| write!(f, ";{client}"))
    }
}

impl fmt::Display for ClientAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_endpoint(f, &self.host, self.port)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Voter => "participant",
            Self::Observer => "observer",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_printed_as_apache_prints_them() {
        for (line, printed) in [
            ("server.1=a:2888:3888", "server.1=a:2888:3888:participant"),
            ("server.2 = a:1:2:OBSERVER ; 2181 ", "server.2=a:1:2:observer;0.0.0.0:2181"),
            ("server.3=[::1]:1:2;[::1]:3", "server.3=[::1]:1:2:participant;[::1]:3"),
        ] {
            assert_eq!(line.parse::<MemberSpec>().unwrap().to_string(), printed);
        }
    }

    #[test]
    fn a_bad_line_names_its_fault() {
        for (line, error) in [
            ("server.1=a:2888", ServerLineError::Shape),
            ("server.x=a:1:2", ServerLineError::Id("x".into())),
            ("server.1=a\nb:1:2", ServerLineError::Host("a\nb".into())),
            ("server.1=a:1:70000", ServerLineError::Port("70000".into())),
            ("server.1=a:1:2:voter", ServerLineError::Role("voter".into())),
            ("server.1=a:1:2|b:1:2", ServerLineError::SeveralAddresses),
        ] {
            assert_eq!(line.parse::<MemberSpec>(), Err(error));
        }
    }
}
