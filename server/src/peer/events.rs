//! The queue from the readers of all peers to the core, bounded in bytes.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use zabra_zab::MemberId;

/// A larger message is let through alone.
const QUEUE_BYTES: usize = 8 << 20;

#[derive(Debug, PartialEq, Eq)]
pub enum PeerEvent<M> {
    Message {
        from: MemberId,
        message: M,
    },
    /// The connection on which `peer` was sending has ended, and no newer one has replaced it.
    Closed {
        peer: MemberId,
    },
    /// A caller that the address book does not list has addressed this member by its id. `from` is
    /// not verified. `message` is `None` if the caller sent none, as in version 1.
    Unlisted {
        from: MemberId,
        message: Option<M>,
    },
}

type Queued<M> = (PeerEvent<M>, OwnedSemaphorePermit);

pub struct PeerEvents<M>(mpsc::UnboundedReceiver<Queued<M>>);

pub struct EventSender<M> {
    queue: mpsc::UnboundedSender<Queued<M>>,
    room: Arc<Semaphore>,
}

pub fn channel<M>() -> (Arc<EventSender<M>>, PeerEvents<M>) {
    let (queue, events) = mpsc::unbounded_channel();
    (
        Arc::new(EventSender { queue, room: Arc::new(Semaphore::new(QUEUE_BYTES)) }),
        PeerEvents(events),
    )
}

impl<M> PeerEvents<M> {
    /// Cancel-safe. Gives `None` at once if the member has no peer port.
    pub async fn recv(&mut self) -> Option<PeerEvent<M>> {
        self.0.recv().await.map(|(event, _)| event)
    }

    pub fn try_recv(&mut self) -> Option<PeerEvent<M>> {
        self.0.try_recv().ok().map(|(event, _)| event)
    }
}

impl<M> EventSender<M> {
    /// Waits for room. `bytes` is what the event holds beyond its own size.
    pub async fn send(&self, event: PeerEvent<M>, bytes: usize) {
        let weight = (size_of::<Queued<M>>() + bytes).min(QUEUE_BYTES) as u32;
        if let Ok(permit) = self.room.clone().acquire_many_owned(weight).await {
            // With nobody listening, the member is shutting down.
            let _ = self.queue.send((event, permit));
        }
    }
}
