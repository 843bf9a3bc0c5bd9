//! How to open a session.

use std::time::Duration;

use crate::driver::Driver;
use crate::{
    Client, ConnectString, ConnectStringError, ConnectionError, Events, Host, Session, Tls,
};

#[derive(Clone)]
pub struct Options {
    /// The session to resume, or a [`Session::new`] with the timeout to ask for.
    pub session: Session,
    /// How long connecting, or a call made while disconnected, waits for a server.
    pub patience: Duration,
    pub tls: Option<Tls>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    ConnectString(#[from] ConnectStringError),
    #[error("the session has expired")]
    Expired,
    #[error("cannot connect to {host}: {cause}")]
    Unreachable { host: Host, cause: ConnectionError },
}

impl Default for Options {
    fn default() -> Self {
        Self {
            session: Session::new(Duration::from_secs(30)),
            patience: Duration::from_secs(10),
            tls: None,
        }
    }
}

impl Options {
    /// Tries the hosts in the order given, and returns once one has granted the session.
    pub async fn connect(self, connect_string: &str) -> Result<(Client, Events), ConnectError> {
        self.connect_to(connect_string.parse()?).await
    }

    pub async fn connect_to(
        self,
        servers: ConnectString,
    ) -> Result<(Client, Events), ConnectError> {
        Driver::start(servers, self).await
    }
}
