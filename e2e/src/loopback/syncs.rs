//! Real syncs that are slow, hang or fail.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use super::{Member, tools_dir};

/// A [`Spec::wrapper`](super::Spec::wrapper) that delays every sync and obeys each [`SyncFault`].
pub fn faulty_fsync(delay_microseconds: u32) -> Result<Vec<String>> {
    // Tests run side by side, and one must not replace the program while another starts it.
    static IS_BUILT: Mutex<bool> = Mutex::new(false);
    let mut is_built = IS_BUILT.lock().expect("building does not panic");
    let program = tools_dir().join("faulty_fsync");
    if !*is_built {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/src/loopback/faulty_fsync.c");
        let mut compiler = Command::new("cc");
        compiler.args(["-Wall", "-Werror", source, "-o"]).arg(&program);
        ensure!(compiler.status().context("cannot run cc")?.success(), "cannot build {source}");
        *is_built = true;
    }
    Ok(vec![program.display().to_string(), delay_microseconds.to_string()])
}

/// Befalls a member's syncs of the paths that match a shell pattern, until it is ended.
pub struct SyncFault(PathBuf);

impl SyncFault {
    pub fn hold(member: &Member, pattern: &str) -> Result<Self> {
        Self::begin(member.home().join("hold-syncs"), pattern)
    }

    pub fn fail(member: &Member, pattern: &str) -> Result<Self> {
        Self::begin(member.home().join("fail-syncs"), pattern)
    }

    pub fn end(self) -> Result<()> {
        Ok(fs::remove_file(self.0)?)
    }

    fn begin(link: PathBuf, pattern: &str) -> Result<Self> {
        symlink(pattern, &link)?;
        Ok(Self(link))
    }
}
