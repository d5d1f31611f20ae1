//! How a leader serves a request: it proposes it, serves it as a read, or parks it.
//!
//! A leader serves nothing until it has applied an entry of its own term, because only then is its
//! state up to date. When the term ends, it redirects every open request.

use std::collections::VecDeque;
use std::time::Duration;

use seedfall_contract::NodeId;
use seedfall_contract::client::Timestamp;
use seedfall_contract::observation::replication::{Index, LeaseUsed, ReadServed, Term};
use seedfall_kernel::Instant;

use super::oracle::Oracle;
use super::placement::Placement;
use super::read_queue::ReadQueue;
use super::request::{ParkedRequests, PendingRequest};
use super::state::ReplicaState;
use crate::config::ReadMode;
use crate::context::ServerContext;
use crate::entry::Payload;
use crate::layout::ORACLE;
use crate::machine::{Admission, Leader, StateMachine};
use crate::message::{Caller, Operation, Packet, Reply, Request};
use crate::raft::Lease;
use crate::{Command, Data, Response};

type AdmissionControl = <Data as StateMachine>::Leader;

/// What a replica keeps while it leads one term.
pub(super) struct RangeLeader {
    pub term: Term,
    pub placement: Placement,
    pub parked: ParkedRequests,
    /// Used only in the oracle's group.
    pub oracle: Oracle,
    /// The log index and caller of each command that is proposed and not yet applied.
    proposals: VecDeque<(Index, Caller)>,
    reads: ReadQueue,
    admission: AdmissionControl,
    /// Whether `admission` still waits for a timestamp from the oracle.
    needs_timestamp: bool,
}

impl RangeLeader {
    /// Starts to serve, after `replica` has won an election.
    pub fn start_term(replica: &mut ReplicaState, cx: &mut ServerContext) -> RangeLeader {
        let is_oracle = replica.raft.group() == ORACLE;
        let admission = AdmissionControl::elected(replica.get_place(cx));
        let mut leader = RangeLeader {
            term: replica.raft.term(),
            placement: Placement::default(),
            parked: ParkedRequests::default(),
            oracle: Oracle::new(cx.now),
            proposals: VecDeque::new(),
            reads: ReadQueue::default(),
            needs_timestamp: !is_oracle && admission.wants_timestamp(),
            admission,
        };
        let layout = &cx.config.layout;
        // Without spare stores, this server has a replica of the oracle too.
        if layout.has_spare_stores() {
            let servers = layout.initial_voters(0).map(|voter| voter.node());
            leader.request_timestamp(servers, replica, cx);
        } else {
            leader.request_timestamp([cx.id()], replica, cx);
        }
        if is_oracle {
            leader.oracle.reserve_if_due(replica, cx);
        }
        leader.placement.run_next_step(replica, cx);
        leader
    }

    /// Redirects every open request.
    pub fn end_term(self, replica: &ReplicaState, cx: &ServerContext) {
        let leader_hint = replica.raft.get_live_leader(cx.now).map(|it| it.server);
        let proposers = self.proposals.into_iter().map(|(_, caller)| caller);
        let waiting = self.reads.into_requests().chain(self.parked.requests);
        for caller in proposers.chain(waiting.map(|request| request.caller)) {
            cx.send_reply(caller, Reply::NotLeader(leader_hint));
        }
    }

    pub fn tick(&mut self, replica: &mut ReplicaState, cx: &mut ServerContext) {
        // The oracle may have moved to any server.
        self.request_timestamp(cx.config.layout.iter_stores(), replica, cx);
        self.parked.schedule_retry();
        self.retry_parked_requests(replica, cx);
    }

    /// Asks `servers` for a timestamp, if one is needed. The oracle's followers relay the request.
    fn request_timestamp(
        &self,
        servers: impl IntoIterator<Item = NodeId>,
        replica: &ReplicaState,
        cx: &ServerContext,
    ) {
        if !self.needs_timestamp {
            return;
        }
        for server in servers {
            let request = Request {
                group: ORACLE,
                epoch: 0,
                should_relay: true,
                operation: Operation::GetTimestamp(Some((replica.raft.group(), self.term))),
            };
            cx.send(server, Packet::Request(request));
        }
    }

