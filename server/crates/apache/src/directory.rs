//! One member's files: finding them, and rebuilding its state without writing to any.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use zabra_tree::Tree;
use zabra_wire::path::CONFIG;
use zabra_zab::{Epoch, MemberId, Zxid};

use crate::error::{Damage, Error, Fault};
use crate::log::Log;
use crate::replay::Replay;
use crate::txn::Txn;
use crate::{DigestCheck, codec, digest, snapshot};

/// Where Apache keeps its files, within `dataDir` and `dataLogDir`.
pub const VERSION_DIR: &str = "version-2";

/// How the names of the two kinds of file begin.
const SNAPSHOT: &str = "snapshot";
const LOG: &str = "log";

/// Told how many more bytes have been read.
pub type Progress<'a> = &'a dyn Fn(usize);

type NumberedFile = (Zxid, PathBuf);
/// Files in order of the zxid in their names.
type Files = Vec<NumberedFile>;

pub struct Directory {
    path: PathBuf,
    snapshots: Files,
    logs: Files,
    /// Of the last leader that the member synchronised with. Zero for a standalone server.
    epoch: Epoch,
}

pub struct Loaded {
    pub tree: Tree,
    /// No client of this member has seen a later one.
    pub zxid: Zxid,
    pub digest: DigestCheck,
    /// Damaged snapshots, for which an older one and the logs stood in.
    pub passed_over: Vec<Error>,
    /// The voters in `/zookeeper/config`. It is empty on a standalone server, in release 3.4, and
    /// in a member's first snapshot, which Apache takes before it fills the node.
    pub voter_ids: BTreeSet<MemberId>,
}

impl Directory {
    /// Each path may be the directory that zoo.cfg names, its `version-2`, or the root of a volume
    /// that has it under `data`, as Bitnami's do.
    pub fn open(data_dir: &Path, log_dir: Option<&Path>) -> Result<Self, Error> {
        let path = locate(data_dir);
        let snapshots = list(&path, SNAPSHOT)?;
        let logs = list(&log_dir.map_or_else(|| path.clone(), locate), LOG)?;
        if snapshots.is_empty() && logs.is_empty() {
            return Err(Error::NoData(data_dir.to_owned()));
        }
        let epoch_file = path.join("currentEpoch");
        let epoch = read_epoch(&epoch_file).map_err(|fault| fault.in_file(&epoch_file))?;
        Ok(Self { path, snapshots, logs, epoch })
    }

    /// Having none usually means that they are in a separate `dataLogDir`.
    pub fn has_logs(&self) -> bool {
        !self.logs.is_empty()
    }

    /// Only a member of an ensemble has a `currentEpoch`.
    pub fn is_ensemble_member(&self) -> bool {
        self.epoch > 0
    }

    /// The `myid` beside `version-2`, if there is a readable one.
    pub fn read_member_id(&self) -> Option<MemberId> {
        let data_dir =
            if self.path.ends_with(VERSION_DIR) { self.path.parent()? } else { &self.path };
        fs::read_to_string(data_dir.join("myid")).ok()?.trim().parse().ok()
    }

    /// How far the member had got, from its last log alone. Of a quorum's members, the one that
    /// is furthest holds every acknowledged write.
    pub fn position(&self, progress: Progress<'_>) -> Result<Zxid, Error> {
        let mut logged = None;
        for (_, path) in self.logs.iter().rev() {
            read_log(path, progress, |txn| {
                logged = logged.max(Some(txn.zxid));
                Ok(())
            })?;
            if logged.is_some() {
                break;
            }
        }
        let saved = self.snapshots.last().map(|(zxid, _)| *zxid);
        Ok(self.visible(logged.max(saved).unwrap_or_default()))
    }

    /// `seed` keys the tree's hashing.
    pub fn load(&self, seed: u64, progress: Progress<'_>) -> Result<Loaded, Error> {
        let mut damaged = Vec::new();
        let (mut replay, start) = self.load_snapshot(seed, progress, &mut damaged)?;
        let snapshot = start.map_or(&self.path, |(_, path)| path);
        let mut last = start.map_or(Zxid::ZERO, |(zxid, _)| *zxid);

        // A snapshot that came from a leader has no log that leads to it.
        let mut unreached: BTreeSet<_> = damaged.iter().map(|(zxid, _)| *zxid).collect();
        unreached.remove(&last);
        let mut logged_digest = None;
        let first_log = self.logs.partition_point(|(first, _)| *first <= last.next());
        let replayed = self.logs[first_log.saturating_sub(1)..].iter().try_for_each(|(_, path)| {
            read_log(path, progress, |txn| {
                if txn.zxid > last {
                    if start.is_none() && last == Zxid::ZERO && txn.zxid > self.first_write() {
                        return Err(Error::NoSnapshot(self.path.clone()));
                    }
                    check_follows(path, last, txn.zxid)?;
                    replay.apply(txn).map_err(|damage| Fault::from(damage).in_file(path))?;
                    unreached.remove(&txn.zxid);
                    last = txn.zxid;
                }
                if txn.zxid == last {
                    logged_digest = txn.digest;
                }
                Ok(())
            })
        });
        if let Some(at) = damaged.iter().position(|(zxid, _)| unreached.contains(zxid)) {
            return Err(damaged.swap_remove(at).1);
        }
        replayed?;
        if last < replay.fuzzy_until {
            let (snapshot, needed) = (snapshot.clone(), replay.fuzzy_until);
            return Err(Error::LogsEndEarly { snapshot, needed, reached: last });
        }
        replay.check_acls().map_err(|damage| Fault::from(damage).in_file(snapshot))?;
        let config = replay.builder.get(CONFIG).and_then(|node| node.data).unwrap_or_default();
        Ok(Loaded {
            voter_ids: parse_voter_ids(&String::from_utf8_lossy(config)),
            digest: digest::check(&replay.builder.tree().freeze(), logged_digest),
            tree: replay.builder.finish(),
            zxid: self.visible(last),
            passed_over: damaged.into_iter().map(|(_, error)| error).collect(),
        })
    }

