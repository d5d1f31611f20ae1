//! Derives the events of seedfall's Raft checkers from openraft's calls to storage and network.
//!
//! A vote or an acknowledgement is reported when it is sent, and a truncation before it is written.
//!
//! openraft orders its leaders by term and then by node, and allows several in one term. Each such
//! pair is one term to the checkers: `t52` is node 2 in term 5.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use engines_common::seedfall::contract::observation::replication::*;
use engines_common::seedfall::kernel::Digest;
use engines_common::seedfall::process::instrument::probe;
use engines_common::seedfall::process::observe;
use openraft::EntryPayload;

use crate::api::{Entry, LogId, Membership, Vote};
use crate::log::{Log, Record};
use crate::machine::State;

const GROUP: Group = Group(0);

/// What the server's storage has been given.
#[derive(Default)]
struct Storage {
    vote: Option<Vote>,
    snapshot: Position,
    /// By index.
    entries: BTreeMap<Index, Position>,
    /// By index.
    memberships: BTreeMap<Index, Membership>,
}

#[derive(Clone)]
pub struct Observer {
    replica: Replica,
    storage: Arc<Mutex<Storage>>,
}

impl Observer {
    pub fn new(id: u64) -> Observer {
        Observer {
            replica: get_replica(id),
            storage: Arc::default(),
        }
    }

    pub fn on_snapshot_loaded(&self, state: &State) {
        let mut storage = self.storage.lock().unwrap();
        storage.snapshot = state.last_applied.map(get_position).unwrap_or_default();
        if let Some(log_id) = state.membership.log_id() {
            storage
                .memberships
                .insert(log_id.index, state.membership.membership().clone());
        }
    }

    pub fn on_log_recovered(&self, log: &Log) {
        let mut storage = self.storage.lock().unwrap();
        storage.vote = log.vote;
        log.get_entries(..)
            .iter()
            .for_each(|entry| storage.add_entry(entry));
        let last_entry = storage.get_last_entry();
        observe(ReplicaStarted {
            group: GROUP,
            replica: self.replica,
            term: log.vote.map(get_term).unwrap_or_default(),
            last_index: last_entry.index,
            applied_index: storage.snapshot.index,
        });
        observe(RecoveryFinished);
        // A leader that restarts resumes its term, with the log and the voters that it recovered.
        if let Some(term) = self.get_leader_term(storage.vote) {
            let (index, membership) = storage.get_membership();
            report_voters(term, *index, membership);
            self.report_acknowledgement(&storage, term, last_entry);
        }
    }

    /// Returns a function to call once `record` is durable.
    pub fn on_record_submitted(&self, record: &Record) -> impl FnOnce() + use<> {
        let mut storage = self.storage.lock().unwrap();
        let leader_term = self.get_leader_term(storage.vote);
        let mut own_acknowledgement = None;
        match record {
            Record::Vote(vote) => {
                storage.vote = Some(*vote);
                if let Some(term) = self
                    .get_leader_term(Some(*vote))
                    .filter(|it| Some(*it) != leader_term)
                {
                    self.report_election(&storage, term);
                }
                probe("vote-saved");
            }
            Record::Append(entries) => {
                for entry in entries {
                    storage.add_entry(entry);
                    own_acknowledgement = leader_term.zip(Some(get_position(entry.log_id)));
                    if let EntryPayload::Membership(membership) = &entry.payload {
                        leader_term
                            .inspect(|term| report_voters(*term, entry.log_id.index, membership));
                        probe("membership-appended");
                    }
                }
            }
            Record::Truncate(index) => {
                storage.entries.split_off(index);
                let first_index = (*index).max(storage.snapshot.index + 1);
                storage.memberships.split_off(&first_index);
                observe(LogTruncated {
                    group: GROUP,
                    replica: self.replica,
                    term: storage.vote.map(get_term).unwrap_or_default(),
                    last_index: index.saturating_sub(1),
                });
                probe("log-truncated");
            }
            Record::Committed(Some(log_id)) => {
                let entry = get_position(*log_id);
                // An entry of an earlier term was committed by an earlier leader.
                if leader_term == Some(entry.term) {
                    observe(EntryCommitted {
                        group: GROUP,
                        term: entry.term,
                        entry,
                    });
                }
            }
            _ => {}
        }
        let observer = self.clone();
        move || {
            if let Some((term, entry)) = own_acknowledgement {
                observer.report_acknowledgement(&observer.storage.lock().unwrap(), term, entry);
            }
        }
    }

