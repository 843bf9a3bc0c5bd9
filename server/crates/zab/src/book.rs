//! Where a member's peers are. It dials and accepts only those in its book.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Address, Config, EnsembleId, MemberId, MemberSpec, Membership};

#[derive(Default)]
pub(crate) struct AddressBook {
    /// Named by an administrator.
    pub introduced: BTreeMap<MemberId, Address>,
    /// Catching up with this leader, before a change adds them.
    pub guests: Vec<MemberSpec>,
    /// The latest membership that a peer has shown, for a member that slept through a change.
    /// An empty member cannot tell which ensemble is its own, so it keeps one for each.
    pub heard: BTreeMap<EnsembleId, Arc<Membership>>,
    entries: BTreeMap<MemberId, Address>,
}

impl AddressBook {
    pub fn entries(&self) -> &BTreeMap<MemberId, Address> {
        &self.entries
    }

    /// Merges the sources again, and returns whether anything changed.
    pub fn rebuild<'a>(
        &'a mut self,
        config: &Config,
        logged: impl Iterator<Item = &'a Arc<Membership>>,
    ) -> bool {
        let mut entries = self.introduced.clone();
        entries.extend(config.listed.iter().map(|spec| (spec.id, spec.address.clone())));

        let mut memberships: Vec<_> = self.heard.values().chain(logged).collect();
        memberships.sort_by_key(|membership| membership.version);
        for membership in memberships {
            for (id, member) in &membership.members {
                let address = config.find_address_override(membership, *id);
                entries.insert(*id, address.unwrap_or(&member.address).clone());
            }
        }
        entries.extend(self.guests.iter().map(|guest| (guest.id, guest.address.clone())));

        let changed = entries != self.entries;
        self.entries = entries;
        changed
    }
}
