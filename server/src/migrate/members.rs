//! The directories of a stopped ensemble, of which any one may lag.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use zabra_admin::ALLOW_MINORITY_VARIABLE;
use zabra_zab::Zxid;

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub data_dir: &'a Path,
    pub log_dir: Option<&'a Path>,
}

/// A member's directories, and what they hold.
pub struct Source<'a> {
    pub member: Member<'a>,
    pub zxid: Zxid,
    /// Apache's `myid` or Zabra's storage id, if the directory has one.
    pub id: Option<u64>,
    canonical_path: PathBuf,
}

/// The voters of the stopped ensemble.
pub struct Voters {
    pub count: usize,
    /// Comparable with [`Source::id`]. Empty if they are unknown.
    pub ids: BTreeSet<u64>,
    /// Where `count` comes from, for messages.
    pub evidence: &'static str,
}

#[derive(clap::Args)]
pub struct MajorityArgs {
    /// Accept fewer than a majority of the voters, or a member that is given twice. Acknowledged
    /// writes may be lost
    #[arg(long, env = ALLOW_MINORITY_VARIABLE)]
    pub allow_minority: bool,
}

/// Pairs each `--from` with its `--log-dir`.
pub fn pair_directories<'a>(
    data_dirs: &'a [PathBuf],
    log_dirs: &'a [PathBuf],
) -> Result<Vec<Member<'a>>> {
    ensure!(
        log_dirs.is_empty() || log_dirs.len() == data_dirs.len(),
        "give one --log-dir for each --from, in the same order, or none"
    );
    let pair = |(index, data_dir): (usize, &'a PathBuf)| Member {
        data_dir,
        log_dir: log_dirs.get(index).map(PathBuf::as_path),
    };
    Ok(data_dirs.iter().enumerate().map(pair).collect())
}

impl MajorityArgs {
    /// Returns the distinct `members`, the most advanced first. `inspect` gives a member's
    /// [`Source::zxid`] and [`Source::id`].
    pub fn rank_members<'a>(
        &self,
        members: &[Member<'a>],
        mut inspect: impl FnMut(&Member<'a>) -> Result<(Zxid, Option<u64>)>,
    ) -> Result<Vec<Source<'a>>> {
        let mut all = Vec::new();
        for &member in members {
            let (zxid, id) = inspect(&member)?;
            let path = member.data_dir.display();
            if members.len() > 1 {
                println!("{path} ends at zxid {zxid}");
            }
            let canonical_path =
                member.data_dir.canonicalize().with_context(|| format!("cannot read {path}"))?;
            all.push(Source { member, zxid, id, canonical_path });
        }
        all.sort_by_key(|source| Reverse(source.zxid));
        let mut distinct: Vec<Source<'a>> = Vec::new();
        for source in all {
            match distinct.iter().find(|other| other.is_same_member(&source)) {
                None => distinct.push(source),
                Some(other) => self.refuse_unless_allowed(&format!(
                    "--from {} and --from {} are directories of the same member; give each member \
                     once",
                    other.member.data_dir.display(),
                    source.member.data_dir.display(),
                ))?,
            }
        }
        Ok(distinct)
    }

    /// Fails with `problem`, or only prints it if `--allow-minority` was given.
    pub fn refuse_unless_allowed(&self, problem: &str) -> Result<()> {
        if !self.allow_minority {
            bail!("{problem}, or pass --allow-minority to accept the loss of acknowledged writes");
        }
        eprintln!("warning: --allow-minority accepts this: {problem}");
        Ok(())
    }
}

impl Source<'_> {
    fn is_same_member(&self, other: &Self) -> bool {
        self.canonical_path == other.canonical_path || self.id.is_some() && self.id == other.id
    }
}

impl Voters {
    /// Describes the problem if `sources` do not prove that no write after `zxid` was acknowledged.
    /// They prove it if a majority of the voters end at or before `zxid`.
    pub fn check_majority(&self, sources: &[Source<'_>], zxid: Zxid) -> Result<(), String> {
        let is_voter = |id| self.ids.is_empty() || self.ids.contains(&id);
        let voters = sources.iter().filter(|it| it.zxid <= zxid && it.id.is_none_or(is_voter));
        let (given_count, majority) = (voters.count(), self.count / 2 + 1);
        if given_count >= majority {
            return Ok(());
        }
        let Self { count, evidence, .. } = self;
        Err(format!(
            "--from names {given_count} of {count} voters ({evidence}), which is not a majority; \
             give the directories of at least {majority}"
        ))
    }
}
