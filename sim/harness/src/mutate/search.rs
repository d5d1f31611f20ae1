//! Searches for a plan that catches one mutation.
//!
//! The scenario and the plan of each run depend only on a fixed prefix of earlier results. So the
//! first catch does not depend on the number of workers.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::baseline::{Baseline, Candidate};
use super::parents::RunCoverage;
use super::scheduler::{PlanSource, RunScheduler};
use super::selector::Feature;
use crate::runner::{SETUP_COST_EVENTS, new_run_options, run_plan};
use crate::seed_result::Rerun;
use crate::sweep::Accumulator;
use crate::workers::Pool;
use crate::workers::thread::get_cpu_time;
use crate::{
    CHECKER_PANIC, Case, EVENT_BUDGET, Error, Failure, Heartbeat, Limits, Mutate, MutationEntry,
    Progress, RunOptions, Scenario, ScenarioReport, SeedResult, Status,
};

/// How many events a catch is run past its violation, to find the other checkers that it fails.
const MAX_EVENTS_AFTER_VIOLATION: u64 = 300_000;

/// A plan that fails the same way twice with a mutation enabled, and passes with it disabled.
#[derive(Clone)]
pub struct Catch {
    /// The plan, with the mutation enabled.
    pub case: Case,
    /// The first violation.
    pub failure: Failure,
    /// Every checker that fails if the run continues after that violation.
    pub failed_checkers: BTreeSet<&'static str>,
}

/// How the search for a mutation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchOutcome {
    /// A plan caught it.
    Caught,
    /// Runs reached its site, and no checker failed.
    Survived,
    /// No run reached its site.
    NeverReached,
    /// The wall-time budget ended the search.
    OutOfTime,
    /// No seed ran.
    NotRun,
}

impl SearchOutcome {
    /// The name in reports.
    pub fn name(self) -> &'static str {
        match self {
            SearchOutcome::Caught => "caught",
            SearchOutcome::Survived => "survived",
            SearchOutcome::NeverReached => "never reached",
            SearchOutcome::OutOfTime => "out of time",
            SearchOutcome::NotRun => "not run",
        }
    }

    /// Returns the verdict that it counts as.
    pub fn to_status(self) -> Status {
        match self {
            SearchOutcome::Caught => Status::Pass,
            SearchOutcome::Survived | SearchOutcome::NeverReached => Status::Violation,
            SearchOutcome::OutOfTime | SearchOutcome::NotRun => Status::Inconclusive,
        }
    }
}

/// The result of the search for one mutation.
#[derive(Clone)]
pub struct MutationSearch {
    /// The mutation.
    pub entry: MutationEntry,
    /// The first catch.
    pub catch: Option<Catch>,
    /// The number of seeds that ran, including the catch.
    pub run_count: u64,
    /// The number of those that reached the mutation site.
    pub reached_count: u64,
    /// The number of those whose failure is not a catch.
    pub ignored_failure_count: u64,
    /// The CPU time of those runs, of choosing their plans, and of the control runs.
    pub cpu_time: Duration,
    /// For each scenario that inherits the mutation but was skipped, why its edit does not apply.
    pub skipped_scenario_errors: Vec<Error>,
    /// The first seed that also failed without the mutation, or was nondeterministic.
    pub baseline_failure: Option<ScenarioReport>,
    is_out_of_time: bool,
}

