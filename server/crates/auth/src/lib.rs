//! Who a client is, and what it may do.
//!
//! An [`Authenticator`] turns certificates, auth packets and SASL rounds into a [`Caller`].
//! [`Users::permits`] then decides every access, from the node's ACL and the managed subtrees.

mod acl;
mod authenticator;
mod caller;
mod directory;
pub mod generation;
mod sasl;
mod users;

pub use acl::{InvalidAcl, MAX_ACL_BYTES};
pub use authenticator::{Authenticator, LoginError, Policy};
pub use caller::{Caller, ClientCertificate, MAX_LOGIN_BYTES, MAX_LOGINS, java_address};
pub use directory::{Credential, Directory, DirectoryError, Grant, Quota, Subtree, User};
pub use sasl::SaslExchange;
pub use users::Users;
