//! The requests that manage watches.

use zabra_wire::{
    AddWatchMode, ErrorCode, EventType, Put, SetWatches, WatchEvent, WatcherType, frame, perms,
};

use super::connection::Wait;
use super::turn::Turn;
use super::watches::watch_bytes;
use crate::Limit;
use crate::read::WatchKinds;

/// Marks an event for a change made while the client was away.
const UNKNOWN_ZXID: i64 = -1;

impl Turn<'_> {
    pub(super) fn add_watch(
        &mut self,
        xid: i32,
        path: &str,
        mode: AddWatchMode,
    ) -> Result<(), Wait> {
        self.require_quiet()?;
        if !self.admit_watch(path) {
            return self.reply_alone(xid, Err(ErrorCode::System));
        }
        let output = &mut self.connection.output;
        let reply = frame::begin_reply(output, xid, self.state.zxid.to_wire());
        output.put_i32(0);
        reply.end(output, Ok(()));
        let kinds = match mode {
            AddWatchMode::Persistent => WatchKinds::PERSISTENT,
            AddWatchMode::PersistentRecursive => WatchKinds::RECURSIVE,
        };
        self.watch(path, kinds);
        Ok(())
    }

    pub(super) fn check_watches(
        &mut self,
        xid: i32,
        path: &str,
        kind: WatcherType,
        remove: bool,
    ) -> Result<(), Wait> {
        let kinds = match kind {
            WatcherType::Children => WatchKinds::CHILDREN,
            WatcherType::Data => WatchKinds::DATA,
            WatcherType::Any => WatchKinds::all(),
            WatcherType::Persistent => WatchKinds::PERSISTENT,
            WatcherType::PersistentRecursive => WatchKinds::RECURSIVE,
        };
        let slot = self.connection.id.slot;
        let found = self.common.watches.has(slot, path, kinds);
        self.reply_alone(xid, found.ok_or(ErrorCode::NoWatcher))?;
        if remove {
            self.common.watches.remove(slot, path, kinds);
        }
        Ok(())
    }

    pub(super) fn set_watches(&mut self, xid: i32, watches: &SetWatches<'_>) -> Result<(), Wait> {
        self.require_quiet()?;
        // Clients ignore this request's error, and no event ends a persistent watch. Closing the
        // connection is the only signal, and sends the client to another member.
        let persistent_paths = watches.persistent.iter().chain(watches.recursive);
        if !self.has_restore_capacity(persistent_paths.map(watch_bytes).sum()) {
            self.common.counters.refuse(Limit::Watches, self.connection.address);
            return self.dismiss(xid, ErrorCode::System);
        }
        watches.persistent.iter().for_each(|path| self.watch(path, WatchKinds::PERSISTENT));
        watches.recursive.iter().for_each(|path| self.watch(path, WatchKinds::RECURSIVE));

        let (tree, seen) = (&self.state.tree, watches.relative_zxid);
        for path in watches.data {
            let missed = match tree.stat(path) {
                None => Some(EventType::Deleted),
                Some(stat) => (stat.mzxid > seen).then_some(EventType::DataChanged),
            };
            self.restore(path, WatchKinds::DATA, missed);
        }
        for path in watches.exist {
            self.restore(path, WatchKinds::DATA, tree.stat(path).map(|_| EventType::Created));
        }
        for path in watches.child {
            let missed = match tree.stat(path) {
                None => Some(EventType::Deleted),
                Some(stat) => (stat.pzxid > seen).then_some(EventType::ChildrenChanged),
            };
            self.restore(path, WatchKinds::CHILDREN, missed);
        }
        self.reply_alone(xid, Ok(()))
    }

    /// Fires a one-shot watch that has missed an event, and otherwise sets it again. One that is
    /// over the budget fires as well, so that the client reads again and sees the error.
    fn restore(&mut self, path: &str, kinds: WatchKinds, missed: Option<EventType>) {
        let (tree, caller) = (&self.state.tree, &self.connection.caller);
        let visible = match tree.acl(path) {
            Some(acl) => tree.directory().permits(caller, path, acl, perms::READ),
            None => tree.directory().reaches(caller, path, perms::READ),
        };
        let kind = match missed.filter(|_| visible) {
            Some(kind) => kind,
            None if self.admit_watch(path) => return self.watch(path, kinds),
            None if kinds == WatchKinds::CHILDREN => EventType::ChildrenChanged,
            None => EventType::DataChanged,
        };
        frame::put_event(&mut self.connection.output, UNKNOWN_ZXID, &WatchEvent { kind, path });
    }
}
