//! The names of transactions, members, disks and ensembles.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A member's `myid`.
pub type MemberId = u64;

/// The number of one leader's term of office.
pub type Epoch = u32;

/// A position in the history: the leader's epoch, then a counter within it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Zxid(pub u64);

impl Zxid {
    /// The position before any history.
    pub const ZERO: Self = Self(0);

    pub const fn new(epoch: Epoch, counter: u32) -> Self {
        Self((epoch as u64) << 32 | counter as u64)
    }

    /// Reads what `Display` writes.
    pub fn from_hex(text: &str) -> Option<Self> {
        u64::from_str_radix(text.strip_prefix("0x")?, 16).ok().map(Self)
    }

    pub const fn epoch(self) -> Epoch {
        (self.0 >> 32) as Epoch
    }

    pub const fn counter(self) -> u32 {
        self.0 as u32
    }

    pub const fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// The signed form that clients see.
    pub const fn to_wire(self) -> i64 {
        self.0 as i64
    }
}

impl fmt::Display for Zxid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Debug for Zxid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.epoch(), self.counter())
    }
}

macro_rules! random_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:016x}", self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = ParseIntError;

            fn from_str(hex: &str) -> Result<Self, Self::Err> {
                u64::from_str_radix(hex, 16).map(Self)
            }
        }
    };
}

random_id! {
    /// Drawn when a data directory is first used. Votes belong to disks, so a wiped member
    /// cannot speak for the promises that it has forgotten.
    DiskId
}

random_id! {
    /// Drawn when an ensemble is founded, and fixed for its life.
    EnsembleId
}
