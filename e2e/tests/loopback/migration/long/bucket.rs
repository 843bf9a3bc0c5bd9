//! Backups in a real S3-compatible server, behind a private certificate authority.

use std::process::Stdio;

use tokio::process::Child;
use zabra_e2e::loopback::tools_dir;

use crate::migration::backups::backup_as;
use crate::migration::*;

const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "key")];

const CERTIFICATES: &str = "
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
    $new -subj /CN=authority -keyout ca.key -out ca.pem
    $new -subj /CN=s3 -keyout s3.key -out s3.pem -CA ca.pem -CAkey ca.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";

/// SeaweedFS, on the ports of two members that never start. Returns its endpoint too.
async fn start_storage(spare: &Ensemble) -> Result<(Child, String)> {
    let home = spare[1].home();
    run(Command::new("sh").args(["-ec", CERTIFICATES]).current_dir(home)).await?;
    let ports =
        spare.members().flat_map(|m| [m.client_port, m.secure_port, m.http_port, m.peer_port]);
    let parts = ["s3", "master", "volume", "filer"].into_iter();
    let flags = parts.flat_map(|part| [format!("-{part}.port"), format!("-{part}.port.grpc")]);
    let server = Command::new(tools_dir().join("seaweedfs/bin/weed"))
        .args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"])
        .args(["-master.telemetry=false", "-master.volumeSizeLimitMB=64"])
        .args(["-s3", "-s3.port.iceberg=0", "-s3.key.file=s3.key", "-s3.cert.file=s3.pem"])
        .args(flags.zip(ports).map(|(flag, port)| format!("{flag}={port}")))
        .envs(KEYS)
        .current_dir(home)
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let endpoint = format!("https://127.0.0.1:{}", spare[1].client_port);
    let mut make_bucket = Command::new("curl");
    make_bucket.args(["-fsS", "--cacert", "ca.pem", "--aws-sigv4", "aws:amz:us-east-1:s3"]);
    make_bucket.args(["-u", "id:key", "-X", "PUT", &format!("{endpoint}/backups")]);
    eventually("a bucket", async || run(make_bucket.current_dir(home)).await).await?;
    Ok((server, endpoint))
}

#[tokio::test]
async fn a_backup_goes_to_a_bucket_over_https_and_comes_back() -> Result<()> {
    let spare = spec(Server::Zabra, 2).lay_out()?;
    let (_storage, endpoint) = start_storage(&spare).await?;
    let authority = spare[1].home().join("ca.pem");
    let at_storage = |mut command: Command| {
        command.env_clear().envs(KEYS).env("AWS_ENDPOINT_URL", &endpoint);
        command
    };

    let old = spec(Server::Zabra, 1).start().await?;
    let client = old[1].client().await?;
    // Enough for an upload in several parts.
    for _ in 0..20 {
        client.create("/large-", &vec![7; 900_000], PersistentSequential).await?;
    }
    let mut take = at_storage(backup_as(SUPER_USER, &old, "s3://backups".as_ref()));
    refused(take.args(["--keep", "1"]), "set SSL_CERT_FILE").await?;
    run(take.env("SSL_CERT_FILE", &authority)).await?;
    let printed = run(&mut take).await?;
    assert!(printed.contains("removed s3://backups/"), "{printed}");
    let kept = printed.lines().find_map(|line| line.strip_prefix("wrote and verified "));
    let kept = kept.context("no backup was named")?;
    refused(take.env("AWS_SECRET_ACCESS_KEY", "wrong"), "403").await?;
    let plain = endpoint.replace("https", "http");
    refused(take.env("AWS_ENDPOINT_URL", plain), "AWS_ALLOW_HTTP").await?;

    let mut new = spec(Server::Zabra, 1).lay_out()?;
    let mut restore = at_storage(zabra("restore", &[("from", &kept), ("to", &new[1].data_dir())]));
    run(restore.env("SSL_CERT_FILE", &authority)).await?;
    new.start().await?;
    run(&mut diff(&old, &new)).await.map(drop)
}
