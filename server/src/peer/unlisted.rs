//! Callers that the address book does not list, or lists at another port.
//!
//! Such a caller is refused, but may be the only sign that an ensemble exists, or that a reconfig
//! took place while this member was down. From version 2 it therefore sends its first frames after
//! the refusal, and the core gets them as [`PeerEvent::Unlisted`].

use std::io;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use zabra_zab::ClusterVersion;

use super::events::{EventSender, PeerEvent};
use super::frame::{self, Message};
use super::hello::{Hello, Refusal};
use super::{Context, Stream};

pub const MAX_BYTES_PER_CALL: usize = 64 << 10;
pub const MAX_MESSAGES_PER_CALL: usize = 32;
/// Of all unlisted callers together. One that keeps being refused calls twice a second.
pub const MAX_CALLS_PER_SECOND: u32 = 64;

/// The start of the current one-second window, and the number of calls in it.
#[derive(Default)]
pub struct RateLimiter(Mutex<Option<(Instant, u32)>>);

impl RateLimiter {
    pub fn try_acquire(&self, now: Instant) -> bool {
        let mut window = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        window.take_if(|(start, _)| now - *start >= Duration::from_secs(1));
        let (_, call_count) = window.get_or_insert((now, 0));
        *call_count += 1;
        *call_count <= MAX_CALLS_PER_SECOND
    }
}

/// The dialler's half. The listener ignores a frame that the size limit truncates.
pub async fn send_first_frames(mut stream: Stream, frames: &[u8]) -> io::Result<()> {
    stream.write_all(&frames[..frames.len().min(MAX_BYTES_PER_CALL)]).await?;
    stream.shutdown().await
}

/// The listener's half, after it has answered `hello` with `refusal`.
pub async fn report_caller<M: Message>(
    context: &Context,
    events: &EventSender<M>,
    stream: Stream,
    hello: &Hello,
    version: ClusterVersion,
    refusal: Refusal,
) {
    // An empty address book means that the core has not yet said who is listed.
    if context.book.borrow().is_empty() || !context.unlisted_calls.try_acquire(Instant::now()) {
        return;
    }
    let mut received = Vec::new();
    if !hello.is_version_1() {
        let mut stream = stream.take(MAX_BYTES_PER_CALL as u64);
        // After an error or a timeout, the frames that did arrive are still valid.
        _ = timeout(context.failure_timeout, stream.read_to_end(&mut received)).await;
    }
    let (from, mut offset) = (hello.from, 0);
    for _ in 0..MAX_MESSAGES_PER_CALL {
        let Ok(Some((message, bytes))) = frame::take(&received[offset..], version) else { break };
        events.send(PeerEvent::Unlisted { from, message: Some(message) }, bytes).await;
        offset += bytes;
    }
    if offset == 0 && refusal == Refusal::UnknownSender {
        events.send(PeerEvent::Unlisted { from, message: None }, 0).await;
    }
}
