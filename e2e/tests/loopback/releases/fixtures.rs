//! The current release reads the files in `fixtures-0.1.0`.

use std::fs;
use std::time::Duration;

use serde::de::DeserializeOwned;
use zabra_admin::{ClusterVersion, Reply, Request};

use super::*;
use crate::mistakes::assert_start_refused;

fn read_expected_tree(fixture_directory: &Path) -> Result<ExpectedTree> {
    Ok(serde_json::from_slice(&fs::read(fixture_directory.join("tree.json"))?)?)
}

async fn unpack_members(fixture_directory: &Path) -> Result<Ensemble> {
    let ensemble = create_fixture_spec().lay_out()?;
    let mut tar = Command::new("tar");
    tar.arg("-xzf").arg(fixture_directory.join("members.tar.gz"));
    run(tar.arg("-C").arg(ensemble[1].home().join(".."))).await?;
    Ok(ensemble)
}

fn assert_same_znodes(actual: &BTreeMap<String, Value>, expected: &BTreeMap<String, Value>) {
    for path in actual.keys().chain(expected.keys()) {
        assert_eq!(actual.get(path), expected.get(path), "{path}");
    }
}

/// Checks the state that no read shows: quotas, managed users, and the types of znodes.
async fn check_behaviour(member: &Member) -> Result<()> {
    let (anonymous, tenant) = (member.client().await?, connect_as(member, b"tenant:test").await?);
    assert_eq!(anonymous.get_data("/tenant/open").await.err(), Some(ErrorCode::NoAuth));
    assert_eq!(tenant.get_data("/tenant/open").await?.0, b"tenant's");
    for path in ["/tenant/excess", "/limited/excess"] {
        let created = tenant.create(path, b"", Persistent).await;
        assert_eq!(created.err(), Some(ErrorCode::QuotaExceeded), "{path}");
    }
    for root in ["/snapshot", "/journal"] {
        let (path, _) =
            anonymous.create(&format!("{root}/queue/n-"), b"", PersistentSequential).await?;
        assert_eq!(path, format!("{root}/queue/n-0000000002"));
        anonymous.delete(&format!("{root}/container/child"), ANY_VERSION).await?;
        anonymous.delete(&format!("{root}/short-ttl/child"), ANY_VERSION).await?;
        disappearance(&anonymous, &format!("{root}/container")).await?;
        disappearance(&anonymous, &format!("{root}/short-ttl")).await?;
        assert!(exists(&anonymous, &format!("{root}/long-ttl")).await?);
    }
    Ok(())
}

pub async fn check_data_directories(fixture_directory: &Path) -> Result<()> {
    let expected = read_expected_tree(fixture_directory)?;
    let mut ensemble = unpack_members(fixture_directory).await?;
    ensemble
        .members()
        .try_for_each(|member| member.configure("znode.container.checkIntervalMs=100"))?;
    // The second start also reads what the first one wrote.
    for _ in 0..2 {
        ensemble.kill()?;
        ensemble.start().await?;
        for member in ensemble.members() {
            assert_same_znodes(&read_znodes(member).await?, &expected.znodes);
        }
    }
    let (id, password) = (expected.session_id, expected.session_password);
    let session = Session { id, password, ..Session::new(Duration::from_secs(600)) };
    let (owner, _) = options(session).connect(&ensemble.connect_string()).await?;
    assert_eq!(owner.get_ephemerals("/").await?.len(), 2);
    owner.close().await?;
    assert!(!exists(&ensemble[1].client().await?, "/sessions/snapshot").await?);
    check_behaviour(&ensemble[1]).await
}

pub async fn check_backup(fixture_directory: &Path) -> Result<()> {
    let mut ensemble =
        create_fixture_spec().set("znode.container.checkIntervalMs=100").lay_out()?;
    let mut restore = Command::new(zabra_binary());
    restore.args(["restore", "--from"]).arg(fixture_directory.join("backup.zabra"));
    run(restore.arg("--to").arg(ensemble[1].data_dir())).await?;
    ensemble.start().await?;

    // A restore ends all sessions, which also changes the Stat of their ephemerals' parent.
    let mut expected = read_expected_tree(fixture_directory)?.znodes;
    expected.retain(|path, _| !path.starts_with("/sessions"));
    let mut actual = read_znodes(&ensemble[2]).await?;
    assert!(actual.remove("/sessions").is_some());
    assert_same_znodes(&actual, &expected);
    check_behaviour(&ensemble[2]).await
}

/// Whether `current` has each field of `released`, with the same value.
fn is_superset(current: &Value, released: &Value) -> bool {
    match (current, released) {
        (Value::Object(current), Value::Object(released)) => released
            .iter()
            .all(|(key, value)| current.get(key).is_some_and(|own| is_superset(own, value))),
        (Value::Array(current), Value::Array(released)) => {
            current.len() == released.len()
                && current.iter().zip(released).all(|(own, value)| is_superset(own, value))
        }
        _ => current == released,
    }
}

/// Parses each line, and checks that release 0.1.0 would find its fields in what `T` writes.
fn parse_lines<T: DeserializeOwned + Serialize>(path: &Path) -> Result<Vec<T>> {
    let parse_line = |line| {
        let parsed: T =
            serde_json::from_str(line).with_context(|| format!("cannot parse {line}"))?;
        let written = serde_json::to_value(&parsed)?;
        ensure!(is_superset(&written, &serde_json::from_str(line)?), "{line} became {written}");
        Ok(parsed)
    };
    let text = fs::read_to_string(path)?;
    text.lines().map(parse_line).collect()
}

pub fn check_admin_json(fixture_directory: &Path) -> Result<()> {
    let requests = parse_lines::<Request>(&fixture_directory.join("admin-requests.jsonl"))?;
    let replies = parse_lines::<Reply>(&fixture_directory.join("admin-replies.jsonl"))?;
    assert_eq!((requests.len(), replies.len()), (7, 14));
    assert!(replies.iter().flatten().any(|status| status.followers.len() == 2));
    for status in replies.iter().flatten() {
        let versions = [status.cluster_version, status.supported_version];
        assert_eq!(versions, [ClusterVersion::FIRST; 2]);
    }
    Ok(())
}

#[tokio::test]
async fn released_data_directories_open_with_all_znodes_sessions_and_users() -> Result<()> {
    check_data_directories(&get_fixture_directory()).await
}

#[tokio::test]
async fn released_backup_restores_all_persistent_znodes_and_users() -> Result<()> {
    check_backup(&get_fixture_directory()).await
}

#[test]
fn released_admin_json_is_read_and_written_without_loss() -> Result<()> {
    check_admin_json(&get_fixture_directory())
}

#[tokio::test]
async fn released_data_directory_without_its_journal_stops_the_start() -> Result<()> {
    let mut ensemble = unpack_members(&get_fixture_directory()).await?;
    let member = &mut ensemble[1];
    let roots = [member.data_dir(), member.home().join("unmounted")];
    fs::rename(member.data_dir().join("zabra-journal"), member.home().join("volume"))?;
    member.configure(&format!("dataLogDir={}", roots[1].display()))?;
    assert_start_refused(member, &roots, "dataLogDir").await
}