    pub fn on_timestamp(
        &mut self,
        timestamp: Timestamp,
        replica: &mut ReplicaState,
        cx: &mut ServerContext,
    ) {
        if std::mem::take(&mut self.needs_timestamp) {
            (self.admission).on_timestamp(timestamp, replica.get_place(cx));
            self.parked.schedule_retry();
            self.retry_parked_requests(replica, cx);
        }
    }

    #[inline]
    pub fn retry_parked_requests(&mut self, replica: &mut ReplicaState, cx: &mut ServerContext) {
        if let Some(requests) = self.parked.take_if_due() {
            for request in requests {
                self.serve_request(request, replica, cx);
            }
        }
    }

    #[inline]
    pub fn serve_request(
        &mut self,
        mut request: PendingRequest,
        replica: &mut ReplicaState,
        cx: &mut ServerContext,
    ) {
        // A new leader has every committed entry, but does not yet know which entries those are.
        let is_ready = replica.has_applied_own_term();
        let can_skip_log = match &request.operation {
            Operation::Command(command) => {
                cx.config.read_mode != ReadMode::Log
                    && Data::is_read_only(command)
                    && (is_ready || cx.mutated("read-index-before-own-term-commit"))
            }
            Operation::GetTimestamp(_) => is_ready,
        };
        if can_skip_log {
            return self.start_read(request, replica, cx);
        }
        if !is_ready || replica.raft.leader_state().is_transferring() {
            return self.parked.requests.push(request);
        }
        match self.admit_request(&mut request, replica, cx) {
            Admission::Proceed => {}
            rejection => return self.reply_or_park(request, rejection, replica, cx),
        }
        if let Operation::Command(command) = request.operation {
            cx.probe("command-proposed");
            let index = replica.propose(Payload::Command(command), cx);
            self.proposals.push_back((index, request.caller));
        }
    }

    /// Checks a command's epoch and keys, then passes it to the state machine's admission control.
    #[inline]
    fn admit_request(
        &mut self,
        request: &mut PendingRequest,
        replica: &ReplicaState,
        cx: &ServerContext,
    ) -> Admission<Reply> {
        let Operation::Command(command) = &mut request.operation else {
            return Admission::Proceed;
        };
        let (descriptor, data) = (replica.state.descriptor, &replica.state.data);
        if request.epoch < descriptor.epoch || !descriptor.span.covers(Data::span(command)) {
            return Admission::Reply(Reply::StaleEpoch(descriptor));
        }
        // A wait time of zero marks the first attempt.
        let get_wait_time = |start: Instant| (cx.now - start).max(Duration::from_micros(1));
        let wait_time = request.wait_start.map_or(Duration::ZERO, get_wait_time);
        match (self.admission).admit(data, command, wait_time, replica.get_place(cx)) {
            Admission::Proceed => Admission::Proceed,
            Admission::Reply(response) => Admission::Reply(Reply::Response(response)),
            Admission::Park(timeout) => Admission::Park(timeout),
        }
    }

    fn reply_or_park(
        &mut self,
        request: PendingRequest,
        rejection: Admission<Reply>,
        replica: &ReplicaState,
        cx: &ServerContext,
    ) {
        match rejection {
            Admission::Proceed => unreachable!("the request was admitted"),
            Admission::Reply(reply) => cx.send_reply(request.caller, reply),
            Admission::Park(timeout) => {
                (self.parked).park_with_timeout(request, timeout, replica.raft.group(), cx);
            }
        }
    }

    /// Removes and returns the caller of the entry at `index`, if this leader proposed it.
    #[inline]
    pub fn take_proposer(&mut self, index: Index) -> Option<Caller> {
        let (_, caller) = self.proposals.pop_front_if(|(other, _)| *other == index)?;
        Some(caller)
    }

