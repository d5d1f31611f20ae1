//! Election safety: one vote for each replica in a term, and one leader, chosen by a majority.

use seedfall_contract::observation::replication::{
    JointVotersConfigured, LeaderElected, Replica, VoteCast, VotersConfigured,
};
use seedfall_contract::{Checker, History, Observed, Subscriptions, Time, Verdict, Violation};

use super::configuration::Configuration;
use super::tables::{ByGroup, ByTerm};
use crate::metadata::checker_metadata;

struct Vote {
    voter: Replica,
    candidate: Replica,
    time: Time,
}

#[derive(Default)]
struct Election {
    votes: Vec<Vote>,
    voters: Configuration,
    winner: Option<(Replica, Time)>,
}

/// Checks votes and the leaders that they elect.
#[derive(Default)]
pub struct ElectionSafety {
    groups: ByGroup<ByTerm<Election>>,
    checked_count: u64,
}

impl Checker for ElectionSafety {
    checker_metadata!(
        "election-safety",
        WhiteBox,
        "A replica votes once in a term, and a term has at most one leader, chosen by a majority"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_vote_cast)
            .add(Self::on_voters_configured)
            .add(Self::on_joint_voters_configured)
            .add(Self::on_leader_elected);
    }

    fn finish(&mut self, _: &History) -> Verdict {
        Verdict::Held {
            judged: self.checked_count,
            unit: "elections",
        }
    }
}

impl ElectionSafety {
    fn on_vote_cast(&mut self, event: &Observed<VoteCast>) -> Result<(), Violation> {
        let (
            VoteCast {
                group,
                replica: voter,
                term,
                candidate,
            },
            time,
        ) = (event.what, event.time);
        let votes = &mut self.groups.entry(group).entry(term).votes;
        match votes.iter().find(|vote| vote.voter == voter) {
            Some(first) if first.candidate != candidate => {
                let summary = format!("{voter:?} voted twice in {term:?} of {group:?}");
                return Err(Violation::new("voted-twice", summary)
                    .with_evidence_at(first.time)
                    .with_detail(format!("for {:?} at {}", first.candidate, first.time))
                    .with_detail(format!("for {candidate:?} at {time}")));
            }
            Some(_) => {}
            None => votes.push(Vote {
                voter,
                candidate,
                time,
            }),
        }
        Ok(())
    }

    fn on_voters_configured(&mut self, event: &Observed<VotersConfigured>) {
        if event.index == 0 {
            self.groups.entry(event.group).entry(event.term).voters = (&event.what).into();
        }
    }

    fn on_joint_voters_configured(&mut self, event: &Observed<JointVotersConfigured>) {
        if event.index == 0 {
            self.groups.entry(event.group).entry(event.term).voters = (&event.what).into();
        }
    }

    fn on_leader_elected(&mut self, event: &Observed<LeaderElected>) -> Result<(), Violation> {
        let (group, term, leader) = (event.group, event.term, event.replica);
        self.checked_count += 1;
        let election = self.groups.entry(group).entry(term);
        if let Some((first_leader, time)) = election.winner.replace((leader, event.time)) {
            let summary = format!("{group:?} has two leaders in {term:?}");
            return Err(Violation::new("two-leaders", summary)
                .with_evidence_at(time)
                .with_node(first_leader.node())
                .with_detail(format!("{first_leader:?} was elected at {time}"))
                .with_detail(format!("{leader:?} was elected at {}", event.time)));
        }
        let votes = election.votes.iter().filter(|it| it.candidate == leader);
        let supporters: Vec<_> = votes.map(|vote| vote.voter).collect();
        if election
            .voters
            .is_quorum(|voter| supporters.contains(&voter))
        {
            return Ok(());
        }
        let summary = format!("{leader:?} leads {term:?} of {group:?} without a majority");
        Err(Violation::new("elected-by-minority", summary)
            .with_detail(format!("the voters are {}", election.voters))
            .with_detail(format!("in that term it has the votes of {supporters:?}")))
    }
}
