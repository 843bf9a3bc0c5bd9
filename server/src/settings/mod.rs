//! A member's settings, from Apache's zoo.cfg, `myid` and JVM flags.
//! docs/settings.md lists the keys.

mod autocreate;
mod dynamic;
mod ensemble;
mod error;
pub mod file;
mod foreign;
mod jvm;
pub mod memory;
mod ports;
mod properties;
mod security;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use dynamic::{DynamicConfigWriter, find_server_lines_file};
pub use ensemble::{Ensemble, Founding};
pub use error::{Place, SettingsError};
pub use jvm::{AppliedFlag, JvmFlags};
pub use ports::Ports;
use properties::Properties;
pub use security::{ClientAuth, Jaas, Password, Security, Store, Tls};

type Result<T> = std::result::Result<T, SettingsError>;

/// What `zabra serve` uses when it is given no file.
const LOCAL_CONFIG: &str = "
    dataDir=zabra-data
    tickTime=2000
    clientPort=2181
    clientPortAddress=127.0.0.1
    admin.serverAddress=127.0.0.1
    4lw.commands.whitelist=ruok,srvr,stat,mntr,conf,isro,envi
";

#[derive(Clone, Debug)]
pub struct Settings {
    /// The zoo.cfg that these settings were loaded from.
    pub path: Option<PathBuf>,
    pub ensemble: Ensemble,
    pub storage: Storage,
    pub ports: Ports,
    pub sessions: Sessions,
    pub limits: Limits,
    pub nodes: Nodes,
    pub security: Security,
    /// The four-letter words that are answered, or `*` for all.
    pub word_whitelist: BTreeSet<String>,
    /// With none, the server chooses by the number of cores.
    pub worker_threads: Option<usize>,
    pub log_format: LogFormat,
    /// The settings that came from JVM flags rather than from zoo.cfg.
    pub jvm_flags: Vec<AppliedFlag>,
    /// What the user should hear about the file, once logging is set up.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Storage {
    pub data_dir: PathBuf,
    /// The same as `data_dir`, unless `dataLogDir` is set.
    pub log_dir: PathBuf,
    pub force_sync: bool,
    /// `datadir.autocreate` and `db.autocreate`.
    pub autocreate_directories: bool,
    pub autocreate_database: bool,
    /// The growth of the journal that triggers a snapshot.
    pub snapshot_log_bytes: u64,
    pub snapshots_retained: NonZeroUsize,
    /// The least time between two verifications of the data files.
    pub scrub_interval: Duration,
    /// A directory that recorded another value counts as a copy.
    pub volume_id: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Sessions {
    pub tick: Duration,
    pub min_timeout: Duration,
    pub max_timeout: Duration,
    pub local: bool,
    pub local_upgrading: bool,
    /// Serve reads without a quorum, to clients that ask for that.
    pub read_only_mode: bool,
}

#[derive(Clone, Debug)]
pub struct Limits {
    pub max_request_bytes: usize,
    pub max_connections_per_address: Option<usize>,
    pub max_connections: Option<usize>,
    /// All that the process may use.
    pub memory_bytes: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Nodes {
    pub ttl_enabled: bool,
    pub enforce_quota: bool,
    /// The time between sweeps for finished containers and expired TTL nodes.
    pub sweep_interval: Duration,
    pub max_swept_per_minute: u32,
    /// The age at which a container that never had a child is removed.
    pub unused_container_lifetime: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

impl Settings {
    /// Reads zoo.cfg at `path`, and the JVM flags in the environment and in the scripts beside it.
    pub fn load(path: &Path) -> Result<Self> {
        let settings = Self::read(&mut Properties::read(path)?, JvmFlags::load(Some(path))?)?;
        Ok(Self { path: Some(path.to_owned()), ..settings })
    }

    /// The settings that `text` would give as a zoo.cfg.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_with_flags(text, JvmFlags::default())
    }

    pub fn parse_with_flags(text: &str, flags: JvmFlags) -> Result<Self> {
        Self::read(&mut Properties::parse(Path::new("zoo.cfg"), text)?, flags)
    }

    /// A standalone server for this machine only.
    pub fn local() -> Result<Self> {
        Self::parse_with_flags(LOCAL_CONFIG, JvmFlags::load(None)?)
    }

    /// Every key is asked for whatever the others say, so that `config` learns which exist.
    fn read(config: &mut Properties, flags: JvmFlags) -> Result<Self> {
        let mut jvm_flags = flags.apply(config)?;
        let storage = Storage::read(config)?;
        let ensemble = Ensemble::read(config, &storage.data_dir)?;
        let ports = Ports::read(config, &ensemble)?;
        let sessions = Sessions::read(config)?;
        let mut settings = Self {
            path: None,
            limits: Limits::read(config)?,
            nodes: Nodes::read(config)?,
            security: Security::read(config, &ports)?,
            word_whitelist: word_whitelist(config, sessions.read_only_mode),
            worker_threads: config.number("workerThreads", 1..=256)?,
            log_format: config
                .choice("logFormat", &[("text", LogFormat::Text), ("json", LogFormat::Json)])?,
            jvm_flags: Vec::new(),
            warnings: Vec::new(),
            ensemble,
            storage,
            ports,
            sessions,
        };
        // What is left has no effect, and its value may be a secret.
        jvm_flags.retain(|flag| config.get(&flag.key).is_none());
        settings.jvm_flags = jvm_flags;
        foreign::review(config)?;
        settings.warnings = std::mem::take(&mut config.warnings);
        Ok(settings)
    }
}

impl Storage {
    fn read(config: &mut Properties) -> Result<Self> {
        const RETAINED_MIN: NonZeroUsize = NonZeroUsize::new(3).unwrap();
        let data_dir = config.path("dataDir")?.ok_or_else(|| config.missing("dataDir"))?;
        let retained = config.number("autopurge.snapRetainCount", 0..=i32::MAX as usize)?;
        Ok(Self {
            log_dir: config.path("dataLogDir")?.unwrap_or_else(|| data_dir.clone()),
            force_sync: !config.risky_flag("forceSync", "no")?,
            autocreate_directories: config.flag("datadir.autocreate", true)?,
            autocreate_database: config.flag("db.autocreate", true)?,
            snapshot_log_bytes: config.number("snapshotLogBytes", 1..=1 << 40)?.unwrap_or(64 << 20),
            snapshots_retained: retained
                .and_then(NonZeroUsize::new)
                .map_or(RETAINED_MIN, |count| count.max(RETAINED_MIN)),
            scrub_interval: config.millis("scrubIntervalMs", Duration::from_secs(3600))?,
            volume_id: config.text("volumeId"),
            data_dir,
        })
    }
}

impl Sessions {
    fn read(config: &mut Properties) -> Result<Self> {
        let tick = config.number("tickTime", 1..=i32::MAX as u64 / 20)?.unwrap_or(3000);
        let tick = Duration::from_millis(tick);
        let min_timeout = config.millis("minSessionTimeout", 2 * tick)?;
        let max_timeout = config.millis("maxSessionTimeout", 20 * tick)?;
        if min_timeout > max_timeout {
            return Err(config.place.error(format!(
                "minSessionTimeout ({min_timeout:?}) is above maxSessionTimeout ({max_timeout:?})"
            )));
        }
        Ok(Self {
            tick,
            min_timeout,
            max_timeout,
            local: config.flag("localSessionsEnabled", false)?,
            local_upgrading: config.flag("localSessionsUpgradingEnabled", false)?,
            read_only_mode: config.flag("readonlymode.enabled", false)?,
        })
    }
}

impl Limits {
    /// Half of the largest frame between members, which a request must fit with its effects.
    pub const MAX_REQUEST_BYTES: usize = 32 << 20;

