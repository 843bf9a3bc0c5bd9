//! A call in flight, and what it returns.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::sync::oneshot;
use zabra_wire::{ErrorCode, OpCode, OpResult, Reply, Stat};

use crate::Client;
use crate::connect_string::Chroot;

pub(crate) type Answer = Result<Response, ErrorCode>;

/// A request that has been sent. Dropping this does not take the request back.
///
/// [`ErrorCode::ConnectionLoss`] means that it may or may not have taken effect.
#[must_use = "the request is sent anyway, but its failure would go unnoticed"]
pub struct Call<T, E = ErrorCode> {
    pub(crate) answer: oneshot::Receiver<Answer>,
    /// Keeps the connection open until the answer has come.
    pub(crate) client: Client,
    pub(crate) convert: fn(Answer, &Chroot) -> Result<T, E>,
}

impl<T, E> Future for Call<T, E> {
    type Output = Result<T, E>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // The driver ends only with its session.
        let answer = ready!(Pin::new(&mut self.answer).poll(cx));
        Poll::Ready((self.convert)(
            answer.unwrap_or(Err(ErrorCode::SessionExpired)),
            &self.client.chroot,
        ))
    }
}

/// A successful reply, not yet decoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    pub opcode: OpCode,
    pub zxid: i64,
    pub body: Vec<u8>,
}

impl Response {
    pub fn reply(&self) -> Result<Reply<'_>, ErrorCode> {
        Ok(Reply::decode(self.opcode, &self.body)?)
    }
}

/// What one item of a `multi` or `multiRead` returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// For a delete or a check.
    Done,
    Created(String),
    Changed(Stat),
    Data(Vec<u8>, Stat),
    Children(Vec<String>),
}

impl Outcome {
    pub(crate) fn of(result: OpResult<'_>, chroot: &Chroot) -> Result<Self, Option<ErrorCode>> {
        Ok(match result?.1 {
            Reply::Empty => Self::Done,
            Reply::Path(path) | Reply::Created(path, _) => Self::Created(chroot.to_client(path)),
            Reply::Stat(stat) => Self::Changed(stat),
            Reply::Data(data, stat) => Self::Data(data.unwrap_or_default().to_vec(), stat),
            Reply::Names(names) => Self::Children(names.iter().map(str::to_owned).collect()),
            _ => return Err(Some(ErrorCode::Marshalling)),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MultiError {
    #[error("item {index} failed, so none took effect: {error}")]
    Aborted { index: usize, error: ErrorCode },
    #[error(transparent)]
    Failed(#[from] ErrorCode),
}
