mod handshake;

use std::assert_matches;
use std::net::SocketAddr;

use bytes::Bytes;
use rustls::crypto::aws_lc_rs;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpSocket;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use zabra_admin::{ADMIN_NAME, BACKUP_NAME, Reply, Request};
use zabra_zab::ClusterVersion;

use super::hello::Refusal;
use super::*;
use crate::listen::Strangers;
use crate::tls::testing::{Authority, Leaf, params};

const PATIENCE: Duration = Duration::from_secs(30);

type Message = (u64, Bytes);

/// Like an envelope, it has a trailing field that version 1 does not decode.
impl frame::Message for Message {
    fn decode(payload: &[u8], version: ClusterVersion) -> Result<Self, frame::DecodeError> {
        match version {
            ClusterVersion::FIRST => Ok((postcard::from_bytes(payload)?, Bytes::new())),
            _ => postcard::from_bytes(payload),
        }
    }
}

/// Members 1 and 2, on loopback addresses of their own.
struct Pair {
    /// Bound but not listening, which keeps their ports from other tests.
    reserved: [TcpSocket; 2],
}

struct Member {
    network: PeerNetwork<Message>,
    incoming: Incoming<Message>,
}

impl Pair {
    fn new() -> Self {
        Self::at(["127.0.0.11", "127.0.0.12"])
    }

    fn at(hosts: [&str; 2]) -> Self {
        let reserve = |host: &str| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.set_reuseaddr(true).unwrap();
            socket.bind(format!("{host}:0").parse().unwrap()).unwrap();
            socket
        };
        Self { reserved: hosts.map(reserve) }
    }

    fn address(&self, id: MemberId) -> SocketAddr {
        self.reserved[id as usize - 1].local_addr().unwrap()
    }

    fn start(&self, id: MemberId, lines: &str) -> Member {
        let (one, two) = (self.address(1), self.address(2));
        let servers = format!("server.1={one}:1\nserver.2={two}:1");
        let config = format!("dataDir=unused\nclientPort=1\nmyid={id}\n{servers}\n{lines}");
        let settings = Settings::parse(&config).unwrap();
        let (mut network, incoming) =
            PeerNetwork::start(&settings, Credentials::load(&settings).unwrap()).unwrap();
        let members = settings.ensemble.members.into_iter();
        network.set_addresses(members.map(|member| (member.id, member.address)).collect());
        Member { network, incoming }
    }

    fn start_with_tls(
        &self,
        id: MemberId,
        authority: &Authority,
        leaf: &Leaf,
        lines: &str,
    ) -> Member {
        let stores = authority.settings("ssl.quorum", &id.to_string(), leaf);
        self.start(id, &format!("sslQuorum=true\n{stores}{lines}"))
    }

    /// A connection to member 2 from the address `source`.
    async fn dial(&self, source: &str) -> TcpStream {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(format!("{source}:0").parse().unwrap()).unwrap();
        socket.connect(self.address(2)).await.unwrap()
    }

    async fn dial_with_tls(&self, authority: &Authority, leaf: &Leaf, alpn: &[&[u8]]) -> Stream {
        let mut roots = RootCertStore::empty();
        roots.add(authority.issuer.der().clone()).unwrap();
        let key = leaf.key.serialize_der().try_into().unwrap();
        let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config =
            config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let mut config = config.with_client_auth_cert(vec![leaf.certificate.clone()], key).unwrap();
        config.alpn_protocols = alpn.iter().map(|name| name.to_vec()).collect();
        let (connector, name) = (TlsConnector::from(Arc::new(config)), self.address(2).ip().into());
        Box::new(connector.connect(name, self.dial("127.0.0.1").await).await.unwrap())
    }
}

impl Member {
    fn create_hello(&self, to: MemberId) -> Hello {
        self.network.context.create_hello(to)
    }

    async fn next(&mut self) -> PeerEvent<Message> {
        timeout(PATIENCE, self.incoming.events.recv()).await.unwrap().unwrap()
    }

    /// Sends as a heartbeat would, until something arrives.
    async fn reach(&mut self, other: &mut Member) {
        let mut heartbeats = tokio::time::interval(Duration::from_millis(10));
        let (to, arrival) = (other.network.context.id, other.next());
        tokio::pin!(arrival);
        loop {
            tokio::select! {
                event = &mut arrival => return assert_matches!(event, PeerEvent::Message { .. }),
                _ = heartbeats.tick() => self.network.send(to, &(0, Bytes::new())),
            }
        }
    }

