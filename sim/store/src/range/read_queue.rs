//! Reads that wait for ReadIndex.
//!
//! A read is served once a quorum has confirmed the leader in a round that started after the read
//! arrived, and the state has reached the commit index of that moment.

use std::collections::VecDeque;

use seedfall_contract::observation::replication::{Index, ReadIndexConfirmed, ReadIndexStarted};
use seedfall_kernel::Address;

use super::request::PendingRequest;
use super::state::ReplicaState;
use crate::context::ServerContext;

/// The number of recent reads among which a duplicate is recognised.
const MAX_RECENT_READS: usize = 16;

pub(super) struct PendingRead {
    /// The read's number in this term, which is that of the round that it started.
    pub number: u32,
    pub request: PendingRequest,
    /// The round that confirms the read.
    round: u32,
    read_index: Index,
}

#[derive(Default)]
pub(super) struct ReadQueue {
    /// In order of arrival.
    reads: VecDeque<PendingRead>,
    /// The number of confirmed reads at the front of `reads`.
    confirmed_count: usize,
    /// The caller and round of the most recent reads.
    recent_rounds: VecDeque<(Address, u32)>,
}

impl ReadQueue {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.reads.is_empty()
    }

    pub fn into_requests(self) -> impl Iterator<Item = PendingRequest> {
        self.reads.into_iter().map(|read| read.request)
    }

    /// Starts a round of heartbeats for `request`, and queues it.
    pub fn start_read(
        &mut self,
        request: PendingRequest,
        replica: &mut ReplicaState,
        cx: &mut ServerContext,
    ) {
        let raft = &mut replica.raft;
        cx.probe("read-index-began");
        let number = raft.as_leader(cx.now).start_read_round(cx);
        cx.observe(ReadIndexStarted {
            group: raft.group(),
            term: raft.term(),
            read_id: number,
        });
        let round = self.choose_round(request.caller.address, number, cx);
        self.reads.push_back(PendingRead {
            number,
            request,
            round,
            read_index: raft.commit_index(),
        });
    }

    /// A duplicate gets a new round too. Responses to the first copy's round say nothing about the
    /// time since, and would also release every read ahead of the duplicate.
    fn choose_round(&mut self, caller: Address, new_round: u32, cx: &ServerContext) -> u32 {
        if let Some(&(_, first_round)) = self.recent_rounds.iter().find(|(it, _)| *it == caller) {
            cx.probe("read-repeated");
            return match cx.mutated("read-index-ack-reused") {
                true => first_round,
                false => new_round,
            };
        }
        self.recent_rounds.truncate(MAX_RECENT_READS - 1);
        self.recent_rounds.push_front((caller, new_round));
        new_round
    }

    /// Marks as confirmed the last read whose round a quorum has echoed, and all before it.
    pub fn confirm_reads(&mut self, replica: &mut ReplicaState, cx: &ServerContext) {
        let raft = &mut replica.raft;
        let confirmed_round = raft.as_leader(cx.now).confirm_read_rounds();
        let mut unconfirmed = self.reads.range(self.confirmed_count..).enumerate();
        if let Some((index, last)) = unconfirmed.rfind(|(_, it)| it.round <= confirmed_round) {
            cx.observe(ReadIndexConfirmed {
                group: raft.group(),
                term: raft.term(),
                read_id: last.number,
            });
            self.confirmed_count += index + 1;
        }
    }

    /// Removes the first read, if it is confirmed and its read index has been applied.
    pub fn pop_ready(&mut self, applied_index: Index) -> Option<PendingRead> {
        let is_confirmed = self.confirmed_count > 0;
        let read =
            (self.reads).pop_front_if(|it| is_confirmed && it.read_index <= applied_index)?;
        self.confirmed_count -= 1;
        Some(read)
    }
}
