//! What the tests on kind say to their client inside the cluster.
//!
//! The client reads a [`Command`] from each line of its input and answers with one line, a JSON
//! `Result` whose error is text. It ends with its input, and so never outlives a test.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Command {
    /// Starts to create children of this node, and to hold an ephemeral node in a second session.
    Start(Target, String),
    /// Answers with the [`Report`] so far.
    Report,
    /// Stops writing, and answers with the last [`Report`].
    Stop,
    Create(Target, String, String),
    /// Answers with the data as text. Like the next, it syncs first.
    Get(Target, String),
    Children(Target, String),
    /// Answers with the reply to this four-letter word.
    Word(Target, String),
}

/// Where to connect, and as whom.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Target {
    pub connect_string: String,
    /// With these certificates in PEM, connect over TLS and trust them alone.
    pub authorities: Option<String>,
    /// A client certificate and its key, in PEM.
    pub identity: Option<String>,
    /// `user:password`, for the digest scheme.
    pub login: Option<String>,
}

impl Target {
    pub fn new(connect_string: impl Into<String>) -> Self {
        Self { connect_string: connect_string.into(), ..Self::default() }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Report {
    /// The names of the children whose creation was acknowledged.
    pub acknowledged: Vec<u64>,
    /// The errors other than a lost connection or session, which no fault excuses.
    pub errors: Vec<String>,
    /// The slowest write on a connection that stayed open.
    pub longest_wait: Duration,
    /// The longest time between two acknowledgements, reconnecting included.
    pub longest_gap: Duration,
    /// How often the writer lost its connection.
    pub disconnections: u32,
    /// How often the writer lost its session, and opened another.
    pub expiries: u32,
    /// Whether the ephemeral node was seen to go, or its session to expire.
    pub ephemeral_lost: bool,
}

/// The ephemeral node that goes with the writes under `parent`.
pub fn ephemeral_path(parent: &str) -> String {
    format!("{parent}-holder")
}
