//! Version negotiation, dial-back verification and unlisted callers.

use tokio::net::TcpListener;

use super::*;
use crate::peer::hello::Answer;
use crate::peer::unlisted::{
    MAX_BYTES_PER_CALL, MAX_CALLS_PER_SECOND, MAX_MESSAGES_PER_CALL, RateLimiter,
};

const MAGIC: u64 = u64::from_be_bytes(*b"ZABRAnet");

async fn read_words<const N: usize>(stream: &mut TcpStream) -> [u64; N] {
    let mut words = [[0; 8]; N];
    stream.read_exact(words.as_flattened_mut()).await.unwrap();
    words.map(u64::from_be_bytes)
}

async fn write_words<const N: usize>(stream: &mut TcpStream, words: [u64; N]) {
    stream.write_all(words.map(u64::to_be_bytes).as_flattened()).await.unwrap();
}

/// Answers one hello as release 0.1.0 does. Returns the connection if its version is 1.
async fn accept_as_version_1(listener: &TcpListener) -> Option<TcpStream> {
    let mut stream = timeout(PATIENCE, listener.accept()).await.unwrap().unwrap().0;
    let [_, version, _, _, _] = read_words(&mut stream).await;
    write_words(&mut stream, if version == 1 { [MAGIC, 0, 7] } else { [MAGIC, 1, 0] }).await;
    (version == 1).then_some(stream)
}

/// Calls member 2 as release 0.1.0 does. Returns the connection and the refusal code.
async fn dial_as_version_1(pair: &Pair, from: MemberId, source: &str) -> (TcpStream, u64) {
    let mut stream = pair.dial(source).await;
    write_words(&mut stream, [MAGIC, 1, from, 2, 7]).await;
    let [_, code, _] = read_words(&mut stream).await;
    (stream, code)
}

async fn send_hello(pair: &Pair, hello: Hello) -> (TcpStream, Answer) {
    let mut stream = pair.dial("127.0.0.13").await;
    let answer = hello.send(&mut stream).await.unwrap();
    (stream, answer)
}

fn encode_frames(messages: impl IntoIterator<Item = Message>) -> Vec<u8> {
    let mut frames = Vec::new();
    messages.into_iter().for_each(|message| frame::put(&mut frames, &message).unwrap());
    frames
}

impl Member {
    fn edit_addresses(&mut self, edit: impl FnOnce(&mut BTreeMap<MemberId, Address>)) {
        let mut book = self.network.addresses().borrow().clone();
        edit(&mut book);
        self.network.set_addresses(book);
    }

    fn set_address(&mut self, id: MemberId, address: SocketAddr) {
        self.edit_addresses(|book| {
            let listed = book.get_mut(&id).unwrap();
            (listed.host, listed.peer_port) = (address.ip().to_string(), address.port());
        });
    }
}

#[tokio::test]
async fn dialler_refused_by_version_1_redials_without_losing_its_queue() {
    let pair = Pair::new();
    let (mut one, listener) =
        (pair.start(1, ""), TcpListener::bind(pair.address(2)).await.unwrap());
    let message = (1, Bytes::from("queued"));
    one.network.send(2, &message);
    assert!(accept_as_version_1(&listener).await.is_none());
    let mut stream = accept_as_version_1(&listener).await.unwrap();
    let expected = encode_frames([message]);
    let mut received = vec![0; expected.len()];
    stream.read_exact(&mut received).await.unwrap();
    assert_eq!(received, expected);
}

#[tokio::test]
async fn version_1_caller_needs_its_listed_source_address_and_is_decoded_as_version_1() {
    let pair = Pair::new();
    let (mut two, listener) =
        (pair.start(2, ""), TcpListener::bind(pair.address(1)).await.unwrap());
    let call_from = async |source| {
        tokio::join!(dial_as_version_1(&pair, 1, source), accept_as_version_1(&listener)).0
    };
    assert_eq!(call_from("127.0.0.13").await.1, Refusal::WrongSource as u64);
    let (mut stream, code) = call_from("127.0.0.11").await;
    assert_eq!(code, 0);
    let mut frames = Vec::new();
    frame::put(&mut frames, &5u64).unwrap();
    stream.write_all(&frames).await.unwrap();
    assert_eq!(two.next().await, PeerEvent::Message { from: 1, message: (5, Bytes::new()) });

    let ((_, answer), _) = tokio::join!(send_hello(&pair, hello()), accept_as_version_1(&listener));
    assert_eq!(answer.verdict, Err(Refusal::WrongIncarnation));
}

