//! A server's replica of one group: Raft, the state machine, and the leader's request handling.
//!
//! The oracle's group is a range with no keys, so it is checkpointed, moved and repaired like any
//! other. Each input goes to Raft and is followed by [`Range::process_changes`], which acts on a
//! change of leadership, a new commit index or a confirmed read.

mod checkpoint;
mod leader;
mod oracle;
mod placement;
mod read_queue;
mod request;
mod split;
mod state;

use std::rc::Rc;

use seedfall_contract::client::{Key, Timestamp};
use seedfall_contract::observation::replication::{Group, Position, Replica, Term};
use seedfall_kernel::Digest;

pub(crate) use split::NewGroup;

use self::checkpoint::Checkpointer;
use self::leader::RangeLeader;
use self::request::PendingRequest;
use self::state::ReplicaState;
use crate::context::ServerContext;
use crate::entry::{Entry, Payload};
use crate::machine::{Span, StateMachine};
use crate::message::{Caller, Packet, Reply, Request};
use crate::raft::{
    Envelope, HardState, Log, Membership, Raft, Snapshot, SnapshotMetadata, SnapshotRequest,
};
use crate::wal::Change;
use crate::{Command, Data};

/// Where every group's log starts. It is above zero, so that an uninitialised replica's log is less
/// up to date than every initialised one.
const INITIAL_POSITION: Position = Position {
    term: Term(1),
    index: 1,
};

pub(crate) struct Range {
    replica: ReplicaState,
    checkpointer: Checkpointer,
    leader: Option<Box<RangeLeader>>,
    /// The groups that have split from this one, until the server takes and starts them.
    pub new_groups: Vec<NewGroup>,
}

impl Range {
    fn new(group: Group, id: Replica, cx: &mut ServerContext) -> Range {
        Range {
            replica: ReplicaState::new(Raft::new(cx.config.raft, group, id, cx.now, cx)),
            checkpointer: Checkpointer::default(),
            leader: None,
            new_groups: Vec::new(),
        }
    }

    /// Creates an uninitialised replica. It votes, and waits for a split or a snapshot.
    pub fn create(group: Group, id: Replica, cx: &mut ServerContext) -> Range {
        let range = Range::new(group, id, cx);
        cx.write_change(group, Change::Create(id));
        range.replica.report_started(cx);
        range
    }

    /// Restores a replica from what recovery read.
    pub fn restore(
        group: Group,
        id: Replica,
        hard_state: HardState,
        log: Log<Rc<Entry>>,
        checkpoint: Option<Snapshot>,
        cx: &mut ServerContext,
    ) -> Range {
        let mut range = Range::new(group, id, cx);
        let metadata = checkpoint.as_ref().map(|it| &it.metadata);
        (range.replica.raft).restore_state(hard_state, log, metadata, cx);
        if let Some(checkpoint) = checkpoint {
            range.checkpointer = Checkpointer::restore(checkpoint, &mut range.replica, cx);
        }
        range.replica.report_started(cx);
        range
    }

    /// Gives an uninitialised replica its group's initial state.
    pub fn initialize(&mut self, new_group: NewGroup, cx: &mut ServerContext) {
        let replica = &mut self.replica;
        replica.applied = SnapshotMetadata::new(INITIAL_POSITION, new_group.membership);
        replica.state = new_group.state;
        replica.raft.initialize(&replica.applied, cx);
        self.checkpointer.take_checkpoint(replica, cx);
        replica.report_started(cx);
        replica.report_applied(cx);
        if new_group.should_campaign {
            replica.raft.start_first_election(cx.now, cx);
        }
    }

    /// Ends a replica that was removed from its group.
    pub fn shut_down(self, cx: &ServerContext) {
        if let Some(leader) = self.leader {
            cx.step_down(self.replica.raft.group().0);
            leader.end_term(&self.replica, cx);
        }
    }

    #[inline]
    pub fn id(&self) -> Replica {
        self.replica.raft.id()
    }

    pub fn is_initialized(&self) -> bool {
        self.checkpointer.has_checkpoint()
    }

    /// Whether the replica is initialised, and has no evidence that a quorum is too.
    pub fn awaits_first_commit(&self) -> bool {
        self.replica.raft.commit_index() == INITIAL_POSITION.index
    }

    /// The range that last split from this one.
    pub fn last_child(&self) -> Option<Group> {
        self.replica.state.last_child
    }

    /// The membership as of the last entry applied, which is committed.
    #[inline]
    pub fn applied_membership(&self) -> &Membership {
        &self.replica.applied.membership
    }

    /// Returns the servers of the group's members, the leader first, if a live leader is known.
    pub fn locate_members(&self, cx: &ServerContext) -> Option<Rc<[u16]>> {
        let raft = &self.replica.raft;
        let leader = match raft.is_leader() {
            true => raft.id(),
            false => raft.get_live_leader(cx.now)?,
        };
        let followers = raft.log().membership()?.iter().filter(|it| *it != leader);
        let members = std::iter::once(leader).chain(followers);
        Some(members.map(|member| member.server).collect())
    }

