//! A disk in memory that breaks every promise that [`Disk`] does not make.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;

use crate::{Area, Disk, File, FileId};

/// Far below a real sector, so that even small frames tear.
const SECTOR_BYTES: usize = 16;

/// A seeded disk for tests. Clones are handles to the same disk.
#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

struct State {
    rng: Rng,
    visible: Directory,
    durable: Directory,
    unsynced: Vec<Relink>,
    operations: u64,
    /// The operation that the process does not live to see finish.
    crash_at: Option<u64>,
    fail_next_sync: bool,
    room_bytes: Option<usize>,
}

type Entry = (Area, String);
type Directory = BTreeMap<Entry, Inode>;
type Inode = Arc<Mutex<Contents>>;

/// One atomic change to a directory.
struct Relink {
    area: Area,
    unlink: Option<String>,
    link: Option<(String, Inode)>,
}

#[derive(Default)]
struct Contents {
    inode: u64,
    visible: Vec<u8>,
    durable: Vec<u8>,
    dirty: Vec<Range<usize>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

impl SimulatedDisk {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            rng: Rng::with_seed(seed),
            visible: Directory::new(),
            durable: Directory::new(),
            unsynced: Vec::new(),
            operations: 0,
            crash_at: None,
            fail_next_sync: false,
            room_bytes: None,
        })))
    }

    /// How many operations have tried to change or sync something.
    pub fn operations(&self) -> u64 {
        lock(&self.0).operations
    }

    /// Lets `count` more operations through. The rest fail, as if the process had died.
    pub fn crash_after(&self, count: u64) {
        let mut state = lock(&self.0);
        state.crash_at = Some(state.operations + count);
    }

    /// Fails the next sync of a file as Linux does: its pages stay readable, and count as clean.
    pub fn fail_next_sync(&self) {
        lock(&self.0).fail_next_sync = true;
    }

    /// Limits how much more the files may grow. Removing one makes room.
    pub fn set_room_bytes(&self, room_bytes: Option<usize>) {
        lock(&self.0).room_bytes = room_bytes;
    }

    /// Readies the disk for a new process. What was not synced stays visible, and still at risk.
    pub fn restart(&self) {
        let mut state = lock(&self.0);
        (state.crash_at, state.fail_next_sync) = (None, false);
    }

    /// Keeps a random part of all that was not synced, and readies the disk for a new process.
    pub fn lose_power(&self) {
        self.restart();
        let state = &mut *lock(&self.0);
        // Losing everything and losing nothing are the likeliest outcomes on real disks.
        let survival = [0.0, 0.5, 0.9, 1.0][state.rng.usize(..4)];
        for change in state.unsynced.drain(..) {
            if state.rng.f64() < survival {
                change.apply(&mut state.durable);
            }
        }
        state.visible = state.durable.clone();
        state.visible.values().for_each(|inode| lock(inode).tear(&mut state.rng, survival));
    }

    /// Every file, with its length.
    pub fn files(&self) -> Vec<(Area, String, usize)> {
        let describe = |((area, name), inode): (&Entry, &Inode)| {
            (*area, name.clone(), lock(inode).visible.len())
        };
        lock(&self.0).visible.iter().map(describe).collect()
    }

    /// Changes a file behind the store's back, as decay or an administrator would.
    pub fn tamper(&self, area: Area, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let inode = lock(&self.0).find(area, name).expect("only a listed file is tampered with");
        let mut contents = lock(&inode);
        change(&mut contents.visible);
        contents.durable = contents.visible.clone();
        contents.dirty.clear();
    }

    /// Another disk with copies of the files in `areas`, as `cp -a` would make them.
    pub fn copy(&self, areas: &[Area]) -> Self {
        let copy = Self::new(lock(&self.0).rng.u64(..));
        areas.iter().for_each(|area| copy.copy_directory(*area, self));
        copy
    }

    /// Replaces the files in `area` with copies of those that `source` has there.
    pub fn copy_directory(&self, area: Area, source: &Self) {
        let files: Vec<_> = lock(&source.0).visible.clone().into_iter().collect();
        let state = &mut *lock(&self.0);
        state.unsynced.retain(|change| change.area != area);
        state.visible.retain(|entry, _| entry.0 != area);
        state.durable.retain(|entry, _| entry.0 != area);
        for (entry, original) in files.into_iter().filter(|(entry, _)| entry.0 == area) {
            let (inode, visible) = (state.rng.u64(..), lock(&original).visible.clone());
            let contents = Contents { inode, durable: visible.clone(), visible, dirty: Vec::new() };
            let file = Arc::new(Mutex::new(contents));
            state.durable.insert(entry.clone(), file.clone());
            state.visible.insert(entry, file);
        }
    }

    /// Starts an operation that changes or syncs something.
    fn operate(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = lock(&self.0);
        state.operations += 1;
        if state.crash_at.is_some_and(|limit| state.operations > limit) {
            return Err(io::Error::other("simulated crash"));
        }
        Ok(state)
    }
}

