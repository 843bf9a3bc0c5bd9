//! Taking a request out of its frame.

use zabra_tree::{Prefetch, Tree};
use zabra_wire::{ErrorCode, OpCode, Reader, Request, RequestHeader, frame};

/// The xid, and the request or the error that answers it. `None` if there is no header.
#[inline]
pub(crate) fn parse(payload: &[u8]) -> Option<(i32, Result<Request<'_>, ErrorCode>)> {
    let mut reader = Reader::new(payload);
    let header: RequestHeader = reader.read().ok()?;
    let request = match header.opcode() {
        None | Some(OpCode::Check) => Err(ErrorCode::Unimplemented),
        Some(opcode) => Request::decode(opcode, reader.rest()).map_err(ErrorCode::from),
    };
    Some((header.xid, request))
}

/// Removes the first frame, if it is whole, and returns its payload.
#[inline]
pub(crate) fn take_frame<'a>(frames: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (payload, rest) = frame::split(frames, usize::MAX).ok()??;
    *frames = rest;
    Some(payload)
}

/// Keeps the nodes that the next few requests name in the processor's cache.
pub(crate) struct Lookahead {
    /// Whether to look at writes, or else at reads.
    writes: bool,
    /// How much of the input lay beyond the last batch.
    unseen_bytes: usize,
}

impl Lookahead {
    pub fn for_reads() -> Self {
        Self { writes: false, unseen_bytes: usize::MAX }
    }

    pub fn for_writes() -> Self {
        Self { writes: true, unseen_bytes: usize::MAX }
    }

    /// Call this before each request, with the frames that are left.
    #[inline]
    pub fn advance(&mut self, tree: &Tree, frames: &[u8]) {
        if frames.len() <= self.unseen_bytes && !frames.is_empty() {
            self.unseen_bytes = self.prefetch(tree, frames).len();
        }
    }

    fn prefetch<'a>(&self, tree: &Tree, mut frames: &'a [u8]) -> &'a [u8] {
        let mut batch = Prefetch::default();
        while !batch.is_full()
            && let Some(payload) = take_frame(&mut frames)
        {
            let mut body = Reader::new(payload);
            let opcode = body.read().ok().and_then(RequestHeader::opcode);
            match opcode.filter(|opcode| opcode.is_write() == self.writes) {
                Some(opcode @ (OpCode::Multi | OpCode::MultiRead)) => {
                    if let Ok(Request::Multi(ops) | Request::MultiRead(ops)) =
                        Request::decode(opcode, body.rest())
                    {
                        ops.iter().for_each(|op| batch.push(op.path().as_bytes()));
                    }
                }
                // Nearly every body starts with a path, and a wrong guess does no harm.
                Some(_) => batch.push(body.bytes().unwrap_or_default()),
                None => {}
            }
        }
        batch.run(tree);
        frames
    }
}
