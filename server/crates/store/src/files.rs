//! The names of the store's files, and operations on them whose errors give those names.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, BufReader, Read, Write};
use std::path::PathBuf;

use zabra_zab::Zxid;

use crate::{Action, Area, Corruption, Damage, Disk, DiskError, File, FileId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Name {
    Segment(u64),
    PartialSegment(u64),
    /// An empty file among the snapshots, which proves that this segment once existed.
    Witness(u64),
    Snapshot(Zxid),
    PartialSnapshot(Zxid),
    SettingAside,
    Restoring,
    EnsembleSeen,
    /// These two exist in both directories, and are not part of a [`Listing`].
    Identity(Area),
    PartialIdentity(Area),
}

impl Name {
    pub fn area(self) -> Area {
        match self {
            Self::Segment(_) | Self::PartialSegment(_) => Area::Journal,
            Self::Identity(area) | Self::PartialIdentity(area) => area,
            _ => Area::Snapshots,
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.split(['-', '.']).nth(1).unwrap_or_default();
        let n = u64::from_str_radix(digits, 16).unwrap_or_default();
        let candidates = [
            Self::Segment(n),
            Self::PartialSegment(n),
            Self::Witness(n),
            Self::Snapshot(Zxid(n)),
            Self::PartialSnapshot(Zxid(n)),
            Self::SettingAside,
            Self::Restoring,
            Self::EnsembleSeen,
        ];
        candidates.into_iter().find(|name| name.to_string() == text)
    }
}

/// The zxid of the finished snapshot that has this file name.
pub fn snapshot_zxid(file_name: &str) -> Option<Zxid> {
    if let Name::Snapshot(zxid) = Name::parse(file_name)? { Some(zxid) } else { None }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Segment(number) => write!(f, "segment-{number:016x}"),
            Self::PartialSegment(number) => write!(f, "segment-{number:016x}.partial"),
            Self::Witness(number) => write!(f, "witness-{number:016x}"),
            Self::Snapshot(zxid) => write!(f, "snapshot-{:016x}", zxid.0),
            Self::PartialSnapshot(zxid) => write!(f, "snapshot-{:016x}.partial", zxid.0),
            Self::SettingAside => f.write_str("setting-aside"),
            Self::Restoring => f.write_str("restoring"),
            Self::EnsembleSeen => f.write_str("ensemble-seen"),
            Self::Identity(_) => f.write_str("identity"),
            Self::PartialIdentity(_) => f.write_str("identity.partial"),
        }
    }
}

/// The store's files at one moment. Other files are ignored.
pub(crate) struct Listing(pub BTreeSet<Name>);

impl Listing {
    pub fn newest_snapshots(&self) -> impl Iterator<Item = Zxid> + '_ {
        self.0.iter().rev().filter_map(|name| match name {
            Name::Snapshot(zxid) => Some(*zxid),
            _ => None,
        })
    }

    /// The last segment that is known to have been started, whether or not it is still there.
    pub fn last_segment(&self) -> Option<u64> {
        let numbers = self.0.iter().filter_map(|name| match name {
            Name::Segment(number) | Name::Witness(number) => Some(*number),
            _ => None,
        });
        numbers.max()
    }
}

pub(crate) type Source = BufReader<Box<dyn Read + Send>>;

#[derive(Clone, Copy)]
pub(crate) struct Files<'a>(pub &'a dyn Disk);

