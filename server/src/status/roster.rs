//! Where the members are, by `/zookeeper/config`.

use std::collections::HashSet;
use std::net::IpAddr;

use zabra_client::Host;
use zabra_zab::{MemberId, MemberSpec};

pub fn server_lines(config: &str) -> impl Iterator<Item = MemberSpec> {
    config.lines().filter_map(|line| line.parse().ok())
}

/// Without their spaces, and including those that only a server can judge.
pub fn unparsed_server_lines(config: &str) -> impl Iterator<Item = String> {
    let lines = config.lines().map(str::trim).filter(|line| line.starts_with("server."));
    lines.map(|line| line.replace(' ', ""))
}

/// The membership's version, in hex.
pub fn version(config: &str) -> &str {
    config.lines().find_map(|line| line.strip_prefix("version=")).unwrap_or("0")
}

/// Where a member serves clients, if its line says.
pub fn client_host(spec: &MemberSpec) -> Option<Host> {
    let client = spec.address.client.as_ref()?;
    let is_wildcard = client.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
    let name = if is_wildcard { &spec.address.host } else { &client.host };
    Some(Host { name: name.clone(), port: client.port })
}

/// An address for each member, or `None` if they cannot be told apart.
///
/// A line may lack the client port, and has no place for a second one with TLS. Such members are
/// taken to use `known_port`, on which one of them has answered.
pub fn addresses(
    members: &[MemberSpec],
    known_port: u16,
    uses_tls: bool,
) -> Option<Vec<(MemberId, Host)>> {
    let ports_apply =
        !uses_tls || members.iter().filter_map(client_host).any(|host| host.port == known_port);
    let address = |spec: &MemberSpec| match client_host(spec) {
        Some(host) if ports_apply => host,
        _ => Host { name: spec.address.host.clone(), port: known_port },
    };
    let addresses: Vec<_> = members.iter().map(|spec| (spec.id, address(spec))).collect();
    let distinct: HashSet<_> = addresses.iter().map(|(_, host)| host.to_string()).collect();
    (!members.is_empty() && distinct.len() == members.len()).then_some(addresses)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(config: &str, known_port: u16, uses_tls: bool) -> Option<String> {
        let addresses = addresses(&server_lines(config).collect::<Vec<_>>(), known_port, uses_tls)?;
        Some(addresses.iter().map(|(id, host)| format!("{id}={host} ")).collect())
    }

    #[test]
    fn a_wildcard_or_a_missing_port_means_the_peer_host() {
        let config =
            "server.1=a:1:2;0.0.0.0:2181\nserver.2=b:1:2;c:2182\nserver.3=d:1:2\nversion=0";
        assert_eq!(found(config, 99, false).unwrap(), "1=a:2181 2=c:2182 3=d:99 ");
        assert_eq!(found(config, 2281, true).unwrap(), "1=a:2281 2=b:2281 3=d:2281 ");
    }

    #[test]
    fn one_member_is_not_counted_as_several() {
        assert_eq!(found("server.1=localhost:1:2\nserver.2=localhost:3:4", 2181, false), None);
    }
}
