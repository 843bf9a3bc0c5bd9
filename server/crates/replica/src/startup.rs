//! Deciding whether a member may start on its data directories, and in what role.
//!
//! A mistake by an administrator must destroy nothing. Every check that can refuse the start
//! because of a wrong or missing directory comes before the first write.

use std::num::NonZeroUsize;
use std::sync::Arc;

use zabra_store::{self as store, Corruption, Disk, Journal, Provenance, RecoverError, WriteError};
use zabra_zab::{BootstrapBlock, ClusterVersion, Config, MemberId, Recovered};

use crate::{Maintenance, Recovery};

#[derive(Clone, Debug)]
pub struct StorageSettings {
    pub snapshots_retained: NonZeroUsize,
    /// Names the volume that holds the directories, if the platform gives it a name.
    pub volume_id: Option<String>,
}

/// An opened data directory.
pub struct Opened {
    /// The caller's configuration, with what the directory adds to it.
    pub config: Config,
    pub recovery: Recovery,
    pub recovered: Recovered,
    pub journal: Journal,
    pub maintenance: Maintenance,
}

#[derive(Debug, thiserror::Error)]
pub enum StartupError {
    #[error(transparent)]
    Recover(#[from] RecoverError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(
        "refusing to serve partial data: {0}; put a backup in an empty directory with \
         `zabra restore`"
    )]
    Corrupt(Corruption),
    #[error(
        "the data belongs to an ensemble of {0} voters, but zoo.cfg has no server lines; to serve \
         it alone, copy it with `zabra export` and `zabra import`"
    )]
    NoServerLines(usize),
    #[error(
        "the data is a standalone server's, which only the first voter, member {0}, may take \
         over; start the others with empty directories, and they will copy it"
    )]
    StandaloneData(MemberId),
    #[error(
        "the data is member {owner}'s, but myid is {id}; correct myid, or start with an empty \
         directory to copy the data from the leader"
    )]
    WrongMyid { owner: MemberId, id: MemberId },
    #[error(
        "myid is {0}, but there is no server.{0} line, and the stored membership has no member \
         {0} either; if this member was removed, leave it stopped, and otherwise correct myid"
    )]
    NoOwnLine(MemberId),
}

/// Opens the store on `disk`. `seed` must be unpredictable, and differ at every start.
pub fn open(
    disk: Arc<dyn Disk>,
    mut config: Config,
    settings: &StorageSettings,
    seed: u64,
) -> Result<Opened, StartupError> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (identity, provenance) =
        store::check_identity(&*disk, settings.volume_id.as_deref(), rng.u64(..))?;
    let mut recovery = Recovery::new(rng.u64(..));
    let (journal, recovered) = recover_or_quarantine(&disk, &config, &mut recovery)?;
    check_ownership(&config, &recovered)?;

    // Only release 0.1.0 leaves a journal without identity files.
    let cluster_version = recovered.membership().map(|membership| membership.cluster_version);
    config.is_copy = recovered.disk.is_some()
        && match provenance {
            Provenance::Original => false,
            Provenance::Unrecorded => cluster_version > Some(ClusterVersion::FIRST),
            Provenance::Copied => true,
        };
    if config.is_copy {
        tracing::warn!(
            name: "copy_detected",
            "the data directory has been copied or restored, so it may lack acknowledged writes; \
             this member has no vote until a quorum readmits it, or every voter is running"
        );
    }
    if store::has_set_aside(&*disk).map_err(RecoverError::from)? {
        config.bootstrap_block = Some(BootstrapBlock::QuarantinedFiles);
    } else if store::has_seen_ensemble(&*disk).map_err(RecoverError::from)? {
        config.bootstrap_block = Some(BootstrapBlock::EnsembleSeen);
    }
    if let Some((pinned, current)) =
        config.pinned_version.zip(cluster_version).filter(|(pinned, current)| pinned < current)
    {
        tracing::warn!(
            "clusterVersion={pinned} has no effect: the cluster version is already {current}"
        );
    }

    let mut maintenance = Maintenance::new(disk, identity, &journal, settings.snapshots_retained);
    if !config.is_copy {
        maintenance.confirm_identity()?;
    }
    Ok(Opened { config, recovery, recovered, journal, maintenance })
}

/// A member with peers can copy the data from them. A sole voter's files are all that there is.
fn recover_or_quarantine(
    disk: &Arc<dyn Disk>,
    config: &Config,
    recovery: &mut Recovery,
) -> Result<(Journal, Recovered), StartupError> {
    let has_peers = config.listed_voters().any(|id| id != config.id);
    match store::recover(disk.clone(), recovery) {
        Err(RecoverError::Corrupt(corruption)) if has_peers => {
            tracing::error!(
                name: "files_quarantined",
                "{corruption}: renaming the files to *.damaged, to copy the data from a peer"
            );
            store::set_aside(&**disk).map_err(RecoverError::from)?;
            Ok(store::recover(disk.clone(), recovery)?)
        }
        Err(RecoverError::Corrupt(corruption)) => Err(StartupError::Corrupt(corruption)),
        outcome => Ok(outcome?),
    }
}

/// A data directory that was given to the wrong member could otherwise lead beside its original.
fn check_ownership(config: &Config, recovered: &Recovered) -> Result<(), StartupError> {
    let id = config.id;
    let membership = recovered.membership();
    // A member that is being removed may list only those that stay.
    if config.own_line().is_none() && !membership.is_some_and(|m| m.members.contains_key(&id)) {
        return Err(StartupError::NoOwnLine(id));
    }
    let Some(membership) = membership else { return Ok(()) };
    let voter_count = membership.voters().count();
    if voter_count > 1 && !config.has_peer_port() {
        return Err(StartupError::NoServerLines(voter_count));
    }
    if !membership.has_server_lines() {
        let first_voter = config.listed_voters().next().filter(|first| *first != id);
        return first_voter.map_or(Ok(()), |first| Err(StartupError::StandaloneData(first)));
    }
    let votes =
        |voter: &MemberId| recovered.disk.is_some_and(|disk| membership.votes(*voter, disk));
    match membership.voters().find(votes) {
        Some(owner) if owner != id => Err(StartupError::WrongMyid { owner, id }),
        _ => Ok(()),
    }
}
