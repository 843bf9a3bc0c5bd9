//! `zabra serve`: from settings and a data directory to a running member.

use std::sync::Arc;
use std::time::{Duration, Instant};

use zabra_replica::startup::{self, Opened, StorageSettings};
use zabra_replica::{Boot, Core};
use zabra_tree::Rules;
use zabra_zab::{self as zab, ClusterVersion};

use crate::credentials::Credentials;
use crate::data_dir::DataDir;
use crate::runtime::{self, Member, random_seed};
use crate::settings::{Founding, Settings};

pub fn run(mut settings: Settings) -> anyhow::Result<()> {
    let storage = &settings.storage;
    let credentials = Credentials::load(&settings)?;
    let disk =
        Arc::new(DataDir::open(&storage.data_dir, Some(&storage.log_dir), storage.force_sync)?);
    let storage_settings = StorageSettings {
        snapshots_retained: storage.snapshots_retained,
        volume_id: storage.volume_id.clone(),
    };
    let started = Instant::now();
    let Opened { mut config, recovery, recovered, journal, maintenance } = startup::open(
        disk.clone(),
        protocol_config(&settings, &disk),
        &storage_settings,
        random_seed(),
    )?;
    let (zxid, nodes) = (recovery.state.zxid, recovery.state.tree.node_count());
    let (release, took_ms) = (env!("CARGO_PKG_VERSION"), started.elapsed().as_millis());
    tracing::info!(release, %zxid, nodes, took_ms, "opened the data directory");
    if zxid == zab::Zxid::ZERO && settings.forbids_empty_database() {
        config.bootstrap_block = Some(zab::BootstrapBlock::AutocreateDisabled);
    }
    if config.own_line().is_none() {
        let mut specs = recovered.membership().into_iter().flat_map(|m| m.specs());
        specs
            .find(|spec| spec.id == config.id)
            .iter()
            .for_each(|own| settings.ports.set_peer_address(own));
    }

    let workers = settings.worker_threads.unwrap_or_else(default_workers);
    let core = Core::new(Boot {
        config,
        settings: replica_settings(&settings),
        authenticator: credentials.authenticator().clone(),
        recovery,
        recovered,
        workers,
        seed: random_seed(),
    });
    runtime::run(Member { settings, credentials, disk, journal, maintenance, core, workers })
}

/// One worker shares the core's thread. More leave a processor to the core and the journal.
fn default_workers() -> usize {
    const WORKERS_MAX: usize = 8;
    let processors = std::thread::available_parallelism().map_or(1, usize::from);
    (processors - 1).clamp(1, WORKERS_MAX)
}

fn protocol_config(settings: &Settings, disk: &DataDir) -> zab::Config {
    let ensemble = &settings.ensemble;
    let mut config = match ensemble.members.as_slice() {
        [] => zab::Config::standalone(ensemble.id),
        members => zab::Config::new(ensemble.id, members.to_vec()),
    };
    config.heartbeat = ensemble.heartbeat;
    config.failure_timeout = ensemble.failure_timeout;
    // What a follower needs while it receives a snapshot: the more, the more load it can overtake.
    let history_bytes = settings.limits.memory_bytes.map_or(1 << 30, |bytes| bytes / 8) as usize;
    config.limits.history_bytes_max = history_bytes.max(config.limits.history_bytes);
    config.founding = match ensemble.founding {
        Founding::Grant => zab::Founding::Grant,
        Founding::Listed if disk.has_initialize_file() => zab::Founding::Initialize,
        Founding::Listed => zab::Founding::AllListed,
    };
    config.follows_listed = ensemble.follows_server_lines();
    config.listed_version = ensemble.dynamic_version;
    config.is_standalone = ensemble.is_standalone();
    config.hostname = rustix::system::uname().nodename().to_string_lossy().into_owned();
    config.pinned_version = ensemble.cluster_version_pin.map(ClusterVersion);
    config
}

fn replica_settings(settings: &Settings) -> zabra_replica::Settings {
    let Settings { ensemble, storage, sessions, limits, nodes, .. } = settings;
    let milliseconds = |timeout: Duration| timeout.as_millis().try_into().unwrap_or(i32::MAX);
    let sweeps_per_minute = Duration::from_secs(60).div_duration_f64(nodes.sweep_interval);
    zabra_replica::Settings {
        rules: Rules {
            enforce_quota: nodes.enforce_quota,
            extended_types: nodes.ttl_enabled,
            // A snapshot, one's own or the leader's, can need a second copy of the tree.
            memory_limit: limits.memory_bytes.map(|bytes| bytes * 2 / 5),
        },
        request_bytes_max: limits.max_request_bytes,
        client_bytes_max: limits.memory_bytes.map_or(1 << 30, |bytes| bytes / 4) as usize,
        session_timeouts_ms: milliseconds(sessions.min_timeout)
            ..=milliseconds(sessions.max_timeout),
        read_only_mode: sessions.read_only_mode,
        local_sessions: sessions.local,
        refuse_ephemerals: sessions.local && !sessions.local_upgrading,
        reconfig_enabled: ensemble.reconfig_enabled,
        voters_min: if ensemble.standalone_enabled { 2 } else { 1 },
        reap_interval: nodes.sweep_interval,
        reap_count_max: (f64::from(nodes.max_swept_per_minute) / sweeps_per_minute).ceil() as usize,
        unused_container_lifetime: nodes.unused_container_lifetime,
        snapshot_log_bytes: storage.snapshot_log_bytes as usize,
        scrub_interval: storage.scrub_interval,
    }
}
