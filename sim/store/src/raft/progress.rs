//! A leader's record of each follower's replication progress.

use seedfall_contract::observation::replication::{Index, Replica};
use seedfall_kernel::Instant;
use smallvec::SmallVec;

use super::Membership;
use super::message::HeartbeatContext;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ProgressState {
    /// The last entry in common is unknown. One message is sent per response or heartbeat.
    Probe,
    /// Entries are pipelined as they are proposed, up to the in-flight limit.
    Replicate,
}

/// What a leader knows of one follower.
pub(crate) struct Progress {
    pub id: Replica,
    /// The follower's durable log matches the leader's up to this index.
    pub match_index: Index,
    /// When the follower last responded, or when tracking began.
    pub last_response_time: Instant,
    pub(super) is_voter: bool,
    /// The index that precedes the next entry to send: the paper's `nextIndex` minus one.
    pub(super) sent_index: Index,
    pub(super) state: ProgressState,
    /// The latest context that the follower echoed.
    pub(super) context: Option<HeartbeatContext>,
    pub(super) snapshot_send_time: Option<Instant>,
    /// Whether a message was sent since the last tick, which makes a heartbeat unnecessary.
    pub(super) was_contacted: bool,
}

/// The progress of every member other than the leader.
#[derive(Default)]
pub(super) struct ProgressTracker {
    pub followers: Vec<Progress>,
    /// False if the leader was elected as a learner.
    pub is_leader_voter: bool,
}

impl ProgressTracker {
    #[inline]
    pub fn find_index(&self, id: Replica) -> Option<usize> {
        self.followers.iter().position(|it| it.id == id)
    }

    #[inline]
    pub fn get(&self, id: Replica) -> Option<&Progress> {
        self.followers.iter().find(|it| it.id == id)
    }

    /// Tracks the members of `membership`. New ones are assumed to have the log up to `sent_index`.
    pub fn set_membership(
        &mut self,
        membership: &Membership,
        leader: Replica,
        sent_index: Index,
        now: Instant,
    ) {
        self.followers.retain(|it| !membership.has_removed(it.id));
        for id in membership.iter().filter(|member| *member != leader) {
            if self.get(id).is_none() {
                self.followers.push(Progress {
                    id,
                    match_index: 0,
                    last_response_time: now,
                    is_voter: false,
                    sent_index,
                    state: ProgressState::Replicate,
                    context: None,
                    snapshot_send_time: None,
                    was_contacted: false,
                });
            }
        }
        self.is_leader_voter = membership.voters.contains(&leader);
        for follower in &mut self.followers {
            follower.is_voter = membership.voters.contains(&follower.id);
        }
    }

    /// Returns the greatest value that a quorum of voters has reached.
    #[inline]
    pub fn get_quorum_value<T: Copy + Ord>(
        &self,
        leader_value: T,
        get_value: impl Fn(&Progress) -> T,
    ) -> T {
        // Fast path: the median of three voters.
        if let [first, second] = &self.followers[..]
            && self.is_leader_voter & first.is_voter & second.is_voter
        {
            let (first, second) = (get_value(first), get_value(second));
            return leader_value.max(first.min(second)).min(first.max(second));
        }
        let values = self
            .followers
            .iter()
            .filter(|it| it.is_voter)
            .map(get_value);
        find_lower_median(values.chain(self.is_leader_voter.then_some(leader_value)))
    }
}

#[inline(never)]
fn find_lower_median<T: Copy + Ord>(values: impl Iterator<Item = T>) -> T {
    let mut values: SmallVec<[T; 8]> = values.collect();
    values.sort_unstable();
    values[(values.len() - 1) / 2]
}
