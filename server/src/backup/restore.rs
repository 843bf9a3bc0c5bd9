//! `zabra restore`.

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use chrono::Utc;
use zabra_admin::RESTORE_EPOCH_ORIGIN;
use zabra_replica::State;
use zabra_tree::{Builder, Loader};
use zabra_zab::{Epoch, Zxid};

use super::{Location, retention};
use crate::migrate::progress::Progress;
use crate::migrate::seed::{self, SeedDirectory};
use crate::runtime::random_seed;

#[derive(clap::Args)]
pub struct Args {
    /// A file, or s3://BUCKET/KEY
    #[arg(long, value_name = "BACKUP")]
    from: PathBuf,
    /// The dataDir of one member, which must hold no data. The others start empty and copy it
    #[arg(long, value_name = "DATA_DIR")]
    to: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let directory = SeedDirectory::begin(&self.to)?;
        let from = Location::new(&self.from)?;
        // The newest may be from after the mishap, so it is not taken unasked.
        if Location::is_folder(&self.from) {
            let newest = retention::newest(from.list()?).map(|name| from.join(&name));
            let example =
                newest.map(|it| format!(", such as the newest: {it}")).unwrap_or_default();
            bail!("{from} is a folder; name one backup{example}");
        }
        let state = restored(&from)?;
        directory.finish(&state)?;
        println!("wrote {} to {}", seed::describe(&state), self.to.display());
        Ok(())
    }
}

/// A backup's tree, made fit to serve after the history that followed it has been lost.
///
/// Its sessions are dropped, as their owners may since have given up their locks or taken others.
/// A server refuses a client that has seen a later zxid, and the client would try forever, so the
/// epoch becomes one that the old ensemble cannot have reached.
pub fn restored(backup: &Location) -> Result<State> {
    let progress = Progress::bytes(format!("reading {backup}"));
    let State { tree, zxid } = load(progress.track(backup.open()?))
        .with_context(|| format!("cannot load the backup {backup}"))?;
    let mut builder = Builder::from(tree);
    builder.remove_all_sessions();
    let epoch = epoch_after(zxid, Utc::now().timestamp());
    Ok(State { tree: builder.finish(), zxid: Zxid::new(epoch, 0) })
}

fn load(source: impl Read) -> Result<State> {
    let mut reader = super::open_snapshot(source)?;
    let mut loader = Loader::new(random_seed());
    while let Some(chunk) = reader.next_chunk()? {
        loader.load(chunk)?;
    }
    Ok(State { tree: loader.finish()?, zxid: reader.checkpoint().zxid })
}

/// Elections are rarer than one a second, so the clock outruns any ensemble, restored ones too.
fn epoch_after(backup: Zxid, now: i64) -> Epoch {
    let seconds = (now - RESTORE_EPOCH_ORIGIN).clamp(0, i32::MAX.into()) as Epoch;
    seconds.max(backup.epoch() + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_epoch_rises_even_if_the_clock_is_wrong() {
        assert_eq!(epoch_after(Zxid::new(7, 9), RESTORE_EPOCH_ORIGIN + 500), 500);
        assert_eq!(epoch_after(Zxid::new(7, 9), 0), 8);
    }
}