impl Files<'_> {
    pub fn path(self, name: Name) -> PathBuf {
        self.0.path(name.area()).join(name.to_string())
    }

    pub fn corruption(self, name: Name, damage: Damage) -> Corruption {
        Corruption { path: self.path(name), damage }
    }

    pub fn names(self, area: Area) -> Result<Vec<String>, DiskError> {
        self.0.list(area).map_err(failed(Action::Read, self.0.path(area)))
    }

    pub fn list(self) -> Result<Listing, DiskError> {
        let mut names = BTreeSet::new();
        // A witness is made after its segment, so in this order none is seen without it.
        for area in [Area::Snapshots, Area::Journal] {
            let found = self.names(area)?.into_iter().filter_map(|text| Name::parse(&text));
            names.extend(found.filter(|name| name.area() == area));
        }
        Ok(Listing(names))
    }

    pub fn read(self, name: Name) -> Result<Source, DiskError> {
        let source = self.0.read(name.area(), &name.to_string());
        source.map(BufReader::new).map_err(failed(Action::Read, self.path(name)))
    }

    pub fn get_file_id(self, name: Name) -> Result<FileId, DiskError> {
        let file_id = self.0.get_file_id(name.area(), &name.to_string());
        file_id.map_err(failed(Action::Read, self.path(name)))
    }

    pub fn create_directories(self) -> Result<(), DiskError> {
        self.0.create_directories().map_err(failed(Action::Write, self.0.path(Area::Snapshots)))
    }

    pub fn create(self, name: Name) -> Result<Sink, DiskError> {
        self.sink(name, self.0.create(name.area(), &name.to_string()))
    }

    pub fn open(self, name: Name) -> Result<Sink, DiskError> {
        self.sink(name, self.0.open(name.area(), &name.to_string()))
    }

    fn sink(self, name: Name, file: io::Result<Box<dyn File>>) -> Result<Sink, DiskError> {
        let path = self.path(name);
        Ok(Sink { file: file.map_err(failed(Action::Write, path.clone()))?, path })
    }

    /// Makes a file durable under its final name, so that it is never seen half written.
    pub fn publish(self, sink: &mut Sink, partial: Name, whole: Name) -> Result<(), DiskError> {
        sink.sync()?;
        self.rename(partial, &whole.to_string())?;
        sink.path = self.path(whole);
        self.sync(whole.area())
    }

    pub fn rename(self, from: Name, to: &str) -> Result<(), DiskError> {
        let renamed = self.0.rename(from.area(), &from.to_string(), to);
        renamed.map_err(failed(Action::Rename, self.path(from)))
    }

    pub fn remove(self, name: Name) -> Result<(), DiskError> {
        let removed = self.0.remove(name.area(), &name.to_string());
        removed.map_err(failed(Action::Remove, self.path(name)))
    }

    pub fn sync(self, area: Area) -> Result<(), DiskError> {
        self.0.sync(area).map_err(failed(Action::Sync, self.0.path(area)))
    }

    pub fn sync_both(self) -> Result<(), DiskError> {
        Area::ALL.into_iter().try_for_each(|area| self.sync(area))
    }
}

fn failed(action: Action, path: PathBuf) -> impl FnOnce(io::Error) -> DiskError {
    move |cause| DiskError { action, path, cause }
}

/// A file that is open for writing.
pub(crate) struct Sink {
    file: Box<dyn File>,
    path: PathBuf,
}

impl Sink {
    pub fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<(), DiskError> {
        self.file.write_at(offset, bytes).map_err(|cause| self.error(Action::Write, cause))
    }

    pub fn sync(&mut self) -> Result<(), DiskError> {
        self.file.sync().map_err(|cause| self.error(Action::Sync, cause))
    }

    pub fn error(&self, action: Action, cause: io::Error) -> DiskError {
        DiskError { action, path: self.path.clone(), cause }
    }
}

/// Writes a file from its start and syncs as it goes. The journal's syncs queue behind all the
/// dirty pages of the device, so these must stay few.
pub(crate) struct Paced<'a> {
    sink: &'a mut Sink,
    written_bytes: u64,
    synced_bytes: u64,
    /// The latest operation, which is the one to blame for an error.
    pub action: Action,
}

impl<'a> Paced<'a> {
    const UNSYNCED_BYTES_MAX: u64 = 2 << 20;

    pub fn new(sink: &'a mut Sink) -> Self {
        Self { sink, written_bytes: 0, synced_bytes: 0, action: Action::Write }
    }
}

impl Write for Paced<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.written_bytes - self.synced_bytes >= Self::UNSYNCED_BYTES_MAX {
            self.action = Action::Sync;
            self.sink.file.sync()?;
            self.synced_bytes = self.written_bytes;
        }
        self.action = Action::Write;
        self.sink.file.write_at(self.written_bytes, bytes)?;
        self.written_bytes += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
