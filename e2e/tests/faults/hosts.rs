//! Five members, each in a network namespace and on a small file system of its own.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use zabra_client::{Client, Options};
use zabra_e2e::loopback::{eventually, zabra_binary};

pub const IDS: [usize; 5] = [1, 2, 3, 4, 5];
/// The host on which the clients run.
pub const CLIENTS: usize = 254;
const LOG_LINES_SHOWN: usize = 80;

fn address(host: usize) -> String {
    format!("10.77.0.{host}")
}

pub fn client_address(id: usize) -> String {
    format!("{}:2181", address(id))
}

/// Under the private `/run` that `e2e/isolated` mounts.
fn path(id: usize, name: &str) -> PathBuf {
    PathBuf::from(format!("/run/member-{id}/{name}"))
}

fn log(id: usize) -> String {
    fs::read_to_string(path(id, "log")).unwrap_or_default()
}

/// Waits until a member has reported a full disk, now or earlier in the run.
pub async fn finds_disk_full(id: usize) -> Result<()> {
    let reported = async || log(id).find("No space left on device").context("its log shows none");
    eventually(&format!("a write of member {id} to be refused"), reported).await.map(drop)
}

async fn ask(id: usize, word: &str) -> Result<String> {
    let host = client_address(id).parse::<std::net::SocketAddr>()?.into();
    Ok(zabra_client::four_letter_word(&host, None, word).await?)
}