#[tokio::test]
async fn caller_from_a_later_release_negotiates_or_learns_the_supported_range() {
    let pair = Pair::new();
    let (one, _two) = (pair.start(1, ""), pair.start(2, ""));
    let latest = VersionRange::SUPPORTED.max;
    let overlapping = VersionRange { min: latest, max: latest + 1 };
    let disjoint = VersionRange { min: latest + 1, max: latest + 2 };
    for (versions, expected) in [(overlapping, None), (disjoint, Some(Refusal::Version))] {
        let (_, answer) = send_hello(&pair, Hello { versions, ..one.create_hello(2) }).await;
        assert_eq!((answer.versions, answer.verdict.err()), (VersionRange::SUPPORTED, expected));
    }
    assert_eq!(overlapping.negotiate_version(), Ok(ClusterVersion::LATEST));
    let message = disjoint.negotiate_version().unwrap_err().to_string();
    for range in [disjoint, VersionRange::SUPPORTED] {
        assert!(message.contains(&format!("{} to {}", range.min, range.max)), "{message}");
    }
}

#[tokio::test]
async fn copy_with_a_valid_certificate_is_refused_while_the_member_is_up_or_down() {
    let (authority, pair) = (Authority::new(), Pair::new());
    let certificate = leaf(&authority, "127.0.0.11");
    let mut one = pair.start_with_tls(1, &authority, &certificate, "");
    let mut two = pair.start_with_tls(2, &authority, &leaf(&authority, "127.0.0.12"), "");
    let call_as_copy = async |versions| {
        let stream = pair.dial_with_tls(&authority, &certificate, &[]).await;
        refusal(Hello { versions, port: pair.address(1).port(), ..hello() }, stream).await
    };
    one.reach(&mut two).await;
    assert_eq!(call_as_copy(VersionRange::SUPPORTED).await, Some(Refusal::WrongIncarnation));
    assert_eq!(call_as_copy(VersionRange::VERSION_1).await, Some(Refusal::WrongSource));
    one.network.send(2, &(1, Bytes::new()));
    assert_eq!(two.next_news().await, PeerEvent::Message { from: 1, message: (1, Bytes::new()) });

    drop(one);
    assert_eq!(two.next_news().await, PeerEvent::Closed { peer: 1 });
    assert_eq!(call_as_copy(VersionRange::SUPPORTED).await, Some(Refusal::SenderUnreachable));
    assert_eq!(call_as_copy(VersionRange::VERSION_1).await, Some(Refusal::WrongSource));
    assert_eq!(two.incoming.events.try_recv(), None);
}

#[tokio::test]
async fn probe_needs_no_address_book_entry_and_reveals_no_incarnation() {
    let pair = Pair::new();
    let two = pair.start(2, "");
    let incarnation = two.create_hello(9).incarnation;
    let probe = Hello { is_probe: true, from: 9, incarnation, ..hello() };
    for (probe, expected) in [
        (probe, Ok(0)),
        (Hello { from: 1, ..probe }, Err(Refusal::WrongIncarnation)),
        (Hello { incarnation: incarnation ^ 1, ..probe }, Err(Refusal::WrongIncarnation)),
        (Hello { to: 3, ..probe }, Err(Refusal::WrongRecipient)),
    ] {
        let (stream, answer) = send_hello(&pair, probe).await;
        assert_eq!(answer.verdict, expected);
        assert!(is_closed(stream).await);
    }
}

#[tokio::test]
async fn verified_incarnation_is_cached_until_the_listed_host_changes() {
    let (pair, other_host) = (Pair::new(), Pair::at(["127.0.0.14"; 2]));
    // Member 2 learns the incarnation from a probe in one case, and from its own call in the other.
    for is_member_1_calling in [true, false] {
        let (mut one, mut two) = (pair.start(1, ""), pair.start(2, ""));
        if is_member_1_calling {
            one.reach(&mut two).await
        } else {
            two.reach(&mut one).await
        }
        let hello = one.create_hello(2);
        one.network._listener.shutdown().await;
        assert_matches!(send_hello(&pair, hello).await.1.verdict, Ok(_));
        two.set_address(1, other_host.address(1));
        assert_eq!(send_hello(&pair, hello).await.1.verdict, Err(Refusal::SenderUnreachable));
        two.network._listener.shutdown().await;
    }
}

