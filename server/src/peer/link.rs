//! The connection on which we send to one peer.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Serialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use zabra_zab::{Address, MemberId};

use super::connect::exchange_hello;
use super::endpoints::Process;
use super::hello::{Hello, Incarnation, Refusal, VersionRange};
use super::{Call, Calls, Context, Stream, frame, unlisted};

/// A message is dropped if this much is waiting already.
const CONNECTED_QUEUE_BYTES: usize = 64 << 20;
const DIALLING_QUEUE_BYTES: usize = 1 << 20;

/// What an idle link keeps of the buffers that a burst grew.
const RETAINED_BYTES: usize = 1 << 20;

const FIRST_RETRY: Duration = Duration::from_millis(20);
const LAST_RETRY: Duration = Duration::from_millis(500);

pub struct Link {
    queue: Arc<Queue>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Queue {
    state: Mutex<QueueState>,
    filled: Notify,
}

#[derive(Default)]
struct QueueState {
    frames: Vec<u8>,
    connected: bool,
}

impl Link {
    pub fn new(context: Arc<Context>, peer: MemberId, address: Address) -> Self {
        let queue = Arc::<Queue>::default();
        let calls = context.calls.subscribe();
        let dialler = Dialler { context, peer, address, calls, queue: queue.clone() };
        Self { queue, task: tokio::spawn(dialler.run()) }
    }

    pub fn send(&self, message: &impl Serialize) {
        let mut state = self.queue.lock();
        let limit = if state.connected { CONNECTED_QUEUE_BYTES } else { DIALLING_QUEUE_BYTES };
        let waiting = state.frames.len();
        if waiting >= limit {
            return;
        }
        match frame::put(&mut state.frames, message) {
            Ok(()) if waiting == 0 => self.queue.filled.notify_one(),
            Ok(()) => {}
            Err(error) => tracing::error!("cannot send to a peer: {error}"),
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, QueueState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn wait_for_frames(&self) {
        while self.lock().frames.is_empty() {
            self.filled.notified().await;
        }
    }
}

struct Dialler {
    context: Arc<Context>,
    peer: MemberId,
    /// As listed when the link was created. The host never changes, but the port may.
    address: Address,
    calls: watch::Receiver<Calls>,
    queue: Arc<Queue>,
}

impl Dialler {
    async fn run(mut self) {
        let (peer, mut retry, mut last_failure) = (self.peer, FIRST_RETRY, String::new());
        loop {
            self.queue.wait_for_frames().await;
            let call = self.last_call();
            let dialled = timeout(self.context.handshake_timeout(), self.dial()).await;
            match dialled.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                Ok((stream, incarnation)) => {
                    tracing::info!("connected to member {peer}");
                    let error = self.converse(stream, incarnation).await;
                    tracing::info!("lost the connection to member {peer}: {error}");
                    (retry, last_failure) = (FIRST_RETRY, String::new());
                }
                Err(error) => {
                    let failure = error.to_string();
                    if failure != last_failure {
                        let Address { host, peer_port, .. } = self.get_listed_address();
                        tracing::warn!(
                            "cannot reach member {peer} at {host}:{peer_port}: {failure}"
                        );
                    }
                    *self.queue.lock() = QueueState::default();
                    (retry, last_failure) = ((2 * retry).min(LAST_RETRY), failure);
                }
            }
            // A call from the peer shows that it is back.
            tokio::select! {
                () = sleep(retry) => {}
                _ = self.calls.wait_for(|calls| calls.get(&peer).copied() != call) => {}
            }
        }
    }

    fn last_call(&self) -> Option<Call> {
        self.calls.borrow().get(&self.peer).copied()
    }

    /// Sends until the connection fails, or the peer turns out to be another process by now. A
    /// host that has vanished never closes its end.
    async fn converse(&mut self, stream: Stream, incarnation: Incarnation) -> io::Error {
        let (peer, earlier) = (self.peer, self.last_call());
        let is_successor = |call: &Call| Some(*call) != earlier && call.incarnation != incarnation;
        self.queue.lock().connected = true;
        let error = tokio::select! {
            error = pump(stream, &self.queue) => error,
            _ = self.calls.wait_for(|calls| calls.get(&peer).is_some_and(is_successor)) => {
                io::Error::other("it has restarted")
            }
        };
        self.queue.lock().connected = false;
        error
    }

    fn get_listed_address(&self) -> Address {
        let book = self.context.book.borrow();
        let peer_port = book.get(&self.peer).unwrap_or(&self.address).peer_port;
        Address { peer_port, ..self.address.clone() }
    }

    /// If no port admits us, the error is that of the listed one.
    async fn dial(&self) -> io::Result<(Stream, Incarnation)> {
        let mut first_error = None;
        for port in self.context.endpoints.list_ports(self.peer, &self.get_listed_address()) {
            match self.dial_at(port).await {
                Ok(connection) => return Ok(connection),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(first_error.expect("the listed port was tried"))
    }

    async fn dial_at(&self, port: u16) -> io::Result<(Stream, Incarnation)> {
        let (context, host) = (&self.context, &self.address.host);
        let hello = context.create_hello(self.peer);
        let (mut stream, mut answer) = exchange_hello(context, host, port, hello).await?;
        answer.versions.negotiate_version().map_err(io::Error::other)?;
        let is_version_1 = answer.versions == VersionRange::VERSION_1;
        if is_version_1 && answer.verdict == Err(Refusal::Version) {
            let hello = Hello { versions: VersionRange::VERSION_1, ..hello };
            (stream, answer) = exchange_hello(context, host, port, hello).await?;
        }
        match answer.verdict {
            Ok(incarnation) => {
                let process = Process { incarnation, is_version_1 };
                context.endpoints.record_process(self.peer, host, port, process);
                Ok((stream, incarnation))
            }
            Err(refusal) => {
                if refusal.is_unlisted() && !is_version_1 {
                    let frames = std::mem::take(&mut self.queue.lock().frames);
                    // The refusal is the error to report, even if the peer has stopped reading.
                    _ = unlisted::send_first_frames(stream, &frames).await;
                }
                Err(io::Error::other(refusal))
            }
        }
    }
}

/// Writes all that has queued, in one piece each time, until the connection fails.
async fn pump(mut stream: Stream, queue: &Queue) -> io::Error {
    let mut batch = Vec::new();
    loop {
        tokio::select! {
            biased;
            read = stream.read_u8() => {
                return read.err().unwrap_or_else(|| io::ErrorKind::InvalidData.into());
            }
            () = queue.wait_for_frames() => {}
        }
        std::mem::swap(&mut batch, &mut queue.lock().frames);
        let written = async { stream.write_all(&batch).await.and(stream.flush().await) };
        if let Err(error) = written.await {
            return error;
        }
        // Keep a large buffer while large batches last.
        let keep = RETAINED_BYTES.max(2 * batch.len());
        batch.clear();
        batch.shrink_to(keep);
    }
}