    /// Skips the heartbeats of [`Self::reach`].
    async fn next_news(&mut self) -> PeerEvent<Message> {
        loop {
            match self.next().await {
                PeerEvent::Message { message: (0, _), .. } => {}
                event => return event,
            }
        }
    }
}

/// From member 1 to member 2, with an incarnation that no member confirms.
fn hello() -> Hello {
    let versions = VersionRange::SUPPORTED;
    Hello { versions, is_probe: false, port: 0, from: 1, to: 2, incarnation: 7 }
}

async fn refusal(hello: Hello, mut stream: Stream) -> Option<Refusal> {
    hello.send(&mut stream).await.unwrap().verdict.err()
}

async fn is_closed(mut stream: impl AsyncRead + Unpin) -> bool {
    !matches!(timeout(PATIENCE, stream.read(&mut [0])).await.unwrap(), Ok(1))
}

fn leaf(authority: &Authority, host: &str) -> Leaf {
    authority.issue(params("member", &[host]))
}

#[tokio::test]
async fn messages_of_every_size_arrive_in_order() {
    let (authority, plain, secure) = (Authority::new(), Pair::new(), Pair::new());
    let secured = [(1, "127.0.0.11"), (2, "127.0.0.12")]
        .map(|(id, host)| secure.start_with_tls(id, &authority, &leaf(&authority, host), ""));
    for [mut one, mut two] in [[1, 2].map(|id| plain.start(id, "")), secured] {
        one.reach(&mut two).await;
        let sizes = (0..2000).chain([9 << 20, 0, 300_000]);
        let sent: Vec<Message> =
            (1..).zip(sizes).map(|(n, len)| (n, vec![n as u8; len].into())).collect();
        sent.iter().for_each(|message| one.network.send(2, message));
        for message in sent {
            assert!(two.next_news().await == PeerEvent::Message { from: 1, message });
        }
    }
}

#[tokio::test]
async fn a_stopped_peer_is_reported_and_reached_again_when_it_returns() {
    let pair = Pair::new();
    let (mut one, mut two) = (pair.start(1, ""), pair.start(2, ""));
    one.network.send(2, &(1, "first".into()));
    assert_eq!(two.next().await, PeerEvent::Message { from: 1, message: (1, "first".into()) });
    two.reach(&mut one).await;
    drop(two);
    assert_eq!(one.next_news().await, PeerEvent::Closed { peer: 2 });
    one.reach(&mut pair.start(2, "")).await;
}

#[tokio::test]
async fn a_connection_to_a_vanished_process_is_dropped_when_its_successor_calls() {
    let pair = Pair::new();
    let mut one = pair.start(1, "failureTimeoutMs=600000");
    let listener = tokio::net::TcpListener::bind(pair.address(2)).await.unwrap();
    one.network.send(2, &(0, Bytes::new()));
    let mut silent: Stream = Box::new(listener.accept().await.unwrap().0);
    let hello = Hello::receive(&mut silent).await.unwrap();
    hello.send_answer(&mut silent, Ok(7)).await.unwrap();
    silent.read_u8().await.unwrap();
    drop(listener);

    let mut two = pair.start(2, "");
    two.reach(&mut one).await;
    one.reach(&mut two).await;
}

#[tokio::test]
async fn little_is_queued_for_a_peer_that_is_not_connected() {
    let pair = Pair::new();
    let (mut one, mut two) = (pair.start(1, ""), pair.start(2, ""));
    // Nothing else runs until this task yields, so the first dial is still to come.
    (1..=100).for_each(|n| one.network.send(2, &(n, vec![0; 600 << 10].into())));
    for expected in [1, 2] {
        let event = two.next().await;
        assert_matches!(event, PeerEvent::Message { message: (n, _), .. } if n == expected);
    }
    one.network.send(2, &(101, Bytes::new()));
    assert_matches!(two.next().await, PeerEvent::Message { message: (101, _), .. });
}

