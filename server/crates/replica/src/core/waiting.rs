//! This member's requests that have not been answered.
//!
//! The leader logs a link's requests in the order of their tickets, so the next answer always
//! belongs to the oldest run. After a new link has synchronised, whatever still waits here is not
//! in the history and never will be, so it is sent again.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use zabra_auth::Caller;
use zabra_wire::{ErrorCode, Reader, Request, frame, path};

use super::post::Post;
use super::upstream::{Renewed, Upstream};
use crate::mail::{ConnectionId, Item, Requests, Run, Tenure, Work};
use crate::read::{self, Client};
use crate::state::Ticket;
use crate::{Shared, State, request};

/// A node can grow while a read of it waits. This is how far one mail's replies may outgrow the
/// room that its worker took for them.
const REPLY_SURPLUS_BYTES_MAX: usize = 32 << 20;

pub(super) struct Waiting {
    next_ticket: Ticket,
    runs: VecDeque<Progress>,
    /// How many of the runs have been sent on the current link.
    sent: usize,
    /// These take long, so they stand outside the queue. Each is alone on its connection.
    reconfigs: BTreeMap<Ticket, Reconfig>,
    renewals: BTreeMap<Ticket, Renewal>,
}

struct Progress {
    run: Run,
    /// That of the next write.
    ticket: Ticket,
    answered: usize,
    writes_offset: usize,
    reads_offset: usize,
    reply_room_bytes: usize,
}

struct Reconfig {
    run: Run,
    sent: bool,
}

struct Renewal {
    worker: u16,
    sessions: Vec<(ConnectionId, Tenure)>,
    sent_at: Option<Duration>,
}

