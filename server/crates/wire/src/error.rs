//! The errors that a reply can carry.

use crate::DecodeError;

coded_enum! {
    #[derive(thiserror::Error)]
    ErrorCode {
        #[error("the server failed, or has reached its memory limit")]
        System = -1,
        #[error("not tried, because an earlier operation failed")]
        RuntimeInconsistency = -2,
        #[error("the data is inconsistent")]
        DataInconsistency = -3,
        #[error("the connection was lost")]
        ConnectionLoss = -4,
        #[error("the request is malformed")]
        Marshalling = -5,
        #[error("the server does not offer this operation")]
        Unimplemented = -6,
        #[error("the operation timed out")]
        OperationTimeout = -7,
        #[error("an argument is invalid")]
        BadArguments = -8,
        #[error("the session is unknown")]
        UnknownSession = -12,
        #[error("the new membership would have no quorum")]
        NewConfigNoQuorum = -13,
        #[error("another reconfiguration is in progress")]
        ReconfigInProgress = -14,
        #[error("the API was misused")]
        Api = -100,
        #[error("the node does not exist")]
        NoNode = -101,
        #[error("permission denied")]
        NoAuth = -102,
        #[error("the version does not match")]
        BadVersion = -103,
        #[error("an ephemeral node cannot have children")]
        NoChildrenForEphemerals = -108,
        #[error("the node already exists")]
        NodeExists = -110,
        #[error("the node has children")]
        NotEmpty = -111,
        #[error("the session has expired")]
        SessionExpired = -112,
        #[error("the callback is invalid")]
        InvalidCallback = -113,
        #[error("the ACL is invalid")]
        InvalidAcl = -114,
        #[error("authentication failed")]
        AuthFailed = -115,
        #[error("the session has moved to another server")]
        SessionMoved = -118,
        #[error("the server is read-only")]
        NotReadOnly = -119,
        #[error("a local session cannot own an ephemeral node")]
        EphemeralOnLocalSession = -120,
        #[error("there is no such watch")]
        NoWatcher = -121,
        #[error("the request timed out")]
        RequestTimeout = -122,
        #[error("reconfiguration is disabled")]
        ReconfigDisabled = -123,
        #[error("the server requires authentication")]
        SessionClosedRequireAuth = -124,
        #[error("a quota would be exceeded")]
        QuotaExceeded = -125,
        #[error("the server is overloaded")]
        Throttled = -127,
    }
}

impl ErrorCode {
    /// Reads an error field, in which zero means success.
    #[inline]
    pub fn from_wire(code: i32) -> Result<Option<Self>, DecodeError> {
        match code {
            0 => Ok(None),
            _ => Self::from_code(code).map(Some).ok_or(DecodeError::UnknownCode(code)),
        }
    }

    #[inline]
    pub fn to_wire(error: Option<Self>) -> i32 {
        error.map_or(0, Self::code)
    }
}
