//! `datadir.autocreate=false` and `db.autocreate=false`: Apache's guards against starting empty
//! on a volume that is not mounted.

use std::path::Path;

use zabra_zab::Role;

use super::{Founding, Place, Result, Settings};
use crate::data_dir::{INITIALIZE_FILE, JOURNAL_DIR, SNAPSHOTS_DIR, holds_data};

impl Settings {
    /// Fails if the settings forbid a start with the directories as they are. Creates nothing.
    pub fn check_directories(&self) -> Result<()> {
        let storage = &self.storage;
        let contains = |directory: &Path, names: &[&str]| {
            names.iter().any(|name| directory.join(name).exists())
        };
        let is_initialized = contains(&storage.data_dir, &[INITIALIZE_FILE]);
        if !storage.autocreate_directories {
            // A mount point exists without its volume, so Apache looks for `version-2` in it.
            let data_markers = [SNAPSHOTS_DIR, zabra_apache::VERSION_DIR, INITIALIZE_FILE, "myid"];
            let has_data_dir = contains(&storage.data_dir, &data_markers);
            let is_first_start = is_initialized || !contains(&storage.data_dir, &[SNAPSHOTS_DIR]);
            let has_log_dir = contains(&storage.log_dir, &[JOURNAL_DIR, zabra_apache::VERSION_DIR])
                || (is_first_start && storage.log_dir.is_dir());
            for (key, directory, is_present) in [
                ("dataDir", &storage.data_dir, has_data_dir),
                ("dataLogDir", &storage.log_dir, has_log_dir),
            ] {
                if !is_present {
                    return Err(Place::file(directory).error(format!(
                        "{key} is missing or not initialized, and datadir.autocreate=false; mount \
                         its volume, or for a new member create it, and an empty file named \
                         `{INITIALIZE_FILE}` in dataDir"
                    )));
                }
            }
        }

        // With other voters the member starts, and waits for their data.
        let ensemble = &self.ensemble;
        let mut others = ensemble.members.iter().filter(|member| member.id != ensemble.id);
        let is_sole_voter = !others.any(|member| member.role == Role::Voter);
        if self.forbids_empty_database() && is_sole_voter {
            let check =
                |path: &Path| holds_data(path).map_err(|error| Place::file(path).error(error));
            if !check(&storage.data_dir.join(SNAPSHOTS_DIR))?
                && !check(&storage.log_dir.join(JOURNAL_DIR))?
            {
                return Err(Place::file(&storage.data_dir).error(format!(
                    "dataDir holds no data, and db.autocreate=false; mount its volume, or to start \
                     with an empty tree create an empty file named `{INITIALIZE_FILE}` in it"
                )));
            }
        }
        Ok(())
    }

    /// Whether `db.autocreate=false` keeps this member from bootstrapping an empty ensemble.
    pub fn forbids_empty_database(&self) -> bool {
        !self.storage.autocreate_database
            && self.ensemble.founding == Founding::Listed
            && !self.storage.data_dir.join(INITIALIZE_FILE).exists()
    }
}
