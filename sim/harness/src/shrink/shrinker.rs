//! The shrinker's state, and the test of whether a candidate plan may replace the best one.
//!
//! The best plan always fails with the original checker and kind, and passes with its mutation
//! disabled. Once it fails under many schedule seeds, no edit may make it fail under few, because a
//! later change to the system perturbs a run much as a new schedule seed does.

use std::sync::{Arc, Mutex};

use seedfall_kernel::schedule::RecordedChoice;

use super::edits::{self, PlanSize};
use crate::runner::{ClusterSize, find_failure, get_cost, new_run_options, run_plan};
use crate::{
    Case, EVENT_BUDGET, Error, Failure, Heartbeat, Operations, Plan, ReproductionRate, RunOptions,
    RunResult, Scenario, SeedResult, Status,
};

/// The number of events that one shrink may simulate.
const TOTAL_EVENT_BUDGET: u64 = 25_000_000;
/// The number of events that one pass may simulate.
pub const PASS_EVENT_BUDGET: u64 = TOTAL_EVENT_BUDGET / 10;
/// The number of schedule seeds over which a plan's reproductions are counted.
pub const SAMPLE_SIZE: u32 = 48;
/// A plan with this many reproductions per sample is not optimized further.
pub const TARGET_REPRODUCTIONS: u32 = SAMPLE_SIZE / 5;
/// A candidate never needs more reproductions per sample than this.
pub const MIN_REPRODUCTIONS: u32 = 3;
/// A plan with more operations and faults than this is too large to read.
const MAX_READABLE_SIZE: usize = 24;

/// A plan that is known to fail, and a summary of its run.
#[derive(Clone)]
pub struct FailingPlan {
    pub plan: Plan,
    pub failure: Failure,
    pub event_count: u64,
    pub digest: u64,
    pub hit_probes: Vec<&'static str>,
    /// It is measured by the last pass only.
    pub reproduction_rate: ReproductionRate,
}

impl FailingPlan {
    fn new(plan: Plan, run: &RunResult, failure: Failure) -> FailingPlan {
        let hit_probes = run.probe_hits.iter().filter(|(_, hits)| *hits > 0);
        FailingPlan {
            plan,
            failure,
            event_count: run.event_count,
            digest: run.digest,
            hit_probes: hit_probes.map(|(name, _)| *name).collect(),
            reproduction_rate: ReproductionRate::default(),
        }
    }
}

pub struct Shrinker {
    pub scenario: Arc<Scenario>,
    pub best: FailingPlan,
    pub original_size: PlanSize,
    /// The event count of the original plan's control run, if it has a mutation and passes without.
    /// A passing control run shows that an edit has introduced no other bug.
    control_event_count: Option<u64>,
    /// The number of new schedule seeds that a candidate gets after the best plan's own.
    pub retry_count: u32,
    /// The best plan's failures per [`SAMPLE_SIZE`] schedule seeds, when last measured.
    pub reproductions: u32,
    pub heartbeat: Heartbeat,
    last_schedule_seed: u64,
    spent_events: u64,
    /// The value of `spent_events` at which the current pass ends.
    pass_limit: u64,
    /// A copy of `best` that survives a cancelled or hung shrink.
    published: Option<Arc<Mutex<FailingPlan>>>,
}

impl Shrinker {
    /// Runs `case`, and then its plan with the operations listed. Returns `None` unless both fail
    /// the same way.
    pub fn new(case: &Case, heartbeat: &Heartbeat) -> Result<Option<Shrinker>, Error> {
        let run = run_plan(&case.scenario, &case.plan, new_run_options(heartbeat))?;
        let Some(failure) = find_failure(&case.scenario, &run) else {
            return Ok(None);
        };
        let mut plan = Plan {
            operations: Operations::Listed(run.steps.clone()),
            ..case.plan.clone()
        };
        let mut shrinker = Shrinker {
            scenario: Arc::clone(&case.scenario),
            best: FailingPlan::new(plan.clone(), &run, failure),
            original_size: PlanSize::of(&plan),
            control_event_count: None,
            retry_count: 0,
            reproductions: 0,
            heartbeat: heartbeat.clone(),
            last_schedule_seed: 0,
            spent_events: 0,
            pass_limit: TOTAL_EVENT_BUDGET,
            published: None,
        };
        if plan.mutation.is_some() {
            let control_plan = Plan {
                mutation: None,
                ..plan.clone()
            };
            let control = shrinker.run(&control_plan, u64::MAX)?;
            shrinker.control_event_count =
                shrinker.is_pass(&control).then_some(control.event_count);
            if shrinker.find_same_failure(&control).is_some() {
                // The bug does not need the mutation, so the pin must not name it.
                plan = control_plan;
            }
        }
        let run = shrinker.run(&plan, u64::MAX)?;
        let Some(failure) = shrinker.find_same_failure(&run) else {
            return Ok(None);
        };
        shrinker.best = FailingPlan::new(plan.clone(), &run, failure);
        shrinker.accept(plan, run);
        Ok(Some(shrinker))
    }

