//! The data tree: znodes, sessions and quotas, with the semantics of Apache ZooKeeper 3.9.
//!
//! A write has two halves. The leader *prepares* it against the [`Tree`] and the [`Pending`]
//! changes ahead of it, which gives a transaction that cannot fail. Once that is committed, every
//! member *applies* it. Reads see the tree alone.
//!
//! ```
//! use zabra_auth::Caller;
//! use zabra_tree::{Context, Pending, Rules, Tree};
//! use zabra_wire::{Create, CreateMode, Request};
//! use zabra_zab::Zxid;
//!
//! let (mut tree, mut pending) = (Tree::new(7), Pending::default());
//! let caller = Caller::anonymous([127, 0, 0, 1].into());
//! let context = Context { zxid: Zxid::new(1, 1), time_ms: 0, session: 1, caller: &caller };
//! let request = Request::Create(Create::new("/job-", b"", CreateMode::PersistentSequential));
//!
//! let mut txn = Vec::new();
//! pending.prepare(&tree, &Rules::default(), &context, &request, &mut txn);
//! tree.apply(context.zxid, context.time_ms, &mut &txn[..], None, |_| {})??;
//! pending.retire(context.zxid);
//!
//! assert!(tree.stat("/job-0000000000").is_some());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod acls;
mod apply;
mod builder;
mod loader;
mod meta;
mod prefetch;
mod prepare;
mod quota;
mod read;
mod snapshot;
mod storage;
mod tree;
mod txn;

pub use acls::SharedAcl;
pub use apply::Change;
pub use builder::Builder;
pub use loader::{LoadError, Loader};
pub use meta::{Lifetime, Meta};
pub use prefetch::Prefetch;
pub use prepare::{Context, Internal, Limit, Pending};
pub use read::MULTI_READ_BYTES_MAX;
pub use snapshot::{Chunks, Frozen, StoredNode, redact_chunk};
pub use tree::{Rules, Session, Tree};
pub use txn::DecodeError;
