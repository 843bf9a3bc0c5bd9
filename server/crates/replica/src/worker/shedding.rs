//! Keeping what clients hold, in watches and in unread output, within one budget for all workers.
//!
//! Large reads wait while much is unread. Events cannot wait, so past the budget the connection
//! with the most unread output is closed, and may reconnect. Watches are limited on admission.

use super::Worker;
use crate::Limit;
use crate::shared::Holdings;

/// A count visits every connection, so it is made at ticks and after this share of the budget.
const RECOUNTS_PER_BUDGET: usize = 16;
/// Output may take this fraction of the budget even when watches have taken all of it.
const OUTPUT_RESERVE_DIVISOR: usize = 8;

impl Worker {
    #[inline]
    pub(super) fn shed_after_growth(&mut self) {
        let budget_bytes = self.common.shared.settings.client_bytes_max;
        if self.common.grown_bytes > budget_bytes / RECOUNTS_PER_BUDGET {
            self.shed();
        }
    }

    pub(super) fn shed(&mut self) {
        let common = &mut self.common;
        let budget_bytes = common.shared.settings.client_bytes_max;
        common.grown_bytes = 0;
        common.exchange_watch_bytes();
        loop {
            let (watch_bytes, awaited_bytes) =
                (common.watches.total_bytes(), common.awaited_reply_bytes);
            let mut ours = Holdings { watch_bytes, awaited_bytes, ..Holdings::default() };
            let mut largest = None;
            for connection in self.connections.iter_mut() {
                let bytes = connection.unsent().len();
                ours.unsent_bytes += bytes;
                if bytes > ours.largest_bytes {
                    (ours.largest_bytes, largest) = (bytes, Some(connection));
                }
            }
            let all = common.shared.report_holdings(common.index, ours);
            // Another worker sheds its own, but may not look before its next tick.
            let held = if ours.largest_bytes == all.largest_bytes { all } else { ours };
            let free_bytes = budget_bytes.saturating_sub(all.watch_bytes);
            let is_over = held.unsent_bytes > free_bytes.max(budget_bytes / OUTPUT_RESERVE_DIVISOR);
            let Some(largest) = largest.filter(|_| is_over) else { return };

            largest.refuse(Limit::UnreadOutput, &mut common.counters);
            common.watches.remove_connection(largest.id.slot);
            common.wake(largest);
        }
    }
}
