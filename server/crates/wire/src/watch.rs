//! Watches and their events.

use crate::{Decode, DecodeError, Encode, Put, Reader};

/// The only session state that a server ever reports in an event.
const SYNC_CONNECTED: i32 = 3;

coded_enum! {
    #[derive(PartialOrd, Ord)]
    EventType {
        Created = 1,
        Deleted = 2,
        DataChanged = 3,
        ChildrenChanged = 4,
    }
}

coded_enum! {
    /// The kind of watch that `addWatch` sets.
    AddWatchMode {
        Persistent = 0,
        PersistentRecursive = 1,
    }
}

coded_enum! {
    /// The watches that `checkWatches` and `removeWatches` mean.
    WatcherType {
        Children = 1,
        Data = 2,
        Any = 3,
        Persistent = 4,
        PersistentRecursive = 5,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WatchEvent<'a> {
    pub kind: EventType,
    pub path: &'a str,
}

impl<'a> Decode<'a> for WatchEvent<'a> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let kind = reader.read()?;
        match reader.i32()? {
            SYNC_CONNECTED => Ok(Self { kind, path: reader.str()? }),
            state => Err(DecodeError::UnknownCode(state)),
        }
    }
}

impl Encode for WatchEvent<'_> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i32(self.kind.code());
        out.put_i32(SYNC_CONNECTED);
        out.put_str(self.path);
    }
}
