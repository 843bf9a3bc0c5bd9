//! A fast replacement for Apache ZooKeeper: a member, and the commands that go with it.
//!
//! | Part | Modules |
//! |---|---|
//! | Entry | [`cli`] |
//! | Starting a member | [`serve`], [`settings`], [`credentials`], [`data_dir`], [`logging`] |
//! | Running it | [`runtime`] for clients and the disk, [`peer`], [`inspect`] |
//! | Commands that are clients | [`shell`], [`status`], [`top`], [`mod@bench`], through [`target`] |
//! | Commands that move data | [`migrate`], [`backup`] |
//! | Sockets | [`listen`], [`tls`] |

pub mod backup;
pub mod bench;
pub mod cli;
pub mod credentials;
pub mod data_dir;
pub mod inspect;
pub mod listen;
pub mod logging;
pub mod migrate;
pub mod peer;
pub mod runtime;
pub mod serve;
pub mod settings;
pub mod shell;
pub mod status;
pub mod target;
pub mod tls;
pub mod top;
