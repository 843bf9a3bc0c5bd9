//! The watches that a session holds. A server keeps them only for one connection, so the client
//! has to bring them to the next.

use std::collections::BTreeSet;

use zabra_wire::{
    AddWatchMode, ErrorCode, EventType, Request, SetWatches, StrList, WatchEvent, WatcherType,
};

/// Keeps each `setWatches` well under the servers' limit on a request.
const BATCH_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Data,
    Exist,
    Child,
    Persistent,
    Recursive,
}

#[derive(Default)]
pub struct Watches(BTreeSet<(Kind, String)>);

impl Watches {
    /// Notes what the server did to the watches when it answered `request`.
    pub fn answered(&mut self, request: &Request<'_>, error: Option<ErrorCode>) {
        let (kind, path) = match (*request, error) {
            (Request::Exists { path, watch: true }, Some(ErrorCode::NoNode)) => (Kind::Exist, path),
            (_, Some(_)) => return,
            (Request::Exists { path, watch: true } | Request::GetData { path, watch: true }, _) => {
                (Kind::Data, path)
            }
            (Request::GetChildren { path, watch: true }, _)
            | (Request::GetChildren2 { path, watch: true }, _) => (Kind::Child, path),
            (Request::AddWatch { path, mode: AddWatchMode::Persistent }, _) => {
                (Kind::Persistent, path)
            }
            (Request::AddWatch { path, .. }, _) => (Kind::Recursive, path),
            (Request::RemoveWatches { path, kind }, _) => return self.remove(path, named_by(kind)),
            _ => return,
        };
        self.0.insert((kind, path.to_owned()));
    }

    pub fn fired(&mut self, event: &WatchEvent<'_>) {
        let spent: &[Kind] = match event.kind {
            EventType::Created | EventType::DataChanged => &[Kind::Data, Kind::Exist],
            EventType::Deleted => &[Kind::Data, Kind::Exist, Kind::Child],
            EventType::ChildrenChanged => &[Kind::Child],
        };
        self.remove(event.path, spent);
    }

    /// Passes `send` the requests that set every watch again.
    pub fn restore(&self, relative_zxid: i64, mut send: impl FnMut(&Request<'_>)) {
        let mut watches = self.0.iter().peekable();
        let mut buffer = Vec::new();
        while let Some(&&(kind, _)) = watches.peek() {
            let mut bytes = 0;
            let batch = std::iter::from_fn(|| {
                let (_, path) =
                    watches.next_if(|(next, _)| *next == kind && bytes < BATCH_BYTES)?;
                bytes += path.len();
                Some(path.as_str())
            });
            let mut request = SetWatches { relative_zxid, ..SetWatches::default() };
            *match kind {
                Kind::Data => &mut request.data,
                Kind::Exist => &mut request.exist,
                Kind::Child => &mut request.child,
                Kind::Persistent => &mut request.persistent,
                Kind::Recursive => &mut request.recursive,
            } = StrList::build(&mut buffer, batch);
            send(&Request::SetWatches(request));
        }
    }

    fn remove(&mut self, path: &str, kinds: &[Kind]) {
        for &kind in kinds {
            self.0.remove(&(kind, path.to_owned()));
        }
    }
}

fn named_by(kind: WatcherType) -> &'static [Kind] {
    match kind {
        WatcherType::Children => &[Kind::Child],
        WatcherType::Data => &[Kind::Data, Kind::Exist],
        WatcherType::Persistent => &[Kind::Persistent],
        WatcherType::PersistentRecursive => &[Kind::Recursive],
        WatcherType::Any => {
            &[Kind::Data, Kind::Exist, Kind::Child, Kind::Persistent, Kind::Recursive]
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unspent_watches_are_restored_and_in_requests_that_fit() {
        let mut watches = Watches::default();
        let paths: Vec<_> = (0..20_000).map(|n| format!("/{n:0100}")).collect();
        for path in &paths {
            watches.answered(&Request::Exists { path, watch: true }, Some(ErrorCode::NoNode));
            watches.answered(&Request::GetData { path, watch: true }, Some(ErrorCode::NoNode));
        }
        watches.fired(&WatchEvent { kind: EventType::Created, path: &paths[0] });

        let mut restored = Vec::new();
        watches.restore(7, |request| {
            let Request::SetWatches(batch) = request else { panic!("{request:?}") };
            assert!(batch.data.is_empty());
            assert!(batch.exist.as_bytes().len() < 2 * BATCH_BYTES);
            restored.extend(batch.exist.iter().map(str::to_owned));
        });
        assert_eq!(restored, paths[1..]);
    }
}
