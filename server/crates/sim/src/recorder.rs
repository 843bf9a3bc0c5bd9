//! Counts the marks that a run reaches, and prints its events on request.
//!
//! A mark is a `tracing` event with an explicit `name:`, so rewording a message changes no test.
//! A `kind` field qualifies it, as in `fault/Kill`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber, span};
use zabra_zab::MemberId;

/// How often each mark was reached.
pub type Coverage = BTreeMap<String, u64>;

/// Every way in which a run can escape a liveness check. Each is counted as `exemption/NAME`.
#[derive(Clone, Copy, Debug)]
pub enum Exemption {
    /// No later check applies.
    MajorityOfDisksLost,
    /// These three skip the check of a bare majority. The healed ensemble must still serve.
    CopiesNeedEveryVoter,
    BootstrapNeedsEveryVoter,
    MembershipChangedAfterHealing,
    /// The administrator updated a zoo.cfg with which its member could not start, or could not
    /// find the ensemble after losing its data.
    ServerLinesCorrected,
    /// Directories were copied in the middle of a resize, and the ensemble stayed down until the
    /// administrator had given every member the new server lines.
    EditFinishedForCopies,
    /// In a partial partition, a session with a timeout of under a second expired.
    ShortSessionExpiredInPartition,
    /// In a partial partition, the leader changed or a session expired after every client had
    /// been served once. A later period must be steady.
    PartitionSettledLate,
}

thread_local! {
    /// The simulated time, and the member whose code is running.
    static CONTEXT: Cell<(Duration, Option<MemberId>)> = const { Cell::new((Duration::ZERO, None)) };
}

pub fn set_context(now: Duration, member: Option<MemberId>) {
    CONTEXT.set((now, member));
}

pub fn now() -> Duration {
    CONTEXT.get().0
}

#[derive(Clone, Default)]
pub struct Recorder {
    /// Print events down to this level.
    print: Option<Level>,
    coverage: Arc<Mutex<Coverage>>,
}

impl Recorder {
    pub fn new(print: Option<Level>) -> Self {
        Self { print, ..Self::default() }
    }

    fn level(&self) -> Level {
        self.print.map_or(Level::DEBUG, |print| print.max(Level::DEBUG))
    }

    pub fn coverage(&self) -> Coverage {
        self.coverage.lock().expect("counting does not panic").clone()
    }
}

impl Subscriber for Recorder {
    fn register_callsite(&self, _: &Metadata<'_>) -> Interest {
        // Runs on other threads may want other levels.
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= self.level()
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level().into())
    }

    fn event(&self, event: &Event<'_>) {
        let (level, name) = (*event.metadata().level(), event.metadata().name());
        let mut line = Line { text: (Some(level) <= self.print).then(String::new), kind: None };
        event.record(&mut line);
        if let Some(text) = line.text {
            let (now, member) = CONTEXT.get();
            let member = member.map_or("-".to_owned(), |id| id.to_string());
            println!("{:10.6} {member}{text}", now.as_secs_f64());
        }
        // An event without an explicit name is called `event FILE:LINE`.
        if !name.starts_with("event ") {
            let mark = line.kind.map_or_else(|| name.to_owned(), |kind| format!("{name}/{kind}"));
            *self.coverage.lock().expect("counting does not panic").entry(mark).or_default() += 1;
        }
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

struct Line {
    /// Absent unless the event is printed.
    text: Option<String>,
    kind: Option<String>,
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if field.name() == "kind" {
            self.kind = Some(format!("{value:?}"));
        }
        let written = match (field.name(), &mut self.text) {
            ("message", Some(text)) => write!(text, " {value:?}"),
            (name, Some(text)) => write!(text, " {name}={value:?}"),
            (_, None) => Ok(()),
        };
        written.expect("a String has room");
    }
}
