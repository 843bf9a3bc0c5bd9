//! What the certificate of a backup job may do on the peer port.

use std::fs;

use tokio::process::Command;
use zabra_admin::{ADMIN_NAME, BACKUP_NAME};
use zabra_e2e::loopback::{PeerCertificate, zabra_binary};

use crate::support::*;

#[tokio::test]
async fn backup_certificate_takes_backups_but_cannot_use_the_admin_protocol() -> Result<()> {
    let mut ensemble = three_members().lay_out()?;
    let directory = ensemble[1].home().to_owned();
    let admin = PeerCertificate::create(directory.join("admin.pem"), ADMIN_NAME).await?;
    let backup = PeerCertificate::create(directory.join("backup.pem"), BACKUP_NAME).await?;
    let trust_store = directory.join("trusted.pem");
    fs::write(&trust_store, [fs::read(&admin.path)?, fs::read(&backup.path)?].concat())?;
    ensemble.members().try_for_each(|member| admin.enable_quorum_tls(member, &trust_store))?;
    ensemble.start().await?;
    let leader = &ensemble[ensemble.roles().await?.0];

    let output_file = directory.join("taken.zabra");
    let mut command = Command::new(zabra_binary());
    command.args(["backup", "--from", &format!("127.0.0.1:{}", leader.peer_port)]);
    command.arg("--tls-ca").arg(&trust_store).arg("--tls-cert").arg(&backup.path);
    run(command.arg("--to").arg(&output_file)).await?;
    assert!(output_file.exists());

    assert_eq!(admin.get_status(leader).await?["id"], leader.id);
    assert!(backup.get_status(leader).await.is_err());
    Ok(())
}
