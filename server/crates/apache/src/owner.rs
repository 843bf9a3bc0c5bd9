//! The stored `ephemeralOwner`, which also marks containers and TTL nodes.

use zabra_tree::Lifetime;

const CONTAINER: i64 = i64::MIN;
const TTL: i64 = 0xff << 56;

pub fn lifetime(owner: i64) -> Lifetime {
    let ms = owner & Lifetime::TTL_MS_MAX;
    match owner {
        0 => Lifetime::Persistent,
        CONTAINER => Lifetime::Container,
        // Release 3.5.3 marked a TTL with the container's bit.
        _ if [TTL, CONTAINER].contains(&(owner - ms)) => Lifetime::Ttl { ms },
        session => Lifetime::Ephemeral { session },
    }
}

pub fn of(lifetime: Lifetime) -> i64 {
    match lifetime {
        Lifetime::Persistent => 0,
        Lifetime::Ephemeral { session } => session,
        Lifetime::Container => CONTAINER,
        Lifetime::Ttl { ms } => TTL | ms,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sessions_of_high_server_ids_are_not_taken_for_other_kinds() {
        let sessions = [0x0100_0a3f_1c2d_0000_u64, 0x8000_0a3f_1c2d_0000, 0xff80_0a3f_1c2d_0007];
        let ephemerals = sessions.map(|id| Lifetime::Ephemeral { session: id as i64 });
        let ttls = [1, Lifetime::TTL_MS_MAX].map(|ms| Lifetime::Ttl { ms });
        for kind in [&ephemerals[..], &ttls, &[Lifetime::Persistent, Lifetime::Container]].concat()
        {
            assert_eq!(lifetime(of(kind)), kind);
        }
        assert_eq!(lifetime(CONTAINER | 5000), Lifetime::Ttl { ms: 5000 });
    }
}
