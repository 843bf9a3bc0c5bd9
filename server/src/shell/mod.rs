//! `zabra shell`, and its verbs as commands of their own. Both take `zkCli.sh`'s flags.

pub mod acl;
mod complete;
mod exit;
mod interactive;
mod one_shot;
mod output;
pub mod subtree;
pub mod text;
mod verbs;
pub mod words;

pub use exit::Exit;
pub use interactive::Shell;
pub use one_shot::OneShot;
pub use output::{Output, stat_fields};
pub use words::program_arguments;

/// Sessions live on a thread of their own, so that they outlast any wait for the user or a pipe.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
}
