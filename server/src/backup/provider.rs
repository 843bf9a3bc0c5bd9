//! The member's side of a backup: a [`BackupReply`] as one line of JSON, then the snapshot.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use zabra_admin::{BackupReply, Refusal, State, TlsStatus};
use zabra_replica::{Core, Snapshot};
use zabra_tree::redact_chunk;
use zabra_zab::Checkpoint;

use crate::runtime::Handle;

/// Where a super-user asks, on the HTTP port, to upgrade the connection to [`HTTP_UPGRADE`].
pub const HTTP_PATH: &str = "/backup";
pub const HTTP_UPGRADE: &str = "zabra-backup/1";

/// A frozen tree costs memory as the live one changes, so a reader that stalls is cut off.
const STALL_MAX: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Provider {
    member: Handle,
    /// One backup at a time, for the same reason.
    turn: Arc<Semaphore>,
}

impl Provider {
    pub fn new(member: Handle) -> Self {
        Self { member, turn: Arc::new(Semaphore::new(1)) }
    }

    /// Serves a caller who has proved to be an administrator. The core only freezes the tree:
    /// encoding, encrypting and writing it happen on another thread.
    pub async fn serve(self, stream: impl AsyncWrite + Send + Unpin + 'static) {
        let turn = self.turn.try_acquire_owned();
        let snapshot = match turn {
            Ok(_) => self.member.with_core(freeze).await,
            Err(_) => Err(Refusal::Invalid("another backup is being taken".to_owned())),
        };
        let sink = Blocking { stream, runtime: tokio::runtime::Handle::current() };
        tokio::task::spawn_blocking(move || {
            if let Err(error) = send(sink, snapshot) {
                tracing::warn!("a backup was cut short: {error}");
            }
            drop(turn);
        });
    }
}

/// Any other member may lack writes that have been acknowledged.
fn freeze(core: &mut Core) -> Result<Snapshot, Refusal> {
    let leads = core.status(TlsStatus::default()).state == State::Leading;
    leads.then(|| core.snapshot()).ok_or(Refusal::NotLeader)
}

fn send(mut sink: impl Write, snapshot: Result<Snapshot, Refusal>) -> io::Result<()> {
    let reply: BackupReply = snapshot.as_ref().map(drop).map_err(Refusal::clone);
    sink.write_all((serde_json::to_string(&reply)? + "\n").as_bytes())?;
    let Ok(Snapshot { checkpoint: Checkpoint { zxid, .. }, tree }) = snapshot else {
        return sink.flush();
    };
    let redact = |chunk: Vec<u8>| redact_chunk(&chunk).expect("the tree decodes its own chunks");
    let checkpoint = Checkpoint { zxid, membership: None };
    zabra_store::write_snapshot(sink, &checkpoint, tree.chunks().map(redact))?;
    tracing::info!(%zxid, nodes = tree.node_count(), "sent a backup");
    Ok(())
}

struct Blocking<S> {
    stream: S,
    runtime: tokio::runtime::Handle,
}

impl<S: AsyncWrite + Unpin> Write for Blocking<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.runtime.block_on(timeout(STALL_MAX, self.stream.write(bytes)))?
    }

    fn flush(&mut self) -> io::Result<()> {
        self.runtime.block_on(timeout(STALL_MAX, self.stream.flush()))?
    }
}
