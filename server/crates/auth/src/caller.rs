//! The identities that one connection has proved.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};

use crate::LoginError;

/// A caller travels to the leader with its writes, so its size is bounded.
pub const MAX_LOGINS: usize = 64;
pub const MAX_LOGIN_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    address: IpAddr,
    pub(crate) privilege: Privilege,
    pub(crate) logins: Vec<Login>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Privilege {
    Ordinary,
    /// From `skipACL`, which says nothing about who the caller is.
    SkipsAcls,
    Super,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Login {
    Digest {
        id: String,
    },
    Sasl {
        name: String,
        /// The digest id of the managed credential that was used. None for a JAAS user.
        credential: Option<String>,
    },
    X509 {
        subject: String,
        /// The subject belonged to a managed user when the connection was made.
        managed: bool,
        /// Checked by the member that holds the connection. It is not sent to the leader.
        #[serde(skip)]
        generation: Option<String>,
    },
}

/// What a verified client certificate says about its holder.
#[derive(Clone, Debug)]
pub struct ClientCertificate {
    /// In RFC 2253 form.
    pub subject: String,
    /// See [`crate::generation`].
    pub generation: String,
}

impl Caller {
    /// A client that has proved nothing but its address.
    pub fn anonymous(address: IpAddr) -> Self {
        Self { address: address.to_canonical(), privilege: Privilege::Ordinary, logins: Vec::new() }
    }

    /// The server itself, which no ACL restricts.
    pub fn unrestricted() -> Self {
        Self { privilege: Privilege::Super, ..Self::anonymous(Ipv4Addr::LOCALHOST.into()) }
    }

    pub fn address(&self) -> IpAddr {
        self.address
    }

    /// Whether the caller has logged in as one of the configured super-users.
    pub fn is_super(&self) -> bool {
        self.privilege == Privilege::Super
    }

    /// The reply to `whoAmI`: a scheme and a user name for each identity.
    pub fn who_am_i(&self) -> Vec<(&'static str, String)> {
        let logins = self.logins.iter().map(|login| (login.scheme(), login.name().to_owned()));
        std::iter::once(("ip", java_address(self.address))).chain(logins).collect()
    }

    pub(crate) fn add(&mut self, login: Login) -> Result<(), LoginError> {
        if self.logins.contains(&login) {
            return Ok(());
        }
        let bytes: usize = self.logins.iter().chain([&login]).map(|login| login.id().len()).sum();
        if self.logins.len() == MAX_LOGINS || bytes > MAX_LOGIN_BYTES {
            return Err(LoginError::TooManyLogins);
        }
        self.logins.push(login);
        Ok(())
    }
}

impl Login {
    pub fn scheme(&self) -> &'static str {
        match self {
            Self::Digest { .. } => "digest",
            Self::Sasl { .. } => "sasl",
            Self::X509 { .. } => "x509",
        }
    }

    /// What an ACL entry for this identity says.
    pub fn id(&self) -> &str {
        match self {
            Self::Digest { id } => id,
            Self::Sasl { name, .. } => name,
            Self::X509 { subject, .. } => subject,
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Digest { id } => digest_user(id),
            _ => self.id(),
        }
    }
}

/// A digest id is an unsalted hash of a password, so it stays out of logs.
impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:?}", self.scheme(), self.name())
    }
}

/// The part of a digest id before the hash.
pub(crate) fn digest_user(id: &str) -> &str {
    id.split_once(':').map_or(id, |(user, _)| user)
}

/// An address as Java prints it, which never shortens IPv6.
pub fn java_address(address: IpAddr) -> String {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.to_string(),
        IpAddr::V6(v6) => v6.segments().map(|segment| format!("{segment:x}")).join(":"),
    }
}
