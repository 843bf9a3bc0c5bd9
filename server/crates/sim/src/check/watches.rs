//! Invariant 4: an event arrives before any reply that shows its change, and is never dropped.

use std::collections::BTreeMap;

use zabra_wire::{EventType, WatchEvent};
use zabra_zab::Zxid;

use super::model::{Change, Model};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Data,
    /// Set on a node that was absent.
    Exist,
    Children,
}

impl Kind {
    fn fires_on(self, event: EventType) -> bool {
        event == EventType::Deleted
            || (self == Self::Children) == (event == EventType::ChildrenChanged)
    }
}

/// One session's watches, as its client library would keep them.
#[derive(Default)]
pub struct Watches {
    /// Each with a zxid up to which it is known not to have fired.
    one_shot: BTreeMap<(Kind, String), Zxid>,
    recursive: Option<Recursive>,
    /// Between a reconnection and the answer to `setWatches`, the server infers events.
    restoring: bool,
}

/// A persistent watch on the whole tree, which must report every change in order.
struct Recursive {
    through: Zxid,
    /// The rest of the changes at `through`.
    unreported: Vec<Change>,
}

impl Watches {
    pub fn set(&mut self, kind: Kind, path: &str, at: Zxid) {
        self.one_shot.entry((kind, path.to_owned())).or_insert(at);
    }

    pub fn set_recursive(&mut self, at: Zxid) {
        self.recursive = Some(Recursive { through: at, unreported: Vec::new() });
    }

    pub fn paths(&self, kind: Kind) -> impl Iterator<Item = &str> {
        self.one_shot.keys().filter(move |key| key.0 == kind).map(|key| key.1.as_str())
    }

    /// A persistent watch misses what happens between connections, so it is set afresh.
    pub fn reconnect(&mut self) {
        (self.recursive, self.restoring) = (None, true);
    }

    /// A node that came and went while the client was away fires nothing.
    pub fn restored(&mut self, model: &Model, at: Zxid) {
        self.restoring = false;
        for ((kind, path), since) in &mut self.one_shot {
            if *kind == Kind::Exist && model.node(path, at).is_none() {
                *since = at;
            }
        }
    }

    pub fn event(&mut self, model: &Model, event: WatchEvent) {
        if let Some(recursive) = &mut self.recursive {
            return recursive.event(model, event);
        }
        let fired = self
            .one_shot
            .extract_if(.., |(kind, path), _| path == event.path && kind.fires_on(event.kind));
        let since = fired.map(|(_, since)| since).min();
        let happened = |change: &Change| change.kind == event.kind && change.path == event.path;
        assert!(
            self.restoring || since.is_some_and(|at| model.changes_after(at).iter().any(happened)),
            "invariant 4: {event:?} answers no watch and change; the watch dates from {since:?}"
        );
    }

    /// The client has been shown the state at `zxid`.
    pub fn reply(&mut self, model: &Model, zxid: Zxid) {
        let mut missed = self.recursive.as_ref().and_then(|recursive| recursive.next(model));
        missed = missed.filter(|change| change.zxid <= zxid);
        for ((kind, path), since) in &mut self.one_shot {
            let mut shown = model.changes_after(*since).iter().take_while(|c| c.zxid <= zxid);
            missed = missed.or(shown.find(|c| c.path == *path && kind.fires_on(c.kind)));
            *since = zxid.max(*since);
        }
        assert!(missed.is_none(), "invariant 4: a reply at {zxid:?} came before {missed:?}");
    }
}

impl Recursive {
    fn next<'a>(&'a self, model: &'a Model) -> Option<&'a Change> {
        self.unreported.first().or_else(|| reported_after(model, self.through).next())
    }

    fn event(&mut self, model: &Model, event: WatchEvent) {
        if event.path.starts_with("/zookeeper") {
            return;
        }
        // A session's ephemerals are deleted in no particular order.
        if let Some(zxid) = self.next(model).map(|next| next.zxid).filter(|z| *z > self.through) {
            let changes = reported_after(model, self.through).take_while(|c| c.zxid == zxid);
            (self.through, self.unreported) = (zxid, changes.cloned().collect());
        }
        let at = self.unreported.iter().position(|c| c.kind == event.kind && c.path == event.path);
        let Some(at) = at else {
            panic!("invariant 4: {event:?} came in place of {:?}", self.unreported);
        };
        self.unreported.remove(at);
    }
}

fn reported_after(model: &Model, zxid: Zxid) -> impl Iterator<Item = &Change> {
    model.changes_after(zxid).iter().filter(|change| change.kind != EventType::ChildrenChanged)
}
