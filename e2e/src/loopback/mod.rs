//! Ensembles of real processes on 127.0.0.1, ours or Apache's.

mod admin;
mod ensemble;
mod files;
mod identity;
mod member;
mod ports;
mod server;
mod syncs;
mod wait;

pub use admin::PeerCertificate;
pub use ensemble::{Ensemble, Spec};
pub use files::{DirectoryContents, copy_directory};
pub use identity::Identity;
pub use member::{Member, Status};
pub use rustix::process::Signal;
pub use server::{Server, apache_classpath, get_released_binary, tools_dir, zabra_binary};
pub use syncs::{SyncFault, faulty_fsync};
pub use wait::{PATIENCE, eventually, within};