    fn read(config: &mut Properties) -> Result<Self> {
        let mut max_request_bytes = zabra_wire::frame::DEFAULT_LIMIT;
        if let Some(entry) = config.take("jute.maxbuffer") {
            // People raise this far beyond any request, to let clients read long child lists.
            let wanted = entry.number(1..=i32::MAX as usize)?;
            max_request_bytes = wanted.min(Self::MAX_REQUEST_BYTES);
            if wanted > max_request_bytes {
                config.warn(&entry, format!("is lowered to {max_request_bytes} for requests"));
            }
        }
        Ok(Self {
            max_request_bytes,
            max_connections_per_address: config.limit("maxClientCnxns", 60)?,
            max_connections: config.limit("maxCnxns", 0)?,
            memory_bytes: match config.number("memoryLimitBytes", 0..=u64::MAX)? {
                Some(bytes) => (bytes > 0).then_some(bytes),
                None => memory::cgroup_limit(),
            },
        })
    }
}

impl Nodes {
    fn read(config: &mut Properties) -> Result<Self> {
        let unused = config.limit("znode.container.maxNeverUsedIntervalMs", 300_000)?;
        Ok(Self {
            ttl_enabled: config.flag("extendedTypesEnabled", false)?,
            enforce_quota: config.flag("enforceQuota", false)?,
            sweep_interval: config
                .millis("znode.container.checkIntervalMs", Duration::from_secs(60))?,
            max_swept_per_minute: config
                .number("znode.container.maxPerMinute", 1..=u32::MAX)?
                .unwrap_or(10_000),
            unused_container_lifetime: unused.map(|ms| Duration::from_millis(ms as u64)),
        })
    }
}

/// Apache always allows `srvr`, and `isro` when read-only clients need it to find a quorum.
fn word_whitelist(config: &mut Properties, read_only_mode: bool) -> BTreeSet<String> {
    let entry = config.take("4lw.commands.whitelist");
    let listed = entry.iter().flat_map(|entry| entry.list());
    listed.chain(["srvr"]).chain(read_only_mode.then_some("isro")).map(str::to_owned).collect()
}
