//! What the core and the workers have in common.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

use zabra_auth::Authenticator;
use zabra_zab::MemberId;

use crate::mail::Mail;
use crate::{Settings, State};

const POISONED: &str = "a thread panicked";

/// The core posts mail before it releases the write lock, and a worker collects its mail under
/// the read lock before it reads. A watch event therefore precedes any reply that shows its change.
pub struct Shared {
    pub(crate) id: MemberId,
    pub(crate) settings: Settings,
    pub(crate) authenticator: Arc<Authenticator>,
    pub(crate) inboxes: Vec<Inbox>,
    state: RwLock<State>,
    /// What each worker last reported.
    holdings: Mutex<Vec<Holdings>>,
    much_is_unsent: AtomicBool,
}

/// The memory that some connections hold.
#[derive(Clone, Copy, Default)]
pub(crate) struct Holdings {
    pub watch_bytes: usize,
    pub unsent_bytes: usize,
    /// For replies that the core has yet to make.
    pub awaited_bytes: usize,
    /// Of the one connection that holds most.
    pub largest_bytes: usize,
}

impl Holdings {
    fn with(self, other: Self) -> Self {
        Self {
            watch_bytes: self.watch_bytes + other.watch_bytes,
            unsent_bytes: self.unsent_bytes + other.unsent_bytes,
            awaited_bytes: self.awaited_bytes + other.awaited_bytes,
            largest_bytes: self.largest_bytes.max(other.largest_bytes),
        }
    }
}

/// Its flags change only under the state's lock, which orders them.
#[derive(Default)]
pub(crate) struct Inbox {
    mail: Mutex<Vec<Mail>>,
    has_mail: AtomicBool,
    watching: AtomicBool,
}

impl Shared {
    pub(crate) fn new(
        id: MemberId,
        settings: Settings,
        authenticator: Arc<Authenticator>,
        state: State,
        workers: usize,
    ) -> Self {
        let inboxes = std::iter::repeat_with(Inbox::default).take(workers).collect();
        let holdings = Mutex::new(vec![Holdings::default(); workers]);
        let (state, much_is_unsent) = (RwLock::new(state), AtomicBool::default());
        Self { id, settings, authenticator, inboxes, state, holdings, much_is_unsent }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The applied state. Writes wait while the guard is held.
    pub fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().expect(POISONED)
    }

    pub(crate) fn write(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write().expect(POISONED)
    }

    /// Returns the holdings of all workers.
    pub(crate) fn report_holdings(&self, worker: u16, holdings: Holdings) -> Holdings {
        let mut reported = self.holdings.lock().expect(POISONED);
        reported[usize::from(worker)] = holdings;
        let all = reported.iter().copied().fold(Holdings::default(), Holdings::with);
        // Output gets half of what the watches leave, so that reads do not cost a watcher its place.
        let budget_bytes = self.settings.client_bytes_max;
        let room_bytes = budget_bytes.saturating_sub(all.watch_bytes).max(budget_bytes / 8) / 2;
        let is_much = all.unsent_bytes + all.awaited_bytes > room_bytes;
        self.much_is_unsent.store(is_much, Ordering::Relaxed);
        all
    }

    /// Returns the memory of all workers' watches.
    pub(crate) fn report_watch_bytes(&self, worker: u16, watch_bytes: usize) -> usize {
        let mut reported = self.holdings.lock().expect(POISONED);
        reported[usize::from(worker)].watch_bytes = watch_bytes;
        reported.iter().map(|holdings| holdings.watch_bytes).sum()
    }

    #[inline]
    pub(crate) fn much_is_unsent(&self) -> bool {
        self.much_is_unsent.load(Ordering::Relaxed)
    }
}

impl Inbox {
    pub fn post(&self, mail: Mail) {
        self.mail.lock().expect(POISONED).push(mail);
        self.has_mail.store(true, Ordering::Relaxed);
    }

    pub fn collect(&self) -> Vec<Mail> {
        if !self.has_mail.load(Ordering::Relaxed) {
            return Vec::new();
        }
        self.has_mail.store(false, Ordering::Relaxed);
        std::mem::take(&mut self.mail.lock().expect(POISONED))
    }

    /// Whether the worker has watches, and so needs to hear of changes to nodes.
    pub fn is_watching(&self) -> bool {
        self.watching.load(Ordering::Relaxed)
    }

    pub fn set_watching(&self, watching: bool) {
        self.watching.store(watching, Ordering::Relaxed);
    }
}
