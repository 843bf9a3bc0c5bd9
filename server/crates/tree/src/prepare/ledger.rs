//! What prepared transactions will add to limited resources, so that pipelining cannot overdraw one.

use std::collections::{BTreeMap, VecDeque};

use zabra_zab::Zxid;

use crate::quota::Usage;
use crate::storage::NodeId;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Account {
    Memory,
    /// The quota with this stats node.
    Quota(NodeId),
}

#[derive(Default)]
pub struct Ledger {
    balances: BTreeMap<Account, Usage>,
    /// Oldest first.
    charges: VecDeque<(Zxid, Account, Usage)>,
    /// How many of the last charges belong to the open transaction.
    uncommitted: usize,
}

impl Ledger {
    pub fn balance(&self, account: Account) -> Usage {
        self.balances.get(&account).copied().unwrap_or_default()
    }

    pub fn charge(&mut self, zxid: Zxid, account: Account, usage: Usage) {
        self.adjust(account, usage);
        self.charges.push_back((zxid, account, usage));
        self.uncommitted += 1;
    }

    pub fn commit(&mut self) {
        self.uncommitted = 0;
    }

    pub fn roll_back(&mut self) {
        for _ in 0..std::mem::take(&mut self.uncommitted) {
            let (_, account, usage) = self.charges.pop_back().expect("the charge was recorded");
            self.adjust(account, -usage);
        }
    }

    pub fn retire(&mut self, applied: Zxid) {
        while let Some((_, account, usage)) = self.charges.pop_front_if(|c| c.0 <= applied) {
            self.adjust(account, -usage);
        }
    }

    fn adjust(&mut self, account: Account, usage: Usage) {
        let balance = self.balances.entry(account).or_default();
        *balance = *balance + usage;
        if *balance == Usage::default() {
            self.balances.remove(&account);
        }
    }
}
