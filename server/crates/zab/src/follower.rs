//! Synchronising with a leader, and then receiving its broadcast. Observers do the same.

use std::time::Duration;

use bytes::Bytes;

use crate::local::Local;
use crate::message::{Ack, Down, LinkId, Message, Up};
use crate::{Epoch, MemberId, Output, Proposal, Transfer, Zxid};

pub(crate) struct Follower {
    pub leader: MemberId,
    pub epoch: Epoch,
    heard_at: Duration,
    link: Link,
}

struct Link {
    id: LinkId,
    opened_at: Duration,
    phase: Phase,
    sent: u64,
    received: u64,
    progress: Ack,
    acknowledged: Ack,
}

enum Phase {
    /// The leader is asked for the history after `last` once the disk is ready for it.
    AwaitingDisk {
        last: Zxid,
    },
    Joining,
    ReceivingSnapshot,
    InstallingSnapshot,
    /// The history is the leader's up to `matched`.
    Streaming {
        matched: Zxid,
        target: Zxid,
    },
}

/// The leader asks this member to stand in its place.
pub(crate) struct TakeOver;

impl Link {
    fn new(local: &mut Local, last: Zxid) -> Self {
        Self {
            id: LinkId(local.rng.u64(..)),
            opened_at: local.now,
            phase: Phase::AwaitingDisk { last },
            sent: 0,
            received: 0,
            progress: Ack::default(),
            acknowledged: Ack::default(),
        }
    }
}

impl Follower {
    pub fn new(local: &mut Local, leader: MemberId, epoch: Epoch) -> Self {
        tracing::info!(leader, epoch, "following");
        if epoch > local.promised {
            // It precedes the leader's proposals in the journal, and so any acknowledgement.
            local.promise(epoch);
        }
        let link = Link::new(local, local.history.last());
        Self { leader, epoch, heard_at: local.now, link }
    }

    pub fn reopen(&mut self, local: &mut Local) {
        self.reopen_from(local, local.history.last());
    }

    fn reopen_from(&mut self, local: &mut Local, last: Zxid) {
        // `handle_installed` reopens the link, from the snapshot.
        if !local.installing {
            self.close(local);
            self.link = Link::new(local, last);
        }
    }

    pub fn close(&self, local: &mut Local) {
        if matches!(self.link.phase, Phase::ReceivingSnapshot) {
            tracing::debug!(name: "snapshot_transfer_abandoned", "abandoned a snapshot in mid-transfer");
            local.outputs.push_back(Output::Snapshot(Transfer::Abandoned));
        }
    }

    /// The link, once everything that was forwarded on earlier ones has been applied or lost.
    pub fn synchronised_link(&self, local: &Local) -> Option<LinkId> {
        let applied = local.history.applied().zxid;
        matches!(self.link.phase, Phase::Streaming { target, .. } if applied >= target)
            .then_some(self.link.id)
    }

    /// The link, if the leader has been silent on it for `timeout`.
    pub fn silent_link(&self, now: Duration, timeout: Duration) -> Option<LinkId> {
        (now - self.heard_at > timeout).then_some(self.link.id)
    }

    /// The leader has no link to this member.
    pub fn handle_invite(&mut self, local: &mut Local) {
        let may_have_crossed = matches!(self.link.phase, Phase::Joining)
            && local.now - self.link.opened_at < local.config.failure_timeout / 3;
        if !may_have_crossed {
            self.reopen(local);
        }
    }

    pub fn handle(
        &mut self,
        local: &mut Local,
        link: LinkId,
        sequence: u64,
        body: Down,
    ) -> Option<TakeOver> {
        if link != self.link.id {
            return None;
        }
        self.heard_at = local.now;
        if sequence != self.link.received {
            tracing::debug!(name: "leader_message_lost", "lost a message from the leader");
            self.reopen(local);
            return None;
        }
        self.link.received += 1;
        match body {
            Down::Welcome { keep: Some(keep), target } => self.match_history(local, keep, target),
            Down::Welcome { keep: None, .. } => {
                tracing::info!(leader = self.leader, "receiving a snapshot");
                self.link.phase = Phase::ReceivingSnapshot;
                local.outputs.push_back(Output::Snapshot(Transfer::Begin));
            }
            Down::Broadcast { proposals, committed, round } => {
                self.link.progress.round = round;
                self.accept(local, proposals, committed);
            }
            Down::SnapshotChunk(chunk) => {
                self.link.progress.snapshot_chunks += 1;
                local.outputs.push_back(Output::Snapshot(Transfer::Chunk(chunk)));
            }
            Down::SnapshotEnd(checkpoint) => {
                self.link.phase = Phase::InstallingSnapshot;
                local.installing = true;
                local.outputs.push_back(Output::Snapshot(Transfer::End(checkpoint)));
            }
            Down::Reply(reply) => local.outputs.push_back(Output::Reply(reply)),
            Down::TakeOver => return Some(TakeOver),
        }
        None
    }

    /// Two histories that share a zxid share all before it. Each side in turn offers its last
    /// zxid at or before the other's, until they meet.
    fn match_history(&mut self, local: &mut Local, keep: Zxid, target: Zxid) {
        let (leader, committed) = (self.leader, local.history.committed());
        assert!(
            keep >= committed,
            "leader {leader} lacks the committed history from {keep} to {committed}, as after a \
             volume snapshot was restored; stopping to keep it. Save it with `zabra export`"
        );
        let own = local.history.floor(keep).expect("committed history is in memory");
        if own == keep {
            self.link.phase = Phase::Streaming { matched: keep, target };
        } else {
            tracing::debug!(name: "history_diverged_earlier", %keep, "the history parts from the leader's further back");
            self.reopen_from(local, own);
        }
    }

    fn accept(&mut self, local: &mut Local, proposals: Vec<Proposal>, committed: Zxid) {
        let Phase::Streaming { matched, .. } = &mut self.link.phase else { return };
        for proposal in proposals {
            assert_eq!(proposal.prev, *matched, "the leader skipped a proposal");
            *matched = proposal.zxid;
            local.append(proposal);
        }
        local.history.commit(committed.min(*matched));
    }

    pub fn forward(&mut self, local: &mut Local, request: Bytes) {
        self.send(local, Up::Request(request));
    }

    /// Tells the leader what the disk is ready for, or has done.
    pub fn report(&mut self, local: &mut Local) {
        match self.link.phase {
            Phase::AwaitingDisk { last } if local.may_open_link() => {
                (self.link.phase, self.link.opened_at) = (Phase::Joining, local.now);
                let (epoch, link) = (self.epoch, self.link.id);
                local.send(self.leader, Message::Follow { epoch, link, last });
            }
            Phase::Streaming { matched, .. } => {
                self.link.progress.durable = local.durability.durable().min(matched);
            }
            _ => {}
        }
        if self.link.progress != self.link.acknowledged {
            self.link.acknowledged = self.link.progress;
            self.send(local, Up::Ack(self.link.progress));
        }
    }

    fn send(&mut self, local: &mut Local, body: Up) {
        local.send(self.leader, Message::Up { link: self.link.id, sequence: self.link.sent, body });
        self.link.sent += 1;
    }
}
