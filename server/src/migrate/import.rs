//! `zabra import`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use zabra_admin::ImportReport;
use zabra_apache::{DigestCheck, Directory, Loaded};
use zabra_replica::State;

use super::members::{self, MajorityArgs, Member, Source, Voters};
use super::progress::Progress;
use super::requirements::list_requirements;
use super::seed::{self, SeedDirectory};
use crate::runtime::random_seed;

/// The number of voters assumed for an ensemble whose files do not list them.
const ASSUMED_VOTER_COUNT: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// The dataDir of a stopped member; repeat it for a majority, and the most advanced is taken
    #[arg(long, value_name = "APACHE_DATA_DIR", required = true)]
    from: Vec<PathBuf>,
    /// A separate dataLogDir, once for each --from and in the same order
    #[arg(long, value_name = "APACHE_LOG_DIR")]
    log_dir: Vec<PathBuf>,
    /// Zabra's dataDir, which must hold no data
    #[arg(long, value_name = "DATA_DIR", required_unless_present = "check")]
    to: Option<PathBuf>,
    /// Read and verify everything, and write no directory
    #[arg(long, conflicts_with = "to")]
    check: bool,
    /// Accept a directory that has snapshots but no transaction log
    #[arg(long)]
    without_logs: bool,
    #[command(flatten)]
    majority: MajorityArgs,
    /// Accept a tree that differs from the digest in Apache's log, if no other member can replace it
    #[arg(long)]
    allow_digest_mismatch: bool,
    /// Also write the outcome to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let directory = self.to.as_deref().map(SeedDirectory::begin).transpose()?;
        let progress = Progress::bytes("reading Apache's files");
        let members = members::pair_directories(&self.from, &self.log_dir)?;
        let sources = self.majority.rank_members(&members, |member| {
            let directory = self.open(member)?;
            Ok((directory.position(&|bytes| progress.add(bytes))?, directory.read_member_id()))
        })?;
        let (source, Loaded { tree, zxid, digest, passed_over, voter_ids }) =
            self.load_best(&sources, &progress)?;
        for damage in passed_over {
            eprintln!("warning: {damage}; an older snapshot and the logs stood in for it");
        }
        let state = State { tree, zxid };
        println!("read {} from {}", seed::describe(&state), source.member.data_dir.display());
        if digest == DigestCheck::Matches {
            println!("the tree matches the digest in Apache's log");
        }
        list_requirements(&state.tree.freeze()).iter().for_each(|line| println!("{line}"));
        if let Some((directory, to)) = directory.zip(self.to.as_ref()) {
            directory.finish(&state)?;
            println!("wrote {}", to.display());
        }
        let report = ImportReport {
            zxid,
            znodes: state.tree.node_count() as u64,
            member_id: source.id,
            voter_ids: voter_ids.into_iter().collect(),
            has_digest_mismatch: digest == DigestCheck::Differs,
        };
        seed::write_report(self.report.as_deref(), &report)
    }

    /// Loads the most advanced of `sources` that has every acknowledged write and no digest mismatch.
    fn load_best<'a>(
        &self,
        sources: &'a [Source<'a>],
        progress: &Progress,
    ) -> Result<(&'a Source<'a>, Loaded)> {
        let load = |source: &Source<'_>| -> Result<Loaded> {
            let loaded =
                self.open(&source.member)?.load(random_seed(), &|bytes| progress.add(bytes))?;
            if loaded.digest == DigestCheck::Differs {
                let path = source.member.data_dir.display();
                eprintln!("warning: the tree differs from the digest in Apache's log in {path}");
            }
            Ok(loaded)
        };
        let newest = &sources[0];
        let mut loaded = load(newest)?;
        let voters = self.get_voters(newest, &loaded)?;
        match voters.check_majority(sources, newest.zxid) {
            // It writes nothing, and exists to verify the members one at a time.
            Err(problem) if self.check => eprintln!("note: for an import with --to, {problem}"),
            Err(problem) => self.majority.refuse_unless_allowed(&problem)?,
            Ok(()) => {}
        }
        if loaded.digest != DigestCheck::Differs {
            return Ok((newest, loaded));
        }

        let may_lose_writes = self.majority.allow_minority && !self.allow_digest_mismatch;
        let is_eligible = |source: &&Source<'_>| {
            source.zxid == newest.zxid
                || may_lose_writes
                || voters.check_majority(sources, source.zxid).is_ok()
        };
        let mut is_newest_loaded = true;
        for source in sources[1..].iter().filter(is_eligible) {
            // Only one tree is in memory at a time.
            drop(loaded);
            (loaded, is_newest_loaded) = (load(source)?, false);
            if loaded.digest != DigestCheck::Differs {
                return Ok((source, loaded));
            }
        }
        ensure!(
            self.allow_digest_mismatch,
            "the tree differs from the digest in Apache's log in {}, and no other --from has both \
             every acknowledged write and a matching digest; give the other members, or pass \
             --allow-digest-mismatch and compare the result with `zabra diff`",
            newest.member.data_dir.display()
        );
        if !is_newest_loaded {
            drop(loaded);
            loaded = load(newest)?;
        }
        Ok((newest, loaded))
    }

    fn get_voters(&self, source: &Source<'_>, loaded: &Loaded) -> Result<Voters> {
        let ids = loaded.voter_ids.clone();
        let (count, evidence) = if !ids.is_empty() {
            (ids.len(), "listed in /zookeeper/config")
        } else if self.open(&source.member)?.is_ensemble_member() {
            eprintln!(
                "warning: /zookeeper/config in {} lists no voters, so {ASSUMED_VOTER_COUNT} are \
                 assumed; make sure that --from names a majority of the real number",
                source.member.data_dir.display()
            );
            (ASSUMED_VOTER_COUNT, "assumed, since currentEpoch marks a member of an ensemble")
        } else {
            (1, "a standalone server")
        };
        Ok(Voters { count, ids, evidence })
    }

    fn open(&self, member: &Member<'_>) -> Result<Directory> {
        let directory = Directory::open(member.data_dir, member.log_dir)?;
        // The snapshot alone would import cleanly, and lack every write since it was taken.
        ensure!(
            directory.has_logs() || self.without_logs,
            "{} has no transaction log: name Apache's dataLogDir with --log-dir, \
             or pass --without-logs if nothing was written after the snapshot",
            member.log_dir.unwrap_or(member.data_dir).display()
        );
        Ok(directory)
    }
}
