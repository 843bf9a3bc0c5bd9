//! Finds an ensemble's members, and asks them all.

use anyhow::{Result, anyhow};
use serde::{Serialize, Serializer};
use zabra_client::{Client, Host};
use zabra_wire::ErrorCode;
use zabra_zab::{MemberId, MemberSpec, Role, Zxid};

use super::probe::{ProbeError, probe};
use super::{Health, Mode, Report, roster};
use crate::shell::text;
use crate::target::Endpoint;

/// Remembers the membership, which cannot be read while there is no quorum.
pub struct Surveyor {
    endpoint: Endpoint,
    client: Option<Client>,
    members: Vec<MemberSpec>,
    /// Empty unless the members have been reached at the addresses in the membership.
    addresses: Vec<(MemberId, Host)>,
}

pub struct Survey {
    pub rows: Vec<Row>,
    pub voters: Option<usize>,
    /// Why the membership could not be read.
    unlisted: Option<String>,
}

pub struct Row {
    pub id: Option<MemberId>,
    pub host: Host,
    pub report: Result<Report, ProbeError>,
    /// Transactions behind the leader.
    pub lag: Option<u64>,
}

impl Surveyor {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, client: None, members: Vec::new(), addresses: Vec::new() }
    }

    /// The session that reads the membership, once there is one.
    pub fn client(&self) -> Option<&Client> {
        self.client.as_ref()
    }

    pub async fn close(&self) {
        if let Some(client) = &self.client {
            self.endpoint.close(client).await;
        }
    }

    pub async fn survey(&mut self) -> Survey {
        let mut rows = self.ask(&self.addresses).await;
        let mut unlisted = None;
        let serving: Vec<_> = rows.iter().filter(|r| r.serves()).map(|r| r.host.clone()).collect();
        if let Some(known_port) = serving.first().map(|host| host.port) {
            unlisted = self.read_membership(serving).await.err().map(|error| format!("{error:#}"));
            let uses_tls = self.endpoint.options.tls.is_some();
            let listed = roster::addresses(&self.members, known_port, uses_tls).unwrap_or_default();
            if listed != self.addresses {
                // Through a forwarded port, the members' own names lead nowhere.
                let found = self.ask(&listed).await;
                if found.iter().any(Row::serves) {
                    (rows, self.addresses) = (found, listed);
                }
            }
        }
        let leader = rows.iter().flat_map(|row| &row.report).find(|it| it.role == Mode::Leader);
        let leader = leader.map(|report| Zxid(report.zxid));
        for row in &mut rows {
            row.lag = leader
                .zip(row.report.as_ref().ok())
                .map(|(at, it)| transactions_between(Zxid(it.zxid), at));
        }
        let voters = self.members.iter().filter(|member| member.role == Role::Voter).count();
        Survey { rows, voters: (voters > 0).then_some(voters), unlisted }
    }

    /// Asks these members at once, or the servers that the user named if there are none.
    async fn ask(&self, members: &[(MemberId, Host)]) -> Vec<Row> {
        let mut asked: Vec<_> = members.iter().map(|(id, host)| (Some(*id), host)).collect();
        for host in self.endpoint.servers.hosts.iter().filter(|_| members.is_empty()) {
            if !asked.contains(&(None, host)) {
                asked.push((None, host));
            }
        }
        let (tls, patience) = (&self.endpoint.options.tls, self.endpoint.options.patience);
        let start =
            |(_, host): &(_, &Host)| tokio::spawn(probe((*host).clone(), tls.clone(), patience));
        let probes: Vec<_> = asked.iter().map(start).collect();
        let mut rows = Vec::new();
        for ((id, host), probe) in asked.into_iter().zip(probes) {
            let report = probe.await.expect("a probe does not panic");
            rows.push(Row { id, host: host.clone(), report, lag: None });
        }
        rows
    }

    async fn read_membership(&mut self, serving: Vec<Host>) -> Result<()> {
        let client = match self.client.take() {
            Some(client) => client,
            None => {
                let mut endpoint = self.endpoint.clone();
                endpoint.servers.hosts = serving;
                endpoint.connect().await?.0
            }
        };
        let config =
            tokio::time::timeout(self.endpoint.options.patience, client.get_config()).await;
        let config = config.unwrap_or(Err(ErrorCode::ConnectionLoss));
        // The next session starts from the members that serve by then.
        if !matches!(config, Err(ErrorCode::ConnectionLoss | ErrorCode::SessionExpired)) {
            self.client = Some(client);
        }
        let (config, _) = config.map_err(|error| match error {
            ErrorCode::SessionClosedRequireAuth => anyhow!("{error}; log in with --auth"),
            _ => error.into(),
        })?;
        self.members = roster::server_lines(&String::from_utf8_lossy(&config)).collect();
        Ok(())
    }
}

