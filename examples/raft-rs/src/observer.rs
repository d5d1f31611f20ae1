//! Reports a `RawNode`'s protocol steps to seedfall's built-in Raft checkers.
//!
//! The checkers know nothing of the `raft` crate. They read the events of
//! `seedfall::contract::observation::replication`, so a module like this one is all that another
//! Raft implementation needs in order to use them.
//!
//! Two rules make the reports accurate:
//!
//! - Report what others can rely on at the moment that they can rely on it. A vote or an
//!   acknowledgement is reported when its message is sent, not when the adapter believes that it is
//!   durable, so that a message sent too early is caught.
//! - Report a loss before it can happen. A truncation is reported before it is written.

use raft::eraftpb::{Entry, Message, MessageType};
use raft::storage::MemStorage;
use raft::{StateRole, Storage};
use seedfall::contract::observation::replication::{
    EntryApplied, EntryCommitted, Group, LeaderElected, LogAcknowledged, LogTruncated, Position,
    RecoveryFinished, Replica, ReplicaStarted, Term, VoteCast, VotersConfigured,
};
use seedfall::kernel::{Digest, Host};

use crate::config::server_of;
use crate::machine::Machine;

type Raft = raft::Raft<MemStorage>;

/// The adapter runs a single Raft group.
const GROUP: Group = Group(0);

pub struct Observer {
    host: Host,
    replica: Replica,
    voters: Box<[Replica]>,
    /// The term that this replica leads, once its election is reported.
    leader_term: Option<u64>,
    reported_commit_index: u64,
    /// A hash of all entries applied.
    log_hash: u64,
}

impl Observer {
    /// Reports the state that `raft` has recovered.
    pub fn start(host: Host, raft: &Raft, voter_ids: &[u64]) -> Observer {
        let replica = get_replica(raft.id);
        host.observe(ReplicaStarted {
            group: GROUP,
            replica,
            term: Term(raft.term),
            last_index: raft.raft_log.last_index(),
            applied_index: 0,
        });
        host.observe(RecoveryFinished);
        Observer {
            host,
            replica,
            voters: voter_ids.iter().copied().map(get_replica).collect(),
            leader_term: None,
            reported_commit_index: 0,
            log_hash: 0,
        }
    }

    /// Reports changes of leadership and of the leader's commit index. Call it after every call
    /// that can cause one: a replica can be elected and deposed between two `Ready`s.
    pub fn on_state_changed(&mut self, raft: &Raft) {
        let leader_term = (raft.state == StateRole::Leader).then_some(raft.term);
        if self.leader_term != leader_term {
            if self.leader_term.take().is_some() {
                self.host.step_down(GROUP.0);
            }
            // A single voter becomes leader before its term is durable, and does nothing until then.
            if leader_term == Some(raft.store().rl().hard_state().term) {
                self.report_election(raft);
            }
        }
        let entry = get_position(raft, raft.raft_log.committed);
        // A commit index below the term's first entry was learned from an earlier leader.
        if self.leader_term == Some(entry.term.0) && entry.index > self.reported_commit_index {
            self.reported_commit_index = entry.index;
            self.host.observe(EntryCommitted {
                group: GROUP,
                term: entry.term,
                entry,
            });
        }
    }

    /// Call it for each message that is sent.
    pub fn on_message_sent(&self, raft: &Raft, message: &Message) {
        match message.msg_type {
            _ if message.reject => {}
            MessageType::MsgRequestVote => self.report_vote(message.term, self.replica),
            MessageType::MsgRequestVoteResponse => {
                self.report_vote(message.term, get_replica(message.to));
            }
            MessageType::MsgAppendResponse if message.index > 0 => {
                // A later leader may have truncated the log while the response was queued.
                let index = match message.term < raft.term {
                    true => message.index.min(raft.raft_log.last_index()),
                    false => message.index,
                };
                self.report_acknowledgement(message.term, get_position(raft, index));
            }
            _ => {}
        }
    }

    /// Call it before `entries` are written. They replace any stored entries from their index on.
    pub fn before_write(&self, raft: &Raft, entries: &[Entry]) {
        let stored_index = raft.store().last_index().expect("MemStorage does not fail");
        if let Some(first) = entries.first().filter(|first| first.index <= stored_index) {
            self.host.observe(LogTruncated {
                group: GROUP,
                replica: self.replica,
                term: Term(raft.term),
                last_index: first.index - 1,
            });
        }
    }

    /// Call it once `entries` are durable. A leader counts its own copy without a message.
    pub fn after_write(&mut self, raft: &Raft, entries: &[Entry]) {
        self.on_state_changed(raft);
        if let (Some(term), Some(last)) = (self.leader_term, entries.last()) {
            self.report_acknowledgement(term, get_position(raft, last.index));
        }
    }

    /// Call it after `machine` has applied `entries`.
    pub fn on_entries_applied(&mut self, entries: &[Entry], machine: &Machine) {
        let Some(last) = entries.last() else { return };
        for entry in entries {
            self.log_hash = Digest::of(&(self.log_hash, entry.term, &entry.data[..]));
        }
        self.host.observe(EntryApplied {
            group: GROUP,
            index: last.index,
            log_hash: self.log_hash,
            state_hash: Digest::of(machine),
            is_leader: self.leader_term.is_some(),
        });
    }

    fn report_election(&mut self, raft: &Raft) {
        let term = Term(raft.term);
        self.leader_term = Some(raft.term);
        // A single voter sends no request that would report its vote.
        if self.voters.len() == 1 {
            self.report_vote(raft.term, self.replica);
        }
        self.host.observe(VotersConfigured {
            group: GROUP,
            term,
            index: 0,
            voters: self.voters.clone(),
        });
        // The log that won the election excludes what the new leader has appended since.
        let positions = (0..=raft.raft_log.last_index()).map(|index| get_position(raft, index));
        let last_entry = positions.rev().find(|position| position.term < term);
        self.host.observe(LeaderElected {
            group: GROUP,
            replica: self.replica,
            term,
            last_entry: last_entry.unwrap_or_default(),
        });
        // This lets faults target the leader.
        self.host.lead(GROUP.0);
    }

    fn report_vote(&self, term: u64, candidate: Replica) {
        self.host.observe(VoteCast {
            group: GROUP,
            replica: self.replica,
            term: Term(term),
            candidate,
        });
    }

    fn report_acknowledgement(&self, term: u64, entry: Position) {
        self.host.observe(LogAcknowledged {
            group: GROUP,
            replica: self.replica,
            term: Term(term),
            entry,
        });
    }
}

/// The membership never changes and no disk is replaced, so each server has one identity.
fn get_replica(raft_id: u64) -> Replica {
    Replica {
        server: server_of(raft_id).number(),
        serial: raft_id as u16,
        disk: 0,
    }
}

fn get_position(raft: &Raft, index: u64) -> Position {
    let term = raft
        .raft_log
        .term(index)
        .expect("the log is never compacted");
    Position {
        term: Term(term),
        index,
    }
}
