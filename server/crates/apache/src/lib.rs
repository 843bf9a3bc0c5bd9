//! Reads the data directories of Apache ZooKeeper 3.4 to 3.9, and writes snapshots for them.
//!
//! Both kinds of file are in the wire encoding, under `version-2/`.
//!
//! ```text
//! snapshot.ZXID = "ZKSN" 2:i32 dbid:i64 sessions acls node* "/" adler32:i64 "/"
//! log.ZXID      = "ZKLG" 2:i32 dbid:i64 (adler32:i64 length:i32 transaction 'B')* zeros
//! ```
//!
//! A snapshot is *fuzzy*: it holds every change up to the zxid in its name, and some later ones.
//! Only replaying the log over it gives a state that the tree ever had.

mod acl;
mod codec;
mod digest;
mod directory;
mod error;
mod input;
mod log;
mod owner;
mod replay;
mod session;
mod snapshot;
mod txn;

pub use digest::{DigestCheck, tree_digest};
pub use directory::{Directory, Loaded, Progress, VERSION_DIR, is_data_file};
pub use error::{Damage, Error};
pub use snapshot::{snapshot_name, write_snapshot};
