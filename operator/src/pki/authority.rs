//! Certificate authorities that renew themselves with an overlap.
//!
//! A successor is first only trusted. It starts to sign once everyone has had time to learn of it,
//! and its predecessor stays trusted until it expires.

use k8s_openapi::api::core::v1::Secret;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, SanType,
};
use time::OffsetDateTime;
use zabra_admin::{TlsStatus, generation};

use super::identity::BACKDATING;
use super::{Certificate, Error, Identity, random_token};
use crate::Seconds;
use crate::cluster::secret_text;

/// Members and users have separate authorities, so that no user can pass for a peer.
#[derive(Clone)]
pub struct Authorities {
    pub peers: Authority,
    pub clients: Authority,
}

impl Authorities {
    pub fn generate(lifetime: Seconds, now: Seconds) -> Result<Self, Error> {
        Ok(Self {
            peers: Authority::generate(lifetime, now)?,
            clients: Authority::generate(lifetime, now)?,
        })
    }

    pub fn load(secret: &Secret) -> Option<Self> {
        Some(Self {
            peers: Authority::load(secret, "peers")?,
            clients: Authority::load(secret, "clients")?,
        })
    }

    /// The keys and values of the Secret.
    pub fn entries(&self) -> impl Iterator<Item = (String, String)> {
        self.peers.entries("peers").chain(self.clients.entries("clients"))
    }

    /// Takes any step of a renewal that is due, given what the members have loaded.
    pub fn renewed(
        &self,
        lifetime: Seconds,
        loaded: &[&TlsStatus],
        now: Seconds,
    ) -> Result<Self, Error> {
        let peers = |next: &String| loaded.iter().all(|tls| tls.peer_authorities.contains(next));
        // A member that checks no client certificates has no client authorities to load.
        let clients = |next: &String| {
            let mut lists = loaded.iter().map(|tls| &tls.client_authorities);
            lists.all(|list| list.is_empty() || list.contains(next))
        };
        Ok(Self {
            peers: self.peers.renewed(lifetime, peers, now)?,
            clients: self.clients.renewed(lifetime, clients, now)?,
        })
    }
}

#[derive(Clone)]
pub struct Authority {
    signer: Identity,
    next: Option<Identity>,
    /// The certificate of the last signer.
    previous: Option<String>,
}

impl Authority {
    fn generate(lifetime: Seconds, now: Seconds) -> Result<Self, Error> {
        Ok(Self { signer: self_signed(lifetime, now)?, next: None, previous: None })
    }

    fn load(secret: &Secret, name: &str) -> Option<Self> {
        let text = |suffix: &str| secret_text(secret, &format!("{name}{suffix}"));
        let next = match text("-next.pem") {
            Some(pem) => Some(Identity::from_combined(pem)?),
            None => None,
        };
        Some(Self {
            signer: Identity::from_combined(text(".pem")?)?,
            next,
            previous: text("-previous.crt").map(str::to_owned),
        })
    }

    fn entries(&self, name: &str) -> impl Iterator<Item = (String, String)> {
        let entries = [
            (".pem", Some(self.signer.combined())),
            ("-next.pem", self.next.as_ref().map(Identity::combined)),
            ("-previous.crt", self.previous.clone()),
        ];
        entries.into_iter().filter_map(move |(suffix, pem)| Some((format!("{name}{suffix}"), pem?)))
    }

    /// Every certificate to trust, as PEM.
    pub fn bundle(&self) -> String {
        let next = self.next.as_ref().map(|next| next.chain.as_str());
        let all = [self.previous.as_deref(), Some(&self.signer.chain), next];
        all.into_iter().flatten().collect()
    }

