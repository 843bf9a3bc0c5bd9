//! A user's Secret: everything that an application needs to connect.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;
use zabra_admin::generation;

use super::Refusal;
use crate::api::{Authentication, Holdings, SecretKey, Tls};
use crate::cluster::{Kind, secret_data, secret_text};
use crate::names::{annotation, label, port};
use crate::observe::{Snapshot, UserInput};
use crate::pki::{self, Authority, Certificate, Identity, Profile, pkcs12};
use crate::render::{Certificates, Manifest, owner_reference};
use crate::{Error, Seconds};

const PASSWORD: &str = "password";
const PREVIOUS_PASSWORD: &str = "previousPassword";
const STORE_PASSWORD: &str = "storePassword";
const MAX_PASSWORD_BYTES: usize = 256;

/// The passwords that log in.
pub fn passwords(secret: &Secret) -> impl Iterator<Item = &str> {
    [PASSWORD, PREVIOUS_PASSWORD].into_iter().filter_map(|key| secret_text(secret, key))
}

/// The certificate generations that log in: the current one, and the previous during the overlap.
pub fn list_generations(secret: &Secret) -> Vec<String> {
    let previous = secret.annotations().get(annotation::PREVIOUS_GENERATION).cloned();
    let previous = previous.filter(|previous| generation::is_valid(previous));
    read_generation(secret).into_iter().chain(previous).collect()
}

fn read_generation(secret: &Secret) -> Option<String> {
    Some(Certificate::parse(secret_text(secret, "tls.crt")?).ok()?.generation)
}

/// Why the credential that the spec asks for cannot be had or used.
pub fn fault(input: &UserInput, tls: &Tls) -> Option<Refusal> {
    let spec = &input.user.spec;
    let has_certificate =
        spec.authentication == Authentication::Certificate || !spec.subjects.is_empty();
    if has_certificate && !tls.checks_client_certificates() {
        let message = "the ensemble's spec.tls does not ask clients for certificates";
        return Some(Refusal::Credential(message.to_owned()));
    }
    input.supplied_password.clone()?.err()
}

/// The password in the Secret that `spec.passwordFrom` names. Nothing else of that Secret is kept.
pub fn supplied_password(
    source: &SecretKey,
    read: Result<Option<Secret>, Error>,
) -> Result<String, Refusal> {
    let (name, key) = (&*source.name, &*source.key);
    let secret =
        read.map_err(|error| Refusal::Credential(format!("cannot read Secret {name}: {error}")))?;
    let text = secret.as_ref().and_then(|secret| secret_text(secret, key));
    let text = text.map(|text| text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']));
    let why = match text {
        None => "does not exist, or is not UTF-8",
        Some("") => "is empty",
        Some(text) if text.len() > MAX_PASSWORD_BYTES => "is longer than 256 bytes",
        Some(text) if text.contains(char::is_control) => "holds a control character",
        Some(text) if text.contains("${") => "holds ${, which Java would expand in a JAAS file",
        Some(text) => return Ok(text.to_owned()),
    };
    Err(Refusal::Credential(format!("key {key} of Secret {name} {why}")))
}

/// Whoever owns the Secret can edit it, and PKCS#12 cannot encode every character.
fn is_store_password(text: &str) -> bool {
    (1..=MAX_PASSWORD_BYTES).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_graphic())
}

/// What the Secrets of one ensemble's users have in common.
pub struct Writer<'a> {
    tls: &'a Tls,
    hosts: &'a str,
    authority: &'a Authority,
    trust: &'a str,
    now: Seconds,
}

/// A Secret in the making, beside the one that it replaces.
struct Draft<'a> {
    held: Option<&'a Secret>,
    data: BTreeMap<&'static str, Vec<u8>>,
    manifest: Manifest,
}

impl<'a> Draft<'a> {
    fn put(&mut self, key: &'static str, value: impl Into<Vec<u8>>) {
        self.data.insert(key, value.into());
    }

    fn held_text(&self, key: &str) -> Option<&'a str> {
        secret_text(self.held?, key)
    }

    fn held_note(&self, key: &str) -> Option<&'a str> {
        self.held?.annotations().get(key).map(String::as_str)
    }

    /// A store is salted, so it is written again only when what it holds has changed.
    fn put_store(
        &mut self,
        key: &'static str,
        contents: &str,
        write: impl FnOnce() -> Result<Vec<u8>, pki::Error>,
    ) -> Result<(), pki::Error> {
        let held = |key: &str| self.held?.data.as_ref()?.get(key).map(|value| &value.0);
        let is_current = [contents, STORE_PASSWORD].iter().all(|k| held(k) == self.data.get(k));
        let store = held(key).filter(|_| is_current).cloned().map_or_else(write, Ok)?;
        self.put(key, store);
        Ok(())
    }
}

impl<'a> Writer<'a> {
    /// Secrets wait until the ensemble has an address and an authority.
    pub fn new(
        snapshot: &'a Snapshot,
        certificates: &'a Certificates,
        connect_string: Option<&'a str>,
    ) -> Option<Self> {
        Some(Self {
            tls: &snapshot.ensemble.spec.tls,
            hosts: connect_string?,
            authority: &certificates.stored?.clients,
            trust: certificates.for_clients()?,
            now: snapshot.observed.now,
        })
    }

