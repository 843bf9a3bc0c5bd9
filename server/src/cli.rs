//! The command line.

use std::io::Write;
use std::path::PathBuf;

use clap::{Args, CommandFactory, Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::credentials::Credentials;
use crate::logging;
use crate::settings::Settings;

/// A fast replacement for Apache ZooKeeper
#[derive(Parser)]
#[command(name = "zabra", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a member in the foreground
    Serve(Serve),
    /// Make a data directory from those of a stopped Apache ZooKeeper
    Import(crate::migrate::import::Args),
    /// Make a data directory for Apache ZooKeeper from Zabra's, or from a backup
    Export(crate::migrate::export::Args),
    /// Compare the trees of two running servers, and fail if they differ
    Diff(crate::migrate::diff::Args),
    /// Save an exact snapshot of a running ensemble to a file or a bucket
    Backup(crate::backup::take::Args),
    /// Make a data directory from a backup
    Restore(crate::backup::restore::Args),
    /// Load any ZooKeeper-compatible server, and check its replies
    Bench(crate::bench::Args),
    /// Print each member's state, and how many failures the ensemble can take
    Status(crate::status::Args),
    /// Show the members, their load and the tree, live
    Top(crate::top::Args),
    /// Run the commands below in one session, with history and completion
    Shell(crate::shell::Shell),
    #[command(flatten)]
    Verb(crate::shell::OneShot),
    /// Print a script with which your shell completes these commands
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Serve(serve) => serve.run(),
            Command::Import(args) => args.run(),
            Command::Export(args) => args.run(),
            Command::Diff(args) => args.run(),
            Command::Backup(args) => args.run(),
            Command::Restore(args) => args.run(),
            Command::Bench(args) => crate::bench::run(args),
            Command::Status(args) => crate::status::run(args),
            Command::Top(args) => crate::top::run(args),
            Command::Shell(shell) => shell.run(),
            Command::Verb(verb) => verb.run(),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "zabra", &mut script);
                Ok(std::io::stdout().write_all(&script)?)
            }
        }
    }
}

#[derive(Args)]
struct Serve {
    /// Settings in Apache's format [default: serve on 127.0.0.1:2181 from ./zabra-data]
    #[arg(value_name = "zoo.cfg")]
    config: Option<PathBuf>,
    /// Check the settings and the files that they name, print a summary, and exit
    #[arg(long)]
    check: bool,
}

impl Serve {
    fn run(self) -> anyhow::Result<()> {
        let mut settings = self.config.as_deref().map_or_else(Settings::local, Settings::load)?;
        logging::init(settings.log_format);
        for warning in settings.warnings.drain(..) {
            tracing::warn!("{warning}");
        }
        settings.check_directories()?;
        if self.check {
            summarise(&settings, &*Credentials::load(&settings)?);
            return Ok(());
        }
        settings.jvm_flags.iter().for_each(|flag| tracing::info!("applied the JVM flag {flag}"));
        // Each connection takes a descriptor, and the usual soft limit is only 1,024.
        let maximum = getrlimit(Resource::Nofile).maximum;
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
            tracing::warn!("cannot raise the limit on open files: {error}");
        }
        crate::serve::run(settings)
    }
}

/// What someone who has edited zoo.cfg most wants confirmed.
fn summarise(settings: &Settings, credentials: &Credentials) {
    let Settings { ensemble, storage, ports, security, jvm_flags, .. } = settings;
    println!("The settings are valid.");
    println!("{:<14}{}", "myid", ensemble.id);
    ensemble.members.iter().for_each(|member| println!("{:<14}{member}", "member"));
    println!("{:<14}{}", "snapshots in", storage.data_dir.display());
    println!("{:<14}{}", "journal in", storage.log_dir.display());
    for (callers, address) in [
        ("clients", &ports.client),
        ("TLS clients", &ports.secure_client),
        ("peers", &ports.peer),
        ("HTTP", &ports.http),
        ("metrics", &ports.metrics),
    ] {
        address.iter().for_each(|address| println!("{callers:<14}{address}"));
    }
    let schemes = Vec::from_iter(security.policy.required_schemes.iter().map(String::as_str));
    if !schemes.is_empty() {
        println!("{:<14}{}", "requires", schemes.join(" or "));
    }
    if security.jaas.is_some() || security.sasl_provider_key.is_some() || schemes.contains(&"sasl")
    {
        println!("{:<14}{}", "JAAS users", credentials.count_jaas_users());
    }
    jvm_flags.iter().for_each(|flag| println!("{:<14}{flag}", "JVM flag"));
}
