//! The peer port: admits members and administrators, and reads what members send.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rustls::pki_types::CertificateDer;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;
use zabra_zab::{ClusterVersion, MemberId};

use super::events::{EventSender, PeerEvent};
use super::frame::{self, Message};
use super::hello::{Hello, Refusal};
use super::verification::{verify_caller, verify_probe};
use super::{AdminCall, Call, Context, Stream, admin, unlisted};
use crate::listen::{Listener, Strangers};
use crate::tls::{self, certificate};

const READ_BYTES: usize = 256 << 10;
const WARNING_INTERVAL: Duration = Duration::from_secs(5);

enum Admitted {
    Member {
        hello: Hello,
        version: ClusterVersion,
        stream: Stream,
        received: Vec<u8>,
    },
    Administrator(Stream),
    Backup(Stream),
    /// It has been answered, and nothing more follows.
    Probe,
}

pub async fn run<M: Message>(
    mut listener: Listener,
    context: Arc<Context>,
    events: Arc<EventSender<M>>,
    admin_calls: mpsc::Sender<AdminCall>,
) {
    let mut book = context.book.subscribe();
    book.mark_changed();
    let mut handshakes = Strangers::default();
    let mut connections = JoinSet::new();
    let mut readers = BTreeMap::<MemberId, AbortHandle>::new();
    let mut next_warning = Instant::now();
    loop {
        tokio::select! {
            (socket, source) = listener.accept() => {
                handshakes.spawn(admit_in_time(context.clone(), events.clone(), socket, source));
            }
            (source, outcome) = handshakes.next() => match outcome {
                Ok(Admitted::Member { hello, version, stream, received }) => {
                    let Hello { from, incarnation, .. } = hello;
                    let reading = read(from, version, stream, received, events.clone());
                    let reader = connections.spawn(reading);
                    readers.insert(from, reader).iter().for_each(AbortHandle::abort);
                    let call = Call { incarnation, at: Instant::now() };
                    context.calls.send_modify(|calls| calls.extend([(from, call)]));
                }
                Ok(Admitted::Administrator(stream)) => {
                    connections.spawn(admin::serve(stream, admin_calls.clone()));
                }
                Ok(Admitted::Backup(stream)) => {
                    if let Some(provider) = context.backups.get() {
                        connections.spawn(provider.clone().serve(stream));
                    }
                }
                Ok(Admitted::Probe) => {}
                // A port scan, or a dialler that gave up.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                Err(error) if Instant::now() >= next_warning => {
                    next_warning = Instant::now() + WARNING_INTERVAL;
                    tracing::warn!("refused {source} on the peer port: {error}");
                }
                Err(error) => tracing::debug!("refused {source} on the peer port: {error}"),
            },
            Some(_) = connections.join_next() => {}
            Ok(()) = book.changed() => {
                if let Some(own) = book.borrow().get(&context.id) {
                    listener.move_to(own.peer_port);
                    context.port.store(listener.address.port, Ordering::Relaxed);
                }
            }
        }
        let book = book.borrow();
        readers
            .extract_if(.., |id, _| !book.contains_key(id))
            .for_each(|(_, reader)| reader.abort());
    }
}

async fn admit_in_time<M: Message>(
    context: Arc<Context>,
    events: Arc<EventSender<M>>,
    socket: TcpStream,
    source: SocketAddr,
) -> (IpAddr, io::Result<Admitted>) {
    let source = source.ip().to_canonical();
    let admitted = timeout(context.handshake_timeout(), admit(&context, &events, socket, source));
    (source, admitted.await.unwrap_or_else(|elapsed| Err(elapsed.into())))
}

async fn admit<M: Message>(
    context: &Context,
    events: &EventSender<M>,
    socket: TcpStream,
    source: IpAddr,
) -> io::Result<Admitted> {
    context.tune(&socket)?;
    let Some(tls) = context.credentials.peer_tls() else {
        return admit_member(context, events, Box::new(socket), source, None).await;
    };
    let stream = tls.accept(socket).await?;
    let connection = stream.get_ref().1;
    let leaf = tls::presented(connection).cloned();
    let is_admin = leaf.as_ref().is_some_and(certificate::names_admin);
    let is_backup_only = leaf.as_ref().is_some_and(certificate::names_backup);
    match connection.alpn_protocol() {
        Some(zabra_admin::BACKUP_ALPN) if is_admin || is_backup_only => {
            Ok(Admitted::Backup(Box::new(stream)))
        }
        _ if is_backup_only => Err(io::Error::other(certificate::BackupOnly)),
        Some(zabra_admin::ALPN) if is_admin => Ok(Admitted::Administrator(Box::new(stream))),
        Some(zabra_admin::ALPN | zabra_admin::BACKUP_ALPN) => {
            Err(io::Error::other("the certificate is not an administrator's"))
        }
        _ => admit_member(context, events, Box::new(stream), source, leaf.as_ref()).await,
    }
}

async fn admit_member<M: Message>(
    context: &Context,
    events: &EventSender<M>,
    mut stream: Stream,
    source: IpAddr,
    leaf: Option<&CertificateDer<'_>>,
) -> io::Result<Admitted> {
    let hello = Hello::receive(&mut stream).await?;
    if hello.is_probe {
        hello.send_answer(&mut stream, verify_probe(context, &hello)).await?;
        return Ok(Admitted::Probe);
    }
    let create_error =
        |cause: String| io::Error::other(format!("it claims to be member {}: {cause}", hello.from));
    let version = match hello.versions.negotiate_version() {
        Ok(version) => version,
        Err(error) => {
            hello.send_answer(&mut stream, Err(Refusal::Version)).await?;
            return Err(create_error(error.to_string()));
        }
    };
    if let Err(rejection) = verify_caller(context, &hello, source, leaf).await {
        let refusal = rejection.refusal;
        hello.send_answer(&mut stream, Err(refusal)).await?;
        if refusal.is_unlisted() {
            unlisted::report_caller(context, events, stream, &hello, version, refusal).await;
        }
        return Err(create_error(rejection.to_string()));
    }
    hello.send_answer(&mut stream, Ok(context.derive_incarnation(hello.from))).await?;
    // A dialler always has something to say. One that has since given up must not displace the
    // connection that it made afterwards.
    let mut received = Vec::with_capacity(READ_BYTES);
    match stream.read_buf(&mut received).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(Admitted::Member { hello, version, stream, received }),
    }
}

async fn read<M: Message>(
    peer: MemberId,
    version: ClusterVersion,
    mut stream: Stream,
    mut received: Vec<u8>,
    events: Arc<EventSender<M>>,
) {
    'connection: loop {
        let mut taken = 0;
        loop {
            let (message, bytes) = match frame::take(&received[taken..], version) {
                Ok(Some(frame)) => frame,
                Ok(None) => break,
                Err(error) => {
                    tracing::error!("closing the connection from member {peer}: {error}");
                    break 'connection;
                }
            };
            events.send(PeerEvent::Message { from: peer, message }, bytes).await;
            taken += bytes;
        }
        received.drain(..taken);
        if taken > 0 {
            // Keep a large buffer while large frames last.
            received.shrink_to(2 * (taken + READ_BYTES));
        }
        // The buffer grows with what arrives, never with what a header promises.
        received.reserve(READ_BYTES / 2);
        if !matches!(stream.read_buf(&mut received).await, Ok(1..)) {
            break;
        }
    }
    drop(stream);
    events.send(PeerEvent::Closed { peer }, 0).await;
}
