//! Members that share a configuration.

use std::ffi::OsString;
use std::fs;
use std::ops::{Index, IndexMut};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::ports::PortBlock;
use super::server::target_dir;
use super::{Member, Server, eventually};

/// The timing in Apache's sample file, and no limit that a test would meet by accident.
const COMMON_SETTINGS: &[&str] = &[
    "tickTime=2000",
    "initLimit=10",
    "syncLimit=5",
    "maxClientCnxns=0",
    "4lw.commands.whitelist=*",
    "admin.serverAddress=127.0.0.1",
];

const LOG_LINES_SHOWN: usize = 60;

/// The ensemble to lay out.
#[derive(Clone, Debug)]
pub struct Spec {
    pub server: Server,
    /// One voter alone is a standalone server.
    pub voters: u64,
    pub observers: u64,
    /// Lines of zoo.cfg, which replace any common setting of the same name.
    pub settings: Vec<String>,
    /// A command that runs each member, and leaves it the process that was started.
    pub wrapper: Vec<String>,
    /// The server's own command line, less the path of zoo.cfg.
    pub program: Vec<OsString>,
}

impl Spec {
    pub fn new(server: Server, voters: u64) -> Self {
        let (settings, wrapper, program) = (Vec::new(), Vec::new(), server.command_line());
        Self { server, voters, observers: 0, settings, wrapper, program }
    }

    pub fn set(mut self, line: impl Into<String>) -> Self {
        self.settings.push(line.into());
        self
    }

    /// Writes the files, and starts nothing.
    pub fn lay_out(self) -> Result<Ensemble> {
        // Not the system's temporary directory, which may be in memory and ignore fsync.
        let parent = target_dir().join("tmp");
        fs::create_dir_all(&parent)?;
        let root = TempDir::with_prefix_in("ensemble-", parent.canonicalize()?)?;
        let (members, ports) = (Vec::new(), PortBlock::claim()?);
        let mut ensemble = Ensemble { members, spec: self, root, ports, show_logs: true };
        let Self { voters, observers, .. } = ensemble.spec;
        for id in 1..=voters + observers {
            ensemble.push(id > voters)?;
        }
        ensemble.members.iter().try_for_each(|member| ensemble.write_config(member))?;
        Ok(ensemble)
    }

    /// Returns once every member serves.
    pub async fn start(self) -> Result<Ensemble> {
        let mut ensemble = self.lay_out()?;
        ensemble.start().await?;
        Ok(ensemble)
    }
}

/// Indexed by `myid`. Dropping it kills the processes, deletes their files, and prints the end
/// of each log, which the test runner shows if the test failed.
pub struct Ensemble {
    members: Vec<Member>,
    spec: Spec,
    root: TempDir,
    ports: PortBlock,
    show_logs: bool,
}

impl Ensemble {
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter()
    }

    pub fn running(&self) -> impl Iterator<Item = &Member> {
        self.members().filter(|member| member.is_running())
    }

    pub fn connect_string(&self) -> String {
        self.members().map(|member| member.host().to_string()).collect::<Vec<_>>().join(",")
    }

    /// Starts every member that is stopped, and waits until all serve.
    pub async fn start(&mut self) -> Result<()> {
        self.members
            .iter_mut()
            .filter(|member| !member.is_running())
            .try_for_each(Member::spawn)?;
        for member in &mut self.members {
            member.serving().await?;
        }
        Ok(())
    }

    pub fn kill(&mut self) -> Result<()> {
        self.members.iter_mut().try_for_each(Member::kill)
    }

    /// Lays out one more member, whose zoo.cfg alone knows of it. Returns its id.
    pub fn add(&mut self, observer: bool) -> Result<u64> {
        let id = self.push(observer)?;
        self.write_config(&self[id])?;
        Ok(id)
    }

    /// Makes the zoo.cfg of member `id` list exactly the members `listed_ids`.
    pub fn list_servers(&self, id: u64, listed_ids: &[u64]) -> Result<()> {
        self[id].set_server_lines(listed_ids.iter().map(|&listed| self[listed].server_line()))
    }

    /// Gives a member new ports for clients and peers, without telling it.
    pub fn change_ports(&mut self, id: u64) -> Result<()> {
        (self[id].client_port, self[id].peer_port) = (self.ports.take()?, self.ports.take()?);
        Ok(())
    }

    /// Waits until every running member serves under one leader. Returns the leader's id, and
    /// then those of the followers.
    pub async fn roles(&self) -> Result<(u64, Vec<u64>)> {
        eventually("one leader", async || {
            let (mut leaders, mut followers) = (Vec::new(), Vec::new());
            for member in self.running() {
                match member.status().await?.mode.as_str() {
                    "leader" => leaders.push(member.id),
                    "follower" => followers.push(member.id),
                    _ => {}
                }
            }
            ensure!(leaders.len() <= 1, "{leaders:?} all lead");
            Ok((leaders.pop().context("nobody leads")?, followers))
        })
        .await
    }

    /// Drops it without printing the logs.
    pub fn discard(mut self) {
        self.show_logs = false;
    }

    fn push(&mut self, observer: bool) -> Result<u64> {
        let id = self.members.len() as u64 + 1;
        let wrapper = self.spec.wrapper.iter().map(OsString::from);
        let command_line = wrapper.chain(self.spec.program.iter().cloned()).collect();
        let home = self.root.path().join(id.to_string());
        self.members.push(Member::new(id, observer, home, command_line, &mut self.ports)?);
        Ok(id)
    }

    fn write_config(&self, member: &Member) -> Result<()> {
        let key = |line: &str| line.split('=').next().map(str::to_owned);
        let replaced = |common: &&str| self.spec.settings.iter().any(|own| key(own) == key(common));
        let common = COMMON_SETTINGS.iter().copied().filter(|line| !replaced(line));
        let mut lines: Vec<_> = common.map(str::to_owned).collect();
        lines.push(format!("dataDir={}", member.data_dir().display()));
        lines.push(format!("admin.serverPort={}", member.http_port));
        if self.members.len() == 1 {
            lines.push(format!("clientPort={}", member.client_port));
            lines.push("clientPortAddress=127.0.0.1".to_owned());
        } else {
            lines.extend(self.members().map(Member::server_line));
        }
        lines.extend_from_slice(&self.spec.settings);
        Ok(fs::write(member.config_file(), lines.join("\n") + "\n")?)
    }
}

impl Index<u64> for Ensemble {
    type Output = Member;

    fn index(&self, id: u64) -> &Member {
        &self.members[id as usize - 1]
    }
}

impl IndexMut<u64> for Ensemble {
    fn index_mut(&mut self, id: u64) -> &mut Member {
        &mut self.members[id as usize - 1]
    }
}

impl Drop for Ensemble {
    fn drop(&mut self) {
        for member in self.members().filter(|_| self.show_logs) {
            let log = member.log();
            let hidden = log.lines().count().saturating_sub(LOG_LINES_SHOWN);
            eprintln!("--- {:?} {} at {}", self.spec.server, member.id, member.host());
            log.lines().skip(hidden).for_each(|line| eprintln!("{line}"));
        }
    }
}
