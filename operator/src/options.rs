//! The operator's flags.

use std::net::SocketAddr;

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// The server image for new ensembles that name none.
    #[arg(long, env = "ZABRA_SERVER_IMAGE")]
    pub server_image: String,
    /// The only namespace to watch. Empty means all.
    #[arg(long, env = "ZABRA_WATCH_NAMESPACE", default_value = "")]
    pub watch_namespace: String,
    /// The operator's own namespace, which holds its Lease.
    #[arg(long, env = "POD_NAMESPACE")]
    pub namespace: String,
    /// This replica's name in the Lease and in events.
    #[arg(long, env = "POD_NAME")]
    pub identity: String,
    /// The DNS suffix of the cluster's Services.
    #[arg(long, env = "ZABRA_CLUSTER_DOMAIN", default_value = "cluster.local")]
    pub cluster_domain: String,
    /// Where to serve /livez, /readyz and /metrics.
    #[arg(long, env = "ZABRA_HTTP_ADDRESS", default_value = "0.0.0.0:8080")]
    pub http_address: SocketAddr,
    /// How to write the log, which RUST_LOG filters.
    #[arg(long, env = "ZABRA_LOG_FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl Options {
    pub fn watched_namespace(&self) -> Option<&str> {
        Some(self.watch_namespace.as_str()).filter(|namespace| !namespace.is_empty())
    }
}
