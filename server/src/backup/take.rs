//! `zabra backup`.

use std::io::{self, BufReader, Read, Write};
use std::iter;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest::{self, SHA256};
use zabra_admin::{BACKUP_INTERVAL_VARIABLE, BackupReport};
use zabra_replica::State;
use zabra_tree::{Loader, redact_chunk};

use super::{Location, download, retention};
use crate::migrate::progress::Progress;
use crate::migrate::seed;
use crate::runtime::random_seed;
use crate::target::{Endpoint, Target};

const READ_BYTES: usize = 256 << 10;

#[derive(clap::Args)]
#[command(mut_arg("server", members_argument))]
pub struct Args {
    /// A new file or s3://BUCKET/KEY. With a final slash, a folder in which it is named by the time
    #[arg(long, value_name = "BACKUP")]
    to: PathBuf,
    /// Once this one is verified, keep in the directory only the newest COUNT backups, and the first
    /// backup of each of the newest COUNT intervals
    #[arg(long, value_name = "COUNT")]
    keep: Option<NonZeroUsize>,
    /// The interval for --keep, counted from 1970 in UTC [default: inferred from the backups' times]
    #[arg(long, value_name = "SECONDS", env = BACKUP_INTERVAL_VARIABLE)]
    interval: Option<NonZeroU32>,
    /// Also write the outcome to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    members: Target,
}

/// These are not the client ports that `--server` and its variable name elsewhere.
fn members_argument(server: clap::Arg) -> clap::Arg {
    server.long("from").value_name("MEMBERS").env(None).required(true).help(
        "Every voter, as host:port,host:port: the HTTP ports with --auth, the peer ports with TLS",
    )
}

impl Args {
    pub fn run(self) -> Result<()> {
        let is_folder = Location::is_folder(&self.to);
        ensure!(is_folder || self.keep.is_none(), "--keep needs a folder: end --to with a slash");
        let to = Location::new(&self.to)?;
        let name = retention::name_at(chrono::Utc::now());
        let in_folder = is_folder.then(|| to.join(&name));

        let mut report = take(&self.members.load()?, in_folder.as_ref().unwrap_or(&to))?;
        let BackupReport { location, zxid, znodes, bytes, sha256, .. } = &report;
        println!("wrote and verified {location}");
        println!("{znodes} znodes at zxid {zxid}, {bytes} bytes, SHA-256 {sha256}");
        if let Some(keep) = self.keep {
            let policy = retention::Policy { keep, interval: self.interval };
            let (surplus, pruning) = policy.select_surplus(to.list()?, &name);
            report.pruning = Some(pruning);
            for old in surplus {
                let old = to.join(&old);
                old.remove()?;
                println!("removed {old}");
            }
        }
        seed::write_report(self.report.as_deref(), &report)
    }
}

/// The backup is published only if it loads, and stays only if it reads back the same.
fn take(members: &Endpoint, to: &Location) -> Result<BackupReport> {
    let download = download::from_leader(members)?;
    let mut draft = to.create()?;
    let progress = Progress::bytes(format!("writing {to}"));
    let mut hashing = HashingWriter::new(progress.track(&mut draft));
    let state = copy_redacted(download, &mut hashing)
        .with_context(|| format!("nothing was kept at {to}"))?;
    let (zxid, znodes, sha256) = (state.zxid, state.tree.node_count() as u64, hashing.sha256());
    drop(state);
    draft.publish()?;

    match checksum(to) {
        Ok(stored) if stored == sha256 => {
            let (location, bytes) = (to.to_string(), progress.count());
            Ok(BackupReport { location, zxid, znodes, bytes, sha256, pruning: None })
        }
        // Retention counts on every backup in a folder being good.
        stored => {
            to.remove()?;
            stored?;
            bail!("{to} read back differently from how it was written, and was removed")
        }
    }
}

/// Writes the snapshot in `source` to `sink` without its secrets, which a member of release 0.1.0
/// includes. Also builds the tree from what is written, which proves that it can be restored.
fn copy_redacted(source: impl Read, sink: impl Write) -> Result<State> {
    let mut reader = super::open_snapshot(source)?;
    let checkpoint = reader.checkpoint().clone();
    let mut loader = Loader::new(random_seed());
    let mut load_next_chunk = || -> Result<Option<Vec<u8>>> {
        let Some(chunk) = reader.next_chunk()? else { return Ok(None) };
        let chunk = redact_chunk(chunk)?;
        loader.load(&chunk)?;
        Ok(Some(chunk))
    };
    let mut read_result = Ok(());
    let chunks =
        iter::from_fn(|| load_next_chunk().map_err(|error| read_result = Err(error)).ok()?);
    zabra_store::write_snapshot(sink, &checkpoint, chunks)?;
    read_result?;
    Ok(State { tree: loader.finish()?, zxid: checkpoint.zxid })
}

fn checksum(location: &Location) -> Result<String> {
    let progress = Progress::bytes(format!("verifying {location}"));
    let mut hashing = HashingWriter::new(progress.track(io::sink()));
    io::copy(&mut BufReader::with_capacity(READ_BYTES, location.open()?), &mut hashing)
        .with_context(|| format!("cannot read {location} back"))?;
    Ok(hashing.sha256())
}

/// Hashes the bytes that it writes to `sink`.
struct HashingWriter<W> {
    sink: W,
    hash: digest::Context,
}

impl<W> HashingWriter<W> {
    fn new(sink: W) -> Self {
        Self { sink, hash: digest::Context::new(&SHA256) }
    }

    fn sha256(self) -> String {
        hex::encode(self.hash.finish())
    }
}

impl<W: Write> Write for HashingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write(bytes).inspect(|&count| self.hash.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

#[cfg(test)]
mod tests {
    use zabra_tree::{Builder, Session};
    use zabra_zab::Checkpoint;

    use super::*;

    #[test]
    fn snapshot_with_several_chunks_of_sessions_is_copied_without_passwords() {
        let session = Session { timeout_ms: 1, password: [0xab; 16], owner: 0, local_to: None };
        let mut builder = Builder::new(1);
        (0..30_000).for_each(|id| builder.put_session(id, session));
        let (mut snapshot, mut backup) = (Vec::new(), Vec::new());
        let chunks = builder.finish().freeze().chunks();
        zabra_store::write_snapshot(&mut snapshot, &Checkpoint::default(), chunks).unwrap();

        let tree = copy_redacted(&snapshot[..], &mut backup).unwrap().tree;
        assert_eq!((tree.sessions().len(), tree.node_count()), (0, 4));
        assert!(!backup.array_windows().any(|window| *window == session.password));
        assert!(copy_redacted(&snapshot[..snapshot.len() - 1], io::sink()).is_err());
    }
}
