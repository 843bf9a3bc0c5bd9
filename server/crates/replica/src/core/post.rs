//! The mail that the core is writing to each worker.

use std::sync::Arc;

use zabra_tree::Change;
use zabra_wire::WatchEvent;
use zabra_zab::Zxid;

use crate::Shared;
use crate::changes::Changes;
use crate::mail::{ConnectionId, Item, Mail, Run};

pub(super) struct Post {
    drafts: Vec<Mail>,
    changes: Option<Changes>,
}

impl Post {
    pub fn new(workers: usize) -> Self {
        Self {
            drafts: std::iter::repeat_with(Mail::default).take(workers).collect(),
            changes: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.drafts.iter().all(|mail| mail.items.is_empty())
    }

    pub fn for_worker(&mut self, worker: u16) -> &mut Mail {
        &mut self.drafts[usize::from(worker)]
    }

    pub fn for_connection(&mut self, connection: ConnectionId) -> &mut Mail {
        self.for_worker(connection.worker)
    }

    pub fn tell_all(&mut self, item: impl Fn() -> Item) {
        self.drafts.iter_mut().for_each(|mail| mail.items.push(item()));
    }

    pub fn reply(&mut self, connection: ConnectionId, frame: &[u8]) {
        let mail = self.for_connection(connection);
        let start = mail.replies.len();
        mail.replies.extend_from_slice(frame);
        mail.address_replies(connection, start);
    }

    pub fn close(&mut self, connection: ConnectionId, reason: &'static str) {
        self.for_connection(connection).items.push(Item::Close { connection, reason });
    }

    pub fn finish(&mut self, run: &Run) {
        let Run { connection, receipt, .. } = *run;
        self.for_connection(connection).items.push(Item::Finished { connection, receipt });
    }

    #[inline]
    pub fn announce(&mut self, shared: &Shared, zxid: Zxid, change: Change<'_>) {
        match change {
            Change::Node { event, path, acl } => {
                let (event, mut position) = (WatchEvent { kind: event, path }, None);
                for (mail, inbox) in self.drafts.iter_mut().zip(&shared.inboxes) {
                    if inbox.is_watching() {
                        let record = || self.changes.get_or_insert_default().push(event, acl, zxid);
                        mail.tell_of_change(*position.get_or_insert_with(record));
                    }
                }
            }
            Change::SessionOpened { .. } => {}
            Change::SessionMoved { id, .. } | Change::SessionClosed { id } => {
                self.tell_all(|| Item::Evicted { session: id });
            }
            Change::Directory => self.tell_all(|| Item::UsersChanged),
        }
    }

    /// Call this with the state locked for writing.
    pub fn send(&mut self, shared: &Shared, mut wake: impl FnMut(usize)) {
        let changes = self.changes.take().map(Arc::new);
        for (worker, mail) in self.drafts.iter_mut().enumerate() {
            if !mail.items.is_empty() {
                shared.inboxes[worker]
                    .post(Mail { changes: changes.clone(), ..std::mem::take(mail) });
                wake(worker);
            }
        }
    }
}
