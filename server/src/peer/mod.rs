//! The network between members.
//!
//! A member dials each peer to send to it, and receives on the connections that peers dial.
//! Messages from one peer arrive in order and at most once. They are dropped when that peer is
//! unreachable or far behind, which the protocol above notices as a gap.

pub mod admin;
mod connect;
mod endpoints;
mod events;
pub mod frame;
pub mod hello;
mod link;
mod listener;
#[cfg(test)]
mod tests;
mod unlisted;
mod verification;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::marker::PhantomData;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub use admin::AdminCall;
pub use events::{PeerEvent, PeerEvents};

use aws_lc_rs::hmac;
use aws_lc_rs::rand::SystemRandom;
use endpoints::Endpoints;
use frame::Message;
use hello::{Hello, Incarnation, VersionRange};
use link::Link;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use zabra_zab::{Address, MemberId};

use crate::backup::Provider;
use crate::credentials::Credentials;
use crate::listen::ListenError;
use crate::settings::Settings;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}
type Stream = Box<dyn Io>;

/// The last connection that each peer made to us.
type Calls = BTreeMap<MemberId, Call>;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Call {
    incarnation: Incarnation,
    at: Instant,
}

/// Dropping it closes the port and every connection.
pub struct PeerNetwork<M> {
    context: Arc<Context>,
    links: BTreeMap<MemberId, Link>,
    _listener: JoinSet<()>,
    _message: PhantomData<fn(&M)>,
}

/// What arrives on the peer port.
pub struct Incoming<M> {
    pub events: PeerEvents<M>,
    pub admin: mpsc::Receiver<AdminCall>,
}

impl<M: Message> PeerNetwork<M> {
    /// Listens on the peer port, if the settings have one. All tasks run on the current runtime.
    /// Nobody is dialled or admitted until [`Self::set_addresses`] names them.
    pub fn start(
        settings: &Settings,
        credentials: Arc<Credentials>,
    ) -> Result<(Self, Incoming<M>), ListenError> {
        let ensemble = &settings.ensemble;
        let context = Arc::new(Context {
            id: ensemble.id,
            host: ensemble.own_line().map(|own| own.address.host.clone()),
            port: AtomicU16::new(settings.ports.peer.as_ref().map_or(0, |address| address.port)),
            incarnation_key: hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new())
                .expect("the system has a source of randomness"),
            failure_timeout: ensemble.failure_timeout.max(Duration::from_secs(1)),
            credentials,
            book: watch::Sender::default(),
            backups: OnceLock::new(),
            calls: watch::Sender::default(),
            endpoints: Endpoints::default(),
            unlisted_calls: unlisted::RateLimiter::default(),
        });
        let (event_sender, events) = events::channel();
        let (admin_sender, admin) = mpsc::channel(1);
        let mut task = JoinSet::new();
        if let Some(address) = &settings.ports.peer {
            let socket = address.bind()?;
            task.spawn(listener::run(socket, context.clone(), event_sender, admin_sender));
        }
        let network =
            Self { context, links: BTreeMap::new(), _listener: task, _message: PhantomData };
        Ok((network, Incoming { events, admin }))
    }

    /// Until this is called, an administrator who asks for a backup is hung up on.
    pub fn offer_backups(&self, provider: Provider) {
        self.context.backups.get_or_init(|| provider);
    }

    /// Says whom to admit and where to dial them. Connections with anyone else are closed.
    pub fn set_addresses(&mut self, addresses: BTreeMap<MemberId, Address>) {
        self.context.endpoints.update_hosts(&addresses);
        let before = self.context.book.send_replace(addresses);
        let after = self.context.book.borrow();
        // A link outlives a change of port: the peer must hear of that change before it moves.
        self.links
            .retain(|id, _| before.get(id).map(|a| &a.host) == after.get(id).map(|a| &a.host));
    }

    /// Follows what [`Self::set_addresses`] is given.
    pub fn addresses(&self) -> watch::Receiver<BTreeMap<MemberId, Address>> {
        self.context.book.subscribe()
    }

    /// Queues a message, which leaves when the calling task next yields. Never waits.
    pub fn send(&mut self, to: MemberId, message: &M) {
        let link = match self.links.entry(to) {
            Entry::Occupied(link) => link.into_mut(),
            Entry::Vacant(vacant) => {
                let Some(address) = self.context.book.borrow().get(&to).cloned() else { return };
                vacant.insert(Link::new(self.context.clone(), to, address))
            }
        };
        link.send(message);
    }
}

/// What the listener and the links share.
struct Context {
    id: MemberId,
    /// Our own listed host.
    host: Option<String>,
    /// The port that the listener is bound to.
    port: AtomicU16,
    incarnation_key: hmac::Key,
    failure_timeout: Duration,
    credentials: Arc<Credentials>,
    backups: OnceLock<Provider>,
    book: watch::Sender<BTreeMap<MemberId, Address>>,
    calls: watch::Sender<Calls>,
    endpoints: Endpoints,
    unlisted_calls: unlisted::RateLimiter,
}

impl Context {
    /// Differs for each `peer`, so that no member, present or removed, can impersonate this one.
    fn derive_incarnation(&self, peer: MemberId) -> Incarnation {
        let tag = hmac::sign(&self.incarnation_key, &peer.to_be_bytes());
        u64::from_be_bytes(*tag.as_ref().first_chunk().expect("an HMAC-SHA256 tag has 32 bytes"))
    }

    fn create_hello(&self, to: MemberId) -> Hello {
        Hello {
            versions: VersionRange::SUPPORTED,
            is_probe: false,
            port: self.port.load(Ordering::Relaxed),
            from: self.id,
            to,
            incarnation: self.derive_incarnation(to),
        }
    }

    fn handshake_timeout(&self) -> Duration {
        5 * self.failure_timeout
    }

    /// If not, a version 1 peer is known by the address that it calls from.
    fn certificates_name_hosts(&self) -> bool {
        self.credentials.peer_tls().is_some_and(|tls| tls.verifies_hosts())
    }

    /// Makes the kernel give up on a silent host in seconds, where it would take many minutes.
    fn tune(&self, socket: &TcpStream) -> io::Result<()> {
        let socket = SockRef::from(socket);
        let probe = Duration::from_secs(1);
        socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(probe).with_interval(probe))?;
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(3 * self.failure_timeout))?;
        socket.set_tcp_nodelay(true)
    }
}

/// IPv4 first, which is what a member with both listens on.
async fn resolve(host: &str) -> io::Result<Vec<IpAddr>> {
    let mut addresses: Vec<_> =
        lookup_host((host, 0)).await?.map(|a| a.ip().to_canonical()).collect();
    addresses.sort_by_key(IpAddr::is_ipv6);
    Ok(addresses)
}
