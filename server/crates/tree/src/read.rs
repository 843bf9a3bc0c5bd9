//! Answers to the requests that change nothing.

use zabra_auth::Caller;
use zabra_wire::{ErrorCode, Ops, Put, Reply, Request, Stat, multi, perms};

use crate::Tree;
use crate::storage::{NodeId, NodeRef};

/// A short multiRead can name a large node many times. One whose reply passes this is refused.
pub const MULTI_READ_BYTES_MAX: usize = 64 << 20;

/// The fixed fields of one item of a multiRead.
const ITEM_BYTES_MAX: usize = 16 + Stat::LEN;

/// Visiting a node takes about as long as copying this much.
const VISIT_BYTES: usize = 32;

impl Tree {
    /// Appends the body of the reply, or nothing if there is an error. Watches are the caller's.
    ///
    /// Adds to `effort_bytes` the work that neither the request's length nor the reply's shows,
    /// as the bytes that could have been copied in the time.
    pub fn read(
        &self,
        session: i64,
        caller: &Caller,
        request: &Request<'_>,
        out: &mut Vec<u8>,
        effort_bytes: &mut usize,
    ) -> Result<(), ErrorCode> {
        let readable = |path| self.open(caller, path, perms::READ);
        match *request {
            Request::GetData { path, .. } => {
                let node = readable(path)?;
                out.put(&Reply::Data(node.data(), node.stat()));
            }
            Request::Exists { path, .. } => match readable(path) {
                Err(_) if path.contains('\0') => return Err(ErrorCode::BadArguments),
                node => out.put(&node?.stat()),
            },
            Request::GetChildren { path, .. } => readable(path)?.write_listing(out),
            Request::GetChildren2 { path, .. } => {
                let node = readable(path)?;
                node.write_listing(out);
                out.put(&node.stat());
            }
            Request::GetAcl { path } => {
                let node = self.open(caller, path, perms::READ | perms::ADMIN)?;
                let acl = self.users.visible_acl(caller, path, self.acls.get(node.acl()));
                out.put_list(acl.iter().map(|entry| entry.borrowed()));
                out.put(&node.stat());
            }
            Request::GetAllChildrenNumber { path } => {
                let node = readable(path)?;
                let count = if node.id == NodeId::ROOT {
                    self.node_count()
                } else {
                    node.subtree().inspect(|_| *effort_bytes += VISIT_BYTES).count()
                };
                out.put_i32((count - 1) as i32);
            }
            Request::GetEphemerals { prefix } => {
                let prefix = if matches!(prefix.trim(), "" | "/") { "" } else { prefix };
                let paths = self.ephemerals(session).inspect(|path| {
                    *effort_bytes += path.len() + path.matches('/').count() * VISIT_BYTES;
                });
                out.put_list(paths.filter(|path| path.starts_with(prefix)));
            }
            Request::MultiRead(ops) => self.read_each(session, caller, ops, out, effort_bytes)?,
            _ => return Err(ErrorCode::Unimplemented),
        }
        Ok(())
    }

    /// The length of the reply to a read of a node or of its children, apart from its fixed fields.
    pub fn reply_bytes(&self, request: &Request<'_>) -> usize {
        let of =
            |path, bytes: &dyn Fn(NodeRef<'_>) -> usize| self.nodes.find(path).map_or(0, bytes);
        match *request {
            Request::GetData { path, .. } => of(path, &|node| node.data_len()),
            Request::GetChildren { path, .. } | Request::GetChildren2 { path, .. } => {
                of(path, &|node| node.listing_len())
            }
            Request::GetAcl { path } => of(path, &|node| self.acls.bytes_of(node.acl())),
            Request::MultiRead(ops) => {
                let items = ops.iter().map(|op| self.reply_bytes(&op.into()) + ITEM_BYTES_MAX);
                items.sum::<usize>().min(MULTI_READ_BYTES_MAX)
            }
            _ => 0,
        }
    }

    fn read_each(
        &self,
        session: i64,
        caller: &Caller,
        ops: Ops<'_>,
        out: &mut Vec<u8>,
        effort_bytes: &mut usize,
    ) -> Result<(), ErrorCode> {
        let start = out.len();
        for op in ops.iter() {
            let item_start = out.len();
            multi::put_success(out, op.opcode());
            if let Err(error) = self.read(session, caller, &op.into(), out, effort_bytes) {
                out.truncate(item_start);
                multi::put_failure(out, Some(error));
            }
            if out.len() - start > MULTI_READ_BYTES_MAX {
                *effort_bytes += out.len() - start;
                out.truncate(start);
                return Err(ErrorCode::BadArguments);
            }
        }
        multi::put_end(out);
        Ok(())
    }

    #[inline]
    fn open(&self, caller: &Caller, path: &str, needed: i32) -> Result<NodeRef<'_>, ErrorCode> {
        match self.nodes.find(path) {
            Some(node) if self.users.permits(caller, path, self.acls.get(node.acl()), needed) => {
                Ok(node)
            }
            None if self.users.reaches(caller, path, needed) => Err(ErrorCode::NoNode),
            _ => Err(ErrorCode::NoAuth),
        }
    }
}
