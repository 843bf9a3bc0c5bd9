//! One socket to one server.

use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, io};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::ServerName;
use zabra_wire::frame::{self, FrameError};
use zabra_wire::{ConnectRequest, ConnectResponse, DecodeError, Reader, ReplyHeader, Request};

use crate::Host;

/// Far above any request, since a directory's listing has no limit of its own.
const REPLY_LIMIT: usize = 256 << 20;

/// The input buffer doubles whenever a read fills it, up to this size or that of one frame.
const READ_SIZE_MAX: usize = 256 << 10;
const READ_SIZE_MIN: usize = 1 << 10;

/// Servers are verified against the name by which they were dialled.
pub type Tls = Arc<ClientConfig>;

#[derive(Debug, thiserror::Error)]
pub enum ConnectionError {
    #[error("the server closed the connection")]
    Closed,
    #[error("the server did not answer in time")]
    TimedOut,
    #[error("the session has expired")]
    Expired,
    #[error("the server answered request {0} out of turn")]
    OutOfTurn(i32),
    #[error("the server sent a malformed reply: {0}")]
    Malformed(#[from] DecodeError),
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A session, as a server granted it.
#[derive(Clone, PartialEq, Eq)]
pub struct Session {
    pub id: i64,
    pub password: Vec<u8>,
    pub timeout: Duration,
    /// In a request, whether a read-only server will do. In a grant, whether this is one.
    pub read_only: bool,
}

impl Session {
    /// A request for a new session.
    pub fn new(timeout: Duration) -> Self {
        Self { id: 0, password: vec![0; zabra_wire::PASSWORD_LEN], timeout, read_only: false }
    }
}

/// A reply or an event.
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    pub header: ReplyHeader,
    pub body: &'a [u8],
}

trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// Requests are queued, and go out in one write while the caller waits for input. Writing never
/// blocks reading, so no amount of pipelining can deadlock. Every wait can be cancelled safely.
pub struct Connection {
    stream: Box<dyn Stream>,
    input: Vec<u8>,
    unread: Range<usize>,
    output: Vec<u8>,
    written: usize,
}

impl Connection {
    pub async fn open(host: &Host, tls: Option<&Tls>) -> io::Result<Self> {
        let stream = dial(host, tls).await?;
        Ok(Self { stream, input: Vec::new(), unread: 0..0, output: Vec::new(), written: 0 })
    }

    /// Opens or resumes `session`.
    pub async fn handshake(
        &mut self,
        session: &Session,
        last_zxid_seen: i64,
    ) -> Result<Session, ConnectionError> {
        let request = ConnectRequest {
            last_zxid_seen,
            timeout_ms: session.timeout.as_millis().try_into().unwrap_or(i32::MAX),
            session_id: session.id,
            password: &session.password,
            read_only: Some(session.read_only),
        };
        frame::put(&mut self.output, &request);
        let granted: ConnectResponse = Reader::new(self.receive_frame().await?).read()?;
        if granted.is_expired() {
            return Err(ConnectionError::Expired);
        }
        Ok(Session {
            id: granted.session_id,
            password: granted.password.to_vec(),
            timeout: Duration::from_millis(granted.timeout_ms.unsigned_abs().into()),
            read_only: granted.read_only == Some(true),
        })
    }

    #[inline]
    pub fn queue(&mut self, xid: i32, request: &Request<'_>) {
        frame::put_request(&mut self.output, xid, request);
    }

    /// The bytes waiting to be sent, for a caller that appends its own.
    pub fn output(&mut self) -> &mut Vec<u8> {
        &mut self.output
    }

    /// Sends what is queued.
    pub async fn flush(&mut self) -> io::Result<()> {
        poll_fn(|cx| self.poll_send(cx)).await
    }

    /// Sends what is queued and waits for the next packet.
    pub async fn receive(&mut self) -> Result<Packet<'_>, ConnectionError> {
        Packet::parse(self.receive_frame().await?)
    }

