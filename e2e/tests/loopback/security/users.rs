//! Managed users, set over the administrative channel as the operator sets them.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use zabra_admin::{Credential, Directory, Grant, Quota, Reply, Request, Subtree, User};
use zabra_client::wire::{Acl, AddWatchMode, perms};

use super::*;

pub async fn start(spec: Spec) -> Result<Ensemble> {
    let mut ensemble = spec.set("sslQuorum=true").lay_out()?;
    let home = ensemble[1].home().to_owned();
    let script =
        format!("authority ca; issue ca peer; issue ca admin DNS:{}", zabra_admin::ADMIN_NAME);
    make_certificates(&home, &script).await?;
    for member in ensemble.members() {
        use_stores(member, "ssl.quorum", &home.join("peer.pem"), &home.join("ca.crt"))?;
    }
    ensemble.start().await?;
    Ok(ensemble)
}

/// Returns once every member has the new directory.
pub async fn set_users(
    ensemble: &Ensemble,
    revision: &str,
    users: &[User],
    deny_anonymous: bool,
) -> Result<()> {
    let directory = Directory { revision: revision.into(), deny_anonymous, users: users.to_vec() };
    administer(ensemble, ensemble.roles().await?.0, &Request::SetDirectory(directory)).await??;
    for member in ensemble.members() {
        eventually("the directory to arrive", async || {
            let status = administer(ensemble, member.id, &Request::Status).await??;
            ensure!(status.directory_revision == revision, "{status:?}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

async fn administer(ensemble: &Ensemble, id: u64, request: &Request) -> Result<Reply> {
    let mut client = Command::new("openssl")
        .args([
            "s_client",
            "-quiet",
            "-cert",
            "admin.pem",
            "-alpn",
            str::from_utf8(zabra_admin::ALPN)?,
        ])
        .args(["-connect", &format!("127.0.0.1:{}", ensemble[id].peer_port)])
        .current_dir(ensemble[1].home())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let (mut input, output) = client.stdin.take().zip(client.stdout.take()).context("no pipes")?;
    input.write_all((serde_json::to_string(request)? + "\n").as_bytes()).await?;
    let reply = within("a reply", BufReader::new(output).lines().next_line()).await??;
    Ok(serde_json::from_str(&reply.context("the member hung up")?)?)
}

pub fn solr(passwords: &[&str], grants: &[Grant]) -> User {
    let quota = Quota { nodes: Some(3), bytes: None };
    User {
        name: "solr".into(),
        credentials: passwords.iter().map(|word| Credential::new("solr", word)).collect(),
        subjects: Vec::new(),
        subtrees: vec![Subtree { path: "/apps/solr".into(), quota, grants: grants.to_vec() }],
    }
}

pub async fn log_in(member: &Member, password: &str) -> Result<(Client, Events)> {
    let (client, events) = member.connect().await?;
    client.add_auth("digest", format!("solr:{password}").as_bytes()).await?;
    Ok((client, events))
}

#[tokio::test]
async fn a_subtree_is_closed_to_requests_and_watches_until_it_is_granted() -> Result<()> {
    let ensemble = start(three_members()).await?;
    set_users(&ensemble, "1", &[solr(&["one"], &[])], false).await?;
    let (stranger, mut events) = ensemble[2].connect().await?;
    stranger.add_watch("/", AddWatchMode::PersistentRecursive).await?;

    let (owner, _) = log_in(&ensemble[1], "one").await?;
    owner.create("/apps/solr/open", b"state", Persistent).await?;
    owner.create("/public", b"", Persistent).await?;
    assert_eq!(next_event(&mut events).await?, watch(EventType::Created, "/public"));
    for path in ["/apps/solr", "/apps/solr/open", "/apps/solr/missing"] {
        assert_eq!(stranger.exists(path).await, Err(ErrorCode::NoAuth));
        assert_eq!(stranger.delete(path, ANY_VERSION).await, Err(ErrorCode::NoAuth));
    }

    let limits = "/zookeeper/quota/apps/solr/zookeeper_limits";
    assert_eq!(owner.delete(limits, ANY_VERSION).await, Err(ErrorCode::NoAuth));
    owner.create("/apps/solr/third", b"", Persistent).await?;
    assert_eq!(
        owner.create("/apps/solr/fourth", b"", Persistent).await,
        Err(ErrorCode::QuotaExceeded)
    );

    let everyone_reads = [Grant { user: None, permissions: perms::READ }];
    set_users(&ensemble, "2", &[solr(&["one"], &everyone_reads)], false).await?;
    assert_eq!(stranger.get_children("/apps/solr").await?.0.len(), 2);
    assert_eq!(stranger.get_data("/apps/solr/open").await?.0, b"state");
    assert_eq!(
        stranger.set_data("/apps/solr/open", b"", ANY_VERSION).await,
        Err(ErrorCode::NoAuth)
    );
    Ok(())
}

#[tokio::test]
async fn a_password_rotates_and_survives_a_restart_and_deletion_closes_connections() -> Result<()> {
    let mut ensemble = start(three_members()).await?;
    set_users(&ensemble, "1", &[solr(&["one"], &[])], true).await?;
    let anonymous = ensemble[3].client().await?;
    assert_eq!(anonymous.exists("/").await, Err(ErrorCode::SessionClosedRequireAuth));
    let (old, mut old_events) = log_in(&ensemble[1], "one").await?;
    old.create("/apps/solr/mine", b"kept", Persistent).await?;
    old.set_acl("/apps/solr/mine", &[Acl::new(perms::ALL, "auth", "")], ANY_VERSION).await?;

    set_users(&ensemble, "2", &[solr(&["two", "one"], &[])], true).await?;
    assert!(exists(&old, "/apps/solr/mine").await?);
    set_users(&ensemble, "3", &[solr(&["two"], &[])], true).await?;
    assert_eq!(next_event(&mut old_events).await?, Event::Disconnected);

    ensemble.kill()?;
    ensemble.start().await?;
    assert!(log_in(&ensemble[2], "one").await.is_err());
    let (new, mut events) = log_in(&ensemble[2], "two").await?;
    assert_eq!(new.get_data("/apps/solr/mine").await?.0, b"kept");

    set_users(&ensemble, "4", &[], false).await?;
    assert_eq!(next_event(&mut events).await?, Event::Disconnected);
    assert!(log_in(&ensemble[2], "two").await.is_err());
    assert_eq!(ensemble[3].client().await?.get_children("/apps").await?.0, ["solr"]);
    Ok(())
}
