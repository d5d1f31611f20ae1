//! The members of a group.
//!
//! A change takes effect as soon as it is in the log. That is safe only while any two memberships
//! that can still elect a leader differ by at most one voter, so that their quorums overlap. A
//! leader never removes itself, and stops replicating to a member when it removes it, so no replica
//! finds its own removal in its log.

use seedfall_contract::observation::replication::Replica;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Membership {
    pub voters: SmallVec<[Replica; 6]>,
    /// A member that is catching up, and that no quorum counts.
    pub learner: Option<Replica>,
    /// The highest serial number that any member has had.
    pub last_serial: u16,
}

impl Membership {
    /// The membership of a new group, whose voters have the serial numbers from 1 on.
    pub fn new(voters: impl IntoIterator<Item = Replica>) -> Membership {
        let voters: SmallVec<_> = voters.into_iter().collect();
        Membership {
            last_serial: voters.len() as u16,
            voters,
            learner: None,
        }
    }

    /// Iterates over the voters, then the learner.
    pub fn iter(&self) -> impl Iterator<Item = Replica> + Clone {
        self.voters.iter().copied().chain(self.learner)
    }

    /// Whether `replica` was a member and is no longer one. Serial numbers are not reused, so it
    /// can never become a member again.
    #[inline]
    pub fn has_removed(&self, replica: Replica) -> bool {
        replica.serial <= self.last_serial && self.iter().all(|member| member != replica)
    }

    pub fn without_member(&self, member: Replica) -> Membership {
        let mut next = self.clone();
        next.voters.retain(|voter| *voter != member);
        next.learner.take_if(|learner| *learner == member);
        next
    }

    /// Returns `None` if the serial numbers are exhausted.
    pub fn with_learner(&self, server: u16, disk: u32) -> Option<Membership> {
        let serial = self.last_serial.checked_add(1)?;
        Some(Membership {
            voters: self.voters.clone(),
            learner: Some(Replica {
                server,
                serial,
                disk,
            }),
            last_serial: serial,
        })
    }

    pub fn with_learner_promoted(&self) -> Membership {
        let mut next = self.clone();
        next.voters.extend(next.learner.take());
        next
    }
}
