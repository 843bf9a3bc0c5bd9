//! Rates and latency, from one survey to the next.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use zabra_client::Client;
use zabra_wire::path;
use zabra_zab::Zxid;

use crate::status::{Report, Row, Survey, Surveyor, transactions_between};

/// Enough for a chart on the widest screen.
const HISTORY: usize = 300;
const SYNC_PATIENCE: Duration = Duration::from_secs(2);

pub struct Sample {
    survey: Survey,
    taken: Instant,
    /// How long a `sync` took: through a member to the leader, and back.
    sync: Option<Duration>,
    pub client: Option<Client>,
}

impl Sample {
    pub async fn take(surveyor: &mut Surveyor) -> Self {
        let taken = Instant::now();
        let survey = surveyor.survey().await;
        let client = surveyor.client().cloned();
        let sync = async {
            let (began, call) = (Instant::now(), client.as_ref()?.sync(path::ROOT));
            tokio::time::timeout(SYNC_PATIENCE, call).await.ok()?.ok()?;
            Some(began.elapsed())
        };
        Self { survey, taken, sync: sync.await, client }
    }

    fn reports(&self) -> impl Iterator<Item = &Report> {
        self.survey.rows.iter().flat_map(|row| &row.report)
    }

    fn zxid(&self) -> Option<Zxid> {
        self.reports().map(|report| Zxid(report.zxid)).max()
    }
}

/// The ensemble as a whole over one interval. `None` is unknown, which is not zero.
pub struct Point {
    pub requests_per_second: Option<u64>,
    pub writes_per_second: Option<u64>,
    pub sync_micros: Option<u64>,
}

#[derive(Default)]
pub struct Monitor {
    latest: Option<Sample>,
    previous: Option<Sample>,
    /// The newest first.
    pub history: VecDeque<Point>,
}

impl Monitor {
    pub fn record(&mut self, sample: Sample) {
        let sync_micros = sample.sync.map(|took| took.as_micros() as u64);
        self.previous = self.latest.replace(sample);
        let rows = self.survey().into_iter().flat_map(|survey| &survey.rows);
        let requests_per_second =
            rows.filter_map(|row| self.request_rate(row)).reduce(|a, b| a + b);
        let point =
            Point { requests_per_second, writes_per_second: self.write_rate(), sync_micros };
        self.history.push_front(point);
        self.history.truncate(HISTORY);
    }

    pub fn survey(&self) -> Option<&Survey> {
        self.latest.as_ref().map(|sample| &sample.survey)
    }

    /// Unknown across a restart, where the member's count falls.
    pub fn request_rate(&self, row: &Row) -> Option<u64> {
        let earlier = self.previous.as_ref()?.survey.rows.iter().find(|it| it.host == row.host)?;
        let (earlier, now) = (earlier.report.as_ref().ok()?, row.report.as_ref().ok()?);
        self.per_second(now.requests.checked_sub(earlier.requests)?)
    }

    fn write_rate(&self) -> Option<u64> {
        self.per_second(transactions_between(
            self.previous.as_ref()?.zxid()?,
            self.latest.as_ref()?.zxid()?,
        ))
    }

    fn per_second(&self, count: u64) -> Option<u64> {
        let interval = self.latest.as_ref()?.taken - self.previous.as_ref()?.taken;
        Some((count as f64 / interval.as_secs_f64()).round() as u64)
    }
}
