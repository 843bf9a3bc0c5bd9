use super::*;

/// The server takes any source but 127.0.0.1 and ::1 for another host.
const OTHER_HOST: &str = "127.0.0.2";

/// Returns the status and the body.
pub async fn fetch(
    member: &Member,
    source: &str,
    path: &str,
    login: &str,
) -> Result<(u16, String)> {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--write-out", "%{http_code}", "--interface", source]);
    if !login.is_empty() {
        curl.args(["--header", &format!("Authorization: digest {login}")]);
    }
    let output = run(curl.arg(format!("http://127.0.0.1:{}/{path}", member.http_port))).await?;
    let (body, status) = output.split_at(output.len() - 3);
    Ok((status.parse()?, body.to_owned()))
}

#[tokio::test]
async fn anonymous_caller_on_another_host_gets_only_probes_and_figures() -> Result<()> {
    let mut ensemble = standalone().set(SUPER_DIGEST).start().await?;
    let member = &mut ensemble[1];
    let _client = member.client().await?;
    let (_, list) = fetch(member, OTHER_HOST, "commands", "").await?;
    let list: serde_json::Value = serde_json::from_str(&list)?;
    for name in list["commands"].as_array().context("no list")?.iter().filter_map(|it| it.as_str())
    {
        let (_, body) = fetch(member, OTHER_HOST, &format!("commands/{name}"), "").await?;
        let details = ["127.0.0.1", "localhost", "ensemble-", "host.name"];
        assert!(!details.iter().any(|detail| body.contains(detail)), "{body}");
    }
    for path in ["livez", "readyz", "metrics", "commands/ruok", "commands/mntr", "commands/leader"]
    {
        assert_eq!(fetch(member, OTHER_HOST, path, "").await?.0, 200, "{path}");
    }
    for path in ["commands/conf", "commands/stat"] {
        assert_eq!(fetch(member, OTHER_HOST, path, "").await?.0, 401);
        assert_eq!(fetch(member, OTHER_HOST, path, "super:test").await?.0, 200);
        assert_eq!(fetch(member, "127.0.0.1", path, "").await?.0, 200);
    }

    member.kill()?;
    member.configure("admin.enableServer=true")?;
    member.start().await?;
    assert_eq!(fetch(member, OTHER_HOST, "commands/conf", "").await?.0, 200);
    Ok(())
}

#[tokio::test]
async fn failed_super_user_logins_are_logged_counted_and_throttled_by_address() -> Result<()> {
    let ensemble = standalone().set(SUPER_DIGEST).start().await?;
    let member = &ensemble[1];
    let mut failure_count = 1;
    while fetch(member, OTHER_HOST, "commands/cons", "super:hunter2").await?.0 != 429 {
        failure_count += 1;
        assert!(failure_count < 30, "the logins are not throttled");
    }
    let (_, metrics) = fetch(member, OTHER_HOST, "metrics", "").await?;
    assert!(metrics.contains(&format!("zabra_auth_failures_total {failure_count}\n")), "{metrics}");
    let log = member.log();
    assert!(log.contains("a login failed") && log.contains(OTHER_HOST) && !log.contains("hunter2"));
    assert_eq!(fetch(member, "127.0.0.1", "commands/cons", "super:test").await?.0, 200);
    Ok(())
}

#[tokio::test]
async fn disabled_admin_snapshot_refuses_backups_over_http() -> Result<()> {
    let ensemble =
        standalone().set(SUPER_DIGEST).set("admin.snapshot.enabled=false").start().await?;
    assert_eq!(fetch(&ensemble[1], "127.0.0.1", "backup", "super:test").await?.0, 501);
    Ok(())
}
