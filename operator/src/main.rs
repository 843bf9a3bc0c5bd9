use std::io::{IsTerminal, Write};
use std::sync::Arc;

use anyhow::{Context, bail};
use clap::Parser;
use kube::{Client, Config};
use kube_lease_manager::LeaseManagerBuilder;
use tokio::net::{TcpListener, lookup_host};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;
use zabra_operator::metrics::{self, Metrics};
use zabra_operator::names::OPERATOR;
use zabra_operator::options::{LogFormat, Options};
use zabra_operator::{api, controller};

/// kube's controller would put a long span before every line. `RUST_LOG` can name it again.
const QUIET_CONTROLLER: &str = "kube_runtime::controller=warn";
const LEASE_SECONDS: u64 = 15;
const LEASE_GRACE_SECONDS: u64 = 10;

/// Runs Zabra ensembles on Kubernetes.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// Print the custom resource definitions and exit.
    #[arg(long, exclusive = true)]
    print_crds: bool,
    #[command(flatten)]
    options: Option<Options>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match Cli::parse() {
        Cli { print_crds: false, options: Some(options) } => run(options).await,
        _ => api::definitions()
            .iter()
            .try_for_each(|crd| Ok(std::io::stdout().write_all(api::to_yaml(crd)?.as_bytes())?)),
    }
}

async fn run(options: Options) -> anyhow::Result<()> {
    start_logging(options.log_format);
    let mut config = Config::infer().await.context("cannot find the Kubernetes API")?;
    // A refused eviction must be planned afresh, not repeated on the word of an old observation.
    config.default_retry = false;
    let client = Client::try_from(config)?;

    check_cluster_domain(&options.cluster_domain).await?;

    let metrics = Arc::new(Metrics::default());
    let listener = TcpListener::bind(options.http_address)
        .await
        .with_context(|| format!("cannot listen on {}", options.http_address))?;
    tokio::spawn(axum::serve(listener, metrics::routes(metrics.clone())).into_future());

    let lease = LeaseManagerBuilder::new(client.clone(), OPERATOR)
        .with_namespace(&options.namespace)
        .with_identity(&options.identity)
        .with_duration(LEASE_SECONDS)
        .with_grace(LEASE_GRACE_SECONDS)
        .build()
        .await
        .context("cannot create the Lease")?;
    let (mut leading, lease_task) = lease.watch().await;
    let lead = async {
        leading.wait_for(|leading| *leading).await?;
        tracing::info!(identity = options.identity, "acquired the Lease");
        metrics.leading.set(1);
        tokio::select! {
            () = controller::run(client, options, metrics) => bail!("the watches ended"),
            _ = leading.wait_for(|leading| !leading) => bail!("lost the Lease"),
        }
    };

    let mut terminate = signal(SignalKind::terminate())?;
    let outcome = tokio::select! {
        outcome = lead => outcome,
        _ = terminate.recv() => Ok(()),
        _ = tokio::signal::ctrl_c() => Ok(()),
    };
    // Closing the channel releases the Lease, so that a new pod need not wait for it to lapse.
    drop(leading);
    outcome.and(lease_task.await?.map(drop).context("cannot release the Lease"))
}

/// Under a wrong domain, members would be given names by which they cannot find each other, and
/// would then have no quorum with which to change them back.
async fn check_cluster_domain(domain: &str) -> anyhow::Result<()> {
    let host = format!("kubernetes.default.svc.{domain}");
    let addresses = lookup_host((format!("{host}."), 0)).await;
    addresses.map(drop).with_context(|| format!("cannot resolve {host}: check --cluster-domain"))
}

fn start_logging(format: LogFormat) {
    let chosen = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
    let filter = format!("{QUIET_CONTROLLER},{chosen}");
    let logger = tracing_subscriber::fmt().with_env_filter(filter);
    match format {
        LogFormat::Text => logger.with_ansi(std::io::stdout().is_terminal()).init(),
        LogFormat::Json => logger.json().init(),
    }
}
