//! ZooKeeper's client protocol, in both directions.
//!
//! Decoding borrows from the input and encoding appends to a `Vec<u8>`, so neither allocates.
//! No input can cause a panic, and no length in the input is trusted.
//!
//! ```
//! use zabra_wire::{Reader, Request, RequestHeader, frame};
//!
//! let sent = Request::GetData { path: "/config", watch: true };
//! let mut bytes = Vec::new();
//! frame::put_request(&mut bytes, 7, &sent);
//!
//! let (payload, _rest) = frame::split(&bytes, frame::DEFAULT_LIMIT)?.expect("a whole frame");
//! let mut reader = Reader::new(payload);
//! let header: RequestHeader = reader.read()?;
//! let opcode = header.opcode().expect("a known opcode");
//! assert_eq!(Request::decode(opcode, reader.rest())?, sent);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[macro_use]
mod code;

mod acl;
mod connect;
mod error;
pub mod frame;
mod header;
mod jute;
mod list;
pub mod multi;
mod node;
pub mod path;
pub mod quota;
pub mod reply;
mod request;
mod watch;

pub use acl::{Acl, AclList, AclRef, Id, perms};
pub use connect::{ConnectRequest, ConnectResponse, PASSWORD_LEN};
pub use error::ErrorCode;
pub use header::{OpCode, ReplyHeader, RequestHeader, xid};
pub use jute::{Decode, DecodeError, Encode, Put, Reader};
pub use list::{List, ListIter, StrList};
pub use multi::{Op, OpResult, OpResults, Ops};
pub use node::{ANY_VERSION, CreateMode, Stat};
pub use reply::{ClientInfo, Reply};
pub use request::{Create, Reconfig, Request, Secret, SetWatches};
pub use watch::{AddWatchMode, EventType, WatchEvent, WatcherType};
