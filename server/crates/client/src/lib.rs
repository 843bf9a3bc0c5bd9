//! A pipelined ZooKeeper client.
//!
//! [`Client`] keeps a session alive across servers. Each call is sent when it is made, not when
//! it is awaited, so calls take effect in program order and any number can be in flight.
//! [`Connection`] is the layer below: one socket, and frames exactly as given.
//!
//! ```no_run
//! use zabra_client::{Options, wire::CreateMode};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let (client, mut events) = Options::default().connect("zk1:2181,zk2:2181/app").await?;
//! client.create("/config", b"one", CreateMode::Persistent).await?;
//! let (data, stat) = client.watch_data("/config").await?;
//! client.set_data("/config", b"two", stat.version).await?;
//! println!("{data:?}, then {:?}", events.recv().await);
//! client.close().await?;
//! # Ok(())
//! # }
//! ```

mod call;
mod client;
mod connect_string;
mod connection;
mod driver;
mod options;
mod watches;

pub use call::{Call, MultiError, Outcome, Response};
pub use client::Client;
pub use connect_string::{ConnectString, ConnectStringError, Host};
pub use connection::{Connection, ConnectionError, Packet, Session, Tls, four_letter_word};
pub use driver::{Event, Events};
pub use options::{ConnectError, Options};
pub use zabra_wire as wire;
