//! Applying committed proposals, and answering the requests that waited for them.

use std::sync::Arc;

use zabra_wire::frame;
use zabra_zab::{Payload, Proposal};

use super::admin::Awaited;
use super::{Core, Output};
use crate::state::Entries;
use crate::{Shared, State};

const UNREADABLE: &str = "a committed entry passed its checksums, yet cannot be decoded";

impl Core {
    /// Applies whatever has committed, and sends the workers their mail.
    pub(super) fn apply(&mut self) {
        let mut next = self.node.poll_committed();
        if next.is_none() && self.post.is_empty() && !self.waiting.has_reads_due() {
            return;
        }
        let shared = Arc::clone(&self.shared);
        let mut state = shared.write();
        self.waiting.answer_reads(&shared, &state, &mut self.post);
        while let Some(proposal) = next {
            self.apply_proposal(&shared, &mut state, &proposal);
            next = self.node.poll_committed();
        }
        if let Some(sequencer) = &mut self.sequencer {
            sequencer.handle_applied(state.zxid);
        }
        self.post.send(&shared, |worker| self.outputs.push_back(Output::Wake(worker)));
    }

    fn apply_proposal(&mut self, shared: &Shared, state: &mut State, proposal: &Proposal) {
        assert_eq!(state.zxid, proposal.prev, "the state would skip a proposal");
        self.snapshots.count_applied(proposal.weight_bytes());
        match &proposal.payload {
            Payload::Membership(membership) => {
                let announce = |change: zabra_tree::Change<'_>| {
                    self.post.announce(shared, proposal.zxid, change)
                };
                state.apply_membership(proposal.zxid, membership, announce);
                self.outputs.push_back(Output::Membership(membership.clone()));
            }
            Payload::Transactions(bytes) => {
                let mut entries = Entries::new(bytes);
                while state.zxid < proposal.zxid {
                    self.apply_entry(shared, state, &mut entries);
                }
            }
        }
    }

    #[inline]
    fn apply_entry(&mut self, shared: &Shared, state: &mut State, entries: &mut Entries<'_>) {
        let ticket = entries.next_ticket().expect(UNREADABLE);
        let zxid = state.zxid.next();
        let announce = |change: zabra_tree::Change<'_>| self.post.announce(shared, zxid, change);

        let Some(xid) = self.waiting.expects(ticket) else {
            let outcome = state.apply_entry(entries, None, announce).expect(UNREADABLE);
            self.waiting.answer_reconfig(ticket, outcome, state, &mut self.post);
            return self.finish_admin(Awaited::Entry(ticket), &Ok(()));
        };
        // The reply is posted after the events that the write causes.
        self.reply.clear();
        let reply = frame::begin_reply(&mut self.reply, xid, zxid.to_wire());
        let outcome =
            state.apply_entry(entries, Some(&mut self.reply), announce).expect(UNREADABLE);
        reply.end(&mut self.reply, outcome);
        self.waiting.answer_write(&self.reply, outcome, &mut self.post);
        self.waiting.answer_reads(shared, state, &mut self.post);
    }
}
