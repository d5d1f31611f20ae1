//! The follower role: accepting the leader's entries, and acknowledging them once durable.
//!
//! An `AppendEntries` may arrive late, twice or out of order, so an entry is removed only when
//! it conflicts with one from the leader.

use std::rc::Rc;

use seedfall_contract::observation::replication::{Index, Position, Replica};
use seedfall_kernel::Instant;

use super::core::Core;
use super::message::{AppendEntries, AppendResult, HeartbeatContext};
use super::{Event, Hooks, LogEntry, Message, Snapshot, SnapshotRequest, Write};

/// An out-of-order `AppendEntries` is buffered for the heartbeat interval divided by this.
const REORDER_TIMEOUT_DIVISOR: u32 = 8;

/// What a follower knows of the current term's leader.
pub(super) struct Follower<E> {
    pub leader: Option<Replica>,
    /// The index up to which the log is known to match the leader's.
    match_index: Index,
    /// The highest `match_index` sent to the leader.
    acknowledged_index: Index,
    latest_context: Option<HeartbeatContext>,
    /// Whether the leader needs a response even if no further entry is durable.
    is_response_due: bool,
    /// Messages that arrived before their predecessors, by descending log index.
    reorder_buffer: Vec<AppendEntries<E>>,
    /// When the gap before `reorder_buffer` counts as a loss.
    reorder_deadline: Option<Instant>,
}

impl<E: LogEntry> Follower<E> {
    /// A follower that knows no leader.
    pub fn new() -> Follower<E> {
        Follower {
            leader: None,
            match_index: 0,
            acknowledged_index: 0,
            latest_context: None,
            is_response_due: false,
            reorder_buffer: Vec::new(),
            reorder_deadline: None,
        }
    }

    #[inline]
    fn record_leader_contact(
        &mut self,
        leader: Replica,
        core: &mut Core<E>,
        hooks: &mut impl Hooks<E>,
    ) {
        self.leader = Some(leader);
        core.last_leader_contact = core.now;
        core.lease_expiry = core.now + core.config.election_timeout;
        // Sampling costs more than the rest of an append, so a deadline is kept while it is valid.
        if core.election_deadline < core.lease_expiry {
            core.reset_election_timer(hooks);
        }
    }

    pub fn handle_append_entries(
        &mut self,
        leader: Replica,
        append: &AppendEntries<E>,
        core: &mut Core<E>,
        hooks: &mut impl Hooks<E>,
    ) {
        self.record_leader_contact(leader, core, hooks);
        self.latest_context = self.latest_context.max(Some(append.context));
        if append.has_pending_read {
            core.report_event(Event::ReadAcknowledged, hooks);
        }
        if !core.log.contains(append.previous) {
            return self.buffer_or_reject(leader, append, core, hooks);
        }
        self.accept_entries(append, core, hooks);
        while let Some(next) = (self.reorder_buffer).pop_if(|it| core.log.contains(it.previous)) {
            self.accept_entries(&next, core, hooks);
        }
    }

    /// Handles an `AppendEntries` whose preceding entry is missing.
    ///
    /// Pipelined messages arrive in any order, and rejecting each early one would discard most of
    /// the pipeline. So a gap counts as a loss only after a short timeout.
    #[cold]
    fn buffer_or_reject(
        &mut self,
        leader: Replica,
        append: &AppendEntries<E>,
        core: &Core<E>,
        hooks: &mut impl Hooks<E>,
    ) {
        let previous_index = append.previous.index;
        if self.reorder_buffer.is_empty() {
            let timeout = core.config.heartbeat_interval / REORDER_TIMEOUT_DIVISOR;
            self.reorder_deadline = Some(core.now + timeout);
        }
        if self.match_index > 0
            && !append.entries.is_empty()
            && Some(core.now) < self.reorder_deadline
            && !hooks.is_mutation_enabled("early-append-rejected")
        {
            let buffer = &mut self.reorder_buffer;
            let index = buffer.partition_point(|it| it.previous.index > previous_index);
            return buffer.insert(index, append.clone());
        }
        self.reorder_buffer.clear();
        // The hint skips a whole conflicting term, instead of one entry per round trip.
        let hint_index = match core.log.last_index() {
            last_index if last_index < previous_index => last_index,
            _ => (core.log.find_previous_term_end(previous_index)).max(core.commit_index),
        };
        hooks.hit_probe("append-rejected");
        let result = AppendResult::Failure {
            previous_index,
            hint_index,
        };
        core.send_message(leader, Message::AppendEntriesResponse(result), hooks);
    }