    pub fn on_entry_applied(&self, state: &State) {
        observe(EntryApplied {
            group: GROUP,
            index: state.last_applied.map_or(0, |it| it.index),
            log_hash: state.log_hash,
            state_hash: Digest::of(&state.values),
            is_leader: self
                .get_leader_term(self.storage.lock().unwrap().vote)
                .is_some(),
        });
    }

    /// Call it when the server requests or grants `vote`.
    pub fn on_vote_sent(&self, vote: Vote) {
        self.report_vote(get_term(vote), get_replica(vote.leader_id.node_id));
    }

    /// Call it when the server tells the leader of `vote` that it has the log up to `log_id`.
    pub fn on_acknowledgement_sent(&self, vote: Vote, log_id: Option<LogId>) {
        if let Some(entry) = log_id.map(get_position) {
            self.report_acknowledgement(&self.storage.lock().unwrap(), get_term(vote), entry);
        }
    }

    /// Returns the term of `vote`, if that makes this server the leader.
    fn get_leader_term(&self, vote: Option<Vote>) -> Option<Term> {
        let is_own = |vote: &Vote| get_replica(vote.leader_id.node_id) == self.replica;
        vote.filter(|vote| vote.committed && is_own(vote))
            .map(get_term)
    }

    fn report_vote(&self, term: Term, candidate: Replica) {
        observe(VoteCast {
            group: GROUP,
            replica: self.replica,
            term,
            candidate,
        });
    }

    fn report_election(&self, storage: &Storage, term: Term) {
        // A single voter sends no request that would report its vote.
        self.report_vote(term, self.replica);
        report_voters(term, 0, storage.get_membership().1);
        let last_entry = storage.get_last_entry();
        observe(LeaderElected {
            group: GROUP,
            replica: self.replica,
            term,
            last_entry,
        });
    }

    fn report_acknowledgement(&self, storage: &Storage, term: Term, entry: Position) {
        // A later leader may have truncated the log while the acknowledgement was queued.
        let is_stored =
            entry <= storage.snapshot || storage.entries.get(&entry.index) == Some(&entry);
        if is_stored || storage.vote.map(get_term) <= Some(term) {
            observe(LogAcknowledged {
                group: GROUP,
                replica: self.replica,
                term,
                entry,
            });
        }
    }
}

impl Storage {
    fn add_entry(&mut self, entry: &Entry) {
        self.entries
            .insert(entry.log_id.index, get_position(entry.log_id));
        if let EntryPayload::Membership(membership) = &entry.payload {
            self.memberships
                .insert(entry.log_id.index, membership.clone());
        }
    }

    fn get_membership(&self) -> (&Index, &Membership) {
        (self.memberships.last_key_value()).expect("a leader has a membership")
    }

    fn get_last_entry(&self) -> Position {
        let last_entry = self.entries.values().next_back().copied();
        last_entry.unwrap_or_default().max(self.snapshot)
    }
}

fn report_voters(term: Term, index: Index, membership: &Membership) {
    let voter_sets: Vec<Box<[Replica]>> = (membership.get_joint_config().iter())
        .map(|ids| ids.iter().copied().map(get_replica).collect())
        .collect();
    match &voter_sets[..] {
        [voters] => observe(VotersConfigured {
            group: GROUP,
            term,
            index,
            voters: voters.clone(),
        }),
        _ => observe(JointVotersConfigured {
            group: GROUP,
            term,
            index,
            voter_sets,
        }),
    }
}

/// A server keeps its disk when it is removed and added again, so it has one identity.
fn get_replica(id: u64) -> Replica {
    Replica {
        server: id as u16,
        serial: 0,
        disk: 0,
    }
}

fn get_term(vote: Vote) -> Term {
    Term(vote.leader_id.term * 10 + vote.leader_id.node_id)
}

fn get_position(log_id: LogId) -> Position {
    let term = Term(log_id.leader_id.term * 10 + log_id.leader_id.node_id);
    Position {
        term,
        index: log_id.index,
    }
}
