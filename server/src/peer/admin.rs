//! The administrative channel, which [`zabra_admin`] describes.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};
use zabra_admin::{MAX_LINE_BYTES, Refusal, Reply, Request};

use super::Io;

/// A request, and where its reply goes.
pub type AdminCall = (Request, oneshot::Sender<Reply>);

pub async fn serve(stream: impl Io, calls: mpsc::Sender<AdminCall>) {
    if let Err(error) = converse(BufReader::new(stream), calls).await {
        tracing::debug!("an administrator's connection ended: {error}");
    }
}

async fn converse(
    mut stream: BufReader<impl Io>,
    calls: mpsc::Sender<AdminCall>,
) -> io::Result<()> {
    loop {
        let mut line = Vec::new();
        (&mut stream).take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line).await?;
        let is_whole = line.ends_with(b"\n");
        let reply = match serde_json::from_slice(&line) {
            _ if !is_whole && line.len() < MAX_LINE_BYTES => return Ok(()),
            _ if !is_whole => {
                Err(Refusal::Invalid(format!("a request is over {MAX_LINE_BYTES} bytes")))
            }
            Ok(request) => {
                let (reply_to, reply) = oneshot::channel();
                calls.send((request, reply_to)).await.map_err(io::Error::other)?;
                reply.await.map_err(io::Error::other)?
            }
            Err(error) => Err(Refusal::Invalid(format!("not a request: {error}"))),
        };
        let mut text = serde_json::to_vec(&reply)?;
        text.push(b'\n');
        stream.write_all(&text).await?;
        stream.flush().await?;
        if !is_whole {
            return Ok(());
        }
    }
}
