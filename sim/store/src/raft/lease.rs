//! Leader leases.
//!
//! A follower ignores candidates for an election timeout after each `AppendEntries`. While a quorum
//! does so, no other leader can be elected. The leader counts that period from when it sent the
//! message, which is no later than when the follower received it, and shortens it for clock drift.

use seedfall_contract::observation::replication::Replica;

use super::core::Core;
use super::progress::ProgressTracker;
use super::{Hooks, LogEntry};

/// Proof that no other leader exists. It is valid only at the instant for which it was obtained.
#[derive(Default)]
pub(crate) struct Lease {
    /// Bit `i` is set if the lease relies on voter `i` of the latest membership.
    pub voter_mask: u64,
}

impl Lease {
    /// Returns `None` unless a quorum has echoed a context that is less than a lease duration old.
    #[inline]
    pub(super) fn from_progress<E: LogEntry>(
        progress: &ProgressTracker,
        core: &Core<E>,
        hooks: &impl Hooks<E>,
    ) -> Option<Lease> {
        // A paused or partitioned leader does not hear of its successor, so it must use its clock.
        let is_unexpired = |send_time| {
            core.now < send_time + core.config.lease_duration
                || hooks.is_mutation_enabled("lease-without-clock-check")
        };
        let grants_lease = |voter: Replica| {
            let context = progress.get(voter).and_then(|it| it.context);
            voter == core.id || context.is_some_and(|it| is_unexpired(it.send_time))
        };
        let voters = core.voters().iter().rev();
        let voter_mask = voters.fold(0, |mask, it| mask << 1 | u64::from(grants_lease(*it)));
        (voter_mask.count_ones() as usize >= core.quorum_size()).then_some(Lease { voter_mask })
    }
}
