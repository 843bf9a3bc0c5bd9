//! Empty members that must not bootstrap a second ensemble.

use std::fs;

use super::*;
use crate::resizing::{ENABLE_RECONFIG, reconfigure_members};

#[tokio::test]
async fn empty_members_that_have_seen_an_ensemble_never_bootstrap_another() -> Result<()> {
    // With reconfig enabled, edited server lines add nobody, so members 2 and 3 stay empty.
    let mut ensemble = three_members().set("reconfigEnabled=true").lay_out()?;
    ensemble.list_servers(1, &[1])?;
    ensemble[1].start().await?;
    let ledger = write_ledger(&ensemble[1]).await?;
    ensemble[1].stop().await?;
    ensemble.list_servers(1, &[1, 2, 3])?;
    ensemble[1].start().await?;
    for id in [2, 3] {
        ensemble[id].spawn()?;
        // Its advice comes some seconds after it has heard from member 1.
        ensemble[id].wait_for_log("WARN this member").await?;
    }

    ensemble.kill()?;
    let (mount_point, volume) = (ensemble[1].data_dir(), ensemble[1].home().join("volume"));
    fs::rename(&mount_point, &volume)?;
    fs::create_dir(&mount_point)?;
    ensemble[1].configure("myid=1")?;
    (1..=3).try_for_each(|id| ensemble[id].spawn())?;
    assert_not_serving(&ensemble, &[1, 2, 3]).await?;

    ensemble.kill()?;
    fs::remove_dir_all(&mount_point)?;
    fs::rename(&volume, &mount_point)?;
    ensemble[1].start().await?;
    ledger.verify(&ensemble).await
}

#[tokio::test]
async fn wiped_first_member_that_lists_only_itself_does_not_bootstrap_beside_the_ensemble()
-> Result<()> {
    for setting in ["standaloneEnabled=false", "standaloneEnabled=true"] {
        let spec = ENABLE_RECONFIG.into_iter().fold(three_members().set(setting), Spec::set);
        let mut ensemble = spec.lay_out()?;
        ensemble.list_servers(1, &[1])?;
        let original_config = fs::read(ensemble[1].config_file())?;
        ensemble[1].start().await?;
        let ledger = write_ledger(&ensemble[1]).await?;
        ensemble[2].spawn()?;
        ensemble[3].spawn()?;
        reconfigure_members(&ensemble, 1, &[1, 2, 3]).await?;
        ensemble.start().await?;

        ensemble[1].wipe()?;
        // As in a container image, whose zoo.cfg is read-only or is recreated at each start.
        fs::write(ensemble[1].config_file(), original_config)?;
        ensemble[1].spawn()?;
        assert_not_serving(&ensemble, &[1]).await?;

        ensemble[1].kill()?;
        ensemble.list_servers(1, &[1, 2, 3])?;
        ensemble[1].start().await?;
        ledger.verify(&ensemble).await?;
    }
    Ok(())
}
