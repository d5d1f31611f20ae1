//! Leader completeness: no log that lacks a committed entry can win a later election.
//!
//! Events carry no entries. A leader's log is the log that it was elected with, plus entries of its
//! own term. Elections therefore form a tree of terms, and a log's last position determines its
//! contents.

use seedfall_contract::observation::replication::{
    DiskWiped, EntryCommitted, Group, Index, JointVotersConfigured, LeaderElected, LogAcknowledged,
    LogTruncated, Position, Replica, ReplicaRemoved, Term, VotersConfigured,
};
use seedfall_contract::{Checker, History, Observed, Subscriptions, Time, Verdict, Violation};

use super::configuration::Configuration;
use super::tables::{ByGroup, ByReplica, ByTerm};
use crate::metadata::checker_metadata;

#[derive(Default)]
struct LeaderTerm {
    /// The leader, and its last entry when it was elected.
    elected: Option<(Replica, Position)>,
    /// Each set of voters, with the index from which it applies.
    voters: Vec<(Index, Configuration)>,
    /// The last entry that the leader committed, and when.
    committed: Option<(Position, Time)>,
    /// Whether the leader has committed an entry of its own term under its latest voters. Until they
    /// change, its later commits are safe by counting replicas alone.
    has_own_commit: bool,
}

impl LeaderTerm {
    fn add_configuration(&mut self, index: Index, voters: Configuration) {
        self.voters.push((index, voters));
        self.has_own_commit = false;
    }
}

/// What one replica has acknowledged.
#[derive(Default)]
struct ReplicaLog {
    /// The most up-to-date log that it ever had. It is assumed not to vote for an older one.
    highest: Position,
    /// The log that it still has, and could campaign with.
    current: Position,
    /// Whether it was removed, or lost with its disk.
    is_removed: bool,
}

#[derive(Default)]
struct GroupLogs {
    terms: ByTerm<LeaderTerm>,
    replicas: ByReplica<ReplicaLog>,
}

/// Checks every new leader's log, and every log that could still be elected, against the commits.
#[derive(Default)]
pub struct LeaderCompleteness {
    groups: ByGroup<GroupLogs>,
    checked_count: u64,
}

impl Checker for LeaderCompleteness {
    checker_metadata!(
        "leader-completeness",
        WhiteBox,
        "A replica that lacks a committed entry is not elected, and could not be"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_log_acknowledged)
            .add(Self::on_log_truncated)
            .add(Self::on_replica_removed)
            .add(Self::on_disk_wiped)
            .add(Self::on_voters_configured)
            .add(Self::on_joint_voters_configured)
            .add(Self::on_leader_elected)
            .add(Self::on_entry_committed);
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.checked_count,
            unit: "elections and first commits",
        }
    }
}

impl LeaderCompleteness {
    fn on_log_acknowledged(&mut self, event: &Observed<LogAcknowledged>) {
        let log = self.groups.entry(event.group).replicas.entry(event.replica);
        log.highest = log.highest.max(event.entry);
        log.current = log.current.max(event.entry);
    }

    fn on_log_truncated(&mut self, event: &Observed<LogTruncated>) {
        self.groups
            .entry(event.group)
            .replicas
            .entry(event.replica)
            .current = Position::default();
    }

    fn on_replica_removed(&mut self, event: &Observed<ReplicaRemoved>) {
        self.groups
            .entry(event.group)
            .replicas
            .entry(event.replica)
            .is_removed = true;
    }

    fn on_disk_wiped(&mut self, event: &Observed<DiskWiped>) {
        for (_, logs) in self.groups.iter_mut() {
            let replicas = logs.replicas.iter_on_server(event.node.number());
            replicas.for_each(|(_, log)| log.is_removed = true);
        }
    }

    fn on_voters_configured(&mut self, event: &Observed<VotersConfigured>) {
        let leader = self.groups.entry(event.group).terms.entry(event.term);
        leader.add_configuration(event.index, (&event.what).into());
    }

    fn on_joint_voters_configured(&mut self, event: &Observed<JointVotersConfigured>) {
        let leader = self.groups.entry(event.group).terms.entry(event.term);
        leader.add_configuration(event.index, (&event.what).into());
    }