impl MutationSearch {
    /// Searches those scenarios of `baseline` that have the mutation.
    pub(super) fn run(
        options: &Mutate,
        entry: MutationEntry,
        baseline: &Baseline,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<MutationSearch, Error> {
        let mut search = MutationSearch {
            entry,
            catch: None,
            run_count: 0,
            reached_count: 0,
            ignored_failure_count: 0,
            cpu_time: Duration::ZERO,
            skipped_scenario_errors: Vec::new(),
            baseline_failure: None,
            is_out_of_time: false,
        };
        let (start_time, name) = (get_cpu_time(), entry.mutation.name);
        let (mut scheduler, mut scenarios) = (RunScheduler::new(baseline.next_seed), Vec::new());
        for Candidate { scenario, runs } in &baseline.candidates {
            match scenario.get_mutated_settings(Some(name)) {
                _ if !entry.applies_to(scenario) => {}
                Ok(_) => {
                    // A mutation that changes settings has no site, and any run may have them.
                    let is_declared = scenario.get_declared_mutation(Some(name)).is_some();
                    scheduler.add_scenario(scenario.seed_count, runs, |run| {
                        is_declared || run.reached_mutations.contains(&name)
                    });
                    scenarios.push(Arc::new(scenario.with_mutation(Some(name))));
                }
                Err(error) => search.skipped_scenario_errors.push(error),
            }
        }
        let mut pool = Pool::new(
            options.workers,
            Limits::from_budget(options.budget, Arc::default()),
        );
        let (mut submitted_count, mut remaining_events) = (0, options.get_event_limit());
        while remaining_events > 0 {
            // A longer lookahead keeps more workers busy, but schedules with less information.
            let lookahead = (4 + search.run_count / 8).min(128);
            while submitted_count
                < (search.run_count + lookahead).min(options.seeds.unwrap_or(u64::MAX))
                && let Some((index, source)) = scheduler.schedule_next()
            {
                let run = Arc::new(ScheduledRun {
                    scenario: Arc::clone(&scenarios[index]),
                    source,
                    generated: OnceLock::new(),
                });
                pool.submit((index, Arc::clone(&run)), move |heartbeat| {
                    run.execute(heartbeat)
                });
                submitted_count += 1;
            }
            let Some(((index, run), output)) = pool.wait_for_next() else {
                search.is_out_of_time = pool.pending_count() > 0;
                break;
            };
            let (result, coverage) = output.unwrap_or_else(|failure| {
                Ok((
                    SeedResult::from_aborted_job(failure),
                    RunCoverage::default(),
                ))
            })?;
            if result.is_cancelled {
                search.is_out_of_time = true;
                break;
            }
            let (event_count, has_reached_site) =
                (result.totals.events, result.totals.mutation_hits > 0);
            remaining_events = remaining_events.saturating_sub(event_count + SETUP_COST_EVENTS);
            let Some((case, features)) = run.generated.get() else {
                let summary = result.failure.map(|it| it.violation.summary.clone());
                let problem = format!("cannot generate a plan: {}", summary.unwrap_or_default());
                return Err(Error::new(problem).at(&run.scenario.location));
            };
            if let Some(features) = features {
                scheduler.record_new_seed(index, features, event_count, has_reached_site);
            }
            scheduler.record_coverage(index, case, coverage);
            search.run_count += 1;
            search.reached_count += u64::from(has_reached_site);
            search.cpu_time += result.cpu_time;
            on_progress(Progress {
                subject: name,
                run_count: search.run_count,
                ..Progress::default()
            });
            if let Some(failure) = &result.failure {
                pool.pause();
                search.classify_failure(options, Case::clone(case), &result, failure)?;
                // Each hang leaks a thread, so the search does not look for another.
                if search.catch.is_some() || result.has_diverged() || failure.is_hang() {
                    break;
                }
            }
        }
        search.cpu_time += get_cpu_time() - start_time;
        Ok(search)
    }

    /// Records `failure` as a catch, an ignored failure or a baseline failure.
    fn classify_failure(
        &mut self,
        options: &Mutate,
        case: Case,
        result: &SeedResult,
        failure: &Failure,
    ) -> Result<(), Error> {
        let Mutate {
            workers, commands, ..
        } = options;
        if result.has_diverged() {
            self.baseline_failure =
                Some(Accumulator::report_case(&case, result, *workers, commands));
            return Ok(());
        } else if failure.violation.kind == CHECKER_PANIC
            || (options.black_box && failure.is_crash())
        {
            self.ignored_failure_count += 1;
            return Ok(());
        }
        let control_case = case.without_mutation();
        let copy = control_case.clone();
        let control = workers
            .run_job(move |heartbeat| SeedResult::run(&copy, Rerun::Never, false, heartbeat, None));
        let control = control.map_or_else(
            |it| Ok(SeedResult::from_aborted_job(it)),
            |it| it.map(|(result, _)| result),
        )?;
        if control.get_status() == Status::Pass {
            let mut failed_checkers = BTreeSet::from([failure.checker]);
            if !failure.is_crash() {
                let max_events = result.totals.events
                    + (2 * control.totals.events).min(MAX_EVENTS_AFTER_VIOLATION);
                failed_checkers.extend(list_failed_checkers(options, case.clone(), max_events)?);
            }
            self.catch = Some(Catch {
                case,
                failure: failure.clone(),
                failed_checkers,
            });
        } else {
            self.ignored_failure_count += 1;
            if control.failure.is_some() && self.baseline_failure.is_none() {
                self.baseline_failure = Some(Accumulator::report_case(
                    &control_case,
                    &control,
                    *workers,
                    commands,
                ));
            }
        }
        Ok(())
    }

    /// Returns how the search ended.
    pub fn get_outcome(&self) -> SearchOutcome {
        if self.catch.is_some() {
            SearchOutcome::Caught
        } else if self.is_out_of_time {
            SearchOutcome::OutOfTime
        } else if self.run_count == 0 {
            SearchOutcome::NotRun
        } else if self.reached_count == 0 && self.ignored_failure_count == 0 {
            SearchOutcome::NeverReached
        } else {
            SearchOutcome::Survived
        }
    }

    /// Returns a pass if the mutation was caught, and there was no baseline failure.
    pub fn get_status(&self) -> Status {
        let baseline = self.baseline_failure.iter().map(|report| report.verdict);
        baseline.fold(self.get_outcome().to_status(), Status::max)
    }
}

/// A run that was submitted to the workers.
struct ScheduledRun {
    scenario: Arc<Scenario>,
    source: PlanSource,
    /// The case and its features. They are stored before the run, because a run that hangs returns
    /// no result.
    generated: OnceLock<(Arc<Case>, Option<Vec<Feature>>)>,
}

impl ScheduledRun {
    fn execute(&self, heartbeat: &Heartbeat) -> Result<(SeedResult, RunCoverage), Error> {
        let start_time = get_cpu_time();
        let (case, features) = self.source.generate_case(&self.scenario)?;
        let (case, _) = self.generated.get_or_init(|| (Arc::new(case), features));
        let (mut result, run) = SeedResult::run(case, Rerun::IfFailed, false, heartbeat, None)?;
        let coverage = RunCoverage::collect(case, &run)?;
        drop(run);
        result.cpu_time = get_cpu_time() - start_time;
        Ok((result, coverage))
    }
}

/// Runs `case` past its first violation. A broken system may livelock, hence `max_events`.
fn list_failed_checkers(
    options: &Mutate,
    case: Case,
    max_events: u64,
) -> Result<Vec<&'static str>, Error> {
    let result = options.workers.run_job(move |heartbeat| {
        let options = RunOptions {
            keep_going: true,
            max_events: Some(max_events),
            ..new_run_options(heartbeat)
        };
        run_plan(&case.scenario, &case.plan, options).map(|run| Failure::list(&run))
    });
    let failures = result.unwrap_or(Ok(Vec::new()))?.into_iter();
    let violations =
        failures.filter(|it| it.checker != EVENT_BUDGET && it.violation.kind != CHECKER_PANIC);
    Ok(violations.map(|it| it.checker).collect())
}
