//! ReadIndex and lease reads are as fresh as reads through the log.
//!
//! Such a read observes every entry whose client had its reply before the read started. It does not
//! observe the state before a split that a majority had applied, because the child could already
//! have a leader. If a majority confirms it, each member acknowledged after the read started.

use std::collections::VecDeque;

use seedfall_contract::client::Key;
use seedfall_contract::observation::replication::{
    EntryApplied, Group, Index, RangeSplit, ReadIndexAcknowledged, ReadIndexConfirmed,
    ReadIndexStarted, ReadServed, Replica, VotersConfigured,
};
use seedfall_contract::{
    Checker, History, NodeId, Observed, Subscriptions, Time, Verdict, Violation,
};

use super::tables::{ByGroup, ByReplica, ByTerm, is_majority};
use crate::metadata::checker_metadata;

/// The state of a group when a read started.
#[derive(Clone, Copy)]
struct ReadStart {
    read_id: u32,
    time: Time,
    sequence: u64,
    replied_index: Index,
    reply_time: Time,
}

#[derive(Default)]
struct LeaderTerm {
    voters: Box<[Replica]>,
    pending_reads: VecDeque<ReadStart>,
    /// The sequence number of each follower's latest acknowledgement.
    acknowledgements: ByReplica<u64>,
}

struct Split {
    index: Index,
    split_key: Key,
    child: Group,
    /// The servers that have applied it.
    servers: Vec<NodeId>,
    /// The sequence number at which they became a majority.
    majority_sequence: Option<u64>,
    /// When the first server applied it.
    time: Time,
}

#[derive(Default)]
struct GroupReads {
    terms: ByTerm<LeaderTerm>,
    /// The highest index that a leader has applied.
    replied_index: Index,
    /// When it applied that index.
    reply_time: Time,
    /// The number of voters in the latest configuration reported.
    voter_count: usize,
    /// Sorted by index.
    splits: Vec<Split>,
    /// Numbers the group's events, to order those with equal times.
    sequence: u64,
}

/// Checks the index and the confirmation of each read that has no log entry.
#[derive(Default)]
pub struct FreshReads {
    groups: ByGroup<GroupReads>,
    checked_count: u64,
}

impl Checker for FreshReads {
    checker_metadata!(
        "fresh-reads",
        WhiteBox,
        "A ReadIndex or lease read observes every write acknowledged before it started"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_entry_applied)
            .add(Self::on_voters_configured)
            .add(Self::on_range_split)
            .add(Self::on_read_started)
            .add(Self::on_read_acknowledged)
            .add(Self::on_read_confirmed)
            .add(Self::on_read_served);
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.checked_count,
            unit: "reads outside the log",
        }
    }
}

impl FreshReads {
    fn on_entry_applied(&mut self, event: &Observed<EntryApplied>) {
        if event.is_leader {
            let reads = self.groups.entry(event.group);
            if event.index > reads.replied_index {
                (reads.replied_index, reads.reply_time) = (event.index, event.time);
            }
        }
    }

    fn on_voters_configured(&mut self, event: &Observed<VotersConfigured>) {
        let reads = self.groups.entry(event.group);
        reads.voter_count = event.voters.len();
        reads.terms.entry(event.term).voters = event.voters.clone();
    }

    fn on_range_split(&mut self, event: &Observed<RangeSplit>) {
        let reads = self.groups.entry(event.group);
        let sequence = reads.advance_sequence();
        let position = reads.splits.partition_point(|it| it.index < event.index);
        if position == reads.splits.len() {
            reads.splits.push(Split {
                index: event.index,
                split_key: event.split_key,
                child: event.child,
                servers: Vec::new(),
                majority_sequence: None,
                time: event.time,
            });
        }
        let split = &mut reads.splits[position];
        if !split.servers.contains(&event.node) {
            split.servers.push(event.node);
        }
        if split.servers.len() * 2 > reads.voter_count {
            split.majority_sequence.get_or_insert(sequence);
        }
    }

