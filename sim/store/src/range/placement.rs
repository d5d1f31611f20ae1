//! A leader's scheduling of repairs, moves, splits and leadership transfers, one step at a time.
//!
//! A move adds a learner, promotes it once it has caught up, and removes a voter. Each step is
//! derived from the membership alone, so a new leader completes a move that its predecessor began.
//! Only a range that receives requests starts a move, split or transfer, so an idle cluster
//! becomes quiescent.

use std::rc::Rc;

use seedfall_contract::observation::replication::{Index, Replica};
use seedfall_kernel::Instant;

use super::state::ReplicaState;
use crate::context::ServerContext;
use crate::entry::Payload;
use crate::raft::Membership;

/// A learner that is silent for this many election timeouts is removed.
const LEARNER_TIMEOUT_COUNT: u32 = 2;

enum Step {
    /// The next membership, and the name of the probe for this kind of change.
    ChangeMembership(Membership, &'static str),
    Split,
    TransferLeadership(Replica),
}

/// The scheduling state for one term of a leader.
#[derive(Default)]
pub(super) struct Placement {
    /// Whether a request has arrived since the last call of [`Placement::run_next_step`].
    pub has_new_requests: bool,
    /// A member whose server has discarded its disk.
    pub lost_member: Option<Replica>,
    /// The index of the last split proposed.
    split_index: Index,
    last_membership_change: Option<Instant>,
}

impl Placement {
    /// Whether a split has been proposed and not yet applied.
    #[inline]
    pub fn is_splitting(&self, replica: &ReplicaState) -> bool {
        self.split_index > replica.applied_index()
    }

    /// Whether the last step has completed.
    pub fn is_idle(&self, replica: &ReplicaState) -> bool {
        !self.is_splitting(replica)
            && !replica.raft.leader_state().is_transferring()
            && replica.raft.log().membership_index() <= replica.applied_index()
    }

    pub fn run_next_step(&mut self, replica: &mut ReplicaState, cx: &mut ServerContext) {
        let has_new_requests = std::mem::take(&mut self.has_new_requests);
        if !self.is_idle(replica) {
            return;
        }
        let can_start = has_new_requests && replica.has_applied_own_term();
        match self.choose_step(can_start, replica, cx) {
            Some(Step::ChangeMembership(membership, probe)) => {
                let applied_index = replica.applied_index();
                if (replica.raft.as_leader(cx.now)).can_change_membership(applied_index, cx) {
                    cx.probe(probe);
                    self.last_membership_change = Some(cx.now);
                    replica.propose(Payload::Membership(Rc::new(membership)), cx);
                }
            }
            Some(Step::Split) => {
                let split_keys = (cx.config.layout).get_split_keys(replica.state.descriptor.span);
                if let Some(&split_key) = cx.choose_random(split_keys.iter()) {
                    cx.probe("split-proposed");
                    self.split_index = replica.propose(Payload::Split(split_key), cx);
                }
            }
            Some(Step::TransferLeadership(target)) => {
                (replica.raft.as_leader(cx.now)).transfer_leadership(target, cx);
            }
            None => {}
        }
    }

    /// Repairs and moves in progress come first. Anything else requires `can_start`.
    fn choose_step(
        &self,
        can_start: bool,
        replica: &ReplicaState,
        cx: &ServerContext,
    ) -> Option<Step> {
        let (membership, config) = (&replica.applied.membership, &cx.config);
        let (voter_count, target_count) =
            (membership.voters.len(), config.layout.replica_count.into());
        let is_due = |interval| can_start && cx.is_due(interval);
        if let Some(member) = self.lost_member.filter(|it| !membership.has_removed(*it)) {
            let next = membership.without_member(member);
            Some(Step::ChangeMembership(next, "lost-replica-removed"))
        } else if let Some(learner) = membership.learner {
            promote_or_remove_learner(learner, replica, cx)
        } else if voter_count > target_count && !cx.mutated("move-keeps-old-voter") {
            // The new voter serves for an election timeout before an old one is removed.
            let is_recent = |time| cx.now - time < config.raft.election_timeout;
            if self.last_membership_change.is_some_and(is_recent) {
                return None;
            }
            let next = membership.without_member(choose_other_voter(replica, cx)?);
            Some(Step::ChangeMembership(next, "voter-removed"))
        } else if voter_count < target_count && !cx.mutated("lost-voter-never-replaced") {
            add_learner(membership, cx)
        } else if is_due(config.split_interval) {
            Some(Step::Split)
        } else if is_due(config.transfer_interval) {
            choose_other_voter(replica, cx).map(Step::TransferLeadership)
        } else if is_due(config.move_interval) {
            add_learner(membership, cx)
        } else {
            None
        }
    }
}

fn add_learner(membership: &Membership, cx: &ServerContext) -> Option<Step> {
    let has_no_member = |server: &u16| membership.iter().all(|member| member.server != *server);
    let server = cx.choose_random((0..cx.config.layout.store_count).filter(has_no_member))?;
    let next = membership.with_learner(server, cx.known_disk_ids[usize::from(server)])?;
    Some(Step::ChangeMembership(next, "learner-added"))
}

fn promote_or_remove_learner(
    learner: Replica,
    replica: &ReplicaState,
    cx: &ServerContext,
) -> Option<Step> {
    let (membership, config) = (&replica.applied.membership, &cx.config.raft);
    let commit_index = replica.raft.commit_index();
    let (match_index, response_time) = match replica.raft.leader_state().get_progress(learner) {
        Some(progress) => (progress.match_index, progress.last_response_time),
        // The learner is the leader itself.
        None => (commit_index, cx.now),
    };
    if cx.now - response_time > config.election_timeout * LEARNER_TIMEOUT_COUNT {
        let next = membership.without_member(learner);
        return Some(Step::ChangeMembership(next, "learner-abandoned"));
    }
    // A new voter enlarges the quorum at once, and cannot contribute to it until it has the log.
    let has_caught_up =
        match_index > 0 && match_index + config.max_inflight_entries >= commit_index;
    (has_caught_up || cx.mutated("learner-promoted-before-catch-up"))
        .then(|| Step::ChangeMembership(membership.with_learner_promoted(), "learner-promoted"))
}

fn choose_other_voter(replica: &ReplicaState, cx: &ServerContext) -> Option<Replica> {
    let voters = replica.applied.membership.voters.iter().copied();
    cx.choose_random(voters.filter(|voter| *voter != replica.raft.id()))
}
