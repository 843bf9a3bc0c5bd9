//! One client's task: moving bytes between its socket and the worker.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};
use zabra_auth::ClientCertificate;
use zabra_replica::ConnectionId;
use zabra_wire::frame;

use super::reports::Reports;
use super::site::{Floor, Site};
use crate::credentials::{Accepted, Credentials};
use crate::inspect::{self, Inspector};

const FIRST_BYTES_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
/// A connection that still has work after this many rounds lets the others run first.
const ROUNDS_PER_POLL: usize = 3;

pub(super) struct Client {
    pub site: Arc<Site>,
    pub credentials: Arc<Credentials>,
    pub inspector: Arc<Inspector<Reports>>,
    pub address: SocketAddr,
    pub on_secure_port: bool,
}

impl Client {
    pub async fn serve(self, socket: std::net::TcpStream) {
        if let Err(error) = self.try_serve(socket).await {
            tracing::debug!(client = %self.address, %error, "a connection failed");
        }
    }

    async fn try_serve(&self, socket: std::net::TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let socket = TcpStream::from_std(socket)?;
        // Boxed, or the handshake's buffers would be part of every idle connection's task.
        match Box::pin(self.credentials.accept(socket, self.on_secure_port)).await? {
            Accepted::Plain(stream) => self.converse(stream, None).await,
            Accepted::Tls { stream, certificate } => self.converse(stream, certificate).await,
        }
    }

    async fn converse<S>(
        &self,
        mut stream: S,
        certificate: Option<ClientCertificate>,
    ) -> io::Result<()>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send,
    {
        let mut first = Vec::with_capacity(128);
        let deadline = Instant::now() + FIRST_BYTES_TIMEOUT;
        while first.len() < frame::PREFIX_LEN {
            if timeout_at(deadline, stream.read_buf(&mut first)).await?? == 0 {
                return Ok(());
            }
        }

        if inspect::is_word(&first) {
            Box::pin(self.inspector.answer(&first, stream, self.address)).await;
            return Ok(());
        }

        let id = self.connect(certificate.as_ref(), first)?;
        let outcome = std::future::poll_fn(|cx| self.poll(cx, id, Pin::new(&mut stream))).await;
        self.disconnect(id);
        outcome?;
        timeout(CLOSE_TIMEOUT, Box::pin(close(stream))).await?
    }

    fn connect(
        &self,
        certificate: Option<&ClientCertificate>,
        first: Vec<u8>,
    ) -> io::Result<ConnectionId> {
        let worker = &mut self.site.lock().worker;
        let now = self.site.clock.monotonic();
        let id = worker.connect(now, self.address, certificate).map_err(io::Error::other)?;
        worker.handle_input(now, id, &first);
        Ok(id)
    }

    fn disconnect(&self, id: ConnectionId) {
        let mut floor = self.site.lock();
        floor.worker.disconnect(id);
        floor.dispatch();
    }

    /// Ready when either side has closed.
    fn poll<S: AsyncRead + AsyncWrite>(
        &self,
        cx: &mut Context<'_>,
        id: ConnectionId,
        mut stream: Pin<&mut S>,
    ) -> Poll<io::Result<()>> {
        let mut floor = self.site.lock();
        floor.register(id, cx.waker());
        for _ in 0..ROUNDS_PER_POLL {
            let round = self.exchange(cx, &mut floor, id, stream.as_mut());
            floor.dispatch();
            match round? {
                Round::Busy => {}
                Round::Idle => return Poll::Pending,
                Round::Closed => return Poll::Ready(Ok(())),
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// At most one read and one write.
    fn exchange<S: AsyncRead + AsyncWrite>(
        &self,
        cx: &mut Context<'_>,
        floor: &mut Floor,
        id: ConnectionId,
        mut stream: Pin<&mut S>,
    ) -> io::Result<Round> {
        let Floor { worker, received, .. } = floor;
        let mut round = Round::Idle;
        let mut received = ReadBuf::new(received);
        if worker.wants_input(id) && stream.as_mut().poll_read(cx, &mut received)?.is_ready() {
            if received.filled().is_empty() {
                return Ok(Round::Closed);
            }
            worker.handle_input(self.site.clock.monotonic(), id, received.filled());
            round = Round::Busy;
        }
        // The lease is judged by the time of the write, however long the reads took.
        let now = self.site.clock.monotonic();
        let output = worker.output(now, id);
        if !output.is_empty()
            && let Poll::Ready(written) = stream.as_mut().poll_write(cx, output)?
        {
            worker.handle_written(now, id, written);
            round = Round::Busy;
        }
        // TLS may hold on to what it was given.
        _ = stream.poll_flush(cx)?;
        Ok(if worker.is_closed(id) { Round::Closed } else { round })
    }
}

enum Round {
    Busy,
    /// The socket or the worker will wake the task.
    Idle,
    Closed,
}

/// Closing a socket with unread input resets it, which could destroy the last reply.
async fn close(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    stream.shutdown().await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}
