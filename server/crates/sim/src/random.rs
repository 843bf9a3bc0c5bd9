//! The few distributions that the simulation draws from.

use std::time::Duration;

use fastrand::Rng;

pub const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub trait Draw {
    fn chance(&mut self, probability: f64) -> bool;
    fn one_of<T: Clone>(&mut self, choices: &[T]) -> T;
    /// Between zero and twice `mean`.
    fn around(&mut self, mean: Duration) -> Duration;
    /// Up to `limit`, with each of the ten halvings of it as likely as any other.
    fn any_scale(&mut self, limit: Duration) -> Duration;
}

impl Draw for Rng {
    fn chance(&mut self, probability: f64) -> bool {
        self.f64() < probability
    }

    fn one_of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())].clone()
    }

    fn around(&mut self, mean: Duration) -> Duration {
        Duration::from_micros(self.u64(..=2 * mean.as_micros() as u64))
    }

    fn any_scale(&mut self, limit: Duration) -> Duration {
        let scale = limit / (2 << self.u32(..10));
        scale + self.around(scale / 2)
    }
}
