//! The links between members. They lose, delay and reorder, but never repeat.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use zabra_zab::MemberId;

use crate::random::{Draw, ms};

#[derive(Clone, Copy, Debug)]
pub struct Weather {
    pub latency: Duration,
    pub loss: f64,
    /// The share of messages that later ones overtake, as after a reconnection.
    pub stragglers: f64,
}

pub struct Network {
    pub weather: Weather,
    links: BTreeMap<(MemberId, MemberId), Link>,
}

/// One direction between two members.
#[derive(Default)]
struct Link {
    cut_until: Duration,
    /// Nothing that is sent now arrives before this.
    busy_until: Duration,
}

impl Network {
    pub fn new(weather: Weather) -> Self {
        Self { weather, links: BTreeMap::new() }
    }

    /// When a message that is sent `now` arrives, if it does.
    pub fn arrival(
        &mut self,
        rng: &mut Rng,
        now: Duration,
        from: MemberId,
        to: MemberId,
    ) -> Option<Duration> {
        let link = self.links.entry((from, to)).or_default();
        if now < link.cut_until || rng.chance(self.weather.loss) {
            return None;
        }
        if rng.chance(self.weather.stragglers) {
            return Some(now + rng.any_scale(ms(3000)));
        }
        link.busy_until = link.busy_until.max(now + rng.around(self.weather.latency));
        Some(link.busy_until)
    }

    /// Drops the traffic in one direction.
    pub fn cut(&mut self, from: MemberId, to: MemberId, until: Duration) {
        self.links.entry((from, to)).or_default().cut_until = until;
    }

    /// Holds the traffic in one direction and then delivers it all, as TCP does.
    pub fn clog(&mut self, from: MemberId, to: MemberId, until: Duration) {
        let link = self.links.entry((from, to)).or_default();
        link.busy_until = link.busy_until.max(until);
    }

    pub fn heal(&mut self) {
        self.weather = Weather { loss: 0.0, stragglers: 0.0, ..self.weather };
        self.links.values_mut().for_each(|link| link.cut_until = Duration::ZERO);
    }
}
