//! Looking into a running member from outside its tasks.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use zabra_replica::{Core, Worker};

use super::core_task::Input;
use super::site::Site;

#[derive(Clone)]
pub struct Handle {
    pub(super) inputs: mpsc::UnboundedSender<Input>,
    pub(super) sites: Arc<[Arc<Site>]>,
}

impl Handle {
    /// Runs `visit` between the core's turns, so it must be quick. Once the core has stopped,
    /// which ends the process, this never completes.
    pub async fn with_core<T: Send + 'static>(
        &self,
        visit: impl FnOnce(&mut Core) -> T + Send + 'static,
    ) -> T {
        let (answer, answered) = oneshot::channel();
        _ = self.inputs.send(Input::Visit(Box::new(|core| _ = answer.send(visit(core)))));
        match answered.await {
            Ok(value) => value,
            Err(_) => std::future::pending().await,
        }
    }

    /// Runs `visit` on each worker, whose clients wait meanwhile.
    pub fn with_workers<T>(&self, mut visit: impl FnMut(&mut Worker) -> T) -> Vec<T> {
        self.sites.iter().map(|site| visit(&mut site.lock().worker)).collect()
    }
}