    fn renewed(
        &self,
        lifetime: Seconds,
        is_trusted: impl Fn(&String) -> bool,
        now: Seconds,
    ) -> Result<Self, Error> {
        let Self { signer, next, previous } = self.clone();
        let previous =
            previous.filter(|pem| Certificate::parse(pem).is_ok_and(|old| old.expires > now));
        if signer.leaf.is_fresh(lifetime, now) {
            return Ok(Self { signer, next: None, previous });
        }
        let next = match next.filter(|next| next.leaf.is_fresh(lifetime, now)) {
            Some(next) => next,
            None => self_signed(lifetime, now)?,
        };
        // Clients cannot be asked what they trust, so they are given time. A member that never
        // catches up must not hold the others to a signer that is about to expire.
        let overlap = (signer.leaf.expires - next.leaf.issued).min(lifetime / 3);
        let waited = now - next.leaf.issued;
        let is_due = waited >= overlap / 4 && is_trusted(&next.leaf.fingerprint)
            || waited >= overlap * 3 / 4;
        Ok(if is_due {
            let previous = (signer.leaf.expires > now).then_some(signer.chain);
            Self { signer: next, next: None, previous }
        } else {
            Self { signer, next: Some(next), previous }
        })
    }

    pub fn issue(&self, profile: &Profile, now: Seconds) -> Result<Identity, Error> {
        let mut params = parameters(&profile.name, &profile.hosts, profile.lifetime, now)?;
        if profile.generation != generation::INITIAL {
            let uri = generation::format_uri(&profile.generation);
            params.subject_alt_names.push(SanType::URI(uri.try_into()?));
        }
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        if !profile.hosts.is_empty() {
            params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        }
        let signing_key = KeyPair::from_pem(&self.signer.key)?;
        let issuer = Issuer::from_ca_cert_pem(&self.signer.chain, signing_key)?;
        let key = KeyPair::generate()?;
        Identity::parse(&params.signed_by(&key, &issuer)?.pem(), &key.serialize_pem())
    }

    /// Keeps a certificate that is as [`Self::issue`] would make it and not yet due for renewal.
    pub fn keep_or_issue(
        &self,
        held: Option<Identity>,
        profile: &Profile,
        now: Seconds,
    ) -> Result<Identity, Error> {
        let held = held.filter(|Identity { leaf, .. }| {
            leaf.issuer == self.signer.leaf.subject
                && leaf.subject == format!("O={ORGANISATION}, CN={}", profile.name)
                && leaf.hosts == profile.hosts
                && leaf.generation == profile.generation
                && leaf.is_fresh(profile.lifetime, now)
        });
        held.map_or_else(|| self.issue(profile, now), Ok)
    }
}

const ORGANISATION: &str = "zabra.dev";

/// Whom a certificate names, and for how long.
pub struct Profile {
    name: String,
    hosts: Vec<String>,
    generation: String,
    lifetime: Seconds,
}

impl Profile {
    /// For a server, which may be a client too. No username has a space, so it is no user's.
    pub fn hosts(hosts: impl IntoIterator<Item = String>, lifetime: Seconds) -> Self {
        Self { hosts: hosts.into_iter().collect(), ..Self::user("Zabra server", lifetime) }
    }

    pub fn user(username: &str, lifetime: Seconds) -> Self {
        Self {
            name: username.to_owned(),
            hosts: Vec::new(),
            generation: generation::INITIAL.to_owned(),
            lifetime,
        }
    }

    pub fn with_generation(self, generation: &str) -> Self {
        Self { generation: generation.to_owned(), ..self }
    }

    /// The subject of a user's certificate, in RFC 2253 form.
    pub fn subject_of(username: &str) -> String {
        format!("CN={username},O={ORGANISATION}")
    }

    /// Whether a subject, in lower case and without spaces, could be one that the operator issued.
    pub fn is_ours(subject: &str) -> bool {
        subject.ends_with(&format!("o={ORGANISATION}"))
    }
}

fn self_signed(lifetime: Seconds, now: Seconds) -> Result<Identity, Error> {
    let mut params = parameters(&format!("Zabra CA {}", random_token()), &[], lifetime, now)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let key = KeyPair::generate()?;
    Identity::parse(&params.self_signed(&key)?.pem(), &key.serialize_pem())
}

fn parameters(
    name: &str,
    hosts: &[String],
    lifetime: Seconds,
    now: Seconds,
) -> Result<CertificateParams, Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, ORGANISATION);
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = OffsetDateTime::from_unix_timestamp(now - BACKDATING)?;
    params.not_after = OffsetDateTime::from_unix_timestamp(now + lifetime)?;
    Ok(params)
}