    fn on_leader_elected(&mut self, event: &Observed<LeaderElected>) -> Result<(), Violation> {
        self.checked_count += 1;
        let logs = self.groups.entry(event.group);
        logs.terms.entry(event.term).elected = Some((event.replica, event.last_entry));
        logs.check_leader(event.group, event.term)
    }

    fn on_entry_committed(&mut self, event: &Observed<EntryCommitted>) -> Result<(), Violation> {
        let EntryCommitted { group, term, entry } = event.what;
        let logs = self.groups.entry(group);
        let leader = logs.terms.entry(term);
        leader.committed = Some((entry, event.time));
        if !std::mem::replace(&mut leader.has_own_commit, entry.term == term) {
            self.checked_count += 1;
            logs.check_candidates(event)?;
        }
        match logs.terms.split_around(term).1.first() {
            Some((next_term, _)) => logs.check_leader(group, *next_term),
            None => Ok(()),
        }
    }
}

impl GroupLogs {
    /// Whether the log that ends at `last` contains `entry`.
    fn contains_entry(&self, mut last: Position, entry: Position) -> bool {
        while last.term > entry.term {
            match self.terms.get(last.term).and_then(|leader| leader.elected) {
                Some((_, previous)) if previous.term < last.term => last = previous,
                _ => return last.index >= entry.index,
            }
        }
        last.term == entry.term && last.index >= entry.index
    }

    /// Checks the leader of `term` against the latest commit of an earlier term.
    fn check_leader(&self, group: Group, term: Term) -> Result<(), Violation> {
        let mut earlier = self.terms.split_around(term).0.iter().rev();
        let commit = earlier.find_map(|(term, leader)| Some((term, leader.committed?)));
        let elected = self.terms.get(term).and_then(|leader| leader.elected);
        match commit.zip(elected) {
            Some(((commit_term, (entry, time)), (leader, last)))
                if !self.contains_entry(last, entry) =>
            {
                let summary = format!("the leader of {term:?} of {group:?} lacks entry {entry:?}");
                Err(Violation::new("leader-lacks-committed-entry", summary)
                    .with_evidence_at(time)
                    .with_node(leader.node())
                    .with_detail(format!(
                        "the leader of {commit_term:?} committed it at {time}"
                    ))
                    .with_detail(format!(
                        "{leader:?} was elected with a log that ends at {last:?}"
                    )))
            }
            _ => Ok(()),
        }
    }

    /// Searches for a log that lacks the committed entry and that a majority would vote for.
    fn check_candidates(&self, commit: &Observed<EntryCommitted>) -> Result<(), Violation> {
        let (EntryCommitted { group, term, entry }, time) = (commit.what, commit.time);
        for (candidate, log) in self.replicas.iter_latest().filter(|(_, it)| !it.is_removed) {
            let last = log.current;
            let Some(voters) = self.get_voters_at(last) else {
                continue;
            };
            let would_vote = |voter| {
                self.replicas
                    .get(voter)
                    .is_none_or(|it| !it.is_removed && it.highest <= last)
            };
            if !self.contains_entry(last, entry) && voters.is_quorum(would_vote) {
                let supporters: Vec<_> =
                    voters.iter_voters().filter(|it| would_vote(*it)).collect();
                let summary = format!("committed entry {entry:?} of {group:?} can be overwritten");
                return Err(Violation::new("commit-can-be-overwritten", summary)
                    .with_evidence_at(time)
                    .with_node(candidate.node())
                    .with_detail(format!("the leader of {term:?} committed it at {time}"))
                    .with_detail(format!(
                        "{candidate:?} lacks it, and its log ends at {last:?}"
                    ))
                    .with_detail(format!("its voters are {voters}"))
                    .with_detail(format!(
                        "{supporters:?} have no later log, so they would vote for it"
                    )));
            }
        }
        Ok(())
    }

    /// Returns the voters according to the log that ends at `last`.
    fn get_voters_at(&self, last: Position) -> Option<&Configuration> {
        let sets = self.terms.get(last.term).map(|leader| &leader.voters);
        let latest = sets.and_then(|sets| sets.iter().rfind(|(index, _)| *index <= last.index));
        latest.map(|(_, voters)| voters)
    }
}