/// Zero if `from` is ahead, as a member can seem to be when it was asked later. Between epochs
/// only the later one's transactions can be counted.
pub fn transactions_between(from: Zxid, to: Zxid) -> u64 {
    to.0.saturating_sub(from.max(Zxid::new(to.epoch(), 0)).0)
}

impl Survey {
    pub fn health(&self) -> Health {
        let serving = self.count(&[Mode::Leader, Mode::Follower]);
        match self.voters {
            _ if self.count(&[Mode::Standalone]) > 0 => Health::Standalone,
            Some(voters) if serving > voters / 2 => {
                Health::Quorum { serving: serving.min(voters), voters }
            }
            _ if self.rows.iter().any(Row::serves) => Health::Unknown,
            _ if self.rows.iter().any(Row::answers) => Health::NoQuorum,
            _ => Health::Unseen,
        }
    }

    /// Whether every voter, and every other member that was asked, serves.
    pub fn is_whole(&self) -> bool {
        self.rows.iter().all(Row::serves)
            && match self.health() {
                Health::Quorum { serving, voters } => serving == voters,
                health => health == Health::Standalone,
            }
    }

    /// The highest cluster version that a member reports. It never falls.
    pub fn find_cluster_version(&self) -> Option<u64> {
        self.rows.iter().flat_map(|row| &row.report).filter_map(|it| it.cluster_version).max()
    }

    /// The cluster version, and whether members can still return to an earlier release.
    pub fn describe_cluster_version(&self) -> Option<String> {
        let current = self.find_cluster_version()?;
        let reports = self.rows.iter().flat_map(|row| &row.report);
        let supported = reports.filter_map(|report| report.supported_cluster_version).max()?;
        let outlook = match current < supported {
            true => format!("members can be rolled back to a release that supports {current}"),
            false => format!("a release that does not support {current} cannot rejoin"),
        };
        Some(format!("Cluster version {current}, of {supported} supported: {outlook}."))
    }

    /// What went wrong, a line each.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let failed =
            self.rows.iter().filter_map(|row| Some((&row.host, row.report.as_ref().err()?)));
        let unlisted = self.unlisted.iter().map(|why| format!("cannot read the membership: {why}"));
        failed.map(|(host, why)| format!("{host}: {why}")).chain(unlisted).map(|it| text::line(&it))
    }

    fn count(&self, roles: &[Mode]) -> usize {
        self.rows.iter().flat_map(|row| &row.report).filter(|it| roles.contains(&it.role)).count()
    }
}

impl Row {
    pub const HEADINGS: [&str; 8] =
        ["ID", "ADDRESS", "ROLE", "ZXID", "LAG", "CONNECTIONS", "NODES", "VERSION"];

    pub fn serves(&self) -> bool {
        self.report.as_ref().is_ok_and(|report| report.role != Mode::ReadOnly)
    }

    fn answers(&self) -> bool {
        matches!(self.report, Ok(_) | Err(ProbeError::NotServing))
    }

    pub fn role(&self) -> String {
        match &self.report {
            Ok(report) => report.role.to_string(),
            Err(ProbeError::NotServing) => "looking".to_owned(),
            Err(_) => "unreachable".to_owned(),
        }
    }

    pub fn cells(&self) -> [String; 8] {
        let report = self.report.as_ref().ok();
        [
            self.id.map(|id| id.to_string()),
            Some(self.host.to_string()),
            Some(self.role()),
            report.map(|report| Zxid(report.zxid).to_string()),
            self.lag.map(|lag| lag.to_string()),
            report.map(|report| report.connections.to_string()),
            report.map(|report| report.nodes.to_string()),
            report.map(|report| report.version.clone()),
        ]
        .map(|cell| text::line(cell.as_deref().unwrap_or("-")))
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut row =
            self.report.as_ref().map_or(serde_json::json!({}), |it| serde_json::json!(it));
        row["id"] = self.id.into();
        row["address"] = self.host.to_string().into();
        row["role"] = self.role().into();
        row["lag"] = self.lag.into();
        row.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lag_counts_transactions_and_not_epochs() {
        assert_eq!(transactions_between(Zxid::new(2, 4), Zxid::new(2, 9)), 5);
        assert_eq!(transactions_between(Zxid::new(2, 9), Zxid::new(2, 4)), 0);
        assert_eq!(transactions_between(Zxid::new(1, 70), Zxid::new(2, 0)), 0);
        assert_eq!(transactions_between(Zxid::new(1, 70), Zxid::new(2, 3)), 3);
    }
}
