//! The leader role: replicating entries, advancing the commit index, confirming reads and
//! transferring leadership.

use std::rc::Rc;

use seedfall_contract::observation::replication::{Index, Replica};
use seedfall_kernel::Instant;

use super::core::Core;
use super::message::{AppendEntries, AppendResult, HeartbeatContext};
use super::progress::{Progress, ProgressState, ProgressTracker};
use super::{Event, Hooks, Lease, LogEntry, Message, Snapshot, SnapshotRequest};

/// A snapshot is large, so it is resent only after this many heartbeat intervals.
const SNAPSHOT_RETRY_TICKS: u32 = 2;

struct Transfer {
    target: Replica,
    deadline: Instant,
    has_sent_timeout_now: bool,
}

/// What a leader keeps for one term.
#[derive(Default)]
pub(crate) struct LeaderState {
    progress: ProgressTracker,
    /// The index of the no-op entry that began the term.
    term_start_index: Index,
    /// The leader's own counterpart of [`Progress::match_index`].
    match_index: Index,
    /// The latest ReadIndex round started, and the latest confirmed.
    read_round: u32,
    confirmed_read_round: u32,
    transfer: Option<Transfer>,
    /// Set by `TimeoutNow`. That message starts an election which overrides leases, and it may
    /// arrive at any later time, so the rest of the term has no lease.
    is_lease_revoked: bool,
}

impl LeaderState {
    /// The index of the first entry of this term. Once it is applied, so is every entry that an
    /// earlier leader committed.
    #[inline]
    pub fn term_start_index(&self) -> Index {
        self.term_start_index
    }

    /// While this is true the owner must not propose, or the target might never catch up.
    #[inline]
    pub fn is_transferring(&self) -> bool {
        self.transfer.is_some()
    }

    pub fn get_progress(&self, follower: Replica) -> Option<&Progress> {
        self.progress.get(follower)
    }
}

/// The operations of a replica that is the leader, from [`Raft::as_leader`](super::Raft::as_leader).
pub(crate) struct Leader<'a, E> {
    pub(super) state: &'a mut LeaderState,
    pub(super) core: &'a mut Core<E>,
}

