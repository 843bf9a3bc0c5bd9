//! The watches of one worker's connections.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque, btree_set};
use std::sync::Arc;

use slab::Slab;
use zabra_wire::{EventType, path};

use super::WatchCounts;
use super::path_map::PathMap;
use crate::read::WatchKinds;

/// Removing a million watches at once would stall the member for a failure timeout.
const REMOVALS_PER_SWEEP: usize = 20_000;

/// The memory for a watched path beside its text, and for each watcher of it.
const PATH_BYTES: usize = 210;
const WATCHER_BYTES: usize = 40;

/// The memory of a watch that shares its path with no other.
pub(super) fn watch_bytes(path: &str) -> usize {
    path.len() + PATH_BYTES + WATCHER_BYTES
}

/// A place in [`Watches::watchers`]. It outlasts its connection, whose slot may be used again.
type WatcherId = u32;

/// Connections are named by their slots.
#[derive(Default)]
pub(super) struct Watches {
    by_path: PathMap<BTreeMap<WatcherId, WatchKinds>>,
    by_slot: HashMap<u32, WatcherId>,
    watchers: Slab<Watcher>,
    /// The watchers whose connections have gone, with the paths that are still to be removed.
    departed: VecDeque<(WatcherId, btree_set::IntoIter<Arc<str>>)>,
    /// The sum of their `weight_bytes`.
    departed_bytes: usize,
    recursive: usize,
    count: usize,
    path_text_bytes: usize,
    /// How many more removals may be made before the next sweep.
    allowance: usize,
}

#[derive(Default)]
struct Watcher {
    slot: Option<u32>,
    paths: BTreeSet<Arc<str>>,
    weight_bytes: usize,
}

impl Watches {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn counts(&self) -> WatchCounts {
        let connections = self.watchers.iter().filter(|(_, w)| !w.paths.is_empty()).count();
        WatchCounts { watches: self.count, paths: self.by_path.len(), connections }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, u32)> {
        let present = self.watchers.iter().filter_map(|(_, w)| Some((&w.paths, w.slot?)));
        present.flat_map(|(paths, slot)| paths.iter().map(move |path| (path, slot)))
    }

    /// The memory of all watches, less the most that the departed ones will free.
    pub fn total_bytes(&self) -> usize {
        let paths = self.path_text_bytes + self.by_path.len() * PATH_BYTES;
        (paths + self.count * WATCHER_BYTES).saturating_sub(self.departed_bytes)
    }

    /// The memory of the connection's watches, as if it shared none.
    pub fn bytes(&self, slot: u32) -> usize {
        self.by_slot.get(&slot).map_or(0, |id| self.watchers[*id as usize].weight_bytes)
    }

    pub fn add(&mut self, slot: u32, path: &str, kinds: WatchKinds) {
        // So new watches cannot come faster than the departed ones go.
        self.remove_departed(1);
        let id = *self.by_slot.entry(slot).or_insert_with(|| {
            self.watchers.insert(Watcher { slot: Some(slot), ..Watcher::default() }) as WatcherId
        });
        let (key, ids) = self.by_path.get_or_default(path);
        if ids.is_empty() {
            self.path_text_bytes += path.len();
        }
        let held = ids.entry(id).or_default();
        if held.is_empty() {
            let watcher = &mut self.watchers[id as usize];
            self.count += 1;
            watcher.weight_bytes += watch_bytes(path);
            watcher.paths.insert(key.clone());
        }
        self.recursive += usize::from(kinds.difference(*held).contains(WatchKinds::RECURSIVE));
        held.insert(kinds);
    }

    pub fn has(&self, slot: u32, path: &str, kinds: WatchKinds) -> bool {
        let held = || self.by_path.get(path)?.get(self.by_slot.get(&slot)?);
        held().is_some_and(|held| held.intersects(kinds))
    }

    pub fn remove(&mut self, slot: u32, path: &str, kinds: WatchKinds) {
        if let Some(&id) = self.by_slot.get(&slot) {
            self.withdraw(id, path, kinds);
        }
    }

    /// The connection is told of nothing more. What cannot be freed now, [`Self::sweep`] frees.
    pub fn remove_connection(&mut self, slot: u32) {
        let Some(id) = self.by_slot.remove(&slot) else { return };
        let watcher = &mut self.watchers[id as usize];
        watcher.slot = None;
        self.departed_bytes += watcher.weight_bytes;
        let paths = std::mem::take(&mut watcher.paths);
        let at_once = self.allowance.min(paths.len() + 1);
        self.allowance -= at_once;
        self.departed.push_front((id, paths.into_iter()));
        self.remove_departed(at_once);
    }

    pub fn sweep(&mut self) {
        self.remove_departed(REMOVALS_PER_SWEEP);
        self.allowance = REMOVALS_PER_SWEEP;
    }

    fn remove_departed(&mut self, steps: usize) {
        for _ in 0..steps {
            let Some((id, paths)) = self.departed.front_mut() else { return };
            let id = *id;
            if let Some(path) = paths.next() {
                self.withdraw(id, &path, WatchKinds::all());
            } else {
                self.departed.pop_front();
                self.watchers.remove(id as usize);
            }
        }
    }