    /// Handles a Raft message. Returns the follower that needs a snapshot, if any.
    #[inline]
    pub fn step(
        &mut self,
        envelope: &Envelope<Rc<Entry>>,
        cx: &mut ServerContext,
    ) -> Option<Replica> {
        let mut lagging_follower = None;
        match self.replica.raft.step(envelope, cx.now, cx) {
            Some(SnapshotRequest::Send(follower)) => lagging_follower = Some(follower),
            Some(SnapshotRequest::Install(snapshot)) => {
                (self.checkpointer).start_install(snapshot, &mut self.replica, cx);
            }
            None => {}
        }
        self.process_changes(cx);
        lagging_follower
    }

    pub fn tick(&mut self, cx: &mut ServerContext) {
        let (raft, timeout) = (&mut self.replica.raft, cx.config.raft.election_timeout);
        // The replica may have been removed without being told.
        if cx.now > raft.last_leader_contact() + timeout * 2 && cx.is_due(timeout) {
            cx.broadcast(&Packet::CheckMembership(raft.group(), raft.id()));
        }
        raft.tick(cx.now, cx);
        self.process_changes(cx);
        if let Some(leader) = &mut self.leader {
            leader.tick(&mut self.replica, cx);
        }
    }

    #[inline]
    pub fn on_synced(&mut self, cx: &mut ServerContext) {
        self.replica.raft.on_synced(cx.wal.synced_lsn(), cx.now, cx);
        self.checkpointer.finish_install(&mut self.replica, cx);
        self.process_changes(cx);
    }

    #[inline]
    pub fn on_request(&mut self, caller: Caller, request: Request, cx: &mut ServerContext) {
        let Some(leader) = &mut self.leader else {
            return self.redirect_request(caller, request, cx);
        };
        leader.placement.has_new_requests = true;
        let request = PendingRequest {
            caller,
            operation: request.operation,
            epoch: request.epoch,
            wait_start: None,
        };
        leader.serve_request(request, &mut self.replica, cx);
    }

    fn redirect_request(&self, caller: Caller, request: Request, cx: &ServerContext) {
        match self.replica.raft.get_live_leader(cx.now) {
            Some(leader) if request.should_relay && caller.relay.is_none() => {
                cx.probe("request-relayed");
                let packet = Packet::RelayedRequest(caller.address, request.into());
                cx.send(leader.node(), packet);
            }
            leader => cx.send_reply(caller, Reply::NotLeader(leader.map(|it| it.server))),
        }
    }

    /// Handles the timestamp that the leader of `term` requested.
    pub fn on_timestamp(&mut self, term: Term, timestamp: Timestamp, cx: &mut ServerContext) {
        if let Some(leader) = self.leader.as_mut().filter(|leader| leader.term == term) {
            leader.on_timestamp(timestamp, &mut self.replica, cx);
        }
    }

    pub fn on_retry_timer(&mut self, cx: &mut ServerContext) {
        if let Some(leader) = &mut self.leader {
            leader.parked.on_timer(cx.now);
            leader.retry_parked_requests(&mut self.replica, cx);
        }
    }

    /// Handles the news that `member` was lost with its disk.
    pub fn on_member_lost(&mut self, member: Replica) {
        let is_member = self.applied_membership().iter().any(|it| it == member);
        if let Some(leader) = self.leader.as_mut().filter(|_| is_member) {
            leader.placement.lost_member = Some(member);
        }
    }

    /// As the leader, takes the next step of a repair, move, split or transfer.
    pub fn run_placement_step(&mut self, cx: &mut ServerContext) {
        if let Some(leader) = &mut self.leader {
            leader.placement.run_next_step(&mut self.replica, cx);
        }
    }

    #[cold]
    pub fn send_snapshot(&mut self, to: Replica, cx: &mut ServerContext) {
        self.checkpointer.send_snapshot(to, &mut self.replica, cx);
    }

    /// Returns the range's keys if this replica leads it, and it has all its voters, none of them
    /// on a disk of `server` other than `disk_id`.
    pub fn get_span_if_repaired(
        &mut self,
        server: u16,
        disk_id: u32,
        cx: &ServerContext,
    ) -> Option<Span> {
        let (leader, replica) = (self.leader.as_ref()?, &mut self.replica);
        let is_up_to_date = leader.placement.is_idle(replica)
            && replica.has_applied_own_term()
            && replica.raft.as_leader(cx.now).get_lease(cx).is_some();
        let membership = &replica.applied.membership;
        let is_lost = |member: Replica| member.server == server && member.disk != disk_id;
        let is_repaired = membership.voters.len() >= cx.config.layout.replica_count.into()
            && !membership.iter().any(is_lost);
        (is_up_to_date && is_repaired).then_some(replica.state.descriptor.span)
    }

    /// Writes all of the replica's durable state again, for a new file.
    pub fn write_image(&mut self, cx: &mut ServerContext) {
        cx.write_change(self.replica.raft.group(), Change::Create(self.id()));
        self.replica.raft.write_full_state(cx);
        self.checkpointer.write_image(&self.replica, cx);
    }

