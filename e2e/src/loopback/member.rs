//! One server process, with its files and ports.

use std::ffi::OsString;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use zabra_client::{Client, Events, Host, Options, four_letter_word};

use super::ports::PortBlock;
use super::{PATIENCE, eventually};

pub struct Member {
    pub id: u64,
    pub observer: bool,
    pub client_port: u16,
    /// Reserved for a test that turns TLS on.
    pub secure_port: u16,
    pub http_port: u16,
    pub peer_port: u16,
    election_port: u16,
    home: PathBuf,
    command_line: Vec<OsString>,
    process: Option<Child>,
}

/// What `srvr` says of a member that is serving.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub version: String,
    pub mode: String,
    pub node_count: u64,
}

impl Member {
    pub(super) fn new(
        id: u64,
        observer: bool,
        home: PathBuf,
        command_line: Vec<OsString>,
        ports: &mut PortBlock,
    ) -> Result<Self> {
        let member = Self {
            id,
            observer,
            client_port: ports.take()?,
            secure_port: ports.take()?,
            http_port: ports.take()?,
            peer_port: ports.take()?,
            election_port: ports.take()?,
            home,
            command_line,
            process: None,
        };
        member.create_data_dir()?;
        Ok(member)
    }

    pub fn host(&self) -> Host {
        SocketAddr::from((Ipv4Addr::LOCALHOST, self.client_port)).into()
    }

    pub fn secure_host(&self) -> Host {
        Host { port: self.secure_port, ..self.host() }
    }

    pub fn data_dir(&self) -> PathBuf {
        self.home.join("data")
    }

    pub fn config_file(&self) -> PathBuf {
        self.home.join("zoo.cfg")
    }

    /// The directory that holds all of this member's files.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Its line in zoo.cfg, and in a reconfiguration.
    pub fn server_line(&self) -> String {
        let Self { id, peer_port, election_port, .. } = self;
        let role = if self.observer { "observer" } else { "participant" };
        format!("server.{id}=127.0.0.1:{peer_port}:{election_port}:{role};{}", self.host())
    }

    /// Adds a line to zoo.cfg, for the next start.
    pub fn configure(&self, line: &str) -> Result<()> {
        let config = fs::read_to_string(self.config_file())?;
        Ok(fs::write(self.config_file(), format!("{config}{line}\n"))?)
    }

    /// Removes the lines of zoo.cfg that start with `prefix`, for the next start.
    pub fn remove_settings(&self, prefix: &str) -> Result<()> {
        let config = fs::read_to_string(self.config_file())?;
        let kept: String =
            config.split_inclusive('\n').filter(|line| !line.starts_with(prefix)).collect();
        Ok(fs::write(self.config_file(), kept)?)
    }

    /// Replaces the server lines of zoo.cfg, for the next start.
    pub fn set_server_lines(&self, lines: impl IntoIterator<Item = String>) -> Result<()> {
        self.remove_settings("server.")?;
        self.remove_settings("dynamicConfigFile=")?;
        lines.into_iter().try_for_each(|line| self.configure(&line))
    }

    /// Runs this `zabra` binary, with no wrapper, from the next start.
    pub fn set_binary(&mut self, binary: &Path) {
        self.command_line = vec![binary.into(), "serve".into()];
    }

