//! Runs the branches of a failing plan, and bisects on the fraction that fails.

use std::collections::BTreeMap;

use seedfall_contract::Time;
use seedfall_kernel::Digest;

use super::CriticalPoint;
use crate::runner::{new_run_options, run_plan};
use crate::{Branch, Case, EVENT_BUDGET, Error, Failure, Heartbeat, Plan, RunOptions, Scenario};

/// A failure is almost certain once this percentage of branches has it.
const CERTAIN_PERCENT: u64 = 90;

#[derive(Clone, Copy, Default)]
struct BranchCounts {
    failed: u64,
    passed: u64,
}

pub struct Brancher<'a> {
    /// The scenario with only the checker that failed.
    scenario: Scenario,
    plan: &'a Plan,
    failure: &'a Failure,
    /// The time and the fault index of each injection, in order of time.
    injections: Vec<(Time, usize)>,
    branch_count: u64,
    max_events: Option<u64>,
    heartbeat: &'a Heartbeat,
    counts_by_time: BTreeMap<Time, BranchCounts>,
}

impl<'a> Brancher<'a> {
    pub fn new(
        case: &'a Case,
        failure: &'a Failure,
        injections: Vec<(Time, usize)>,
        branch_count: u64,
        max_events: u64,
        heartbeat: &'a Heartbeat,
    ) -> Brancher<'a> {
        let mut scenario = Scenario::clone(&case.scenario);
        scenario.checkers.retain(|it| it.name == failure.checker);
        Brancher {
            scenario,
            plan: &case.plan,
            failure,
            injections,
            branch_count,
            max_events: (failure.checker != EVENT_BUDGET).then_some(max_events),
            heartbeat,
            counts_by_time: BTreeMap::new(),
        }
    }

    /// Every branch from `end` must fail.
    pub fn find_critical_points(&mut self, end: Time) -> Result<Vec<CriticalPoint>, Error> {
        let initial_percent = self.measure_percent(Time::ZERO)?;
        if initial_percent >= CERTAIN_PERCENT {
            return Ok(Vec::new());
        }
        let certain_time = self.bisect(CERTAIN_PERCENT, end)?;
        let halfway_percent = initial_percent
            .midpoint(CERTAIN_PERCENT)
            .max(initial_percent + 1);
        let mut times = vec![self.bisect(halfway_percent, certain_time)?, certain_time];
        times.dedup();
        let to_point = |after: Time| {
            let time = Time(after.0 - 1);
            Ok(CriticalPoint {
                time,
                percent_before: self.measure_percent(time)?,
                percent_after: self.measure_percent(after)?,
                event: None,
            })
        };
        times.into_iter().map(to_point).collect()
    }

    /// Returns the first time in `1..=high` from which `percent` of the branches fail.
    fn bisect(&mut self, percent: u64, mut high: Time) -> Result<Time, Error> {
        let (total, required) = (
            self.branch_count,
            (percent * self.branch_count).div_ceil(100),
        );
        let is_decided = |it: BranchCounts| it.failed >= required || total - it.passed < required;
        let mut low = Time::ZERO;
        while high.0 - low.0 > 1 {
            let pivot = self.choose_pivot(low, high);
            match self.run_branches_until(pivot, is_decided)?.failed >= required {
                true => high = pivot,
                false => low = pivot,
            }
        }
        Ok(high)
    }

    /// An injection is the likeliest critical point, so both sides of each are tried first.
    fn choose_pivot(&self, low: Time, high: Time) -> Time {
        let times = self
            .injections
            .iter()
            .flat_map(|(time, _)| [*time, Time(time.0 + 1)]);
        let inside: Vec<_> = times.filter(|time| low < *time && *time < high).collect();
        (inside.get(inside.len() / 2).copied()).unwrap_or(Time(low.0.midpoint(high.0)))
    }

    /// Returns the percentage of the branches from `time` that fail.
    pub fn measure_percent(&mut self, time: Time) -> Result<u64, Error> {
        let total = self.branch_count;
        let counts = self.run_branches_until(time, |it| it.failed + it.passed == total)?;
        Ok(100 * counts.failed / total)
    }

    fn run_branches_until(
        &mut self,
        time: Time,
        is_done: impl Fn(BranchCounts) -> bool,
    ) -> Result<BranchCounts, Error> {
        let mut counts = self.counts_by_time.get(&time).copied().unwrap_or_default();
        let prefix = self.truncate_faults(time);
        let model = self.scenario.configure_model(&self.plan.settings)?;
        while !is_done(counts) {
            // Every time uses the same seeds, so that sampling noise does not look like a trend.
            let schedule_seed = Digest::of(&("explain", counts.failed + counts.passed));
            let mut plan = prefix.clone();
            if !self.injections.is_empty() {
                let new_faults = model.generate_faults(schedule_seed).into_iter();
                plan.faults
                    .extend(new_faults.filter(|fault| fault.at >= time));
            }
            plan.branches.push(Branch {
                at: time,
                schedule_seed,
            });
            let options = RunOptions {
                max_events: self.max_events,
                ..new_run_options(self.heartbeat)
            };
            let failures = Failure::list(&run_plan(&self.scenario, &plan, options)?);
            match failures.iter().any(|it| it.has_same_kind(self.failure)) {
                true => counts.failed += 1,
                false => counts.passed += 1,
            }
        }
        self.counts_by_time.insert(time, counts);
        Ok(counts)
    }

    /// Returns the plan with only the injections that happened before `time`.
    fn truncate_faults(&self, time: Time) -> Plan {
        let mut injection_counts = vec![0; self.plan.faults.len()];
        for (_, fault_index) in self.injections.iter().take_while(|(at, _)| *at < time) {
            injection_counts[*fault_index] += 1;
        }
        let (mut plan, mut injection_counts) = (self.plan.clone(), injection_counts.into_iter());
        plan.faults.retain_mut(|fault| {
            let count = injection_counts.next().unwrap_or(0);
            fault
                .trigger
                .iter_mut()
                .for_each(|trigger| trigger.times = count);
            count > 0
        });
        plan
    }
}
