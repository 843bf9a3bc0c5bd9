//! Each distinct ACL, stored once however many nodes have it.

use std::sync::Arc;

use ahash::RandomState;
use hashbrown::HashTable;
use zabra_wire::{Acl, AclList, AclRef};

pub type SharedAcl = Arc<[Acl]>;

/// The number of the ACL that gives anyone everything. Most nodes have it, so its uses are not
/// counted.
pub const OPEN: u32 = 0;

pub struct Acls {
    slots: Vec<Option<Slot>>,
    vacated: Vec<u32>,
    index: HashTable<u32>,
    hasher: RandomState,
    bytes: usize,
}

struct Slot {
    acl: SharedAcl,
    hash: u64,
    uses: u32,
}

impl Acls {
    pub fn new(hasher: RandomState) -> Self {
        let open = Slot { acl: AclList::OPEN.to_vec().into(), hash: 0, uses: 0 };
        let (slots, index) = (vec![Some(open)], HashTable::new());
        Self { slots, vacated: Vec::new(), index, hasher, bytes: 0 }
    }

    #[inline]
    pub fn get(&self, number: u32) -> &SharedAcl {
        &slot(&self.slots, number).acl
    }

    /// Roughly the memory of one ACL, which is more than its length in a reply.
    pub fn bytes_of(&self, number: u32) -> usize {
        footprint(self.get(number).iter().map(Acl::borrowed))
    }

    /// Roughly the memory in use.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Every ACL, at the position of its number.
    pub fn freeze(&self) -> Arc<[Option<SharedAcl>]> {
        self.slots.iter().map(|slot| slot.as_ref().map(|slot| slot.acl.clone())).collect()
    }

    /// The number of `acl`, which stays valid until it is released.
    pub fn acquire(&mut self, acl: AclList<'_>) -> u32 {
        if acl == AclList::OPEN {
            return OPEN;
        }
        let hash = self.hasher.hash_one(acl.as_bytes());
        let same = |&number: &u32| self.get(number).iter().map(Acl::borrowed).eq(acl);
        if let Some(&number) = self.index.find(hash, same) {
            self.acquire_again(number);
            return number;
        }

        let number = self.vacated.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.bytes += footprint(acl.iter());
        self.slots[number as usize] = Some(Slot { acl: acl.to_vec().into(), hash, uses: 1 });
        self.index.insert_unique(hash, number, |&number| slot(&self.slots, number).hash);
        number
    }

    pub fn acquire_again(&mut self, number: u32) {
        if number != OPEN {
            self.slot_mut(number).uses += 1;
        }
    }

    pub fn release(&mut self, number: u32) {
        if number == OPEN {
            return;
        }
        self.slot_mut(number).uses -= 1;
        if let Some(unused) = self.slots[number as usize].take_if(|slot| slot.uses == 0) {
            let entry = self.index.find_entry(unused.hash, |&at| at == number);
            entry.expect("an ACL in use is indexed").remove();
            self.bytes -= footprint(unused.acl.iter().map(Acl::borrowed));
            self.vacated.push(number);
        }
    }

    fn slot_mut(&mut self, number: u32) -> &mut Slot {
        self.slots[number as usize].as_mut().expect("a node's ACL is in use")
    }
}

fn slot(slots: &[Option<Slot>], number: u32) -> &Slot {
    slots[number as usize].as_ref().expect("a node's ACL is in use")
}

fn footprint<'a>(entries: impl Iterator<Item = AclRef<'a>>) -> usize {
    let entries = entries.map(|entry| size_of::<Acl>() + entry.scheme.len() + entry.id.len());
    size_of::<Slot>() + entries.sum::<usize>()
}