    pub fn render(&self, input: &UserInput, holdings: &Holdings) -> Result<Manifest, pki::Error> {
        let user = &input.user;
        let (namespace, name) = (user.namespace().unwrap_or_default(), user.name_any());
        let mut manifest = Manifest::new(Kind::Secret, &namespace, &name, json!({}));
        manifest.object.labels_mut().insert(label::USER.into(), name);
        manifest.object.metadata.owner_references = Some(owner_reference(user));
        let rotation = user.spec.rotation.to_string();
        manifest.annotate(annotation::ROTATION, &rotation);
        let mut draft = Draft { held: input.secret.as_ref(), data: BTreeMap::new(), manifest };
        let is_rotated = draft.held_note(annotation::ROTATION) != Some(&rotation);

        let store_password = draft.held_text(STORE_PASSWORD).filter(|it| is_store_password(it));
        let store_password = store_password.map_or_else(pki::random_token, str::to_owned);
        draft.put(STORE_PASSWORD, store_password.as_str());
        draft.put("ca.crt", self.trust);
        draft.put_store("truststore.p12", "ca.crt", || {
            pkcs12::trust_store(self.trust, &store_password)
        })?;
        self.put_addresses(&mut draft, user.spec.authentication, holdings);
        let username = &*holdings.username;
        draft.put("username", username);

        match user.spec.authentication {
            Authentication::Password => self.put_password(&mut draft, input, username, is_rotated),
            Authentication::Certificate => {
                let generation = self.choose_generation(&mut draft, input, is_rotated);
                let held = draft.held_text("tls.crt").zip(draft.held_text("tls.key"));
                let held = held.and_then(|(chain, key)| Identity::parse(chain, key).ok());
                let profile = Profile::user(username, self.tls.certificate_lifetime.seconds());
                let profile = profile.with_generation(&generation);
                let identity = self.authority.keep_or_issue(held, &profile, self.now)?;
                draft.put("tls.crt", identity.chain.as_str());
                draft.put("tls.key", identity.key.as_str());
                draft.put_store("keystore.p12", "tls.crt", || {
                    pkcs12::key_store(&identity, &store_password)
                })?;
            }
        }
        draft.manifest.object.data = json!({ "data": secret_data(draft.data) });
        Ok(draft.manifest)
    }

    /// A renewal keeps the generation, so that certificates in use log in until they expire. A
    /// rotation or a new Secret gets a random one, which no earlier certificate has.
    fn choose_generation(&self, draft: &mut Draft, input: &UserInput, is_rotated: bool) -> String {
        let existing = draft.held.and_then(read_generation);
        let replaced = existing.as_deref().filter(|_| is_rotated);
        let previous = draft.held_note(annotation::PREVIOUS_GENERATION);
        if let Some(previous) = self.apply_overlap(draft, input, replaced, previous) {
            draft.manifest.annotate(annotation::PREVIOUS_GENERATION, previous);
        }
        existing.filter(|_| !is_rotated).unwrap_or_else(pki::random_token)
    }

    /// The credential that is `replaced` now, or else the `previous` one, while the overlap lasts.
    /// Records when it was replaced.
    fn apply_overlap<'c>(
        &self,
        draft: &mut Draft,
        input: &UserInput,
        replaced: Option<&'c str>,
        previous: Option<&'c str>,
    ) -> Option<&'c str> {
        let (credential, rotated_at) = match replaced {
            Some(replaced) => (replaced, self.now),
            None => (previous?, draft.held_note(annotation::ROTATED_AT)?.parse().ok()?),
        };
        (self.now.saturating_sub(rotated_at) < input.user.spec.password_overlap.seconds()).then(
            || {
                draft.manifest.annotate(annotation::ROTATED_AT, rotated_at);
                credential
            },
        )
    }

    fn put_addresses(&self, draft: &mut Draft, login: Authentication, holdings: &Holdings) {
        let [plain, secure] = [port::CLIENT, port::SECURE_CLIENT].map(|port| format!(":{port}"));
        let secure_hosts = self.hosts.replace(&plain, &secure);
        let hosts = if login == Authentication::Certificate { &secure_hosts } else { self.hosts };
        let chroot = holdings.paths.first().map_or("", |owned| &owned.path);
        draft.put("connectString", format!("{hosts}{chroot}"));
        draft.put("hosts", hosts);
        draft.put("chroot", chroot);
        if self.tls.is_offered() {
            draft.put("secureHosts", secure_hosts);
        }
    }

    fn put_password(&self, draft: &mut Draft, input: &UserInput, username: &str, is_rotated: bool) {
        let held = draft.held_text(PASSWORD);
        let was_generated = draft.held_note(annotation::GENERATED) == Some("true");
        let (password, is_generated) = match (&input.supplied_password, held) {
            (Some(Ok(supplied)), _) => (supplied.to_owned(), false),
            (Some(Err(_)), Some(held)) => (held.to_owned(), was_generated),
            (Some(Err(_)), None) => return,
            (None, Some(held)) if was_generated && !is_rotated => (held.to_owned(), true),
            (None, _) => (pki::random_token(), true),
        };
        let (replaced, previous) =
            (held.filter(|held| *held != password), draft.held_text(PREVIOUS_PASSWORD));
        if let Some(previous) = self.apply_overlap(draft, input, replaced, previous) {
            draft.put(PREVIOUS_PASSWORD, previous);
        }
        draft.manifest.annotate(annotation::GENERATED, is_generated);
        draft.put("jaas.conf", jaas(username, &password));
        draft.put(PASSWORD, password);
    }
}

fn jaas(username: &str, password: &str) -> String {
    let password = password.replace('\\', r"\\").replace('"', "\\\"");
    format!(
        "Client {{\n  org.apache.zookeeper.server.auth.DigestLoginModule required\n  \
         username=\"{username}\"\n  password=\"{password}\";\n}};\n"
    )
}
