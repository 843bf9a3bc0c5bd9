//! The leader's side of its link to one follower.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::catch_up::{CatchUp, Sample};
use crate::local::Local;
use crate::message::{Ack, Down, LinkId, Message};
use crate::profile::Profile;
use crate::{Checkpoint, DiskId, MemberId, Output, Proposal, SnapshotChunks, Zxid};

const SNAPSHOT_WINDOW_CHUNKS: u64 = 8;
const BROADCAST_BYTES: usize = 1 << 20;

pub(super) struct Link {
    pub disk: DiskId,
    pub heard_at: Duration,
    /// When the follower was last a member or a guest.
    pub welcome_at: Duration,
    pub acknowledged: Ack,
    pub profile: Arc<Profile>,
    catch_up: Option<CatchUp>,
    follower: MemberId,
    id: LinkId,
    sent: u64,
    received: u64,
    /// The follower needs the history after this.
    position: Zxid,
    target: Zxid,
    feed: Feed,
    /// The commit and the round that the follower has been told of.
    told: (Zxid, u64),
}

enum Feed {
    AwaitingSnapshot,
    Snapshot {
        checkpoint: Checkpoint,
        chunks: SnapshotChunks,
        sent: u64,
    },
    /// The follower opens another link once it has saved the snapshot. This one stays until then,
    /// so that the history after the snapshot does.
    SnapshotSent,
    Proposals {
        in_flight: VecDeque<(Zxid, usize)>,
        in_flight_bytes: usize,
    },
}

/// What a message's link and sequence number say about it.
pub(super) enum Arrival {
    InOrder,
    Stale,
    AfterGap,
}

impl Link {
    pub fn open(
        local: &mut Local,
        follower: MemberId,
        disk: DiskId,
        id: LinkId,
        last: Zxid,
        profile: Arc<Profile>,
    ) -> Self {
        let (keep, target) = (local.history.floor(last), local.history.last());
        let feed = match keep {
            Some(_) => Feed::Proposals { in_flight: VecDeque::new(), in_flight_bytes: 0 },
            None => {
                local.outputs.push_back(Output::SnapshotWanted(follower));
                Feed::AwaitingSnapshot
            }
        };
        let mut link = Self {
            disk,
            heard_at: local.now,
            welcome_at: local.now,
            acknowledged: Ack::default(),
            profile,
            catch_up: None,
            follower,
            id,
            sent: 0,
            received: 0,
            position: keep.unwrap_or(local.history.applied().zxid),
            target,
            feed,
            told: (Zxid::ZERO, 0),
        };
        link.send(local, Down::Welcome { keep, target });
        link
    }

    pub fn position(&self) -> Zxid {
        self.position
    }

    /// Whether the follower has synchronised, and has the history up to `zxid` on disk.
    pub fn has_reached(&self, zxid: Zxid) -> bool {
        self.acknowledged.durable >= self.target.max(zxid)
    }

    pub fn is_synchronised(&self) -> bool {
        self.has_reached(Zxid::ZERO)
    }

    /// Call at each heartbeat. `awaits_admission` is true while only its lag keeps the follower
    /// from a vote.
    pub fn track_catch_up(
        &mut self,
        local: &Local,
        awaits_admission: bool,
        progress_timeout: Duration,
    ) {
        if self.is_synchronised() && !awaits_admission {
            self.catch_up = None;
            return;
        }
        let sample = Sample {
            offset: local.history.offset_of(self.position),
            progress: (self.acknowledged.durable.0, self.acknowledged.snapshot_chunks),
            is_in_snapshot: !matches!(self.feed, Feed::Proposals { .. }),
            awaits_admission,
            progress_timeout,
        };
        match &mut self.catch_up {
            Some(catch_up) => catch_up.update(local, sample),
            None => self.catch_up = Some(CatchUp::new(local, sample)),
        }
    }

    /// The history offset at which commits wait for this follower.
    pub fn commit_limit(&self) -> Option<u64> {
        self.catch_up.as_ref()?.commit_limit
    }

    pub fn receive(&mut self, local: &Local, id: LinkId, sequence: u64) -> Arrival {
        if id != self.id {
            return Arrival::Stale;
        }
        if sequence != self.received {
            return Arrival::AfterGap;
        }
        self.received += 1;
        self.heard_at = local.now;
        Arrival::InOrder
    }

    pub fn handle_ack(&mut self, ack: Ack) {
        self.acknowledged = ack;
        if let Feed::Proposals { in_flight, in_flight_bytes } = &mut self.feed {
            while let Some((_, bytes)) = in_flight.pop_front_if(|(zxid, _)| *zxid <= ack.durable) {
                *in_flight_bytes -= bytes;
            }
        }
    }

    pub fn start_snapshot(&mut self, checkpoint: Checkpoint, chunks: SnapshotChunks) {
        if matches!(self.feed, Feed::AwaitingSnapshot) {
            tracing::info!(follower = self.follower, zxid = %checkpoint.zxid, "sending a snapshot");
            self.position = checkpoint.zxid;
            self.feed = Feed::Snapshot { checkpoint, chunks, sent: 0 };
        }
    }

    /// Sends whatever is new and fits the follower's window.
    pub fn flush(&mut self, local: &mut Local, round: u64) {
        while let Some(piece) = self.next_of_snapshot() {
            self.send(local, piece);
        }
        loop {
            let proposals = self.next_proposals(local);
            let committed = local.history.committed().min(self.position);
            if proposals.is_empty() && self.told == (committed, round) {
                return;
            }
            self.told = (committed, round);
            self.send(local, Down::Broadcast { proposals, committed, round });
        }
    }

    fn next_of_snapshot(&mut self) -> Option<Down> {
        let Feed::Snapshot { checkpoint, chunks, sent } = &mut self.feed else { return None };
        if *sent >= self.acknowledged.snapshot_chunks + SNAPSHOT_WINDOW_CHUNKS {
            return None;
        }
        *sent += 1;
        if let Some(chunk) = chunks.next() {
            return Some(Down::SnapshotChunk(chunk.into()));
        }
        let end = Down::SnapshotEnd(checkpoint.clone());
        self.feed = Feed::SnapshotSent;
        Some(end)
    }

    fn next_proposals(&mut self, local: &Local) -> Vec<Proposal> {
        let mut proposals = Vec::new();
        let Feed::Proposals { in_flight, in_flight_bytes } = &mut self.feed else {
            return proposals;
        };
        let limit = local.config.limits.window_bytes.min(*in_flight_bytes + BROADCAST_BYTES);
        for proposal in local.history.after(self.position) {
            if *in_flight_bytes >= limit {
                break;
            }
            in_flight.push_back((proposal.zxid, proposal.weight_bytes()));
            *in_flight_bytes += proposal.weight_bytes();
            self.position = proposal.zxid;
            proposals.push(proposal.clone());
        }
        proposals
    }

    pub fn send(&mut self, local: &mut Local, body: Down) {
        local.send(self.follower, Message::Down { link: self.id, sequence: self.sent, body });
        self.sent += 1;
    }
}
