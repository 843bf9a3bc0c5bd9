//! What a member tells people and tools about itself: the four-letter words, and HTTP.

mod commands;
mod facts;
mod host;
mod http;
mod login_throttle;
mod metrics;
mod source;
mod words;

use std::sync::atomic::AtomicI64;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

pub use host::resident_pages;
pub use http::answer_http;
pub use source::{Gauges, Report, SessionReport, Source};
use tokio::sync::Semaphore;
pub use words::is_word;
use zabra_replica::Counters;

use self::login_throttle::LoginThrottle;
use crate::credentials::Credentials;
use crate::settings::Settings;

const APACHE_TRACE_MASK: i64 = 306;
const MAX_LISTINGS: usize = 4;

pub struct Inspector<S> {
    source: S,
    settings: Settings,
    credentials: Arc<Credentials>,
    started: Instant,
    /// Tools set this and read it back. `RUST_LOG` is what governs our logs.
    trace_mask: AtomicI64,
    /// Long answers that may wait for their readers at once.
    listings: Semaphore,
    http_logins: Mutex<HttpLogins>,
}

#[derive(Default)]
struct HttpLogins {
    throttle: LoginThrottle,
    counters: Counters,
}

impl<S: Source> Inspector<S> {
    pub fn new(source: S, settings: &Settings, credentials: Arc<Credentials>) -> Arc<Self> {
        Arc::new(Self {
            source,
            settings: settings.clone(),
            credentials,
            started: Instant::now(),
            trace_mask: APACHE_TRACE_MASK.into(),
            listings: Semaphore::new(MAX_LISTINGS),
            http_logins: Mutex::default(),
        })
    }

    /// The source's report, with the failed HTTP logins added.
    async fn collect_report(&self) -> Report {
        let mut report = self.source.report().await;
        report.counters.merge(&self.lock_http_logins().counters);
        report
    }

    fn lock_http_logins(&self) -> MutexGuard<'_, HttpLogins> {
        self.http_logins.lock().expect("a thread panicked")
    }
}