    /// Merges entries into a log that contains their predecessor.
    fn accept_entries(
        &mut self,
        append: &AppendEntries<E>,
        core: &mut Core<E>,
        hooks: &mut impl Hooks<E>,
    ) {
        let end_index = append.previous.index + append.entries.len() as Index;
        // A message that ends before the log does may only be old, so the rest of the log stays.
        if (core.commit_index..core.log.last_index()).contains(&end_index)
            && hooks.is_mutation_enabled("append-cuts-matching-suffix")
        {
            truncate_log(end_index, core, hooks);
        }
        let mut has_new_entries = false;
        for (index, entry) in (append.previous.index + 1..).zip(append.entries.iter()) {
            if index <= core.log.last_index() {
                let term = entry.term();
                if index <= core.log.start().index || core.log.get_entry(index).term() == term {
                    continue;
                }
                truncate_log(index - 1, core, hooks);
            }
            core.append_entry(entry.clone(), hooks);
            has_new_entries = true;
        }
        // Entries after `end_index` are not known to be the leader's, so they are not committed.
        let end_index = end_index.max(core.log.start().index);
        core.commit_index = core.commit_index.max(append.commit_index.min(end_index));
        self.match_index = self.match_index.max(end_index);
        // New entries are acknowledged when their sync completes.
        if append.has_pending_read || !has_new_entries {
            self.is_response_due = true;
            self.acknowledge_entries(core, hooks);
        }
    }

    #[cold]
    pub fn handle_install_snapshot(
        &mut self,
        leader: Replica,
        snapshot: &Rc<Snapshot>,
        core: &mut Core<E>,
        hooks: &mut impl Hooks<E>,
    ) -> Option<SnapshotRequest> {
        let position = snapshot.metadata.position;
        self.record_leader_contact(leader, core, hooks);
        self.match_index = self.match_index.max(position.index);
        if is_snapshot_redundant(position, core, hooks) {
            hooks.hit_probe("snapshot-not-needed");
            core.commit_index = core.commit_index.max(position.index);
            self.is_response_due = true;
            self.acknowledge_entries(core, hooks);
            return None;
        }
        core.report_event(Event::Truncated(position.index), hooks);
        core.reset_log(&snapshot.metadata, hooks);
        Some(SnapshotRequest::Install(Rc::clone(snapshot)))
    }

    /// Sends the leader the durable match index, if it has advanced or a response is due.
    #[inline]
    pub fn acknowledge_entries(&mut self, core: &Core<E>, hooks: &mut impl Hooks<E>) {
        // A response asserts the current term, so that must be durable first.
        let (None, Some(leader), Some(context)) =
            (core.unsynced_hard_state, self.leader, self.latest_context)
        else {
            return;
        };
        let index = self.match_index.min(core.log.durable_index());
        let has_advanced = index > self.acknowledged_index && index >= core.log.start().index;
        if !std::mem::take(&mut self.is_response_due) && !has_advanced {
            return;
        }
        if has_advanced {
            self.acknowledged_index = index;
            hooks.hit_probe("append-acknowledged");
            core.report_event(Event::Stored(core.log.get_position(index)), hooks);
        }
        let result = AppendResult::Success {
            match_index: self.acknowledged_index,
            context,
        };
        core.send_message(leader, Message::AppendEntriesResponse(result), hooks);
    }
}

/// A log that contains the snapshot's last entry may have acknowledged later entries, so it must
/// not be replaced.
fn is_snapshot_redundant<E: LogEntry>(
    position: Position,
    core: &Core<E>,
    hooks: &impl Hooks<E>,
) -> bool {
    core.log.contains(position)
        && (position.index < core.log.start().index
            || position.index == core.log.last_index()
            || !hooks.is_mutation_enabled("snapshot-erases-matching-tail"))
}

#[cold]
fn truncate_log<E: LogEntry>(last_index: Index, core: &mut Core<E>, hooks: &mut impl Hooks<E>) {
    assert!(
        last_index >= core.commit_index,
        "log truncated to index {last_index}, below commit index {}",
        core.commit_index
    );
    hooks.hit_probe("log-truncated");
    core.report_event(Event::Truncated(last_index), hooks);
    hooks.queue_write(core.group, Write::Truncate(last_index));
    core.log.truncate(last_index);
}