    /// Replies to the caller of an applied command. `response` is `None` if a split took its keys.
    #[inline]
    pub fn finish_proposal(
        &mut self,
        caller: Caller,
        command: &Command,
        response: Option<Response>,
        replica: &ReplicaState,
        cx: &ServerContext,
    ) {
        let (data, place) = (&replica.state.data, replica.get_place(cx));
        if (self.admission).finished(data, command, response.as_ref(), place) {
            self.parked.schedule_retry();
        }
        cx.probe("command-answered");
        let stale_epoch = Reply::StaleEpoch(replica.state.descriptor);
        cx.send_reply(caller, response.map_or(stale_epoch, Reply::Response));
    }

    /// Serves a read or a timestamp under the lease, or else queues it for ReadIndex.
    #[inline]
    fn start_read(
        &mut self,
        request: PendingRequest,
        replica: &mut ReplicaState,
        cx: &mut ServerContext,
    ) {
        if let Some(lease) = self.get_lease(&request.operation, replica, cx) {
            cx.observe(LeaseUsed {
                group: replica.raft.group(),
                term: self.term,
                lease_voters: lease.voter_mask,
            });
            return self.finish_read(request, None, replica, cx);
        }
        self.reads.start_read(request, replica, cx);
        // A single voter is its own quorum.
        if (replica.raft.log().membership()).is_some_and(|it| it.voters.len() == 1) {
            self.serve_confirmed_reads(replica, cx);
        }
    }

    #[inline]
    fn get_lease(
        &self,
        operation: &Operation,
        replica: &mut ReplicaState,
        cx: &ServerContext,
    ) -> Option<Lease> {
        match operation {
            // A deposed oracle would issue timestamps below those of its successor.
            Operation::GetTimestamp(_) => (replica.raft.as_leader(cx.now).get_lease(cx))
                .or_else(|| cx.mutated("tso-serves-without-lease").then(Lease::default)),
            Operation::Command(_) if cx.config.read_mode == ReadMode::Lease => {
                let lease = replica.raft.as_leader(cx.now).get_lease(cx)?;
                // Other servers may apply a split first and elect a leader of the child, which this
                // lease does not prevent.
                if self.placement.is_splitting(replica) {
                    cx.probe("read-during-split");
                    return cx
                        .mutated("parent-reads-during-pending-split")
                        .then_some(lease);
                }
                Some(lease)
            }
            Operation::Command(_) => None,
        }
    }

    #[inline]
    pub fn serve_confirmed_reads(&mut self, replica: &mut ReplicaState, cx: &mut ServerContext) {
        if self.reads.is_empty() {
            return;
        }
        self.reads.confirm_reads(replica, cx);
        while let Some(read) = self.reads.pop_ready(replica.applied_index()) {
            self.finish_read(read.request, Some(read.number), replica, cx);
        }
    }

    /// Serves a read once leadership is confirmed. `read_number` is `None` under a lease.
    #[inline]
    fn finish_read(
        &mut self,
        mut request: PendingRequest,
        read_number: Option<u32>,
        replica: &mut ReplicaState,
        cx: &mut ServerContext,
    ) {
        match self.admit_request(&mut request, replica, cx) {
            Admission::Proceed => {}
            rejection => return self.reply_or_park(request, rejection, replica, cx),
        }
        match request.operation {
            Operation::Command(ref command) => {
                cx.probe(match read_number {
                    Some(_) => "read-index-served",
                    None => "lease-read-served",
                });
                cx.observe(ReadServed {
                    group: replica.raft.group(),
                    term: self.term,
                    read_id: read_number,
                    index: replica.applied_index(),
                    end_key: Data::span(command).end,
                });
                let response = replica.state.data.read(command, replica.get_place(cx));
                cx.send_reply(request.caller, Reply::Response(response));
            }
            Operation::GetTimestamp(requester) => {
                if let Some((timestamp, time)) = self.oracle.issue_timestamp(cx) {
                    cx.probe("timestamp-issued");
                    cx.send_reply(request.caller, Reply::Timestamp(timestamp, time, requester));
                } else {
                    if request.wait_start.is_none() {
                        request.wait_start = Some(cx.now);
                        cx.probe("oracle-window-awaited");
                    }
                    self.parked.requests.push(request);
                }
                self.oracle.reserve_if_due(replica, cx);
            }
        }
    }
}
