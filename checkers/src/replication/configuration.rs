//! The voters of a group, and the rule by which they form a quorum.

use std::fmt;

use seedfall_contract::observation::replication::{
    JointVotersConfigured, Replica, VotersConfigured,
};

use super::tables::is_majority;

#[derive(Default)]
pub(super) struct Configuration {
    voters: Box<[Replica]>,
    /// Empty unless the configuration is joint.
    other_sets: Vec<Box<[Replica]>>,
}

impl Configuration {
    /// Returns whether the replicas that satisfy `predicate` are a majority of each set of voters.
    #[inline]
    pub fn is_quorum(&self, predicate: impl Fn(Replica) -> bool) -> bool {
        is_majority(&self.voters, &predicate)
            && (self.other_sets.iter()).all(|voters| is_majority(voters, &predicate))
    }

    /// Returns each voter once.
    pub fn iter_voters(&self) -> impl Iterator<Item = Replica> {
        let mut voters = self.voters.to_vec();
        for voter in self.other_sets.iter().flatten() {
            if !voters.contains(voter) {
                voters.push(*voter);
            }
        }
        voters.into_iter()
    }
}

impl From<&VotersConfigured> for Configuration {
    fn from(event: &VotersConfigured) -> Configuration {
        Configuration {
            voters: event.voters.clone(),
            other_sets: Vec::new(),
        }
    }
}

impl From<&JointVotersConfigured> for Configuration {
    fn from(event: &JointVotersConfigured) -> Configuration {
        let mut other_sets = event.voter_sets.clone();
        let voters = other_sets.pop().unwrap_or_default();
        Configuration { voters, other_sets }
    }
}

impl fmt::Display for Configuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for voters in &self.other_sets {
            write!(f, "{voters:?} jointly with ")?;
        }
        write!(f, "{:?}", self.voters)
    }
}
