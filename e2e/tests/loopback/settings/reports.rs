use super::http_access::fetch;
use super::*;

#[tokio::test]
async fn pinned_cluster_version_shows_in_mntr_metrics_and_status() -> Result<()> {
    let ensemble = three_members().set("clusterVersion=1").start().await?;
    let (member, latest) = (&ensemble[1], zabra_admin::ClusterVersion::LATEST.0);
    let monitor = member.ask("mntr").await?;
    let expected = format!("zk_cluster_version\t1\nzk_supported_cluster_version\t{latest}\n");
    assert!(monitor.contains(&expected), "{monitor}");
    let (_, metrics) = fetch(member, "127.0.0.1", "metrics", "").await?;
    assert!(metrics.contains("\nzabra_cluster_version 1\n"), "{metrics}");
    assert!(metrics.contains(&format!("\nzabra_supported_cluster_version {latest}\n")));

    let mut status = Command::new(zabra_binary());
    let (_, text) =
        attempt(status.args(["status", "--server", &member.host().to_string()])).await?;
    let expected = format!("Cluster version 1, of {latest} supported: members can be rolled back");
    assert!(text.contains(&expected), "{text}");
    Ok(())
}
