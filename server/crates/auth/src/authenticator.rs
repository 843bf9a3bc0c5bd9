//! Logging in, and who is let in.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::{PoisonError, RwLock};

use subtle::ConstantTimeEq;
use zabra_wire::ErrorCode;

use crate::caller::{Login, MAX_LOGIN_BYTES, MAX_LOGINS, Privilege};
use crate::directory::digest_id;
use crate::generation::is_user_subject;
use crate::sasl::{self, Response};
use crate::{Caller, ClientCertificate, SaslExchange, Users};

/// The settings that govern logins.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Policy {
    /// The digest id of the super-user.
    pub super_digest: Option<String>,
    pub sasl_super_users: BTreeSet<String>,
    pub x509_super_user: Option<String>,
    pub digest_disabled: bool,
    /// If any are listed, a client must log in by one of them before its first request.
    pub required_schemes: BTreeSet<String>,
    /// Keep the connection after a failed SASL login, unless SASL is required.
    pub allow_sasl_failures: bool,
    pub skip_acls: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoginError {
    #[error("the authentication scheme is unknown or switched off")]
    UnknownScheme,
    #[error("wrong user name or password")]
    WrongPassword,
    #[error("the x509 scheme needs a TLS client certificate")]
    NoCertificate,
    #[error("the client certificate has been rotated, or its ZooUser no longer uses one")]
    RevokedCertificate,
    #[error("a connection may hold {MAX_LOGINS} logins, of {MAX_LOGIN_BYTES} bytes in all")]
    TooManyLogins,
    #[error("Kerberos (GSSAPI) is not supported: use DIGEST-MD5 or a client certificate")]
    Kerberos,
    #[error("the SASL token is not the expected step of DIGEST-MD5")]
    MalformedSasl,
}

pub struct Authenticator {
    policy: Policy,
    /// The DIGEST-MD5 secret of each JAAS user.
    jaas_secrets: RwLock<BTreeMap<String, [u8; 16]>>,
}

impl Authenticator {
    pub fn new(policy: Policy) -> Self {
        Self { policy, jaas_secrets: RwLock::default() }
    }

    /// Replaces the JAAS users, given as names and passwords.
    pub fn set_jaas_users(&self, passwords: &BTreeMap<String, String>) {
        let secrets = passwords.iter().map(|(name, word)| (name.clone(), sasl::secret(name, word)));
        *self.jaas_secrets.write().unwrap_or_else(PoisonError::into_inner) = secrets.collect();
    }

    /// The caller on a new connection.
    pub fn connect(
        &self,
        address: IpAddr,
        certificate: Option<&ClientCertificate>,
        users: &Users,
    ) -> Result<Caller, LoginError> {
        let mut caller = Caller::anonymous(address);
        if self.policy.skip_acls {
            caller.privilege = Privilege::SkipsAcls;
        }
        if let Some(ClientCertificate { subject, generation }) = certificate.cloned() {
            // Or deleting a user would leave its certificates an identity that ACLs still name.
            let managed = users.knows_subject(&subject) || is_user_subject(&subject);
            let login = Login::X509 { subject, managed, generation: Some(generation) };
            if users.refuses(&login) && !self.is_super(&login) {
                return Err(LoginError::RevokedCertificate);
            }
            self.log_in(&mut caller, login)?;
        }
        Ok(caller)
    }

    /// Handles an auth packet. After an error, answer `AuthFailed` and close the connection.
    pub fn authenticate(
        &self,
        caller: &mut Caller,
        scheme: &str,
        credentials: &[u8],
        users: &Users,
    ) -> Result<(), LoginError> {
        match scheme {
            "digest" if !self.policy.digest_disabled => {
                let login = Login::Digest { id: digest_id(credentials) };
                if users.refuses(&login) && !self.is_super(&login) {
                    return Err(LoginError::WrongPassword);
                }
                self.log_in(caller, login)
            }
            // These two were settled when the connection was made.
            "ip" => Ok(()),
            "x509" if caller.logins.iter().any(|login| login.scheme() == "x509") => Ok(()),
            "x509" => Err(LoginError::NoCertificate),
            _ => Err(LoginError::UnknownScheme),
        }
    }

    /// Handles one SASL packet, and returns the token for the reply. `randomness` must be
    /// unpredictable. After an error, see [`Self::sasl_failure_code`].
    pub fn sasl(
        &self,
        caller: &mut Caller,
        exchange: &mut SaslExchange,
        token: &[u8],
        randomness: [u8; 16],
        users: &Users,
    ) -> Result<Vec<u8>, LoginError> {
        let Some(nonce) = exchange.nonce.take() else {
            return exchange.challenge(token, randomness);
        };
        let response = Response::parse(token, &nonce)?;
        let name = response.user();
        let confirmed = match users.credentials(name) {
            Some(credentials) => credentials.iter().find_map(|credential| {
                let reply = response.confirm(&credential.sasl_secret)?;
                Some((reply, Some(credential.digest_id.clone())))
            }),
            None => {
                let secrets = self.jaas_secrets.read().unwrap_or_else(PoisonError::into_inner);
                secrets.get(name).and_then(|secret| Some((response.confirm(secret)?, None)))
            }
        };
        let (reply, credential) = confirmed.ok_or(LoginError::WrongPassword)?;
        self.log_in(caller, Login::Sasl { name: name.to_owned(), credential })?;
        Ok(reply)
    }

    /// The error that answers a failed SASL login before the connection closes. With none, the
    /// reply is a null token and the connection stays open.
    pub fn sasl_failure_code(&self) -> Option<ErrorCode> {
        if self.policy.required_schemes.contains("sasl") {
            Some(ErrorCode::SessionClosedRequireAuth)
        } else {
            (!self.policy.allow_sasl_failures).then_some(ErrorCode::AuthFailed)
        }
    }

    /// Whether the caller may send anything but auth and SASL packets. If not, answer
    /// `SessionClosedRequireAuth` and close the connection.
    #[inline]
    pub fn admits(&self, caller: &Caller, users: &Users) -> bool {
        let required = &self.policy.required_schemes;
        let has_scheme = required.is_empty()
            || required.contains("ip")
            || caller.logins.iter().any(|login| required.contains(login.scheme()));
        has_scheme
            && (!users.directory().deny_anonymous || caller.is_super() || users.knows(caller))
    }

    fn log_in(&self, caller: &mut Caller, login: Login) -> Result<(), LoginError> {
        let is_super = self.is_super(&login);
        caller.add(login)?;
        if is_super {
            caller.privilege = Privilege::Super;
        }
        Ok(())
    }

    fn is_super(&self, login: &Login) -> bool {
        let Policy { super_digest, sasl_super_users, x509_super_user, .. } = &self.policy;
        match login {
            Login::Digest { id } => {
                super_digest.as_ref().is_some_and(|s| s.as_bytes().ct_eq(id.as_bytes()).into())
            }
            // A managed user chooses its own name, so the name alone must not be enough.
            Login::Sasl { name, credential } => {
                credential.is_none() && sasl_super_users.contains(name)
            }
            Login::X509 { subject, .. } => x509_super_user.as_ref() == Some(subject),
        }
    }
}

impl std::fmt::Debug for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Policy")
            .field("required_schemes", &self.required_schemes)
            .finish_non_exhaustive()
    }
}
