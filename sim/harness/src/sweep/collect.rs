//! Runs a sweep's seeds on the worker pool, and accumulates their results.
//!
//! Results are accumulated in submission order, so they do not depend on the number of workers,
//! and a budget always keeps a prefix of each scenario's seeds. The exception is a failure, which
//! is kept even if an earlier seed was cancelled.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use seedfall_kernel::{Digest, Sample};

use super::totals::as_hexadecimal;
use super::{Accumulator, Fingerprint, KnownFailures, Progress, Sweep};
use crate::case::CaseId;
use crate::seed_result::Rerun;
use crate::workers::{Job, Pool};
use crate::{Case, Error, Failure, Limits, Scenario, SeedRange, SeedResult, Shard, Termination};

/// One seed in this many is rerun to check determinism.
const RERUN_INTERVAL: u64 = 32;
/// The part of a budget that is reserved for shrinking each kind of failure.
const SHRINK_RESERVE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
pub(super) struct JobLabel {
    pub scenario_index: usize,
    pub id: CaseId,
    /// The run is not counted: every shard runs it, to show that all shards used the same build.
    pub is_fingerprint: bool,
}

/// The result of a case, and what else its job took from the run.
pub(super) type JobOutput<T = Vec<Sample>> = Result<(SeedResult, T), Error>;

pub(super) fn collect_results(
    sweep: &Sweep,
    scenarios: &[Arc<Scenario>],
    seed_stride: u64,
    limits: &Limits,
    on_progress: &mut dyn FnMut(Progress),
    on_result: &mut dyn FnMut(usize, u64, &SeedResult),
) -> Result<Collector, Error> {
    let ranges = Vec::from_iter((0..).zip(scenarios).map(|(index, scenario)| SeedRange {
        start: sweep.start.wrapping_add(index * seed_stride),
        count: (sweep.seeds).or(sweep.budget.is_none().then_some(scenario.seed_count)),
        shard: sweep.shard,
    }));
    let mut collector = Collector::new();
    let mut fingerprint_jobs = Vec::new();
    for (scenario_index, (scenario, range)) in scenarios.iter().zip(&ranges).enumerate() {
        let mut accumulator = Accumulator::new(Arc::clone(scenario), range.count_selected());
        if sweep.shard != Shard::WHOLE {
            accumulator.fingerprint = Some(Fingerprint {
                scenario: hash_scenario(scenario),
                first_run: None,
            });
            let label = JobLabel {
                scenario_index,
                id: CaseId {
                    seed: sweep.start,
                    crash_point: None,
                },
                is_fingerprint: true,
            };
            fingerprint_jobs.push((label, new_job(scenario, sweep.start, Rerun::Never, false)));
        }
        collector.accumulators.push(accumulator);
    }

    let jobs = fingerprint_jobs
        .into_iter()
        .chain(interleave_jobs(sweep, scenarios, &ranges));
    collector.run_jobs(
        sweep,
        limits,
        jobs,
        on_progress,
        |accumulator, label, result, samples| {
            on_result(label.scenario_index, label.id.seed, result);
            accumulator.samples.extend(samples);
        },
    );
    collector.finish(sweep)
}

/// Yields the seeds of all scenarios in proportion to their seed counts, so that a truncated sweep
/// has some of each.
fn interleave_jobs(
    sweep: &Sweep,
    scenarios: &[Arc<Scenario>],
    ranges: &[SeedRange],
) -> impl Iterator<Item = (JobLabel, Job<JobOutput>)> {
    let mut submitted_counts = vec![0; scenarios.len()];
    std::iter::from_fn(move || {
        let get_fraction_submitted = |index: &usize| {
            let weight = sweep.seeds.unwrap_or(scenarios[*index].seed_count).max(1);
            (u128::from(submitted_counts[*index]) << 64) / u128::from(weight)
        };
        let scenario_index = (0..scenarios.len())
            .filter(|index| ranges[*index].count_selected() != Some(submitted_counts[*index]))
            .min_by_key(get_fraction_submitted)?;
        let position: u64 = submitted_counts[scenario_index];
        submitted_counts[scenario_index] += 1;
        let rerun = select_rerun(sweep, position);
        let seed = ranges[scenario_index].get(position);
        let job = new_job(&scenarios[scenario_index], seed, rerun, sweep.keep_going);
        Some((
            JobLabel {
                scenario_index,
                id: CaseId {
                    seed,
                    crash_point: None,
                },
                is_fingerprint: false,
            },
            job,
        ))
    })
}

/// Returns when the case at `position` among those of its scenario is rerun.
pub(super) fn select_rerun(sweep: &Sweep, position: u64) -> Rerun {
    match position {
        0 => Rerun::WithMessages,
        _ if position.is_multiple_of(RERUN_INTERVAL) => Rerun::Always,
        _ if sweep.keep_going => Rerun::Never,
        _ => Rerun::IfFailed,
    }
}

fn new_job(scenario: &Arc<Scenario>, seed: u64, rerun: Rerun, keep_going: bool) -> Job<JobOutput> {
    let scenario = Arc::clone(scenario);
    Box::new(move |heartbeat| {
        let case = Case::generate(scenario, seed)?;
        let (result, run) = SeedResult::run(&case, rerun, keep_going, heartbeat, None)?;
        let is_first_seed = rerun == Rerun::WithMessages;
        Ok((
            result,
            if is_first_seed {
                run.samples.clone()
            } else {
                Vec::new()
            },
        ))
    })
}