impl<E: LogEntry> Leader<'_, E> {
    /// Initialises a default `state` after a successful election.
    pub(super) fn start_term(&mut self, hooks: &mut impl Hooks<E>) {
        let last_entry = self.core.log.last_position();
        self.core.last_leader_contact = self.core.now;
        self.state.term_start_index = last_entry.index + 1;
        self.apply_membership(0, last_entry.index, hooks);
        self.core.report_event(Event::Elected(last_entry), hooks);
        if !self.state.progress.is_leader_voter {
            hooks.hit_probe("learner-elected");
        }
        self.update_own_match_index(hooks);
        self.propose(E::new_noop(self.core.group, self.core.term()), hooks);
    }

    /// Appends and replicates `entry`, which must have the current term. Returns its index.
    ///
    /// A membership change also requires that the previous change is committed, and that
    /// [`Leader::can_change_membership`] is true.
    pub fn propose(&mut self, entry: E, hooks: &mut impl Hooks<E>) -> Index {
        let is_membership_change = entry.as_membership().is_some();
        self.core.append_entry(entry, hooks);
        let index = self.core.log.last_index();
        if is_membership_change {
            self.apply_membership(index, index - 1, hooks);
        }
        for follower_index in 0..self.state.progress.followers.len() {
            self.send_pending_entries(follower_index, hooks);
        }
        index
    }

    /// An earlier leader may hold a change that this one never saw, and two changes from the same
    /// membership can have disjoint quorums. Once an entry of this term is committed, that earlier
    /// leader's log can no longer win an election.
    pub fn can_change_membership(&self, applied_index: Index, hooks: &impl Hooks<E>) -> bool {
        applied_index >= self.state.term_start_index
            || hooks.is_mutation_enabled("reconfigure-before-own-term-commit")
    }

    /// Starts to use the log's latest membership, which is reported as effective from `index`.
    #[cold]
    fn apply_membership(&mut self, index: Index, sent_index: Index, hooks: &mut impl Hooks<E>) {
        let core = &*self.core;
        let membership = core.log.membership().expect("a leader has a membership");
        (self.state.progress).set_membership(membership, core.id, sent_index, core.now);
        core.report_event(Event::Configured(index, &membership.voters), hooks);
    }

    /// Sends a follower as many unsent entries as its in-flight limit allows.
    #[inline]
    fn send_pending_entries(&mut self, follower_index: usize, hooks: &mut impl Hooks<E>) {
        loop {
            let follower = &self.state.progress.followers[follower_index];
            // Before the first response, entries of earlier terms do not count as in flight.
            let base_index = match follower.match_index {
                0 => self.state.term_start_index - 1,
                match_index => match_index,
            };
            let end_index = (base_index + self.core.config.max_inflight_entries)
                .min(self.core.log.last_index());
            if follower.state == ProgressState::Probe || follower.sent_index >= end_index {
                return;
            }
            self.send_append(follower_index, end_index, hooks);
        }
    }

    /// Sends a follower one `AppendEntries` with no entry after `end_index`.
    fn send_append(&mut self, follower_index: usize, end_index: Index, hooks: &mut impl Hooks<E>) {
        let (state, core) = (&mut *self.state, &*self.core);
        let follower = &mut state.progress.followers[follower_index];
        if follower.sent_index < core.log.start().index {
            (follower.sent_index, follower.state) = (core.log.start().index, ProgressState::Probe);
        }
        let entry_count =
            (end_index.saturating_sub(follower.sent_index)).min(core.config.max_append_entries);
        let append = AppendEntries {
            previous: core.log.get_position(follower.sent_index),
            entries: core.log.get_entries_after(follower.sent_index)[..entry_count as usize].into(),
            commit_index: core.commit_index,
            context: HeartbeatContext {
                read_round: state.read_round,
                send_time: core.now,
            },
            has_pending_read: state.read_round > state.confirmed_read_round,
        };
        if follower.state == ProgressState::Replicate {
            follower.sent_index += entry_count;
        }
        follower.was_contacted = true;
        core.send_message(follower.id, Message::AppendEntries(append), hooks);
    }

    /// Sends every follower a heartbeat, and with it the commit index.
    pub fn broadcast_heartbeat(&mut self, hooks: &mut impl Hooks<E>) {
        for follower_index in 0..self.state.progress.followers.len() {
            self.send_append(follower_index, 0, hooks);
        }
    }

    /// Sends heartbeats to idle followers. A follower that has missed entries rejects its
    /// heartbeat, which is how lost messages are detected.
    pub(super) fn tick(&mut self, hooks: &mut impl Hooks<E>) {
        self.core.last_leader_contact = self.core.now;
        self.abort_expired_transfer(hooks);
        for follower_index in 0..self.state.progress.followers.len() {
            if !self.state.progress.followers[follower_index].was_contacted {
                self.send_append(follower_index, 0, hooks);
            }
            self.state.progress.followers[follower_index].was_contacted = false;
        }
    }

    /// Whether a quorum has responded within the last election timeout.
    pub(super) fn is_quorum_active(&self) -> bool {
        let (progress, now) = (&self.state.progress, self.core.now);
        let response_time = progress.get_quorum_value(now, |it| it.last_response_time);
        now <= response_time + self.core.config.election_timeout
    }

    #[inline]
    pub(super) fn handle_append_response(
        &mut self,
        from: Replica,
        result: AppendResult,
        hooks: &mut impl Hooks<E>,
    ) -> Option<SnapshotRequest> {
        let follower_index = self.state.progress.find_index(from)?;
        let follower = &mut self.state.progress.followers[follower_index];
        follower.last_response_time = self.core.now;
        match result {
            AppendResult::Success {
                match_index,
                context,
            } => {
                follower.context = follower.context.max(Some(context));
                follower.match_index = follower.match_index.max(match_index);
                if match_index >= follower.sent_index {
                    (follower.sent_index, follower.state) = (match_index, ProgressState::Replicate);
                }
                if match_index > self.core.commit_index {
                    self.advance_commit_index(hooks);
                }
                self.send_pending_entries(follower_index, hooks);
                self.continue_transfer(hooks);
                None
            }
            AppendResult::Failure {
                previous_index,
                hint_index,
            } => self.handle_rejection(follower_index, previous_index, hint_index, hooks),
        }
    }

    #[cold]
    fn handle_rejection(
        &mut self,
        follower_index: usize,
        previous_index: Index,
        hint_index: Index,
        hooks: &mut impl Hooks<E>,
    ) -> Option<SnapshotRequest> {
        let core = &*self.core;
        let follower = &mut self.state.progress.followers[follower_index];
        let is_stale = previous_index <= follower.match_index
            || (follower.state == ProgressState::Probe && previous_index != follower.sent_index);
        if is_stale {
            return None;
        }
        follower.state = ProgressState::Probe;
        follower.sent_index = hint_index.min(previous_index - 1).max(follower.match_index);
        if follower.sent_index >= core.log.start().index {
            self.send_append(follower_index, core.log.last_index(), hooks);
            return None;
        }
        let is_snapshot_due = follower.snapshot_send_time.is_none_or(|send_time| {
            core.now >= send_time + core.config.heartbeat_interval * SNAPSHOT_RETRY_TICKS
                && !hooks.is_mutation_enabled("lost-snapshot-never-resent")
        });
        is_snapshot_due.then_some(SnapshotRequest::Send(follower.id))
    }

    /// Sends a snapshot, followed at once by the entries after it.
    pub fn send_snapshot(
        &mut self,
        to: Replica,
        snapshot: Rc<Snapshot>,
        hooks: &mut impl Hooks<E>,
    ) {
        let Some(follower_index) = self.state.progress.find_index(to) else {
            return;
        };
        let follower = &mut self.state.progress.followers[follower_index];
        follower.sent_index = snapshot.metadata.position.index;
        follower.state = ProgressState::Replicate;
        follower.snapshot_send_time = Some(self.core.now);
        hooks.hit_probe("snapshot-sent");
        (self.core).send_message(to, Message::InstallSnapshot(snapshot), hooks);
        self.send_append(follower_index, self.core.log.last_index(), hooks);
    }

    /// Counts the leader's own durable entries towards the quorum.
    #[inline]
    pub(super) fn update_own_match_index(&mut self, hooks: &mut impl Hooks<E>) {
        let (core, index) = (&*self.core, self.core.log.durable_index());
        if index > self.state.match_index && index >= core.log.start().index {
            self.state.match_index = index;
            core.report_event(Event::Stored(core.log.get_position(index)), hooks);
            if index > core.commit_index {
                self.advance_commit_index(hooks);
            }
        }
    }

    fn advance_commit_index(&mut self, hooks: &mut impl Hooks<E>) {
        let (state, core) = (&*self.state, &mut *self.core);
        let index = (state.progress).get_quorum_value(state.match_index, |it| it.match_index);
        // An entry of an earlier term can be on a quorum and still be overwritten by a leader whose
        // log ends in a term in between (figure 8 of the paper).
        if index > core.commit_index
            && (index >= state.term_start_index
                || hooks.is_mutation_enabled("commit-old-term-by-counting"))
        {
            core.commit_index = index;
            hooks.hit_probe("entry-committed");
            core.report_event(Event::Committed(core.log.get_position(index)), hooks);
        }
    }

    /// Starts a ReadIndex round and returns its number. Rounds count from 1 in each term.
    pub fn start_read_round(&mut self, hooks: &mut impl Hooks<E>) -> u32 {
        self.state.read_round += 1;
        self.broadcast_heartbeat(hooks);
        self.state.read_round
    }

    /// Returns the latest round that a quorum has echoed.
    pub fn confirm_read_rounds(&mut self) -> u32 {
        let get_round = |follower: &Progress| follower.context.map_or(0, |it| it.read_round);
        let state = &mut *self.state;
        state.confirmed_read_round = state.progress.get_quorum_value(state.read_round, get_round);
        state.confirmed_read_round
    }

    #[inline]
    pub fn get_lease(&self, hooks: &impl Hooks<E>) -> Option<Lease> {
        Lease::from_progress(&self.state.progress, self.core, hooks)
            .filter(|_| !self.state.is_lease_revoked)
    }

    /// Starts a transfer to `target`, which is aborted at the second tick from now.
    pub fn transfer_leadership(&mut self, target: Replica, hooks: &mut impl Hooks<E>) {
        self.state.transfer = Some(Transfer {
            target,
            deadline: self.core.now + self.core.config.heartbeat_interval * 3 / 2,
            has_sent_timeout_now: false,
        });
        self.continue_transfer(hooks);
    }

    /// Sends `TimeoutNow` once the target of a transfer has the whole log.
    #[inline]
    fn continue_transfer(&mut self, hooks: &mut impl Hooks<E>) {
        let (state, core) = (&mut *self.state, &*self.core);
        if let Some(transfer) = &mut state.transfer
            && !transfer.has_sent_timeout_now
            && let Some(target) = state.progress.get(transfer.target)
            && target.match_index == core.log.last_index()
        {
            transfer.has_sent_timeout_now = true;
            state.is_lease_revoked = true;
            hooks.hit_probe("take-over-sent");
            core.send_message(target.id, Message::TimeoutNow, hooks);
        }
    }

    fn abort_expired_transfer(&mut self, hooks: &mut impl Hooks<E>) {
        let (state, now) = (&mut *self.state, self.core.now);
        if state.transfer.take_if(|it| now >= it.deadline).is_some() {
            hooks.hit_probe("transfer-abandoned");
            state.is_lease_revoked = state.is_lease_revoked
                && !hooks.is_mutation_enabled("lease-trusted-after-aborted-transfer");
        }
    }
}
