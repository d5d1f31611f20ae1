//! Runs many seeds of many scenarios, in three steps: collect the seeds' results, shrink the first
//! failure of each kind, and build the report.

#![allow(clippy::disallowed_methods, reason = "a budget is wall time")]

mod accumulator;
mod collect;
mod crash_points;
mod known;
mod merge;
mod report;
mod requirements;
mod totals;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

pub(crate) use accumulator::Accumulator;
use accumulator::FailureBucket;
pub use known::KnownFailures;
pub use merge::{merge_reports, read_report};
pub use report::{
    Divergence, FailedSeed, FailureGroup, Fingerprint, InconclusiveSeed, KnownFailureCount,
    RequiredCoverage, ScenarioReport, ScriptedFault, SweepReport,
};
pub use totals::{CheckedCount, Totals};

use crate::case::CaseId;
use crate::divergence::find_trace_difference;
use crate::report::Commands;
use crate::timeouts::diagnose_timeouts;
use crate::workers::thread::get_cpu_time;
use crate::{
    Case, CrashPoints, Error, Limits, Scenario, Seed, SeedResult, Shard, Shrink, Status,
    Termination, Workers,
};

/// The options of a sweep.
#[derive(Clone, Debug)]
pub struct Sweep {
    /// The number of seeds per scenario. `None` means the scenario's default or, with a `budget`,
    /// no limit.
    pub seeds: Option<u64>,
    /// The first seed.
    pub start: u64,
    /// The wall time after which the sweep ends. Cancelled runs are not counted.
    pub budget: Option<Duration>,
    /// The shard of the seeds to run.
    pub shard: Shard,
    /// Whether the scenarios are all the test scenarios of their systems. Unless `seeds` is below
    /// a scenario's default, its requirements then apply to the totals of its system.
    pub is_full_suite: bool,
    /// Whether each run continues after a violation. Failing seeds are then not rerun.
    pub keep_going: bool,
    /// The failures to count, and not to report as violations.
    pub known: KnownFailures,
    /// If set, each seed runs at every crash point in place of its generated faults. `seeds` then
    /// defaults to 1, and `shard` must be the whole sweep.
    pub crash_points: Option<CrashPoints>,
    /// The worker pool's configuration.
    pub workers: Workers,
    /// Whether to shrink each scenario's first failure of each kind. The default is `true`.
    pub shrink: bool,
    /// The directory for the pins of shrunk failures. It is created only if there is one.
    pub output_directory: Option<PathBuf>,
    /// Ends the sweep with the results so far once it is set. An interrupted sweep never passes.
    pub interrupt: Arc<AtomicBool>,
    /// Formats the commands in the report.
    pub commands: Commands,
}

impl Default for Sweep {
    fn default() -> Sweep {
        Sweep {
            seeds: None,
            start: 0,
            budget: None,
            shard: Shard::WHOLE,
            is_full_suite: false,
            keep_going: false,
            known: KnownFailures::default(),
            crash_points: None,
            workers: Workers::default(),
            shrink: true,
            output_directory: None,
            interrupt: Arc::default(),
            commands: Commands::default(),
        }
    }
}

/// The progress of a command.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress<'a> {
    /// The name of the current scenario or mutation.
    pub subject: &'a str,
    /// The number of seeds that have run.
    pub run_count: u64,
    /// The number of seeds that will run, if it is known.
    pub planned_count: Option<u64>,
    /// The number of seeds that have failed.
    pub failed_count: u64,
}

impl Sweep {
    /// Runs the sweep. The only error is a seed that samples an invalid combination of settings
    /// before any seed has failed. After a failure, such a seed ends the sweep.
    pub fn run(self, scenarios: impl IntoIterator<Item = Scenario>) -> Result<SweepReport, Error> {
        self.run_with_progress(scenarios, &mut |_| {})
    }

