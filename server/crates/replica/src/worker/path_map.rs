//! A map by path that grows without a long pause.

use std::sync::Arc;

use ahash::RandomState;
use hashbrown::HashTable;

/// Each entry keeps its hash. Reading a million paths again would take half a second.
#[derive(Default)]
pub(super) struct PathMap<T> {
    entries: HashTable<Entry<T>>,
    /// Random, since clients choose the paths. The map is never walked, so no order leaks out.
    hasher: RandomState,
}

struct Entry<T> {
    hash: u64,
    path: Arc<str>,
    value: T,
}

impl<T: Default> PathMap<T> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, path: &str) -> Option<&T> {
        let found = self.entries.find(self.hasher.hash_one(path), |entry| &*entry.path == path);
        found.map(|entry| &entry.value)
    }

    /// Also returns the map's own copy of the path, for others to share.
    pub fn get_or_default(&mut self, path: &str) -> (&Arc<str>, &mut T) {
        let hash = self.hasher.hash_one(path);
        let entry = self.entries.entry(hash, |entry| &*entry.path == path, |entry| entry.hash);
        let entry = entry.or_insert_with(|| Entry { hash, path: path.into(), value: T::default() });
        let Entry { path, value, .. } = entry.into_mut();
        (path, value)
    }

    /// Changes the value at `path`, if there is one, and removes it unless `change` returns true.
    pub fn retain_at(&mut self, path: &str, change: impl FnOnce(&mut T) -> bool) {
        let hash = self.hasher.hash_one(path);
        if let Ok(mut entry) = self.entries.find_entry(hash, |entry| &*entry.path == path)
            && !change(&mut entry.get_mut().value)
        {
            entry.remove();
        }
    }
}
