//! The cluster version, and the encodings that depend on it.
//!
//! | Version | Release | Adds |
//! |---|---|---|
//! | 1 | 0.1.0 | |
//! | 2 | 0.2.0 | The cluster version in membership entries and checkpoints; file format 2 |
//!
//! `postcard` encodes by position. A value of version 1 keeps the bytes that 0.1.0 wrote, and a
//! later one uses an enum variant that 0.1.0 rejects.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Membership, Payload};

/// The newest messages, log entries and file formats that an ensemble may use. It is replicated
/// with the membership, rises once every member supports the next one, and never falls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClusterVersion(pub u32);

impl ClusterVersion {
    pub const FIRST: Self = Self(1);
    /// The highest that this release supports.
    pub const LATEST: Self = Self(2);
}

impl Default for ClusterVersion {
    fn default() -> Self {
        Self::FIRST
    }
}

impl fmt::Display for ClusterVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn attach_version(cluster_version: ClusterVersion, membership: Arc<Membership>) -> Arc<Membership> {
    Arc::new(Membership { cluster_version, ..Arc::unwrap_or_clone(membership) })
}

#[derive(Serialize, Deserialize)]
pub(crate) enum EncodedPayload {
    Membership(Arc<Membership>),
    Transactions(Bytes),
    VersionedMembership(ClusterVersion, Arc<Membership>),
}

impl From<Payload> for EncodedPayload {
    fn from(payload: Payload) -> Self {
        match payload {
            Payload::Transactions(bytes) => Self::Transactions(bytes),
            Payload::Membership(membership) => match membership.cluster_version {
                ClusterVersion::FIRST => Self::Membership(membership),
                version => Self::VersionedMembership(version, membership),
            },
        }
    }
}

impl From<EncodedPayload> for Payload {
    fn from(encoded: EncodedPayload) -> Self {
        match encoded {
            EncodedPayload::Transactions(bytes) => Self::Transactions(bytes),
            EncodedPayload::Membership(membership) => Self::Membership(membership),
            EncodedPayload::VersionedMembership(version, membership) => {
                Self::Membership(attach_version(version, membership))
            }
        }
    }
}

/// For `#[serde(with)]` on an `Option<Arc<Membership>>`.
pub(crate) mod optional_membership {
    use serde::{Deserializer, Serializer};

    use super::*;

    /// The first two variants have the encoding of an `Option`.
    #[derive(Serialize, Deserialize)]
    enum Encoded {
        None,
        Some(Arc<Membership>),
        Versioned(ClusterVersion, Arc<Membership>),
    }

    pub fn serialize<S: Serializer>(
        membership: &Option<Arc<Membership>>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let encoded = match membership.clone() {
            None => Encoded::None,
            Some(membership) => match membership.cluster_version {
                ClusterVersion::FIRST => Encoded::Some(membership),
                version => Encoded::Versioned(version, membership),
            },
        };
        encoded.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Arc<Membership>>, D::Error> {
        Ok(match Encoded::deserialize(deserializer)? {
            Encoded::None => None,
            Encoded::Some(membership) => Some(membership),
            Encoded::Versioned(version, membership) => Some(attach_version(version, membership)),
        })
    }
}
