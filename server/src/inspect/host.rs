//! What the operating system says about this process and its disks.

use std::fs;
use std::path::Path;
use std::time::UNIX_EPOCH;

use rustix::process::{Resource, getrlimit};
use zabra_zab::Zxid;

use crate::data_dir::SNAPSHOTS_DIR;
use crate::settings::Storage;

/// A figure that the system does not give is zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct Host {
    pub resident_bytes: u64,
    pub cpu_seconds: f64,
    pub open_descriptors: u64,
    pub max_descriptors: u64,
    pub data: Directory,
    pub log: Directory,
    /// With when it was written, in seconds since 1970.
    pub last_snapshot: Option<(Zxid, u64)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Directory {
    pub used_bytes: u64,
    /// These two are of the file system that holds it.
    pub available_bytes: u64,
    pub capacity_bytes: u64,
}

impl Host {
    /// Reads on another thread, because a failing disk can block for minutes.
    pub async fn measure(storage: &Storage) -> Self {
        let storage = storage.clone();
        let measure = move || Self {
            resident_bytes: resident_bytes().unwrap_or(0),
            cpu_seconds: cpu_seconds(),
            open_descriptors: fs::read_dir("/proc/self/fd").map_or(0, Iterator::count) as u64,
            max_descriptors: getrlimit(Resource::Nofile).current.unwrap_or(0),
            data: Directory::measure(&storage.data_dir),
            log: Directory::measure(&storage.log_dir),
            last_snapshot: last_snapshot(&storage.data_dir),
        };
        tokio::task::spawn_blocking(measure).await.unwrap_or_default()
    }
}

impl Directory {
    fn measure(path: &Path) -> Self {
        let (available_bytes, capacity_bytes) = rustix::fs::statvfs(path)
            .map_or((0, 0), |fs| (fs.f_bavail * fs.f_frsize, fs.f_blocks * fs.f_frsize));
        Self { used_bytes: file_bytes(path), available_bytes, capacity_bytes }
    }
}

fn file_bytes(directory: &Path) -> u64 {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => file_bytes(&entry.path()),
        metadata => metadata.map_or(0, |metadata| metadata.len()),
    };
    entries.map(size).sum()
}

fn last_snapshot(data_dir: &Path) -> Option<(Zxid, u64)> {
    let describe = |entry: fs::DirEntry| {
        let zxid = zabra_store::snapshot_zxid(entry.file_name().to_str()?)?;
        let written = entry.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some((zxid, written.as_secs()))
    };
    fs::read_dir(data_dir.join(SNAPSHOTS_DIR)).ok()?.flatten().filter_map(describe).max()
}

fn resident_bytes() -> Option<u64> {
    let pages = resident_pages(&fs::read_to_string("/proc/self/statm").ok()?)?;
    Some(pages * rustix::param::page_size() as u64)
}

pub fn resident_pages(statm: &str) -> Option<u64> {
    statm.split(' ').nth(1)?.parse().ok()
}

fn cpu_seconds() -> f64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