#[tokio::test]
async fn plaintext_member_listed_at_a_proxy_address_is_admitted() {
    let pair = Pair::new();
    let (mut one, mut two) = (pair.start(1, ""), pair.start(2, ""));
    let (proxy, target) = (TcpListener::bind("127.0.0.14:0").await.unwrap(), pair.address(1));
    two.set_address(1, proxy.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut inbound, _)) = proxy.accept().await {
            let mut outbound = TcpStream::connect(target).await.unwrap();
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut inbound, &mut outbound).await
            });
        }
    });
    one.reach(&mut two).await;
    two.reach(&mut one).await;
}

#[tokio::test]
async fn member_that_has_not_yet_moved_to_its_new_port_is_verified_at_the_former_one() {
    let (pair, moved) = (Pair::new(), Pair::new());
    let (mut one, mut two) = (pair.start(1, ""), pair.start(2, ""));
    two.set_address(1, moved.address(1));
    one.reach(&mut two).await;
}

#[tokio::test]
async fn member_at_a_port_that_is_not_yet_listed_is_reported_as_unlisted() {
    let (pair, former) = (Pair::new(), Pair::new());
    let (mut one, mut two) = (pair.start(1, ""), pair.start(2, ""));
    let mut book = two.network.addresses().borrow().clone();
    book.get_mut(&1).unwrap().peer_port = former.address(1).port();
    two.network.set_addresses(BTreeMap::new());
    two.network.set_addresses(book);

    let message = (1, Bytes::from("membership"));
    one.network.send(2, &message);
    assert_eq!(two.next().await, PeerEvent::Unlisted { from: 1, message: Some(message) });
    two.set_address(1, pair.address(1));
    one.reach(&mut two).await;
}

#[tokio::test]
async fn unlisted_caller_is_reported_with_its_first_messages_if_it_names_this_member() {
    let pair = Pair::new();
    let (mut one, mut two) = (pair.start(1, ""), pair.start(2, ""));
    two.edit_addresses(|book| _ = book.remove(&1));
    let messages = [(1, Bytes::from("first")), (2, Bytes::from("second"))];
    messages.iter().for_each(|message| one.network.send(2, message));
    for message in messages {
        assert_eq!(two.next().await, PeerEvent::Unlisted { from: 1, message: Some(message) });
    }

    let (stream, _) = send_hello(&pair, Hello { to: 3, ..hello() }).await;
    assert!(is_closed(stream).await);
    assert_eq!(dial_as_version_1(&pair, 4, "127.0.0.13").await.1, Refusal::UnknownSender as u64);
    assert_eq!(two.next().await, PeerEvent::Unlisted { from: 4, message: None });
}

#[tokio::test]
async fn unlisted_caller_is_limited_in_messages_bytes_and_time() {
    let pair = Pair::new();
    let mut two = pair.start(2, "");
    let many = encode_frames(vec![(1, Bytes::new()); 2 * MAX_MESSAGES_PER_CALL]);
    let large = encode_frames(vec![(1, vec![0; MAX_BYTES_PER_CALL / 2].into()); 2]);
    for (frames, expected_count) in [(many, MAX_MESSAGES_PER_CALL), (large, 1)] {
        // The caller never closes its end.
        let (mut stream, _) = send_hello(&pair, Hello { from: 3, ..hello() }).await;
        stream.write_all(&frames).await.unwrap();
        for _ in 0..expected_count {
            assert_matches!(two.next().await, PeerEvent::Unlisted { from: 3, message: Some(_) });
        }
        assert!(is_closed(stream).await);
        assert_eq!(two.incoming.events.try_recv(), None);
    }
}

#[test]
fn rate_limiter_allows_a_fixed_number_of_calls_each_second() {
    let (limiter, start) = (RateLimiter::default(), Instant::now());
    for now in [start, start + Duration::from_secs(1)] {
        let allowed_count = (0..1000).filter(|_| limiter.try_acquire(now)).count();
        assert_eq!(allowed_count, MAX_CALLS_PER_SECOND as usize);
    }
}