    /// Loads the newest intact snapshot, if there is one, and lists those that are newer.
    fn load_snapshot(
        &self,
        seed: u64,
        progress: Progress<'_>,
        damaged: &mut Vec<(Zxid, Error)>,
    ) -> Result<(Replay, Option<&NumberedFile>), Error> {
        for file @ (zxid, path) in self.snapshots.iter().rev() {
            let mut replay = Replay::new(seed);
            let source = open(path, progress).and_then(|file| codec::decompressed(path, file));
            match source.map_err(Fault::from).and_then(|file| snapshot::read(file, &mut replay)) {
                Ok(()) => return Ok((replay, Some(file))),
                Err(fault @ Fault::Damaged(_)) => damaged.push((*zxid, fault.in_file(path))),
                Err(fault) => return Err(fault.in_file(path)),
            }
        }
        // The oldest may hold data that no log ever did, as after an export.
        match damaged.pop() {
            Some((_, error)) => Err(error),
            None => Ok((Replay::new(seed), None)),
        }
    }

    /// Where logs must begin if there is no snapshot. An ensemble's logs count only beside the
    /// `currentEpoch` that marks a `dataDir`: a snapshot elsewhere may bridge two of their epochs.
    fn first_write(&self) -> Zxid {
        Zxid::new(self.epoch.min(1), 1)
    }

    /// After an election, replies carry the new epoch before any write has.
    fn visible(&self, last: Zxid) -> Zxid {
        last.max(Zxid::new(self.epoch, 0))
    }
}

/// Reads only the id and the role, so a server line may have addresses that Zabra does not accept.
fn parse_voter_ids(config: &str) -> BTreeSet<MemberId> {
    let parse_line = |line: &str| {
        let (id, addresses) = line.strip_prefix("server.")?.split_once('=')?;
        id.parse().ok().filter(|_| !addresses.contains(":observer"))
    };
    config.lines().filter_map(parse_line).collect()
}

fn check_follows(log: &Path, after: Zxid, found: Zxid) -> Result<(), Error> {
    let opens_epoch = found.epoch() > after.epoch() && found.counter() <= 1;
    if found == after.next() || opens_epoch {
        return Ok(());
    }
    Err(Error::Gap { path: log.to_owned(), after, found })
}

fn locate(directory: &Path) -> PathBuf {
    let candidates = [directory.join(VERSION_DIR), directory.join("data").join(VERSION_DIR)];
    // One that we may not look into is chosen too, so that the error names it.
    let found = candidates.into_iter().find(|path| !matches!(path.try_exists(), Ok(false)));
    found.unwrap_or_else(|| directory.to_owned())
}

fn list(directory: &Path, kind: &str) -> Result<Files, Error> {
    let unreadable = |cause| Error::Io { path: directory.to_owned(), cause };
    let mut files = Files::new();
    for entry in fs::read_dir(directory).map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        files.extend(zxid_in_name(&path, kind).map(|zxid| (zxid, path)));
    }
    files.sort();
    Ok(files)
}

/// Whether a file has the name of a snapshot or a log.
pub fn is_data_file(path: &Path) -> bool {
    [SNAPSHOT, LOG].into_iter().any(|kind| zxid_in_name(path, kind).is_some())
}

fn zxid_in_name(path: &Path, kind: &str) -> Option<Zxid> {
    let rest = path.file_name()?.to_str()?.strip_prefix(kind)?.strip_prefix('.')?;
    let hex = rest.strip_suffix(".gz").or(rest.strip_suffix(".snappy")).unwrap_or(rest);
    u64::try_from(i64::from_str_radix(hex, 16).ok()?).ok().map(Zxid)
}

fn read_epoch(path: &Path) -> Result<Epoch, Fault> {
    match fs::read(path) {
        Ok(text) => Ok(String::from_utf8_lossy(&text).trim().parse().map_err(|_| Damage::Epoch)?),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
        Err(error) => Err(error.into()),
    }
}

fn read_log(
    path: &Path,
    progress: Progress<'_>,
    mut visit: impl FnMut(&Txn<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let named = |fault: Fault| fault.in_file(path);
    let file = open(path, progress).map_err(|cause| named(cause.into()))?;
    let Some(mut log) = Log::open(file).map_err(named)? else { return Ok(()) };
    while let Some(payload) = log.next_payload().map_err(named)? {
        visit(&Txn::decode(payload).map_err(|cause| named(cause.into()))?)?;
    }
    Ok(())
}

fn open<'a>(path: &Path, progress: Progress<'a>) -> io::Result<Reported<'a>> {
    Ok(Reported(File::open(path)?, progress))
}

struct Reported<'a>(File, Progress<'a>);

impl Read for Reported<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1(count))
    }
}
