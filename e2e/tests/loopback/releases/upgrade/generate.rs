//! Writes the fixtures with the released binary. `ZABRA_GENERATE=1` replaces the committed ones.

use std::fs;
use std::time::Duration;

use zabra_client::wire::{Acl, Create, Op, perms};

use super::*;
use crate::releases::fixtures::{check_admin_json, check_backup, check_data_directories};

/// The longest that ZooKeeper allows, which is almost 35 years.
const MAX_TTL_MS: i64 = (1 << 40) - 1;

/// Creates one znode of each type below `root`, with Stat fields that differ from each other.
async fn create_znodes(client: &Client, root: &str) -> Result<()> {
    let join = |name: &str| format!("{root}/{name}");
    client.create(root, "ünïcode".as_bytes(), Persistent).await?;
    client.create(&format!("/sessions{root}"), b"owned", Ephemeral).await?;
    client.create(&join("binary"), &[0, 1, 254, 255], Persistent).await?;
    client.set_data(&join("binary"), &[255, 0, 128], ANY_VERSION).await?;
    client
        .create_with(Create { data: None, ..Create::new(&join("null"), b"", Persistent) })
        .await?;

    client.create(&join("private"), b"secret", Persistent).await?;
    let acl = [
        Acl::new(perms::ALL, "digest", "owner:c2VjcmV0"),
        Acl::new(perms::READ, "ip", "10.0.0.0/8"),
    ];
    client.set_acl(&join("private"), &acl, ANY_VERSION).await?;

    client.create(&join("queue"), b"", Persistent).await?;
    let (first, _) = client.create(&join("queue/n-"), b"first", PersistentSequential).await?;
    client.create(&join("queue/n-"), b"second", PersistentSequential).await?;
    client.delete(&first, ANY_VERSION).await?;

    // A child keeps the container and the expired TTL node until a test deletes it.
    let [container, container_child, short_ttl, short_ttl_child, long_ttl] =
        ["container", "container/child", "short-ttl", "short-ttl/child", "long-ttl"].map(join);
    let creates = [
        Create::new(&container, b"", Container),
        Create::new(&container_child, b"", Persistent),
        Create { ttl_ms: 1, ..Create::new(&short_ttl, b"", Ttl) },
        Create::new(&short_ttl_child, b"", Persistent),
        Create { ttl_ms: MAX_TTL_MS, ..Create::new(&long_ttl, b"", Ttl) },
    ];
    client.multi(&creates.map(Op::Create)).await?;
    Ok(())
}

async fn write_fixtures(output_directory: &Path) -> Result<()> {
    let spec = create_fixture_spec().set("snapshotLogBytes=16384");
    let (mut ensemble, admin) = start_released(spec).await?;
    let (leader, followers) = ensemble.roles().await?;
    let requests = fs::read_to_string(get_fixture_directory().join("admin-requests.jsonl"))?;
    let mut replies = String::new();
    for id in [followers[0], leader] {
        for request in requests.lines() {
            replies += &(admin.send_request(&ensemble[id], request).await? + "\n");
        }
    }
    ensure!(!replies.contains("not a request"), "a request is invalid:\n{replies}");
    fs::write(output_directory.join("admin-requests.jsonl"), requests)?;
    fs::write(output_directory.join("admin-replies.jsonl"), replies)?;

    ensemble.roles().await?;
    let session = Session::new(Duration::from_secs(600));
    let (client, _) = options(session).connect(&ensemble.connect_string()).await?;
    client.add_auth("digest", SUPER_USER).await?;
    for (path, data) in [
        ("/sessions", ""),
        ("/tenant/open", "tenant's"),
        ("/limited", "full"),
        ("/zookeeper/quota/limited", ""),
        (
            "/zookeeper/quota/limited/zookeeper_limits",
            "count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=1",
        ),
        ("/zookeeper/quota/limited/zookeeper_stats", "count=0,bytes=0"),
    ] {
        client.create(path, data.as_bytes(), Persistent).await?;
    }
    create_znodes(&client, "/snapshot").await?;
    wait_for_snapshots(&ensemble).await?;
    // With the default threshold, the remaining writes stay in the journal.
    ensemble.kill()?;
    ensemble.members().try_for_each(|member| member.remove_settings("snapshotLogBytes="))?;
    ensemble.start().await?;
    eventually("the session to resume", async || Ok(client.sync("/").await?)).await?;
    create_znodes(&client, "/journal").await?;

    let Session { id: session_id, password: session_password, .. } = client.session();
    let tree =
        ExpectedTree { session_id, session_password, znodes: read_znodes(&ensemble[1]).await? };
    fs::write(output_directory.join("tree.json"), serde_json::to_string_pretty(&tree)? + "\n")?;
    let hosts: Vec<_> =
        ensemble.members().map(|member| format!("127.0.0.1:{}", member.http_port)).collect();
    let mut backup = Command::new(get_released_binary());
    backup.args(["backup", "--auth", "super:test", "--from", &hosts.join(","), "--to"]);
    run(backup.arg(output_directory.join("backup.zabra"))).await?;

    ensemble.kill()?;
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "-czf"]).arg(output_directory.join("members.tar.gz"));
    run(tar.arg("-C").arg(ensemble[1].home().join("..")).args(["1/data", "2/data", "3/data"]))
        .await?;
    Ok(())
}

#[tokio::test]
async fn files_that_the_released_binary_writes_now_pass_the_fixture_checks() -> Result<()> {
    let output_directory = tempfile::tempdir()?;
    let output_directory = output_directory.path();
    write_fixtures(output_directory).await?;
    if std::env::var_os("ZABRA_GENERATE").is_some() {
        for entry in fs::read_dir(output_directory)? {
            let entry = entry?;
            fs::copy(entry.path(), get_fixture_directory().join(entry.file_name()))?;
        }
    }
    check_admin_json(output_directory)?;
    check_data_directories(output_directory).await?;
    check_backup(output_directory).await
}