    fn withdraw(&mut self, id: WatcherId, path: &str, kinds: WatchKinds) {
        self.by_path.retain_at(path, |ids| {
            let Some(held) = ids.get_mut(&id) else { return true };
            self.recursive -= usize::from(held.intersection(kinds).contains(WatchKinds::RECURSIVE));
            held.remove(kinds);
            if held.is_empty() {
                ids.remove(&id);
                self.count -= 1;
                let watcher = &mut self.watchers[id as usize];
                watcher.paths.remove(path);
                watcher.weight_bytes -= watch_bytes(path);
                if watcher.slot.is_none() {
                    self.departed_bytes -= watch_bytes(path);
                }
            }
            if ids.is_empty() {
                self.path_text_bytes -= path.len();
            }
            !ids.is_empty()
        });
    }

    /// Spends the one-shot watches that `event` fires, and lists each connection to tell once.
    pub fn trigger(&mut self, event: EventType, path: &str, told: &mut Vec<u32>) {
        let spent = match event {
            EventType::Created | EventType::DataChanged => WatchKinds::DATA,
            EventType::ChildrenChanged => WatchKinds::CHILDREN,
            EventType::Deleted => WatchKinds::DATA | WatchKinds::CHILDREN,
        };
        told.clear();
        told.extend(self.watching(path, spent | WatchKinds::PERSISTENT));
        for id in told.iter() {
            self.withdraw(*id, path, spent);
        }
        if self.recursive > 0 && event != EventType::ChildrenChanged {
            let recursive =
                path::ancestors(path).flat_map(|p| self.watching(p, WatchKinds::RECURSIVE));
            told.extend(recursive);
            told.sort_unstable();
            told.dedup();
        }
        // Each watcher gives way to its connection's slot, if it still has one.
        told.retain_mut(|id| self.watchers[*id as usize].slot.map(|slot| *id = slot).is_some());
    }

    fn watching(&self, path: &str, kinds: WatchKinds) -> impl Iterator<Item = WatcherId> + use<'_> {
        let ids = self.by_path.get(path).into_iter().flatten();
        ids.filter(move |(_, held)| held.intersects(kinds)).map(|(id, _)| *id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told(watches: &mut Watches, event: EventType, path: &str) -> Vec<u32> {
        let mut told = Vec::new();
        watches.trigger(event, path, &mut told);
        told
    }

    #[test]
    fn overlapping_watches_give_one_event_and_only_one_shots_are_spent() {
        let mut watches = Watches::default();
        watches.add(1, "/a/b", WatchKinds::DATA | WatchKinds::CHILDREN);
        watches.add(1, "/", WatchKinds::RECURSIVE);
        watches.add(2, "/a/b", WatchKinds::DATA);
        watches.add(3, "/a/b", WatchKinds::PERSISTENT);

        assert_eq!(told(&mut watches, EventType::DataChanged, "/a/b"), [1, 2, 3]);
        assert_eq!(told(&mut watches, EventType::DataChanged, "/a/b"), [1, 3]);
        assert_eq!(told(&mut watches, EventType::ChildrenChanged, "/a/b"), [1, 3]);
        assert_eq!(told(&mut watches, EventType::ChildrenChanged, "/a/b"), [3]);
    }

    #[test]
    fn a_closed_connection_leaves_nothing_behind() {
        let mut watches = Watches::default();
        watches.add(1, "/a", WatchKinds::RECURSIVE);
        watches.add(1, "/b", WatchKinds::DATA);
        watches.sweep();
        watches.remove_connection(1);
        assert!(watches.is_empty() && watches.by_path.len() == 0 && watches.recursive == 0);
        assert!(watches.watchers.is_empty() && watches.total_bytes() == 0);
    }

    #[test]
    fn a_path_counts_once_however_many_watch_it() {
        let mut watches = Watches::default();
        (0..100).for_each(|slot| watches.add(slot, "/a", WatchKinds::DATA));
        assert_eq!(watches.total_bytes(), watch_bytes("/a") + 99 * WATCHER_BYTES);
    }

    #[test]
    fn a_new_connection_in_the_same_slot_inherits_none_of_very_many_watches() {
        let mut watches = Watches::default();
        let paths: Vec<_> = (0..REMOVALS_PER_SWEEP).map(|n| format!("/{n}")).collect();
        paths.iter().for_each(|path| watches.add(1, path, WatchKinds::PERSISTENT));
        watches.remove_connection(1);
        watches.add(1, "/new", WatchKinds::PERSISTENT);
        assert!(watches.count > 1);
        assert!(paths.iter().all(|path| told(&mut watches, EventType::Created, path).is_empty()));

        watches.sweep();
        assert_eq!((watches.count, watches.watchers.len()), (1, 1));
        assert_eq!(watches.total_bytes(), watch_bytes("/new"));
        assert_eq!(told(&mut watches, EventType::Created, "/new"), [1]);
    }
}