    /// Reports the replica's state to the checkers at the end of a run.
    pub fn report_final_state(&self, cx: &ServerContext) {
        if self.is_initialized() {
            if !self.checkpointer.is_installing() {
                self.replica.report_data_hash(cx);
            }
            self.replica.report_final_state(cx);
        }
    }

    #[inline]
    fn process_changes(&mut self, cx: &mut ServerContext) {
        let raft = &self.replica.raft;
        if self.leader.as_ref().map(|it| it.term) != raft.is_leader().then(|| raft.term()) {
            self.update_leadership(cx);
        }
        if self.replica.raft.commit_index() > self.replica.applied_index() {
            self.apply_committed_entries(cx);
        }
        if let Some(leader) = &mut self.leader {
            leader.serve_confirmed_reads(&mut self.replica, cx);
            leader.retry_parked_requests(&mut self.replica, cx);
        }
    }

    #[cold]
    fn update_leadership(&mut self, cx: &mut ServerContext) {
        if let Some(leader) = self.leader.take() {
            leader.end_term(&self.replica, cx);
        }
        if self.replica.raft.is_leader() {
            self.leader = Some(Box::new(RangeLeader::start_term(&mut self.replica, cx)));
        }
    }

    fn apply_committed_entries(&mut self, cx: &mut ServerContext) {
        let (raft, applied_index) = (&self.replica.raft, self.replica.applied_index());
        let end_index = match cx.config.apply_unsynced {
            true => raft.commit_index(),
            false => raft.commit_index().min(raft.log().durable_index()),
        };
        // The entries after a snapshot must wait until the snapshot has replaced the state.
        if end_index <= applied_index
            || (self.checkpointer.is_installing() && !cx.mutated("apply-overlaps-snapshot-install"))
        {
            return;
        }
        for index in applied_index + 1..=end_index {
            let entry = Rc::clone(self.replica.raft.log().get_entry(index));
            let (applied, term) = (&mut self.replica.applied, entry.term);
            applied.position = Position { term, index };
            applied.log_hash = Digest::of(&(applied.log_hash, entry.hash));
            match entry.payload {
                Payload::Noop => self.schedule_retry(),
                Payload::Command(ref command) => self.apply_command(command, cx),
                Payload::ReserveTimestamps { start, end } => self.apply_reservation(start, end, cx),
                Payload::Membership(ref membership) => self.apply_membership(membership, cx),
                Payload::Split(split_key) => self.apply_split(split_key, cx),
            }
        }
        self.replica.report_applied(cx);
        self.checkpointer.checkpoint_if_due(&mut self.replica, cx);
    }

    fn schedule_retry(&mut self) {
        if let Some(leader) = &mut self.leader {
            leader.parked.schedule_retry();
        }
    }

    #[inline]
    fn apply_command(&mut self, command: &Command, cx: &ServerContext) {
        let (place, index) = (self.replica.get_place(cx), self.replica.applied_index());
        let caller = self.leader.as_mut().and_then(|it| it.take_proposer(index));
        let data = &mut self.replica.state.data;
        let response = if !place.span.covers(Data::span(command)) {
            cx.probe("command-outrun-by-split");
            None
        } else if Data::is_read_only(command) {
            caller.map(|_| data.read(command, place))
        } else {
            Some(data.apply(command, place))
        };
        if let (Some(caller), Some(leader)) = (caller, &mut self.leader) {
            leader.finish_proposal(caller, command, response, &self.replica, cx);
        }
    }

    #[cold]
    fn apply_reservation(&mut self, start: u64, end: u64, cx: &ServerContext) {
        let previous_bound = self.replica.state.timestamp_bound;
        self.replica.state.timestamp_bound = previous_bound.max(end);
        let entry_term = self.replica.applied.position.term;
        if let Some(leader) = self.leader.as_mut().filter(|it| it.term == entry_term) {
            leader.oracle.on_reserved(start..end, previous_bound, cx);
            leader.parked.schedule_retry();
        }
    }

    #[cold]
    fn apply_membership(&mut self, membership: &Rc<Membership>, cx: &mut ServerContext) {
        let ReplicaState { raft, applied, .. } = &mut self.replica;
        let previous = std::mem::replace(&mut applied.membership, Rc::clone(membership));
        if raft.is_leader() {
            cx.probe("membership-change-committed");
            raft.as_leader(cx.now).broadcast_heartbeat(cx);
            for member in previous.iter().filter(|it| membership.has_removed(*it)) {
                cx.send(member.node(), Packet::ReplicaRemoved(raft.group(), member));
            }
        }
    }

    #[cold]
    fn apply_split(&mut self, split_key: Key, cx: &mut ServerContext) {
        cx.probe("split-applied");
        (self.new_groups).push(NewGroup::split_from(&mut self.replica, split_key, cx));
        if !self.checkpointer.is_installing() {
            self.checkpointer.take_checkpoint(&mut self.replica, cx);
        }
        if self.replica.raft.is_leader() {
            self.replica.raft.as_leader(cx.now).broadcast_heartbeat(cx);
            self.schedule_retry();
        }
    }
}
