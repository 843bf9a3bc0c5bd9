use std::assert_matches;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use tempfile::tempdir;
use zabra_store::{Disk, Restore, RestoreError, recover, save_snapshot};
use zabra_zab::{Checkpoint, Proposal, Record, Recovered, Zxid};

use super::*;

#[derive(Default)]
struct Loaded(Vec<u8>);

impl Restore for Loaded {
    fn reset(&mut self) {
        self.0.clear();
    }

    fn load(&mut self, chunk: &[u8]) -> Result<(), RestoreError> {
        self.0.extend(chunk);
        Ok(())
    }

    fn loaded(&mut self, _: &Checkpoint) -> Result<(), RestoreError> {
        Ok(())
    }

    fn replay(&mut self, _: &Proposal) -> Result<(), RestoreError> {
        Ok(())
    }
}

fn write_something(data_dir: &Path, log_dir: Option<&Path>) {
    let disk = Arc::new(DataDir::open(data_dir, log_dir, true).unwrap());
    let (mut journal, recovered) = recover(disk.clone(), &mut Loaded::default()).unwrap();
    assert_eq!(recovered, Recovered::default());
    journal.append(&[Record::Promise(7)]).unwrap();
    save_snapshot(&*disk, &Checkpoint { zxid: Zxid(5), membership: None }, ["tree"]).unwrap();
}

fn touch(path: PathBuf) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, "").unwrap();
}

#[test]
fn data_comes_back_from_private_files() {
    let root = tempdir().unwrap();
    let (data_dir, log_dir) = (root.path().join("a/data"), root.path().join("log"));
    write_something(&data_dir, Some(&log_dir));

    let disk = Arc::new(DataDir::open(&data_dir, Some(&log_dir), true).unwrap());
    assert!(disk.holds_data().unwrap());
    let mut loaded = Loaded::default();
    let (_, recovered) = recover(disk, &mut loaded).unwrap();
    assert_eq!((recovered.promised, &loaded.0[..]), (7, &b"tree"[..]));
    for directory in [data_dir.join(SNAPSHOTS_DIR), log_dir.join(JOURNAL_DIR)] {
        let files = fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path());
        for path in files.chain([directory]) {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        }
    }
}

#[test]
fn neither_directory_can_be_shared() {
    let (first, second) = (tempdir().unwrap(), tempdir().unwrap());
    let held = DataDir::open(first.path(), None, true).unwrap();
    held.create_directories().unwrap();
    for (data_dir, log_dir) in [(&first, &second), (&second, &first)] {
        let opened = DataDir::open(data_dir.path(), Some(log_dir.path()), true);
        assert_matches!(opened, Err(DataDirError::InUse(_)));
    }
}

#[test]
fn apaches_files_stop_an_empty_start_and_are_left_alone() {
    for file in ["d/snapshot.0", "d/version-2/snapshot.1a.gz", "l/version-2/log.100000001"] {
        let root = tempdir().unwrap();
        touch(root.path().join(file));
        let opened = DataDir::open(&root.path().join("d"), Some(&root.path().join("l")), true);
        assert_matches!(opened, Err(DataDirError::ApacheData(path)) if path.ends_with(file));
        assert!(!root.path().join("d").join(SNAPSHOTS_DIR).exists());
    }
}

#[test]
fn other_files_are_ignored_and_so_are_apaches_once_we_have_data() {
    let root = tempdir().unwrap();
    for file in ["myid", "log.txt", "lost+found/log.1", "version-2/acceptedEpoch"] {
        touch(root.path().join(file));
    }
    write_something(root.path(), None);
    touch(root.path().join("version-2/log.1"));
    assert!(DataDir::open(root.path(), None, true).is_ok());
}

#[test]
fn a_new_log_directory_does_not_strand_the_journal() {
    let (data_dir, log_dir) = (tempdir().unwrap(), tempdir().unwrap());
    write_something(data_dir.path(), None);
    let opened = DataDir::open(data_dir.path(), Some(log_dir.path()), true);
    assert_matches!(opened, Err(DataDirError::JournalElsewhere { .. }));
}

#[test]
fn the_initialize_file_is_used_up() {
    let root = tempdir().unwrap();
    touch(root.path().join(INITIALIZE_FILE));
    let disk = DataDir::open(root.path(), None, true).unwrap();
    assert!(disk.has_initialize_file());
    disk.remove_initialize_file().unwrap();
    assert!(!disk.has_initialize_file());
    disk.remove_initialize_file().unwrap();
}
