//! After healing, every voter is alive and catches up with the commit index.
//!
//! Clients notice nothing while a majority works, so a replica that is permanently stuck would
//! otherwise pass unnoticed, and the group would tolerate one fault fewer than it claims.
//!
//! A run ends after a fixed quiescence period, but the time needed to catch up grows with the
//! backlog. A voter that is behind at the end is therefore accepted only if it is still reducing
//! its lag, at a rate that eliminates the lag within a bounded time.

use std::time::Duration;

use crate::finding::get_last_completion_time;
use seedfall_contract::observation::lifecycle::RunFinished;
use seedfall_contract::observation::replication::{
    EntryApplied, EntryCommitted, FinalReplicaState, Group, Index,
};
use seedfall_contract::{Checker, History, Observed, Subscriptions, Time, Verdict, Violation};

use super::tables::{ByGroup, get_or_grow};
use crate::metadata::checker_metadata;

/// Entries committed within the grace period before the end of the run may still be in flight.
/// The grace period is half of the final quiescence period, and at least this.
const MIN_GRACE_PERIOD: Duration = Duration::from_secs(1);

/// A lagging voter must be on course to catch up within the length of the run, or within this if
/// the run is shorter.
const MIN_CATCH_UP_TIMEOUT: Duration = Duration::from_secs(60);

/// The resolution at which applied indexes are recorded.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);

/// The highest index that one server applied in each sample interval, by the interval's end.
#[derive(Default)]
struct AppliedSamples(Vec<(Time, Index)>);

#[derive(Default)]
struct GroupProgress {
    commits: Vec<(Time, Index)>,
    /// Indexed by server number.
    applied: Vec<AppliedSamples>,
    final_states: Vec<FinalReplicaState>,
}

/// Checks the replicas' final applied indexes against the commit index.
#[derive(Default)]
pub struct ReplicasConverge {
    groups: ByGroup<GroupProgress>,
    end_time: Option<Time>,
}

impl Checker for ReplicasConverge {
    checker_metadata!(
        "replicas-converge",
        WhiteBox,
        "At the end of a run every voter is alive, and has caught up or is still catching up"
    );

    fn subscribe(subscriptions: &mut Subscriptions<Self>) {
        subscriptions
            .add(Self::on_entry_committed)
            .add(Self::on_entry_applied)
            .add(Self::on_final_replica_state)
            .add(Self::on_run_finished);
    }

    fn finish(&mut self, history: &History) -> Verdict {
        let mut voter_count = 0;
        if let Some(end_time) = self.end_time {
            let quiescence_period =
                end_time - get_last_completion_time(history).unwrap_or(end_time);
            let grace_period = MIN_GRACE_PERIOD.max(quiescence_period / 2);
            for (group, progress) in self.groups.iter_mut() {
                match progress.check_voters(group, end_time, grace_period) {
                    Ok(count) => voter_count += count,
                    Err(violation) => return Verdict::Violated(violation.with_time(end_time)),
                }
            }
        }
        Verdict::Held {
            judged: voter_count,
            unit: "voters at the close",
        }
    }
}

impl ReplicasConverge {
    fn on_entry_committed(&mut self, event: &Observed<EntryCommitted>) {
        let commits = &mut self.groups.entry(event.group).commits;
        commits.push((event.time, event.entry.index));
    }

    fn on_entry_applied(&mut self, event: &Observed<EntryApplied>) {
        let servers = &mut self.groups.entry(event.group).applied;
        get_or_grow(servers, event.node.number().into()).record(event.time, event.index);
    }

    fn on_final_replica_state(&mut self, event: &Observed<FinalReplicaState>) {
        let states = &mut self.groups.entry(event.group).final_states;
        states.push(event.what.clone());
    }

    fn on_run_finished(&mut self, event: &Observed<RunFinished>) {
        self.end_time = Some(event.time);
    }
}

impl AppliedSamples {
    #[inline]
    fn record(&mut self, time: Time, index: Index) {
        match self.0.last_mut() {
            Some((end, max_index)) if time < *end => *max_index = index.max(*max_index),
            _ => self.0.push((time + SAMPLE_INTERVAL, index)),
        }
    }

    /// An upper bound on the highest index applied by `time`. Entries that are applied again after
    /// a restart therefore never count as progress.
    fn get_max_index_at(&self, time: Time) -> Index {
        let samples = self.0.iter();
        let earlier = samples.take_while(|(end, _)| *end <= time + SAMPLE_INTERVAL);
        earlier.map(|(_, index)| *index).max().unwrap_or(0)
    }
}

impl GroupProgress {
    /// Returns the number of voters that have caught up.
    fn check_voters(
        &self,
        group: Group,
        end_time: Time,
        grace_period: Duration,
    ) -> Result<u64, Violation> {
        let cutoff = Time::ZERO + end_time.elapsed().saturating_sub(grace_period);
        let Some(required_index) = self.get_commit_index_at(cutoff) else {
            return Ok(0);
        };
        let detail = format!(
            "index {required_index} was committed at least {grace_period:?} before the end of the run"
        );
        let states = self.final_states.iter();
        let Some(newest) = states.clone().max_by_key(|state| state.applied_index) else {
            let summary = format!("no replica of {group:?} is left");
            return Err(Violation::new("group-missing", summary).with_detail(detail));
        };
        let mut caught_up_count = 0;
        for voter in &newest.voters {
            let (kind, problem) = match states.clone().find(|state| state.replica == *voter) {
                Some(state) if state.applied_index >= required_index => {
                    caught_up_count += 1;
                    continue;
                }
                Some(state) if self.is_catching_up(state, cutoff, end_time) => continue,
                Some(FinalReplicaState { applied_index, .. }) => (
                    "replica-behind",
                    format!("has applied only up to {applied_index}, and is not catching up"),
                ),
                None => ("replica-missing", "has no data".to_owned()),
            };
            let summary = format!("voter {voter:?} of {group:?} {problem}");
            return Err(Violation::new(kind, summary)
                .with_node(voter.node())
                .with_detail(detail));
        }
        Ok(caught_up_count)
    }

    fn get_commit_index_at(&self, time: Time) -> Option<Index> {
        let earlier = self.commits.iter().take_while(|(at, _)| *at <= time);
        earlier.map(|(_, index)| *index).max()
    }

    /// Whether the replica's lag shrank between `cutoff` and `end_time`, fast enough to reach zero
    /// within the catch-up timeout.
    fn is_catching_up(&self, state: &FinalReplicaState, cutoff: Time, end_time: Time) -> bool {
        let Some(samples) = self.applied.get(usize::from(state.replica.server)) else {
            return false;
        };
        let get_lag = |time, applied_index| {
            let commit_index = self.get_commit_index_at(time).unwrap_or(0);
            u128::from(commit_index.saturating_sub(applied_index))
        };
        let final_lag = get_lag(end_time, state.applied_index);
        let reduction = get_lag(cutoff, samples.get_max_index_at(cutoff)).saturating_sub(final_lag);
        let timeout = MIN_CATCH_UP_TIMEOUT.max(end_time.elapsed());
        final_lag * (end_time - cutoff).as_micros() <= reduction * timeout.as_micros()
    }
}