    fn on_read_started(&mut self, event: &Observed<ReadIndexStarted>) {
        let reads = self.groups.entry(event.group);
        let start = reads.start_read(event.read_id, event.time);
        reads.terms.entry(event.term).pending_reads.push_back(start);
    }

    fn on_read_acknowledged(&mut self, event: &Observed<ReadIndexAcknowledged>) {
        let reads = self.groups.entry(event.group);
        let sequence = reads.advance_sequence();
        *reads
            .terms
            .entry(event.term)
            .acknowledgements
            .entry(event.replica) = sequence;
    }

    fn on_read_confirmed(&mut self, event: &Observed<ReadIndexConfirmed>) -> Result<(), Violation> {
        self.checked_count += 1;
        let (node, group) = (event.node, event.group);
        let LeaderTerm {
            voters,
            pending_reads,
            acknowledgements,
        } = &*self.groups.entry(group).terms.entry(event.term);
        let Some(start) = pending_reads.iter().rfind(|it| it.read_id == event.read_id) else {
            return Ok(());
        };
        let has_acknowledged = |voter: Replica| {
            voter.node() == node || acknowledgements.get(voter) > Some(&start.sequence)
        };
        if is_majority(voters, has_acknowledged) {
            return Ok(());
        }
        let missing: Vec<_> = voters.iter().filter(|it| !has_acknowledged(**it)).collect();
        let summary = format!("{node} confirmed a read of {group:?} with older acknowledgements");
        Err(Violation::new("read-not-confirmed", summary)
            .with_evidence_at(start.time)
            .with_detail(format!(
                "the read began at {}, and the voters are {voters:?}",
                start.time
            ))
            .with_detail(format!(
                "{missing:?} have not acknowledged this leader since"
            )))
    }

    fn on_read_served(&mut self, event: &Observed<ReadServed>) -> Result<(), Violation> {
        self.checked_count += 1;
        let reads = self.groups.entry(event.group);
        let start = event.read_id.and_then(|read_id| {
            // Reads are served in order, so any earlier pending read was abandoned.
            let pending = &mut reads.terms.entry(event.term).pending_reads;
            while pending.pop_front_if(|it| it.read_id < read_id).is_some() {}
            pending.pop_front_if(|it| it.read_id == read_id)
        });
        let start = start.unwrap_or_else(|| reads.start_read(0, event.time));
        reads.check_read(start, event)
    }
}

impl GroupReads {
    fn advance_sequence(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }

    fn start_read(&mut self, read_id: u32, time: Time) -> ReadStart {
        ReadStart {
            read_id,
            time,
            sequence: self.advance_sequence(),
            replied_index: self.replied_index,
            reply_time: self.reply_time,
        }
    }

    fn check_read(&self, start: ReadStart, event: &Observed<ReadServed>) -> Result<(), Violation> {
        let (node, group, index) = (event.node, event.group, event.index);
        let report = |kind, cause_time, cause: String| {
            let summary = format!("{node} read {group:?} as of index {index}, which is stale");
            let detail = format!("when the read began, at {}, {cause}", start.time);
            Err(Violation::new(kind, summary)
                .with_detail(detail)
                .with_evidence_at(cause_time)
                .with_evidence_at(start.time))
        };
        if index < start.replied_index {
            return report(
                "stale-read",
                start.reply_time,
                format!("a leader had replied up to index {}", start.replied_index),
            );
        }
        let mut unapplied = self.splits.iter().rev().take_while(|it| index < it.index);
        let precedes_read = |split: &Split| {
            split
                .majority_sequence
                .is_some_and(|it| it < start.sequence)
        };
        match unapplied.find(|split| split.split_key < event.end_key && precedes_read(split)) {
            Some(Split {
                index,
                split_key,
                child,
                time,
                ..
            }) => report(
                "read-of-keys-given-away",
                *time,
                format!("a majority had split off {child:?} at key {split_key}, index {index}"),
            ),
            None => Ok(()),
        }
    }
}
