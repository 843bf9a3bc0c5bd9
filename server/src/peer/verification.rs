//! Decides whether a caller is the member that its hello names.
//!
//! A copy of a member has the same id and certificate, and NAT changes the source address, so none
//! of those identifies a caller. The listener instead dials the member's listed address with a
//! probe, which asks the process there whether the caller's incarnation is its own. A process
//! discloses its incarnation only to a peer that it has dialled or verified, and has a different
//! one for each peer.

use std::io;
use std::net::IpAddr;

use rustls::pki_types::CertificateDer;
use zabra_zab::Address;

use super::connect::exchange_hello;
use super::endpoints::Process;
use super::hello::{Hello, Incarnation, Refusal, VersionRange};
use super::{Context, resolve};
use crate::tls::certificate;

/// The refusal to send, and the message to log.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Rejection {
    pub refusal: Refusal,
    message: String,
}

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, message: refusal.to_string() }
    }
}

/// What the process at a probed address says of the caller's incarnation.
enum ProbeResult {
    Confirmed,
    Denied,
    Version1,
}

/// The verdict on a probe. It needs no address book entry and causes no probe in turn.
pub fn verify_probe(context: &Context, probe: &Hello) -> Result<Incarnation, Refusal> {
    (probe.to == context.id).ok_or(Refusal::WrongRecipient)?;
    let is_own = probe.incarnation == context.derive_incarnation(probe.from);
    is_own.then_some(0).ok_or(Refusal::WrongIncarnation)
}

pub async fn verify_caller(
    context: &Context,
    hello: &Hello,
    source: IpAddr,
    leaf: Option<&CertificateDer<'_>>,
) -> Result<(), Rejection> {
    (hello.to == context.id).ok_or(Refusal::WrongRecipient)?;
    (hello.from != context.id).ok_or(Refusal::WrongIncarnation)?;
    let listed = context.book.borrow().get(&hello.from).cloned().ok_or(Refusal::UnknownSender)?;
    let verifies_hosts = context.certificates_name_hosts();
    if verifies_hosts && !leaf.is_some_and(|leaf| certificate::names_host(leaf, &listed.host)) {
        return Err(Refusal::WrongCertificate.into());
    }

    let cached = context.endpoints.get_process(hello.from);
    let result = match cached.filter(|process| process.incarnation == hello.incarnation) {
        Some(Process { is_version_1: true, .. }) => ProbeResult::Version1,
        Some(_) => ProbeResult::Confirmed,
        None => probe_listed_address(context, hello, &listed).await?,
    };
    match (result, hello.is_version_1()) {
        (ProbeResult::Confirmed, false) => Ok(()),
        // The caller fell back to version 1 for our predecessor, and negotiates when it redials.
        (ProbeResult::Confirmed, true) => Err(Refusal::Version.into()),
        (ProbeResult::Version1, true) if verifies_hosts => Ok(()),
        (ProbeResult::Version1, true) => {
            let addresses = resolve(&listed.host).await.unwrap_or_default();
            Ok(addresses.contains(&source).ok_or(Refusal::WrongSource)?)
        }
        (ProbeResult::Denied, _) | (ProbeResult::Version1, false) => {
            Err(create_rejection(Refusal::WrongIncarnation, &listed, None))
        }
    }
}

async fn probe_listed_address(
    context: &Context,
    hello: &Hello,
    listed: &Address,
) -> Result<ProbeResult, Rejection> {
    let ports = context.endpoints.list_ports(hello.from, listed);
    let mut first_error = None;
    for &port in &ports {
        match send_probe(context, hello, &listed.host, port).await {
            Ok(ProbeResult::Confirmed) => {
                let process = Process { incarnation: hello.incarnation, is_version_1: false };
                context.endpoints.record_process(hello.from, &listed.host, port, process);
                return Ok(ProbeResult::Confirmed);
            }
            Ok(result) => return Ok(result),
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    // This member may have been down while a reconfig changed the caller's port.
    if hello.port != 0
        && !ports.contains(&hello.port)
        && let Ok(ProbeResult::Confirmed) =
            send_probe(context, hello, &listed.host, hello.port).await
    {
        return Err(create_rejection(Refusal::UnlistedPort, listed, first_error));
    }
    Err(create_rejection(Refusal::SenderUnreachable, listed, first_error))
}

async fn send_probe(
    context: &Context,
    caller: &Hello,
    host: &str,
    port: u16,
) -> io::Result<ProbeResult> {
    let probe = Hello {
        is_probe: true,
        incarnation: caller.incarnation,
        ..context.create_hello(caller.from)
    };
    let (_, answer) = exchange_hello(context, host, port, probe).await?;
    match answer.verdict {
        _ if answer.versions == VersionRange::VERSION_1 => Ok(ProbeResult::Version1),
        Ok(_) => Ok(ProbeResult::Confirmed),
        Err(Refusal::WrongIncarnation) => Ok(ProbeResult::Denied),
        Err(refusal) => Err(io::Error::other(refusal)),
    }
}

fn create_rejection(refusal: Refusal, listed: &Address, cause: Option<io::Error>) -> Rejection {
    let Address { host, peer_port, .. } = listed;
    let cause = cause.map_or_default(|cause| format!(": {cause}"));
    Rejection { refusal, message: format!("{refusal} (listed at {host}:{peer_port}{cause})") }
}
