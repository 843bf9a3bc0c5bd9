//! Limits how fast each address can guess the super-user's password over HTTP.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

/// An address may fail this many times at once, and then once per `FAILURE_INTERVAL`.
const FAILURE_BURST: u32 = 5;
pub const FAILURE_INTERVAL: Duration = Duration::from_secs(5);
/// Further addresses share one entry.
const MAX_ADDRESS_COUNT: usize = 1024;

#[derive(Default)]
pub struct LoginThrottle {
    /// When each address's failures will all have expired. `None` is the shared entry.
    expiries: HashMap<Option<IpAddr>, Duration>,
}

impl LoginThrottle {
    pub fn is_throttled(&mut self, address: IpAddr, now: Duration) -> bool {
        self.expiries.retain(|_, expiry| *expiry > now);
        let expiry = self.expiries.get(&self.find_key(address));
        expiry.is_some_and(|expiry| *expiry > now + FAILURE_INTERVAL * (FAILURE_BURST - 1))
    }

    pub fn record_failure(&mut self, address: IpAddr, now: Duration) {
        *self.expiries.entry(self.find_key(address)).or_insert(now) += FAILURE_INTERVAL;
    }

    pub fn record_success(&mut self, address: IpAddr) {
        self.expiries.remove(&Some(mask_address(address)));
    }

    fn find_key(&self, address: IpAddr) -> Option<IpAddr> {
        let key = Some(mask_address(address));
        key.filter(|_| self.expiries.len() < MAX_ADDRESS_COUNT || self.expiries.contains_key(&key))
    }
}

/// One IPv6 host usually has a whole /64.
fn mask_address(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    /// Returns how many of the guesses from `addresses` were checked.
    fn count_guesses(
        throttle: &mut LoginThrottle,
        addresses: impl Iterator<Item = IpAddr>,
        now: Duration,
    ) -> usize {
        let guess = |address: &IpAddr| {
            let is_checked = !throttle.is_throttled(*address, now);
            if is_checked {
                throttle.record_failure(*address, now);
            }
            is_checked
        };
        addresses.filter(guess).count()
    }

    #[test]
    fn network_gets_a_burst_and_then_one_guess_per_interval() {
        let mut throttle = LoginThrottle::default();
        let network = || (0..100).map(|host| Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, host).into());
        assert_eq!(count_guesses(&mut throttle, network(), Duration::ZERO), 5);
        assert!(!throttle.is_throttled(Ipv4Addr::LOCALHOST.into(), Duration::ZERO));
        assert_eq!(count_guesses(&mut throttle, network(), FAILURE_INTERVAL), 1);
    }

    #[test]
    fn addresses_beyond_the_table_share_one_limit() {
        let addresses = (0..2_000).map(|bits| Ipv4Addr::from_bits(bits).into());
        let guess_count = count_guesses(&mut LoginThrottle::default(), addresses, Duration::ZERO);
        assert_eq!(guess_count, MAX_ADDRESS_COUNT + 5);
    }
}
