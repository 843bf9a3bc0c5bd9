//! `zabra export`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use zabra_replica::{Recovery, State};
use zabra_store::Restore;
use zabra_tree::{Lifetime, Tree};
use zabra_zab::{Recovered, Zxid};

use super::apache_directory::ApacheDirectory;
use super::members::{self, MajorityArgs, Member, Voters};
use super::seed;
use crate::backup::{self, Location};
use crate::data_dir::DataDir;
use crate::runtime::random_seed;

#[derive(clap::Args)]
pub struct Args {
    /// The dataDir of a stopped member, repeated for a majority so that the most advanced is taken;
    /// or one backup
    #[arg(long, value_name = "DATA_DIR|BACKUP", required = true)]
    from: Vec<PathBuf>,
    /// A separate dataLogDir, once for each --from and in the same order
    #[arg(long, value_name = "LOG_DIR")]
    log_dir: Vec<PathBuf>,
    /// Apache's dataDir, which must hold no data
    #[arg(long, value_name = "APACHE_DATA_DIR")]
    to: PathBuf,
    #[command(flatten)]
    majority: MajorityArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let members = members::pair_directories(&self.from, &self.log_dir)?;
        let is_backup = matches!(self.from.as_slice(), [path] if !path.is_dir());
        if !is_backup {
            // A mistyped path or a running member is reported before anything is written.
            members.iter().try_for_each(|member| open(member).map(drop))?;
        }
        let directory = ApacheDirectory::begin(&self.to)?;
        let state = if is_backup {
            backup::restored(&Location::new(&self.from[0])?)?
        } else {
            self.read_most_advanced(&members)?
        };
        directory.finish(&state)?;
        println!("wrote {} to {}", seed::describe(&state), directory.path.display());
        warn_of_differences(&state.tree);
        Ok(())
    }

    fn read_most_advanced(&self, members: &[Member<'_>]) -> Result<State> {
        let (mut ensemble_ids, mut last_read) = (BTreeSet::new(), None);
        let sources = self.majority.rank_members(members, |member| {
            // Only one tree is in memory at a time.
            last_read = None;
            let (_, (state, recovered)) = last_read.insert((member.data_dir, read(member)?));
            ensemble_ids.extend(recovered.membership().map(|it| it.ensemble.to_string()));
            // A directory that no server has opened has no storage id, and belongs to no voter.
            Ok((state.zxid, Some(recovered.disk.map_or(0, |disk| disk.0))))
        })?;
        ensure!(
            ensemble_ids.len() <= 1,
            "the directories of --from belong to different ensembles, with the ids {}; give those \
             of only one",
            Vec::from_iter(ensemble_ids).join(" and ")
        );
        let newest = &sources[0];
        let (state, recovered) = match last_read.filter(|(path, _)| *path == newest.member.data_dir)
        {
            Some((_, contents)) => contents,
            None => read(&newest.member)?,
        };
        let checked = match recovered.membership() {
            Some(membership) => {
                let ids = membership.members.values().filter_map(|it| Some(it.disk?.0)).collect();
                let (count, evidence) = (membership.voters().count(), "in the stored membership");
                Voters { count, ids, evidence }.check_majority(&sources, state.zxid)
            }
            None if state.zxid == Zxid::ZERO => Err(format!(
                "--from {} never joined an ensemble; give the directories of a majority of the voters",
                newest.member.data_dir.display()
            )),
            // The output of an import or a restore.
            None => Ok(()),
        };
        checked.or_else(|problem| self.majority.refuse_unless_allowed(&problem))?;
        Ok(state)
    }
}

fn open(member: &Member<'_>) -> Result<DataDir> {
    DataDir::open_existing(member.data_dir, member.log_dir)
        .with_context(|| describe_failure(member))
}

fn read(member: &Member<'_>) -> Result<(State, Recovered)> {
    recover(&open(member)?).with_context(|| describe_failure(member))
}

fn describe_failure(member: &Member<'_>) -> String {
    let advice = if member.log_dir.is_none() { " (a dataLogDir needs --log-dir)" } else { "" };
    format!("cannot export {}{advice}", member.data_dir.display())
}

fn recover(disk: &DataDir) -> Result<(State, Recovered)> {
    ensure!(disk.holds_data()?, "it holds no data");
    let mut recovery = Recovery::new(random_seed());
    let recovered = zabra_store::inspect(disk, &mut recovery)?;
    // A write can be acknowledged before its commit is recorded. A new leader would keep these too.
    for proposal in &recovered.tail {
        recovery.replay(proposal).map_err(anyhow::Error::from_boxed)?;
    }
    Ok((recovery.state, recovered))
}

fn warn_of_differences(tree: &Tree) {
    if tree.freeze().nodes().any(|node| matches!(node.meta.lifetime, Lifetime::Ttl { .. })) {
        eprintln!(
            "warning: there are TTL nodes, which Apache deletes at once unless it runs with \
             extendedTypesEnabled=true"
        );
    }
    if **tree.directory() != Default::default() {
        eprintln!(
            "warning: Apache has no managed users, so their restrictions were written into each \
             znode's ACL. A znode that is created on Apache has only the ACL that its client gives it"
        );
    }
}