fn hash_scenario(scenario: &Scenario) -> String {
    let settings = Vec::from_iter(scenario.settings.iter().map(|(key, (it, _))| (key, it)));
    let checkers = Vec::from_iter(scenario.checkers.iter().map(|checker| checker.name));
    let script = Vec::from_iter(scenario.script.iter().map(|(fault, _)| fault));
    let model = (
        scenario.model.system,
        scenario.model.workload,
        scenario.mutation,
    );
    let contents = (
        model,
        settings,
        checkers,
        script,
        &scenario.require,
        scenario.seed_count,
    );
    as_hexadecimal::format(Digest::of(&format!("{contents:?}")))
}

/// The results of the seeds so far.
pub(super) struct Collector {
    pub accumulators: Vec<Accumulator>,
    pub termination: Termination,
    /// The invalid settings that ended the sweep.
    pub error: Option<Error>,
    first_failure_time: Option<Instant>,
}

impl Collector {
    pub fn new() -> Collector {
        Collector {
            accumulators: Vec::new(),
            termination: Termination::Complete,
            error: None,
            first_failure_time: None,
        }
    }

    /// Runs `jobs` unless the sweep has ended, and adds their results. `on_counted` receives the
    /// second output of each job that counts.
    pub fn run_jobs<T: Default + Send + 'static>(
        &mut self,
        sweep: &Sweep,
        limits: &Limits,
        jobs: impl Iterator<Item = (JobLabel, Job<JobOutput<T>>)>,
        on_progress: &mut dyn FnMut(Progress),
        mut on_counted: impl FnMut(&mut Accumulator, JobLabel, &SeedResult, T),
    ) {
        if self.termination != Termination::Complete {
            return;
        }
        let pool = Pool::new(sweep.workers, limits.clone());
        let shrink_deadline = limits.deadline.filter(|_| sweep.shrink);
        if let (Some(deadline), Some(_)) = (shrink_deadline, self.first_failure_time) {
            pool.set_deadline(self.reserve_shrink_time(deadline));
        }
        let termination = pool.run_all(jobs, |pool, label, output| {
            let has_new_failure = match self.add(label, output, &sweep.known, &mut on_counted) {
                Ok(has_new_failure) => has_new_failure,
                Err(cause) => {
                    self.error = Some(cause);
                    self.termination = Termination::InvalidSettings;
                    return ControlFlow::Break(());
                }
            };
            if let Some(deadline) = shrink_deadline.filter(|_| has_new_failure) {
                pool.set_deadline(self.reserve_shrink_time(deadline));
            }
            on_progress(self.get_progress(label.scenario_index));
            match self.termination {
                Termination::Hung => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            }
        });
        self.termination = self.termination.max(termination);
    }

    /// Returns the error that ended the sweep, unless there is a failure to report.
    pub fn finish(self, sweep: &Sweep) -> Result<Collector, Error> {
        // With `keep_going`, violations are measurements, and a truncated sample would bias them.
        let has_findings = !sweep.keep_going
            && (self.accumulators.iter()).any(|it| it.totals.failed + it.totals.diverged > 0);
        match self.error {
            Some(error) if !has_findings => Err(error),
            _ => Ok(self),
        }
    }

    /// Returns whether the seed has a new kind of failure.
    fn add<T: Default>(
        &mut self,
        label: JobLabel,
        output: Result<JobOutput<T>, Failure>,
        known: &KnownFailures,
        on_counted: &mut dyn FnMut(&mut Accumulator, JobLabel, &SeedResult, T),
    ) -> Result<bool, Error> {
        let has_run = output.is_ok();
        let (result, details) =
            output.unwrap_or_else(|it| Ok((SeedResult::from_aborted_job(it), T::default())))?;
        let accumulator = &mut self.accumulators[label.scenario_index];
        let bucket_count = accumulator.buckets.len();
        let is_failure = result.failure.is_some() || result.has_diverged();
        if result.is_cancelled {
            self.termination = self.termination.max(Termination::OutOfTime);
        } else if let Some(fingerprint) = accumulator
            .fingerprint
            .as_mut()
            .filter(|_| label.is_fingerprint)
        {
            fingerprint.first_run = has_run.then(|| result.totals.format_digest());
        } else if self.termination == Termination::Complete || is_failure {
            let entry = result.failure.as_ref().and_then(|it| known.find_entry(it));
            match entry {
                Some(entry) => accumulator.add_known_failure(label.id, &result, entry),
                None => accumulator.add(label.id, &result),
            }
            on_counted(accumulator, label, &result, details);
            // A hang that a back end detected occupies no thread, so a known one ends nothing.
            let is_hang = result.failure.as_ref().is_some_and(Failure::is_hang);
            if is_hang && (entry.is_none() || !has_run) {
                self.termination = Termination::Hung;
            }
        }
        Ok(accumulator.buckets.len() > bucket_count)
    }

    /// Returns an earlier deadline for running seeds. Shrinking gets at most half of the time that
    /// remained at the first failure.
    fn reserve_shrink_time(&mut self, deadline: Instant) -> Instant {
        let first_failure_time = *self.first_failure_time.get_or_insert_with(Instant::now);
        let bucket_count: usize = self.accumulators.iter().map(|it| it.buckets.len()).sum();
        let max_reserve = deadline.saturating_duration_since(first_failure_time) / 2;
        deadline - max_reserve.min(SHRINK_RESERVE * bucket_count as u32)
    }

    fn get_progress(&self, scenario_index: usize) -> Progress<'_> {
        let accumulators = || self.accumulators.iter();
        Progress {
            subject: &self.accumulators[scenario_index].scenario.name,
            run_count: accumulators().map(|it| it.totals.runs).sum(),
            failed_count: accumulators().map(|it| it.totals.failed).sum(),
            planned_count: accumulators()
                .try_fold(0, |sum: u64, it| sum.checked_add(it.planned_seed_count?)),
        }
    }
}
