use super::*;

/// The first start removes the `initialize` file, so the second has only its data to show.
async fn assert_initialized_member_restarts(member: &mut Member) -> Result<()> {
    fs::write(member.data_dir().join("initialize"), "")?;
    member.start().await?;
    member.client().await?.create("/kept", b"", Persistent).await?;
    member.kill()?;
    member.start().await?;
    assert!(exists(&member.client().await?, "/kept").await?);
    Ok(())
}

#[tokio::test]
async fn unmounted_directory_without_autocreate_stops_the_start_and_stays_empty() -> Result<()> {
    let mut ensemble = standalone().set("datadir.autocreate=false").lay_out()?;
    let member = &mut ensemble[1];
    let log_directory = member.home().join("journal");
    member.configure(&format!("dataLogDir={}", log_directory.display()))?;
    assert_start_fails(member, "dataLogDir is missing").await?;
    assert!(!log_directory.exists());

    fs::create_dir(&log_directory)?;
    fs::remove_file(member.data_dir().join("myid"))?;
    assert_start_fails(member, "dataDir is missing").await?;
    assert_eq!(fs::read_dir(member.data_dir())?.count(), 0);

    assert_initialized_member_restarts(member).await
}

#[tokio::test]
async fn sole_voter_without_db_autocreate_starts_empty_only_with_initialize_file() -> Result<()> {
    let mut ensemble = standalone().set("db.autocreate=false").lay_out()?;
    let member = &mut ensemble[1];
    assert_start_fails(member, "db.autocreate=false").await?;
    assert_eq!(fs::read_dir(member.data_dir())?.count(), 1, "only myid is there");

    assert_initialized_member_restarts(member).await
}

#[tokio::test]
async fn empty_members_without_db_autocreate_rejoin_but_do_not_bootstrap() -> Result<()> {
    let mut ensemble = three_members().set("db.autocreate=false").lay_out()?;
    (1..=3).try_for_each(|id| ensemble[id].spawn())?;
    for member in ensemble.members() {
        wait_for_log(member, "db.autocreate=false").await?;
        assert!(member.status().await.is_err(), "member {} serves", member.id);
    }

    ensemble.kill()?;
    for member in ensemble.members() {
        fs::write(member.data_dir().join("initialize"), "")?;
    }
    ensemble.start().await?;
    ensemble[1].client().await?.create("/kept", b"", Persistent).await?;
    ensemble[3].wipe()?;
    ensemble[3].start().await?;
    assert!(exists(&ensemble[3].client().await?, "/kept").await?);
    Ok(())
}
