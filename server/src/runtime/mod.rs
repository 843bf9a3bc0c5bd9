//! The threads, sockets and clocks that drive a replica.
//!
//! | Thread | Work |
//! |---|---|
//! | main | the core, peers, listeners and HTTP; also the worker, if there is only one |
//! | `worker-N` | client connections |
//! | `journal` | appends and syncs whatever has queued |
//! | `snapshot` | saves snapshots, purges old files and verifies the rest |

mod admission;
mod advice;
mod client;
mod clock;
mod core_task;
mod dynamic_config;
mod handle;
mod reports;
mod site;
mod storage;

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use zabra_replica::{Core, Counters, Maintenance};
use zabra_store::Journal;
use zabra_zab::Membership;

use self::admission::Door;
use self::clock::Clock;
use self::core_task::{CoreTask, Input};
pub use self::handle::Handle;
use self::reports::Reports;
use self::site::Site;
use self::storage::Storage;
use crate::backup::Provider;
use crate::credentials::Credentials;
use crate::data_dir::DataDir;
use crate::inspect::Inspector;
use crate::peer::PeerNetwork;
use crate::settings::{DynamicConfigWriter, Founding, Settings};

/// A member that is ready to run.
pub struct Member {
    pub settings: Settings,
    pub credentials: Arc<Credentials>,
    pub disk: Arc<DataDir>,
    pub journal: Journal,
    pub maintenance: Maintenance,
    pub core: Core,
    pub workers: usize,
}

/// What is counted outside the core and the workers.
#[derive(Clone, Default)]
struct SharedCounters(Arc<Mutex<Counters>>);

impl SharedCounters {
    fn lock(&self) -> MutexGuard<'_, Counters> {
        self.0.lock().expect("a thread panicked")
    }
}

/// Runs until a signal stops the member, or its disk fails.
pub fn run(member: Member) -> anyhow::Result<()> {
    let runtime = new_runtime()?;
    let outcome = runtime.block_on(start(member));
    // The process is ending, and freeing a large tree node by node would only delay that.
    std::mem::forget(runtime);
    outcome
}

async fn start(member: Member) -> anyhow::Result<()> {
    let Member { settings, credentials, disk, journal, maintenance, core, workers } = member;
    let clock = Clock::start();
    let (inputs, inbox) = mpsc::unbounded_channel();
    let (network, incoming) = PeerNetwork::start(&settings, credentials.clone())?;
    let counters = SharedCounters::default();
    let storage = Storage::start(journal, maintenance, counters.clone(), inputs.clone())?;
    let sites =
        (0..workers).map(|index| Site::start(index, workers, core.shared(), clock, inputs.clone()));
    let sites = sites.collect::<Result<Arc<[_]>, _>>()?;
    let handle = Handle { inputs: inputs.clone(), sites: sites.clone() };

    if settings.ensemble.founding == Founding::Listed && !settings.ensemble.members.is_empty() {
        tokio::spawn(advice::advise(handle.clone()));
    }
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, inputs) = (signal(kind)?, inputs.clone());
        tokio::spawn(async move {
            signals.recv().await;
            inputs.send(Input::Stop)
        });
    }
    let reports = Reports {
        handle: handle.clone(),
        shared: core.shared().clone(),
        counters: counters.clone(),
        credentials: credentials.clone(),
    };
    let inspector = Inspector::new(reports, &settings, credentials.clone());
    let backups = Provider::new(handle.clone());
    network.offer_backups(backups.clone());
    inspector.serve_http(backups)?;
    // Until now clients were refused, and so went to another member without waiting.
    let door = Door {
        settings: settings.clone(),
        handle: handle.clone(),
        credentials: credentials.clone(),
        inspector,
        counters,
        addresses: network.addresses(),
        census: Mutex::default(),
    };
    door.open()?;

    let core = CoreTask::new(core, &settings, credentials, clock, network, storage, sites);
    tokio::spawn(remove_initialize_file(disk, core.watch_membership()));
    if let Some(writer) = DynamicConfigWriter::new(&settings) {
        tokio::spawn(dynamic_config::write_memberships(writer, handle, core.watch_membership()));
    }
    // As a task it is woken by its neighbours without a system call.
    tokio::spawn(core.run(inbox, incoming)).await?
}

/// The permission to bootstrap is used up once a membership has committed.
async fn remove_initialize_file(
    disk: Arc<DataDir>,
    mut membership: watch::Receiver<Option<Arc<Membership>>>,
) {
    if membership.wait_for(Option::is_some).await.is_ok() {
        tokio::task::spawn_blocking(move || {
            disk.remove_initialize_file().unwrap_or_else(|error| tracing::error!("{error}"));
        });
    }
}

fn new_runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

pub fn random_seed() -> u64 {
    u64::from_ne_bytes(random_bytes())
}
