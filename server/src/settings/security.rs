//! The settings for logins and TLS. The files that they name are read by `credentials`.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use rustls::crypto::aws_lc_rs;
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion};
use zabra_auth::Policy;

use super::properties::Properties;
use super::{Ports, Result};

const SCHEMES: [&str; 4] = ["digest", "ip", "sasl", "x509"];
const PROVIDER_PACKAGE: &str = "org.apache.zookeeper.server.auth.";

#[derive(Clone, Debug)]
pub struct Security {
    pub policy: Policy,
    pub jaas: Option<Jaas>,
    /// The key that names Apache's SASL provider, if one does.
    pub sasl_provider_key: Option<String>,
    /// Present exactly when a client port takes TLS.
    pub client_tls: Option<Tls>,
    pub peer_tls: Option<Tls>,
}

#[derive(Clone, Debug)]
pub struct Jaas {
    pub path: PathBuf,
    pub section: String,
}

#[derive(Clone, Debug)]
pub struct Tls {
    pub key_store: Store,
    /// Present unless `client_auth` is `None`.
    pub trust_store: Option<Store>,
    pub client_auth: ClientAuth,
    /// Whether a peer's certificate must name its listed host.
    pub verify_hosts: bool,
    /// Those of the enabled protocol versions.
    pub cipher_suites: Vec<SupportedCipherSuite>,
}

#[derive(Clone, Debug)]
pub struct Store {
    pub path: PathBuf,
    pub password: Password,
}