    /// Runs the sweep, and calls `on_progress` after each seed.
    pub fn run_with_progress(
        self,
        scenarios: impl IntoIterator<Item = Scenario>,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<SweepReport, Error> {
        let scenarios = Vec::from_iter(scenarios.into_iter().map(Arc::new));
        self.run_with_stride(&scenarios, 0, on_progress, &mut |_, _, _| {})
    }

    /// Runs the sweep. The first seed of each scenario is `seed_stride` after that of the previous
    /// one. `on_result` receives the scenario's index, the seed and the result of each run.
    pub(crate) fn run_with_stride(
        self,
        scenarios: &[Arc<Scenario>],
        seed_stride: u64,
        on_progress: &mut dyn FnMut(Progress),
        on_result: &mut dyn FnMut(usize, u64, &SeedResult),
    ) -> Result<SweepReport, Error> {
        let start_time = Instant::now();
        let limits = Limits::from_budget(self.budget, Arc::clone(&self.interrupt));
        let mut results = match self.crash_points {
            None => collect::collect_results(
                &self,
                scenarios,
                seed_stride,
                &limits,
                on_progress,
                on_result,
            )?,
            Some(options) => {
                crash_points::collect_results(&self, options, scenarios, &limits, on_progress)?
            }
        };
        for accumulator in &mut results.accumulators {
            self.analyze_failures(accumulator, &limits)?;
        }
        if limits.is_interrupted() {
            results.termination = results.termination.max(Termination::Interrupted);
        }
        Ok(self.build_report(&results, start_time.elapsed()))
    }

    fn generate_case(&self, scenario: &Arc<Scenario>, id: CaseId) -> Result<Case, Error> {
        Case::generate_at(Arc::clone(scenario), id.seed, id.crash_point, self.workers)
    }

    fn analyze_failures(
        &self,
        accumulator: &mut Accumulator,
        limits: &Limits,
    ) -> Result<(), Error> {
        let (scenario, start_time) = (&accumulator.scenario, get_cpu_time());
        if let Some((id, difference)) = &mut accumulator.divergence {
            let case = self.generate_case(scenario, *id)?;
            *difference = find_trace_difference(case, self.keep_going, self.workers);
        }
        for bucket in &mut accumulator.buckets {
            if bucket.is_deterministic && !bucket.failure.is_hang() {
                // An error loses only the pin, so it is reported beside the failure.
                bucket.pin_error = self.analyze_bucket(scenario, bucket, limits).err();
            }
        }
        accumulator.cpu_time += get_cpu_time() - start_time;
        Ok(())
    }

    fn analyze_bucket(
        &self,
        scenario: &Arc<Scenario>,
        bucket: &mut FailureBucket,
        limits: &Limits,
    ) -> Result<(), Error> {
        let (case, failure) = (
            self.generate_case(scenario, bucket.cases[0])?,
            bucket.failure.clone(),
        );
        if self.shrink {
            let shrink = Shrink {
                limits: limits.clone(),
                workers: self.workers,
            };
            bucket.shrunk = shrink.run(&case)?;
            if let (Some(shrunk), Some(directory)) = (&mut bucket.shrunk, &self.output_directory) {
                shrunk.save_in(directory)?;
            }
        } else if !self.keep_going {
            let note = self
                .workers
                .run_job_within(limits.clone(), move |heartbeat| {
                    diagnose_timeouts(&case, &failure, heartbeat)
                });
            bucket.timeout_note = note.and_then(Result::ok).transpose()?.flatten();
        }
        Ok(())
    }

    fn build_report(&self, results: &collect::Collector, elapsed_time: Duration) -> SweepReport {
        let (accumulators, termination) = (&results.accumulators, results.termination);
        let mut scenarios = Vec::new();
        for accumulator in accumulators {
            let scenario = &accumulator.scenario;
            let mut report = accumulator.to_report(&self.commands, &|id| id.to_reference(scenario));
            report.require.per_system = self.is_full_suite
                && (accumulators.iter().map(|it| &it.scenario))
                    .filter(|it| it.model.system == scenario.model.system)
                    .all(|it| self.seeds.is_none_or(|seeds| seeds >= it.seed_count));
            scenarios.push(report);
        }
        requirements::check_requirements(&mut scenarios, self.shard == Shard::WHOLE, termination);
        let mut report = SweepReport {
            version: SweepReport::VERSION,
            verdict: Status::Inconclusive,
            totals: Totals::default(),
            start: Seed(self.start),
            seeds: self.seeds,
            shard: self.shard,
            termination,
            error: results.error.as_ref().map(ToString::to_string),
            known_entries: self.known.iter_entries().map(str::to_owned).collect(),
            unmatched_entries: Vec::new(),
            elapsed_time,
            cpu_time: Duration::ZERO,
            scenarios,
            failures: accumulators
                .iter()
                .flat_map(|it| it.list_failed_seeds(&self.commands))
                .collect(),
        };
        report.update_totals();
        report
    }
}