impl State {
    fn find(&self, area: Area, name: &str) -> io::Result<Inode> {
        self.visible.get(&(area, name.to_owned())).cloned().ok_or(io::ErrorKind::NotFound.into())
    }

    fn relink(&mut self, change: Relink) {
        change.apply(&mut self.visible);
        self.unsynced.push(change);
    }
}

impl Relink {
    fn apply(&self, directory: &mut Directory) {
        if let Some(name) = &self.unlink {
            directory.remove(&(self.area, name.clone()));
        }
        if let Some((name, inode)) = &self.link {
            // An earlier rename may have been lost, and a file has one name.
            directory.retain(|_, other| !Arc::ptr_eq(other, inode));
            directory.insert((self.area, name.clone()), inode.clone());
        }
    }
}

impl Contents {
    fn persist(&mut self, range: Range<usize>) {
        self.durable.resize(self.durable.len().max(range.end), 0);
        self.durable[range.clone()].copy_from_slice(&self.visible[range]);
    }

    fn tear(&mut self, rng: &mut Rng, survival: f64) {
        for range in std::mem::take(&mut self.dirty) {
            for start in range.clone().step_by(SECTOR_BYTES) {
                if rng.f64() < survival {
                    self.persist(start..range.end.min(start + SECTOR_BYTES));
                }
            }
        }
        self.visible = self.durable.clone();
    }
}

impl Disk for SimulatedDisk {
    fn create_directories(&self) -> io::Result<()> {
        Ok(())
    }

    fn list(&self, area: Area) -> io::Result<Vec<String>> {
        let state = lock(&self.0);
        Ok(state.visible.keys().filter(|entry| entry.0 == area).map(|e| e.1.clone()).collect())
    }

    fn read(&self, area: Area, name: &str) -> io::Result<Box<dyn Read + Send>> {
        let inode = lock(&self.0).find(area, name)?;
        let bytes = lock(&inode).visible.clone();
        Ok(Box::new(Cursor::new(bytes)))
    }

    fn create(&self, area: Area, name: &str) -> io::Result<Box<dyn File>> {
        let mut state = self.operate()?;
        if state.room_bytes == Some(0) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let inode =
            Arc::new(Mutex::new(Contents { inode: state.rng.u64(..), ..Contents::default() }));
        state.relink(Relink { area, unlink: None, link: Some((name.to_owned(), inode.clone())) });
        Ok(Box::new(SimulatedFile { disk: self.clone(), inode }))
    }

    fn open(&self, area: Area, name: &str) -> io::Result<Box<dyn File>> {
        let inode = lock(&self.0).find(area, name)?;
        Ok(Box::new(SimulatedFile { disk: self.clone(), inode }))
    }

    fn rename(&self, area: Area, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        let link = Some((to.to_owned(), state.find(area, from)?));
        state.relink(Relink { area, unlink: Some(from.to_owned()), link });
        Ok(())
    }

    fn remove(&self, area: Area, name: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        let freed_bytes = lock(&*state.find(area, name)?).visible.len();
        state.room_bytes = state.room_bytes.map(|room| room + freed_bytes);
        state.relink(Relink { area, unlink: Some(name.to_owned()), link: None });
        Ok(())
    }

    fn sync(&self, area: Area) -> io::Result<()> {
        let state = &mut *self.operate()?;
        for change in state.unsynced.extract_if(.., |change| change.area == area) {
            change.apply(&mut state.durable);
        }
        Ok(())
    }

    fn get_file_id(&self, area: Area, name: &str) -> io::Result<FileId> {
        let inode = lock(&*lock(&self.0).find(area, name)?).inode;
        Ok(FileId { inode, birth_time: None })
    }

    fn evict_from_cache(&self, _: Area, _: &str) {}

    fn path(&self, area: Area) -> PathBuf {
        format!("{area:?}").to_lowercase().into()
    }
}

struct SimulatedFile {
    disk: SimulatedDisk,
    inode: Inode,
}

impl File for SimulatedFile {
    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.disk.operate()?;
        let mut contents = lock(&self.inode);
        let (start, length) = (offset as usize, contents.visible.len());
        let limit = state.room_bytes.map_or(usize::MAX, |room| length + room);
        let end = limit.min(start + bytes.len());
        if start < end {
            state.room_bytes = state.room_bytes.map(|room| room - end.saturating_sub(length));
            contents.visible.resize(length.max(end), 0);
            contents.visible[start..end].copy_from_slice(&bytes[..end - start]);
            contents.dirty.push(start..end);
        }
        if end < start + bytes.len() { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn sync(&mut self) -> io::Result<()> {
        let mut state = self.disk.operate()?;
        let mut contents = lock(&self.inode);
        let dirty = std::mem::take(&mut contents.dirty);
        if std::mem::take(&mut state.fail_next_sync) {
            // The error that is most tempting to retry.
            return Err(io::ErrorKind::StorageFull.into());
        }
        dirty.into_iter().for_each(|range| contents.persist(range));
        Ok(())
    }
}
