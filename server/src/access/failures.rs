//! Counts failed logins by address, so that nobody can guess passwords quickly.

use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use foldhash::HashMap;

/// How many failures an address is allowed in a row. It then gets one more try for each [`FORGIVEN_AFTER`].
pub(super) const ALLOWANCE: u32 = 20;
pub(super) const FORGIVEN_AFTER: Duration = Duration::from_secs(3);
const MAX_ADDRESSES: usize = 65_536;

/// For each address, the time at which all its failures are forgiven.
#[derive(Default)]
pub(super) struct Failures(HashMap<IpAddr, Instant>);

impl Failures {
    pub(super) fn is_locked(&self, peer: IpAddr, now: Instant) -> bool {
        self.0.get(&network(peer)).is_some_and(|clear| *clear > now + FORGIVEN_AFTER * (ALLOWANCE - 1))
    }

    pub(super) fn count(&mut self, peer: IpAddr, now: Instant) {
        if self.0.len() >= MAX_ADDRESSES {
            self.forget_mildest_half();
        }
        let clear = self.0.entry(network(peer)).or_insert(now);
        *clear = now.max(*clear) + FORGIVEN_AFTER;
    }

    fn forget_mildest_half(&mut self) {
        let mut all: Vec<_> = self.0.drain().collect();
        let middle = all.len() / 2;
        all.select_nth_unstable_by_key(middle, |(_, clear)| *clear);
        self.0.extend(all.drain(middle..));
    }
}

/// Whoever has one IPv6 address has a whole /64.
fn network(peer: IpAddr) -> IpAddr {
    match peer.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    fn lock(failures: &mut Failures, peer: IpAddr, now: Instant) {
        for _ in 0..ALLOWANCE {
            assert!(!failures.is_locked(peer, now));
            failures.count(peer, now);
        }
    }

    #[test]
    fn a_locked_network_gets_one_try_at_a_time_and_others_are_not_affected() {
        let (mut failures, now) = (Failures::default(), Instant::now());
        let address = |text: &str| text.parse().unwrap();
        lock(&mut failures, address("2001:db8::1"), now);
        assert!(failures.is_locked(address("2001:db8::2"), now));
        assert!(!failures.is_locked(address("2001:db8:0:1::1"), now));
        let later = now + FORGIVEN_AFTER;
        assert!(!failures.is_locked(address("2001:db8::1"), later));
        failures.count(address("2001:db8::1"), later);
        assert!(failures.is_locked(address("2001:db8::1"), later));
    }

    #[test]
    fn many_addresses_take_bounded_memory_and_unlock_nobody() {
        let (mut failures, now) = (Failures::default(), Instant::now());
        let guesser = Ipv4Addr::new(192, 0, 2, 1).into();
        lock(&mut failures, guesser, now);
        for number in 0..2 * MAX_ADDRESSES as u32 {
            failures.count(Ipv4Addr::from_bits(number).into(), now);
        }
        assert!(failures.0.len() <= MAX_ADDRESSES);
        assert!(failures.is_locked(guesser, now));
    }
}
