//! A group that moves or repairs its replicas keeps its fault tolerance.
//!
//! These are not safety rules, and clients notice no violation while the other servers work. But a
//! voter that has no data or is never replaced reduces the number of faults that the group
//! tolerates, and an extra voter increases the size of its majority.

use std::cmp::Ordering;

use crate::finding::get_last_completion_time;
use seedfall_contract::observation::lifecycle::RunFinished;
use seedfall_contract::observation::replication::{
    Group, LogAcknowledged, Replica, Term, VotersConfigured,
};
use seedfall_contract::{Checker, History, Observed, Subscriptions, Time, Verdict, Violation};

use super::tables::{ByGroup, ByReplica, ByTerm};
use crate::metadata::checker_metadata;

#[derive(Default)]
struct Members {
    /// How many voters its first leader had.
    initial_voter_count: usize,
    /// Each leader's latest voters.
    voters: ByTerm<Box<[Replica]>>,
    /// The replicas that have acknowledged an entry.
    replicas_with_data: ByReplica<()>,
    latest_term: Term,
    /// When the latest leader's voters were last reported.
    configuration_time: Time,
}

/// Checks each change of voters, and the voters at the end of the run. It is for systems that keep the size
/// of their groups.
#[derive(Default)]
pub struct Redundancy {
    groups: ByGroup<Members>,
    end_time: Option<Time>,
    checked_count: u64,
}

impl Checker for Redundancy {
    checker_metadata!(
        "redundancy",
        WhiteBox,
        "A replica has data before it becomes a voter, and a group returns to its first number of voters"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_log_acknowledged)
            .add(Self::on_voters_configured)
            .add(Self::on_run_finished);
    }

    fn finish(&mut self, history: &History) -> Verdict {
        if let Some(end_time) = self.end_time {
            for (group, members) in self.groups.iter_mut() {
                if let Err(violation) = members.check_size(group, get_last_completion_time(history))
                {
                    return Verdict::Violated(violation.with_time(end_time));
                }
                self.checked_count += u64::from(members.initial_voter_count > 0);
            }
        }
        Verdict::Held {
            judged: self.checked_count,
            unit: "new voters and final memberships",
        }
    }
}

impl Redundancy {
    fn on_log_acknowledged(&mut self, event: &Observed<LogAcknowledged>) {
        self.groups
            .entry(event.group)
            .replicas_with_data
            .entry(event.replica);
    }

    fn on_voters_configured(
        &mut self,
        event: &Observed<VotersConfigured>,
    ) -> Result<(), Violation> {
        if event.index > 0 {
            self.check_new_voters(event)?;
        }
        let members = self.groups.entry(event.group);
        if members.initial_voter_count == 0 {
            members.initial_voter_count = event.voters.len();
        }
        if event.term >= members.latest_term {
            (members.latest_term, members.configuration_time) = (event.term, event.time);
        }
        *members.voters.entry(event.term) = event.voters.clone();
        Ok(())
    }

    fn on_run_finished(&mut self, event: &Observed<RunFinished>) {
        self.end_time = Some(event.time);
    }

    fn check_new_voters(&mut self, event: &VotersConfigured) -> Result<(), Violation> {
        let (group, term) = (event.group, event.term);
        let members = self.groups.entry(group);
        let previous = members.voters.entry(term);
        for &voter in event.voters.iter().filter(|it| !previous.contains(it)) {
            self.checked_count += 1;
            if members.replicas_with_data.get(voter).is_none() {
                let summary = format!("{voter:?} became a voter of {group:?} with no data");
                return Err(Violation::new("empty-voter", summary)
                    .with_node(voter.node())
                    .with_detail(format!("the leader of {term:?} added it to {previous:?}"))
                    .with_detail("it has acknowledged no entry"));
            }
        }
        Ok(())
    }
}

impl Members {
    /// A move may be in progress at the end, unless it stalled for the whole quiescence period.
    fn check_size(&mut self, group: Group, last_completion: Option<Time>) -> Result<(), Violation> {
        let (initial_voter_count, voters) = (
            self.initial_voter_count,
            self.voters.entry(self.latest_term),
        );
        let (kind, difference) = match voters.len().cmp(&initial_voter_count) {
            Ordering::Less => ("voter-never-replaced", "fewer"),
            Ordering::Greater if Some(self.configuration_time) < last_completion => {
                ("voter-never-removed", "more")
            }
            _ => return Ok(()),
        };
        let summary =
            format!("{group:?} began with {initial_voter_count} voters, and has {difference}");
        let since = self.configuration_time;
        let line = format!("its last leader has counted {voters:?} since {since}");
        Err(Violation::new(kind, summary)
            .with_detail(line)
            .with_evidence_at(since))
    }
}
