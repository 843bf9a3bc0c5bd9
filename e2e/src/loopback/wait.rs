//! Waiting for conditions.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::time::{sleep, timeout};

/// Long enough for a busy machine. Only a failure waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Repeats `probe` until it succeeds. Gives up with its last error.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let mut last_error = anyhow!("no answer");
    let retry = async {
        loop {
            match probe().await {
                Ok(value) => return value,
                Err(error) => last_error = error,
            }
            sleep(POLL_INTERVAL).await;
        }
    };
    within(what, retry).await.map_err(|timed_out| last_error.context(timed_out))
}

pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> Result<T> {
    timeout(PATIENCE, future).await.ok().with_context(|| format!("waited {PATIENCE:?} for {what}"))
}
