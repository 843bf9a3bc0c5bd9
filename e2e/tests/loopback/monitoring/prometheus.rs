use std::fs;
use std::process::Stdio;

use zabra_e2e::loopback::{Identity, tools_dir};

use super::*;

const CHART_FILES: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/zabra-operator/monitoring");

fn tool(name: &str) -> Command {
    Command::new(tools_dir().join("prometheus").join(name))
}

#[tokio::test]
async fn the_alerts_fire_when_they_should_and_link_to_their_advice() -> Result<()> {
    let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/loopback/monitoring/alert-cases.yaml");
    run(tool("promtool").args(["test", "rules", cases])).await?;

    let (rules, cases) =
        (fs::read_to_string(format!("{CHART_FILES}/alerts.yaml"))?, fs::read_to_string(cases)?);
    let advice = include_str!("../../../../docs/alerts.md");
    for alert in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(rules.contains(&format!("docs/alerts.md#{}\n", alert.to_lowercase())), "{alert}");
        assert!(advice.contains(&format!("## {alert}\n")) && cases.contains(alert), "{alert}");
    }
    Ok(())
}

#[tokio::test]
async fn every_query_finds_its_series_in_a_real_prometheus() -> Result<()> {
    let mut ensemble = three_members().set("memoryLimitBytes=1000000000").lay_out()?;
    let home = ensemble[1].home().to_owned();
    let identity = Identity::create(&home.join("peer"), "CN=localhost")?;
    ensemble.members().try_for_each(|member| identity.serve_peers(member))?;
    ensemble.start().await?;

    let (_, metrics) = get(ensemble[ensemble.roles().await?.0].http_port, "/metrics", &[]).await?;
    let manual = include_str!("../../../../docs/monitoring.md");
    for name in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(manual.contains(&format!("`{name}")), "{name} is not in the manual");
    }

    // These are the labels that the chart's PodMonitor adds.
    let targets = ensemble.members().map(|member| {
        let labels = json!({ "namespace": "n", "ensemble": "e", "member": member.id.to_string() });
        json!({ "targets": [format!("127.0.0.1:{}", member.http_port)], "labels": labels })
    });
    let job = json!({ "job_name": "zabra", "static_configs": targets.collect::<Value>() });
    let config = json!({ "global": { "scrape_interval": "500ms" }, "scrape_configs": [job] });
    fs::write(home.join("prometheus.yml"), config.to_string())?;
    let port = ensemble[1].secure_port;
    let _prometheus = tool("prometheus")
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=series"])
        .arg(format!("--web.listen-address=127.0.0.1:{port}"))
        .current_dir(&home)
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;

    let dashboard = fs::read_to_string(format!("{CHART_FILES}/dashboard.json"))?;
    let filled = [("$namespace", "n"), ("$ensemble", "e"), ("$__rate_interval", "1m")];
    let dashboard = filled.iter().fold(dashboard, |text, (name, value)| text.replace(name, value));
    let dashboard: Value = serde_json::from_str(&dashboard)?;
    let panels = dashboard["panels"].as_array().context("no panels")?;
    let targets = panels.iter().filter_map(|panel| panel["targets"].as_array()).flatten();
    let rules = fs::read_to_string(format!("{CHART_FILES}/alerts.yaml"))?;
    let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    let alerted = words.filter(|word| word.starts_with("zabra_") && !word.contains("_operator_"));

    let client = ensemble[1].client().await?;
    for query in targets.filter_map(|target| target["expr"].as_str()).chain(alerted) {
        eventually(query, async || {
            client.create("/n", b"", EphemeralSequential).await?;
            let form = ["--data-urlencode", &format!("query={query}")];
            let reply: Value = serde_json::from_str(&get(port, "/api/v1/query", &form).await?.1)?;
            let value = reply["data"]["result"][0]["value"][1].as_str();
            ensure!(value.is_some_and(|value| value != "NaN"), "{reply}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}
