//! The candidate role: requesting and counting votes.

use seedfall_contract::observation::replication::{Replica, Term};
use smallvec::SmallVec;

use super::core::Core;
use super::message::CampaignType;
use super::{Hooks, LogEntry, Message};

pub(super) struct Candidate {
    pub campaign: CampaignType,
    granted_voters: SmallVec<[Replica; 4]>,
}

impl Candidate {
    /// Returns `None` if the replica is not a member.
    ///
    /// A learner campaigns too, although its own vote does not count. It may have the most up to
    /// date log that is left, and would then block every candidate that counts it as a voter.
    pub fn new<E: LogEntry>(
        campaign: CampaignType,
        core: &Core<E>,
        hooks: &impl Hooks<E>,
    ) -> Option<Candidate> {
        let membership = core.log.membership()?;
        let is_eligible = membership.voters.contains(&core.id)
            || (membership.learner == Some(core.id)
                && !hooks.is_mutation_enabled("learner-never-campaigns"));
        is_eligible.then(|| Candidate {
            campaign,
            granted_voters: SmallVec::new(),
        })
    }

    pub fn is_pre_vote(&self) -> bool {
        self.campaign == CampaignType::PreVote
    }

    /// The term that votes are for. A pre-vote is for a term that has not started.
    pub fn get_election_term<E: LogEntry>(&self, core: &Core<E>) -> Term {
        Term(core.term().0 + u64::from(self.is_pre_vote()))
    }

    pub fn request_votes<E: LogEntry>(&self, core: &Core<E>, hooks: &mut impl Hooks<E>) {
        for &voter in core.voters().iter().filter(|voter| **voter != core.id) {
            let request = Message::RequestVote {
                campaign: self.campaign,
                last_entry: core.log.last_position(),
            };
            core.send_in_term(self.get_election_term(core), voter, request, hooks);
        }
    }

    /// Counts the vote that `voter` granted for `term`. Returns whether it completes a quorum.
    pub fn count_vote<E: LogEntry>(
        &mut self,
        voter: Replica,
        term: Term,
        campaign: CampaignType,
        core: &Core<E>,
        hooks: &impl Hooks<E>,
    ) -> bool {
        let is_pre_vote = campaign == CampaignType::PreVote;
        if !core.voters().contains(&voter) || is_pre_vote != self.is_pre_vote() {
            return false;
        }
        // The network may duplicate a response, or deliver one from an earlier election.
        let is_valid =
            term == self.get_election_term(core) && !self.granted_voters.contains(&voter);
        if !is_valid && !hooks.is_mutation_enabled("votes-tallied-as-bare-counter") {
            return false;
        }
        self.granted_voters.push(voter);
        self.granted_voters.len() >= core.quorum_size()
    }
}