#[tokio::test]
async fn a_caller_must_be_the_listed_member_at_its_listed_address() {
    let pair = Pair::new();
    let (one, _two) = (pair.start(1, ""), pair.start(2, ""));
    let valid = one.create_hello(2);
    for (hello, expected) in [
        (hello(), Some(Refusal::WrongIncarnation)),
        (valid, None),
        (hello(), Some(Refusal::WrongIncarnation)),
        (Hello { to: 2, ..one.create_hello(3) }, Some(Refusal::WrongIncarnation)),
        (Hello { from: 2, ..valid }, Some(Refusal::WrongIncarnation)),
        (Hello { from: 3, ..valid }, Some(Refusal::UnknownSender)),
        (Hello { to: 3, ..valid }, Some(Refusal::WrongRecipient)),
        (Hello { versions: VersionRange { min: 0, max: 0 }, ..valid }, Some(Refusal::Version)),
        (Hello { versions: VersionRange::VERSION_1, ..valid }, Some(Refusal::Version)),
    ] {
        for source in ["127.0.0.11", "127.0.0.13"] {
            let stream = Box::new(pair.dial(source).await);
            assert_eq!(refusal(hello, stream).await, expected, "{hello:?} from {source}");
        }
    }
}

#[tokio::test]
async fn with_tls_the_certificate_must_name_the_listed_host() {
    let (authority, pair) = (Authority::new(), Pair::new());
    let own = leaf(&authority, "127.0.0.12");
    let _two = pair.start_with_tls(2, &authority, &own, "");
    let listed = leaf(&authority, "127.0.0.11");
    let one = pair.start_with_tls(1, &authority, &listed, "");
    let valid = one.create_hello(2);
    let verdict =
        async |leaf| refusal(valid, pair.dial_with_tls(&authority, leaf, &[]).await).await;
    assert_eq!(verdict(&listed).await, None);
    assert_eq!(verdict(&own).await, Some(Refusal::WrongCertificate));

    let mut foreign =
        pair.dial_with_tls(&authority, &leaf(&Authority::new(), "127.0.0.11"), &[]).await;
    assert!(hello().send(&mut foreign).await.is_err());
    let mut plaintext: Stream = Box::new(pair.dial("127.0.0.11").await);
    assert!(hello().send(&mut plaintext).await.unwrap_err().to_string().contains("sslQuorum"));

    let tls = one.network.context.credentials.peer_tls().unwrap();
    let misdirected = tls.connect(pair.dial("127.0.0.11").await, "elsewhere").await;
    assert_eq!(misdirected.unwrap_err().to_string(), "its certificate is not for elsewhere");
}

/// Whoever controls an address's reverse record could otherwise choose the name that is checked.
#[tokio::test]
async fn a_name_that_an_address_resolves_back_to_proves_nothing() {
    // Every machine gives this name to 127.0.0.1, where member 1 is listed and calls from.
    let (authority, pair) = (Authority::new(), Pair::at(["127.0.0.1"; 2]));
    let (reverse, listed) = (leaf(&authority, "localhost"), leaf(&authority, "127.0.0.1"));
    let lookups = "ssl.allowReverseDnsLookup=true\nssl.quorum.allowReverseDnsLookup=true";
    let two = pair.start_with_tls(2, &authority, &listed, lookups);
    for (leaf, expected) in
        [(&reverse, Some(Refusal::WrongCertificate)), (&listed, Some(Refusal::SenderUnreachable))]
    {
        let stream = pair.dial_with_tls(&authority, leaf, &[]).await;
        assert_eq!(refusal(hello(), stream).await, expected);
    }

    let _one = pair.start_with_tls(1, &authority, &reverse, lookups);
    let tls = two.network.context.credentials.peer_tls().unwrap();
    let dialled = tls.connect(TcpStream::connect(pair.address(1)).await.unwrap(), "127.0.0.1");
    assert_eq!(dialled.await.unwrap_err().to_string(), "its certificate is not for 127.0.0.1");
}

#[tokio::test]
async fn members_that_share_a_certificate_are_known_by_their_listed_addresses() {
    let (authority, pair) = (Authority::new(), Pair::new());
    let (shared, unchecked) =
        (leaf(&authority, "127.0.0.12"), "ssl.quorum.hostnameVerification=false");
    let [mut one, mut two] =
        [1, 2].map(|id| pair.start_with_tls(id, &authority, &shared, unchecked));
    two.reach(&mut one).await;
    one.reach(&mut two).await;
    let elsewhere = pair.dial_with_tls(&authority, &shared, &[]).await;
    assert_eq!(refusal(hello(), elsewhere).await, Some(Refusal::WrongIncarnation));
}