#[derive(Clone)]
pub enum Password {
    Text(String),
    File(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    None,
    Want,
    Need,
}

impl Security {
    pub(super) fn read(config: &mut Properties, ports: &Ports) -> Result<Self> {
        let sasl_provider_key = check_providers(config)?;
        let section = config.text("sasl.serverconfig").unwrap_or_else(|| "Server".into());
        let client_auth = config.choice(
            "ssl.clientAuth",
            &[("need", ClientAuth::Need), ("want", ClientAuth::Want), ("none", ClientAuth::None)],
        )?;
        let clients_use_tls = ports.secure_client.is_some() || ports.client_unified;
        let peers_use_tls = config.flag("sslQuorum", false)? && ports.peer.is_some();
        let verify_hosts = config.flag("ssl.quorum.hostnameVerification", true)?;
        let peer_tls = Tls::read(config, "ssl.quorum", peers_use_tls, ClientAuth::Need)?;
        Ok(Self {
            policy: read_policy(config)?,
            jaas: config
                .path("java.security.auth.login.config")?
                .map(|path| Jaas { path, section }),
            sasl_provider_key,
            client_tls: Tls::read(config, "ssl", clients_use_tls, client_auth)?,
            peer_tls: peer_tls.map(|tls| Tls { verify_hosts, ..tls }),
        })
    }
}

fn read_policy(config: &mut Properties) -> Result<Policy> {
    let super_digest = config.take("DigestAuthenticationProvider.superDigest");
    if let Some(entry) = &super_digest {
        // A SHA-1 in base64 has 28 characters. Anything else may be a password, so is not quoted.
        let hash = entry.value.split_once(':').map_or("", |(_, hash)| hash);
        if hash.len() != 28 || !hash.ends_with('=') {
            let problem = format!("{} must be user:base64(sha1(user:password))", entry.key);
            return Err(entry.place.error(problem));
        }
    }
    let super_users = config.take("superUser").into_iter().chain(config.take_numbered("superUser"));
    Ok(Policy {
        super_digest: super_digest.map(|entry| entry.value),
        sasl_super_users: super_users.map(|entry| entry.value).collect(),
        x509_super_user: config.text("X509AuthenticationProvider.superUser"),
        digest_disabled: !config.flag("DigestAuthenticationProvider.enabled", true)?,
        required_schemes: read_required_schemes(config)?,
        allow_sasl_failures: config.flag("allowSaslFailedClients", false)?,
        skip_acls: config.risky_flag("skipACL", "yes")?,
    })
}

fn read_required_schemes(config: &mut Properties) -> Result<BTreeSet<String>> {
    let sasl_required = config.flag("sessionRequireClientSASLAuth", false)?;
    let enforced = config.flag("enforce.auth.enabled", false)?;
    match config.take("enforce.auth.schemes") {
        _ if sasl_required => Ok(["sasl".to_owned()].into()),
        None if enforced => Err(config.missing("enforce.auth.schemes")),
        None => Ok(BTreeSet::new()),
        Some(entry) if enforced => {
            let schemes: BTreeSet<_> = entry.list().map(str::to_owned).collect();
            let valid =
                !schemes.is_empty() && schemes.iter().all(|s| SCHEMES.contains(&s.as_str()));
            valid.then_some(schemes).ok_or_else(|| entry.expected("some of digest, ip, sasl, x509"))
        }
        Some(entry) => {
            config.warn(&entry, "has no effect without enforce.auth.enabled=true");
            Ok(BTreeSet::new())
        }
    }
}

/// The built-in schemes are always on, so naming their classes changes nothing. Returns the key
/// that names the SASL provider.
fn check_providers(config: &mut Properties) -> Result<Option<String>> {
    let is_built_in = |class: &str| {
        let scheme = class.strip_circumfix(PROVIDER_PACKAGE, "AuthenticationProvider");
        scheme.is_some_and(|scheme| SCHEMES.iter().any(|known| known.eq_ignore_ascii_case(scheme)))
    };
    let providers = config.take_numbered("authProvider");
    let sasl = providers.iter().find(|entry| entry.value.ends_with(".SASLAuthenticationProvider"));
    match providers.iter().find(|entry| !is_built_in(&entry.value)) {
        Some(entry) => Err(entry.expected(
            "Apache's Digest, IP, SASL or X509 provider: Zabra cannot load Java classes",
        )),
        None => Ok(sasl.map(|entry| entry.key.clone())),
    }
}

impl Tls {
    fn read(
        config: &mut Properties,
        prefix: &str,
        in_use: bool,
        client_auth: ClientAuth,
    ) -> Result<Option<Self>> {
        let key_store = Store::read(config, &format!("{prefix}.keyStore"))?;
        let trust_store = Store::read(config, &format!("{prefix}.trustStore"))?;
        let cipher_suites = read_cipher_suites(config, prefix)?;
        if !in_use {
            return Ok(None);
        }
        let required = |store: Option<Store>, name| {
            store.ok_or_else(|| config.missing(&format!("{prefix}.{name}.location")))
        };
        Ok(Some(Self {
            key_store: required(key_store, "keyStore")?,
            trust_store: match client_auth {
                ClientAuth::None => None,
                ClientAuth::Want | ClientAuth::Need => Some(required(trust_store, "trustStore")?),
            },
            client_auth,
            verify_hosts: false,
            cipher_suites,
        }))
    }
}

fn read_cipher_suites(config: &mut Properties, prefix: &str) -> Result<Vec<SupportedCipherSuite>> {
    let mut suites = aws_lc_rs::DEFAULT_CIPHER_SUITES.to_vec();
    if let Some(entry) = config.take(&format!("{prefix}.enabledProtocols")) {
        let names: [(_, &SupportedProtocolVersion); 2] = [("TLSv1.2", &TLS12), ("TLSv1.3", &TLS13)];
        suites.retain(|suite| entry.list().any(|name| names.contains(&(name, suite.version()))));
        if suites.is_empty() {
            return Err(entry.expected("a list with TLSv1.2 or TLSv1.3"));
        }
    }
    if let Some(entry) = config.take(&format!("{prefix}.ciphersuites")) {
        let standard_name =
            |suite: &SupportedCipherSuite| format!("{:?}", suite.suite()).replace("TLS13_", "TLS_");
        let offered: Vec<_> = suites.iter().map(standard_name).collect();
        suites.retain(|suite| entry.list().any(|name| name == standard_name(suite)));
        if suites.is_empty() {
            return Err(entry.expected(format!("a list with one of {}", offered.join(", "))));
        }
    }
    Ok(suites)
}

impl Store {
    fn read(config: &mut Properties, stem: &str) -> Result<Option<Self>> {
        // The file's first bytes tell these apart, so the type is only checked.
        config.choice(&format!("{stem}.type"), &["PEM", "PKCS12", "JKS"].map(|name| (name, ())))?;
        let text = Password::Text(config.text(&format!("{stem}.password")).unwrap_or_default());
        let password = config.path(&format!("{stem}.passwordPath"))?.map_or(text, Password::File);
        Ok(config.path(&format!("{stem}.location"))?.map(|path| Self { path, password }))
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password(..)")
    }
}
