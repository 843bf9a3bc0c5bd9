//! Exit codes that a script can act on.

use std::io;
use std::process::ExitCode;

use zabra_client::ConnectError;
use zabra_wire::ErrorCode;

/// Most follow from an error's cause, but one can also be raised as it is. Code 2 is clap's, for
/// a mistake in the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exit {
    #[error("the command failed")]
    Failed = 1,
    #[error("the node does not exist")]
    NotFound = 3,
    #[error("the node is not as expected")]
    Conflict = 4,
    #[error("permission denied")]
    Denied = 5,
    #[error("no server in a quorum could be reached")]
    Unavailable = 6,
    #[error("not every member was seen to serve")]
    Degraded = 7,
}

impl Exit {
    /// Prints `error`, unless it only means that the reader of a pipe has seen enough.
    pub fn report(error: &anyhow::Error) -> ExitCode {
        if error.downcast_ref().is_some_and(ClosedOutput::is_broken_pipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("zabra: {}", super::text::block(format!("{error:#}").trim_end().as_bytes()));
        ExitCode::from(error.chain().find_map(Self::of).unwrap_or(Self::Failed) as u8)
    }

    fn of(cause: &(dyn std::error::Error + 'static)) -> Option<Self> {
        use ErrorCode::*;
        if let Some(ConnectError::Unreachable { .. }) = cause.downcast_ref() {
            return Some(Self::Unavailable);
        }
        match cause.downcast_ref() {
            Some(NoNode) => Some(Self::NotFound),
            Some(NodeExists | NotEmpty | BadVersion | ReconfigInProgress) => Some(Self::Conflict),
            Some(NoAuth | AuthFailed | SessionClosedRequireAuth) => Some(Self::Denied),
            Some(ConnectionLoss | SessionExpired | NotReadOnly | Throttled) => {
                Some(Self::Unavailable)
            }
            _ => cause.downcast_ref().copied(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write the output")]
pub struct ClosedOutput(#[from] io::Error);

impl ClosedOutput {
    fn is_broken_pipe(&self) -> bool {
        self.0.kind() == io::ErrorKind::BrokenPipe
    }
}
