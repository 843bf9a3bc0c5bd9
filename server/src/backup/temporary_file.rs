//! Temporary files that a later process removes if their writer was killed.
//!
//! A writer holds a lock on its file, which the kernel releases when the writer ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use tempfile::NamedTempFile;

const PREFIX: &str = ".zabra-";
const SUFFIX: &str = ".partial";
/// Release 0.1.0 used this prefix, and took no lock.
const UNLOCKED_PREFIX: &str = ".tmp";
/// A backup fails after 30 seconds without data, so a file that is unchanged for this long has no
/// writer.
const UNLOCKED_IDLE_MAX: Duration = Duration::from_secs(600);

/// Creates a locked file in `directory` that only its owner can read, and removes abandoned ones.
pub fn create(directory: &Path) -> io::Result<NamedTempFile> {
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        match remove_if_abandoned(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                eprintln!("warning: cannot remove the temporary file {}: {error}", path.display());
            }
            _ => {}
        }
    }
    loop {
        let file = tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).tempfile_in(directory)?;
        file.as_file().lock()?;
        // Another process may have removed it before it was locked.
        if file.path().try_exists()? {
            return Ok(file);
        }
    }
}

pub fn is_temporary(name: &str) -> bool {
    [PREFIX, UNLOCKED_PREFIX].iter().any(|prefix| name.strip_circumfix(prefix, SUFFIX).is_some())
}

fn remove_if_abandoned(path: &Path) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if !is_temporary(&name) {
        return Ok(());
    }
    // NFS grants an exclusive lock only on a file that is open for writing.
    let file = File::options().write(true).open(path)?;
    let idle = file.metadata()?.modified()?.elapsed().unwrap_or_default();
    match file.try_lock() {
        Ok(()) if name.starts_with(PREFIX) || idle > UNLOCKED_IDLE_MAX => fs::remove_file(path),
        Ok(()) | Err(TryLockError::WouldBlock) => Ok(()),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn create_removes_only_temporary_files_without_writer() {
        let directory = tempfile::tempdir().unwrap();
        let running = create(directory.path()).unwrap();
        let old = SystemTime::now() - 2 * UNLOCKED_IDLE_MAX;
        let cases = [
            (".zabra-killed.partial", SystemTime::now(), false),
            (".tmpKilled.partial", old, false),
            (".tmpActive.partial", SystemTime::now(), true),
            ("unrelated.partial", old, true),
        ];
        for (name, modified, _) in cases {
            File::create(directory.path().join(name)).unwrap().set_modified(modified).unwrap();
        }
        create(directory.path()).unwrap();
        assert!(running.path().exists());
        for (name, _, is_kept) in cases {
            assert_eq!(directory.path().join(name).exists(), is_kept, "{name}");
        }
    }
}
