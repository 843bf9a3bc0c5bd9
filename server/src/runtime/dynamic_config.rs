//! Keeps the server lines on disk equal to the membership.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use zabra_replica::Mode;
use zabra_zab::Membership;

use super::Handle;
use crate::settings::DynamicConfigWriter;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) async fn write_memberships(
    writer: DynamicConfigWriter,
    handle: Handle,
    mut memberships: watch::Receiver<Option<Arc<Membership>>>,
) {
    let (writer, mut has_warned) = (Arc::new(writer), false);
    while memberships.changed().await.is_ok() {
        // Until it serves, a member replays memberships that may be older than its files.
        while handle.with_core(|core| core.mode()).await != Mode::Open {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        let Some(membership) = memberships.borrow_and_update().clone() else { continue };
        let writer = writer.clone();
        let result = tokio::task::spawn_blocking(move || writer.store_membership(&membership));
        let result = result.await.expect("writing the files does not panic");
        if let Err(error) = &result
            && !has_warned
        {
            tracing::warn!(
                "cannot write the dynamic configuration: {error:#}. Make zoo.cfg replaceable, or \
                 update its server lines after each reconfig: a member that loses its disk knows \
                 only those"
            );
        }
        has_warned = result.is_err();
    }
}
