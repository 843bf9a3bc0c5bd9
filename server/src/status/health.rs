//! How many failures an ensemble can take.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Standalone,
    /// At least a majority of the voters were seen to serve.
    Quorum {
        serving: usize,
        voters: usize,
    },
    /// A member serves, as it does only within a quorum, but too few voters were seen to say more.
    Unknown,
    NoQuorum,
    /// No server answered, which says nothing of the members that were not asked.
    Unseen,
}

impl Health {
    pub fn has_quorum(self) -> Option<bool> {
        (self != Self::Unseen).then_some(self != Self::NoQuorum)
    }

    pub fn tolerated_failures(self) -> Option<usize> {
        match self {
            Self::Standalone => Some(0),
            Self::Quorum { serving, voters } => serving.checked_sub(voters / 2 + 1),
            Self::Unknown | Self::NoQuorum | Self::Unseen => None,
        }
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Standalone => write!(f, "A standalone server: it can take no failure."),
            Self::Quorum { serving, voters } => {
                write!(f, "{serving} of {voters} voters serve: the ensemble can take ")?;
                match self.tolerated_failures() {
                    Some(1) => write!(f, "1 failure."),
                    Some(failures @ 2..) => write!(f, "{failures} failures."),
                    _ => write!(f, "no failure."),
                }
            }
            Self::Unknown => {
                write!(f, "A quorum serves, but too few voters can be seen from here.")
            }
            Self::NoQuorum => write!(f, "No member that can be reached is part of a quorum."),
            Self::Unseen => {
                write!(f, "No server answered. If there are others, list them in --server.")
            }
        }
    }
}