/// Runs a command whose arguments hold no spaces.
fn run(line: &str) -> Result<()> {
    let mut words = line.split(' ');
    let output = Command::new(words.next().context("no command")?).args(words).output()?;
    ensure!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

pub struct Hosts {
    processes: [Option<Child>; IDS.len() + 1],
    show_logs: bool,
}

impl Hosts {
    pub async fn start() -> Result<Self> {
        run("ip link add name switch up type bridge")?;
        run(&format!("ip address add {}/24 dev switch", address(CLIENTS)))?;
        for id in IDS {
            create_host(id)?;
        }
        let mut hosts = Self { processes: Default::default(), show_logs: true };
        hosts.heal().await?;
        Ok(hosts)
    }

    fn spawn(&mut self, id: usize) -> Result<()> {
        let log = File::options().create(true).append(true).open(path(id, "log"))?;
        let mut command = Command::new("ip");
        command.args(["netns", "exec", &format!("host{id}")]).arg(zabra_binary());
        self.processes[id] =
            Some(command.arg("serve").arg(path(id, "zoo.cfg")).stderr(log).spawn()?);
        Ok(())
    }

    pub fn signal(&self, id: usize, signal: Signal) -> Result<()> {
        let Some(process) = &self.processes[id] else { return Ok(()) };
        Ok(kill_process(Pid::from_child(process), signal)?)
    }

    /// Returns once the process has ended.
    pub async fn end(&mut self, id: usize, signal: Signal) -> Result<()> {
        self.signal(id, signal)?;
        self.signal(id, Signal::CONT)?;
        if let Some(mut process) = self.processes[id].take() {
            tokio::task::spawn_blocking(move || process.wait()).await??;
        }
        Ok(())
    }

    pub async fn wipe(&mut self, id: usize) -> Result<()> {
        self.end(id, Signal::KILL).await?;
        Ok(fs::remove_dir_all(path(id, "disk/data"))?)
    }

    pub fn fill_disk(&self, id: usize) -> Result<()> {
        let mut ballast =
            File::options().create(true).append(true).open(path(id, "disk/ballast"))?;
        match io::copy(&mut io::repeat(0), &mut ballast) {
            Err(error) if error.kind() == io::ErrorKind::StorageFull => Ok(()),
            outcome => bail!("the disk did not fill: {outcome:?}"),
        }
    }

    /// Drops the packets that reach member `to` from host `from`.
    pub fn cut(&self, from: usize, to: usize) -> Result<()> {
        run(&format!(
            "ip netns exec host{to} nft add rule ip faults in ip saddr {} drop",
            address(from)
        ))
    }

    /// Undoes every fault, and waits until every member has written through the quorum.
    pub async fn heal(&mut self) -> Result<()> {
        for id in IDS {
            run(&format!("ip netns exec host{id} nft flush chain ip faults in"))?;
            File::create(path(id, "disk/ballast"))?;
            match self.processes[id].as_mut().map(Child::try_wait).transpose()? {
                None => self.spawn(id)?,
                Some(None) => self.signal(id, Signal::CONT)?,
                Some(Some(exit)) => bail!("member {id} ended by itself with {exit}"),
            }
        }
        for id in IDS {
            self.client(id).await?.close().await.ok();
        }
        Ok(())
    }

    pub async fn client(&self, id: usize) -> Result<Client> {
        let connect = async || Ok(Options::default().connect(&client_address(id)).await?.0);
        eventually(&format!("member {id} to open a session"), connect).await
    }

    pub async fn leader(&self) -> Result<usize> {
        eventually("a leader", async || {
            for id in IDS {
                if ask(id, "srvr").await?.contains("Mode: leader") {
                    return Ok(id);
                }
            }
            bail!("nobody leads")
        })
        .await
    }

    /// Waits until all members are at one zxid, and demands that their trees are equal there.
    pub async fn compare_trees(&self) -> Result<()> {
        let digests = eventually("the members to reach one zxid", async || {
            let (mut zxids, mut digests) = (BTreeSet::new(), Vec::new());
            for id in IDS {
                let answer = ask(id, "hash").await?;
                let (zxid, digest) = answer.trim_end().split_once(": ").context("no digest")?;
                zxids.insert(zxid.to_owned());
                digests.push(digest.parse::<i64>()?);
            }
            ensure!(zxids.len() == 1, "they are at {zxids:?}");
            Ok(digests)
        })
        .await?;
        ensure!(digests.iter().all(|d| *d == digests[0]), "the trees differ: {digests:?}");
        Ok(())
    }

    /// Drops it without printing the logs.
    pub fn discard(mut self) {
        self.show_logs = false;
    }
}

fn create_host(id: usize) -> Result<()> {
    let (host, disk) = (format!("host{id}"), path(id, "disk"));
    fs::create_dir_all(&disk)?;
    for line in [
        format!("mount -t tmpfs -o size=96m tmpfs {}", disk.display()),
        format!("ip netns add {host}"),
        format!("ip link add name port{id} up master switch type veth peer name eth0 netns {host}"),
        format!("ip -n {host} address add {}/24 dev eth0", address(id)),
        format!("ip -n {host} link set eth0 up"),
        format!("ip netns exec {host} nft add table ip faults"),
        format!(
            "ip netns exec {host} nft add chain ip faults in {{ type filter hook input priority 0; }}"
        ),
    ] {
        run(&line)?;
    }
    let servers = IDS.map(|id| format!("server.{id}={}:2888:3888;2181\n", address(id))).concat();
    let settings = "tickTime=500\nmaxClientCnxns=0\nsnapshotLogBytes=1048576\n\
                    admin.enableServer=false\n4lw.commands.whitelist=srvr,hash";
    // Both ways of running workers are exercised: on the core's thread, and on their own.
    let workers = 1 + id % 3;
    let config = format!(
        "myid={id}\nworkerThreads={workers}\ndataDir={}/data\n{settings}\n{servers}",
        disk.display()
    );
    Ok(fs::write(path(id, "zoo.cfg"), config)?)
}

impl Drop for Hosts {
    fn drop(&mut self) {
        for process in self.processes.iter_mut().flatten() {
            _ = process.kill().and_then(|()| process.wait());
        }
        for id in IDS.into_iter().filter(|_| self.show_logs) {
            let log = log(id);
            let hidden = log.lines().count().saturating_sub(LOG_LINES_SHOWN);
            eprintln!("--- member {id}");
            log.lines().skip(hidden).for_each(|line| eprintln!("{line}"));
        }
    }
}
