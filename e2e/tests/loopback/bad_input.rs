//! Frames that no client should send. Each costs at most its own connection.

use std::assert_matches;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use zabra_client::wire::{OpCode, Put, Request, RequestHeader, frame};
use zabra_client::{Connection, ConnectionError};

use crate::support::*;

pub async fn open_session(member: &Member) -> Result<Connection> {
    let mut connection = Connection::open(&member.host(), None).await?;
    within("a session", connection.handshake(&Options::default().session, 0)).await??;
    Ok(connection)
}

fn queue_raw(connection: &mut Connection, xid: i32, code: i32, body: &[u8]) {
    let out = connection.output();
    let frame = frame::begin(out);
    out.put(&RequestHeader { xid, code });
    out.extend_from_slice(body);
    frame.end(out);
}

async fn next_error(connection: &mut Connection) -> Result<Option<ErrorCode>> {
    Ok(within("a reply", connection.receive()).await??.header.error)
}

async fn assert_closes(connection: &mut Connection) -> Result<()> {
    let next = within("the server to close", connection.receive()).await?;
    assert_matches!(next, Err(ConnectionError::Closed | ConnectionError::Io(_)));
    Ok(())
}

#[tokio::test]
async fn a_frame_of_impossible_length_is_refused_before_it_arrives() -> Result<()> {
    let ensemble = standalone().start().await?;
    let (bystander, mut events) = ensemble[1].connect().await?;
    for length in [frame::DEFAULT_LIMIT as i32 + 1, i32::MAX, -1, i32::MIN] {
        let fresh = Connection::open(&ensemble[1].host(), None).await?;
        for mut connection in [fresh, open_session(&ensemble[1]).await?] {
            connection.output().put_i32(length);
            assert_closes(&mut connection).await?;
        }
    }
    bystander.create("/unharmed", b"", Persistent).await?;
    assert_eq!(drain(&mut events), []);
    Ok(())
}

#[tokio::test]
async fn a_malformed_body_gets_an_error_in_its_turn() -> Result<()> {
    let ensemble = three_members().start().await?;
    let (_, followers) = ensemble.roles().await?;
    let mut connection = open_session(&ensemble[followers[0]]).await?;
    let lying_length = b"\x7f\xff\xff\xff/a";
    let lying_acl_count = b"\0\0\0\x02/a\0\0\0\0\x7f\xff\xff\xff";
    let cases: [(_, &[u8]); 5] = [
        (OpCode::GetData, b""),
        (OpCode::GetData, lying_length),
        (OpCode::SetData, lying_length),
        (OpCode::Create, lying_acl_count),
        (OpCode::Multi, b"\0\0\0\x02\0"),
    ];
    for (opcode, body) in cases {
        connection.queue(1, &Request::Delete { path: "/absent", version: ANY_VERSION });
        queue_raw(&mut connection, 2, opcode.code(), body);
        connection.queue(3, &Request::Exists { path: "/", watch: false });
        for expected in [Some(ErrorCode::NoNode), Some(ErrorCode::Marshalling), None] {
            assert_eq!(next_error(&mut connection).await?, expected, "{opcode:?} {body:?}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_unknown_or_internal_opcode_is_refused_and_ends_the_connection() -> Result<()> {
    let ensemble = standalone().start().await?;
    let (delete_container, create_session) = (20, -10);
    for code in [999, delete_container, create_session] {
        let mut connection = open_session(&ensemble[1]).await?;
        queue_raw(&mut connection, 1, code, b"/zookeeper");
        assert_eq!(next_error(&mut connection).await?, Some(ErrorCode::Unimplemented));
        assert_closes(&mut connection).await?;
    }
    Ok(())
}

/// Noise of every size up to twice the largest request, bare or after a beginning that some port
/// expects. Those that give a length promise more than they bring, or less.
fn garbage() -> Vec<Vec<u8>> {
    let beginnings: [&[u8]; 7] = [
        b"",
        b"\0\0\0\x2d",
        b"ZABRAnet",
        b"GET /commands/",
        // TLS: a ClientHello, one of 16 MiB, and a record that is over the limit.
        b"\x16\x03\x01\x00\xc8\x01\x00\x00\xc4\x03\x03",
        b"\x16\x03\x01\x40\x00\x01\xff\xff\xff",
        b"\x16\x03\x01\xff\xff",
    ];
    let mut noise = vec![0; 2 * frame::DEFAULT_LIMIT];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let tails = [0, 3, 45, 194, 20_000, noise.len()].map(|length| &noise[noise.len() - length..]);
    beginnings.iter().flat_map(|beginning| tails.map(|tail| [beginning, tail].concat())).collect()
}

/// Sends each piece of [`garbage`] on a connection of its own, which the server must then close.
pub async fn send_garbage(port: u16) -> Result<()> {
    for bytes in garbage() {
        let mut socket = TcpStream::connect(("127.0.0.1", port)).await?;
        let exchange = async {
            socket.write_all(&bytes).await?;
            socket.shutdown().await?;
            socket.read_to_end(&mut Vec::new()).await
        };
        let _closed_or_reset = within("the server to close", exchange).await?;
    }
    Ok(())
}

/// While `abuse` runs on each member, a client notices nothing, and no member drops out.
pub async fn assert_harmless(
    ensemble: &Ensemble,
    abuse: impl AsyncFn(&Member) -> Result<()>,
) -> Result<()> {
    let (leader, _) = ensemble.roles().await?;
    let (bystander, mut events) = ensemble[leader].connect().await?;
    for member in ensemble.members() {
        abuse(member).await?;
    }
    bystander.create("/unharmed", b"", Persistent).await?;
    assert_eq!(drain(&mut events), []);
    assert_eq!(ensemble.roles().await?.1.len(), 2);
    Ok(())
}

#[tokio::test]
async fn garbage_on_every_plaintext_port_disturbs_nobody() -> Result<()> {
    assert_harmless(&three_members().start().await?, async |member| {
        for port in [member.client_port, member.peer_port, member.http_port] {
            send_garbage(port).await?;
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_client_that_does_not_read_is_slowed_and_not_buffered() -> Result<()> {
    const VALUE_BYTES: usize = 1_000_000;
    const READS: i32 = 1000;
    // It is closed once it has read nothing for a third of its timeout.
    let timeouts = "minSessionTimeout=600000\nmaxSessionTimeout=600000";
    let ensemble = standalone().set(timeouts).start().await?;
    let bystander = ensemble[1].client().await?;
    bystander.create("/big", &vec![7; VALUE_BYTES], Persistent).await?;
    let before = ensemble[1].resident_bytes()?;

    let mut greedy = open_session(&ensemble[1]).await?;
    (1..=READS).for_each(|xid| greedy.queue(xid, &Request::GetData { path: "/big", watch: false }));
    assert_eq!(next_error(&mut greedy).await?, None);
    for _ in 0..100 {
        bystander.create("/other-", b"", PersistentSequential).await?;
    }
    let growth = ensemble[1].resident_bytes()?.saturating_sub(before);
    assert!(growth < 100 * VALUE_BYTES as u64, "the server grew by {growth} bytes");

    for xid in 2..=READS {
        assert_eq!(within("a reply", greedy.receive()).await??.header.xid, xid);
    }
    Ok(())
}