    /// Everything that it has printed, over all of its starts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy_owned(fs::read(self.home.join("log")).unwrap_or_default())
    }

    /// Waits until its log contains `text`.
    pub async fn wait_for_log(&self, text: &str) -> Result<()> {
        let description = format!("member {} to log {text:?}", self.id);
        eventually(&description, async || {
            self.log().contains(text).then_some(()).context("it has not")
        })
        .await
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub fn pid(&self) -> Result<u32> {
        Ok(self.process.as_ref().with_context(|| format!("member {} is stopped", self.id))?.id())
    }

    /// Starts the process, and does not wait for it to serve.
    pub fn spawn(&mut self) -> Result<()> {
        if self.is_running() {
            bail!("member {} is already running", self.id);
        }
        let log = File::options().create(true).append(true).open(self.home.join("log"))?;
        let program = &self.command_line[0];
        let child = Command::new(program)
            .args(&self.command_line[1..])
            .arg(self.config_file())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn();
        self.process = Some(child.with_context(|| format!("cannot run {}", program.display()))?);
        Ok(())
    }

    pub async fn start(&mut self) -> Result<Status> {
        self.spawn()?;
        self.serving().await
    }

    /// Waits until it serves, and fails at once if it ends instead.
    pub async fn serving(&mut self) -> Result<Status> {
        let id = self.id;
        let what = format!("member {id} to serve");
        let outcome = eventually(&what, async || match self.reap()? {
            Some(exit) => Ok(Err(exit)),
            None => self.status().await.map(Ok),
        });
        outcome.await?.or_else(|exit| bail!("member {id} ended with {exit}"))
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        let pid = Pid::from_raw(self.pid()?.try_into()?).context("a process has id 0")?;
        Ok(kill_process(pid, signal)?)
    }

    /// Waits for the process to end.
    pub async fn exited(&mut self) -> Result<ExitStatus> {
        let what = format!("member {} to end", self.id);
        eventually(&what, async || self.reap()?.context("it is running")).await
    }

    /// Asks the process to end, and waits until it has.
    pub async fn stop(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        self.exited().await
    }

    /// `kill -9`, if it is running.
    pub fn kill(&mut self) -> Result<()> {
        if let Some(mut process) = self.process.take() {
            process.kill()?;
            process.wait()?;
        }
        Ok(())
    }

    /// Kills it and replaces its disk with one that holds only `myid`.
    pub fn wipe(&mut self) -> Result<()> {
        self.kill()?;
        fs::remove_dir_all(self.data_dir())?;
        self.create_data_dir()
    }

    pub async fn ask(&self, word: &str) -> Result<String> {
        let host = self.host();
        let answer = tokio::time::timeout(PATIENCE / 10, four_letter_word(&host, None, word)).await;
        Ok(answer.with_context(|| format!("{host} did not answer {word}"))??)
    }

    pub async fn status(&self) -> Result<Status> {
        let answer = self.ask("srvr").await?;
        let field = |name: &str| {
            let value = answer.lines().find_map(|line| line.strip_prefix(name));
            value.with_context(|| format!("member {} says: {answer}", self.id))
        };
        Ok(Status {
            version: field("Zookeeper version: ")?.to_owned(),
            mode: field("Mode: ")?.to_owned(),
            node_count: field("Node count: ")?.parse()?,
        })
    }

    /// A new session that only ever uses this member.
    pub async fn connect(&self) -> Result<(Client, Events)> {
        let options = Options { patience: PATIENCE, ..Options::default() };
        Ok(options.connect(&self.host().to_string()).await?)
    }

    pub async fn client(&self) -> Result<Client> {
        Ok(self.connect().await?.0)
    }

    pub fn resident_bytes(&self) -> Result<u64> {
        self.memory_bytes("VmRSS:")
    }

    /// The most that has been resident at once, which is what a container's limit would meet.
    pub fn peak_bytes(&self) -> Result<u64> {
        self.memory_bytes("VmHWM:")
    }

    fn memory_bytes(&self, field: &str) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid()?))?;
        let kib = status.lines().find_map(|line| line.strip_circumfix(field, "kB"));
        Ok(kib.context("the process has ended")?.trim().parse::<u64>()? * 1024)
    }

    fn reap(&mut self) -> Result<Option<ExitStatus>> {
        let exit = self.process.as_mut().context("it was not started")?.try_wait()?;
        self.process.take_if(|_| exit.is_some());
        Ok(exit)
    }

    fn create_data_dir(&self) -> Result<()> {
        fs::create_dir_all(self.data_dir())?;
        Ok(fs::write(self.data_dir().join("myid"), format!("{}\n", self.id))?)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if let Err(error) = self.kill() {
            eprintln!("cannot stop member {}: {error}", self.id);
        }
    }
}
