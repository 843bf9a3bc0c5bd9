//! Commands that are killed or fail. Each reads from a source that stalls, which fixes the moment.

use std::fs;
use std::path::PathBuf;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::net::unix::pipe;

use super::backups::backup_as;
use super::*;

/// A running server with the znode `/kept`, and a backup of it.
async fn create_backup() -> Result<(Ensemble, PathBuf)> {
    let ensemble = spec(Server::Zabra, 1).start().await?;
    ensemble[1].client().await?.create("/kept", b"", Persistent).await?;
    let file = ensemble[1].home().join("backup.zabra");
    run(&mut backup_as(SUPER_USER, &ensemble, &file)).await?;
    Ok((ensemble, file))
}

/// Kills `command` once it has opened `source`, which is a FIFO for that time.
async fn kill_while_reading(command: &mut Command, source: &Path) -> Result<()> {
    let original = source.with_file_name("original");
    fs::rename(source, &original)?;
    run(Command::new("mkfifo").arg(source)).await?;
    let mut child = command.kill_on_drop(true).spawn()?;
    let open = async || Ok(pipe::OpenOptions::new().open_sender(source)?);
    let _sender = eventually("the command to open its source", open).await?;
    child.kill().await?;
    Ok(fs::rename(original, source)?)
}

async fn assert_refuses_to_start(member: &mut Member) {
    let error = member.start().await.expect_err("the server must not serve the directory");
    assert!(error.to_string().contains("ended with"), "{error:#}");
}

async fn assert_retry_is_served(command: &mut Command, member: &mut Member) -> Result<()> {
    run(command).await?;
    member.start().await?;
    assert!(exists(&member.client().await?, "/kept").await?);
    Ok(())
}

#[tokio::test]
async fn killed_or_failed_restore_is_refused_by_serve_and_retry_works() -> Result<()> {
    let (_source, file) = create_backup().await?;
    let mut target = spec(Server::Zabra, 1).lay_out()?;
    let member = &mut target[1];
    let missing = file.with_extension("typo");
    let mut mistyped = zabra("restore", &[("from", &missing), ("to", &member.data_dir())]);
    refused(&mut mistyped, "cannot read").await?;
    assert_refuses_to_start(member).await;

    member.wipe()?;
    let mut restore = zabra("restore", &[("from", &file), ("to", &member.data_dir())]);
    kill_while_reading(&mut restore, &file).await?;
    assert_refuses_to_start(member).await;
    assert_retry_is_served(&mut restore, member).await
}

#[tokio::test]
async fn partial_snapshot_of_release_0_1_0_is_refused_by_serve_and_retry_works() -> Result<()> {
    let (_source, file) = create_backup().await?;
    let mut target = spec(Server::Zabra, 1).lay_out()?;
    let member = &mut target[1];
    for directory in ["zabra-journal", "zabra-snapshots"].map(|name| member.data_dir().join(name)) {
        fs::create_dir(&directory)?;
        fs::write(directory.join("lock"), "")?;
    }
    let partial = member.data_dir().join("zabra-snapshots/snapshot-03cc000000000000.partial");
    fs::write(partial, &fs::read(&file)?[..100])?;
    assert_refuses_to_start(member).await;
    let mut restore = zabra("restore", &[("from", &file), ("to", &member.data_dir())]);
    assert_retry_is_served(&mut restore, member).await
}

#[tokio::test]
async fn killed_import_is_refused_by_serve_and_retry_works() -> Result<()> {
    let mut apache = spec(Server::Apache, 1).set("preAllocSize=1024").start().await?;
    apache[1].client().await?.create("/kept", b"", Persistent).await?;
    apache.kill()?;
    let mut target = spec(Server::Zabra, 1).lay_out()?;
    let (source, member) = (apache[1].data_dir(), &mut target[1]);
    let mut import = zabra("import", &[("from", &source), ("to", &member.data_dir())]);
    kill_while_reading(&mut import, &source.join("version-2/log.1")).await?;
    assert_refuses_to_start(member).await;
    assert_retry_is_served(&mut import, member).await
}

#[tokio::test]
async fn killed_export_is_refused_by_apache_and_retry_works() -> Result<()> {
    let (_source, file) = create_backup().await?;
    let mut apache = spec(Server::Apache, 1).lay_out()?;
    let member = &mut apache[1];
    let mut export = zabra("export", &[("from", &file), ("to", &member.data_dir())]);
    kill_while_reading(&mut export, &file).await?;
    assert_refuses_to_start(member).await;
    assert_retry_is_served(&mut export, member).await
}

#[tokio::test]
async fn later_backup_removes_temporary_file_of_killed_backup_but_not_of_running_one() -> Result<()>
{
    let ensemble = spec(Server::Zabra, 1).start().await?;
    let directory = ensemble[1].home().join("backups/");
    let list_temporary_files = || -> Result<Vec<_>> {
        Ok(names_in(&directory)?.into_iter().filter(|name| name.ends_with(".partial")).collect())
    };
    // Stands in for a leader that agrees to a backup, and then sends nothing.
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?.to_string();
    let start_stalled_backup = async |expected_count: usize| {
        let options: [(_, &dyn AsRef<OsStr>); _] =
            [("from", &address), ("auth", &SUPER_USER), ("to", &directory)];
        let child = zabra("backup", &options).kill_on_drop(true).spawn()?;
        let (mut connection, _) = within("the backup to connect", listener.accept()).await??;
        connection.write_all(b"HTTP/1.1 101 Switching Protocols\r\n\r\n{\"Ok\":null}\n").await?;
        let list = async || {
            let files = list_temporary_files()?;
            ensure!(files.len() == expected_count, "{files:?}");
            Ok(files)
        };
        anyhow::Ok((child, connection, eventually("its temporary file", list).await?))
    };
    let (_running, _connection, running_files) = start_stalled_backup(1).await?;
    let (mut killed, _connection, _) = start_stalled_backup(2).await?;
    killed.kill().await?;

    run(&mut backup_as(SUPER_USER, &ensemble, &directory)).await?;
    assert_eq!(list_temporary_files()?, running_files);
    Ok(())
}
