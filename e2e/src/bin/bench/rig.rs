//! One server's ensemble, prepared for each kind of measurement in turn.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::process::Command;
use zabra_e2e::loopback::{
    Ensemble, Identity, Member, Server, Signal, Spec, apache_classpath, faulty_fsync, zabra_binary,
};

use crate::{Args, failover};

/// The part of the JSON from `zabra bench` that is used here.
#[derive(Deserialize)]
pub struct Report {
    pub per_second: f64,
    pub latency_ms: Latency,
}

#[derive(Deserialize)]
pub struct Latency {
    pub mean: f64,
    pub p999: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Empty,
    Warm,
    /// Warm, and with a snapshot about every 10,000 writes. By default they are minutes apart.
    Snapshotting,
    LargeTree,
}

pub struct Rig<'a> {
    server: Server,
    args: &'a Args,
    ensemble: Option<(Stage, Ensemble)>,
    version: String,
}

impl<'a> Rig<'a> {
    pub fn new(server: Server, args: &'a Args) -> Self {
        Self { server, args, ensemble: None, version: String::new() }
    }

    /// The release that the server last reported.
    pub fn version(&self) -> &str {
        &self.version
    }

    pub async fn load(&mut self, load: &str) -> Result<Report> {
        self.load_at(Stage::Warm, load).await
    }

    pub async fn load_at(&mut self, stage: Stage, load: &str) -> Result<Report> {
        let Args { warm_up, duration, tls, .. } = *self.args;
        let timed = format!("{load} --warm-up {} --duration {duration}", warm_up / 10.0);
        generate(self.prepare(stage).await?, &timed, tls).await
    }

    /// Returns requests a second. The client's JVM needs a warm-up too.
    pub async fn load_from_java(&mut self, load: &str) -> Result<f64> {
        let Args { warm_up, duration, .. } = *self.args;
        let mut java = Command::new("java");
        java.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", &apache_classpath()])
            .arg(source("Load.java"))
            .arg(self.prepare(Stage::Warm).await?.connect_string())
            .args([warm_up / 3.0, duration].map(|seconds| seconds.to_string()))
            .args(load.split(' '));
        json_output(&mut java).await
    }

    pub async fn grow(&mut self, load: &str) -> Result<Report> {
        let report = self.load(&format!("{load} --keep")).await?;
        self.clear();
        Ok(report)
    }

    /// Of the member that uses most.
    pub async fn resident_megabytes(&mut self) -> Result<f64> {
        let members = self.prepare(Stage::LargeTree).await?.members();
        let bytes = members.map(Member::resident_bytes).collect::<Result<Vec<_>>>()?;
        Ok(bytes.into_iter().max().unwrap_or(0) as f64 / 1e6)
    }

    /// From starting a follower, after `stop` and then `missed` creates, until it serves the
    /// whole tree.
    pub async fn restart(
        &mut self,
        stop: fn(&mut Member) -> Result<()>,
        missed: u32,
    ) -> Result<Duration> {
        let tls = self.args.tls;
        let ensemble = self.prepare(Stage::LargeTree).await?;
        let (leader, followers) = ensemble.roles().await?;
        stop(&mut ensemble[followers[0]])?;
        if missed > 0 {
            generate(ensemble, &format!("--warm-up 0 --duration 0.1 --keys {missed} --keep"), tls)
                .await?;
        }
        let whole = ensemble[leader].status().await?.node_count;
        let started = Instant::now();
        let served = ensemble[followers[0]].start().await?.node_count;
        ensure!(served == whole, "it came back with {served} of {whole} znodes");
        Ok(started.elapsed())
    }

    pub async fn failover(&mut self, signal: Signal) -> Result<Duration> {
        let mut pauses = Vec::new();
        for _ in 0..self.args.failovers {
            pauses.push(failover::longest_pause(self.prepare(Stage::Empty).await?, signal).await?);
        }
        pauses.sort();
        Ok(pauses[pauses.len() / 2])
    }

    pub fn clear(&mut self) {
        if let Some((_, ensemble)) = self.ensemble.take() {
            ensemble.discard();
        }
    }

    /// The present ensemble if it is at `stage`, or else a new one that is.
    async fn prepare(&mut self, stage: Stage) -> Result<&mut Ensemble> {
        if self.ensemble.as_ref().is_none_or(|(present, _)| *present != stage) {
            self.clear();
            self.ensemble = Some((stage, self.build(stage).await?));
        }
        Ok(&mut self.ensemble.as_mut().expect("set above").1)
    }

    async fn build(&mut self, stage: Stage) -> Result<Ensemble> {
        let Args { voters, observers, slow_fsync, warm_up, znodes, .. } = *self.args;
        let wrapper = slow_fsync.map(faulty_fsync).transpose()?.unwrap_or_default();
        let mut ensemble =
            Spec { observers, wrapper, ..Spec::new(self.server, voters) }.lay_out()?;
        if stage == Stage::Snapshotting {
            // Apache draws from half of its count to all of it, and Zabra adds up to a half.
            let often = "snapCount=13000\nsnapshotLogBytes=1300000";
            ensemble.members().try_for_each(|member| member.configure(often))?;
        }
        if self.args.tls {
            let identity = Identity::create(&certificate(&ensemble), "CN=localhost")?;
            for member in ensemble.members() {
                identity.serve_clients(member, &identity)?;
                identity.serve_peers(member)?;
                member.configure("ssl.clientAuth=none")?;
            }
        }
        ensemble.start().await?;
        let version = ensemble[1].status().await?.version;
        self.version = version.split(['-', ',']).next().unwrap_or_default().to_owned();
        let pids = ensemble.members().map(Member::pid).collect::<Result<Vec<_>>>()?;
        eprintln!(
            "{:?} serves at {}, as processes {pids:?}",
            self.server,
            ensemble.connect_string()
        );
        if stage != Stage::Empty && warm_up > 0.0 {
            let load = format!("--workload mixed --warm-up 0 --duration {warm_up}");
            generate(&ensemble, &load, self.args.tls).await?;
        }
        if stage == Stage::LargeTree {
            let load = format!("--workload get --warm-up 0 --duration 2 --keys {znodes} --keep");
            generate(&ensemble, &load, self.args.tls).await?;
        }
        Ok(ensemble)
    }
}

/// Runs `zabra bench`. Followers are listed first, so that a lone client always takes the longer
/// way to the leader.
async fn generate(ensemble: &Ensemble, arguments: &str, tls: bool) -> Result<Report> {
    let (leader, _) = ensemble.roles().await?;
    let mut members: Vec<_> = ensemble.running().collect();
    members.sort_by_key(|member| member.id == leader);
    let host = if tls { Member::secure_host } else { Member::host };
    let hosts: Vec<_> = members.iter().map(|member| host(member).to_string()).collect();
    let mut generator = Command::new(zabra_binary());
    generator
        .args(["bench", "--json", "--timeout=60", "--server", &hosts.join(",")])
        .args(arguments.split(' '))
        .args(tls.then(|| format!("--tls-ca={}", certificate(ensemble).display())));
    json_output(&mut generator).await
}

async fn json_output<T: DeserializeOwned>(command: &mut Command) -> Result<T> {
    let line = format!("{:?}", command.as_std());
    let child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn();
    let output = child.with_context(|| format!("cannot run {line}"))?.wait_with_output().await?;
    ensure!(output.status.success(), "{line} ended with {}", output.status);
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn certificate(ensemble: &Ensemble) -> PathBuf {
    ensemble[1].home().join("server.pem")
}

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/bin/bench").join(name)
}