    /// The next packet, if it has already arrived.
    #[inline]
    pub fn try_receive(&mut self) -> Result<Option<Packet<'_>>, ConnectionError> {
        self.take_frame()?.map(|payload| Packet::parse(&self.input[payload])).transpose()
    }

    /// Sends what is queued and waits until more input has arrived.
    pub async fn exchange(&mut self) -> Result<(), ConnectionError> {
        poll_fn(|cx| {
            // A server's last words can still be read after a write has failed.
            let sent = self.poll_send(cx);
            match (self.poll_fill(cx), sent) {
                (Poll::Pending, Poll::Ready(Err(error))) => Poll::Ready(Err(error.into())),
                (received, _) => received,
            }
        })
        .await
    }

    async fn receive_frame(&mut self) -> Result<&[u8], ConnectionError> {
        loop {
            match self.take_frame()? {
                Some(payload) => return Ok(&self.input[payload]),
                None => self.exchange().await?,
            }
        }
    }

    #[inline]
    fn take_frame(&mut self) -> Result<Option<Range<usize>>, FrameError> {
        let split = frame::split(&self.input[self.unread.clone()], REPLY_LIMIT)?;
        Ok(split.map(|(payload, _)| {
            let start = self.unread.start + frame::PREFIX_LEN;
            self.unread.start = start + payload.len();
            start..self.unread.start
        }))
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // Under steady load the queue may never run dry, so its sent half is dropped here.
        if self.written > self.output.len() / 2 {
            self.output.drain(..std::mem::take(&mut self.written));
        }
        while self.written < self.output.len() {
            let unsent = &self.output[self.written..];
            match ready!(Pin::new(&mut self.stream).poll_write(cx, unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        self.output.clear();
        self.written = 0;
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ConnectionError>> {
        self.make_room();
        let mut free = ReadBuf::new(&mut self.input[self.unread.end..]);
        ready!(Pin::new(&mut self.stream).poll_read(cx, &mut free))?;
        self.unread.end += free.filled().len();
        Poll::Ready(if free.filled().is_empty() { Err(ConnectionError::Closed) } else { Ok(()) })
    }

    fn make_room(&mut self) {
        let size = self.input.len();
        if self.unread.end == size && (size < READ_SIZE_MAX || self.unread.len() == size) {
            self.input.resize(READ_SIZE_MIN.max(2 * size), 0);
        }
        if self.unread.start > 0 {
            self.input.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
    }
}

impl<'a> Packet<'a> {
    #[inline]
    fn parse(payload: &'a [u8]) -> Result<Self, ConnectionError> {
        let mut reader = Reader::new(payload);
        Ok(Self { header: reader.read()?, body: reader.rest() })
    }
}

/// Asks one server a question such as `srvr` or `mntr`.
pub async fn four_letter_word(host: &Host, tls: Option<&Tls>, word: &str) -> io::Result<String> {
    let mut stream = dial(host, tls).await?;
    stream.write_all(word.as_bytes()).await?;
    stream.flush().await?;
    let mut answer = String::new();
    stream.take(REPLY_LIMIT as u64).read_to_string(&mut answer).await?;
    Ok(answer)
}

async fn dial(host: &Host, tls: Option<&Tls>) -> io::Result<Box<dyn Stream>> {
    let socket = TcpStream::connect((host.name.as_str(), host.port)).await?;
    socket.set_nodelay(true)?;
    let Some(tls) = tls else { return Ok(Box::new(socket)) };
    let name = ServerName::try_from(host.name.clone()).map_err(io::Error::other)?;
    Ok(Box::new(TlsConnector::from(tls.clone()).connect(name, socket).await?))
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("id", &format_args!("{:#x}", self.id))
            .field("timeout", &self.timeout)
            .field("read_only", &self.read_only)
            .finish_non_exhaustive()
    }
}
