//! Admission of watches. One that is admitted is kept for as long as its connection.

use zabra_wire::{ErrorCode, Request};

use super::Common;
use super::connection::Wait;
use super::turn::Turn;
use super::watches::watch_bytes;
use crate::Limit;
use crate::read::WatchKinds;

/// A connection may hold this many times what is still free. The one with the most watches is
/// therefore rejected first, and the others still find capacity.
const SHARE_OF_FREE_BYTES: usize = 32;
/// Persistent watches that are being restored may exceed the budget by this fraction of it.
const RESTORE_RESERVE_DIVISOR: usize = 16;
/// Workers exchange their totals after growing by this fraction of the budget.
const EXCHANGES_PER_BUDGET: usize = 1024;

/// What a worker knows of the other workers' watches.
#[derive(Default)]
pub(super) struct WatchBudget {
    other_workers_bytes: usize,
    /// This worker's total at the last exchange.
    reported_bytes: usize,
}

impl Common {
    pub(super) fn exchange_watch_bytes(&mut self) {
        let reported_bytes = self.watches.total_bytes();
        let total_bytes = self.shared.report_watch_bytes(self.index, reported_bytes);
        self.watch_budget =
            WatchBudget { other_workers_bytes: total_bytes - reported_bytes, reported_bytes };
    }

    /// The memory of all workers' watches, with `added_bytes` more.
    #[inline]
    fn estimate_watch_bytes(&mut self, added_bytes: usize) -> usize {
        let own_bytes = self.watches.total_bytes();
        let exchange_bytes = self.shared.settings.client_bytes_max / EXCHANGES_PER_BUDGET;
        if own_bytes.abs_diff(self.watch_budget.reported_bytes) + added_bytes > exchange_bytes {
            self.exchange_watch_bytes();
        }
        own_bytes + self.watch_budget.other_workers_bytes + added_bytes
    }
}

impl Turn<'_> {
    /// Whether the watch that `request` may set is admitted. Otherwise it has been answered.
    #[inline]
    pub(super) fn admit_read(&mut self, xid: i32, request: &Request<'_>) -> Result<bool, Wait> {
        let (Request::Exists { path, watch: true }
        | Request::GetData { path, watch: true }
        | Request::GetChildren { path, watch: true }
        | Request::GetChildren2 { path, watch: true }) = *request
        else {
            return Ok(true);
        };
        // A read that is with the core sets its watch later, of at most twice its own weight.
        if self.has_watch_capacity(path, 2 * self.common.in_flight_bytes) {
            return Ok(true);
        }
        self.require_quiet()?;
        if self.admit_watch(path) {
            return Ok(true);
        }
        self.reply_alone(xid, Err(ErrorCode::System)).map(|()| false)
    }

    /// Whether the connection may watch `path`. A rejection is counted.
    #[inline]
    pub(super) fn admit_watch(&mut self, path: &str) -> bool {
        let is_admitted = self.has_watch_capacity(path, 0)
            || self.common.watches.has(self.connection.id.slot, path, WatchKinds::all());
        if !is_admitted {
            self.common.counters.refuse(Limit::Watches, self.connection.address);
        }
        is_admitted
    }

    /// Whether persistent watches of `added_bytes` can be restored.
    pub(super) fn has_restore_capacity(&mut self, added_bytes: usize) -> bool {
        let budget_bytes = self.common.shared.settings.client_bytes_max;
        let limit_bytes = budget_bytes + budget_bytes / RESTORE_RESERVE_DIVISOR;
        added_bytes == 0 || self.common.estimate_watch_bytes(added_bytes) <= limit_bytes
    }

    #[inline]
    fn has_watch_capacity(&mut self, path: &str, pending_bytes: usize) -> bool {
        let added_bytes = watch_bytes(path);
        let total_bytes = self.common.estimate_watch_bytes(added_bytes) + pending_bytes;
        let free_bytes = self.common.shared.settings.client_bytes_max.saturating_sub(total_bytes);
        let held_bytes =
            self.common.watches.bytes(self.connection.id.slot) + added_bytes + pending_bytes;
        held_bytes / SHARE_OF_FREE_BYTES < free_bytes
    }
}