    /// Moves the shrinker to another job, and makes it copy each new best plan to `published`.
    pub fn attach(&mut self, heartbeat: &Heartbeat, published: Arc<Mutex<FailingPlan>>) {
        (self.heartbeat, self.published) = (heartbeat.clone(), Some(published));
    }

    pub fn publish_best(&self) {
        if let Some(published) = &self.published {
            *published.lock().expect("no run happens under the lock") = self.best.clone();
        }
    }

    /// Runs `pass` with a budget of `max_events`, within the total budget.
    pub fn run_pass(&mut self, max_events: u64, pass: impl FnOnce(&mut Shrinker)) {
        self.pass_limit = TOTAL_EVENT_BUDGET.min(self.spent_events + max_events);
        if !self.is_exhausted() {
            pass(self);
        }
    }

    /// Runs `pass` even if the total budget is spent.
    pub fn run_final_pass(&mut self, pass: impl FnOnce(&mut Shrinker)) {
        self.pass_limit = self.spent_events + PASS_EVENT_BUDGET / 2;
        pass(self);
    }

    /// Whether the current pass must end.
    pub fn is_exhausted(&self) -> bool {
        self.spent_events >= self.pass_limit || self.heartbeat.is_cancelled()
    }

    pub fn is_plan_large(&self) -> bool {
        PlanSize::of(&self.best.plan).count_items() > MAX_READABLE_SIZE
    }

    pub fn has_control(&self) -> bool {
        self.control_event_count.is_some()
    }

    pub fn clone_plan(&self) -> Plan {
        self.best.plan.clone()
    }

    /// Returns `None` if the model rejects the plan's settings.
    pub fn get_cluster_size(&self, plan: &Plan) -> Option<ClusterSize> {
        ClusterSize::of(&self.scenario, plan).ok()
    }

    /// Returns the event count beyond which a candidate is no improvement.
    pub fn get_event_limit(&self) -> u64 {
        self.best.event_count * 3 / 2 + 1_000
    }

    pub fn add_cost(&mut self, run: &RunResult) {
        self.spent_events += get_cost(run);
    }

    /// Runs `plan`, and stops it soon after `max_events` unless a livelock is the failure.
    fn run(&mut self, plan: &Plan, max_events: u64) -> Result<RunResult, Error> {
        let max_events = (self.best.failure.checker != EVENT_BUDGET).then_some(max_events);
        let run = run_plan(
            &self.scenario,
            plan,
            RunOptions {
                max_events,
                ..new_run_options(&self.heartbeat)
            },
        )?;
        self.add_cost(&run);
        Ok(run)
    }

    fn find_same_failure(&self, run: &RunResult) -> Option<Failure> {
        let is_truncated = self.best.failure.checker != EVENT_BUDGET
            && run
                .checker_results
                .iter()
                .any(|it| it.checker == EVENT_BUDGET);
        find_failure(&self.scenario, run)
            .filter(|it| !is_truncated && it.is_same_bug(&self.best.failure))
    }

    fn is_pass(&self, run: &RunResult) -> bool {
        SeedResult::from_run(&self.scenario, run).get_status() == Status::Pass
    }

    fn is_reproduction(&self, run: &RunResult, max_events: u64) -> bool {
        run.event_count <= max_events && self.find_same_failure(run).is_some()
    }

    /// Returns the run of `plan` if it has the same failure within `max_events`.
    pub fn reproduce(&mut self, plan: &Plan, max_events: u64) -> Option<RunResult> {
        let run = self.run(plan, max_events).ok()?;
        self.is_reproduction(&run, max_events).then_some(run)
    }