#[tokio::test]
async fn a_damaged_frame_or_a_removal_ends_the_connection() {
    let pair = Pair::new();
    let (one, mut two) = (pair.start(1, ""), pair.start(2, ""));
    let connect = async |two: &mut Member| {
        let (mut stream, mut frame): (Stream, _) =
            (Box::new(pair.dial("127.0.0.11").await), Vec::new());
        one.create_hello(2).send(&mut stream).await.unwrap();
        frame::put(&mut frame, &(1u64, Bytes::new())).unwrap();
        stream.write_all(&frame).await.unwrap();
        assert_matches!(two.next().await, PeerEvent::Message { .. });
        stream
    };
    let replaced = connect(&mut two).await;
    let mut damaged = connect(&mut two).await;
    assert!(is_closed(replaced).await);
    damaged.write_all(&[1; 12]).await.unwrap();
    assert_eq!(two.next().await, PeerEvent::Closed { peer: 1 });

    let removed = connect(&mut two).await;
    two.network.set_addresses(BTreeMap::new());
    assert!(is_closed(removed).await);
}

#[tokio::test]
async fn idle_strangers_do_not_keep_a_member_out() {
    let pair = Pair::new();
    let (mut one, mut two) = (pair.start(1, ""), pair.start(2, "failureTimeoutMs=600000"));
    let mut idle = Vec::new();
    for _ in 0..=Strangers::<()>::LIMIT {
        idle.push(pair.dial("127.0.0.13").await);
    }
    assert!(is_closed(&mut idle[0]).await);
    one.reach(&mut two).await;
}

#[tokio::test]
async fn only_an_administrator_is_heard_on_the_admin_channel() {
    let (authority, pair) = (Authority::new(), Pair::new());
    let member = leaf(&authority, "127.0.0.12");
    let mut two = pair.start_with_tls(2, &authority, &member, "");
    assert!(is_closed(pair.dial_with_tls(&authority, &member, &[zabra_admin::ALPN]).await).await);

    let administrator = leaf(&authority, ADMIN_NAME);
    let mut stream = pair.dial_with_tls(&authority, &administrator, &[zabra_admin::ALPN]).await;
    stream.write_all(b"nonsense\n{\"HandOver\":1}\r\n").await.unwrap();
    stream.flush().await.unwrap();
    let (request, reply_to) = timeout(PATIENCE, two.incoming.admin.recv()).await.unwrap().unwrap();
    assert_eq!(request, Request::HandOver(Some(1)));
    reply_to.send(Err(zabra_admin::Refusal::NotLeader)).unwrap();
    let mut lines = BufReader::new(stream).lines();
    let mut reply =
        async || serde_json::from_str::<Reply>(&lines.next_line().await.unwrap().unwrap()).unwrap();
    assert_matches!(reply().await, Err(zabra_admin::Refusal::Invalid(_)));
    assert_eq!(reply().await, Err(zabra_admin::Refusal::NotLeader));
}

#[tokio::test]
async fn backup_certificate_is_refused_as_administrator_and_as_member() {
    let (authority, pair) = (Authority::new(), Pair::new());
    let backup = authority.issue(params("backup", &[BACKUP_NAME, ADMIN_NAME, "127.0.0.11"]));
    let one = pair.start_with_tls(1, &authority, &backup, "");
    let two = pair.start_with_tls(2, &authority, &leaf(&authority, "127.0.0.12"), "");
    assert!(is_closed(pair.dial_with_tls(&authority, &backup, &[zabra_admin::ALPN]).await).await);
    let mut stream = pair.dial_with_tls(&authority, &backup, &[]).await;
    assert!(one.create_hello(2).send(&mut stream).await.is_err());

    let (context, port) = (&two.network.context, pair.address(1).port());
    let dialled = connect::exchange_hello(context, "127.0.0.11", port, two.create_hello(1)).await;
    assert!(dialled.err().unwrap().to_string().contains("may only take backups"));
}
