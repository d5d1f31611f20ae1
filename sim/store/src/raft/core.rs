//! The state and operations that a replica has in every role.

use std::time::Duration;

use seedfall_contract::observation::replication::{Group, Index, Replica, Term};
use seedfall_kernel::Instant;
use serde::{Deserialize, Serialize};

use super::{Envelope, Event, Hooks, Log, LogEntry, Lsn, Message, SnapshotMetadata, Write};

#[derive(Clone, Copy)]
pub(crate) struct Config {
    /// How long a follower ignores candidates after a message from its leader. It campaigns after
    /// a random time between one and two of these.
    pub election_timeout: Duration,
    /// The interval between calls of [`Raft::tick`](super::Raft::tick).
    pub heartbeat_interval: Duration,
    /// The election timeout, less the maximum drift between two clocks during it.
    pub lease_duration: Duration,
    pub pre_vote: bool,
    pub check_quorum: bool,
    /// The maximum number of entries in one `AppendEntries`.
    pub max_append_entries: u64,
    /// The maximum number of entries sent to a follower and not yet acknowledged.
    pub max_inflight_entries: u64,
}

/// The state besides the log that must survive a restart.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct HardState {
    /// The latest term that the replica has seen.
    pub term: Term,
    /// The candidate that it voted for in `term`.
    pub vote: Option<Replica>,
}

pub(super) struct Core<E> {
    pub config: Config,
    pub group: Group,
    pub id: Replica,
    pub log: Log<E>,
    pub commit_index: Index,
    pub hard_state: HardState,
    /// The write of `hard_state`, until it is durable.
    pub unsynced_hard_state: Option<Lsn>,
    /// The time of the current input.
    pub now: Instant,
    /// When the replica last heard from a leader, or was one.
    pub last_leader_contact: Instant,
    /// Until this instant the replica ignores candidates, because a leader's lease may rely on it.
    pub lease_expiry: Instant,
    /// When the replica campaigns, unless it hears from a leader first.
    pub election_deadline: Instant,
}

impl<E: LogEntry> Core<E> {
    #[inline]
    pub fn term(&self) -> Term {
        self.hard_state.term
    }

    /// The voters of the latest membership in the log, committed or not.
    #[inline]
    pub fn voters(&self) -> &[Replica] {
        self.log.membership().map_or(&[], |it| &it.voters)
    }

    pub fn quorum_size(&self) -> usize {
        self.voters().len() / 2 + 1
    }

    /// Randomising the timeout makes it unlikely that two candidates split the vote repeatedly.
    pub fn reset_election_timer(&mut self, hooks: &mut impl Hooks<E>) {
        let timeout = self.config.election_timeout;
        self.election_deadline = self.now + hooks.sample_timeout(timeout..=timeout * 2);
    }

    pub fn set_hard_state(&mut self, hard_state: HardState, hooks: &mut impl Hooks<E>) {
        self.hard_state = hard_state;
        let lsn = hooks.queue_write(self.group, Write::HardState(hard_state));
        self.unsynced_hard_state = Some(lsn);
    }

    #[inline]
    pub fn append_entry(&mut self, entry: E, hooks: &mut impl Hooks<E>) {
        let lsn = hooks.queue_write(self.group, Write::Append(&entry));
        self.log.append(entry);
        self.log.record_write(lsn);
    }

    /// Empties the log, so that it continues after a snapshot.
    pub fn reset_log(&mut self, snapshot: &SnapshotMetadata, hooks: &mut impl Hooks<E>) {
        let lsn = hooks.queue_write(self.group, Write::Reset(snapshot.position));
        self.log.reset(snapshot.position);
        self.log
            .set_snapshot_membership(snapshot.position.index, snapshot.membership.clone());
        self.log.record_write(lsn);
        self.commit_index = snapshot.position.index;
    }

    #[inline(always)]
    pub fn send_message(&self, to: Replica, message: Message<E>, hooks: &mut impl Hooks<E>) {
        self.send_in_term(self.term(), to, message, hooks);
    }

    #[inline(always)]
    pub fn send_in_term(
        &self,
        term: Term,
        to: Replica,
        message: Message<E>,
        hooks: &mut impl Hooks<E>,
    ) {
        hooks.send_message(Envelope {
            group: self.group,
            from: self.id,
            to,
            term,
            message,
        });
    }

    #[inline(always)]
    pub fn report_event(&self, event: Event<'_>, hooks: &mut impl Hooks<E>) {
        hooks.report_event(self.group, self.id, self.term(), event);
    }
}