    /// Returns the choices of the best plan's run.
    pub fn record_choices(&mut self) -> Vec<RecordedChoice> {
        let options = RunOptions {
            record_choices: true,
            ..new_run_options(&self.heartbeat)
        };
        let run = run_plan(&self.scenario, &self.best.plan, options).unwrap_or_default();
        self.add_cost(&run);
        run.choices
    }

    /// Tries up to `retry_count` new schedule seeds, and leaves the first that fails in `plan`.
    pub fn reproduce_with_new_seeds(
        &mut self,
        plan: &mut Plan,
        retry_count: u32,
        max_events: u64,
    ) -> Option<RunResult> {
        (0..retry_count).find_map(|_| {
            if self.is_exhausted() {
                return None;
            }
            self.last_schedule_seed += 1;
            plan.resample_schedule(self.last_schedule_seed);
            self.reproduce(plan, max_events)
        })
    }

    /// Runs `plan` under new schedule seeds until `max_failures` fail or `max_runs` have run.
    pub fn sample_rate(
        &mut self,
        plan: &Plan,
        max_failures: u32,
        max_runs: u32,
    ) -> ReproductionRate {
        let (mut plan, mut rate) = (plan.clone(), ReproductionRate::default());
        while rate.failed < max_failures && rate.runs < max_runs && !self.is_exhausted() {
            let run = self.reproduce_with_new_seeds(&mut plan, 1, 3 * self.get_event_limit());
            rate.runs += 1;
            rate.failed += u32::from(run.is_some());
        }
        rate
    }

    /// Updates `reproductions`. One unlucky sample does not erase the evidence of earlier ones.
    pub fn measure_reproductions(&mut self) {
        let rate = self.sample_rate(&self.clone_plan(), TARGET_REPRODUCTIONS, SAMPLE_SIZE);
        let measured = rate.failed * SAMPLE_SIZE / rate.runs.max(SAMPLE_SIZE / 4);
        self.reproductions = measured.max(self.reproductions.min(MIN_REPRODUCTIONS - 1));
    }

    /// Makes `plan` the best plan if it still fails, and returns whether it did.
    pub fn try_candidate(&mut self, plan: Plan) -> bool {
        self.try_candidate_within(plan, self.get_event_limit())
    }

    /// Makes `plan` the best plan if it fails within `max_events`, and returns whether it did.
    pub fn try_candidate_within(&mut self, mut plan: Plan, max_events: u64) -> bool {
        if plan == self.best.plan || self.is_exhausted() {
            return false;
        }
        let Ok(run) = self.run(&plan, max_events) else {
            return false;
        };
        let reproduction = (self.is_reproduction(&run, max_events).then_some(run))
            .or_else(|| self.reproduce_with_new_seeds(&mut plan, self.retry_count, max_events));
        // A few reproductions may be chance, and do not justify keeping a large plan.
        let divisor = if self.is_plan_large() { 4 } else { 1 };
        let required = (self.reproductions / divisor).min(MIN_REPRODUCTIONS);
        reproduction.is_some_and(|run| {
            self.sample_rate(&plan, required, SAMPLE_SIZE).failed >= required
                && self.accept(plan, run)
        })
    }

    /// Prunes what `run` did not use from `plan`, and makes it the best plan if its control passes.
    pub fn accept(&mut self, mut plan: Plan, mut run: RunResult) -> bool {
        loop {
            let Some(cluster) = self.get_cluster_size(&plan) else {
                return false;
            };
            let max_events = 2 * run.event_count + 1_000;
            let mut candidates = Vec::from(edits::prune_unused(&plan, &run, cluster));
            candidates.retain(|candidate| *candidate != plan);
            candidates.dedup();
            match (candidates.into_iter())
                .find_map(|it| Some((self.reproduce(&it, max_events)?, it)))
            {
                Some(pruned) => (run, plan) = pruned,
                None => break,
            }
        }
        let Some(failure) = self.find_same_failure(&run) else {
            return false;
        };
        if let Some(control_event_count) = self.control_event_count {
            let control_plan = Plan {
                mutation: None,
                ..plan.clone()
            };
            let control = self.run(&control_plan, 4 * control_event_count + 100_000);
            if !control.is_ok_and(|control| self.is_pass(&control)) {
                return false;
            }
        }
        self.best = FailingPlan::new(plan, &run, failure);
        self.publish_best();
        true
    }
}
