//! Leases never overlap: while a leader relies on one, no later term has a leader, and none of the
//! followers that granted it has voted for one.

use seedfall_contract::observation::replication::{
    LeaderElected, LeaseUsed, Replica, Term, VoteCast, VotersConfigured,
};
use seedfall_contract::{Checker, History, Observed, Subscriptions, Time, Verdict, Violation};

use super::tables::{ByGroup, ByReplica, ByTerm};
use crate::metadata::checker_metadata;

#[derive(Default)]
struct GroupElections {
    /// The leader of the highest term.
    leader: Option<(Term, Replica, Time)>,
    voters: ByTerm<Box<[Replica]>>,
    /// Each replica's latest vote.
    votes: ByReplica<(Term, Time)>,
    /// The highest term of any vote or election.
    max_term: Term,
}

/// Checks each use of a lease against the votes and elections before it, in true time.
#[derive(Default)]
pub struct LeaseOverlap {
    groups: ByGroup<GroupElections>,
    checked_count: u64,
}

impl Checker for LeaseOverlap {
    checker_metadata!(
        "lease-overlap",
        WhiteBox,
        "No leader relies on its lease once a later one is elected, or a follower that granted it has voted for one"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_vote_cast)
            .add(Self::on_voters_configured)
            .add(Self::on_leader_elected)
            .add(Self::on_lease_used);
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.checked_count,
            unit: "uses of a lease",
        }
    }
}

impl LeaseOverlap {
    fn on_vote_cast(&mut self, event: &Observed<VoteCast>) {
        let elections = self.groups.entry(event.group);
        *elections.votes.entry(event.replica) = (event.term, event.time);
        elections.max_term = elections.max_term.max(event.term);
    }

    fn on_voters_configured(&mut self, event: &Observed<VotersConfigured>) {
        *self.groups.entry(event.group).voters.entry(event.term) = event.voters.clone();
    }

    fn on_leader_elected(&mut self, event: &Observed<LeaderElected>) {
        let elections = self.groups.entry(event.group);
        elections.max_term = elections.max_term.max(event.term);
        if elections.leader.is_none_or(|(term, ..)| term < event.term) {
            elections.leader = Some((event.term, event.replica, event.time));
        }
    }

    fn on_lease_used(&mut self, event: &Observed<LeaseUsed>) -> Result<(), Violation> {
        self.checked_count += 1;
        let elections = self.groups.entry(event.group);
        match elections.max_term > event.term {
            true => elections.check_lease(event),
            false => Ok(()),
        }
    }
}

impl GroupElections {
    fn check_lease(&self, event: &Observed<LeaseUsed>) -> Result<(), Violation> {
        let LeaseUsed {
            group,
            term,
            lease_voters,
        } = event.what;
        let report = |kind, cause: &str, other: Replica, detail: String| {
            let summary = format!("{} used its lease on {group:?} after {cause}", event.node);
            Err(Violation::new(kind, summary)
                .with_node(other.node())
                .with_detail(detail)
                .with_detail(format!(
                    "the leader of {term:?} used its lease at {}",
                    event.time
                )))
        };
        if let Some((later_term, successor, time)) = self.leader.filter(|it| it.0 > term) {
            let detail = format!("{successor:?} was elected in {later_term:?} at {time}");
            return report("lease-outlives-leader", "it was deposed", successor, detail)
                .map_err(|violation: Violation| violation.with_evidence_at(time));
        }
        let voters = (0..u64::BITS).zip(self.voters.get(term).into_iter().flatten());
        for (_, &voter) in voters.filter(|(bit, _)| lease_voters >> bit & 1 == 1) {
            if let Some((later_term, time)) = self.votes.get(voter).filter(|it| it.0 > term) {
                let detail = format!("{voter:?} granted it, and voted in {later_term:?} at {time}");
                return report("lease-promise-broken", "a grantor had voted", voter, detail)
                    .map_err(|violation: Violation| violation.with_evidence_at(*time));
            }
        }
        Ok(())
    }
}