impl Waiting {
    pub fn new(rng: &mut fastrand::Rng) -> Self {
        Self {
            next_ticket: rng.i64(1..i64::MAX / 2),
            runs: VecDeque::new(),
            sent: 0,
            reconfigs: BTreeMap::new(),
            renewals: BTreeMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn draw_tickets(&mut self, count: usize) -> Ticket {
        let first = self.next_ticket;
        self.next_ticket += count as Ticket;
        first
    }

    pub fn push(&mut self, work: Work) {
        match work {
            Work::Renew { worker, sessions } => {
                let ticket = self.draw_tickets(1);
                self.renewals.insert(ticket, Renewal { worker, sessions, sent_at: None });
            }
            Work::Run(run) => {
                let ticket = self.draw_tickets(run.receipt.requests as usize);
                if matches!(run.requests, Requests::Reconfig(_)) {
                    self.reconfigs.insert(ticket, Reconfig { run, sent: false });
                } else {
                    self.runs.push_back(Progress::new(run, ticket));
                }
            }
        }
    }

    /// Passes on whatever has not been sent on the current link.
    pub fn send(&mut self, now: Duration, mut send: impl FnMut(Upstream<'_>)) {
        for (ticket, renewal) in self.renewals.iter_mut().filter(|(_, r)| r.sent_at.is_none()) {
            renewal.sent_at = Some(now);
            let tenures = renewal.sessions.iter().map(|(_, tenure)| *tenure).collect();
            send(Upstream::Renew { ticket: *ticket, tenures });
        }
        for progress in self.runs.range(self.sent..) {
            upstream(&progress.run, progress.ticket, progress.writes_offset).map(&mut send);
        }
        self.sent = self.runs.len();
        for (ticket, reconfig) in self.reconfigs.iter_mut().filter(|(_, r)| !r.sent) {
            reconfig.sent = true;
            upstream(&reconfig.run, *ticket, 0).map(&mut send);
        }
    }

    pub fn handle_new_link(&mut self, post: &mut Post) {
        self.sent = 0;
        // A late answer to the first sending must not pass for an answer to the second.
        for renewal in std::mem::take(&mut self.renewals).into_values() {
            self.push(Work::Renew { worker: renewal.worker, sessions: renewal.sessions });
        }
        for (_, reconfig) in self.reconfigs.extract_if(.., |_, reconfig| reconfig.sent) {
            tracing::debug!(name: "reconfig_interrupted", "the leader changed during a reconfig");
            post.close(reconfig.run.connection, "its reconfiguration was cut short");
            post.finish(&reconfig.run);
        }
    }

    /// Forgets everything. The caller closes every connection.
    pub fn abandon(&mut self, post: &mut Post) {
        self.sent = 0;
        self.renewals.clear();
        self.runs.drain(..).for_each(|progress| post.finish(&progress.run));
        std::mem::take(&mut self.reconfigs).values().for_each(|r| post.finish(&r.run));
    }

    pub fn handle_renewed(&mut self, renewed: Renewed, post: &mut Post) {
        let Some(Renewal { worker, sessions, sent_at: Some(sent_at) }) =
            self.renewals.remove(&renewed.ticket)
        else {
            return;
        };
        // A refusal closes nothing. The log does that, in its place among the replies, if the end
        // or the move of the session commits.
        let is_granted = |index| renewed.refused.binary_search(&index).is_err();
        let connections = sessions.iter().enumerate().map(|(at, (id, _))| (*id, is_granted(at)));
        post.for_worker(worker)
            .items
            .push(Item::Renewed { sent_at, connections: connections.collect() });
    }

    /// The xid of the oldest write, if it has this ticket.
    #[inline]
    pub fn expects(&self, ticket: Ticket) -> Option<i32> {
        let oldest = self.runs.front().filter(|oldest| oldest.ticket == ticket)?;
        match &oldest.run.requests {
            Requests::Pipeline(pipeline) => {
                Reader::new(&pipeline.writes[oldest.writes_offset + frame::PREFIX_LEN..]).i32().ok()
            }
            _ => Some(0),
        }
    }

    /// Answers the oldest write with `reply`, a whole frame.
    #[inline]
    pub fn answer_write(&mut self, reply: &[u8], outcome: Result<(), ErrorCode>, post: &mut Post) {
        let oldest = self.runs.front_mut().expect("the write was expected");
        let connection = oldest.run.connection;
        if let Requests::Pipeline(pipeline) = &oldest.run.requests {
            let mut rest = &pipeline.writes[oldest.writes_offset..];
            request::take_frame(&mut rest);
            oldest.writes_offset = pipeline.writes.len() - rest.len();
            post.reply(connection, reply);
        } else {
            post.for_connection(connection)
                .items
                .push(Item::Opened { connection, accepted: outcome.is_ok() });
        }
        oldest.ticket += 1;
        oldest.answered += 1;
    }

    /// Answers the client's reconfiguration with this ticket, if there is one.
    pub fn answer_reconfig(
        &mut self,
        ticket: Ticket,
        outcome: Result<(), ErrorCode>,
        state: &State,
        post: &mut Post,
    ) {
        let Some(Reconfig { run, .. }) = self.reconfigs.remove(&ticket) else { return };
        let Requests::Reconfig(payload) = &run.requests else { return };
        let Some((xid, _)) = request::parse(payload) else { return };
        let mut reply = Vec::new();
        if outcome.is_ok() {
            let client = Client { session: 0, caller: &Caller::unrestricted() };
            let config = Request::GetData { path: path::CONFIG, watch: false };
            read::answer(state, client, xid, &config, &mut reply, &mut 0);
        } else {
            frame::put_empty_reply(&mut reply, xid, state.zxid.to_wire(), outcome);
        }
        post.reply(run.connection, &reply);
        post.finish(&run);
    }

    pub fn has_reads_due(&self) -> bool {
        self.runs.front().is_some_and(Progress::is_at_read)
    }

    /// Answers every read that comes before the oldest write.
    #[inline]
    pub fn answer_reads(&mut self, shared: &Shared, state: &State, post: &mut Post) {
        while let Some(oldest) = self.runs.front_mut() {
            while oldest.is_at_read() {
                oldest.answer_read(shared, state, post);
            }
            if oldest.answered < oldest.run.receipt.requests as usize {
                return;
            }
            post.finish(&oldest.run);
            self.runs.pop_front();
            self.sent = self.sent.saturating_sub(1);
        }
    }
}

impl Progress {
    fn new(run: Run, ticket: Ticket) -> Self {
        let reply_room_bytes = run.receipt.weight_bytes;
        Self { run, ticket, answered: 0, writes_offset: 0, reads_offset: 0, reply_room_bytes }
    }

    fn is_at_read(&self) -> bool {
        matches!(&self.run.requests, Requests::Pipeline(p) if p.order.get(self.answered) == Some(&false))
    }

    fn answer_read(&mut self, shared: &Shared, state: &State, post: &mut Post) {
        let Run {
            connection, tenure, ref caller, requests: Requests::Pipeline(ref pipeline), ..
        } = self.run
        else {
            unreachable!("only a pipeline has reads");
        };
        let mut rest = &pipeline.reads[self.reads_offset..];
        let Some((xid, Ok(request))) = request::take_frame(&mut rest).and_then(request::parse)
        else {
            unreachable!("the worker checked the frame");
        };
        self.reads_offset = pipeline.reads.len() - rest.len();
        self.answered += 1;

        let mail = post.for_connection(connection);
        if mail.surplus_bytes > REPLY_SURPLUS_BYTES_MAX
            && state.tree.reply_bytes(&request) > self.reply_room_bytes
        {
            return post.close(connection, "its pipelined replies grew too large");
        }
        let start = mail.replies.len();
        let client = Client { session: tenure.session, caller };
        let mut effort_bytes = 0;
        let watch =
            read::answer(state, client, xid, &request, &mut mail.replies, &mut effort_bytes);
        effort_bytes += mail.replies.len() - start;
        mail.surplus_bytes += effort_bytes.saturating_sub(self.reply_room_bytes);
        self.reply_room_bytes = self.reply_room_bytes.saturating_sub(effort_bytes);
        mail.address_replies(connection, start);
        if let Some((kinds, path)) = watch {
            shared.inboxes[usize::from(connection.worker)].set_watching(true);
            mail.items.push(Item::Watch { connection, kinds, path: path.into() });
        }
    }
}

fn upstream(run: &Run, ticket: Ticket, writes_offset: usize) -> Option<Upstream<'_>> {
    let (tenure, caller) = (run.tenure, Cow::Borrowed(&*run.caller));
    match &run.requests {
        Requests::Open(opening) => Some(Upstream::Open { ticket, tenure, opening: *opening }),
        Requests::Reconfig(payload) => Some(Upstream::Reconfig { ticket, tenure, caller, payload }),
        Requests::Pipeline(pipeline) => {
            let frames = &pipeline.writes[writes_offset..];
            (!frames.is_empty()).then_some(Upstream::Writes { ticket, tenure, caller, frames })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send_renewal(waiting: &mut Waiting, now: Duration) -> Renewed {
        let mut answer = None;
        waiting.send(now, |upstream| {
            if let Upstream::Renew { ticket, .. } = upstream {
                answer = Some(Renewed { ticket, refused: Vec::new() });
            }
        });
        answer.expect("a renewal was due")
    }

    #[test]
    fn a_late_answer_from_an_earlier_link_renews_nothing() {
        let (mut waiting, mut post) =
            (Waiting::new(&mut fastrand::Rng::with_seed(0)), Post::new(1));
        let sessions = vec![(ConnectionId::FIRST, Tenure::default())];
        waiting.push(Work::Renew { worker: 0, sessions });
        let late = send_renewal(&mut waiting, Duration::ZERO);
        waiting.handle_new_link(&mut post);
        let resent_at = Duration::from_secs(5);
        let fresh = send_renewal(&mut waiting, resent_at);

        waiting.handle_renewed(late, &mut post);
        assert!(post.is_empty());
        waiting.handle_renewed(fresh, &mut post);
        let items = &post.for_worker(0).items[..];
        assert!(matches!(items, [Item::Renewed { sent_at, .. }] if *sent_at == resent_at));
    }
}
