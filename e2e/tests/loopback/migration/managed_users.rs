//! Managed users and sessions in backups and exports.

use std::fs;
use std::path::PathBuf;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use zabra_admin::Credential;

use super::backups::backup_as;
use super::*;
use crate::security::users::{log_in, set_users, solr, start};

/// Starts an ensemble whose user `solr` has rotated its password from "old" to "new". Returns a
/// client of that user, and a backup.
async fn start_with_user(deny_anonymous: bool) -> Result<(Ensemble, Client, PathBuf)> {
    let ensemble = start(spec(Server::Zabra, 3)).await?;
    set_users(&ensemble, "1", &[solr(&["old"], &[])], deny_anonymous).await?;
    let (owner, _) = log_in(&ensemble[1], "old").await?;
    for path in ["/apps/solr/open", "/public", "/private"] {
        owner.create(path, b"state", Persistent).await?;
    }
    owner.set_acl("/private", &[Acl::new(perms::ALL, "auth", "")], ANY_VERSION).await?;
    owner.close().await?;
    set_users(&ensemble, "2", &[solr(&["new"], &[])], deny_anonymous).await?;
    let (owner, _) = log_in(&ensemble[1], "new").await?;
    let file = ensemble[1].home().join("backup.zabra");
    run(&mut backup_as(SUPER_USER, &ensemble, &file)).await?;
    Ok((ensemble, owner, file))
}

/// The leader's response as it is on the network, before `zabra backup` has processed it.
async fn download_backup(ensemble: &Ensemble) -> Result<Vec<u8>> {
    let port = ensemble[ensemble.roles().await?.0].http_port;
    let mut connection = TcpStream::connect(("127.0.0.1", port)).await?;
    let request = format!(
        "GET /backup HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: digest {SUPER_USER}\r\n\
         Connection: upgrade\r\nUpgrade: zabra-backup/1\r\n\r\n"
    );
    connection.write_all(request.as_bytes()).await?;
    let mut response = Vec::new();
    within("the backup", connection.read_to_end(&mut response)).await??;
    Ok(response)
}

async fn assert_only_owner_has_access(member: &Member) -> Result<()> {
    let (anonymous, (owner, _)) = (member.client().await?, log_in(member, "new").await?);
    for path in ["/apps/solr", "/apps/solr/open", "/private"] {
        assert_eq!(anonymous.get_data(path).await, Err(ErrorCode::NoAuth), "{path}");
        assert_eq!(anonymous.set_data(path, b"", ANY_VERSION).await, Err(ErrorCode::NoAuth));
        owner.set_data(path, b"changed", ANY_VERSION).await?;
    }
    for path in ["/apps/solr", "/apps/solr/open", "/zookeeper/quota/apps/solr/zookeeper_limits"] {
        assert_eq!(anonymous.delete(path, ANY_VERSION).await, Err(ErrorCode::NoAuth), "{path}");
    }
    Ok(())
}

#[tokio::test]
async fn backup_holds_no_session_password_or_sasl_secret_and_restore_keeps_subtree_closed()
-> Result<()> {
    let (ensemble, owner, file) = start_with_user(false).await?;
    for bytes in [fs::read(&file)?, download_backup(&ensemble).await?] {
        let contains = |part: &[u8]| bytes.windows(part.len()).any(|window| window == part);
        assert!(contains(b"private"));
        assert!(!contains(&owner.session().password));
        assert!(!contains(&Credential::new("solr", "new").sasl_secret));
    }

    let mut restored = spec(Server::Zabra, 1).lay_out()?;
    run(&mut zabra("restore", &[("from", &file), ("to", &restored[1].data_dir())])).await?;
    restored.start().await?;
    for password in ["", "old"] {
        assert!(log_in(&restored[1], password).await.is_err(), "{password:?}");
    }
    assert_only_owner_has_access(&restored[1]).await
}

#[tokio::test]
async fn export_keeps_managed_subtrees_and_deny_anonymous_in_force_on_apache() -> Result<()> {
    for deny_anonymous in [false, true] {
        let (_ensemble, _, file) = start_with_user(deny_anonymous).await?;
        let mut apache = spec(Server::Apache, 1).lay_out()?;
        run(&mut zabra("export", &[("from", &file), ("to", &apache[1].data_dir())])).await?;
        apache.start().await?;
        assert_only_owner_has_access(&apache[1]).await?;

        let (withdrawn, _) = log_in(&apache[1], "old").await?;
        assert_eq!(withdrawn.get_data("/private").await, Err(ErrorCode::NoAuth));
        let anonymous = apache[1].client().await?;
        let expected = deny_anonymous.then_some(ErrorCode::NoAuth);
        assert_eq!(anonymous.get_data("/public").await.err(), expected);
        assert_eq!(anonymous.create("/new", b"", Persistent).await.err(), expected);
    }
    Ok(())
}
